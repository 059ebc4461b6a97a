//! The Processes view: one row for each process of the job.

use ratatui::text::Span;

use super::pane::{Pane, place};
use super::table::{Table, left, right};
use super::{WIDE, theme};
use crate::model::{Ending, units};
use crate::tui::app::App;
use crate::tui::text::{self, Per};

pub fn draw(mut pane: Pane, app: &mut App) {
    // Workers that are made anew each epoch would push the running processes off the screen.
    let mut processes = Vec::from_iter(&app.snapshot.processes);
    processes.get_mut(1..).unwrap_or_default().sort_by_key(|process| !process.is_current());
    let (width, per) = (pane.width(), Per::of(&app.snapshot));
    let wide = width >= WIDE;
    let hosts = processes.iter().any(|process| process.host != processes[0].host);
    let columns = [
        left("HOST", usize::from(hosts) * if wide { 20 } else { 8 }),
        right("PID", 7),
        right("PARENT", if wide { 7 } else { 0 }),
        right("RANK", 4),
        right("MEMORY", 8),
        right(per.title(), 9),
        right("HEAP", 5),
        right("COST", 5),
        left(" STATE", 11),
        left("COMMAND", 0),
    ];
    let table = Table::new(columns, width).stretch(9, width);
    let window = app.page.window(processes.len(), pane.height().saturating_sub(2));
    let place = place(&window, processes.len()).map(|place| format!("{place}.  "));
    let legend = "HEAP: share of time traced.  COST: time lost to probes.";
    pane.bottom(1).line(Span::styled(place.unwrap_or_default() + legend, theme::FAINT));
    pane.line(table.titles());
    for process in &processes[window] {
        let growth = per.amount(process.rate);
        let style = match process.ending {
            Some(Ending::OutOfMemory) => theme::ALARM,
            _ if !process.is_current() => theme::FAINT,
            _ if growth.is_some() => theme::NOTICE,
            _ => theme::PLAIN,
        };
        let cells = [
            process.host.clone(),
            process.pid.to_string(),
            process.parent.to_string(),
            process.rank.map_or_else(|| "-".to_owned(), |rank| rank.to_string()),
            units::size(process.bytes),
            growth.unwrap_or_else(|| "-".to_owned()),
            text::percent(process.heap_share),
            text::percent(process.cost),
            format!(" {}", process.ending.map_or_else(|| "running".to_owned(), text::ending)),
            text::command(&process.command, table.width_of(9)),
        ];
        pane.line(table.row(cells, style));
    }
}
