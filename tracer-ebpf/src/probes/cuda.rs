//! Calls to the CUDA runtime and driver. They are rare, so all are reported and the host
//! interprets them.

use memcreep_ebpf::{Cookie, Record, flag, kind, loss};

use crate::{
    maps::{self, Call},
    memory::try_user,
    ring,
    task::Current,
};

/// The offset of `location` in `CUmemAllocationProp` and in `CUmemPoolProps`.
const LOCATION: u64 = 8;

#[inline(always)]
pub fn begin(current: &Current, call: &mut Call, arguments: &[u64; 5]) {
    call.values = *arguments;
    if Cookie(call.cookie).has(flag::RELEASES) {
        report_entry(current, call);
    }
}

/// Not inlined, since its record would add to the stack of every other call's probe.
#[inline(never)]
fn report_entry(current: &Current, call: &Call) {
    let cookie = Cookie(call.cookie);
    let mut record = current.record(kind::CUDA_ENTERED, call.values);
    (record.slot, record.function) = (cookie.slot(), cookie.function());
    ring::send(current.settings, &record, loss::FREES);
}

/// Returns whether it has filled in `record`, to be sent with the stack.
#[inline(never)]
pub fn finish(current: &Current, call: &Call, result: u64, record: &mut Record) -> bool {
    let cookie = Cookie(call.cookie);
    *record = current.record(kind::CUDA_RETURNED, call.values);
    (record.slot, record.function) = (cookie.slot(), cookie.function());
    let status = result as u32;
    record.values[5] = status.into();
    // A failed call leaves its results untouched.
    let result_at = |wanted, address| if status == 0 && cookie.has(wanted) { address } else { 0 };
    let [first, second, third, ..] = call.values;
    let second = match (cookie.has(flag::PROPERTIES), cookie.has(flag::POOL_PROPERTIES)) {
        (true, _) => third.wrapping_add(LOCATION),
        (_, true) => second.wrapping_add(LOCATION),
        _ => result_at(flag::OUT_SECOND, second),
    };
    for (index, address) in [(6, result_at(flag::OUT_FIRST, first)), (7, second)] {
        match try_user(address) {
            Some(value) => record.values[index] = value,
            None if address == 0 => {}
            None if status == 0 => {
                maps::lost(loss::UNREADABLE);
                return false;
            }
            None => return false,
        }
    }
    if !cookie.has(flag::ALLOCATES) {
        ring::send(current.settings, record, loss::FREES);
    }
    cookie.has(flag::ALLOCATES)
}
