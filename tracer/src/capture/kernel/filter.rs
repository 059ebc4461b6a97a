//! The host's side of the counting filter over sampled addresses.

use std::{
    os::fd::{AsFd, AsRawFd},
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Context, Result};
use aya::maps::Map;
use memcreep_ebpf::{FILTER_LENGTH, filter_index};
use memmap2::{MmapOptions, MmapRaw};

pub struct Filter {
    counts: MmapRaw,
    /// Programs that are loaded later refer to the map by this descriptor.
    _map: Map,
}

impl Filter {
    pub(super) fn new(map: Map) -> Result<Self> {
        let descriptor = super::map_data(&map).context("the filter is no array")?.fd().as_fd();
        let bytes = FILTER_LENGTH as usize * size_of::<u64>();
        let counts = MmapOptions::new().len(bytes).map_raw(descriptor.as_raw_fd())?;
        Ok(Self { counts, _map: map })
    }

    /// Takes back the count that a probe added when it reported this block.
    pub fn forget(&self, pid: u32, address: u64) {
        let index = (filter_index(pid, address) % FILTER_LENGTH) as usize;
        // SAFETY: the mapping is page-aligned, lives as long as `self` and holds FILTER_LENGTH
        // words, which the probes too change only atomically.
        let count =
            unsafe { AtomicU64::from_ptr(self.counts.as_mut_ptr().cast::<u64>().add(index)) };
        count.fetch_sub(1, Ordering::Relaxed);
    }
}
