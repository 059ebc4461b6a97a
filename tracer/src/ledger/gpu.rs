//! Memory from the CUDA driver and runtime, and the rules by which it is freed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::totals::{ONE_BLOCK, Totals};
use crate::model::{Device, Layer, StackId};

/// `CUDA_ERROR_OUT_OF_MEMORY` and `cudaErrorMemoryAllocation`.
const OUT_OF_MEMORY: u32 = 2;
/// `CU_MEM_LOCATION_TYPE_DEVICE`. The other locations are on the host.
const ON_DEVICE: u32 = 1;

/// What a CUDA function does. The comments give its arguments.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum CudaOperation {
    /// `*ptr, size`
    Allocate,
    /// `*ptr, *pitch, width, height`
    AllocatePitched,
    /// `*ptr, size`. A pool's memory outlives its context.
    AllocateFromPool,
    /// `*ptr, size`
    AllocatePinned,
    /// `ptr, size`
    Register,
    /// `ptr`
    Free,
    /// `*handle, size, properties`
    Create,
    /// `ptr, size, offset, handle`
    Map,
    /// `ptr, size`
    Unmap,
    /// `*handle, ptr`
    RetainHandle,
    /// `handle`
    ReleaseHandle,
    /// `*context, device`
    RetainPrimary,
    /// `device`
    ReleasePrimary,
    /// `device`
    ResetPrimary,
    /// `*context`, with the device at this position.
    CreateContext(usize),
    /// `context`
    DestroyContext,
    /// `context`
    SetContext,
    /// `context`
    PushContext,
    PopContext,
    /// `device`
    SetDevice,
    ResetDevice,
}

#[derive(Clone, Copy, Debug)]
pub struct CudaCall {
    pub operation: CudaOperation,
    pub in_driver: bool,
    pub thread: u32,
    pub arguments: [u64; 5],
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum CudaOutcome {
    Allocated,
    OutOfMemory { device: Device, requested: u64 },
    Other,
}

#[derive(Clone, Copy)]
struct Allocation {
    size: u64,
    layer: Layer,
    stack: StackId,
    owner: Owner,
}

/// What frees an allocation by going away.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Owner {
    Context(u64),
    /// The primary context of a device, when only the runtime's calls say which.
    Primary(Device),
    Nothing,
}

impl Allocation {
    fn count(&self, totals: &mut Totals, sign: i64) {
        totals.add(self.layer, self.stack, (self.size as i64).wrapping_mul(sign), sign * ONE_BLOCK);
    }
}

/// Memory from `cuMemCreate`, which lives while it has a handle or a mapping.
struct Physical {
    allocation: Allocation,
    references: u32,
}

/// What a call that is still running has taken out, so that others may reuse the names.
enum Releasing {
    Block(u64, Allocation),
    Mappings(Vec<(u64, (u64, u64))>),
    Handle(u64),
}

#[derive(Default)]
struct Thread {
    contexts: Vec<u64>,
    device: Device,
}

#[derive(Default)]
pub struct Gpu {
    blocks: BTreeMap<u64, Allocation>,
    /// By a number of our own, since a handle's value is reused.
    physical: FxHashMap<u64, Physical>,
    handles: FxHashMap<u64, u64>,
    /// Start to (size, physical).
    mappings: BTreeMap<u64, (u64, u64)>,
    serial: u64,
    releasing: FxHashMap<(u32, bool), Releasing>,
    threads: FxHashMap<u32, Thread>,
    devices: FxHashMap<u64, u8>,
    /// By device, the primary context and how often it has been retained.
    primaries: FxHashMap<u8, (u64, u32)>,
    /// Whether the driver was traced from before its first call, so that counts are whole.
    pub seen_from_start: bool,
}

impl Gpu {
    /// The layer of the allocation that holds this address.
    pub fn layer_at(&self, address: u64) -> Option<Layer> {
        let block = self.blocks.range(..=address).next_back();
        let block = block.filter(|(start, block)| address - **start < block.size);
        let mapped = || Some(self.physical.get(&self.physical_at(address)?)?.allocation.layer);
        block.map(|(_, block)| block.layer).or_else(mapped)
    }

