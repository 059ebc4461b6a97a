//! A piece of the screen that is used up as it is drawn on.
//!
//! All text reaches the screen through [`Pane::put`], which makes it printable and keeps it inside
//! the pane. So no panel has to mind the job's text, or a screen that is too small.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::theme;
use crate::tui::scroll::Scroll;
use crate::tui::text;

pub struct Pane<'a> {
    buffer: &'a mut Buffer,
    area: Rect,
}

impl<'a> Pane<'a> {
    pub fn new(buffer: &'a mut Buffer, area: Rect) -> Self {
        Self { buffer, area }
    }

    pub fn width(&self) -> usize {
        self.area.width.into()
    }

    pub fn height(&self) -> usize {
        self.area.height.into()
    }

    /// Splits off the top rows.
    pub fn top(&mut self, rows: usize) -> Pane<'_> {
        let taken = Rect { height: at_most(rows, self.area.height), ..self.area };
        self.area.y += taken.height;
        self.area.height -= taken.height;
        Pane::new(self.buffer, taken)
    }

    /// Splits off the bottom rows.
    pub fn bottom(&mut self, rows: usize) -> Pane<'_> {
        let height = at_most(rows, self.area.height);
        self.area.height -= height;
        Pane::new(self.buffer, Rect { y: self.area.bottom(), height, ..self.area })
    }

    /// Splits off the left columns.
    pub fn left(&mut self, columns: usize) -> Pane<'_> {
        let taken = Rect { width: at_most(columns, self.area.width), ..self.area };
        self.area.x += taken.width;
        self.area.width -= taken.width;
        Pane::new(self.buffer, taken)
    }

    /// Writes at a place in the pane, and returns the column after the text.
    pub fn put(&mut self, column: usize, row: usize, content: &str, style: Style) -> usize {
        if column >= self.width() || row >= self.height() {
            return column;
        }
        let room = self.width() - column;
        let x = self.area.x + at_most(column, self.area.width);
        let y = self.area.y + at_most(row, self.area.height);
        let content = text::clip(content, room);
        let (end, _) = self.buffer.set_stringn(x, y, content, room, Style::reset().patch(style));
        (end - self.area.x).into()
    }

    /// Writes on the top row, and uses it up.
    pub fn line<'t>(&mut self, line: impl Into<Line<'t>>) {
        let line = line.into();
        let mut column = 0;
        for span in &line.spans {
            column = self.put(column, 0, &span.content, line.style.patch(span.style));
        }
        self.top(1);
    }

    pub fn lines<'t>(&mut self, lines: impl IntoIterator<Item = Line<'t>>) {
        for line in lines.into_iter().take(self.height()) {
            self.line(line);
        }
    }

    pub fn paragraph(&mut self, content: &str, style: Style, most: usize) {
        self.lines(labelled("", content, style, self.width(), most));
    }

    /// A horizontal rule, with a title on the left and a remark on the right.
    pub fn rule<'t>(&mut self, title: impl Into<Line<'t>>, remark: &str) {
        let mut row = self.top(1);
        row.put(0, 0, &"─".repeat(row.width()), theme::FAINT);
        let remark = if remark.is_empty() { String::new() } else { format!(" {remark} ") };
        let room = row.width().saturating_sub(text::width(&text::clean(&remark)));
        let mut title = title.into();
        if !title.spans.is_empty() {
            title.spans.push(Span::raw(" "));
        }
        row.left(room).line(title);
        row.line(remark);
    }

    /// Fills the pane with a window onto `lines`. The last row says when there are more.
    pub fn scrolled(&mut self, lines: Vec<Line>, scroll: &mut Scroll, keys: &str) {
        let (count, height) = (lines.len(), self.height());
        let window = scroll.window(count, height - usize::from(count > height && height > 1));
        self.lines(lines.into_iter().take(window.end).skip(window.start));
        if let Some(place) = place(&window, count) {
            self.line(Span::styled(format!("lines {place} ({keys} to scroll)"), theme::FAINT));
        }
    }

    pub fn widget(&mut self, widget: impl Widget) {
        if !self.area.is_empty() {
            widget.render(self.area, self.buffer);
        }
    }
}

fn at_most(cells: usize, most: u16) -> u16 {
    u16::try_from(cells).map_or(most, |cells| cells.min(most))
}

/// `5-12 of 40`, unless everything is in the window.
pub fn place(window: &Range<usize>, count: usize) -> Option<String> {
    (window.len() < count).then(|| format!("{}-{} of {count}", window.start + 1, window.end))
}

/// At most `most` lines of wrapped text, hanging from a label.
pub fn labelled(
    label: &str,
    content: &str,
    style: Style,
    width: usize,
    most: usize,
) -> Vec<Line<'static>> {
    let indent = text::width(label);
    let lines = text::wrap(content, width.saturating_sub(indent), most).into_iter().enumerate();
    let hang = |(at, line)| {
        let label = text::pad(if at == 0 { label } else { "" }, indent);
        Line::from(vec![Span::styled(label, theme::STRONG), Span::styled(line, style)])
    };
    lines.map(hang).collect()
}
