//! One row in depth: why it has its verdict, what to try, and its stack.

use ratatui::text::{Line, Span};

use super::pane::{Pane, labelled};
use super::stack::Listing;
use super::{WIDE, sites, theme};
use crate::model::{Memory, Outlook, Row, Share, Snapshot, units};
use crate::tui::app::App;
use crate::tui::text::{self, Per};

const LISTED_PLACES: usize = 8;

/// The panel under the table.
pub fn draw(pane: &mut Pane, row: &Row, app: &App) {
    let snapshot = &app.snapshot;
    pane.rule(title(row, snapshot), if app.folded { "folded" } else { "" });
    let (width, height) = (pane.width(), pane.height());
    if width >= WIDE {
        let mut words = pane.left(width * 2 / 5);
        words.lines(facts(row, snapshot, words.width()));
        words.lines(reasons(row, snapshot, words.width(), words.height()));
        pane.left(3);
    } else {
        // The blamed frame and its source line keep two rows.
        pane.lines(reasons(row, snapshot, width, height.saturating_sub(2)));
    }
    let roomy = (width >= WIDE && height >= 12).then(|| pane.width());
    pane.lines(Listing::new(&row.stack, row.blamed, app.folded, roomy).around_blame(pane.height()));
}

/// The same with nothing left out.
pub fn draw_full_screen(mut pane: Pane, app: &mut App) {
    let snapshot = &app.snapshot;
    let Some(row) = app.selected().filter(|row| Some(row.key) == app.list().chosen) else {
        return pane.paragraph("This row is no longer listed. Esc goes back.", theme::PLAIN, 2);
    };
    let width = pane.width();
    pane.rule(title(row, snapshot), if app.paused { "PAUSED" } else { "" });
    let mut lines = labelled("Line ", &row.label(), theme::STRONG, width, 2);
    lines.extend(facts(row, snapshot, width));
    lines.extend(reasons(row, snapshot, width, usize::MAX));
    lines.push(Line::default());
    lines.push(Line::styled("Heaviest stack, outermost frame first", theme::STRONG));
    lines.extend(Listing::new(&row.stack, row.blamed, app.folded, Some(width)).lines);
    if let Some(scroll) = &mut app.stack {
        pane.scrolled(lines, scroll, "↑ ↓");
    }
}

/// `leak, high confidence: heap blocks`.
fn title(row: &Row, snapshot: &Snapshot) -> Line<'static> {
    let mark = if row.is_alarm() { "! " } else { "" };
    let verdict = format!("{mark}{}", sites::verdict(row, snapshot));
    let confidence = row.verdict.as_ref().map(|verdict| verdict.confidence.name());
    let confidence = confidence.map(|name| format!(", {name} confidence")).unwrap_or_default();
    let rest = format!("{confidence}: {}", row.measured);
    vec![Span::styled(verdict, theme::row(row).bold()), Span::raw(rest)].into()
}

fn facts(row: &Row, snapshot: &Snapshot, width: usize) -> Vec<Line<'static>> {
    let mut now = format!("{} of {} memory", units::size(row.live_bytes), row.memory.in_prose());
    if row.memory == Memory::Gpu {
        now += &format!(" on {}", text::device(row.device));
    }
    if row.live_blocks > 0 {
        now += &format!(" in {}", units::count(row.live_blocks, row.unit()));
    }
    if let Some(rate) = Per::of(snapshot).rate(row.rate) {
        now += &format!(", {rate}");
    }
    let (label, mut places): (_, Vec<_>) = match &row.shares[..] {
        [] => ("PID  ", row.pids.iter().map(u32::to_string).collect()),
        shares => ("In   ", shares.iter().map(Share::place).collect()),
    };
    if let more @ 1.. = places.len().saturating_sub(LISTED_PLACES) {
        places.splice(LISTED_PLACES.., [format!("and {more} more")]);
    }
    let fact = |label, fact: &str| labelled(label, fact, theme::PLAIN, width, 2);
    [fact("Now  ", &now), fact(label, &places.join(", "))].concat()
}

/// The evidence and the advice, which share `most` lines.
fn reasons(row: &Row, snapshot: &Snapshot, width: usize, most: usize) -> Vec<Line<'static>> {
    let (evidence, advice) = match &row.verdict {
        Some(verdict) => (verdict.evidence.as_str(), verdict.advice.as_str()),
        None if snapshot.outlook == Outlook::TooEarly => {
            ("It is too early to judge this line.", "")
        }
        None => ("No lasting growth was found at this line.", ""),
    };
    let say = |label, words, most| labelled(label, words, theme::PLAIN, width, most);
    let for_advice = say("Try  ", advice, most / 2).len();
    let mut lines = say("Why  ", evidence, most - for_advice);
    lines.extend(say("Try  ", advice, most - lines.len()));
    lines
}
