//! The memory of one process at a time.
//!
//! A process that exits leaves its seat to the next that starts. So workers that are made anew
//! each epoch continue one another's series, and a week of them takes no more room than an hour.

use std::collections::{BTreeMap, VecDeque};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{
    looks::Look,
    series::{Point, Series, bounded},
    timeline::Timeline,
};
use crate::model::{Device, Layer, Level, Nanos, Pool, Probes, StackId, Touch, Turnover, Usage};

const WINDOWS_KEPT: usize = 1000;

/// One stack's memory in one layer.
#[derive(Default)]
pub struct Track {
    pub series: Series,
    /// A bit for each size class of glibc's in which it has held a block.
    pub size_classes: u64,
}

/// A stretch in which a set of probes was on.
#[derive(Clone, Copy)]
pub struct Window {
    pub from: Nanos,
    /// `None` if it is still open, or lasted until the process ended.
    pub to: Option<Nanos>,
    /// When the process came under trace.
    pub born: Nanos,
}

/// A caching GPU allocator's totals. They are absolute, but are seen only inside windows.
#[derive(Default)]
pub struct PoolSeries {
    pub allocated: Series,
    pub reserved: Series,
}

#[derive(Default)]
pub struct Seat {
    /// Since when its process has been traced. `None` while it is free.
    pub born: Option<Nanos>,
    /// In the order in which they came, which is also the order in which ticks list them.
    pub tracks: IndexMap<(Layer, StackId), Track, FxBuildHasher>,
    pub turnover: BTreeMap<u8, Series>,
    pub pools: BTreeMap<Device, PoolSeries>,
    pub usage: Option<Usage>,
    /// Its part of the job's host memory.
    pub resident: Series,
    /// What it still shares with forked relatives.
    pub inherited: Series,
    /// What it has mapped and could yet make resident.
    pub unwritten: Series,
    /// The nanoseconds that the probes have cost its process.
    cost: Series,
    /// By [`Probes`], what grew in its process's latest windows.
    pub looks: [VecDeque<Look>; 3],
    /// By [`Probes`], oldest first.
    windows: [VecDeque<Window>; 3],
    is_open: [bool; 3],
    sums: FxHashMap<Layer, i64>,
    first_inherited: Option<i64>,
    /// Whether the heap is read from its blocks or from its pages, and what to add to the reading.
    heap_reading: (bool, i64),
}

impl Seat {
    pub fn set_level(&mut self, timeline: &Timeline, level: &Level) {
        let (layer, bytes) = (level.site.layer, bounded(level.bytes));
        let track = self.tracks.entry((layer, level.site.stack)).or_default();
        *self.sums.entry(layer).or_default() += bytes - track.series.last().bytes;
        track.series.set_blocks(timeline, bytes, bounded(level.blocks));
        track.size_classes |= level.size_classes;
    }

    pub fn set_usage(&mut self, timeline: &Timeline, usage: Usage) {
        self.first_inherited.get_or_insert(bounded(usage.inherited));
        self.resident.set(timeline, bounded(usage.total()));
        self.inherited.set(timeline, bounded(usage.inherited));
        let unwritten = bounded(usage.writable.saturating_sub(usage.anonymous));
        self.unwritten
            .set(timeline, unwritten + (self.sum(Layer::Shared) - bounded(usage.shared)).max(0));
        self.cost.set(timeline, bounded(usage.cost));
        self.usage = Some(usage);
    }

    pub fn set_turnover(&mut self, timeline: &Timeline, turnover: &Turnover) {
        let bytes = bounded(turnover.bytes.unsigned_abs()) * turnover.bytes.signum();
        self.turnover.entry(turnover.size_class % 64).or_default().set(timeline, bytes);
    }

    pub fn set_pool(&mut self, timeline: &Timeline, pool: &Pool) {
        let series = self.pools.entry(pool.device).or_default();
        let [bytes, low, high] = [pool.allocated, pool.floor, pool.peak].map(bounded);
        series.allocated.push(timeline, Point { at: timeline.now, bytes, blocks: 0, low, high });
        series.reserved.set(timeline, bounded(pool.reserved));
    }

    pub fn open(&mut self, timeline: &Timeline, probes: Probes) {
        self.clear(timeline, |layer| layer.probes() == Some(probes));
        let windows = &mut self.windows[probes as usize];
        if windows.len() == WINDOWS_KEPT {
            windows.pop_front();
        }
        let born = self.born.unwrap_or(timeline.now);
        windows.push_back(Window { from: timeline.now, to: None, born });
        self.is_open[probes as usize] = true;
        self.choose_heap_reading(timeline.now);
    }

