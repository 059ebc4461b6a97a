//! Lining up columns, one row at a time, so that only visible rows cost anything.

use ratatui::style::Style;
use ratatui::text::Line;

use super::theme;
use crate::tui::text;

pub struct Column {
    title: &'static str,
    /// Zero hides the column.
    width: usize,
    right: bool,
}

pub fn left(title: &'static str, width: usize) -> Column {
    Column { title, width, right: false }
}

pub fn right(title: &'static str, width: usize) -> Column {
    Column { title, width, right: true }
}

pub struct Table<const N: usize> {
    columns: [Column; N],
    gap: &'static str,
}

impl<const N: usize> Table<N> {
    pub fn new(columns: [Column; N], width: usize) -> Self {
        Self { columns, gap: if width >= super::WIDE { "   " } else { " " } }
    }

    /// Gives one column the width that the others leave.
    pub fn stretch(mut self, column: usize, width: usize) -> Self {
        self.columns[column].width = 0;
        let shown = self.columns.iter().filter(|column| column.width > 0);
        let used: usize = shown.map(|column| column.width + self.gap.len()).sum();
        self.columns[column].width = width.saturating_sub(used);
        self
    }

    pub fn width_of(&self, column: usize) -> usize {
        self.columns[column].width
    }

    pub fn titles(&self) -> Line<'static> {
        self.row(self.columns.each_ref().map(|column| column.title.to_owned()), theme::FAINT)
    }

    pub fn row(&self, cells: [String; N], style: Style) -> Line<'static> {
        let shown = self.columns.iter().zip(cells).filter(|(column, _)| column.width > 0);
        let cells = shown.map(|(&Column { width, right, .. }, cell)| match right {
            true => text::pad(&format!("{cell:>width$}"), width),
            false => text::pad(&cell, width),
        });
        Line::styled(cells.collect::<Vec<_>>().join(self.gap), style)
    }
}
