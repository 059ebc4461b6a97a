//! Turns events into findings. No I/O and no clock, so a replay equals the live run.
//!
//! ```text
//! Event -> job (seats, series, books) -> periods -> view -> blocks, host, gpu -> verdicts -> report
//!                                                            each asks `trend` for a shape
//! ```

mod advice;
mod blocks;
mod books;
mod bundle;
mod finding;
mod gauge;
mod gpu;
mod headline;
mod host;
mod job;
mod judge;
mod lines;
mod looks;
mod measured;
pub mod merge;
mod owners;
mod periods;
mod processes;
mod profile;
mod report;
mod rows;
mod seat;
mod series;
#[cfg(test)]
mod tests;
mod timeline;
pub mod trend;
mod verdicts;
mod view;

pub use profile::Moment;

use crate::model::{Event, Memory, Profile, Snapshot};

/// One trace. Its size does not grow with the trace's length.
#[derive(Default)]
pub struct Analysis(job::Job);

impl Analysis {
    /// Events that name a process or a stack which was never announced do no harm.
    pub fn apply(&mut self, event: Event) {
        self.0.apply(event);
    }

    /// Notes that part of the recording could not be read.
    pub fn mark_damaged(&mut self) {
        self.0.is_damaged = true;
    }

    pub fn snapshot(&self) -> Snapshot {
        report::snapshot(&self.0)
    }

    /// The index of the epoch that the job calls by this number, or else of the one at this position.
    pub fn epoch_numbered(&self, number: u64) -> Option<usize> {
        self.0.timeline.epoch_numbered(number)
    }

    pub fn profile(&self, memory: Memory, moment: Moment) -> Profile {
        profile::profile(&self.0, memory, moment)
    }

    fn title(&self, memory: Memory, moment: Moment) -> String {
        profile::locate(&self.0, memory, moment).1
    }
}
