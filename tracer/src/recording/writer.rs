//! Appends events to a recording.

use std::fs::File;
use std::io::{self, Write};

use zstd::bulk::Compressor;

use super::format::{self, MAX_RECORD_BYTES};
use crate::model::{Event, units};

/// Records beyond this many bytes begin a new block, which bounds what one corrupt byte can cost.
const BLOCK_BYTES: usize = 256 << 10;

/// Buffers events and writes them as blocks. Dropping it flushes, but hides any error.
pub struct Writer<W: Write = File> {
    file: W,
    compressor: Compressor<'static>,
    records: Vec<u8>,
    /// What a failed write left of a block. It goes out first, so a disk that was full for a
    /// while leaves no hole.
    unwritten: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Writes the header at once, so that the file can be opened from now on.
    pub fn new(mut file: W) -> io::Result<Self> {
        file.write_all(&format::header())?;
        let compressor = Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
        Ok(Self { file, compressor, records: Vec::new(), unwritten: Vec::new() })
    }

    /// After an error `event` is not in the recording, and the writer can still be used.
    pub fn push(&mut self, event: &Event) -> io::Result<()> {
        let encoded = postcard::to_stdvec(event).map_err(io::Error::other)?;
        let prefix = postcard::to_stdvec(&encoded.len()).map_err(io::Error::other)?;
        let length = prefix.len() + encoded.len();
        if length > MAX_RECORD_BYTES {
            let [length, limit] = [length, MAX_RECORD_BYTES].map(|bytes| units::size(bytes as u64));
            let message = format!("an event of {length} is over a recording's limit of {limit}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        if self.records.len() + length > BLOCK_BYTES {
            self.flush()?;
        }
        self.records.extend(prefix);
        self.records.extend(encoded);
        Ok(())
    }

    /// Hands the buffered events to the kernel, where they outlive this process. It does not wait
    /// for the disk.
    pub fn flush(&mut self) -> io::Result<()> {
        self.drain()?;
        if !self.records.is_empty() {
            self.unwritten = format::pack(&self.records, &mut self.compressor)?;
            self.records.clear();
            self.records.shrink_to(BLOCK_BYTES);
            self.drain()?;
        }
        Ok(())
    }

    /// Like `write_all`, but remembers how far it got.
    fn drain(&mut self) -> io::Result<()> {
        while !self.unwritten.is_empty() {
            match self.file.write(&self.unwritten) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => self.unwritten = self.unwritten.split_off(written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl<W: Write> Drop for Writer<W> {
    fn drop(&mut self) {
        let _ = self.flush();
    }
}
