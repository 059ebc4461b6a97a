//! Takes each record from the probes to the part of the ledger that it concerns.

use memcreep_ebpf::{Record, backing, kind, slot};

use super::{
    epochs::{BACKLOG, Heard},
    kernel::records::{self, StackCopy},
    module::Allocator,
    pump::{Pump, Tracer},
    space::{Caller, Space, Start},
    tracee::Tracee,
};
use crate::{
    ledger::{Block, Region},
    model::{Ending, EpochSource, Layer, Nanos, Probes, StackId},
};

/// A record, and what comes with it.
pub struct Report<'a> {
    pub record: &'a Record,
    rest: &'a [u8],
    pub at: Nanos,
}

impl Report<'_> {
    fn copy(&self) -> Option<StackCopy<'_>> {
        StackCopy::parse(self.rest)
    }
}

impl Pump {
    pub fn dispatch(&mut self, bytes: &[u8]) {
        let Some((record, rest)) = records::split(bytes) else { return };
        let at = self.tracer.advance(record.time);
        let [first, second, third, ..] = record.values;
        match record.kind {
            kind::FORKED => self.fork(record.pid, first as u32, second != 0, record.time),
            kind::EXECUTED => self.exec(record.pid, first != 0, at),
            kind::EXITED if second != 0 => self.exit(record.pid, Ending::OutOfMemory, at),
            kind::EXITED => self.exit(record.pid, Ending::of_status(first as i32), at),
            kind::OUTPUT if self.is_ours(record.pid) => {
                let text = rest.get(..second as usize).unwrap_or_default();
                let lines = self.epochs.as_mut();
                match lines.map(|lines| lines.write(record.pid, first as u8, text, third != 0)) {
                    Some(Heard::Epoch(label)) => {
                        self.begin_epoch(Some(label), EpochSource::Output, at);
                    }
                    Some(Heard::Backlog) => self.tracer.outbox.note(BACKLOG.into()),
                    _ => {}
                }
            }
            _ => match self.tracees.get_mut(&record.pid) {
                Some(tracee) => self.tracer.apply(tracee, &Report { record, rest, at }),
                None => self.tracer.ignore(record),
            },
        }
    }

    fn is_ours(&self, pid: u32) -> bool {
        self.tracees.contains_key(&pid) || self.borrowers.contains_key(&pid)
    }
}

impl Tracer {
    fn apply(&mut self, tracee: &mut Tracee, report: &Report<'_>) {
        match report.record.kind {
            kind::ALLOCATED | kind::FREED | kind::RESIZING | kind::RESIZED | kind::TENSOR => {
                self.block(tracee, report);
            }
            kind::CUDA_ENTERED | kind::CUDA_RETURNED => self.cuda(tracee, report),
            kind::TENSOR_FAILED => self.framework_failed(tracee, report),
            kind::FORKING if self.options.follow => {
                let stack = self.unwind(tracee, report);
                self.starters.insert(report.record.values[0] as u32, stack);
            }
            _ => self.mapping(tracee, report),
        }
    }

    /// Drops a record. If it is of a sampled block, the block's free need not be reported.
    fn ignore(&self, record: &Record) {
        if record.kind == kind::ALLOCATED || (record.kind == kind::TENSOR && record.values[5] != 0)
        {
            self.kernel.filter.forget(record.pid, record.values[0]);
        }
    }

    pub fn unwind(&mut self, tracee: &mut Tracee, report: &Report<'_>) -> StackId {
        if tracee.is_stale {
            self.refresh(tracee, false);
        }
        let record = report.record;
        let in_kernel = [kind::MAPPED, kind::REMAPPED, kind::BREAK, kind::FAULT, kind::FORKING];
        let is_call = !in_kernel.contains(&record.kind);
        let copied = report.copy().map_or(0, |copy| copy.head.stack_bytes as usize);
        Self::charge_stack(tracee, is_call.then_some(record.slot), copied);
        let start = if is_call { Start::Call(record.function) } else { Start::Instruction };
        let pids = [tracee.thread, tracee.info.parent];
        tracee.space.unwind(report.copy(), start, pids, &mut self.unwinding)
    }

    fn block(&mut self, tracee: &mut Tracee, report: &Report<'_>) {
        let record = report.record;
        let probes = match record.slot {
            slot::HEAP => Probes::Heap,
            slot::OBJECTS => Probes::Objects,
            _ => Probes::Tensors,
        };
        if tracee.windows.opened_at(probes).is_none() {
            return self.ignore(record);
        }
        let [address, size, ..] = record.values;
        if record.kind == kind::TENSOR {
            tracee.note_tensor(record);
        }
        let (blocks, totals) = tracee.ledger.blocks(probes);
        match record.kind {
            kind::RESIZING => blocks.begin_resize(totals, record.thread, address),
            kind::RESIZED => blocks.end_resize(totals, record.thread, address != 0),
            kind::FREED => self.unknown_frees += u64::from(!blocks.free(totals, address)),
            kind::TENSOR if (size as i64) <= 0 => _ = blocks.free(totals, address),
            kind::TENSOR if record.values[5] == 0 => {}
            _ => self.allocate(tracee, report, probes),
        }
    }

