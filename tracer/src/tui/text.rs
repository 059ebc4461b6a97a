//! Fitting text into cells, and the words for the model's values.

use ratatui::buffer::CellWidth;
use ratatui::style::Style;
use ratatui::text::Span;

use crate::model::{Device, Ending, Forecast, Gauge, HeapMode, Rate, Snapshot, Status, units};

/// More than any screen shows of one string. It bounds the work that the job's text can cause.
const LONGEST: usize = 4000;

/// Text from anywhere, made safe to draw.
pub fn clean(text: &str) -> String {
    units::printable(&text[..text.floor_char_boundary(LONGEST)])
}

/// The cells that clean text takes.
pub fn width(text: &str) -> usize {
    let span = Span::raw(text);
    span.styled_graphemes(Style::new()).map(|piece| usize::from(piece.symbol.cell_width())).sum()
}

/// The length in bytes of the longest start of clean text that takes at most `cells`.
fn reach(text: &str, cells: usize) -> usize {
    let mut used = 0;
    let span = Span::raw(text);
    let fitting = span.styled_graphemes(Style::new()).take_while(|piece| {
        used += usize::from(piece.symbol.cell_width());
        used <= cells
    });
    fitting.map(|piece| piece.symbol.len()).sum()
}

/// Clean text of at most `cells`, which ends in an ellipsis if it was cut.
pub fn clip(text: &str, cells: usize) -> String {
    let mut text = clean(text);
    if reach(&text, cells) < text.len() {
        text.truncate(reach(&text, cells.saturating_sub(1)));
        text.extend((cells > 0).then_some('…'));
    }
    text
}

/// A command line in at most `cells`. The folders of its paths give way before its end does.
pub fn command(line: &str, cells: usize) -> String {
    let line = clean(line);
    if width(&line) <= cells {
        return line;
    }
    let words = line.split(' ').map(|word| match word.starts_with(['/', '.']) {
        true => word.rsplit('/').find(|name| !name.is_empty()).unwrap_or(word),
        false => word,
    });
    clip(&words.collect::<Vec<_>>().join(" "), cells)
}

/// Clean text of exactly `cells`.
pub fn pad(text: &str, cells: usize) -> String {
    let text = clip(text, cells);
    let gap = " ".repeat(cells.saturating_sub(width(&text)));
    text + &gap
}

/// At most `most` lines of at most `cells`, broken at spaces where there are any.
pub fn wrap(text: &str, cells: usize, most: usize) -> Vec<String> {
    let text = clean(text);
    let mut rest = text.trim();
    let mut lines = Vec::new();
    while !rest.is_empty() && lines.len() < most {
        let end = reach(rest, cells);
        if end == 0 || end == rest.len() || lines.len() + 1 == most {
            lines.push(clip(rest, cells));
            break;
        }
        let end = match rest[end..].starts_with(' ') {
            true => end,
            false => rest[..end].rfind(' ').unwrap_or(end),
        };
        lines.push(rest[..end].to_owned());
        rest = rest[end..].trim_start();
    }
    lines
}

/// `values` as at most `cells` bars. With `calm`, a small wobble stays small.
pub fn sparkline(values: &[u64], cells: usize, calm: bool) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let cells = cells.min(values.len());
    let shown = (1..=cells).map(|cell| values[cell * values.len() / cells - 1]);
    let low = shown.clone().min().unwrap_or(0);
    let high = shown.clone().max().unwrap_or(0);
    let range = (high - low).max(if calm { high / 2 } else { 0 }).max(1);
    shown.map(|value| BARS[((value - low) as f64 / range as f64 * 7.0).round() as usize]).collect()
}

/// A share from 0 to 1. Only all of it is `100%`.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 9.95 => format!("{percent:.1}%"),
        percent if (99.0..99.95).contains(&percent) => "99%".to_owned(),
        percent => format!("{percent:.0}%"),
    }
}

pub fn known_size(bytes: Option<u64>) -> String {
    bytes.map_or_else(|| "unknown".to_owned(), units::size)
}

/// The unit of growth: the epoch, or the minute until the job has finished one.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Per {
    Epoch,
    Minute,
}

impl Per {
    pub fn of(snapshot: &Snapshot) -> Self {
        if snapshot.epochs.len() > 1 { Self::Epoch } else { Self::Minute }
    }

