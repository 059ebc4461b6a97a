//! Memory from the CUDA driver and runtime, and the rules by which it is freed.

mod call;
mod contexts;
mod physical;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

pub use self::call::{CudaCall, CudaOperation, CudaOutcome};
use self::{
    contexts::{Contexts, Owner},
    physical::{Mapping, Physical, Serial},
};
use super::totals::{ONE_BLOCK, Totals};
use crate::model::{Layer, StackId};

/// `CUDA_ERROR_OUT_OF_MEMORY` and `cudaErrorMemoryAllocation`.
const OUT_OF_MEMORY: u32 = 2;

#[derive(Clone, Copy)]
struct Allocation {
    size: u64,
    layer: Layer,
    stack: StackId,
    owner: Owner,
}

impl Allocation {
    fn count(&self, totals: &mut Totals, sign: i64) {
        totals.add(self.layer, self.stack, (self.size as i64).wrapping_mul(sign), sign * ONE_BLOCK);
    }
}

/// What a call that is still running has taken out, so that others may reuse the names.
enum Releasing {
    Block(u64, Allocation),
    Mappings(Vec<(u64, Mapping)>),
    Handle(Serial),
}

#[derive(Default)]
pub struct Gpu {
    blocks: BTreeMap<u64, Allocation>,
    physical: Physical,
    contexts: Contexts,
    /// By thread, and whether the call is the driver's.
    releasing: FxHashMap<(u32, bool), Releasing>,
    /// By thread, the status and the address with which the driver last answered a request.
    answers: FxHashMap<u32, (u32, u64)>,
}

impl Gpu {
    /// Says whether the driver has been traced from before its first call.
    pub fn set_seen_from_start(&mut self, seen: bool) {
        self.contexts.seen_from_start = seen;
    }

    /// The layer of the allocation that holds this address.
    pub fn layer_at(&mut self, address: u64) -> Option<Layer> {
        let block = self.block_at(address).map(|block| block.layer);
        block.or_else(|| Some(self.physical.allocation_at(address)?.layer))
    }

    /// A framework has a tensor at this address on this device. After a late attach, that is
    /// often the only way to learn the device of the block around it.
    pub fn locate(&mut self, totals: &mut Totals, address: u64, device: u8) {
        if let Some(block) = self.block_at(address).filter(|b| b.layer == Layer::Driver(None)) {
            block.count(totals, -1);
            block.layer = Layer::Driver(Some(device));
            block.count(totals, 1);
        }
    }

    /// A call that gives memory back has begun.
    pub fn enter(&mut self, call: &CudaCall) {
        let [first, second, ..] = call.arguments;
        let releasing = match call.operation {
            CudaOperation::Free => self.blocks.remove(&first).map(|b| Releasing::Block(first, b)),
            CudaOperation::Unmap => {
                Some(Releasing::Mappings(self.physical.take_mappings(first, second)))
            }
            CudaOperation::ReleaseHandle => self.physical.named(first).map(Releasing::Handle),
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
        let Some((name, new)) = self.request(call, results, stack) else {
            self.apply(totals, call, status == 0, results);
            return CudaOutcome::Other;
        };
        if self.was_passed_on(call, (status, name)) || self.is_graph_node(call) {
            return CudaOutcome::Other;
        }
        if status == 0 {
            self.allocate(totals, call, name, new);
        }
        match (status, new.layer) {
            (0, Layer::Driver(_)) => CudaOutcome::Allocated(new.size),
            (OUT_OF_MEMORY, Layer::Driver(device)) => {
                CudaOutcome::OutOfMemory { device, requested: new.size }
            }
            _ => CudaOutcome::Other,
        }
    }

    /// What the call asks for, if it allocates, and the address or handle that it gets.
    fn request(&self, call: &CudaCall, out: [u64; 2], stack: StackId) -> Option<(u64, Allocation)> {
        let [first, size, third, fourth, _] = call.arguments;
        let (owner, device) = self.contexts.current(call.thread);
        let (layer, owner) = match call.operation {
            CudaOperation::Allocate | CudaOperation::AllocatePitched => {
                (Layer::Driver(device), owner)
            }
            CudaOperation::AllocatePinned | CudaOperation::Register => (Layer::Pinned, owner),
            CudaOperation::AllocateAsync => {
                (Layer::Driver(self.contexts.stream_device(third, call.thread)), Owner::Nothing)
            }
            CudaOperation::AllocateFromPool => (self.contexts.pool_layer(third), Owner::Nothing),
            CudaOperation::Create => (call::layer_of(out[1]), Owner::Nothing),
            _ => return None,
        };
        let (name, size) = match call.operation {
            // A call that fails gives no pitch, and has asked for the width at least.
            CudaOperation::AllocatePitched => (out[0], out[1].max(third).saturating_mul(fourth)),
            CudaOperation::Register => (first, size),
            _ => (out[0], size),
        };
        Some((name, Allocation { size, layer, stack, owner }))
    }

    /// Whether this is the runtime handing on the driver's answer, which has been counted.
    fn was_passed_on(&mut self, call: &CudaCall, answer: (u32, u64)) -> bool {
        if call.in_driver {
            self.answers.insert(call.thread, answer);
            return false;
        }
        self.answers.remove(&call.thread) == Some(answer)
    }

    /// On a stream that is being captured, a call only describes memory that a graph will own.
    fn is_graph_node(&self, call: &CudaCall) -> bool {
        let stream = match call.operation {
            CudaOperation::AllocateAsync => call.arguments[2],
            CudaOperation::AllocateFromPool => call.arguments[3],
            _ => return false,
        };
        self.contexts.is_capturing(stream, call.thread)
    }

    fn allocate(&mut self, totals: &mut Totals, call: &CudaCall, name: u64, new: Allocation) {
        if call.operation == CudaOperation::Create {
            self.physical.create(name, new);
        } else if name == 0 {
            return;
        } else if let Some(replaced) = self.blocks.insert(name, new) {
            replaced.count(totals, -1);
        }
        new.count(totals, 1);
    }

    fn settle(&mut self, totals: &mut Totals, releasing: Releasing, succeeded: bool) {
        match (releasing, succeeded) {
            (Releasing::Block(_, block), true) => block.count(totals, -1),
            (Releasing::Block(address, block), false) => _ = self.blocks.insert(address, block),
            (Releasing::Mappings(mappings), true) => {
                mappings
                    .iter()
                    .for_each(|(_, mapping)| self.physical.dereference(totals, mapping.of));
            }
            (Releasing::Mappings(mappings), false) => self.physical.put_back(mappings),
            (Releasing::Handle(serial), true) => self.physical.dereference(totals, serial),
            (Releasing::Handle(_), false) => {}
        }
    }

    /// A call that neither allocates nor frees a block by name.
    fn apply(&mut self, totals: &mut Totals, call: &CudaCall, succeeded: bool, results: [u64; 2]) {
        let [first, second, _, fourth, _] = call.arguments;
        match call.operation {
            CudaOperation::Map if succeeded => self.physical.map(first, second, fourth),
            CudaOperation::RetainHandle if succeeded => self.physical.retain(second),
            _ => {
                for owner in self.contexts.follow(call, succeeded, results) {
                    let owned = self.blocks.extract_if(.., |_, block| block.owner == owner);
                    owned.for_each(|(_, block)| block.count(totals, -1));
                }
            }
        }
    }

    fn block_at(&mut self, address: u64) -> Option<&mut Allocation> {
        let (start, block) = self.blocks.range_mut(..=address).next_back()?;
        (address - start < block.size).then_some(block)
    }
}
