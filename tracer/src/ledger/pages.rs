//! The sampled resident pages, each standing for several.

use std::{collections::BTreeMap, ops::Range};

use super::totals::{ONE_BLOCK, Totals};
use crate::model::{Layer, StackId, Touch};

pub(super) const PAGE: u64 = 4096;
const HUGE_PAGE: u64 = 2 << 20;

#[derive(Clone, Copy)]
pub(super) struct Page {
    pub stack: StackId,
    pub touch: Touch,
    /// How many faults it stands for.
    pub weight: u32,
    pub is_huge: bool,
}

impl Page {
    pub fn count(&self, totals: &mut Totals, sign: i64) {
        let pages = sign * i64::from(self.weight);
        let size = if self.is_huge { HUGE_PAGE } else { PAGE } as i64;
        totals.add(Layer::Pages(self.touch), self.stack, pages * size, pages * ONE_BLOCK);
    }
}

#[derive(Default)]
pub(super) struct Pages {
    live: BTreeMap<u64, Page>,
    /// Pages that may turn out to be huge.
    unmeasured: Vec<u64>,
}

impl Pages {
    pub fn touch(&mut self, totals: &mut Totals, address: u64, page: Page) {
        let address = address & !(PAGE - 1);
        page.count(totals, 1);
        self.place(totals, address, page);
        if page.touch != Touch::Unshared {
            self.unmeasured.push(address);
        }
    }

    /// Puts down a page that is already counted.
    pub fn place(&mut self, totals: &mut Totals, address: u64, page: Page) {
        if let Some(replaced) = self.live.insert(address, page) {
            replaced.count(totals, -1);
        }
    }

    /// Takes out the pages in a range, still counted.
    pub fn take(&mut self, range: Range<u64>) -> Vec<(u64, Page)> {
        self.live.extract_if(range, |_, _| true).collect()
    }

    pub fn discard(&mut self, totals: &mut Totals, range: Range<u64>) {
        for (_, page) in self.take(range) {
            page.count(totals, -1);
        }
    }

    /// Asks, of each new page that is alone in its 2 MiB, whether a huge page starts there.
    pub fn measure(&mut self, totals: &mut Totals, mut is_huge: impl FnMut(u64) -> bool) {
        for address in std::mem::take(&mut self.unmeasured) {
            let start = address & !(HUGE_PAGE - 1);
            let mut inside = self.live.range_mut(start..start.saturating_add(HUGE_PAGE));
            if let (Some((_, page)), None) = (inside.next(), inside.next())
                && !page.is_huge
                && is_huge(start)
            {
                page.count(totals, -1);
                page.is_huge = true;
                page.count(totals, 1);
            }
        }
    }
}
