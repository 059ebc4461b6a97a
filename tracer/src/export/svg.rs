//! Interactive flame graphs, drawn by inferno.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use rustc_hash::FxHashSet;

use super::folded::{fold, name, xml_safe};
use super::profile::{NO_STACK, Table};
use crate::model::{Frame, Language, Origin, Profile, units};

/// About as many as fit between the buttons.
const TITLE_CHARACTERS: usize = 96;
/// inferno's sums overflow on totals far above this, so larger ones are scaled down for it.
const MAX_TOTAL: u128 = 1 << 52;
const GREY: Color = Color { r: 205, g: 205, b: 205 };

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let stacks = fold(profile);
    if stacks.is_empty() {
        return write_empty(profile, out);
    }
    let mut palette = PaletteMap::default();
    for name in ["", NO_STACK] {
        palette.insert(name, GREY);
    }
    let mut seen = FxHashSet::default();
    for frame in profile.samples.iter().flat_map(|sample| sample.stack.iter()) {
        if seen.insert(frame) {
            palette.insert(name(frame), colour(frame));
        }
    }
    let mut options = options(&profile.title);
    options.palette_map = Some(&mut palette);
    options.subtitle = Some(format!(
        "{} of {} memory. Orange: your code. Blue: other Python. Green: other compiled code.",
        units::size(total(&stacks)),
        profile.memory.in_prose(),
    ));
    draw(options, stacks.into_iter().collect(), out)
}

/// Widths are those of `after`. A frame is red if it grew, with its callees, and blue if it shrank.
///
/// inferno's own differential mode colours only innermost frames, which here are all `malloc`. It
/// takes colours by name, so each frame's change is made a part of its name.
pub fn write_diff(before: &Profile, after: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let (earlier, later) = (fold(before), fold(after));
    if later.is_empty() {
        return write_empty(after, out);
    }
    let (mut frames, mut changes) = (Table::new(), Vec::new());
    let mut paths = Vec::new();
    for (sign, stacks) in [(1.0, &later), (-1.0, &earlier)] {
        for (stack, &bytes) in stacks {
            let mut path = Vec::new();
            for name in stack.split(';') {
                let frame = frames.number((path.last().copied(), name));
                changes.resize(frames.values.len(), 0.0);
                changes[frame] += sign * bytes as f64;
                path.push(frame);
            }
            paths.push(path);
        }
    }
    let largest = changes.iter().fold(1.0, |largest: f64, change| largest.max(change.abs()));
    let mut palette = PaletteMap::default();
    palette.insert("", GREY);
    let names = Vec::from_iter(frames.values.iter().zip(changes).map(|((_, name), change)| {
        let name = match change {
            0.0 => (*name).to_owned(),
            _ => format!("{} {name}", units::change(change)),
        };
        palette.insert(&name, heat(change / largest));
        name
    }));
    let mut options = options(&after.title);
    options.palette_map = Some(&mut palette);
    options.subtitle = Some(format!(
        "{} of {} memory, {} since {}. Red grew, blue shrank.",
        units::size(total(&later)),
        after.memory.in_prose(),
        units::change(total(&later) as f64 - total(&earlier) as f64),
        title(unlike(&before.title, &after.title)),
    ));
    let line = |path: &Vec<usize>| Vec::from_iter(path.iter().map(|&at| &*names[at])).join(";");
    draw(options, paths.iter().map(line).zip(later.values().copied()).collect(), out)
}

/// `title` without the clauses that `other` begins with too, which name the job.
fn unlike<'a>(title: &'a str, other: &str) -> &'a str {
    let ends = title.match_indices(", ").map(|(at, comma)| at + comma.len());
    &title[ends.take_while(|&end| other.starts_with(&title[..end])).last().unwrap_or(0)..]
}

/// From blue at -1, through grey, to red at 1.
fn heat(change: f64) -> Color {
    let by = |most: f64| (222.0 + most * change.abs().sqrt()) as u8;
    match change < 0.0 {
        true => Color { r: by(-112.0), g: by(-62.0), b: by(33.0) },
        false => Color { r: by(33.0), g: by(-112.0), b: by(-122.0) },
    }
}

fn options<'a>(heading: &str) -> Options<'a> {
    let mut options = Options::default();
    options.title = title(heading);
    options.count_name = "bytes".to_owned();
    options.bgcolors = Some(BackgroundColor::Grey);
    options.text_truncate_direction = TextTruncateDirection::Right;
    options
}

fn draw(mut options: Options, mut rows: Vec<(String, u64)>, out: &mut dyn Write) -> io::Result<()> {
    // inferno sorts whole lines, which splits the box of `f` when `f2` falls between `f 10` and
    // `f;g 10`. As a flame chart it takes our order instead, last line first.
    rows.sort_by(|(left, _), (right, _)| right.split(';').cmp(left.split(';')));
    options.flame_chart = true;

    let sum: u128 = rows.iter().map(|(_, bytes)| u128::from(*bytes)).sum();
    let scale = sum / MAX_TOTAL + 1;
    options.factor = scale as f64;
    let line = |(stack, bytes)| format!("{stack} {}", u128::from(bytes).div_ceil(scale));
    let lines: Vec<_> = rows.into_iter().map(line).collect();
    let mut out = BufWriter::new(out);
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut out)?;
    writeln!(out)?;
    out.flush()
}

