//! Reads the running thread's Python frames.

use core::ptr::write_volatile;

use memcreep_ebpf::{PYTHON_FRAMES, PythonFrame, PythonLayout, StackHead, code_fingerprint};

use crate::memory::user;

/// glibc keeps the values of this many keys in the thread's control block.
const INLINE_KEYS: u32 = 32;

#[inline(always)]
fn field(base: u64, offset: u32) -> u64 {
    base.wrapping_add(offset.into())
}

/// The innermost frame, or zero.
///
/// It goes by the thread-specific key because the interpreter's own "current thread" is null
/// while the GIL is released, which is when most tensors are allocated.
#[inline(always)]
pub fn top_frame(layout: &PythonLayout, thread_pointer: u64) -> u64 {
    if layout.key_address == 0 {
        return 0;
    }
    let key: u32 = user(layout.key_address);
    if key >= INLINE_KEYS {
        return 0;
    }
    // Each key has a sequence number and then its value.
    let state: u64 = user(field(field(thread_pointer, layout.specific), 16 * key + 8));
    if user::<u64>(field(state, layout.thread_id)) != thread_pointer {
        return 0;
    }
    let frame = user(field(state, layout.top_frame));
    match layout.top_frame_inner {
        u32::MAX => frame,
        offset => user(field(frame, offset)),
    }
}

/// Fills `frames`, innermost first.
#[inline(always)]
pub fn walk(
    layout: &PythonLayout,
    mut frame: u64,
    head: &mut StackHead,
    frames: &mut [PythonFrame; PYTHON_FRAMES],
) {
    for (index, slot) in frames.iter_mut().enumerate() {
        // From 3.14 the low bits of the code pointer are tags.
        let code = user::<u64>(field(frame, layout.frame_code)) & !3;
        let entry: u8 = user(field(frame, layout.frame_entry));
        slot.code = code | u64::from(entry) << 56;
        let position: u64 = user(field(frame, layout.frame_position));
        slot.position = position.wrapping_sub(code & layout.position_mask) as u32;
        slot.fingerprint = code_fingerprint(
            user(field(code, layout.code_name)),
            user(field(code, layout.code_file)),
            user(field(code, layout.code_line_table)),
            user(field(code, layout.code_first_line)),
        );
        // SAFETY: a write through a reference. Being volatile, it leaves no count in a register,
        // which would make the verifier follow the rest of the program once for every count.
        unsafe { write_volatile(&mut head.python_frames, index as u32 + 1) };
        frame = user(field(frame, layout.frame_caller));
        if frame == 0 {
            return;
        }
    }
    head.python_cut = 1;
}
