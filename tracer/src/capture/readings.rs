//! Turns what `/proc` and NVML say into the parts of a tick, with or without probes.

use rustc_hash::FxHashMap;

use super::gauges::Discount;
use crate::{
    model::{GpuReading, Limit, LimitSource, Nanos, ProcessId, SECOND, Usage},
    target::{limits::Limits, usage},
};

/// With no `discount` it is a new fork, which shares all that it has. `None` if it cannot be read.
pub fn usage(process: ProcessId, thread: u32, discount: &mut Option<Discount>) -> Option<Usage> {
    let resident = usage::resident(thread)?;
    let Discount { overcount, measured_shared } =
        *discount.get_or_insert(Discount::new_worker(resident.anonymous));
    let shared = measured_shared.unwrap_or(u64::MAX).min(resident.shared);
    Some(Usage {
        process,
        anonymous: resident.anonymous,
        inherited: overcount.anonymous.min(resident.anonymous),
        shared: shared.saturating_sub(overcount.shared),
        files: resident.files,
        writable: resident.writable,
        cost: 0,
    })
}

/// The last reading that was sent of each GPU that the job has been on.
#[derive(Default)]
pub struct GpuWatch(FxHashMap<u32, GpuReading>);

impl GpuWatch {
    pub fn changes(&mut self, mut readings: Vec<GpuReading>) -> Vec<GpuReading> {
        readings.retain_mut(|gpu| {
            gpu.processes.sort();
            self.0.get(&gpu.index).map_or(!gpu.processes.is_empty(), |last| last != gpu)
        });
        self.0.extend(readings.iter().map(|gpu| (gpu.index, gpu.clone())));
        readings
    }
}

/// The nearest limit on the job's host memory.
pub struct LimitWatch {
    limits: Limits,
    given: Option<Limit>,
    /// When it was last looked at, and what was last sent.
    last: Option<(Nanos, Limit)>,
}

impl LimitWatch {
    pub fn new(pid: u32, given: Option<u64>) -> Self {
        let given = given.map(|bytes| Limit { bytes, source: LimitSource::Option });
        Self { limits: Limits::of(pid), given, last: None }
    }

    /// The limit, if it has moved, for a job that now holds `bytes`.
    pub fn change(&mut self, now: Nanos, bytes: u64) -> Option<Limit> {
        if self.last.is_some_and(|(at, _)| now < at + 2 * SECOND) {
            return None;
        }
        let limits = self.given.into_iter().chain(self.limits.nearest(bytes));
        let limit = limits.min_by_key(|limit| limit.bytes)?;
        let is_close = |old: &Limit| {
            old.source == limit.source && old.bytes.abs_diff(limit.bytes) < old.bytes / 50
        };
        let kept = self.last.map(|(_, old)| old).filter(is_close);
        self.last = Some((now, kept.unwrap_or(limit)));
        kept.is_none().then_some(limit)
    }
}
