//! Live bytes and blocks by layer and stack.

use rustc_hash::FxHashMap;

use crate::model::{Layer, Level, ProcessId, Site, StackId};

/// Block counts are kept in these fractions, since a sampled block stands for several.
pub(super) const ONE_BLOCK: i64 = 256;

#[derive(Default)]
struct Total {
    bytes: i64,
    fractions: i64,
    size_classes: u64,
    reported: (u64, u64),
    changed: bool,
}

#[derive(Default)]
pub struct Totals {
    sites: FxHashMap<(Layer, StackId), Total>,
    changed: Vec<(Layer, StackId)>,
    arena_bytes: i64,
}

impl Totals {
    pub(super) fn add(&mut self, layer: Layer, stack: StackId, bytes: i64, fractions: i64) {
        self.add_sized(layer, stack, bytes, fractions, 0);
    }

    pub(super) fn add_sized(
        &mut self,
        layer: Layer,
        stack: StackId,
        bytes: i64,
        fractions: i64,
        size_classes: u64,
    ) {
        let total = self.sites.entry((layer, stack)).or_default();
        total.bytes = total.bytes.wrapping_add(bytes);
        total.fractions = total.fractions.wrapping_add(fractions);
        total.size_classes |= size_classes;
        if !std::mem::replace(&mut total.changed, true) {
            self.changed.push((layer, stack));
        }
        if layer == Layer::Arena {
            self.arena_bytes = self.arena_bytes.wrapping_add(bytes);
        }
    }

    /// Sets what the whole process holds, under the stack that started it.
    pub fn set_process(&mut self, stack: StackId, bytes: u64) {
        let old = self.sites.get(&(Layer::Process, stack));
        let (old_bytes, old_fractions) = old.map_or((0, 0), |old| (old.bytes, old.fractions));
        let change = (bytes as i64).wrapping_sub(old_bytes);
        self.add(Layer::Process, stack, change, ONE_BLOCK - old_fractions);
    }

    /// The bytes in CPython's object arenas that were mapped under trace.
    pub fn arena_bytes(&self) -> u64 {
        self.arena_bytes.max(0) as u64
    }

    /// Appends the level of every site that differs from what was last taken.
    pub fn take_changes(&mut self, process: ProcessId, levels: &mut Vec<Level>) {
        self.changed.sort_unstable();
        for (layer, stack) in self.changed.drain(..) {
            let Some(total) = self.sites.get_mut(&(layer, stack)) else { continue };
            total.changed = false;
            let bytes = total.bytes.max(0) as u64;
            let blocks = (total.fractions.max(0) as u64 + ONE_BLOCK as u64 / 2) / ONE_BLOCK as u64;
            if std::mem::replace(&mut total.reported, (bytes, blocks)) != (bytes, blocks) {
                let site = Site { process, layer, stack };
                levels.push(Level { site, bytes, blocks, size_classes: total.size_classes });
            }
            if (total.bytes, total.fractions) == (0, 0) {
                self.sites.remove(&(layer, stack));
            }
        }
    }

    /// Forgets the layers that these are true of, without reporting a change.
    pub fn forget(&mut self, is_forgotten: impl Fn(Layer) -> bool) {
        self.sites.retain(|(layer, _), _| !is_forgotten(*layer));
        self.changed.retain(|(layer, _)| !is_forgotten(*layer));
    }
}
