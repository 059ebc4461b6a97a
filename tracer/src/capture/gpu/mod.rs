//! The records of CUDA calls and of frameworks' blocks, and what counts as running out of memory.

#[cfg(test)]
mod tests;

use std::collections::hash_map::Entry;

use memcreep_ebpf::{Record, flag, kind, slot};
use rustc_hash::FxHashMap;

use super::{dispatch::Report, functions::FUNCTIONS, pump::Tracer, tracee::Tracee};
use crate::{
    ledger::{CudaCall, CudaOutcome, Region},
    model::{Device, Event, GpuFailure, Layer, Nanos, Pool, Probes, ProcessId, SECOND, StackId},
};

/// A request that comes this soon after one of the same thread failed can be its retry.
const RETRY: Nanos = 5 * SECOND;
/// How many of the threads that use CUDA are remembered.
const THREADS: usize = 64;
const NO_TENSORS: &str = "Tensors were not being probed when the GPU ran out of memory, so the \
    holders shown are the lines that extended the pool. `--heap always` keeps those probes on.";

/// A failure that its thread may yet get over.
struct Failed {
    at: Nanos,
    /// The least request that is a retry of it.
    retry_bytes: u64,
}

/// What is kept about a process's use of GPUs, besides its ledger.
#[derive(Default)]
pub struct GpuState {
    /// With whether each has changed since the last tick.
    pools: FxHashMap<Device, (Pool, bool)>,
    failed: FxHashMap<u32, Failed>,
    /// The threads that have used CUDA, by their IDs in the initial PID namespace.
    pub threads: Vec<u32>,
    pub has_new_thread: bool,
}

impl GpuState {
    pub fn take_changed_pools(&mut self) -> impl Iterator<Item = Pool> {
        self.pools
            .values_mut()
            .filter_map(|(pool, changed)| std::mem::take(changed).then_some(*pool))
    }

    fn note_pool(&mut self, process: ProcessId, device: Device, (allocated, reserved): (u64, u64)) {
        let fresh =
            Pool { process, device, allocated, reserved, floor: allocated, peak: allocated };
        let (pool, has_changed) = self.pools.entry(device).or_insert((fresh, false));
        *pool = match std::mem::replace(has_changed, true) {
            true => {
                Pool { floor: pool.floor.min(allocated), peak: pool.peak.max(allocated), ..fresh }
            }
            false => fresh,
        };
    }

    fn note_thread(&mut self, thread: u32) {
        if self.threads.len() < THREADS && !self.threads.contains(&thread) {
            self.threads.push(thread);
            self.has_new_thread = true;
        }
    }
}

/// The index in a `c10::Device`, whose higher bits are junk.
fn torch_device(device: u64) -> Device {
    u8::try_from((device >> 8) as i8).ok()
}

impl Tracee {
    /// Takes in what each of PyTorch's reports says, whether or not its block is sampled.
    pub fn note_tensor(&mut self, record: &Record) {
        let [address, _, allocated, reserved, device, ..] = record.values;
        let device = torch_device(device);
        self.gpu.note_pool(self.info.id, device, (allocated, reserved));
        self.gpu.note_thread(record.thread);
        if let Some(device) = device {
            self.ledger.gpu.locate(&mut self.ledger.totals, address, device);
        }
    }
}

impl Tracer {
    /// The layer and sampling interval of a framework's new block. `None` if it is not on a GPU.
    pub fn framework_block(
        &mut self,
        tracee: &mut Tracee,
        report: &Report<'_>,
    ) -> Option<(Layer, u64)> {
        let [address, size, interval, _, device, tensor_interval, ..] = report.record.values;
        if report.record.kind == kind::TENSOR {
            return Some((Layer::Tensor(torch_device(device)), tensor_interval));
        }
        // A BFC allocator says nothing of its device, and may be serving host memory.
        let ledger = &mut tracee.ledger;
        let device = match (ledger.gpu.layer_at(address), ledger.mappings.region_at(address)) {
            (Some(Layer::Driver(device)), _) => device,
            (None, None | Some(Region::Reservation | Region::File | Region::PrivateFile)) => None,
            _ => return None,
        };
        tracee.gpu.note_thread(report.record.thread);
        self.withdraw_failure(tracee, report, size);
        Some((Layer::Tensor(device), interval))
    }

