//! Lays text out within the report's width. All text passes through here and is made printable.

use unicode_width::UnicodeWidthChar;

use crate::model::units::printable;

pub const WIDTH: usize = 100;
const LABEL_WIDTH: usize = 12;

pub struct Page {
    pub text: String,
    /// Where prose is wrapped.
    width: usize,
}

impl Page {
    pub fn new(width: usize) -> Self {
        Self { text: String::new(), width }
    }

    /// Writes what `body` writes, under `heading` if it is anything.
    pub fn section(&mut self, heading: &str, body: impl FnOnce(&mut Self)) {
        let mut section = Self::new(self.width);
        body(&mut section);
        if !section.text.is_empty() {
            self.blank();
            self.line(heading);
            self.text.push_str(&section.text);
        }
    }

    pub fn blank(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    /// One line, cut if it is too long.
    pub fn line(&mut self, text: &str) {
        self.text.push_str(clip(text, WIDTH).trim_end());
        self.text.push('\n');
    }

    /// A label, with `text` wrapped beside it.
    pub fn field(&mut self, label: &str, text: &str) {
        self.wrap(&margin(label), text);
    }

    /// A label, with a line that is cut to fit beside it.
    pub fn field_line(&mut self, label: &str, text: &str) {
        self.line(&(margin(label) + text));
    }

    /// `text` after `lead`, on as many lines as it needs, each indented as far as the first.
    pub fn wrap(&mut self, lead: &str, text: &str) {
        let text = printable(text);
        let mut rest = text.trim();
        let indent = " ".repeat(lead.len());
        let mut lead = lead;
        while !rest.is_empty() {
            let mut end = fitting(rest, self.width.saturating_sub(lead.len()));
            if end < rest.len() && !rest[end..].starts_with(' ') {
                end = rest[..end].rfind(' ').unwrap_or(end);
            }
            self.line(&format!("{lead}{}", &rest[..end]));
            (lead, rest) = (&indent, rest[end..].trim_start());
        }
    }
}

fn margin(label: &str) -> String {
    format!("  {label:<LABEL_WIDTH$}")
}

/// `text`, printable and at most `columns` wide.
pub fn clip(text: &str, columns: usize) -> String {
    let text = printable(text);
    if fitting(&text, columns) == text.len() {
        return text;
    }
    format!("{}...", &text[..fitting(&text, columns.saturating_sub(3))])
}

/// The length in bytes of the longest start of `text` that fits in `columns`: at least a character.
fn fitting(text: &str, columns: usize) -> usize {
    let mut used = 0;
    let overflow = text.char_indices().find(|&(at, c)| {
        // A mark of no width can still widen the character before it, as emoji selectors do.
        used += c.width().unwrap_or(0).max(usize::from(c == '\u{fe0f}'));
        used > columns && at > 0
    });
    overflow.map_or(text.len(), |(at, _)| at)
}
