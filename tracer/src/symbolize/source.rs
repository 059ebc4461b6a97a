//! The text of the user's own lines.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use crate::target::files::Files;

const EXTENSIONS: [&str; 11] =
    ["py", "pyx", "c", "cc", "cpp", "cxx", "cu", "h", "hpp", "cuh", "rs"];
const LARGEST_FILE: u64 = 2 << 20;
const LONGEST_LINE: usize = 200;

/// `None` if the file has been edited since the job began, when the line could be any other.
pub(super) fn line(files: &Files, file: &str, line: u32) -> Option<String> {
    let extension = Path::new(file).extension()?.to_str()?;
    EXTENSIONS.contains(&extension).then_some(())?;
    let mut lines = BufReader::new(files.unchanged(file)?.take(LARGEST_FILE)).split(b'\n');
    let text = lines.nth(line.checked_sub(1)? as usize)?.ok()?;
    Some(String::from_utf8_lossy(&text).trim().chars().take(LONGEST_LINE).collect())
}
