//! Calls to the CUDA runtime and driver. They are rare, so all are reported and the host
//! interprets them.

use memcreep_ebpf::{Cookie, flag, kind, loss};

use crate::{
    maps::{self, Call},
    memory::try_user,
    ring,
    stack::{self, Origin},
    task::Current,
};

/// The offset of `location` in `CUmemAllocationProp` and in `CUmemPoolProps`.
const LOCATION: u64 = 8;

#[inline(always)]
pub fn begin(current: &Current, call: &mut Call, arguments: &[u64; 5]) {
    let cookie = Cookie(call.cookie);
    call.values = *arguments;
    if cookie.has(flag::RELEASES) {
        let mut record = current.record(kind::CUDA_ENTERED, *arguments);
        (record.slot, record.function) = (cookie.slot(), cookie.function());
        ring::send(current.settings, &record, loss::FREES);
    }
}

#[inline(never)]
pub fn finish(current: &Current, call: &Call, result: u64, origin: &Origin) {
    let cookie = Cookie(call.cookie);
    let mut record = current.record(kind::CUDA_RETURNED, call.values);
    (record.slot, record.function) = (cookie.slot(), cookie.function());
    let status = result as u32;
    record.values[5] = status.into();
    // A failed call leaves its results untouched.
    let read = |wanted: u16, address: u64| match status == 0 && cookie.has(wanted) {
        true => try_user::<u64>(address),
        false => Some(0),
    };
    let second = if cookie.has(flag::PROPERTIES | flag::POOL_PROPERTIES) {
        let properties = if cookie.has(flag::PROPERTIES) { call.values[2] } else { call.values[1] };
        try_user(properties.wrapping_add(LOCATION))
    } else {
        read(flag::OUT_SECOND, call.values[1])
    };
    let (Some(first), Some(second)) = (read(flag::OUT_FIRST, call.values[0]), second) else {
        if status == 0 {
            maps::lost(loss::UNREADABLE);
        }
        return;
    };
    (record.values[6], record.values[7]) = (first, second);
    if cookie.has(flag::ALLOCATES) {
        stack::send(current, &record, origin);
    } else {
        ring::send(current.settings, &record, loss::FREES);
    }
}