/// inferno treats an empty profile as an error.
fn write_empty(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let title = title(&profile.title).replace('&', "&amp;");
    let title = title.replace('<', "&lt;").replace('>', "&gt;");
    let memory = profile.memory.in_prose();
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="80" font-family="monospace" text-anchor="middle">
<rect width="100%" height="100%" fill="whitesmoke"/>
<text x="50%" y="28" font-size="17">{title}</text>
<text x="50%" y="58" font-size="12">Nothing to draw: this profile holds no {memory} memory.</text>
</svg>"#
    )
}

fn title(text: &str) -> String {
    let text = xml_safe(text);
    let characters: Vec<_> = text.chars().collect();
    if characters.len() <= TITLE_CHARACTERS {
        return text;
    }
    // The end names the moment, so it is the middle that goes.
    let half = TITLE_CHARACTERS / 2 - 1;
    let (start, end) = (&characters[..half], &characters[characters.len() - half..]);
    start.iter().chain(&['…']).chain(end).collect()
}

fn total(stacks: &BTreeMap<String, u64>) -> u64 {
    stacks.values().copied().fold(0, u64::saturating_add)
}

fn colour(frame: &Frame) -> Color {
    // Neighbouring boxes have no border, so each function gets its own shade.
    let shade = (crc32fast::hash(frame.function.as_bytes()) % 40) as u8;
    match (frame.origin, frame.language) {
        (Origin::Marker, _) => GREY,
        (Origin::User, _) => Color { r: 250, g: 150 + shade, b: 60 + shade },
        (_, Language::Python) => Color { r: 125 + shade, g: 170 + shade, b: 240 },
        _ => Color { r: 125 + shade, g: 185 + shade, b: 135 + shade },
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;

    /// The markup of the box whose tooltip starts with `tooltip`.
    fn only_box<'a>(svg: &'a str, tooltip: &str) -> &'a str {
        let boxes: Vec<_> = svg.split("<g><title>").filter(|g| g.starts_with(tooltip)).collect();
        assert_eq!(boxes.len(), 1, "{tooltip}");
        boxes[0]
    }

    #[test]
    fn boxes_carry_their_bytes_and_the_users_code_stands_out() {
        let svg = written(|out| write(&profile(), out));
        only_box(&svg, "all (8,500 bytes");
        assert!(only_box(&svg, "log_metrics (train.py:88) (5,000 bytes").contains("rgb(250,"));
        assert!(!only_box(&svg, "Buffer::grow (3,000 bytes").contains("rgb(250,"));
    }

    #[test]
    fn a_function_is_one_box_whatever_its_neighbours_are_called() {
        let mut profile = flat(&[("f", 10), ("f2", 10)]);
        profile.samples.push(sample(vec![native("f"), native("g")], 10));
        only_box(&written(|out| write(&profile, out)), "f (20 bytes");
    }

    #[test]
    fn a_diff_is_red_where_it_grew_and_blue_where_it_shrank() {
        let at = |epoch, sizes: [(&str, u64); 3]| Profile {
            title: format!("train a, b, epoch {epoch}"),
            samples: sizes
                .map(|(name, bytes)| sample(vec![native(name), native("malloc")], bytes))
                .into(),
            ..profile()
        };
        let before = at(1, [("grew", 10), ("shrank", 50), ("same", 20)]);
        let after = at(12, [("grew", 50), ("shrank", 10), ("same", 20)]);
        let svg = written(|out| write_diff(&before, &after, out));
        for tooltip in ["+40 B grew (50 bytes", "+40 B malloc (50 bytes"] {
            assert!(only_box(&svg, tooltip).contains("rgb(255,110,100)"));
        }
        assert!(only_box(&svg, "-40 B shrank (10 bytes").contains("rgb(110,160,255)"));
        assert!(only_box(&svg, "malloc (20 bytes").contains("rgb(222,222,222)"));
        assert!(svg.contains("0 B since epoch 1. Red"));
    }

    #[test]
    fn an_empty_profile_says_so() {
        let empty = Profile { samples: Vec::new(), ..hostile_profile() };
        let diff = written(|out| write_diff(&profile(), &empty, out));
        assert_eq!(written(|out| write(&empty, out)), diff);
        assert!(diff.contains("holds no host memory") && diff.ends_with("</svg>\n"));
        assert!(diff.contains("&lt;script&gt;") && !diff.contains("]]>"));
        assert_inert(&diff);
    }

    #[test]
    fn absurd_sizes_do_not_overflow() {
        let huge = flat(&[("a", u64::MAX), ("b", u64::MAX), ("c", 1)]);
        assert!(only_box(&written(|out| write(&huge, out)), "a (").contains("50.00%"));
        only_box(&written(|out| write_diff(&profile(), &huge, out)), "+16.0 EiB b (");
        only_box(&written(|out| write_diff(&huge, &flat(&[("a", 1)]), out)), "-16.0 EiB a (");
    }

    #[test]
    fn names_stay_text() {
        let tame = written(|out| write(&profile(), out));
        let hostile = hostile_profile();
        let diff = written(|out| write_diff(&hostile, &hostile, out));
        for svg in [written(|out| write(&hostile, out)), diff] {
            for markup in ["<script", "</script", "]]>", "<!--", "<svg"] {
                assert_eq!(svg.matches(markup).count(), tame.matches(markup).count(), "{markup}");
            }
            assert!(!svg.contains(['\x1b', '\0', '\u{ffff}']));
            assert_eq!(svg.matches("<g><title>").count(), 1 + 3 * HOSTILE.len());
            only_box(&svg, "all (1,200 bytes");
            assert!(svg.contains("<title>kernel_(k) (100 bytes"));
            assert!(svg.contains("<title>worker_12 (100 bytes"));
        }
    }
}
