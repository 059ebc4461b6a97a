//! GPU out-of-memory errors, and what was live at each.

use std::{collections::BTreeMap, sync::Arc};

use super::devices::{Devices, driver_bytes};
use crate::{
    analysis::{lines::Lines, processes::Process, seat::Seat, series::bounded},
    model::{
        Frame, GpuFailure, GpuFailureReport, Holder, Layer, Nanos, Probes, ProcessId, seconds,
    },
};

const FAILURES_KEPT: usize = 16;
const HOLDERS_SHOWN: usize = 8;
/// What the stacks leave unexplained is shown from this share of the framework's total.
const WORTH_SHOWING: f64 = 0.05;

#[derive(Default)]
pub struct Failures(Vec<((ProcessId, Nanos), GpuFailureReport)>);

impl Failures {
    pub fn add(
        &mut self,
        failure: &GpuFailure,
        process: &Process,
        seat: &Seat,
        devices: &Devices,
        lines: &Lines,
    ) {
        let report = GpuFailureReport {
            host: None,
            seconds: seconds(failure.at),
            pid: process.info.pid,
            device: failure.device,
            requested_bytes: failure.requested,
            allocated_bytes: failure.allocated,
            reserved_bytes: failure.reserved,
            free_bytes: free_bytes(failure, process, seat, devices),
            asked_by: lines.holder(failure.stack, failure.requested),
            holders: holders(failure, seat, lines),
        };
        self.0.push(((failure.process, failure.at), report));
        self.0.drain(..self.0.len().saturating_sub(FAILURES_KEPT));
    }

    pub fn withdraw(&mut self, process: ProcessId, failed_at: Nanos) {
        if let Some(index) = self.0.iter().position(|(key, _)| *key == (process, failed_at)) {
            self.0.remove(index);
        }
    }

    pub fn reports(&self) -> Vec<GpuFailureReport> {
        self.0.iter().map(|(_, report)| report.clone()).collect()
    }
}

/// NVML is read too seldom to see the climb just before a failure. So this takes a reading from a
/// calm moment, and adds what the probes have seen since.
fn free_bytes(
    failure: &GpuFailure,
    process: &Process,
    seat: &Seat,
    devices: &Devices,
) -> Option<u64> {
    let (device, now) = (failure.device, failure.at);
    let card = devices.card_of(process, seat, device, now)?;
    let (calm, held) = card.calm_reading(failure.process, now)?;
    // A pool's total also shows the release of segments that are older than the trace.
    let by_pool = || {
        seat.opened_at(Probes::Tensors).filter(|opened| *opened <= calm)?;
        let before = seat.pools.get(&device)?.reserved.at(calm).bytes;
        (before > 0).then_some(bounded(failure.reserved?) - before)
    };
    let since = by_pool()
        .unwrap_or_else(|| driver_bytes(seat, device, now) - driver_bytes(seat, device, calm));
    Some(card.limit()?.bytes.saturating_sub((held + since).max(0) as u64))
}

/// By line: tensors while they are being probed, and otherwise driver blocks.
fn holders(failure: &GpuFailure, seat: &Seat, lines: &Lines) -> Vec<Holder> {
    let has_tensors =
        seat.opened_at(Probes::Tensors).is_some() && seat.has_framework(failure.device);
    let is_held_here = |layer| match (layer, has_tensors) {
        (Layer::Tensor(on), true) | (Layer::Driver(on), false) => {
            on == failure.device || on.is_none() || failure.device.is_none()
        }
        _ => false,
    };
    let mut by_line = BTreeMap::new();
    for ((_, stack), track) in seat.tracks.iter().filter(|((layer, _), _)| is_held_here(*layer)) {
        let bytes = track.series.last().bytes as u64;
        let (sum, heaviest) = by_line.entry(lines.get(*stack).line).or_insert((0, (bytes, *stack)));
        (*sum, *heaviest) = (*sum + bytes, (bytes, *stack).max(*heaviest));
    }
    let held = by_line.into_values().filter(|(bytes, _)| *bytes > 0);
    let mut holders: Vec<_> = held.map(|(bytes, (_, stack))| lines.holder(stack, bytes)).collect();
    let total = if has_tensors { failure.allocated } else { failure.reserved }.unwrap_or(0);
    let unseen = total.saturating_sub(holders.iter().map(|holder| holder.bytes).sum());
    if unseen as f64 > total as f64 * WORTH_SHOWING {
        let stack = Arc::from([Arc::new(Frame::marker("[allocated before it was traced]"))]);
        holders.push(Holder { bytes: unseen, stack, blamed: Some(0) });
    }
    holders.sort_by_key(|holder| std::cmp::Reverse(holder.bytes));
    holders.truncate(HOLDERS_SHOWN);
    holders
}
