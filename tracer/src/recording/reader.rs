//! Reads events from a recording, which may be growing, torn or damaged.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use zstd::bulk::Decompressor;

use super::Error;
use super::format::{self, CRC_BYTES, HEAD_BYTES, HEADER_BYTES, MAX_FRAMES, VERSION};
use crate::model::Event;

/// How much is read at a time while searching.
const SEARCH_BYTES: u64 = 4096;

/// After damage, events may name processes, frames and stacks that were never announced.
pub struct Reader {
    path: PathBuf,
    file: File,
    /// The file's length when it was last looked at.
    length: u64,
    /// Where the next block should begin.
    offset: u64,
    decompressor: Decompressor<'static>,
    /// The current block, and how much of it has been handed out.
    records: Vec<u8>,
    taken: usize,
    /// The size of all the blocks so far, decompressed.
    unpacked: u64,
    at_end: bool,
    damaged: bool,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let failed = |cause| Error::from_io(path, cause);
        // Opening a pipe would wait for a writer, so look first.
        let metadata = fs::metadata(path).map_err(failed)?;
        if metadata.is_dir() {
            return Err(Error::Directory(path.to_owned()));
        }
        if !metadata.is_file() {
            return Err(Error::Special(path.to_owned()));
        }
        let file = File::open(path).map_err(failed)?;
        let mut header = Vec::new();
        (&file).take(HEADER_BYTES as u64).read_to_end(&mut header).map_err(failed)?;
        match format::version(&header) {
            Some(VERSION) => {}
            Some(version) if version > VERSION => {
                return Err(Error::Newer { path: path.to_owned(), version });
            }
            _ if format::header().starts_with(&header) => {
                return Err(Error::Empty(path.to_owned()));
            }
            _ => return Err(Error::NotRecording(path.to_owned())),
        }
        Ok(Self {
            path: path.to_owned(),
            file,
            length: metadata.len().max(HEADER_BYTES as u64),
            offset: HEADER_BYTES as u64,
            decompressor: Decompressor::new().map_err(failed)?,
            records: Vec::new(),
            taken: 0,
            unpacked: 0,
            at_end: false,
            damaged: false,
        })
    }

    /// `None` at the present end of the file. A later call returns what has been added since.
    pub fn next_event(&mut self) -> Result<Option<Event>, Error> {
        loop {
            if let Some(event) = self.take_event() {
                return Ok(Some(event));
            }
            let block = self.next_block().map_err(|cause| Error::from_io(&self.path, cause))?;
            self.at_end = block.is_none();
            self.records = block.unwrap_or_default();
            self.taken = 0;
            self.unpacked += self.records.len() as u64;
            if self.unpacked > format::most_unpacked(self.offset) {
                self.records.clear();
                return Err(Error::Inflated(self.path.clone()));
            }
            if self.at_end {
                return Ok(None);
            }
        }
    }

    /// Whether anything has been skipped so far. An unfinished last block does not count.
    pub fn damaged(&self) -> bool {
        self.damaged
    }

    /// The share of the file that has been read, from 0 to 1.
    pub fn progress(&self) -> f64 {
        if self.at_end { 1.0 } else { self.offset as f64 / self.length as f64 }
    }

    fn take_event(&mut self) -> Option<Event> {
        while let Some(unread @ [_, ..]) = self.records.get(self.taken..) {
            let (record, rest) = postcard::take_from_bytes::<&[u8]>(unread).unwrap_or_default();
            self.taken = self.records.len() - rest.len();
            match postcard::take_from_bytes(record) {
                Ok((Event::Stack { frames, .. }, _)) if frames.len() > MAX_FRAMES => {
                    self.damaged = true
                }
                Ok((event, [])) => return Some(event),
                _ => self.damaged = true,
            }
        }
        None
    }

    /// The records of the next intact block.
    fn next_block(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            let Some(head) = self.read_whole(self.offset, HEAD_BYTES)? else { return Ok(None) };
            let body_at = self.offset + HEAD_BYTES as u64;
            let Some(body_length) = format::body_length(&head) else {
                if self.never_written(body_at)? {
                    return Ok(None);
                }
                self.damaged = true;
                self.resynchronise()?;
                continue;
            };
            let Some(body) = self.read_whole(body_at, body_length)? else { return Ok(None) };
            let end = body_at + body_length as u64;
            let records = format::unpack(&body, &mut self.decompressor);
            if records.is_none() && self.never_written(end)? {
                return Ok(None);
            }
            self.offset = end;
            match records {
                Some(records) => return Ok(Some(records)),
                None => self.damaged = true,
            }
        }
    }

    /// Whether the checksum that ends at `end`, and all after it, is zeros. That is how a file
    /// looks when its length reached the disk before its data did.
    fn never_written(&self, end: u64) -> io::Result<bool> {
        for at in (end - CRC_BYTES as u64..self.length).step_by(SEARCH_BYTES as usize) {
            if self.read_piece(at)?.iter().any(|&byte| byte != 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Moves to the next intact head, or to the first place where one could yet be completed.
    fn resynchronise(&mut self) -> io::Result<()> {
        self.offset += 1;
        while self.offset + HEAD_BYTES as u64 <= self.length {
            let piece = self.read_piece(self.offset)?;
            let candidates = || piece.windows(HEAD_BYTES);
            let found = candidates().position(|head| format::body_length(head).is_some());
            self.offset += found.unwrap_or(candidates().len()) as u64;
            if found.is_some() {
                break;
            }
        }
        Ok(())
    }

    /// `None`, with nothing allocated, when the file does not hold all of these bytes yet.
    fn read_whole(&mut self, at: u64, count: usize) -> io::Result<Option<Vec<u8>>> {
        let end = at + count as u64;
        if end > self.length {
            let length = self.file.metadata()?.len();
            if length < self.length {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.length = length;
        }
        (end <= self.length).then(|| self.read(at, count)).transpose()
    }

    fn read_piece(&self, at: u64) -> io::Result<Vec<u8>> {
        self.read(at, self.length.saturating_sub(at).min(SEARCH_BYTES) as usize)
    }

    fn read(&self, at: u64, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.file.read_exact_at(&mut bytes, at)?;
        Ok(bytes)
    }
}
