//! Memory from `cuMemCreate`, which lives while it has a handle or a mapping.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Allocation, Totals};

/// A number of our own for an allocation, since a handle's value is reused.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct Serial(u64);

#[derive(Clone, Copy)]
pub struct Mapping {
    size: u64,
    pub of: Serial,
}

struct Counted {
    allocation: Allocation,
    handle: u64,
    references: u32,
}

#[derive(Default)]
pub struct Physical {
    live: FxHashMap<Serial, Counted>,
    handles: FxHashMap<u64, Serial>,
    mappings: BTreeMap<u64, Mapping>,
    made: u64,
}

impl Physical {
    pub fn create(&mut self, handle: u64, allocation: Allocation) {
        self.made += 1;
        self.handles.insert(handle, Serial(self.made));
        self.live.insert(Serial(self.made), Counted { allocation, handle, references: 1 });
    }

    pub fn named(&self, handle: u64) -> Option<Serial> {
        self.handles.get(&handle).copied()
    }

    pub fn allocation_at(&self, address: u64) -> Option<&Allocation> {
        Some(&self.live.get(&self.mapped_at(address)?)?.allocation)
    }

    pub fn map(&mut self, address: u64, size: u64, handle: u64) {
        if let Some(of) = self.named(handle) {
            self.reference(of);
            self.mappings.insert(address, Mapping { size, of });
        }
    }

    /// The program gets the same handle again, and must release it once more.
    pub fn retain(&mut self, address: u64) {
        self.mapped_at(address).into_iter().for_each(|serial| self.reference(serial));
    }

    /// Takes out the mappings that start in a range. Each still holds its reference.
    pub fn take_mappings(&mut self, start: u64, size: u64) -> Vec<(u64, Mapping)> {
        self.mappings.extract_if(start..start.saturating_add(size), |_, _| true).collect()
    }

    pub fn put_back(&mut self, mappings: Vec<(u64, Mapping)>) {
        self.mappings.extend(mappings);
    }

    pub fn dereference(&mut self, totals: &mut Totals, serial: Serial) {
        let Some(counted) = self.live.get_mut(&serial) else { return };
        counted.references -= 1;
        if counted.references == 0 {
            counted.allocation.count(totals, -1);
            if self.handles.get(&counted.handle) == Some(&serial) {
                self.handles.remove(&counted.handle);
            }
            self.live.remove(&serial);
        }
    }

    fn mapped_at(&self, address: u64) -> Option<Serial> {
        let (start, mapping) = self.mappings.range(..=address).next_back()?;
        (address - start < mapping.size).then_some(mapping.of)
    }

    fn reference(&mut self, serial: Serial) {
        if let Some(counted) = self.live.get_mut(&serial) {
            counted.references = counted.references.saturating_add(1);
        }
    }
}
