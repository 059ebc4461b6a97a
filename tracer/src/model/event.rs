//! Everything that a trace consists of. A replay of its events equals the live run.

use serde::{Deserialize, Serialize};

use super::{Device, Frame, FrameId, Nanos, Probes, ProcessId, StackId, Tick};

/// One step of a trace. Processes, frames and stacks are announced before they are used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// Always first.
    Begin(TraceInfo),
    /// A new process, or news of a known one.
    Process(ProcessInfo),
    /// The process is gone, and all its sites with it.
    Exit {
        at: Nanos,
        process: ProcessId,
        ending: Ending,
    },
    Frame {
        id: FrameId,
        frame: Frame,
    },
    /// `frames` are outermost first.
    Stack {
        id: StackId,
        frames: Vec<FrameId>,
    },
    /// The start of an epoch, and the end of the one before.
    Epoch {
        at: Nanos,
        label: String,
        source: EpochSource,
    },
    /// Probes went on or off. Their layer starts empty when they go on, and keeps its last
    /// levels while they are off.
    Window {
        at: Nanos,
        process: ProcessId,
        probes: Probes,
        open: bool,
    },
    Tick(Tick),
    /// The nearest limit on the job's host memory.
    Limit(Limit),
    HeapMode(HeapMode),
    GpuFailure(GpuFailure),
    /// Something that the user should know about this trace.
    Note(String),
    /// Always last, unless memcreep was killed.
    End {
        at: Nanos,
    },
    /// An allocation that failed was tried again. If that failed too, a new failure follows.
    GpuRecovered {
        process: ProcessId,
        failed_at: Nanos,
    },
}

/// How the trace was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TraceInfo {
    pub host: String,
    pub version: String,
    pub started_unix_seconds: u64,
    pub sample_bytes: u64,
    pub heap_mode: HeapMode,
    /// Whether the job was traced from its first instruction.
    pub from_start: bool,
    /// How long an epoch lasts while the timer makes them.
    pub timer_epoch: Nanos,
}

impl TraceInfo {
    /// False for a trace made without privilege, which has totals and no stacks.
    pub fn has_probes(&self) -> bool {
        self.sample_bytes > 0
    }
}

/// When the heap probes are on.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HeapMode {
    /// As much as the budget allows.
    #[default]
    Auto,
    Always,
    Off,
}

/// A process of the job. The first one announced is the job's root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessInfo {
    pub id: ProcessId,
    pub at: Nanos,
    pub pid: u32,
    pub parent: u32,
    pub command: String,
    /// From `RANK`, `LOCAL_RANK` or `SLURM_PROCID`.
    pub rank: Option<u32>,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    /// Killed by the kernel for want of memory.
    OutOfMemory,
    /// Replaced by another program, which is announced as a new process with the same PID.
    Exec,
    Unknown,
}

impl Ending {
    /// From a status as `wait` gives it.
    pub fn of_status(status: i32) -> Self {
        match status & 0x7f {
            0 => Self::Exited(status >> 8 & 0xff),
            signal => Self::Signalled(signal),
        }
    }
}

/// What began an epoch.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub enum EpochSource {
    /// The start of the trace, which can fall anywhere in one of the job's epochs.
    Start,
    Timer,
    /// A line that the job printed.
    Output,
    Mark,
}

/// A ceiling on memory.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    /// What the job may grow to: the ceiling, less what others hold under it.
    pub bytes: u64,
    pub source: LimitSource,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LimitSource {
    /// `--limit`.
    Option,
    Cgroup,
    Physical,
    Gpu,
}

/// A GPU allocation that failed for want of memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuFailure {
    pub at: Nanos,
    pub process: ProcessId,
    pub device: Device,
    pub stack: StackId,
    pub requested: u64,
    /// The framework's totals, when it was the framework that gave up.
    pub allocated: Option<u64>,
    pub reserved: Option<u64>,
}
