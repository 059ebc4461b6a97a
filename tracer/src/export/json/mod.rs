//! `report --json`. Scripts rely on it: `schema.rs` is the contract and `docs/json.md` explains it.

mod convert;
mod schema;

use std::io::{self, Write};

use crate::model::{Snapshot, units};

pub fn write(snapshot: &Snapshot, out: &mut dyn Write) -> io::Result<()> {
    let json = serde_json::to_string_pretty(&convert::report(snapshot))?;
    let mut text = String::with_capacity(json.len());
    // JSON allows DEL, C1 controls and direction overrides in a string, but a terminal acts on
    // them. As escapes they parse to the same name.
    for line in json.lines() {
        for (exact, shown) in line.chars().zip(units::printable(line).chars()) {
            if exact == shown {
                text.push(exact);
            } else {
                let mut units = [0; 2];
                text.extend(exact.encode_utf16(&mut units).iter().map(|u| format!("\\u{u:04x}")));
            }
        }
        text.push('\n');
    }
    out.write_all(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::fixtures::*;
    use super::*;

    fn parsed(snapshot: &Snapshot) -> Value {
        serde_json::from_str(&written(|out| write(snapshot, out))).unwrap()
    }

    #[test]
    fn a_full_report() {
        insta::assert_snapshot!(written(|out| write(&snapshot(), out)));
    }

    #[test]
    fn the_promised_fields_keep_their_names_and_types() {
        let mut snapshot = snapshot();
        snapshot.rows[0].rate.per_epoch = 99.6;
        let report = parsed(&snapshot);
        let promised = [
            ("/schema", json!(1)),
            ("/complete", json!(false)),
            (
                "/epochs/1",
                json!({"label": "epoch 2", "start_seconds": 200.0, "end_seconds": 400.0}),
            ),
            ("/processes/0/host", json!("node1")),
            ("/processes/0/pid", json!(41)),
            ("/processes/0/parent", json!(40)),
            ("/processes/0/command", json!("python train.py")),
            ("/findings/0/kind", json!("leak")),
            ("/findings/0/alarm", json!(true)),
            ("/findings/0/memory", json!("host")),
            ("/findings/0/pids", json!([41, 42])),
            ("/findings/0/live_bytes", json!(760 << 20)),
            ("/findings/0/bytes_per_epoch", json!(100)),
            ("/findings/0/live_bytes_by_epoch", json!([380 << 20, 760 << 20])),
            ("/findings/0/stack/0/language", json!("native")),
            ("/findings/0/stack/1/function", json!("<module>")),
            ("/findings/0/stack/1/file", json!("/job/train.py")),
            ("/findings/0/stack/1/line", json!(120)),
            ("/findings/0/stack/1/language", json!("python")),
        ];
        for (pointer, value) in promised {
            assert_eq!(report.pointer(pointer), Some(&value), "{pointer}");
        }
        assert_eq!(report["findings"].as_array().unwrap().len(), 1);
    }

    #[test]
    fn what_is_unknown_is_null() {
        let mut snapshot = snapshot();
        snapshot.books.explained = None;
        snapshot.rows[0].blamed = Some(99);
        snapshot.host.forecast.as_mut().unwrap().seconds.1 = f64::INFINITY;
        let report = parsed(&snapshot);
        for pointer in [
            "/books/explained_share",
            "/findings/0/blamed_frame",
            "/findings/0/blamed_index",
            "/host/forecast/latest_seconds",
            "/gpu_use/0/nvml_bytes",
            "/sites/0/kind",
        ] {
            assert_eq!(report.pointer(pointer), Some(&Value::Null), "{pointer}");
        }
    }

    #[test]
    fn names_come_back_exactly_and_do_nothing_to_a_terminal() {
        for name in HOSTILE {
            let snapshot = snapshot_naming(name);
            assert_inert(&written(|out| write(&snapshot, out)));
            let report = parsed(&snapshot);
            assert_eq!(report["processes"][0]["command"], name);
            assert_eq!(report["findings"][0]["blamed_frame"]["function"], name);
        }
    }

    #[test]
    fn every_field_is_documented() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/json.md");
        let page = std::fs::read_to_string(path).unwrap();
        let mut values = vec![parsed(&merged(snapshot()))];
        while let Some(value) = values.pop() {
            match value {
                Value::Array(items) => values.extend(items),
                Value::Object(fields) => {
                    for (name, value) in fields {
                        assert!(page.contains(&format!("`{name}`")), "{name}");
                        values.push(value);
                    }
                }
                _ => {}
            }
        }
    }
}
