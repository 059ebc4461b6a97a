//! The table of lines of code and their verdicts.

use super::pane::{Pane, place};
use super::table::{Table, left, right};
use super::{WIDE, theme};
use crate::model::{Memory, Outlook, Row, Snapshot, units};
use crate::tui::app::App;
use crate::tui::list::{self, Sort};
use crate::tui::text::{self, Per};

/// With fewer epochs than this, the finer periods that were judged make the better sparkline.
const ENOUGH_EPOCHS: usize = 4;

pub fn draw(mut pane: Pane, app: &mut App) {
    let (count, selected) = (app.list().order.len(), app.list().at);
    let window = app.list_mut().scroll.window_on(selected, count, pane.height().saturating_sub(1));
    let snapshot = &app.snapshot;
    let (width, per) = (pane.width(), Per::of(snapshot));
    let wide = |cells| if width >= WIDE { cells } else { 0 };
    let by_epoch = snapshot.epochs.len() >= ENOUGH_EPOCHS;
    let bars = if width < 70 { 0 } else { (width / 7).min(32) };
    let bars = if by_epoch { bars.min(snapshot.epochs.len().max(8)) } else { bars };
    let columns = [
        left("   VERDICT", 16),
        right(if app.epoch.is_some() { "CHANGE" } else { per.title() }, 9),
        right("LIVE", 8),
        right("BLOCKS", wide(10)),
        left(if by_epoch { "BY EPOCH" } else { "TREND" }, bars),
        left("MEASURED", wide(20)),
        left("WHERE", 0),
    ];
    let table = Table::new(columns, width).stretch(6, width);

    let remarks = [
        (!app.filter.is_empty()).then(|| format!("/{}", text::clip(&app.filter, 12))),
        (app.sort != Sort::Urgency).then(|| format!("by {}", app.sort.name())),
        place(&window, count),
    ];
    let remarks: String =
        remarks.into_iter().flatten().map(|remark| format!("  {remark}")).collect();
    let mut titles = pane.top(1);
    titles.put(0, 0, &table.titles().to_string(), theme::FAINT);
    titles.put(width.saturating_sub(text::width(&remarks)), 0, &remarks, theme::NOTICE);

    if count == 0 {
        let why = match app.filter.is_empty() {
            true if !snapshot.trace.has_probes() => {
                "   Lines of code take probes: start memcreep with sudo to see them."
            }
            true => "   No live allocations seen yet.",
            false => "   No row matches the filter. Esc clears it.",
        };
        return pane.line(why);
    }
    for at in window {
        let row = &snapshot.rows[app.list().order[at]];
        let pointer = if at == selected { '>' } else { ' ' };
        let alarm = if row.is_alarm() { '!' } else { ' ' };
        let (growth, blocks) = match app.epoch {
            Some(epoch) => (
                list::change_in(row, epoch).filter(|&change| change != 0.0).map(units::change),
                row.blocks_by_epoch.get(epoch).copied(),
            ),
            None => (per.amount(row.rate), Some(row.live_blocks)),
        };
        let series =
            if by_epoch || row.floors.is_empty() { &row.bytes_by_epoch } else { &row.floors };
        let dash = || "-".to_owned();
        let cells = [
            format!("{pointer}{alarm} {}", verdict(row, snapshot)),
            growth.unwrap_or_else(dash),
            list::live_at(row, app.epoch).map_or_else(dash, units::size),
            blocks.filter(|&blocks| blocks > 0).map_or_else(dash, |blocks| blocks.to_string()),
            text::sparkline(series, bars, row.verdict.is_none()),
            row.measured.to_owned(),
            whereabouts(row),
        ];
        let style = if at == selected { theme::row(row).reversed() } else { theme::row(row) };
        pane.line(table.row(cells, style));
    }
}

pub fn verdict(row: &Row, snapshot: &Snapshot) -> &'static str {
    match &row.verdict {
        Some(verdict) => verdict.kind.name(),
        None if snapshot.outlook == Outlook::TooEarly => "too early",
        None => "steady",
    }
}

/// `[cuda:0] model.py:31 forward (4 processes)`.
fn whereabouts(row: &Row) -> String {
    let memory = match row.memory {
        Memory::Host => String::new(),
        Memory::Gpu => format!("[{}] ", text::device(row.device)),
        Memory::Pinned => "[pinned] ".to_owned(),
    };
    match row.pids.len() {
        0 | 1 => format!("{memory}{}", row.label()),
        processes => format!("{memory}{} ({processes} processes)", row.label()),
    }
}
