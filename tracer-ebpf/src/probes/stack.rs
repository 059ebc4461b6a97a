//! Sends a record with a copy of the stack, for the host to unwind.
//!
//! Everything is built in reserved ring space. Per-CPU scratch would be overwritten when a
//! preempted probe shares its CPU with another.

use aya_ebpf::{
    bindings::BPF_RB_FORCE_WAKEUP,
    helpers::generated::{bpf_get_current_comm, bpf_probe_read_user},
};
use memcreep_ebpf::{PYTHON_FRAMES, PythonFrame, Record, StackHead, kind, loss, slot};

use crate::{
    maps::{self, RECORDS},
    memory::kernel,
    python, ring,
    task::{Current, task},
};

/// Divides the page size, so an unreadable page spoils no other.
const PIECE: usize = 1024;
const HEADS: usize = size_of::<Record>() + size_of::<StackHead>();
const PYTHON_BYTES: usize = PYTHON_FRAMES * size_of::<PythonFrame>();
/// No thread's stack is taken to be deeper than this.
const DEEPEST: u64 = 1 << 30;

/// The registers from which unwinding starts.
pub struct Origin {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
}

/// Returns whether the record was sent, with its stack or without.
#[inline(always)]
pub fn send(current: &Current, record: &Record, origin: &Origin) -> bool {
    if !ring::fuller_than(current.settings, 7) && send_whole(current, record, origin) {
        return true;
    }
    maps::lost(loss::STACKS);
    ring::send(current.settings, record, loss::ALLOCATIONS)
}

/// How many bytes lie between `base` and the top of the stack that it is on.
#[inline(always)]
fn depth(current: &Current, thread_pointer: u64, base: u64) -> u64 {
    let layout = &current.settings.kernel;
    let main_top: u64 = kernel(kernel(task(), layout.task_mm), layout.mm_start_stack);
    // Threads other than the main one keep their control block just above their stack.
    let depth = main_top.wrapping_sub(base).min(thread_pointer.wrapping_sub(base));
    depth.min(DEEPEST)
}

#[inline(never)]
fn send_whole(current: &Current, record: &Record, origin: &Origin) -> bool {
    let thread_pointer: u64 = kernel(task(), current.settings.kernel.task_fsbase);
    let base = origin.sp & !(PIECE as u64 - 1);
    let depth = depth(current, thread_pointer, base) as usize;
    let frame = python::top_frame(&current.member.python, thread_pointer);
    // A reservation's size must be a constant.
    let (stack_offset, room) = match (frame, depth / PIECE) {
        (0, 0..2) => (0, 2 * PIECE),
        (0, 2..8) => (0, 8 * PIECE),
        (0, _) => (0, 48 * PIECE),
        (_, 0..12) => (PYTHON_BYTES, 12 * PIECE),
        (_, _) => (PYTHON_BYTES, 48 * PIECE),
    };
    let Some(mut space) = RECORDS.reserve_bytes(HEADS + stack_offset + room, 0) else {
        return false;
    };
    let start = space.as_mut_ptr();
    // SAFETY: the reservation is aligned to 8 bytes and holds the two heads, then `stack_offset`
    // bytes of Python frames, then `room` bytes of stack. The helpers check their sources.
    unsafe {
        start.cast::<Record>().write(*record);
        let head = &mut *start.add(size_of::<Record>()).cast::<StackHead>();
        (head.ip, head.sp, head.bp, head.base) = (origin.ip, origin.sp, origin.bp, base);
        note_open_calls(head, current.thread);
        bpf_get_current_comm(head.thread_name.as_mut_ptr().cast(), 16);
        (head.stack_offset, head.python_frames, head.python_cut) = (stack_offset as u32, 0, 0);
        if stack_offset != 0 {
            python::walk(&current.member.python, frame, head, &mut *start.add(HEADS).cast());
        }
        let stack = start.add(HEADS + stack_offset);
        let mut copied = 0;
        while copied < room {
            let source = base.wrapping_add(copied as u64);
            bpf_probe_read_user(stack.add(copied).cast(), PIECE as u32, source as *const _);
            copied += PIECE;
            core::ptr::write_volatile(&mut head.stack_bytes, copied as u32);
            if copied >= depth {
                break;
            }
        }
    }
    // A job that has run out of GPU memory is about to exit, and take its code's names with it.
    let is_urgent = matches!(record.kind, kind::TENSOR_FAILED | kind::CUDA_RETURNED);
    space.submit(if is_urgent {
        BPF_RB_FORCE_WAKEUP.into()
    } else {
        ring::wakeup(current.settings)
    });
    true
}

#[inline(always)]
fn note_open_calls(head: &mut StackHead, thread: u32) {
    // SAFETY: the pointer is to a live map value that only this thread uses.
    let thread = maps::thread(thread).map_or(&maps::IDLE, |thread| unsafe { &*thread });
    for index in 0..slot::COUNT {
        head.open_calls[index] = [thread.calls[index].sp, thread.calls[index].return_address];
    }
}
