//! Styles. They use the terminal's own palette, and colour never carries a meaning alone.

use ratatui::style::{Color, Style};

use crate::model::{Frame, Language, Origin, Row};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dim();
pub const ALARM: Style = Style::new().fg(Color::Red).bold();
pub const NOTICE: Style = Style::new().fg(Color::Yellow);
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const HOST: Style = Style::new().fg(Color::Cyan);
pub const GPU: Style = Style::new().fg(Color::Magenta);

pub fn row(row: &Row) -> Style {
    match &row.verdict {
        Some(verdict) if verdict.alarm => ALARM,
        Some(_) => NOTICE,
        None => PLAIN,
    }
}

pub fn frame(frame: &Frame) -> Style {
    match (frame.origin, frame.language) {
        (Origin::User, _) => GOOD,
        (Origin::Marker, _) => PLAIN,
        (_, Language::Python) => HOST,
        (_, Language::Native | Language::Jit) => NOTICE,
    }
}
