//! Writing to the ring buffer, and giving way as it fills.
//!
//! A lost free looks like a leak, so everything else yields first: the job's output at a quarter
//! full, the sampling rate at a half, and stacks at seven eighths.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use memcreep_ebpf::{Record, Settings};

use crate::maps::{self, RECORDS};

/// Whether the ring is more than so many eighths full.
#[inline(always)]
pub fn fuller_than(settings: &Settings, eighths: u64) -> bool {
    RECORDS.query(BPF_RB_AVAIL_DATA.into()) > (settings.ring_bytes >> 3).wrapping_mul(eighths)
}

/// The host polls, so it is woken only when it has fallen behind.
#[inline(always)]
pub fn wakeup(settings: &Settings) -> u64 {
    if fuller_than(settings, 1) { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }.into()
}

/// Sends a record with no stack, or counts it under `loss`.
#[inline(always)]
pub fn send(settings: &Settings, record: &Record, loss: u32) -> bool {
    let sent = RECORDS.output::<Record>(record, wakeup(settings)).is_ok();
    if !sent {
        maps::lost(loss);
    }
    sent
}

/// Sends a record on which the host must act at once.
#[inline(always)]
pub fn send_now(record: &Record, loss: u32) {
    if RECORDS.output::<Record>(record, BPF_RB_FORCE_WAKEUP.into()).is_err() {
        maps::lost(loss);
    }
}
