//! Single pages, through `/proc/PID/pagemap`. Frame numbers need `CAP_SYS_ADMIN`.

use std::{cell::LazyCell, fs::File, os::unix::fs::FileExt};

const PAGE: u64 = 4096;
const PAGES_IN_HUGE: u64 = 512;
const PRESENT: u64 = 1 << 63;
const FILE_OR_SHARED: u64 = 1 << 61;
const EXCLUSIVE: u64 = 1 << 56;
const FRAME: u64 = (1 << 55) - 1;

pub struct Pagemap {
    entries: File,
    counts: LazyCell<Option<File>>,
}

fn word(file: &File, index: u64) -> Option<u64> {
    let mut word = [0; 8];
    file.read_exact_at(&mut word, index.checked_mul(8)?).ok()?;
    Some(u64::from_ne_bytes(word))
}

impl Pagemap {
    pub fn open(thread: u32) -> Option<Self> {
        let entries = File::open(format!("/proc/{thread}/pagemap")).ok()?;
        Some(Self { entries, counts: LazyCell::new(|| File::open("/proc/kpagecount").ok()) })
    }

    fn entry(&self, address: u64) -> Option<u64> {
        word(&self.entries, address / PAGE).filter(|entry| entry & PRESENT != 0)
    }

    /// Whether the 2 MiB at `start` are one huge page: aligned and unbroken in physical memory.
    pub fn is_huge(&self, start: u64) -> bool {
        let frame = |page: u64| Some(self.entry(start.checked_add(page * PAGE)?)? & FRAME);
        frame(0).is_some_and(|first| {
            let last = PAGES_IN_HUGE - 1;
            first != 0 && first % PAGES_IN_HUGE == 0 && frame(last) == Some(first + last)
        })
    }

    /// How many processes map the page: 0 if it is absent, or is a file's and `shared` is not
    /// set. `None` if we may not know.
    pub fn sharers(&self, address: u64, shared: bool) -> Option<u64> {
        match self.entry(address) {
            Some(entry) if (entry & FILE_OR_SHARED != 0) != shared => Some(0),
            Some(entry) if entry & EXCLUSIVE != 0 => Some(1),
            Some(entry) if entry & FRAME == 0 => None,
            Some(entry) => word(self.counts.as_ref()?, entry & FRAME),
            None => Some(0),
        }
    }
}
