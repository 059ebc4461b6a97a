//! Folded stacks, `outer;...;inner BYTES`, as flame graph tools read them.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use super::profile::NO_STACK;
use crate::model::{Frame, Language, Profile, units};

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    write_lines(fold(profile), out)
}

/// Each stack that grew from `before` to `after`, with its growth.
pub fn write_diff(before: &Profile, after: &Profile, out: &mut dyn Write) -> io::Result<()> {
    // Fold first: bytes that move between two lines of one native function are not growth here.
    let before = fold(before);
    let mut grown = fold(after);
    grown.retain(|stack, bytes| {
        *bytes = bytes.saturating_sub(before.get(stack).copied().unwrap_or(0));
        *bytes > 0
    });
    write_lines(grown, out)
}

fn write_lines(lines: BTreeMap<String, u64>, out: &mut dyn Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    for (stack, bytes) in lines {
        writeln!(out, "{stack} {bytes}")?;
    }
    out.flush()
}

/// The bytes under each folded stack that holds any.
pub(super) fn fold(profile: &Profile) -> BTreeMap<String, u64> {
    let mut lines = BTreeMap::<String, u64>::new();
    for sample in profile.samples.iter().filter(|sample| sample.bytes > 0) {
        let names: Vec<_> = sample.stack.iter().map(|frame| name(frame)).collect();
        let stack = if names.is_empty() { NO_STACK.to_owned() } else { names.join(";") };
        let bytes = lines.entry(stack).or_default();
        *bytes = bytes.saturating_add(sample.bytes);
    }
    lines
}

pub(super) fn name(frame: &Frame) -> String {
    defuse(&title(frame))
}

/// What a flame graph calls a frame.
pub(super) fn title(frame: &Frame) -> String {
    let place = (frame.language == Language::Python).then(|| frame.place()).flatten();
    match place {
        Some(place) => format!("{} ({place})", frame.function),
        None => frame.function.clone(),
    }
}

/// The format has no escapes, so whatever a reader would act on is swapped for a look-alike.
fn defuse(name: &str) -> String {
    let mut name = xml_safe(name).trim().replace(';', ":");
    // A last word that is a number would be read as another column.
    if let Some((start, word)) = name.rsplit_once(' ')
        && word.chars().all(|c| c.is_ascii_digit() || c == '.')
    {
        name = format!("{start}_{word}");
    }
    // `_[k]` and its kin choose a colour, and are then hidden.
    if let Some((start, end)) = name.rsplit_once("_[")
        && let Some(letter @ ("k" | "w" | "i" | "j")) = end.strip_suffix(']')
    {
        name = format!("{start}_({letter})");
    }
    // A line that starts with `# ` is a comment.
    if name == "#" || name.starts_with("# ") {
        name.insert(1, '_');
    }
    if name.is_empty() { "[unnamed]".to_owned() } else { name }
}

/// Printable, and without the two other characters that XML forbids even when escaped.
pub(super) fn xml_safe(text: &str) -> String {
    units::printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;

    #[test]
    fn stacks_are_merged_and_sorted() {
        assert_eq!(
            written(|out| write(&profile(), out)),
            "<module> (train.py:120);load (train.py:31);Buffer::grow;malloc 3000\n\
             <module> (train.py:120);log_metrics (train.py:88);malloc 5000\n\
             [no stack] 500\n"
        );
        assert_eq!(written(|out| write(&flat(&[("freed", 0)]), out)), "");
    }

    #[test]
    fn a_diff_holds_only_growth() {
        let mut before = flat(&[("grew", 5), ("shrank", 9), ("gone", 1)]);
        let mut after = flat(&[("grew", 8), ("shrank", 2), ("new", 4)]);
        let moved = |line| sample(vec![Frame { line: Some(line), ..native("moved") }], 7);
        before.samples.push(moved(1));
        after.samples.push(moved(2));
        assert_eq!(written(|out| write_diff(&before, &after, out)), "grew 3\nnew 4\n");
    }

    #[test]
    fn names_cannot_be_read_as_syntax() {
        let names = ["a;b", "a\nb 9", "worker 3 ", "v 1.5", "f_[k]", "f_[x]", "# c", " ", "sha256"];
        assert_eq!(
            names.map(defuse),
            ["a:b", "a�b_9", "worker_3", "v_1.5", "f_(k)", "f_[x]", "#_ c", "[unnamed]", "sha256"]
        );
        let text = written(|out| write(&hostile_profile(), out));
        assert_inert(&text);
        assert_eq!(text.lines().count(), HOSTILE.len());
        for line in text.lines() {
            let (stack, bytes) = line.rsplit_once(' ').unwrap();
            assert_eq!((stack.split(';').count(), bytes), (3, "100"), "{line}");
        }
    }
}