    /// A call that gives memory back has begun.
    pub fn enter(&mut self, call: &CudaCall) {
        let [first, second, ..] = call.arguments;
        let releasing = match call.operation {
            CudaOperation::Free => self.blocks.remove(&first).map(|b| Releasing::Block(first, b)),
            CudaOperation::Unmap => {
                let inside =
                    self.mappings.extract_if(first..first.saturating_add(second), |_, _| true);
                Some(Releasing::Mappings(inside.collect()))
            }
            CudaOperation::ReleaseHandle => {
                self.handles.get(&first).copied().map(Releasing::Handle)
            }
            _ => None,
        };
        if let Some(releasing) = releasing {
            self.releasing.insert((call.thread, call.in_driver), releasing);
        }
    }

    /// A call has returned `status`, and has written `results` through its pointers.
    pub fn leave(
        &mut self,
        totals: &mut Totals,
        call: &CudaCall,
        status: u32,
        results: [u64; 2],
        stack: StackId,
    ) -> CudaOutcome {
        if let Some(releasing) = self.releasing.remove(&(call.thread, call.in_driver)) {
            self.settle(totals, releasing, status == 0);
        }
        let Some((name, allocation)) = self.allocation(call, results, stack) else {
            if status == 0 {
                self.apply(totals, call, results[0]);
            }
            return CudaOutcome::Other;
        };
        match (status, allocation.layer) {
            (0, _) => self.allocate(totals, call, name, allocation),
            (OUT_OF_MEMORY, Layer::Driver(device)) => {
                return CudaOutcome::OutOfMemory { device, requested: allocation.size };
            }
            _ => return CudaOutcome::Other,
        }
        CudaOutcome::Allocated
    }

    /// What the call asks for, if it allocates, and the address or handle that it gets.
    fn allocation(
        &self,
        call: &CudaCall,
        out: [u64; 2],
        stack: StackId,
    ) -> Option<(u64, Allocation)> {
        let [first, size, width, height, _] = call.arguments;
        let (owner, device) = self.current(call.thread);
        let here = Layer::Driver(device);
        let (name, size, layer, owner) = match call.operation {
            CudaOperation::Allocate => (out[0], size, here, owner),
            CudaOperation::AllocatePitched => {
                (out[0], out[1].max(width).saturating_mul(height), here, owner)
            }
            CudaOperation::AllocateFromPool => (out[0], size, here, Owner::Nothing),
            CudaOperation::AllocatePinned => (out[0], size, Layer::Pinned, owner),
            CudaOperation::Register => (first, size, Layer::Pinned, owner),
            CudaOperation::Create if out[1] as u32 == ON_DEVICE => {
                (out[0], size, Layer::Driver(u8::try_from(out[1] >> 32).ok()), Owner::Nothing)
            }
            CudaOperation::Create => (out[0], size, Layer::Pinned, Owner::Nothing),
            _ => return None,
        };
        Some((name, Allocation { size, layer, stack, owner }))
    }

    fn allocate(&mut self, totals: &mut Totals, call: &CudaCall, name: u64, new: Allocation) {
        if call.operation == CudaOperation::Create {
            self.serial += 1;
            self.handles.insert(name, self.serial);
            self.physical.insert(self.serial, Physical { allocation: new, references: 1 });
        } else if name == 0 || (!call.in_driver && self.blocks.contains_key(&name)) {
            // The runtime passed the call on to the driver, where it has been counted.
            return;
        } else if let Some(replaced) = self.blocks.insert(name, new) {
            replaced.count(totals, -1);
        }
        new.count(totals, 1);
    }

    fn settle(&mut self, totals: &mut Totals, releasing: Releasing, succeeded: bool) {
        match (releasing, succeeded) {
            (Releasing::Block(_, block), true) => block.count(totals, -1),
            (Releasing::Block(address, block), false) => drop(self.blocks.insert(address, block)),
            (Releasing::Mappings(mappings), true) => {
                mappings.iter().for_each(|(_, (_, serial))| self.dereference(totals, *serial));
            }
            (Releasing::Mappings(mappings), false) => self.mappings.extend(mappings),
            (Releasing::Handle(serial), true) => self.dereference(totals, serial),
            (Releasing::Handle(_), false) => {}
        }
    }

