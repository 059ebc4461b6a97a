//! A line of code, its memory over time, and the verdict on it.

use serde::Serialize;

use super::{Device, Frame, Memory, Share, Stack};

/// A kind of growth.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Leak,
    CopyOnWrite,
    Fragmentation,
    FirstTouch,
    Pool,
    Plateau,
    Step,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Leak => "leak",
            Self::CopyOnWrite => "copy-on-write",
            Self::Fragmentation => "fragmentation",
            Self::FirstTouch => "first-touch",
            Self::Pool => "pool",
            Self::Plateau => "plateau",
            Self::Step => "step",
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    Low,
    Medium,
    High,
}

impl Confidence {
    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

/// What memcreep concludes about a line, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub kind: Kind,
    pub alarm: bool,
    pub confidence: Confidence,
    /// Why this verdict, in a sentence or two.
    pub evidence: String,
    /// What to try next.
    pub advice: String,
}

/// How fast something grows, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rate {
    pub per_second: f64,
    pub per_epoch: f64,
}

/// The stacks under one line of code, over all the job's processes. With a verdict, a finding.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Names the same line in every snapshot of a trace.
    pub key: u64,
    /// `None` when the line's memory is steady, or it is too early to tell.
    pub verdict: Option<Verdict>,
    pub memory: Memory,
    pub device: Device,
    /// What was measured: `heap blocks`, `Python objects`, `resident pages` and so on.
    pub measured: &'static str,
    pub pids: Vec<u32>,
    /// Where it is, most urgent first. Empty unless recordings were merged.
    pub shares: Vec<Share>,
    pub live_bytes: u64,
    pub live_blocks: u64,
    /// Zero unless the line is still growing.
    pub rate: Rate,
    /// Live bytes at the end of each of the snapshot's epochs.
    pub bytes_by_epoch: Vec<u64>,
    /// Live blocks at the end of each of the snapshot's epochs.
    pub blocks_by_epoch: Vec<u64>,
    /// The floor of live bytes in each period that was judged; at most 64, oldest first.
    pub floors: Vec<u64>,
    /// The heaviest stack. May be empty.
    pub stack: Stack,
    /// The index in `stack` of the frame that takes the blame.
    pub blamed: Option<usize>,
}

impl Row {
    pub fn blamed_frame(&self) -> Option<&Frame> {
        self.stack.get(self.blamed?).map(|frame| &**frame)
    }

    /// `train.py:88 log_metrics`.
    pub fn label(&self) -> String {
        Frame::label_at(&self.stack, self.blamed)
    }

    /// What `live_blocks` counts.
    pub fn unit(&self) -> &'static str {
        let mut units = ["page", "process"].into_iter();
        units.find(|unit| self.measured.contains(unit)).unwrap_or("block")
    }

    pub fn is_alarm(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| verdict.alarm)
    }
}
