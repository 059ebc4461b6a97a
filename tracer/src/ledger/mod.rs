//! The live memory of one address space, block by block. No I/O and no clock.
//!
//! Calls go in, in the order that the probes saw them; each site's level comes out.

mod blocks;
mod gpu;
mod mappings;
mod pages;
#[cfg(test)]
mod tests;
mod totals;

pub use blocks::{Block, Blocks};
pub use gpu::{CudaCall, CudaOperation, CudaOutcome, Gpu};
pub use mappings::{Mappings, Region};
pub use totals::Totals;

use crate::model::Probes;

#[derive(Default)]
pub struct Ledger {
    pub totals: Totals,
    pub mappings: Mappings,
    pub gpu: Gpu,
    heap: Blocks,
    objects: Blocks,
    tensors: Blocks,
}

impl Ledger {
    /// The sampled blocks that these probes report, and the totals that they count towards.
    pub fn blocks(&mut self, probes: Probes) -> (&mut Blocks, &mut Totals) {
        let blocks = match probes {
            Probes::Heap => &mut self.heap,
            Probes::Objects => &mut self.objects,
            Probes::Tensors => &mut self.tensors,
        };
        (blocks, &mut self.totals)
    }

    /// The ledger of a forked child. What it inherits is its parent's, and is not counted again.
    pub fn fork(&mut self) -> Self {
        Self { mappings: self.mappings.fork(), ..Self::default() }
    }
}
