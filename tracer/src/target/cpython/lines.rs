//! The three formats that map a position in the bytecode to a line.
//!
//! Each function gives the line's distance from the code object's first line, or `None` for an
//! instruction that has no line.

/// 3.8 and 3.9: pairs of a step in the byte offset and a step in the line.
pub(super) fn in_steps(table: &[u8], offset: u64) -> Option<i64> {
    let (mut start, mut line) = (0, 0);
    for &[offset_step, line_step] in table.as_chunks().0 {
        start += u64::from(offset_step);
        if start > offset {
            break;
        }
        line += i64::from(line_step.cast_signed());
    }
    Some(line)
}

/// 3.10: pairs of a range's length in bytes and a step in the line.
pub(super) fn in_ranges(table: &[u8], offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    for &[length, step] in table.as_chunks().0 {
        let step = Some(step.cast_signed()).filter(|&step| step != i8::MIN);
        line += i64::from(step.unwrap_or(0));
        end += u64::from(length);
        if offset < end {
            return step.map(|_| line);
        }
    }
    None
}

/// From 3.11: entries of any length, each begun by the only byte that has its top bit set. That
/// byte holds the entry's kind and how many two-byte code units it covers.
pub(super) fn in_locations(table: &[u8], offset: u64) -> Option<i64> {
    const NO_LINE: u8 = 15;
    let (mut end, mut line) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (head, rest) = entry.split_first()?;
        let kind = (head >> 3) & 0xf;
        line += match kind {
            10..=12 => i64::from(kind - 10),
            13 | 14 => signed_varint(rest)?,
            _ => 0,
        };
        end += 2 * (u64::from(head & 7) + 1);
        if offset < end {
            return (kind != NO_LINE).then_some(line);
        }
    }
    None
}

/// Six bits a byte, lowest first, with 0x40 for "more". The lowest bit of all is the sign.
fn signed_varint(bytes: &[u8]) -> Option<i64> {
    let mut value = 0;
    for (byte, shift) in bytes.iter().zip((0..36).step_by(6)) {
        value |= i64::from(byte & 0x3f) << shift;
        if byte & 0x40 == 0 {
            return Some(if value & 1 == 0 { value >> 1 } else { -(value >> 1) });
        }
    }
    None
}
