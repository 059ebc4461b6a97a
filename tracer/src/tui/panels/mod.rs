//! Drawing: one file per panel. A panel reads the state, and changes only how far it is scrolled.

mod books;
mod chart;
mod detail;
mod flame;
mod footer;
mod gpu;
mod header;
mod help;
mod pane;
mod processes;
mod sites;
mod stack;
mod table;
mod theme;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Color;

use self::pane::Pane;
use super::app::{App, View};

/// The width from which there is room for longer words and for panels side by side.
const WIDE: usize = 120;

pub fn draw(buffer: &mut Buffer, app: &mut App) {
    let area: Rect = buffer.area.inner(Margin::new(u16::from(buffer.area.width > 20), 0));
    let mut screen = Pane::new(buffer, area);
    footer::draw(&mut screen, app);
    if let Some(scroll) = &mut app.help {
        help::draw(screen, scroll);
    } else if app.attaching() {
        header::draw_attaching(screen, &app.snapshot);
    } else if app.stack.is_some() {
        detail::draw_full_screen(screen, app);
    } else {
        header::draw(&mut screen, app);
        match app.view {
            View::Sites => draw_sites_view(screen, app),
            View::Processes => processes::draw(screen, app),
            View::Gpu => gpu::draw(screen, app),
            View::Books => books::draw(screen, app),
            View::Flame => flame::draw(screen, app),
        }
    }
    if !app.colour {
        for cell in &mut buffer.content {
            cell.set_fg(Color::Reset).set_bg(Color::Reset);
        }
    }
}

/// On a short screen the chart gives way first, and then the detail.
fn draw_sites_view(mut pane: Pane, app: &mut App) {
    let height = pane.height();
    if height >= 15 {
        chart::draw(pane.top((height * 3 / 10).clamp(5, 16)), app);
    }
    if height >= 10 {
        // The detail also gets what the table could never fill.
        let spare = pane.height().saturating_sub(app.snapshot.rows.len().max(1) + 1);
        let share = (pane.height() * 3 / 5).min((height * 2 / 5).max(7));
        let mut detail = pane.bottom(share.max(spare));
        if let Some(row) = app.selected() {
            detail::draw(&mut detail, row, app);
        }
    }
    sites::draw(pane, app);
}
