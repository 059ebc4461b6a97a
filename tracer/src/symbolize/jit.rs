//! Names for generated code, from the `/tmp/perf-PID.map` that a runtime can be asked to write.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    sync::Arc,
};

use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use super::origin;
use crate::{
    model::{Frame, Language},
    target::files::Files,
};

const LARGEST_MAP: u64 = 256 << 20;
const MAPS_KEPT: usize = 16;
const LONGEST_NAME: usize = 400;

struct Map {
    /// Held open, so that no other file can come to have its inode.
    file: File,
    /// The runtime only appends, and a later line replaces an earlier one.
    bytes_read: u64,
    names: RangeMap<u64, Arc<str>>,
}

impl Map {
    fn new(file: File) -> Self {
        Self { file, bytes_read: 0, names: RangeMap::new() }
    }

    fn catch_up(&mut self) -> Option<()> {
        let mut file = &self.file;
        if file.metadata().ok()?.len() < self.bytes_read {
            (self.bytes_read, self.names) = (0, RangeMap::new());
        }
        file.seek(SeekFrom::Start(self.bytes_read)).ok()?;
        let mut text = Vec::new();
        file.take(LARGEST_MAP.saturating_sub(self.bytes_read)).read_to_end(&mut text).ok()?;
        text.truncate(text.iter().rposition(|byte| *byte == b'\n')? + 1);
        self.bytes_read += text.len() as u64;
        String::from_utf8_lossy(&text).lines().for_each(|line| _ = self.add(line));
        Some(())
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let mut fields = line.splitn(3, ' ');
        let (start, size) = (hex(fields.next()?)?, hex(fields.next()?).filter(|size| *size > 0)?);
        let name: String = fields.next()?.chars().take(LONGEST_NAME).collect();
        self.names.insert(start..start.checked_add(size)?, name.into());
        Some(())
    }
}

/// By device and inode.
#[derive(Default)]
pub(super) struct Names(FxHashMap<(u64, u64), Map>);

impl Names {
    fn name(&mut self, files: &Files, address: u64) -> Option<&Arc<str>> {
        if self.0.len() > MAPS_KEPT {
            self.0.clear();
        }
        let file = files.perf_map()?;
        let identity = file.metadata().map(|file| (file.dev(), file.ino())).ok()?;
        let map = self.0.entry(identity).or_insert_with(|| Map::new(file));
        map.catch_up();
        map.names.get(&address)
    }

    pub fn frame(&mut self, files: Option<&Files>, address: u64) -> Frame {
        let name = files.and_then(|files| self.name(files, address));
        let Some(name) = name else { return Frame::marker("[unknown]") };
        let origin = origin::of_jit(name);
        Frame { language: Language::Jit, origin, ..Frame::marker(without_tier(name)) }
    }
}

/// One function has several entries, one for each time that it was compiled.
fn without_tier(name: &str) -> &str {
    let node = ["JS:", "LazyCompile:", "Function:"].iter().find_map(|tag| name.strip_prefix(tag));
    let dotnet = || Some(name.strip_suffix(']')?.rsplit_once(")[")?.0.len() + 1);
    match node {
        Some(name) => name.trim_start_matches(['*', '~', '^', '+']),
        None => &name[..dotnet().unwrap_or(name.len())],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_line_wins_and_a_bad_one_is_skipped() {
        let mut map = Map::new(tempfile::tempfile().unwrap());
        let lines =
            ["1000 100 JS:~f a.js:1:2", "zz 1 x", "10 0 x", "0x1080 10 void A::B(int)[Tier1]"];
        lines.iter().for_each(|line| _ = map.add(line));
        let name = |address| map.names.get(&address).map(|name| without_tier(name));
        assert_eq!(
            [0x1000, 0x1085, 0x10].map(name),
            [Some("f a.js:1:2"), Some("void A::B(int)"), None]
        );
    }
}
