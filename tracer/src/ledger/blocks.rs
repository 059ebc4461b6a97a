//! The sampled blocks of one allocator.

use memcreep_ebpf::{SIZE_CLASSES, size_class};
use rustc_hash::FxHashMap;

use super::totals::{ONE_BLOCK, Totals};
use crate::model::{Layer, StackId};

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub size: u64,
    /// The sampling interval at which it was chosen.
    pub interval: u32,
    /// What the allocator's header and padding add to it, or zero if that is not known.
    pub overhead: u32,
    pub layer: Layer,
    pub stack: StackId,
}

impl Block {
    /// How many blocks of its kind it stands for.
    fn weight(&self) -> f64 {
        match self.size {
            0 => 1.0,
            size => (f64::from(self.interval) / size as f64).max(1.0),
        }
    }

    fn bytes(&self) -> u64 {
        if self.size == 0 { 0 } else { self.size.max(self.interval.into()) }
    }
}

pub struct Blocks {
    live: FxHashMap<u64, Block>,
    /// By thread, the block that is in `realloc`. Its address may already be someone else's.
    resizing: FxHashMap<u32, (u64, Block)>,
    /// The live bytes in each size class, headers included, as the sample has them.
    footprints: [i64; SIZE_CLASSES],
    forgotten: Vec<u64>,
}

impl Default for Blocks {
    fn default() -> Self {
        let (live, resizing, forgotten) = Default::default();
        Self { live, resizing, footprints: [0; SIZE_CLASSES], forgotten }
    }
}

impl Blocks {
    pub fn allocate(&mut self, totals: &mut Totals, address: u64, block: Block) {
        self.count(totals, &block, 1);
        if let Some(replaced) = self.live.insert(address, block) {
            self.release(totals, address, &replaced);
        }
    }

    /// Returns whether the block was known.
    pub fn free(&mut self, totals: &mut Totals, address: u64) -> bool {
        let block = self.live.remove(&address);
        block.inspect(|block| self.release(totals, address, block)).is_some()
    }

    pub fn begin_resize(&mut self, totals: &mut Totals, thread: u32, address: u64) {
        // A resize whose end was never seen has most likely moved its block.
        self.end_resize(totals, thread, true);
        if let Some(block) = self.live.remove(&address) {
            self.resizing.insert(thread, (address, block));
        }
    }

    pub fn end_resize(&mut self, totals: &mut Totals, thread: u32, is_gone: bool) {
        let Some((address, block)) = self.resizing.remove(&thread) else { return };
        if is_gone {
            self.release(totals, address, &block);
        } else if let Some(replaced) = self.live.insert(address, block) {
            self.release(totals, address, &replaced);
        }
    }

    /// Forgets every block, leaving the totals as they are.
    pub fn clear(&mut self) {
        let mut forgotten = std::mem::take(&mut self.forgotten);
        forgotten.extend(self.live.keys().chain(self.resizing.values().map(|(at, _)| at)));
        *self = Self { forgotten, ..Self::default() };
    }

    /// The addresses of the blocks that have left the ledger since this was last called.
    pub fn take_forgotten(&mut self) -> impl Iterator<Item = u64> {
        self.forgotten.drain(..)
    }

    pub fn footprints(&self) -> &[i64; SIZE_CLASSES] {
        &self.footprints
    }

    fn release(&mut self, totals: &mut Totals, address: u64, block: &Block) {
        self.count(totals, block, -1);
        self.forgotten.push(address);
    }

    fn count(&mut self, totals: &mut Totals, block: &Block, sign: i64) {
        let mut classes = 0;
        if block.overhead != 0 {
            let footprint = block.size.saturating_add(block.overhead.into());
            let class = size_class(footprint);
            let bytes = ((footprint as f64 * block.weight()) as i64).wrapping_mul(sign);
            self.footprints[class] = self.footprints[class].wrapping_add(bytes);
            classes = 1 << class;
        }
        let fractions = (block.weight() * ONE_BLOCK as f64).round() as i64;
        let bytes = (block.bytes() as i64).wrapping_mul(sign);
        totals.add_sized(block.layer, block.stack, bytes, fractions * sign, classes);
    }
}
