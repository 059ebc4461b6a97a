//! Numbers the epochs, and says when the clock begins one.

use super::Epochs;
use crate::model::{EpochSource, Event, Nanos, SECOND};

/// The length of an epoch until the job shows that it has its own.
const DEFAULT_EPOCH: Nanos = 60 * SECOND;
const LONGEST_LABEL: usize = 64;

pub struct EpochTimer {
    /// `None` when the clock begins no epochs.
    pub length: Option<Nanos>,
    due: Nanos,
    /// Whether it stops once something else begins an epoch.
    gives_way: bool,
    count: u64,
}

impl EpochTimer {
    pub fn new(epochs: &Epochs) -> Self {
        let length = match epochs {
            Epochs::Auto => Some(DEFAULT_EPOCH),
            Epochs::Every(length) => Some(length.as_nanos() as Nanos),
            Epochs::Pattern(_) => None,
        };
        let gives_way = matches!(epochs, Epochs::Auto);
        Self { length, due: length.unwrap_or(0), gives_way, count: 1 }
    }

    /// Whether it is time to begin an epoch. It says so once.
    pub fn rings(&mut self, now: Nanos) -> bool {
        let length = self.length.filter(|_| now >= self.due);
        self.due += length.map_or(0, |length| (now - self.due) / length * length + length);
        length.is_some()
    }

    pub fn begin(&mut self, label: Option<String>, source: EpochSource, at: Nanos) -> Event {
        self.length.take_if(|_| self.gives_way && source != EpochSource::Timer);
        let label = label.map(|label| label.chars().take(LONGEST_LABEL).collect());
        // Until the job shows its own epochs, the timer's must not be mistaken for them.
        let name = if self.gives_way && source == EpochSource::Timer { "minute" } else { "epoch" };
        let label = label.unwrap_or_else(|| format!("{name} {}", self.count));
        self.count += 1;
        Event::Epoch { at, label, source }
    }
}
