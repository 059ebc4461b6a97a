//! The Books view: where the change in host memory went, and what was missed.

use ratatui::text::Line;

use super::pane::{Pane, labelled, place};
use super::table::{Table, left, right};
use super::{WIDE, theme};
use crate::model::{Balance, Snapshot, units};
use crate::tui::app::App;
use crate::tui::text;

const LISTED_NOTES: usize = 200;

pub fn draw(mut pane: Pane, app: &mut App) {
    let lines = summary(&app.snapshot, pane.width());
    let for_table = (app.snapshot.epochs.len() + 3).min(pane.height() / 2);
    let height = lines.len().min(pane.height() - for_table);
    pane.top(height).scrolled(lines, &mut app.page, "PgUp PgDn");
    draw_balances(pane, app);
}

fn summary(snapshot: &Snapshot, width: usize) -> Vec<Line<'static>> {
    let books = &snapshot.books;
    let mut lines = Vec::new();
    let mut say = |label, words: &str, style| {
        lines.extend(labelled(&text::pad(label, 12), words, style, width, 8));
    };
    let host = format!(
        "{} at the start, {} since, peak {}",
        units::size(books.baseline_bytes),
        units::change(books.total.change as f64),
        units::size(snapshot.host.peak_bytes),
    );
    say("Host", &host, theme::PLAIN);
    let cache = units::size(snapshot.page_cache_bytes);
    say("Page cache", &format!("{cache}, not counted: the kernel can take it back"), theme::PLAIN);
    let explained = match books.explained {
        Some(share) => format!("{} of the growth, by the findings", text::percent(share)),
        None => "there is no growth to explain".to_owned(),
    };
    say("Explained", &explained, theme::PLAIN);
    let losses = &snapshot.tracing.losses;
    let lost = units::tally(&losses.harmful());
    match lost.is_empty() {
        true => say("Lost", "no events", theme::PLAIN),
        false => say("Lost", &format!("{lost}; figures may be off"), theme::ALARM),
    }
    if snapshot.tracing.damaged {
        say("Damaged", "part of the recording could not be read", theme::ALARM);
    }
    let unknown = [(losses.unknown_frees, "frees of unsampled or earlier blocks")];
    say("Also", &units::tally(&[&losses.harmless()[..], &unknown].concat()), theme::PLAIN);
    for note in snapshot.notes.iter().take(LISTED_NOTES) {
        say("Note", note, theme::NOTICE);
    }
    if let more @ 1.. = snapshot.notes.len().saturating_sub(LISTED_NOTES) {
        say("", &format!("and {more} more in `memcreep report`"), theme::NOTICE);
    }
    lines
}

/// The total, and then the epochs from the latest back.
fn draw_balances(mut pane: Pane, app: &mut App) {
    let (count, age) = (app.snapshot.epochs.len(), app.epoch_age());
    let height = pane.height().saturating_sub(3);
    let window = app.balances.window_on(age.saturating_sub(1), count, height);
    let (snapshot, width) = (&app.snapshot, pane.width());
    let wide = width >= WIDE;
    let part = |long: &'static str, short: &'static str| match wide {
        true => right(long, long.len().max(9)),
        false => right(short, short.len().max(6)),
    };
    let columns = [
        left("  EPOCH", 0),
        part("CHANGE", "CHANGE"),
        part("LIVE HEAP", "HEAP"),
        part("PY OBJECTS", "PY OBJ"),
        part("MAPPINGS", "MAPS"),
        part("SHARED", "SHARED"),
        part("UN-SHARED", "UNSHARED"),
        part("SLACK", "SLACK"),
        part("UNEXPLAINED", "UNEXPLAINED"),
    ];
    let table = Table::new(columns, width).stretch(0, width.min(130));
    let amount = |bytes: i64| match units::change(bytes as f64) {
        _ if bytes == 0 => "-".to_owned(),
        amount if wide => amount,
        amount => amount.replace(' ', "").replace("iB", ""),
    };
    let row = |label: &str, balance: &Balance, selected: bool| {
        let parts = balance.parts();
        let cells = std::array::from_fn(|column| match column {
            0 => format!("{} {label}", if selected { '>' } else { ' ' }),
            1 => amount(balance.change),
            _ => amount(parts[column - 2].1),
        });
        table.row(cells, if selected { theme::PLAIN.reversed() } else { theme::PLAIN })
    };
    pane.rule(
        "The change in host memory, and its parts",
        &place(&window, count).unwrap_or_default(),
    );
    pane.line(table.titles());
    pane.line(row("total", &snapshot.books.total, age == 0).patch_style(theme::STRONG));
    for at in window.map(|back| count - 1 - back) {
        let label = &snapshot.epochs[at].label;
        match snapshot.books.by_epoch.get(at) {
            Some(balance) => pane.line(row(label, balance, app.epoch == Some(at))),
            None => pane.line(format!("  {label}: unknown")),
        }
    }
}
