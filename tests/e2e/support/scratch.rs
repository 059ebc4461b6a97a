//! Where a test's files come from and go.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, thread};

use tempfile::TempDir;

use super::output;

pub fn repository() -> PathBuf {
    // A target folder can outlive its checkout, so what cargo says now comes first.
    let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&package).parent().unwrap().to_owned()
}

/// A file in `tests/jobs`.
pub fn job_file(name: &str) -> PathBuf {
    repository().join("tests/jobs").join(name)
}

/// A file in `tests/workloads`, such as `cases/loss_keeps_graph.py`.
pub fn workload(name: &str) -> PathBuf {
    repository().join("tests/workloads").join(name)
}

/// A temporary folder. A failing test keeps it if `MEMCREEP_TEST_KEEP` is set.
pub struct Scratch {
    folder: TempDir,
    recordings: AtomicU32,
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Scratch {
    pub fn new() -> Self {
        Self { folder: TempDir::with_prefix("memcreep-test-").unwrap(), recordings: 0.into() }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// A name that no other recording in the folder has.
    pub fn new_recording(&self) -> PathBuf {
        self.path(&format!("trace-{}.mcr", self.recordings.fetch_add(1, Ordering::Relaxed)))
    }

    /// Builds a C or C++ file from `tests/jobs`, with `-O1 -g -pthread` and then `flags`.
    #[track_caller]
    pub fn compile(&self, source: &str, flags: &str) -> PathBuf {
        self.compile_as(source, Path::new(source).file_stem().unwrap().to_str().unwrap(), flags)
    }

    /// The same under a given name, such as `libcuda.so.1`. In `flags`, `.` is this folder.
    #[track_caller]
    pub fn compile_as(&self, source: &str, name: &str, flags: &str) -> PathBuf {
        let mut compiler = Command::new(if source.ends_with(".c") { "gcc" } else { "g++" });
        compiler.current_dir(self.folder()).args(["-O1", "-g", "-pthread", "-o", name]);
        output(compiler.arg(job_file(source)).args(flags.split_whitespace())).success();
        self.path(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if thread::panicking() && env::var_os("MEMCREEP_TEST_KEEP").is_some() {
            eprintln!("kept {}", self.folder().display());
            self.folder.disable_cleanup(true);
        }
    }
}
