//! An address space as ranges, with the sampled pages that are resident in them.

use std::ops::Range;

use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use super::{
    pages::{PAGE, Page, Pages},
    totals::{ONE_BLOCK, Totals},
};
use crate::model::{Layer, Nanos, SECOND, StackId, Touch};

/// A page first written this long after it was mapped was not written as part of allocating it.
const FRESH: Nanos = 2 * SECOND;

/// What a range is for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Region {
    /// Mapped by the program itself.
    Mapping,
    /// Address space that the program has set aside and cannot yet write to.
    Reservation,
    Shared,
    /// A CPython object arena.
    Arena,
    /// Mapped by glibc for one large block.
    Chunk,
    /// An allocator's heap.
    Heap,
    File,
    /// A file whose pages become the process's own as it writes to them.
    PrivateFile,
}

impl Region {
    pub fn of_file(is_copied_on_write: bool) -> Self {
        if is_copied_on_write { Self::PrivateFile } else { Self::File }
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
struct Mapping {
    region: Region,
    /// Who made it and when. `None` if it predates the trace or the process, and is not counted.
    origin: Option<(StackId, Nanos)>,
    /// Keeps equal neighbours apart.
    serial: u64,
}

impl Mapping {
    fn count(&self, totals: &mut Totals, bytes: i64, blocks: i64) {
        let layer = match self.region {
            Region::Mapping => Layer::Mapping,
            Region::Shared => Layer::Shared,
            Region::Arena => Layer::Arena,
            Region::Chunk => Layer::Chunk,
            Region::Reservation | Region::Heap | Region::File | Region::PrivateFile => return,
        };
        if let Some((stack, _)) = self.origin {
            totals.add(layer, stack, bytes, blocks * ONE_BLOCK);
        }
    }
}

/// A range that is in `mremap`. Its addresses may already be someone else's.
struct Moving {
    range: Range<u64>,
    pieces: Vec<(Range<u64>, Mapping)>,
    pages: Vec<(u64, Page)>,
}

#[derive(Default)]
pub struct Mappings {
    ranges: RangeMap<u64, Mapping>,
    pages: Pages,
    moving: FxHashMap<u32, Moving>,
    program_break: Option<u64>,
    serial: u64,
    /// Whether a fork has left it with pages that a relative shares.
    has_relatives: bool,
}

/// The whole pages that a system call takes an address and a length to mean.
fn pages_of(address: u64, length: u64) -> Range<u64> {
    let end = address.saturating_add(length).saturating_add(PAGE - 1) & !(PAGE - 1);
    address..end.max(address)
}

fn length(range: &Range<u64>) -> i64 {
    (range.end - range.start) as i64
}

impl Mappings {
    /// Notes a range that was there before the trace.
    pub fn inherit(&mut self, range: Range<u64>, region: Region) {
        if !range.is_empty() {
            self.ranges.insert(range, Mapping { region, origin: None, serial: 0 });
        }
    }

    pub fn inherit_break(&mut self, program_break: u64) {
        self.program_break = Some(program_break);
    }

    pub fn note_relatives(&mut self) {
        self.has_relatives = true;
    }

    pub(super) fn fork(&mut self) -> Self {
        self.has_relatives = true;
        let program_break = self.program_break;
        let mut child = Self { program_break, has_relatives: true, ..Self::default() };
        for (range, mapping) in self.ranges.iter() {
            child.inherit(range.clone(), mapping.region);
        }
        child
    }

    pub fn region_at(&self, address: u64) -> Option<Region> {
        self.ranges.get(&address).map(|mapping| mapping.region)
    }

    /// `mmap`, which replaces whatever lay in the range.
    pub fn map(
        &mut self,
        totals: &mut Totals,
        (address, length): (u64, u64),
        region: Region,
        origin: Option<(StackId, Nanos)>,
    ) {
        self.claim(totals, pages_of(address, length), region, origin);
    }

    pub fn unmap(&mut self, totals: &mut Totals, address: u64, length: u64) {
        self.release(totals, pages_of(address, length));
    }

    /// `madvise` has dropped the pages and left the mapping.
    pub fn discard(&mut self, totals: &mut Totals, address: u64, length: u64) {
        self.pages.discard(totals, pages_of(address, length));
    }

    pub fn move_break(
        &mut self,
        totals: &mut Totals,
        (new, first): (u64, u64),
        region: Region,
        origin: (StackId, Nanos),
    ) {
        let old = self.program_break.replace(new).unwrap_or(first);
        if new > old {
            // The heap is one range however often it grows.
            self.claim(totals, old..new, region, (region != Region::Heap).then_some(origin));
        } else {
            self.release(totals, new..old);
        }
    }

    pub fn begin_remap(&mut self, totals: &mut Totals, thread: u32, address: u64, length: u64) {
        let range = pages_of(address, length);
        let (pieces, pages) = (self.cut(totals, range.clone()), self.pages.take(range.clone()));
        if let Some(stale) = self.moving.insert(thread, Moving { range, pieces, pages }) {
            Self::drop_pieces(totals, &stale.pieces);
            stale.pages.iter().for_each(|(_, page)| page.count(totals, -1));
        }
    }

    /// `new` is the address and length if the call succeeded. `unknown` is what to take the range
    /// for if its making was not seen.
    pub fn end_remap(
        &mut self,
        totals: &mut Totals,
        thread: u32,
        new: Option<(u64, u64)>,
        keeps_old: bool,
        (unknown, origin): (Region, (StackId, Nanos)),
    ) {
        let Some(Moving { range: old, pieces, pages }) = self.moving.remove(&thread) else {
            return;
        };
        let new = new.map(|(address, length)| pages_of(address, length));
        let region = match pieces.first() {
            Some((_, Mapping { region: Region::Mapping, origin: None, .. })) | None => unknown,
            Some((_, mapping)) => mapping.region,
        };
        if new.is_none() || keeps_old {
            pieces.into_iter().for_each(|piece| self.restore(totals, piece));
        } else {
            Self::drop_pieces(totals, &pieces);
        }
        if let Some(new) = &new {
            self.claim(totals, new.clone(), region, Some(origin));
        }
        let new = new.unwrap_or(old.clone());
        for (address, page) in pages {
            match new.start.checked_add(address - old.start).filter(|at| new.contains(at)) {
                Some(address) => self.pages.place(totals, address, page),
                None => page.count(totals, -1),
            }
        }
    }

    /// Why a write to this address made a page resident, or `None` if the page is a file's.
    pub fn touch_at(&self, address: u64, was_present: bool, now: Nanos) -> Option<Touch> {
        let Some(mapping) = self.ranges.get(&address) else { return Some(Touch::Reserved) };
        let is_fresh = mapping.origin.is_some_and(|(_, made)| now.saturating_sub(made) < FRESH);
        Some(match mapping.region {
            Region::File => return None,
            Region::Shared => Touch::Shared,
            _ if was_present && self.has_relatives => Touch::Unshared,
            Region::Heap => Touch::Heap,
            Region::Arena => Touch::Arena,
            // A runtime with a heap of its own reserves it first, and grows into it.
            Region::Reservation => Touch::Mapping,
            Region::Chunk if is_fresh => Touch::Chunk,
            Region::Mapping if is_fresh => Touch::Mapping,
            Region::Chunk | Region::Mapping | Region::PrivateFile => Touch::Reserved,
        })
    }

    /// A sampled fault, which stands for `weight` of them.
    pub fn fault(
        &mut self,
        totals: &mut Totals,
        at: u64,
        touch: Touch,
        stack: StackId,
        weight: u32,
    ) {
        self.pages.touch(totals, at, Page { stack, touch, weight, is_huge: false });
    }

    /// Settles the size of the pages touched since the last call. `is_huge` says whether a huge
    /// page starts at an address.
    pub fn measure_pages(&mut self, totals: &mut Totals, is_huge: impl FnMut(u64) -> bool) {
        self.pages.measure(totals, is_huge);
    }

    fn claim(
        &mut self,
        totals: &mut Totals,
        range: Range<u64>,
        region: Region,
        origin: Option<(StackId, Nanos)>,
    ) {
        if range.is_empty() {
            return;
        }
        self.release(totals, range.clone());
        self.serial += 1;
        let mapping = Mapping { region, origin, serial: origin.map_or(0, |_| self.serial) };
        mapping.count(totals, length(&range), 1);
        self.ranges.insert(range, mapping);
    }

    fn release(&mut self, totals: &mut Totals, range: Range<u64>) {
        let pieces = self.cut(totals, range.clone());
        Self::drop_pieces(totals, &pieces);
        self.pages.discard(totals, range);
    }

    /// Takes out what lies in a range. Each piece, and each remainder, is then counted as a block.
    fn cut(&mut self, totals: &mut Totals, range: Range<u64>) -> Vec<(Range<u64>, Mapping)> {
        if range.is_empty() {
            return Vec::new();
        }
        let mut pieces = Vec::new();
        for (whole, mapping) in self.ranges.overlapping(&range) {
            let remainders =
                i64::from(whole.start < range.start) + i64::from(whole.end > range.end);
            mapping.count(totals, 0, remainders);
            pieces.push((whole.start.max(range.start)..whole.end.min(range.end), *mapping));
        }
        self.ranges.remove(range);
        pieces
    }

    /// Undoes `cut`, in which a piece joins its remainders again.
    fn restore(&mut self, totals: &mut Totals, (range, mapping): (Range<u64>, Mapping)) {
        let intruders = self.cut(totals, range.clone());
        Self::drop_pieces(totals, &intruders);
        let neighbours = [range.start.wrapping_sub(1), range.end];
        let joined = neighbours.iter().filter(|at| self.ranges.get(at) == Some(&mapping)).count();
        mapping.count(totals, 0, -(joined as i64));
        self.ranges.insert(range, mapping);
    }

    fn drop_pieces(totals: &mut Totals, pieces: &[(Range<u64>, Mapping)]) {
        for (range, mapping) in pieces {
            mapping.count(totals, -length(range), -1);
        }
    }
}