    pub fn close(&mut self, now: Nanos, probes: Probes) {
        if let Some(window) = self.windows[probes as usize].back_mut() {
            window.to = Some(now);
        }
        self.is_open[probes as usize] = false;
        self.choose_heap_reading(now);
    }

    pub fn vacate(&mut self, timeline: &Timeline) {
        self.clear(timeline, |_| true);
        for series in [&mut self.resident, &mut self.inherited, &mut self.unwritten] {
            series.set(timeline, 0);
        }
        for pool in self.pools.values_mut() {
            pool.allocated.set(timeline, 0);
            pool.reserved.set(timeline, 0);
        }
        (self.born, self.usage, self.first_inherited) = (None, None, None);
        (self.is_open, self.heap_reading) = Default::default();
    }

    fn clear(&mut self, timeline: &Timeline, is_cleared: impl Fn(Layer) -> bool) {
        let tracks = self.tracks.iter_mut().filter(|((layer, _), _)| is_cleared(*layer));
        tracks.for_each(|(_, track)| track.series.set(timeline, 0));
        self.sums.retain(|layer, _| !is_cleared(*layer));
        if is_cleared(Layer::Heap) {
            self.turnover.values_mut().for_each(|series| series.set(timeline, 0));
        }
    }

    /// When the window that is open now began.
    pub fn opened_at(&self, probes: Probes) -> Option<Nanos> {
        let window = self.windows[probes as usize].back();
        window.filter(|_| self.is_open[probes as usize]).map(|window| window.from)
    }

    /// The latest window that began by this moment.
    pub fn window_at(&self, probes: Probes, at: Nanos) -> Option<Window> {
        let windows = &self.windows[probes as usize];
        windows.get(windows.partition_point(|window| window.from <= at).checked_sub(1)?).copied()
    }

    /// The window open at this moment, if it has been open for most of the process's traced life.
    /// Only then can its blocks be judged by themselves.
    pub fn unbroken(&self, probes: Probes, at: Nanos) -> Option<Window> {
        /// Probes take a moment to go in.
        const AT_ONCE: Nanos = 50_000_000;
        let window = self.window_at(probes, at).filter(|w| w.to.is_none_or(|to| at <= to))?;
        (window.from - window.born <= (at - window.from).max(AT_ONCE)).then_some(window)
    }

    /// The share of a stretch of time that the probes took from it.
    pub fn cost_share(&self, from: Nanos, to: Nanos) -> f64 {
        let cost = self.cost.at(to).bytes - self.cost.at(from).bytes;
        (cost as f64 / (to - from).max(1) as f64).clamp(0.0, 1.0)
    }

    /// The bytes in a layer now.
    pub fn sum(&self, layer: Layer) -> i64 {
        self.sums.get(&layer).copied().unwrap_or(0)
    }

    pub fn sums(&self) -> impl Iterator<Item = (Layer, i64)> {
        self.sums.iter().map(|(layer, bytes)| (*layer, *bytes))
    }

    /// Whether a framework's blocks have been seen on a device.
    pub fn has_framework(&self, device: Device) -> bool {
        let is_it = |seen: Device| seen == device || seen.is_none() || device.is_none();
        self.pools.keys().any(|seen| is_it(*seen))
            || self.tracks.keys().any(|(layer, _)| matches!(layer, Layer::Tensor(on) if is_it(*on)))
    }

    /// The pages that it shared with its relatives when it was first seen, and shares no more.
    pub fn unshared(&self) -> i64 {
        let inherited = self.usage.map(|usage| bounded(usage.inherited));
        self.first_inherited.zip(inherited).map_or(0, |(first, now)| first - now)
    }

    /// What its allocator has taken from the system under trace.
    pub fn heap_pages(&self) -> i64 {
        self.sum(Layer::Chunk) + self.sum(Layer::Pages(Touch::Heap))
    }

    /// How much its heap has grown under trace: in live bytes while the probes stay on, and in
    /// pages while they do not.
    pub fn heap(&self) -> i64 {
        let (by_blocks, offset) = self.heap_reading;
        let turnover = || self.turnover.values().map(|series| series.last().bytes).sum::<i64>();
        offset + if by_blocks { self.sum(Layer::Heap) - turnover() } else { self.heap_pages() }
    }

    pub fn choose_heap_reading(&mut self, now: Nanos) {
        let by_blocks =
            self.is_open[Probes::Heap as usize] && self.unbroken(Probes::Heap, now).is_some();
        if by_blocks != self.heap_reading.0 {
            let before = self.heap();
            self.heap_reading = (by_blocks, 0);
            self.heap_reading.1 = before - self.heap();
        }
    }
}
