//! Calls that allocate, resize or free one block.
//!
//! A release is reported as its call begins and an allocation as its call returns. In that order
//! no other thread can be given an address before the host has heard that it was free.

use memcreep_ebpf::{Cookie, Record, Settings, flag, kind, loss, shape, size_class, slot};

use crate::{
    maps::{self, Call},
    memory::{add, opaque, try_user, user},
    ring,
    stack::{self, Origin},
    task::{Current, random_below},
};

/// CPython hands larger requests on to malloc.
const LARGEST_OBJECT: u64 = 512;
/// How much coarser sampling becomes while the host is behind.
const COARSER: u64 = 16;

// What `Call::values` holds.
const SIZE: usize = 0;
const OLD: usize = 1;
const OLD_FOOTPRINT: usize = 2;
const OLD_REPORTED: usize = 3;
const OUT: usize = 4;

/// The interval at which a block of this size enters the sample, or zero if this one does not.
///
/// A block at least as large as the interval always does. A smaller one does with a probability
/// of size / interval, and then stands for one interval's worth of bytes.
#[inline(always)]
pub fn sample(settings: &Settings, interval: u64, size: u64) -> u64 {
    if interval <= 1 {
        return 1;
    }
    if size < interval && random_below(interval) >= size {
        return 0;
    }
    if !ring::fuller_than(settings, 4) {
        return interval;
    }
    maps::lost(loss::COARSENED);
    let coarse = (interval.wrapping_mul(COARSER)).min(u32::MAX.into());
    // With the draw above, the chance comes to size / coarse.
    if random_below(coarse) < size.max(interval) { coarse } else { 0 }
}

/// The block's size with its header, as glibc has it, or zero for another allocator.
#[inline(always)]
fn footprint(cookie: Cookie, address: u64) -> u64 {
    if cookie.has(flag::GLIBC_HEADER) { user::<u64>(address.wrapping_sub(8)) & !7 } else { 0 }
}

#[inline(never)]
fn account(pid: u32, footprint: u64, change: u64) {
    if footprint != 0
        && let Some(counters) = maps::counters(pid)
    {
        // SAFETY: the pointer is to a live map value, and the total is only added to atomically.
        unsafe {
            if let Some(net) = (*counters).net_bytes.get_mut(opaque(size_class(footprint))) {
                add((&raw mut *net).cast(), change);
            }
        }
    }
}

#[inline(never)]
fn report(current: &Current, cookie: Cookie, kind: u8, value: u64) -> bool {
    let mut record = current.record(kind, [value]);
    record.slot = cookie.slot();
    ring::send(current.settings, &record, loss::FREES)
}

#[inline(always)]
pub fn free(current: &Current, cookie: Cookie, arguments: &[u64; 5]) {
    let address = if cookie.shape() == shape::FREE { arguments[0] } else { arguments[1] };
    if address == 0 || is_being_resized(current, cookie, address) {
        return;
    }
    let footprint = footprint(cookie, address);
    account(current.member.owner, footprint, footprint.wrapping_neg());
    if maps::may_be_sampled(current.member.owner, address) {
        report(current, cookie, kind::FREED, address);
    }
}

/// `realloc` may call `free` on the old block, which it accounts for itself.
#[inline(always)]
fn is_being_resized(current: &Current, cookie: Cookie, address: u64) -> bool {
    cookie.slot() == slot::HEAP
        && maps::thread(current.thread).is_some_and(|thread| {
            // SAFETY: the pointer is to a live map value that only this thread uses.
            let call = unsafe { &(*thread).calls[slot::HEAP as usize] };
            call.sp != 0 && call.values[OLD] == address
        })
}

/// A product that overflows makes the call fail, so any size that is not zero will do for it.
#[inline(always)]
fn product(count: u64, size: u64) -> u64 {
    match count.wrapping_mul(size) {
        0 if count != 0 && size != 0 => u64::MAX,
        product => product,
    }
}

#[inline(always)]
pub fn begin(current: &Current, call: &mut Call, arguments: &[u64; 5]) {
    let cookie = Cookie(call.cookie);
    let [first, second, third, ..] = *arguments;
    let (old, size) = match cookie.shape() {
        shape::SIZE => (0, first),
        shape::SECOND_SIZE => (0, second),
        shape::ARRAY => (0, product(first, second)),
        shape::SECOND_ARRAY => (0, product(second, third)),
        shape::RESIZE => (first, second),
        shape::SECOND_RESIZE => (second, third),
        shape::RESIZE_ARRAY => (first, product(second, third)),
        _ => (0, third),
    };
    let zero = opaque(0) as u64;
    call.values = [size, old, zero, zero, first];
    if old != 0 {
        call.values[OLD_FOOTPRINT] = footprint(cookie, old);
        if maps::may_be_sampled(current.member.owner, old) {
            call.values[OLD_REPORTED] = report(current, cookie, kind::RESIZING, old).into();
        }
    }
}

/// Returns whether it has filled in `record`, to be sent with the stack.
#[inline(always)]
pub fn finish(current: &Current, call: &Call, result: u64, record: &mut Record) -> bool {
    let cookie = Cookie(call.cookie);
    let (pid, size) = (current.member.owner, call.values[SIZE]);
    let address = match cookie.shape() {
        shape::OUT_POINTER if result as u32 != 0 => return false,
        shape::OUT_POINTER => match try_user(call.values[OUT]) {
            Some(address) => address,
            None => {
                maps::lost(loss::UNREADABLE);
                return false;
            }
        },
        _ => result,
    };
    // A resize that returns null has failed and kept the block, unless it was a resize to nothing.
    let old_is_gone = address != 0 || size == 0;
    if call.values[OLD_REPORTED] != 0 {
        report(current, cookie, kind::RESIZED, old_is_gone.into());
    }
    if old_is_gone {
        account(pid, call.values[OLD_FOOTPRINT], call.values[OLD_FOOTPRINT].wrapping_neg());
    }
    if address == 0 {
        *record = current.record(kind::TENSOR_FAILED, [size]);
        return cookie.slot() == slot::TENSORS && size != 0;
    }
    let footprint = footprint(cookie, address);
    account(pid, footprint, footprint);
    let settings = current.settings;
    let interval = match cookie.slot() {
        slot::OBJECTS if size > LARGEST_OBJECT => return false,
        slot::OBJECTS => sample(settings, settings.object_sample_bytes, size),
        _ => sample(settings, settings.sample_bytes, size),
    };
    if interval != 0 {
        *record = current.record(kind::ALLOCATED, [address, size, interval, footprint]);
    } else if maps::may_be_sampled(pid, address) {
        // Whatever was here before has been freed, even if that was not seen.
        report(current, cookie, kind::FREED, address);
    }
    interval != 0
}

/// Sends a record with its stack. If it is of a block, the block's free will be reported too.
#[inline(always)]
pub fn send_sampled(current: &Current, record: &Record, origin: &Origin) {
    // The count goes up first, since the host may take it down as soon as it has the record.
    const OF_BLOCKS: i64 = 1 << kind::ALLOCATED | 1 << kind::TENSOR;
    // With a branch on the kind, the verifier would follow all that comes after once for each.
    let change = opaque((OF_BLOCKS >> (record.kind & 63)) as usize) as i64 & 1;
    maps::count_sampled(record.pid, record.values[0], change);
    if !stack::send(current, record, origin) {
        maps::count_sampled(record.pid, record.values[0], -change);
    }
}