    fn allocate(&mut self, tracee: &mut Tracee, report: &Report<'_>, probes: Probes) {
        let record = report.record;
        let [address, size, interval, footprint, ..] = record.values;
        let (layer, interval, overhead) = match probes {
            Probes::Heap => (Layer::Heap, interval, footprint.saturating_sub(size)),
            Probes::Objects => (Layer::Objects, interval, 0),
            Probes::Tensors => match self.framework_block(tracee, report) {
                Some((layer, interval)) => (layer, interval, 0),
                None => return self.ignore(record),
            },
        };
        let stack = self.unwind(tracee, report);
        let (interval, overhead) = (interval as u32, u32::try_from(overhead).unwrap_or(0));
        let (blocks, totals) = tracee.ledger.blocks(probes);
        blocks.allocate(totals, address, Block { size, interval, overhead, layer, stack });
    }

    fn mapping(&mut self, tracee: &mut Tracee, report: &Report<'_>) {
        let (record, thread) = (report.record, report.record.thread);
        let [first, second, third, flags, backed_by, ..] = record.values;
        let ledger = &mut tracee.ledger;
        match record.kind {
            kind::UNMAPPED => ledger.mappings.unmap(&mut ledger.totals, first, second),
            kind::DISCARDED => ledger.mappings.discard(&mut ledger.totals, first, second),
            kind::REMAPPING => {
                ledger.mappings.begin_remap(&mut ledger.totals, thread, first, second)
            }
            kind::FAULT => self.fault(tracee, report),
            kind::MAPPED => {
                let is_code =
                    third as i32 & libc::PROT_EXEC != 0 && flags as i32 & libc::MAP_ANONYMOUS == 0;
                tracee.is_stale |= is_code;
                let (region, origin) = if is_code || backed_by == backing::FILE {
                    let is_private = flags as i32 & libc::MAP_SHARED == 0;
                    (Region::of_file(is_private && third as i32 & libc::PROT_WRITE != 0), None)
                } else {
                    let stack = self.unwind(tracee, report);
                    (self.region(tracee, report, 1), Some((stack, report.at)))
                };
                tracee.ledger.mappings.map(
                    &mut tracee.ledger.totals,
                    (first, second),
                    region,
                    origin,
                );
            }
            kind::REMAPPED => {
                let origin = (self.unwind(tracee, report), report.at);
                let unknown = (self.region(tracee, report, 1), origin);
                let new = (first as i64 >= 0).then_some((first, second));
                let keeps_old = third as i32 & libc::MREMAP_DONTUNMAP != 0;
                let ledger = &mut tracee.ledger;
                ledger.mappings.end_remap(&mut ledger.totals, thread, new, keeps_old, unknown);
            }
            kind::BREAK => {
                let origin = (self.unwind(tracee, report), report.at);
                let region = self.region(tracee, report, 2);
                let ledger = &mut tracee.ledger;
                ledger.mappings.move_break(&mut ledger.totals, (first, second), region, origin);
            }
            _ => {}
        }
    }

    /// What the range is for that the stack just unwound has asked for.
    fn region(&self, tracee: &Tracee, report: &Report<'_>, wrapper_frames: usize) -> Region {
        let [_, length, protection, flags, backed_by, ..] = report.record.values;
        let is_mmap = report.record.kind == kind::MAPPED;
        let is_writable = !is_mmap || protection as i32 & libc::PROT_WRITE != 0;
        let arena_bytes = tracee.space.python.as_ref().map(|python| python.interpreter.arena_bytes);
        match Space::caller(report.copy(), wrapper_frames, &self.unwinding) {
            _ if is_mmap && backed_by == backing::SHARED_MEMORY => Region::Shared,
            _ if is_mmap && flags as i32 & libc::MAP_STACK != 0 => Region::Reservation,
            Caller::Allocator(Allocator::Glibc)
                if is_writable && report.record.kind != kind::BREAK =>
            {
                Region::Chunk
            }
            Caller::Allocator(_) => Region::Heap,
            Caller::Interpreter if is_mmap && Some(length) == arena_bytes => Region::Arena,
            _ if is_writable => Region::Mapping,
            _ => Region::Reservation,
        }
    }

    fn fault(&mut self, tracee: &mut Tracee, report: &Report<'_>) {
        /// What the probe costs for a fault that it does not report, in nanoseconds.
        const UNREPORTED: f64 = 60.0;
        let [address, weight, was_present, ..] = report.record.values;
        self.cadence.faults += u64::from(weight > 1);
        tracee.cost += UNREPORTED * weight as f64;
        if let Some(touch) = tracee.ledger.mappings.touch_at(address, was_present != 0, report.at) {
            let stack = self.unwind(tracee, report);
            let ledger = &mut tracee.ledger;
            ledger.mappings.fault(&mut ledger.totals, address, touch, stack, weight as u32);
        }
    }
}