    /// A successful call that neither allocates nor frees a block by name.
    fn apply(&mut self, totals: &mut Totals, call: &CudaCall, result: u64) {
        let [first, second, _, fourth, _] = call.arguments;
        let thread = self.threads.entry(call.thread).or_default();
        match call.operation {
            CudaOperation::Map => {
                if let Some(serial) = self.handles.get(&fourth).copied() {
                    self.reference(serial);
                    self.mappings.insert(first, (second, serial));
                }
            }
            CudaOperation::RetainHandle => {
                if let Some(serial) = self.physical_at(second) {
                    self.reference(serial);
                    self.handles.insert(result, serial);
                }
            }
            CudaOperation::SetContext => {
                thread.contexts.pop();
                thread.contexts.extend((first != 0).then_some(first));
                thread.device = None;
            }
            CudaOperation::PushContext => thread.contexts.push(first),
            CudaOperation::PopContext => drop(thread.contexts.pop()),
            CudaOperation::SetDevice => {
                thread.device = Some(first as u8);
                // The runtime has made that device's primary context current.
                self.devices.extend(thread.contexts.last().map(|context| (*context, first as u8)));
            }
            CudaOperation::CreateContext(position) => {
                thread.contexts.push(result);
                self.devices.extend(call.arguments.get(position).map(|at| (result, *at as u8)));
            }
            CudaOperation::DestroyContext => {
                thread.contexts.pop_if(|context| *context == first);
                self.devices.remove(&first);
                self.destroy(totals, Owner::Context(first));
            }
            CudaOperation::RetainPrimary => {
                self.devices.insert(result, second as u8);
                let primary = self.primaries.entry(second as u8).or_default();
                *primary = (result, primary.1.saturating_add(1));
            }
            CudaOperation::ReleasePrimary => {
                let Some((_, count)) = self.primaries.get_mut(&(first as u8)) else { return };
                *count = count.saturating_sub(1);
                if *count == 0 && self.seen_from_start {
                    self.reset(totals, Some(first as u8));
                }
            }
            CudaOperation::ResetPrimary => self.reset(totals, Some(first as u8)),
            CudaOperation::ResetDevice => {
                let (owner, device) = self.current(call.thread);
                self.destroy(totals, owner);
                self.reset(totals, device);
            }
            _ => {}
        }
    }

    fn current(&self, thread: u32) -> (Owner, Device) {
        let Some(thread) = self.threads.get(&thread) else { return (Owner::Primary(None), None) };
        match thread.contexts.last() {
            Some(context) => (Owner::Context(*context), self.devices.get(context).copied()),
            None => (Owner::Primary(thread.device), thread.device),
        }
    }

    fn reset(&mut self, totals: &mut Totals, device: Device) {
        self.destroy(totals, Owner::Primary(device));
        if let Some((context, _)) = device.and_then(|device| self.primaries.get(&device)) {
            self.destroy(totals, Owner::Context(*context));
        }
    }

    fn destroy(&mut self, totals: &mut Totals, owner: Owner) {
        let owned = self.blocks.extract_if(.., |_, block| block.owner == owner);
        owned.for_each(|(_, block)| block.count(totals, -1));
    }

    fn physical_at(&self, address: u64) -> Option<u64> {
        let (start, (size, serial)) = self.mappings.range(..=address).next_back()?;
        (address - start < *size).then_some(*serial)
    }

    fn reference(&mut self, serial: u64) {
        if let Some(physical) = self.physical.get_mut(&serial) {
            physical.references = physical.references.saturating_add(1);
        }
    }

    fn dereference(&mut self, totals: &mut Totals, serial: u64) {
        let Some(physical) = self.physical.get_mut(&serial) else { return };
        physical.references -= 1;
        if physical.references == 0 {
            physical.allocation.count(totals, -1);
            self.physical.remove(&serial);
            self.handles.retain(|_, named| *named != serial);
        }
    }
}
