//! Splits the change in the job's host memory into parts that add up to it.

use super::{
    seat::Seat,
    series::{Series, bounded},
    timeline::Timeline,
};
use crate::model::{Balance, Books, Layer, Nanos, SECOND, Touch};

const FIRST_MOMENTS: Nanos = 3 * SECOND;

/// Each part's change since the trace began. They are read together, so they always balance.
#[derive(Default)]
pub struct Accounts {
    /// The job's memory and its shared memory when they were first read.
    pub baseline: Option<(i64, i64)>,
    pub heap: Series,
    pub arenas: Series,
    pub mappings: Series,
    pub shared: Series,
    pub unshared: Series,
    pub slack: Series,
    pub unexplained: Series,
    /// `slack` and `unexplained` together. It falls when the probes see growth that is not real.
    pub remainder: Series,
    /// Large blocks that are live and not resident, and so in no part.
    pub unwritten: Series,
}

impl Accounts {
    pub fn read(&mut self, timeline: &Timeline, seats: &[Seat]) {
        let sum = |part: &dyn Fn(&Seat) -> i64| seats.iter().map(part).sum::<i64>();
        let pages = |touch| sum(&|seat| seat.sum(Layer::Pages(touch)));
        let total = sum(&|seat| seat.resident.last().bytes);
        let shared = sum(&|seat| seat.usage.map_or(0, |usage| bounded(usage.shared)));
        let baseline = *self.baseline.get_or_insert((total, shared));
        let (live, shared) = (sum(&Seat::heap), shared - baseline.1);
        let unwritten = sum(&untouched_chunks);
        let heap = live - unwritten;
        let arenas = sum(&|seat| seat.sum(Layer::Arena));
        let mappings = pages(Touch::Mapping) + sum(&first_touches);
        let unshared = sum(&Seat::unshared).max(0);
        let remainder = total - baseline.0 - heap - arenas - mappings - shared - unshared;
        // The remainder is exact but could be anything. Sampled pages say how much of it can be
        // the allocator's.
        let evidence = (sum(&Seat::heap_pages) - live - sum(&returned_chunks)) * 5 / 4;
        let slack = remainder.clamp(evidence.min(0), evidence.max(0));
        for (series, bytes) in [
            (&mut self.heap, heap),
            (&mut self.arenas, arenas),
            (&mut self.mappings, mappings),
            (&mut self.shared, shared),
            (&mut self.unshared, unshared),
            (&mut self.slack, slack),
            (&mut self.unexplained, remainder - slack),
            (&mut self.remainder, remainder),
            (&mut self.unwritten, unwritten),
        ] {
            series.set(timeline, bytes);
        }
    }

    /// What went unexplained in the trace's first moments and has not moved since. It is memory
    /// from before the trace that was half written as it began, and belongs to the baseline.
    fn carried_over(&self, end: Nanos) -> i64 {
        let early = self.unexplained.medians(&[FIRST_MOMENTS, 2 * FIRST_MOMENTS]);
        let late = self.unexplained.medians(&[end - end / 4, end]);
        let (early, late) = (early[0] as i64, late[0] as i64);
        if end > 2 * FIRST_MOMENTS && (late - early).abs() < early.abs() / 2 { early } else { 0 }
    }

    /// `ends` are those of the epochs, and `end` is that of the trace.
    pub fn books(&self, ends: &[Nanos], end: Nanos, is_attached: bool) -> Books {
        let carried = if is_attached { self.carried_over(end) } else { 0 };
        let unexplained = |at: Nanos| match at < FIRST_MOMENTS && carried != 0 {
            true => 0,
            false => self.unexplained.at(at).bytes - carried,
        };
        let between = |from, to| self.between(from, to, unexplained(to) - unexplained(from));
        let starts = [0].iter().chain(ends);
        Books {
            baseline_bytes: self.baseline.map_or(0, |(total, _)| (total + carried).max(0) as u64),
            total: between(0, end),
            by_epoch: starts.zip(ends).map(|(from, to)| between(*from, *to)).collect(),
            explained: None,
        }
    }

    fn between(&self, from: Nanos, to: Nanos, unexplained: i64) -> Balance {
        let change = |series: &Series| series.at(to).bytes - series.at(from).bytes;
        let parts = Balance {
            change: 0,
            heap: change(&self.heap),
            python_objects: change(&self.arenas),
            mappings: change(&self.mappings),
            shared: change(&self.shared),
            unshared: change(&self.unshared),
            slack: change(&self.slack),
            unexplained,
        };
        Balance { change: parts.parts().iter().map(|(_, bytes)| bytes).sum(), ..parts }
    }
}

/// The pages first written in older mappings, less those that must hold live blocks. An allocator
/// other than glibc's keeps its heap in mappings that look like any other from outside.
fn first_touches(seat: &Seat) -> i64 {
    let homeless = (seat.heap() - seat.heap_pages()).max(0);
    (seat.sum(Layer::Pages(Touch::Reserved)) - homeless).max(0)
}

/// The blocks from before the trace that were freed and were too large to lie in a heap.
fn returned_chunks(seat: &Seat) -> i64 {
    /// The size class of 32 MiB, the most that glibc's threshold rises to.
    const ALWAYS_MAPPED: u8 = 42;
    seat.turnover.range(ALWAYS_MAPPED..).map(|(_, series)| series.last().bytes).sum()
}

/// The part of its large blocks that is not resident, where that is more than sampling error.
fn untouched_chunks(seat: &Seat) -> i64 {
    let (mapped, written) = (seat.sum(Layer::Chunk), seat.sum(Layer::Pages(Touch::Chunk)));
    if written < mapped * 6 / 10 { mapped - written } else { 0 }
}
