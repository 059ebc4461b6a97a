//! Copies what the job writes to stdout and stderr, in which the host looks for epochs.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use memcreep_ebpf::{Record, kind, loss};

use crate::{
    maps::{self, RECORDS},
    memory::{blur, opaque, user},
    ring,
    task::{Current, open_file},
};

/// Room for a line, and for a stdio buffer several times over.
const SHORT: usize = 512;
const LONG: usize = 32 * 1024;
const VECTORS: u64 = 8;

/// Which of stdout and stderr a write went to, or zero. .NET writes to a duplicate of each.
#[inline(never)]
fn watched(current: &Current, descriptor: u32, written: u64) -> u64 {
    if current.settings.watch_output == 0 || written as i64 <= 0 {
        return 0;
    }
    if descriptor <= 2 {
        return descriptor.into();
    }
    let layout = &current.settings.kernel;
    match open_file(layout, descriptor) {
        0 => 0,
        file if file == open_file(layout, 1) => 1,
        file if file == open_file(layout, 2) => 2,
        _ => 0,
    }
}

#[inline(always)]
pub fn write(current: &Current, descriptor: u64, text: u64, written: u64) {
    let descriptor = watched(current, descriptor as u32, written);
    if descriptor != 0 {
        copy(current, descriptor, text, written);
    }
}

#[inline(always)]
pub fn write_vectors(current: &Current, descriptor: u64, vectors: u64, mut written: u64) {
    let mut descriptor = watched(current, descriptor as u32, written);
    if descriptor == 0 {
        return;
    }
    blur(&mut descriptor);
    for index in 0..VECTORS {
        blur(&mut written);
        if written == 0 {
            return;
        }
        let vector = vectors.wrapping_add(index * 16);
        let length = user::<u64>(vector.wrapping_add(8)).min(written);
        copy(current, descriptor, user(vector), length);
        written -= length;
    }
}

#[inline(never)]
fn copy(current: &Current, descriptor: u64, text: u64, length: u64) {
    if ring::fuller_than(current.settings, 2) {
        maps::lost(loss::OUTPUT);
    } else if length <= SHORT as u64 {
        copy_into::<SHORT>(current, descriptor, text, length);
    } else {
        copy_into::<LONG>(current, descriptor, text, length);
    }
}

#[inline(always)]
fn copy_into<const ROOM: usize>(current: &Current, descriptor: u64, text: u64, length: u64) {
    let Some(mut space) = RECORDS.reserve_bytes(size_of::<Record>() + ROOM, 0) else {
        return maps::lost(loss::OUTPUT);
    };
    let start = space.as_mut_ptr();
    let kept = length.min(ROOM as u64);
    let mut record = current.record(kind::OUTPUT, [descriptor & 3, kept, (length > kept).into()]);
    record.pid = current.pid;
    // SAFETY: the reservation is aligned to 8 bytes and holds a record and then `ROOM` bytes.
    unsafe {
        start.cast::<Record>().write(record);
        let kept = opaque(kept as usize);
        if kept <= ROOM {
            bpf_probe_read_user(start.add(size_of::<Record>()).cast(), kept as u32, text as _);
        }
    }
    space.submit(ring::wakeup(current.settings));
}
