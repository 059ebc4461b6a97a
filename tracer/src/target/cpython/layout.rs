//! The layout of each release's structures, in 64-bit release builds with the GIL.

use super::Unsupported;
use crate::target::elf::{Elf, Symbol};

/// Byte offsets into the thread state, a frame, a code object and a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offsets {
    /// The thread's `pthread_t`.
    pub thread_id: u32,
    /// A pointer to the innermost frame or, given `top_frame_inner`, to what holds that pointer.
    pub top_frame: u32,
    pub top_frame_inner: Option<u32>,
    pub frame_caller: u32,
    /// The code object. From 3.14 the low two bits are a tag.
    pub frame_code: u32,
    pub frame_position: u32,
    /// A byte that marks where C called into Python. In 3.11 it is nonzero in the first frame of
    /// such a call. Later it is 3 or more in a shim frame, which has no code of its own, beneath
    /// that frame. Before 3.11 every frame has its own call of the evaluation loop.
    pub frame_entry: Option<u32>,
    pub code_file: u32,
    /// The qualified name from 3.11, the bare one before.
    pub code_name: u32,
    pub code_first_line: u32,
    pub code_line_table: u32,
    /// The instructions, which are part of the code object from 3.11.
    pub code_bytecode: Option<u32>,
    /// The characters of a compact ASCII string.
    pub ascii_data: u32,
    /// The characters of any other compact string; in the rest, a pointer to them.
    pub unicode_data: u32,
}

pub(super) struct Layout {
    /// The thread-specific key, in `_PyRuntime`.
    pub(super) key: u32,
    pub(super) offsets: Offsets,
    /// Where `_Py_DebugOffsets` describes the thread state, a frame and a code object.
    debug_groups: Option<[u64; 3]>,
}

const V8: Offsets = Offsets {
    thread_id: 176,
    top_frame: 24,
    top_frame_inner: None,
    frame_caller: 24,
    frame_code: 32,
    frame_position: 104,
    frame_entry: None,
    code_file: 104,
    code_name: 112,
    code_first_line: 40,
    code_line_table: 120,
    code_bytecode: None,
    ascii_data: 48,
    unicode_data: 72,
};
const V10: Offsets = Offsets { frame_position: 96, ..V8 };
const V11: Offsets = Offsets {
    thread_id: 152,
    top_frame: 56,
    top_frame_inner: Some(8),
    frame_caller: 48,
    frame_position: 56,
    frame_entry: Some(68),
    code_file: 112,
    code_name: 128,
    code_first_line: 72,
    code_line_table: 136,
    code_bytecode: Some(184),
    ..V10
};
const V12: Offsets = Offsets {
    thread_id: 136,
    top_frame_inner: Some(0),
    frame_caller: 8,
    frame_code: 0,
    frame_entry: Some(70),
    code_first_line: 68,
    code_bytecode: Some(192),
    ascii_data: 40,
    unicode_data: 56,
    ..V11
};
const V13: Offsets = Offsets {
    thread_id: 152,
    top_frame: 72,
    top_frame_inner: None,
    code_bytecode: Some(200),
    ..V12
};
const V14: Offsets = Offsets { frame_entry: Some(74), code_bytecode: Some(208), ..V13 };

pub(super) fn of(version: (u8, u8)) -> Option<Layout> {
    let (key, offsets, debug_groups) = match version {
        (3, 8) => (1396, V8, None),
        (3, 9) => (588, V8, None),
        (3, 10) => (588, V10, None),
        (3, 11) => (596, V11, None),
        (3, 12) => (1548, V12, None),
        (3, 13) => (2164, V13, Some([152, 224, 272])),
        (3, 14) => (2340, V14, Some([176, 248, 312])),
        _ => return None,
    };
    Some(Layout { key, offsets, debug_groups })
}

impl Layout {
    /// Compares this layout with what the file says of itself. From 3.13 `_PyRuntime` begins with
    /// `_Py_DebugOffsets`: a cookie, the version, a free-threading flag, then groups of offsets.
    pub(super) fn check(
        &self,
        elf: &Elf,
        runtime: Symbol,
        version: (u8, u8),
    ) -> Result<(), Unsupported> {
        let unknown = Unsupported::Layout(version.0, version.1);
        if runtime.size < u64::from(self.key) + 4 {
            return Err(unknown);
        }
        let Some([thread, frame, code]) = self.debug_groups else { return Ok(()) };
        let field = |group: u64, index: u64| {
            let bytes = elf.bytes(runtime.address.checked_add(group + 8 * index)?, 8)?;
            Some(u64::from_le_bytes(bytes.try_into().ok()?))
        };
        if field(0, 0) != Some(u64::from_le_bytes(*b"xdebugpy")) {
            return Err(unknown);
        }
        if field(0, 2) != Some(0) {
            return Err(Unsupported::FreeThreaded);
        }
        let ours = &self.offsets;
        let pairs = [
            (field(thread, 4), Some(ours.top_frame)),
            (field(thread, 5), Some(ours.thread_id)),
            (field(frame, 1), Some(ours.frame_caller)),
            (field(frame, 2), Some(ours.frame_code)),
            (field(frame, 3), Some(ours.frame_position)),
            (field(frame, 5), ours.frame_entry),
            (field(code, 1), Some(ours.code_file)),
            (field(code, 3), Some(ours.code_name)),
            (field(code, 4), Some(ours.code_line_table)),
            (field(code, 5), Some(ours.code_first_line)),
            (field(code, 9), ours.code_bytecode),
        ];
        let agree = pairs.iter().all(|&(stated, expected)| stated == expected.map(u64::from));
        agree.then_some(()).ok_or(unknown)
    }
}
