//! The layout of a recording.
//!
//! ```text
//! file  = MAGIC version:u16 block*
//! block = SYNC length:u32 crc:u32   zstd(record*) crc:u32
//!         \------- head -------/    \------ body -------/
//! ```
//!
//! The head has a checksum of its own. Without it, a corrupt length that points past the end of
//! the file could not be told from a block that is still being written.

use std::io;

use zstd::bulk::{Compressor, Decompressor};

pub const MAGIC: [u8; 10] = *b"\x89memcreep\n";
pub const VERSION: u16 = 1;
pub const HEADER_BYTES: usize = MAGIC.len() + size_of::<u16>();

/// Not valid UTF-8, so no name from the job can spell it.
const SYNC: [u8; 4] = *b"\xffMC\xfe";
pub const CRC_BYTES: usize = size_of::<u32>();
pub const HEAD_BYTES: usize = SYNC.len() + size_of::<u32>() + CRC_BYTES;

/// The most that a block holds once decompressed. A level takes at most 43 bytes.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// The most that a block holds compressed, which leaves room for records that do not shrink.
pub const MAX_COMPRESSED_BYTES: usize = 65 << 20;

/// Many times the deepest stack that the probes take.
pub const MAX_FRAMES: usize = 1 << 14;

/// The most that the start of a file may decompress to. Runs of one byte shrink 30,000-fold, so
/// without it a small file could fill any memory.
pub fn most_unpacked(file_bytes: u64) -> u64 {
    file_bytes.saturating_mul(200).saturating_add(MAX_RECORD_BYTES as u64)
}

pub fn header() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes()].concat()
}

/// The version in a whole header.
pub fn version(header: &[u8]) -> Option<u16> {
    Some(u16::from_le_bytes(header.strip_prefix(&MAGIC)?.try_into().ok()?))
}

pub fn head(compressed_bytes: u32) -> Vec<u8> {
    with_crc([SYNC, compressed_bytes.to_le_bytes()].concat())
}

/// A whole block that holds `records`.
pub fn pack(records: &[u8], compressor: &mut Compressor) -> io::Result<Vec<u8>> {
    let compressed = compressor.compress(records)?;
    let length = u32::try_from(compressed.len()).map_err(io::Error::other)?;
    Ok([head(length), with_crc(compressed)].concat())
}

/// The length of the body that follows `head`, if `head` is intact and within the limit.
pub fn body_length(head: &[u8]) -> Option<usize> {
    if !head.starts_with(&SYNC) {
        return None;
    }
    let length = u32::from_le_bytes(*without_crc(head)?.last_chunk()?) as usize;
    (length <= MAX_COMPRESSED_BYTES).then(|| length + CRC_BYTES)
}

/// The records in `body`, if it is intact and within the limit.
pub fn unpack(body: &[u8], decompressor: &mut Decompressor) -> Option<Vec<u8>> {
    let compressed = without_crc(body)?;
    let stated = zstd::zstd_safe::get_frame_content_size(compressed).ok()??;
    let length = usize::try_from(stated).ok().filter(|&length| length <= MAX_RECORD_BYTES)?;
    decompressor.decompress(compressed, length).ok()
}

pub fn with_crc(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn without_crc(bytes: &[u8]) -> Option<&[u8]> {
    let (content, crc) = bytes.split_last_chunk()?;
    (crc32fast::hash(content) == u32::from_le_bytes(*crc)).then_some(content)
}
