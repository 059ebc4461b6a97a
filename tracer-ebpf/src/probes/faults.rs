//! Samples the writes that make pages resident.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};
use memcreep_ebpf::{filter_index, kind};

use crate::{
    maps::RECENT_REGIONS,
    ring, stack, syscalls,
    task::{Current, now, random_below},
};

const PRESENT: u64 = 1;
const WRITE: u64 = 2;
const HUGE_PAGE_BITS: u32 = 21;
/// A region counts as recently seen for up to 2^28 ns, about a quarter of a second.
const RECENT_BITS: u32 = 28;

/// On `page_fault_user`, and on `page_fault_kernel` for a `read` into an untouched buffer.
#[raw_tracepoint]
fn page_fault(context: RawTracePointContext) -> i32 {
    let (address, error): (u64, u64) = (context.arg(0), context.arg(2));
    if error & WRITE == 0 || address >> 47 != 0 {
        return 0;
    }
    let Some(current) = Current::get() else { return 0 };
    let mut interval = u64::from(current.settings.fault_interval);
    if error & PRESENT == 0 && may_bring_a_huge_page(&current, address) {
        interval = 1;
    }
    if random_below(interval) == 0 && !ring::fuller_than(current.settings, 5) {
        let record = current.record(kind::FAULT, [address, interval, error & PRESENT]);
        stack::send(&current, &record, &syscalls::current_origin());
    }
    0
}

/// One fault can make 2 MiB resident, which is too much to leave to chance. So the first fault
/// for a while in each such region is always reported, and the host looks at what it brought.
#[inline(always)]
fn may_bring_a_huge_page(current: &Current, address: u64) -> bool {
    let region = address >> HUGE_PAGE_BITS;
    let Some(recent) = RECENT_REGIONS.get_ptr_mut(filter_index(current.pid, region) & 4095) else {
        return false;
    };
    let tag = region ^ (now() >> RECENT_BITS) << 32;
    // SAFETY: the pointer is to a live array element. A race only changes which fault is reported.
    let is_first = unsafe { recent.replace(tag) != tag };
    is_first && !ring::fuller_than(current.settings, 1)
}
