//! Which rows a table shows, in what order, and which of them is selected.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::scroll::{Move, Scroll};
use crate::model::{Frame, Row};

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Sort {
    #[default]
    Urgency,
    Rate,
    Live,
    Name,
}

impl Sort {
    pub fn next(self) -> Self {
        match self {
            Self::Urgency => Self::Rate,
            Self::Rate => Self::Live,
            Self::Live => Self::Name,
            Self::Name => Self::Urgency,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Urgency => "urgency",
            Self::Rate => "rate",
            Self::Live => "live bytes",
            Self::Name => "name",
        }
    }
}

/// A search for text, in either case. An empty one matches everything.
pub struct Filter(String);

impl Filter {
    pub fn new(text: &str) -> Self {
        Self(text.to_lowercase())
    }

    pub fn matches(&self, frame: &Frame) -> bool {
        let found = |text: &String| text.to_lowercase().contains(&self.0);
        self.0.is_empty()
            || found(&frame.label())
            || [&frame.file, &frame.module, &frame.source].into_iter().flatten().any(found)
    }
}

/// The indices of the rows that pass the filter, in the order to show them.
pub fn arrange(rows: &[Row], filter: &Filter, sort: Sort, epoch: Option<usize>) -> Vec<usize> {
    // Stacks share their frames, so each is searched once.
    let mut searched = FxHashMap::default();
    let mut passes = |row: &Row| {
        filter.0.is_empty()
            || row.verdict.as_ref().is_some_and(|verdict| verdict.kind.name().contains(&filter.0))
            || row.stack.iter().any(|frame| {
                *searched.entry(Arc::as_ptr(frame)).or_insert_with(|| filter.matches(frame))
            })
    };
    let mut order: Vec<usize> = (0..rows.len()).filter(|&at| passes(&rows[at])).collect();
    let growth = |row: &Row| match epoch {
        Some(epoch) => change_in(row, epoch).unwrap_or(0.0),
        None => row.rate.per_second,
    };
    match sort {
        Sort::Urgency => {}
        Sort::Rate => order.sort_by(|&a, &b| growth(&rows[b]).total_cmp(&growth(&rows[a]))),
        Sort::Live => order.sort_by_key(|&at| Reverse(live_at(&rows[at], epoch))),
        Sort::Name => order.sort_by_cached_key(|&at| rows[at].label().to_lowercase()),
    }
    order
}

/// Live bytes at the end of an epoch, or now.
pub fn live_at(row: &Row, epoch: Option<usize>) -> Option<u64> {
    epoch.map_or(Some(row.live_bytes), |epoch| row.bytes_by_epoch.get(epoch).copied())
}

/// The change in live bytes over an epoch. Every site is empty when the trace begins.
pub fn change_in(row: &Row, epoch: usize) -> Option<f64> {
    let after = *row.bytes_by_epoch.get(epoch)?;
    let before = epoch.checked_sub(1).map_or(0, |before| row.bytes_by_epoch[before]);
    Some(after as f64 - before as f64)
}

#[derive(Debug, Default)]
pub struct List {
    /// Indices into the snapshot's rows.
    pub order: Vec<usize>,
    /// The selected position in `order`.
    pub at: usize,
    /// The key of the row that the user chose. Until they choose, the top row is selected.
    pub chosen: Option<u64>,
    pub scroll: Scroll,
}

impl List {
    /// Takes a new order. While the chosen row is not in it, the selection keeps its place.
    pub fn reorder(&mut self, rows: &[Row], order: Vec<usize>) {
        let chosen = order.iter().position(|&at| Some(rows[at].key) == self.chosen);
        self.at = chosen.unwrap_or(self.at).min(order.len().saturating_sub(1));
        self.order = order;
    }

    pub fn selected<'a>(&self, rows: &'a [Row]) -> Option<&'a Row> {
        rows.get(*self.order.get(self.at)?)
    }

    pub fn go(&mut self, rows: &[Row], step: Move) {
        self.at = step.from(self.at, self.scroll.page, self.order.len().saturating_sub(1));
        self.choose(rows);
    }

    pub fn choose(&mut self, rows: &[Row]) {
        self.chosen = self.selected(rows).map(|row| row.key).or(self.chosen);
    }
}
