//! The maps, and safe access to them.

use aya_ebpf::{
    bindings::{BPF_F_MMAPABLE, BPF_NOEXIST},
    macros::map,
    maps::{Array, HashMap, ProgramArray, RingBuf},
};
use memcreep_ebpf::{Counters, FILTER_LENGTH, Member, Settings, filter_index, loss, slot};

use crate::memory::add;

/// The host sets its size.
#[map]
pub static RECORDS: RingBuf = RingBuf::with_byte_size(1 << 20, 0);
#[map]
static SETTINGS: Array<Settings> = Array::with_max_entries(1, 0);
#[map]
pub static MEMBERS: HashMap<u32, Member> = HashMap::with_max_entries(4096, 0);
#[map]
static COUNTERS: HashMap<u32, Counters> = HashMap::with_max_entries(4096, 0);
#[map]
pub static THREADS: HashMap<u32, Thread> = HashMap::with_max_entries(32768, 0);
#[map]
static SAMPLED: Array<u64> = Array::with_max_entries(FILTER_LENGTH, BPF_F_MMAPABLE);
#[map]
static LOSSES: Array<u64> = Array::with_max_entries(loss::COUNT, 0);
#[map]
pub static RECENT_REGIONS: Array<u64> = Array::with_max_entries(4096, 0);
/// Always empty. See `calls::stay_on_the_thread_stack`.
#[map]
pub static NO_PROGRAMS: ProgramArray = ProgramArray::with_max_entries(1, 0);

/// A call that has begun and not returned.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Call {
    /// Where its return address lies, or zero when there is no call.
    pub sp: u64,
    pub return_address: u64,
    /// The instruction that was probed.
    pub ip: u64,
    pub began: u64,
    pub cookie: u64,
    pub values: [u64; 5],
}

/// Only its own thread touches it.
#[repr(C)]
pub struct Thread {
    pub calls: [Call; slot::COUNT],
}

const NO_CALL: Call = Call { sp: 0, return_address: 0, ip: 0, began: 0, cookie: 0, values: [0; 5] };
pub static IDLE: Thread = Thread { calls: [NO_CALL; slot::COUNT] };

#[inline(always)]
pub fn settings() -> Option<&'static Settings> {
    SETTINGS.get(0)
}

#[inline(always)]
pub fn member(pid: u32) -> Option<&'static Member> {
    // SAFETY: the map is preallocated, so an entry stays readable even if it is removed meanwhile.
    unsafe { MEMBERS.get(pid) }
}

#[inline(always)]
pub fn counters(pid: u32) -> Option<*mut Counters> {
    COUNTERS.get_ptr_mut(pid)
}

#[inline(always)]
pub fn thread(id: u32) -> Option<*mut Thread> {
    THREADS.get_ptr_mut(id)
}

#[inline(always)]
pub fn thread_or_new(id: u32) -> Option<*mut Thread> {
    if let Some(thread) = thread(id) {
        return Some(thread);
    }
    if THREADS.insert(id, &IDLE, BPF_NOEXIST.into()).is_err() {
        lost(loss::TABLE_FULL);
    }
    thread(id)
}

#[inline(always)]
pub fn lost(what: u32) {
    if let Some(count) = LOSSES.get_ptr_mut(what) {
        // SAFETY: the pointer is to a live array element.
        unsafe { add(count, 1) };
    }
}

#[inline(always)]
pub fn may_be_sampled(pid: u32, address: u64) -> bool {
    SAMPLED.get(filter_index(pid, address)).is_some_and(|count| *count != 0)
}

#[inline(always)]
pub fn count_sampled(pid: u32, address: u64, change: i64) {
    if let Some(count) = SAMPLED.get_ptr_mut(filter_index(pid, address)) {
        // SAFETY: the pointer is to a live array element.
        unsafe { add(count, change as u64) };
    }
}
