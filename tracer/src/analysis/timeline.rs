//! The trace's clock and its epochs, and how finely the past is kept.

use crate::model::{Epoch, EpochSource, Memory, Nanos, seconds};

/// Past this many epochs, the older ones are merged in pairs.
const MOST_EPOCHS: usize = 512;
const LATEST_EPOCHS: usize = 128;

pub struct EpochStart {
    pub at: Nanos,
    /// How many epochs began before it.
    pub ordinal: u64,
    pub source: EpochSource,
    label: String,
    /// The label of the last epoch that has been merged into it.
    through: Option<String>,
}

#[derive(Default)]
pub struct Timeline {
    pub now: Nanos,
    pub epochs: Vec<EpochStart>,
    /// Every epoch whose ordinal is a multiple of two to this power is still in `epochs`.
    merges: u32,
    /// By [`Memory`], the most that was held, and when.
    peaks: [(i64, Nanos); 3],
}

impl Timeline {
    /// Gives each event a moment of its own, so that "before" is never in doubt.
    pub fn advance(&mut self, at: Nanos) -> Nanos {
        /// A century: far from overflow, whatever a damaged file says.
        const LATEST: Nanos = 1 << 62;
        self.now = at.min(LATEST).max(self.now + 1);
        self.now
    }

    pub fn begin_epoch(&mut self, label: String, source: EpochSource) {
        let ordinal = self.epochs.last().map_or(0, |last| last.ordinal + 1);
        self.epochs.push(EpochStart { at: self.now, ordinal, source, label, through: None });
        if self.epochs.len() > MOST_EPOCHS {
            self.merges += 1;
            let (stride, recent) = (self.stride(), ordinal.saturating_sub(LATEST_EPOCHS as u64));
            self.epochs.dedup_by(|later, kept| {
                let is_merged = later.ordinal < recent && !later.ordinal.is_multiple_of(stride);
                if is_merged {
                    kept.through = later.through.take().or(Some(std::mem::take(&mut later.label)));
                }
                is_merged
            });
        }
    }

    pub fn has_the_jobs_epochs(&self) -> bool {
        self.epochs.iter().any(EpochStart::is_the_jobs)
    }

    pub fn stride(&self) -> u64 {
        1 << self.merges.min(62)
    }

    pub fn note_level(&mut self, memory: Memory, bytes: i64) {
        let peak = &mut self.peaks[memory as usize];
        if bytes >= peak.0 {
            *peak = (bytes, self.now);
        }
    }

    pub fn peak_at(&self, memory: Memory) -> Nanos {
        self.peaks[memory as usize].1
    }

    /// The index of the epoch that holds a moment.
    pub fn epoch_at(&self, at: Nanos) -> Option<usize> {
        self.epochs.partition_point(|epoch| epoch.at <= at).checked_sub(1)
    }

    /// When each epoch ends. None ends after `last`.
    pub fn epoch_ends(&self, last: Nanos) -> Vec<Nanos> {
        let starts = self.epochs.iter().skip(1).map(|epoch| epoch.at.min(last));
        starts.chain(self.epochs.last().map(|_| last)).collect()
    }

    /// The epoch that the job calls by this number, or else the one at this position.
    pub fn epoch_numbered(&self, number: u64) -> Option<usize> {
        let has_number = |epoch: &EpochStart| number_in(&epoch.label).is_some();
        let is_it = |epoch: &EpochStart| number_in(epoch.last_label()) == Some(number);
        self.epochs.iter().rposition(is_it).or_else(|| {
            // An epoch that has a number of its own is never found by another.
            let is_there = |epoch: &EpochStart| epoch.ordinal == number && epoch.through.is_none();
            self.epochs.iter().position(|epoch| is_there(epoch) && !has_number(epoch))
        })
    }

    pub fn describe_epochs(&self) -> Vec<Epoch> {
        let describe = |(epoch, end): (&EpochStart, Nanos)| Epoch {
            label: epoch.label(),
            start_seconds: seconds(epoch.at),
            end_seconds: seconds(end),
        };
        self.epochs.iter().zip(self.epoch_ends(self.now)).map(describe).collect()
    }

    /// A test of whether two moments may now be kept as one. It must be asked in order of time.
    ///
    /// Cells are powers of two, so that those of the past nest in those of the present. No cell
    /// holds the start of an epoch or a peak.
    pub fn cells(&self) -> impl FnMut(Nanos, Nanos) -> bool {
        let mut starts = self.epochs.iter().map(|epoch| epoch.at).peekable();
        move |earlier, later| {
            while starts.next_if(|start| *start <= earlier).is_some() {}
            let shift = ((self.now - later) / 32).min(self.now / 256).max(1).ilog2();
            earlier >> shift == later >> shift
                && starts.peek().is_none_or(|start| *start > later)
                && !self.peaks.iter().any(|(_, at)| (earlier..later).contains(at))
        }
    }
}

impl EpochStart {
    pub fn label(&self) -> String {
        match &self.through {
            Some(last) => format!("{} to {last}", self.label),
            None => self.label.clone(),
        }
    }

    pub fn first_label(&self) -> &str {
        &self.label
    }

    fn last_label(&self) -> &str {
        self.through.as_deref().unwrap_or(&self.label)
    }

    /// Whether the job, or its user, says that one of its epochs begins here.
    pub fn is_the_jobs(&self) -> bool {
        matches!(self.source, EpochSource::Output | EpochSource::Mark)
    }
}

fn number_in(label: &str) -> Option<u64> {
    label.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}