    pub fn cuda(&mut self, tracee: &mut Tracee, report: &Report<'_>) {
        let record = report.record;
        let Some(function) = FUNCTIONS.get(usize::from(record.function)) else { return };
        let Some(operation) = function.cuda else { return };
        let [a, b, c, d, e, status, first, second] = record.values;
        let (in_driver, thread) = (record.slot == slot::CUDA_DRIVER, record.thread);
        let call = CudaCall { operation, in_driver, thread, arguments: [a, b, c, d, e] };
        if record.kind == kind::CUDA_ENTERED {
            return tracee.ledger.gpu.enter(&call);
        }
        tracee.gpu.note_thread(thread);
        // The other calls have no stack, and the ledger makes no use of one for them.
        let has_stack = function.cookie(0).has(flag::ALLOCATES);
        let stack = if has_stack { self.unwind(tracee, report) } else { StackId(0) };
        let ledger = &mut tracee.ledger;
        match ledger.gpu.leave(&mut ledger.totals, &call, status as u32, [first, second], stack) {
            CudaOutcome::Allocated(bytes) => self.withdraw_failure(tracee, report, bytes),
            CudaOutcome::OutOfMemory { device, requested } => {
                self.withdraw_failure(tracee, report, requested);
                self.fail(tracee, report, (stack, device, requested), None);
                // Allocators try again with the same size, or with a little less.
                tracee
                    .gpu
                    .failed
                    .insert(thread, Failed { at: report.at, retry_bytes: requested / 2 });
            }
            CudaOutcome::Other => {}
        }
    }

    /// A framework's allocator has given up. Its report replaces that of the CUDA call beneath.
    pub fn framework_failed(&mut self, tracee: &mut Tracee, report: &Report<'_>) {
        let [requested, allocated, reserved, device, ..] = report.record.values;
        let totals = (device != 0).then_some((allocated, reserved));
        let (stack, device) = (self.unwind(tracee, report), totals.and(torch_device(device)));
        match (tracee.windows.opened_at(Probes::Tensors), totals) {
            (None, _) => self.outbox.note(NO_TENSORS.into()),
            // PyTorch has just emptied its cache, which it reports in no other way.
            (Some(_), Some(totals)) => tracee.gpu.note_pool(tracee.info.id, device, totals),
            (Some(_), None) => {}
        }
        self.withdraw_failure(tracee, report, u64::MAX);
        self.fail(tracee, report, (stack, device, requested), totals);
        if totals.is_none() {
            // A BFC allocator also refuses scratch space that its caller can do without.
            tracee
                .gpu
                .failed
                .insert(report.record.thread, Failed { at: report.at, retry_bytes: 0 });
        }
    }

    /// `totals` are the framework's allocated and reserved bytes.
    fn fail(
        &mut self,
        tracee: &mut Tracee,
        report: &Report<'_>,
        (stack, device, requested): (StackId, Device, u64),
        totals: Option<(u64, u64)>,
    ) {
        self.report_levels(tracee, report.at);
        self.announce(stack, tracee);
        let ((allocated, reserved), at, process) = (totals.unzip(), report.at, tracee.info.id);
        let failure = GpuFailure { at, process, device, stack, requested, allocated, reserved };
        self.outbox.event(Event::GpuFailure(failure));
        tracee.gpu.failed.retain(|_, failed| at.saturating_sub(failed.at) < RETRY);
    }

    /// If a request of `bytes` is the retry of one that failed, only its own outcome counts.
    fn withdraw_failure(&mut self, tracee: &mut Tracee, report: &Report<'_>, bytes: u64) {
        let thread = report.record.thread;
        let is_retry = |failed: &Failed| {
            bytes >= failed.retry_bytes && report.at.saturating_sub(failed.at) < RETRY
        };
        if let Entry::Occupied(failed) = tracee.gpu.failed.entry(thread)
            && is_retry(failed.get())
        {
            let (process, failed_at) = (tracee.info.id, failed.remove().at);
            self.outbox.event(Event::GpuRecovered { process, failed_at });
        }
    }
}
