//! speedscope's JSON, as one sampled profile weighted in bytes.

use std::io::{self, Write};

use serde_json::json;

use super::profile::{Table, merged};
use crate::model::{Profile, units};

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let samples = merged(profile);
    let mut frames = Table::new();
    let mut stacks = Vec::new();
    for sample in &samples {
        let numbers = sample.stack.iter().map(|frame| {
            let file = frame.file.as_deref().or(frame.module.as_deref());
            frames.number((frame.function.as_str(), file, frame.line))
        });
        stacks.push(numbers.collect::<Vec<_>>());
    }
    // The schema has no nulls: what is unknown is left out.
    let frames = frames.values.into_iter().map(|(name, file, line)| {
        let mut frame = json!({ "name": units::printable(name) });
        if let Some(file) = file {
            frame["file"] = units::printable(file).into();
        }
        if let Some(line) = line {
            frame["line"] = line.into();
        }
        frame
    });
    let weights: Vec<_> = samples.iter().map(|sample| sample.bytes).collect();
    let title = units::printable(&profile.title);
    let document = json!({
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": concat!("memcreep@", env!("CARGO_PKG_VERSION")),
        "name": title,
        "shared": { "frames": frames.collect::<Vec<_>>() },
        "profiles": [{
            "type": "sampled",
            "name": format!("{title} ({} memory)", profile.memory.in_prose()),
            "unit": "bytes",
            "startValue": 0,
            "endValue": weights.iter().copied().fold(0, u64::saturating_add),
            "samples": stacks,
            "weights": weights,
        }],
    });
    out.write_all(format!("{document}\n").as_bytes())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::super::fixtures::*;
    use super::*;

    #[test]
    fn samples_index_shared_frames_outermost_first() {
        let read: Value = serde_json::from_str(&written(|out| write(&profile(), out))).unwrap();
        let (profile, frames) = (&read["profiles"][0], &read["shared"]["frames"]);
        assert_eq!(profile["samples"], json!([[0, 1, 2], [0, 3, 4, 2], [5]]));
        assert_eq!(profile["weights"], json!([5000, 3000, 500]));
        assert_eq!(profile["endValue"], 8500);
        assert_eq!(frames[0], json!({"name": "<module>", "file": "/job/train.py", "line": 120}));
        assert_eq!(frames[5], json!({"name": "[no stack]"}));
    }

    #[test]
    fn names_stay_text() {
        let text = written(|out| write(&hostile_profile(), out));
        assert_inert(&text);
        let read: Value = serde_json::from_str(&text).unwrap();
        let frames = read["shared"]["frames"].as_array().unwrap();
        for name in HOSTILE.map(units::printable) {
            assert!(frames.iter().any(|frame| frame["name"] == name), "{name}");
        }
    }
}
