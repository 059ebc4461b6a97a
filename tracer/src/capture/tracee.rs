//! One traced process.

use memcreep_ebpf::SIZE_CLASSES;

use super::{budget::Budget, gauges::Discount, gpu::GpuState, space::Space, windows::Windows};
use crate::{
    ledger::{Ledger, Region},
    model::{Nanos, ProcessInfo, StackId, Usage},
    target::{process::Mapping, usage},
};

/// glibc aligns the heap of each arena after the first to this.
const GLIBC_ARENA: u64 = 64 << 20;

pub struct Tracee {
    pub info: ProcessInfo,
    /// A live thread, which is the main one unless that has exited.
    pub thread: u32,
    /// When it was found in `/proc`, if it was not seen being born.
    pub adopted_at: Option<Nanos>,
    /// It may share pages with its parent.
    pub is_fork: bool,
    /// The stack in its parent, if it was seen being born.
    pub started_by: Option<StackId>,
    pub space: Space,
    /// It has mapped code since `space` was last brought up to date.
    pub is_stale: bool,
    pub ledger: Ledger,
    pub windows: Windows,
    pub budget: Budget,
    /// What the probes have cost it, in nanoseconds.
    pub cost: f64,
    /// `None` for a fork that has not been measured, which is taken to share everything.
    pub discount: Option<Discount>,
    pub usage: Option<Usage>,
    pub turnover: [i64; SIZE_CLASSES],
    pub gpu: GpuState,
    /// What cannot be seen in it, until the user has been told.
    pub caveats: Vec<String>,
    /// Since when it could not be read, if its exit has not been heard of.
    pub missing_since: Option<Nanos>,
}

impl Tracee {
    pub fn new(info: ProcessInfo, budget: Budget) -> Self {
        Self {
            thread: info.pid,
            info,
            adopted_at: None,
            is_fork: false,
            started_by: None,
            space: Space::default(),
            is_stale: false,
            ledger: Ledger::default(),
            windows: Windows::default(),
            budget,
            cost: 0.0,
            discount: Some(Discount::default()),
            usage: None,
            turnover: [0; SIZE_CLASSES],
            gpu: GpuState::default(),
            caveats: Vec::new(),
            missing_since: None,
        }
    }

    /// Tells the ledger what was mapped before the probes could see it.
    pub fn inherit(&mut self, mappings: &[Mapping]) {
        for mapping in mappings {
            let is_arena = mapping.range.start.is_multiple_of(GLIBC_ARENA)
                && mapping.range.end - mapping.range.start <= GLIBC_ARENA;
            let mut range = mapping.range.clone();
            let region = match mapping.path.as_str() {
                "[heap]" => Region::Heap,
                _ if usage::is_shared_memory(mapping) => Region::Shared,
                _ if mapping.inode != 0 => Region::of_file(mapping.writable && !mapping.shared),
                _ if is_arena && mapping.writable => {
                    range.end = range.start + GLIBC_ARENA;
                    Region::Heap
                }
                // The rest of an arena, which it will grow into.
                _ if self.ledger.mappings.region_at(range.start) == Some(Region::Heap) => continue,
                _ if mapping.writable => Region::Mapping,
                _ => Region::Reservation,
            };
            self.ledger.mappings.inherit(range, region);
        }
    }

    pub fn uses_cuda(&self) -> bool {
        self.space.modules().any(|module| !module.always.is_empty())
    }
}
