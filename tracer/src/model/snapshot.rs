//! Everything known about a job at one moment: what the TUI draws and a report prints.

use super::{
    Device, Ending, Frame, HeapMode, Limit, Losses, Nanos, NodeRow, Outlier, Rate, Row, Stack,
    TraceInfo,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub trace: TraceInfo,
    /// How long the trace is.
    pub seconds: f64,
    pub status: Status,
    pub outlook: Outlook,
    /// The answer in one sentence. A report begins with it.
    pub headline: String,
    pub epochs: Vec<Epoch>,
    /// The job's root first. Old processes that have exited may be left out.
    pub processes: Vec<ProcessRow>,
    /// The host memory of the whole process tree.
    pub host: Gauge,
    /// Resident pages of mapped files, which are not part of `host`.
    pub page_cache_bytes: u64,
    /// The GPUs on which NVML sees the job.
    pub gpus: Vec<Gpu>,
    /// What the probes see of each process's GPU memory.
    pub gpu_use: Vec<GpuUse>,
    /// Findings, most urgent first, then the largest of the steady lines.
    pub rows: Vec<Row>,
    pub books: Books,
    pub gpu_failures: Vec<GpuFailureReport>,
    pub tracing: Tracing,
    /// What could not be traced, and other things to know.
    pub notes: Vec<String>,
    /// The last moment before the job began to shut down. Sizes above are from this moment.
    pub settled_at: Nanos,
    /// The recordings that were merged. Empty for a single one.
    pub nodes: Vec<NodeRow>,
    /// Fastest first.
    pub outliers: Vec<Outlier>,
}

impl Snapshot {
    pub fn findings(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.verdict.is_some())
    }

    pub fn has_alarm(&self) -> bool {
        self.rows.iter().any(Row::is_alarm)
    }

    /// Whether no event was lost, by the probes or to damage in the recording.
    pub fn is_complete(&self) -> bool {
        self.tracing.losses.lost() == 0 && !self.tracing.damaged
    }
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Status {
    /// No end was seen: the trace goes on, or memcreep was killed.
    #[default]
    Open,
    /// memcreep stopped and the job ran on.
    Detached,
    Ended(Ending),
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Outlook {
    #[default]
    TooEarly,
    /// No alarm. There may be findings that have stopped growing.
    Healthy,
    Growing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Epoch {
    pub label: String,
    pub start_seconds: f64,
    pub end_seconds: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessRow {
    pub host: String,
    pub pid: u32,
    pub parent: u32,
    pub command: String,
    pub rank: Option<u32>,
    /// `None` while it runs.
    pub ending: Option<Ending>,
    pub bytes: u64,
    /// Zero unless it is growing.
    pub rate: Rate,
    /// The share of its traced life for which the heap probes were on, from 0 to 1.
    pub heap_share: f64,
    /// The share of its time that the probes took, by estimate.
    pub cost: f64,
}

impl ProcessRow {
    /// Whether it runs or, in a job that has ended, ran until the job began to shut down.
    pub fn is_current(&self) -> bool {
        self.bytes > 0 || matches!(self.ending, None | Some(Ending::OutOfMemory))
    }
}

/// An amount of memory over time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gauge {
    pub bytes: u64,
    pub peak_bytes: u64,
    /// Zero unless it is growing.
    pub rate: Rate,
    pub limit: Option<Limit>,
    pub forecast: Option<Forecast>,
    /// (seconds, bytes), oldest first; a few thousand at most.
    pub history: Vec<(f64, u64)>,
}

/// When the peaks will reach the limit, from soonest to latest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    pub seconds: (f64, f64),
    pub epochs: (f64, f64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    /// `None` unless recordings were merged.
    pub host: Option<String>,
    /// NVML's index, which need not be the job's CUDA ordinal.
    pub index: u32,
    pub uuid: String,
    pub name: String,
    /// The job's memory on it. `None` when NVML will not say.
    pub job: Option<Gauge>,
    pub used_bytes: Option<u64>,
    pub capacity_bytes: Option<u64>,
}

/// One process on one device, at three layers that must not be added. `None` is unknown.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuUse {
    /// `None` unless recordings were merged.
    pub host: Option<String>,
    pub pid: u32,
    pub device: Device,
    pub nvml_bytes: Option<u64>,
    pub driver_bytes: u64,
    /// NVML's figure less the driver blocks: the context, and memory from before the trace.
    pub context_and_earlier_bytes: Option<u64>,
    pub reserved_bytes: Option<u64>,
    pub allocated_bytes: Option<u64>,
}

/// A GPU out-of-memory error, and what was live at that moment.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuFailureReport {
    /// `None` unless recordings were merged.
    pub host: Option<String>,
    pub seconds: f64,
    pub pid: u32,
    pub device: Device,
    pub requested_bytes: u64,
    pub allocated_bytes: Option<u64>,
    pub reserved_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
    pub asked_by: Holder,
    /// Largest first.
    pub holders: Vec<Holder>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub bytes: u64,
    pub stack: Stack,
    /// The index in `stack` of the frame that takes the blame.
    pub blamed: Option<usize>,
}

impl Holder {
    /// `train.py:88 log_metrics`.
    pub fn label(&self) -> String {
        Frame::label_at(&self.stack, self.blamed)
    }
}

/// Where the change in the job's host memory went.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Books {
    /// What the job held when the trace began.
    pub baseline_bytes: u64,
    /// The change over the whole trace.
    pub total: Balance,
    /// The change in each of the snapshot's epochs.
    pub by_epoch: Vec<Balance>,
    /// The share of the growth that the findings explain, from 0 to 1. `None` with no growth.
    pub explained: Option<f64>,
}

/// A change in bytes, split into parts that add up to it.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, serde::Serialize)]
pub struct Balance {
    pub change: i64,
    pub heap: i64,
    pub python_objects: i64,
    pub mappings: i64,
    pub shared: i64,
    pub unshared: i64,
    pub slack: i64,
    pub unexplained: i64,
}

impl Balance {
    /// The parts, each with its name in prose.
    pub fn parts(&self) -> [(&'static str, i64); 7] {
        [
            ("live heap", self.heap),
            ("Python objects", self.python_objects),
            ("other mappings", self.mappings),
            ("shared memory", self.shared),
            ("un-shared pages", self.unshared),
            ("allocator slack", self.slack),
            ("unexplained", self.unexplained),
        ]
    }
}

/// How well the job was seen, and at what price.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tracing {
    pub heap_mode: HeapMode,
    /// The share of process time for which the heap probes were on, from 0 to 1.
    pub heap_share: f64,
    /// The stretches, in seconds, in which any process had its heap probes on; the latest 1,000.
    pub heap_windows: Vec<(f64, f64)>,
    /// The share of its time that the probes took from the worst-hit process, by estimate.
    pub cost: f64,
    pub losses: Losses,
    /// Whether part of the recording could not be read.
    pub damaged: bool,
}
