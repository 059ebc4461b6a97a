//! The text of the user's own lines.
//!
//! The job chooses these paths and memcreep is root, so it reads only source files, and only
//! those that the job's user owns or that anyone may read.

use std::{
    fs::File,
    io::Read,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rustc_hash::FxHashMap;

use crate::target::process;

const EXTENSIONS: [&str; 11] =
    ["py", "pyx", "c", "cc", "cpp", "cxx", "cu", "h", "hpp", "cuh", "rs"];
const LARGEST_FILE: u64 = 2 << 20;
const FILES_KEPT: usize = 32;
const LONGEST_LINE: usize = 200;

#[derive(Default)]
pub(super) struct Sources(FxHashMap<String, String>);

impl Sources {
    pub fn line(&mut self, pid: u32, file: &str, line: u32) -> Option<String> {
        if !self.0.contains_key(file) {
            let extension = Path::new(file).extension()?.to_str()?;
            EXTENSIONS.contains(&extension).then_some(())?;
            let path = match file.starts_with('/') {
                true => process::path_in(pid, file),
                false => PathBuf::from(format!("/proc/{pid}/cwd/{file}")),
            };
            let mut text = Vec::new();
            open_as_job(pid, &path)?.take(LARGEST_FILE).read_to_end(&mut text).ok()?;
            if self.0.len() >= FILES_KEPT {
                self.0.clear();
            }
            self.0.insert(file.to_owned(), String::from_utf8_lossy(&text).into_owned());
        }
        let text = self.0.get(file)?.lines().nth(line.checked_sub(1)? as usize)?;
        Some(text.trim().chars().take(LONGEST_LINE).collect())
    }
}

/// Opens a regular file that the job has named, if it is the job's to read.
pub(super) fn open_as_job(pid: u32, path: &Path) -> Option<File> {
    // Opening a device can have effects, so first take a handle that does not open it.
    let handle = File::options().read(true).custom_flags(libc::O_PATH).open(path).ok()?;
    let metadata = handle.metadata().ok()?;
    let user = *process::users(pid).first()?;
    let may_read = user == 0 || metadata.uid() == user || metadata.mode() & 0o004 != 0;
    (metadata.is_file() && may_read).then_some(())?;
    File::open(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&handle))).ok()
}
