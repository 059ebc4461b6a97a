//! Turns the frames that the probe read from an interpreter into functions and lines.

use std::{cell::RefCell, collections::hash_map::Entry, rc::Rc, sync::Arc};

use memcreep_ebpf::{PythonFrame, PythonLayout, code_fingerprint};
use rustc_hash::FxHashMap;

use super::{
    module::Module,
    stacks::{FrameKey, Stacks},
};
use crate::{
    symbolize::RawFrame,
    target::{
        cpython::{Code, Interpreter},
        elf::Elf,
        memory::ProcessMemory,
    },
};

/// From 3.12, a frame with this owner or a higher one stands for a call from C.
const FIRST_SHIM_OWNER: u8 = 3;
/// A job that compiles code without end must not fill memcreep.
const CACHE_LIMIT: usize = 200_000;

/// By address and fingerprint.
#[derive(Default)]
struct Cache {
    codes: FxHashMap<(u64, u32), Code>,
    frames: FxHashMap<(u64, u32, u32), u32>,
}

/// A process's interpreter. Forked relatives share their code objects, and so a cache.
#[derive(Clone)]
pub struct Python {
    pub module: Rc<Module>,
    pub interpreter: Interpreter,
    pub bias: u64,
    cache: Rc<RefCell<Cache>>,
}

impl Python {
    pub fn new(module: Rc<Module>, interpreter: Interpreter, bias: u64) -> Self {
        Self { module, interpreter, bias, cache: Rc::default() }
    }

    /// What the probe needs. `None` if `libc` is not a glibc whose thread structure is known.
    pub fn layout(&self, libc: Option<&Elf>) -> Option<PythonLayout> {
        // The first block of thread-specific values lies just before the table of blocks, whose
        // place glibc publishes for debuggers. Before 2.34 that was in libpthread's symbol table.
        const FIRST_BLOCK_BYTES: u32 = 32 * 16;
        const USUAL_TABLE: u32 = 0x510;
        let libc = libc?;
        let published = libc.dynamic_symbol("_thread_db_pthread_specific").and_then(|symbol| {
            Some(u32::from_le_bytes(*libc.bytes(symbol.address, 12)?.last_chunk()?))
        });
        let (interpreter, offsets) = (&self.interpreter, &self.interpreter.offsets);
        Some(PythonLayout {
            key_address: interpreter.key_address.wrapping_add(self.bias),
            position_mask: if interpreter.position_is_pointer { u64::MAX } else { 0 },
            specific: published.unwrap_or(USUAL_TABLE).checked_sub(FIRST_BLOCK_BYTES)?,
            thread_id: offsets.thread_id,
            top_frame: offsets.top_frame,
            top_frame_inner: offsets.top_frame_inner.unwrap_or(u32::MAX),
            frame_caller: offsets.frame_caller,
            frame_code: offsets.frame_code,
            frame_position: offsets.frame_position,
            frame_entry: offsets.frame_entry.unwrap_or(0),
            code_name: offsets.code_name,
            code_first_line: offsets.code_first_line,
            code_line_table: offsets.code_line_table,
            code_file: offsets.code_file,
        })
    }

    /// Takes from `frames` those that one call of the evaluation loop is running, and appends
    /// their numbers. Code is read from the first of `pids` that still has it.
    pub fn take_activation(
        &self,
        frames: &mut &[PythonFrame],
        pids: [u32; 2],
        stacks: &mut Stacks,
        numbers: &mut Vec<u32>,
    ) {
        while let Some(frame) = frames.split_off_first() {
            let entry = (frame.code >> 56) as u8;
            let (is_shim, is_last) = match self.interpreter.version {
                (_, ..11) => (false, true),
                (_, 11) => (false, entry != 0),
                _ => (entry >= FIRST_SHIM_OWNER, entry >= FIRST_SHIM_OWNER),
            };
            if !is_shim {
                numbers.extend(self.number(frame, pids, stacks));
            }
            if is_last {
                return;
            }
        }
    }

    /// `None` for a frame that is the interpreter's own bookkeeping.
    fn number(&self, frame: &PythonFrame, pids: [u32; 2], stacks: &mut Stacks) -> Option<u32> {
        let address = frame.code << 8 >> 8;
        let mut cache = self.cache.borrow_mut();
        let place = (address, frame.fingerprint, frame.position);
        if let Some(number) = cache.frames.get(&place) {
            return Some(*number);
        }
        if cache.frames.len() > CACHE_LIMIT {
            *cache = Cache::default();
        }
        let key = (address, frame.fingerprint);
        if let Entry::Vacant(vacant) = cache.codes.entry(key) {
            let is_same = |code: &Code| {
                code_fingerprint(
                    code.name_address,
                    code.file_address,
                    code.line_table_address,
                    code.first_line,
                ) == key.1
            };
            let read =
                |pid| self.interpreter.read_code(&ProcessMemory(pid), address).filter(is_same);
            let Some(code) = pids.into_iter().find_map(read) else {
                return Some(stacks.marker("[unreadable Python frame]"));
            };
            vacant.insert(code);
        }
        // 3.13 and 3.14 put a frame of their own between a class and its `__init__`.
        let code = cache.codes.get(&key).filter(|code| code.file != "__init__")?;
        let (function, file): (Arc<str>, Arc<str>) = (code.name[..].into(), code.file[..].into());
        let line = code.line(frame.position).or(Some(code.first_line));
        let key = FrameKey::Python { function: function.clone(), file: file.clone(), line };
        let number = stacks.frame(key, || RawFrame::Python { function, file, line });
        cache.frames.insert(place, number);
        Some(number)
    }
}