    pub fn title(self) -> &'static str {
        if self == Self::Epoch { "PER EPOCH" } else { "PER MIN" }
    }

    /// `+410 MiB`, or `None` for no growth.
    pub fn amount(self, rate: Rate) -> Option<String> {
        let bytes = if self == Self::Epoch { rate.per_epoch } else { rate.per_second * 60.0 };
        (bytes.abs() >= 0.5).then(|| units::change(bytes))
    }

    /// `+410 MiB/epoch`, or `None` for no growth.
    pub fn rate(self, rate: Rate) -> Option<String> {
        let unit = if self == Self::Epoch { "epoch" } else { "min" };
        self.amount(rate).map(|amount| format!("{amount}/{unit}"))
    }

    /// `full in 28 to 40 epochs (1 h 33 min to 2 h 13 min)`.
    fn forecast(self, forecast: Forecast) -> String {
        let range = |(soon, late): (f64, f64), show: fn(f64) -> String| match show(soon) {
            soon if !late.is_finite() => format!("at least {soon}"),
            soon if soon == show(late) => format!("about {soon}"),
            soon => format!("{soon} to {}", show(late)),
        };
        let time = range(forecast.seconds, units::duration);
        if self == Self::Minute || forecast.epochs.1 < 1.5 {
            return format!("full in {time}");
        }
        format!("full in {} epochs ({time})", range(forecast.epochs, |count| format!("{count:.0}")))
    }
}

/// When a gauge will be full, unless the job has ended.
pub fn forecast(gauge: &Gauge, snapshot: &Snapshot, per: Per) -> Option<String> {
    let running = !matches!(snapshot.status, Status::Ended(_));
    gauge.forecast.filter(|_| running).map(|forecast| per.forecast(forecast))
}

/// ` in 12 blocks`, or nothing for memory that is not counted in blocks.
pub fn in_blocks(blocks: u64) -> String {
    match blocks {
        0 => String::new(),
        _ => format!(" in {}", units::count(blocks, "block")),
    }
}

pub fn heap_mode(mode: HeapMode) -> &'static str {
    match mode {
        HeapMode::Auto => "auto",
        HeapMode::Always => "always",
        HeapMode::Off => "off",
    }
}

/// A CUDA ordinal, written unlike NVML's `GPU0` because the two need not agree.
pub fn device(device: Device) -> String {
    device.map_or_else(|| "cuda:?".to_owned(), |ordinal| format!("cuda:{ordinal}"))
}

pub fn ending(ending: Ending) -> String {
    match ending {
        Ending::Exited(code) => format!("exit {code}"),
        Ending::Signalled(signal) => format!("signal {signal}"),
        Ending::OutOfMemory => "OOM-killed".to_owned(),
        Ending::Exec => "exec".to_owned(),
        Ending::Unknown => "gone".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_are_never_split_or_miscounted() {
        assert_eq!(pad("訓練データ", 6), "訓練… ");
        assert_eq!(pad("訓練", 4), "訓練");
        assert_eq!(clip("e\u{301}e\u{301}e\u{301}", 2), "e\u{301}…");
        assert_eq!(clip("ab", 0), "");
    }

    #[test]
    fn a_long_command_loses_its_folders_first() {
        let line = "/opt/env/bin/python ./jobs/train.py --data a/b";
        assert_eq!(command(line, 80), line);
        assert_eq!(command(line, 30), "python train.py --data a/b");
        assert_eq!(command(line, 16), "python train.py…");
    }

    #[test]
    fn wrapping_prefers_spaces_and_marks_a_cut() {
        assert_eq!(wrap("one two three", 7, 9), ["one two", "three"]);
        assert_eq!(wrap("訓練データ", 5, 9), ["訓練", "デー", "タ"]);
        assert_eq!(wrap("one two three four", 8, 2), ["one two", "three f…"]);
    }

    #[test]
    fn a_sparkline_ends_on_the_last_value_and_does_not_inflate_noise() {
        assert_eq!(sparkline(&(0..10_000).collect::<Vec<_>>(), 8, false), "▁▂▃▄▅▆▇█");
        assert_eq!(sparkline(&[1000, 1010, 1000], 8, true), "▁▁▁");
        assert_eq!(sparkline(&[0, u64::MAX], 8, false), "▁█");
    }

    #[test]
    fn a_forecast_is_a_range() {
        let say = |seconds, epochs| Per::Epoch.forecast(Forecast { seconds, epochs });
        assert_eq!(say((300.0, 600.0), (3.0, 6.0)), "full in 3 to 6 epochs (5 min to 10 min)");
        assert_eq!(say((30.0, 30.2), (0.3, 0.3)), "full in about 30 s");
        let open = say((300.0, f64::INFINITY), (3.0, f64::INFINITY));
        assert_eq!(open, "full in at least 3 epochs (at least 5 min)");
    }
}
