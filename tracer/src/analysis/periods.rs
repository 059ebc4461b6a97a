//! Cuts a trace into the periods whose floors are judged.

use super::{
    timeline::{EpochStart, Timeline},
    trend::median,
};
use crate::model::{Nanos, Rate, SECOND, seconds};

/// With fewer whole epochs than this, slices of time are judged instead.
const FEWEST_EPOCHS: u64 = 8;
const MOST_PERIODS: u64 = 64;
const SHORTEST_SLICE: Nanos = SECOND / 4;
/// Nothing can be told from less.
const SHORTEST_TRACE: Nanos = 3 * SECOND;

pub struct Periods {
    /// One more than there are periods, or empty when it is too early to tell.
    pub bounds: Vec<Nanos>,
    /// Whether each period is one or more of the job's own epochs.
    pub are_epochs: bool,
    pub seconds_each: f64,
    pub epoch_seconds: f64,
}

impl Periods {
    /// `timer` is the length of an epoch when the job has none of its own, or zero.
    pub fn of(timeline: &Timeline, (from, to): (Nanos, Nanos), timer: Nanos) -> Self {
        let is_inside =
            |epoch: &&EpochStart| epoch.is_the_jobs() && (from..=to).contains(&epoch.at);
        let starts: Vec<_> = timeline.epochs.iter().filter(is_inside).collect();
        let length = |pair: &[&EpochStart]| {
            seconds(pair[1].at - pair[0].at) / (pair[1].ordinal - pair[0].ordinal) as f64
        };
        let usual = median(&Vec::from_iter(starts.windows(2).map(length)));
        let current = seconds(to - starts.last().map_or(from, |epoch| epoch.at));
        let epoch_seconds = match starts.len() {
            0 if timer > 0 => seconds(timer),
            0 | 1 => current.max(1e-3),
            _ => usual,
        };
        // Epochs that have stopped coming say nothing of what has happened since.
        let is_overdue = current > (4.0 * usual).max(seconds(to - from) / 3.0);
        let by_epochs = whole_epochs(&starts, timeline.stride()).filter(|_| !is_overdue);
        match by_epochs {
            Some((bounds, epochs_each)) => {
                let count = (bounds.len() - 1) as f64;
                let seconds_each = seconds(bounds[bounds.len() - 1] - bounds[0]) / count;
                let epoch_seconds = seconds_each / epochs_each as f64;
                Self { bounds, are_epochs: true, seconds_each, epoch_seconds }
            }
            None => Self::slices((from, to), epoch_seconds),
        }
    }

    fn slices((from, to): (Nanos, Nanos), epoch_seconds: f64) -> Self {
        // In the first moments every site rises from nothing.
        let start = from + ((to - from) / 10).min(2 * SECOND);
        let count = ((to - start) / SHORTEST_SLICE).clamp(1, MOST_PERIODS * 3 / 4);
        let width = (to - start) / count;
        let bounds = (0..=count).map(|slice| to - width * (count - slice));
        let bounds = bounds.filter(|_| to - from >= SHORTEST_TRACE).collect();
        Self { bounds, are_epochs: false, seconds_each: seconds(width.max(1)), epoch_seconds }
    }

    pub fn count(&self) -> usize {
        self.bounds.len().saturating_sub(1)
    }

    /// When a period begins.
    pub fn start(&self, period: usize) -> Nanos {
        self.bounds.get(period).or(self.bounds.last()).copied().unwrap_or(0)
    }

    /// A slope in bytes for each period, as a rate.
    pub fn rate(&self, slope: f64) -> Rate {
        let per_second = slope / self.seconds_each;
        Rate { per_second, per_epoch: per_second * self.epoch_seconds }
    }
}

/// The bounds of periods of equally many epochs, and how many.
fn whole_epochs(starts: &[&EpochStart], stride: u64) -> Option<(Vec<Nanos>, u64)> {
    let epochs = starts.last()?.ordinal - starts.first()?.ordinal;
    let each = epochs.div_ceil(MOST_PERIODS).max(1).next_multiple_of(stride);
    let bounds = starts.iter().filter(|epoch| epoch.ordinal.is_multiple_of(each));
    let bounds: Vec<_> = bounds.map(|epoch| epoch.at).collect();
    (bounds.len() as u64 > FEWEST_EPOCHS).then_some((bounds, each))
}
