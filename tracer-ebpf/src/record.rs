//! What the probes write to the ring buffer.
//!
//! ```text
//! Record                                            most kinds
//! Record  text                                      OUTPUT
//! Record  StackHead  [PythonFrame; N]  stack bytes  kinds with a stack; no frames without Python
//! ```

use crate::{shared, slot};

/// The kinds of record, each with the meaning of its `values`.
pub mod kind {
    /// address, size, sampling interval, size with the allocator's header (0 if unknown); stack.
    pub const ALLOCATED: u8 = 0;
    /// address
    pub const FREED: u8 = 1;
    /// address. A resize has begun; `RESIZED` follows on the same thread.
    pub const RESIZING: u8 = 2;
    /// whether the old block is gone
    pub const RESIZED: u8 = 3;
    /// address, length, protection, flags, [`crate::backing`]; stack, unless it maps a file.
    pub const MAPPED: u8 = 4;
    /// address, length
    pub const UNMAPPED: u8 = 5;
    /// address, length. `REMAPPED` follows on the same thread.
    pub const REMAPPING: u8 = 6;
    /// result, new length, flags; stack.
    pub const REMAPPED: u8 = 7;
    /// new break, first break; stack.
    pub const BREAK: u8 = 8;
    /// address, length. The pages are gone, the mapping stays.
    pub const DISCARDED: u8 = 9;
    /// address, how many faults it stands for, whether the page was present; stack.
    pub const FAULT: u8 = 10;
    /// child's PID, whether it shares the parent's address space
    pub const FORKED: u8 = 11;
    /// whether the thread that called exec was the main one
    pub const EXECUTED: u8 = 12;
    /// wait status, whether the OOM killer chose it
    pub const EXITED: u8 = 13;
    /// descriptor, length of the text, whether the write was longer than that; text.
    pub const OUTPUT: u8 = 14;
    /// five arguments
    pub const CUDA_ENTERED: u8 = 15;
    /// five arguments, status, first result, second result or location; stack if it allocates.
    pub const CUDA_RETURNED: u8 = 16;
    /// address, signed size, allocated, reserved, device, sampling interval; stack if sampled,
    /// and the interval is 0 if not.
    pub const TENSOR: u8 = 17;
    /// size, allocated, reserved, device, the last three zero unless from PyTorch; stack.
    pub const TENSOR_FAILED: u8 = 18;
    /// child's PID; stack. `FORKED` follows on the same thread.
    pub const FORKING: u8 = 19;
}

/// What lies behind a mapping.
pub mod backing {
    pub const ANONYMOUS: u64 = 0;
    /// Shared anonymous memory, or a file in tmpfs.
    pub const SHARED_MEMORY: u64 = 1;
    pub const FILE: u64 = 2;
}

/// The most Python frames kept, from the inner end.
pub const PYTHON_FRAMES: usize = 128;

shared! {
    pub struct Record {
        pub kind: u8,
        pub slot: u8,
        pub function: u8,
        pub padding: u8,
        pub more_padding: u32,
        /// The process whose address space it is, in memcreep's PID namespace.
        pub pid: u32,
        /// The thread, in the initial PID namespace.
        pub thread: u32,
        /// `CLOCK_MONOTONIC`, in nanoseconds.
        pub time: u64,
        pub values: [u64; 8],
    }

    pub struct StackHead {
        pub ip: u64,
        pub sp: u64,
        pub bp: u64,
        /// The address from which the stack bytes were copied.
        pub base: u64,
        /// For each slot's open call, where its return address lies and what it was before a
        /// return probe replaced it.
        pub open_calls: [[u64; 2]; slot::COUNT],
        pub thread_name: [u8; 16],
        pub stack_bytes: u32,
        /// Where the stack bytes start, after this head.
        pub stack_offset: u32,
        pub python_frames: u32,
        /// Non-zero when there were more Python frames than were kept.
        pub python_cut: u32,
    }

    pub struct PythonFrame {
        /// The code object's address, under a top byte that is the frame's entry or owner field.
        pub code: u64,
        /// The position in the bytecode; from 3.11, relative to the code object.
        pub position: u32,
        /// See [`code_fingerprint`].
        pub fingerprint: u32,
    }
}

/// Tells a code object from a later one at the same address.
#[inline(always)]
pub const fn code_fingerprint(name: u64, file: u64, line_table: u64, first_line: u32) -> u32 {
    (mix(name ^ file.rotate_left(43) ^ line_table.rotate_left(21)) >> 32) as u32 ^ first_line
}

#[inline(always)]
pub(crate) const fn mix(value: u64) -> u64 {
    value.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
