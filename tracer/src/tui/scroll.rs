//! A window onto more lines than fit.

use std::ops::Range;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Move {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
}

impl Move {
    /// Where this move leads from `at`, among the positions `0..=last`.
    pub fn from(self, at: usize, page: usize, last: usize) -> usize {
        let to = match self {
            Self::Up => at.saturating_sub(1),
            Self::Down => at.saturating_add(1),
            Self::PageUp => at.saturating_sub(page.max(1)),
            Self::PageDown => at.saturating_add(page.max(1)),
            Self::First => 0,
            Self::Last => last,
        };
        to.min(last)
    }
}

/// Learns its bounds each time that it is drawn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scroll {
    top: usize,
    last_top: usize,
    pub page: usize,
}

impl Scroll {
    pub fn go(&mut self, step: Move) {
        self.top = step.from(self.top, self.page, self.last_top);
    }

    /// Which of `len` lines to show in `height` rows.
    pub fn window(&mut self, len: usize, height: usize) -> Range<usize> {
        self.page = height;
        self.last_top = len.saturating_sub(height);
        self.top = self.top.min(self.last_top);
        self.top..len.min(self.top + height)
    }

    /// The same, moved as little as will bring line `selected` into sight.
    pub fn window_on(&mut self, selected: usize, len: usize, height: usize) -> Range<usize> {
        self.top = self.top.min(selected).max((selected + 1).saturating_sub(height));
        self.window(len, height)
    }
}
