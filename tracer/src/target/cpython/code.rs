//! Code objects, read from a running interpreter.
//!
//! The object may have been freed since its address was seen, so nothing read here is trusted.

use super::{Interpreter, lines};
use crate::target::memory::ReadMemory;

/// Offsets that every supported release shares.
const OBJECT_TYPE: u32 = 8;
const OBJECT_LENGTH: u32 = 16;
const TYPE_NAME: u32 = 24;
const TYPE_FLAGS: u32 = 168;
const BYTES_DATA: u32 = 32;
const STRING_STATE: u32 = 32;

const BYTES_SUBCLASS: u64 = 1 << 27;
const UNICODE_SUBCLASS: u64 = 1 << 28;
const STRING_COMPACT: u64 = 1 << 5;
const STRING_ASCII: u64 = 1 << 6;

/// Longer names are cut.
const MAX_STRING_CHARS: u64 = 4096;
/// A code object with a longer table is read without its lines.
const MAX_LINE_TABLE_BYTES: u64 = 4 << 20;

/// A function, class body or module. The three addresses and the first line tell it from a later
/// code object at the same address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code {
    pub name: String,
    pub file: String,
    pub name_address: u64,
    pub file_address: u64,
    pub line_table_address: u64,
    pub first_line: u32,
    line_table: Option<Vec<u8>>,
    version: (u8, u8),
    bytecode: Option<u32>,
}

impl Code {
    /// The line that a frame at `position` is running. Up to 3.10 that is the frame's own `i32`;
    /// from 3.11 it is the frame's instruction pointer less the code object's address.
    pub fn line(&self, position: u32) -> Option<u32> {
        let offset = match self.bytecode {
            Some(start) => i64::from(position) - i64::from(start),
            None if self.version == (3, 10) => 2 * i64::from(position.cast_signed()),
            None => i64::from(position.cast_signed()),
        };
        // A frame that has not begun points one instruction before the first.
        let Ok(offset) = u64::try_from(offset) else {
            return (offset >= -2).then_some(self.first_line);
        };
        let table = self.line_table.as_deref()?;
        let distance = match self.version {
            (3, 8 | 9) => lines::in_steps(table, offset),
            (3, 10) => lines::in_ranges(table, offset),
            _ => lines::in_locations(table, offset),
        };
        u32::try_from(i64::from(self.first_line) + distance?).ok()
    }
}

impl Interpreter {
    /// The code object at `address`, or `None` if something else is there.
    pub fn read_code(&self, memory: &impl ReadMemory, address: u64) -> Option<Code> {
        let code = Object { memory, address };
        // The name is compared, because a copy relocation moves the type out of its module.
        if code.follow(OBJECT_TYPE)?.follow(TYPE_NAME)?.bytes(0, 5)? != b"code\0" {
            return None;
        }
        let name = code.follow(self.offsets.code_name)?;
        let file = code.follow(self.offsets.code_file)?;
        let table = code.follow(self.offsets.code_line_table)?.of_type(BYTES_SUBCLASS)?;
        let line_table = match table.word(OBJECT_LENGTH)? {
            length @ ..=MAX_LINE_TABLE_BYTES => Some(table.bytes(BYTES_DATA, length)?),
            _ => None,
        };
        let first_line = code.bytes(self.offsets.code_first_line, 4)?.try_into().ok()?;
        Some(Code {
            name_address: name.address,
            file_address: file.address,
            name: self.read_string(name)?,
            file: self.read_string(file)?,
            line_table_address: table.address,
            first_line: i32::from_le_bytes(first_line).try_into().ok()?,
            line_table,
            version: self.version,
            bytecode: self.offsets.code_bytecode,
        })
    }

    fn read_string(&self, string: Object<'_, impl ReadMemory>) -> Option<String> {
        let string = string.of_type(UNICODE_SUBCLASS)?;
        let state = string.word(STRING_STATE)?;
        let width = Some((state >> 2) & 7).filter(|width| matches!(width, 1 | 2 | 4))?;
        let size = string.word(OBJECT_LENGTH)?.min(MAX_STRING_CHARS) * width;
        let data = if state & STRING_COMPACT == 0 {
            string.follow(self.offsets.unicode_data)?.bytes(0, size)?
        } else if state & STRING_ASCII == 0 {
            string.bytes(self.offsets.unicode_data, size)?
        } else {
            string.bytes(self.offsets.ascii_data, size)?
        };
        // Each unit is a whole code point, whatever its width: this is not UTF-8 or UTF-16.
        let characters = data.chunks_exact(width as usize).map(|unit| {
            let point = unit.iter().rfold(0, |point, &byte| (point << 8) | u32::from(byte));
            char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)
        });
        Some(characters.collect())
    }
}

/// Something at an address in the interpreter's memory.
struct Object<'a, M> {
    memory: &'a M,
    address: u64,
}

impl<M: ReadMemory> Object<'_, M> {
    fn word(&self, offset: u32) -> Option<u64> {
        self.memory.read_u64(self.address.checked_add(offset.into())?).ok()
    }

    fn follow(&self, offset: u32) -> Option<Self> {
        Some(Self { memory: self.memory, address: self.word(offset)? })
    }

    fn bytes(&self, offset: u32, size: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; size as usize];
        self.memory.read(self.address.checked_add(offset.into())?, &mut bytes).ok()?;
        Some(bytes)
    }

    fn of_type(self, flag: u64) -> Option<Self> {
        (self.follow(OBJECT_TYPE)?.word(TYPE_FLAGS)? & flag != 0).then_some(self)
    }
}
