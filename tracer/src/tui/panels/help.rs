//! The help: the key table, and what the marks mean.

use ratatui::text::{Line, Span};

use super::pane::{Pane, labelled};
use super::theme;
use crate::tui::keys::BINDINGS;
use crate::tui::scroll::Scroll;
use crate::tui::text;

const MARKS: [(&str, &str); 5] = [
    ("!", "an alarm"),
    ("►", "the frame that takes the blame"),
    ("┴ ▲", "on the chart's axis: the start of an epoch; the selected epoch's end"),
    ("━", "on the chart's axis: the heap was traced, if it was not all along"),
    ("lost", "events that were missed; a missed free can look like a leak"),
];

pub fn draw(mut pane: Pane, scroll: &mut Scroll) {
    let width = pane.width();
    let entry = |(label, help)| labelled(&text::pad(label, 11), help, theme::PLAIN, width, 4);
    pane.rule(Span::styled("Keys and marks", theme::STRONG), "");
    let keys = BINDINGS.iter().map(|binding| (binding.label, binding.help)).flat_map(entry);
    let lines = keys.chain([Line::default()]).chain(MARKS.into_iter().flat_map(entry));
    pane.scrolled(lines.collect(), scroll, "↑ ↓");
}
