//! Measurements taken at one moment.

use serde::{Deserialize, Serialize};

use super::{Device, Nanos, ProcessId, Site};

/// What changed since the last tick. Anything not listed keeps its value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tick {
    pub at: Nanos,
    pub levels: Vec<Level>,
    pub usage: Vec<Usage>,
    pub turnover: Vec<Turnover>,
    pub pools: Vec<Pool>,
    pub gpus: Vec<GpuReading>,
    pub losses: Option<Losses>,
}

/// A site's live memory, scaled up from the sample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    pub site: Site,
    pub bytes: u64,
    pub blocks: u64,
    /// A bit for each size class of heap block that the site has held.
    pub size_classes: u64,
}

/// A process's memory as the kernel counts it, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub process: ProcessId,
    /// Resident anonymous memory, with what is swapped out.
    pub anonymous: u64,
    /// The part of `anonymous` that is charged to forked relatives which share it.
    pub inherited: u64,
    /// This process's proportional share of shared memory.
    pub shared: u64,
    /// Resident pages of mapped files: page cache, which the kernel can take back.
    pub files: u64,
    /// Private writable mappings, resident or not: the most that `anonymous` can reach without a
    /// new one.
    pub writable: u64,
    /// The time that the probes have cost this process so far, by estimate.
    pub cost: Nanos,
}

impl Usage {
    /// This process's part of the job's memory.
    pub fn total(&self) -> u64 {
        self.anonymous.saturating_sub(self.inherited).saturating_add(self.shared)
    }
}

/// Bytes freed, since the heap probes went on, from blocks allocated before they did.
///
/// A site that replaces such blocks seems to grow. This tells it from one that does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turnover {
    pub process: ProcessId,
    pub size_class: u8,
    pub bytes: i64,
}

/// A caching GPU allocator's own totals for one device.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub process: ProcessId,
    pub device: Device,
    pub allocated: u64,
    pub reserved: u64,
    /// The least and the most that was allocated at once since the last tick.
    pub floor: u64,
    pub peak: u64,
}

/// NVML's figures for one GPU. An unavailable figure is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuReading {
    pub index: u32,
    pub uuid: String,
    pub name: String,
    pub capacity: Option<u64>,
    pub used: Option<u64>,
    /// The job's processes on this GPU, with what each holds.
    pub processes: Vec<(ProcessId, Option<u64>)>,
}

/// Running counts of everything that the probes could not report in full.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, Serialize, Deserialize)]
pub struct Losses {
    /// Allocations and mappings dropped because the buffer was full.
    pub allocations: u64,
    /// Frees and unmappings dropped because the buffer was full.
    pub frees: u64,
    /// Forks, execs and exits dropped because the buffer was full.
    pub process_events: u64,
    /// Calls and processes missed because a kernel table was full.
    pub table_full: u64,
    /// Calls missed because their result lay in a page that could not be read.
    pub unreadable: u64,
    /// Blocks counted without their stack because the buffer was nearly full.
    pub stacks: u64,
    /// Writes by the job that were not searched for epoch lines.
    pub output: u64,
    /// Blocks sampled at a coarser interval to let memcreep catch up. The totals stay unbiased.
    pub coarsened: u64,
    /// Frees of blocks that were not in the sample, or were allocated before tracing began.
    pub unknown_frees: u64,
}

impl Losses {
    /// How many events were lost in a way that can make a figure wrong.
    pub fn lost(&self) -> u64 {
        self.harmful().into_iter().fold(0, |sum, (count, _)| sum.saturating_add(count))
    }

    /// The counts that can make a figure wrong, each with its name in prose.
    pub fn harmful(&self) -> [(u64, &'static str); 6] {
        [
            (self.allocations, "allocations"),
            (self.frees, "frees"),
            (self.process_events, "forks, execs and exits"),
            (self.table_full, "calls missed for a full table"),
            (self.unreadable, "calls with an unreadable result"),
            (self.stacks, "stacks"),
        ]
    }

    /// What was given up under load, at no cost to any figure.
    pub fn harmless(&self) -> [(u64, &'static str); 2] {
        [
            (self.output, "writes not searched for epoch lines"),
            (self.coarsened, "blocks sampled more coarsely"),
        ]
    }
}
