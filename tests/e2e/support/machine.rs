//! Finds what a test needs on this machine. Without it the test skips visibly, or fails in CI.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io, thread};

pub fn skip(reason: &str) {
    assert!(env::var_os("CI").is_none(), "no test may be skipped in CI: {reason}");
    let test = thread::current().name().unwrap_or_default().to_owned();
    // The harness hides `eprintln!` when a test passes.
    writeln!(io::stderr(), "SKIPPED {test}: {reason}").unwrap();
}

/// The first of the paths that exists.
pub fn require(what: &str, paths: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let found = paths.into_iter().find(|path| path.exists());
    if found.is_none() {
        skip(&format!("{what} is not installed; `cargo xtask test` fetches it"));
    }
    found
}

pub fn root() -> Option<()> {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        skip("probes need root; `cargo xtask test` uses sudo");
    }
    is_root.then_some(())
}

/// The folder that `cargo xtask test` fetches into.
fn tools() -> PathBuf {
    let cache = || env::var_os("XDG_CACHE_HOME").map_or_else(|| home().join(".cache"), Into::into);
    env::var_os("MEMCREEP_TEST_TOOLS").map_or_else(|| cache().join("memcreep"), Into::into)
}

fn home() -> PathBuf {
    env::home_dir().unwrap_or_default()
}

/// The entries of `folder` whose names begin with `prefix`.
fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    wanted.map(|entry| entry.path()).collect()
}

/// A fetched file, such as `python-3.14/lib/libstdc++.so.6`.
pub fn tool(path: &str) -> Option<PathBuf> {
    require(path, [tools().join(path)])
}

/// A Python that has PyTorch and NumPy.
pub fn torch() -> Option<PathBuf> {
    site_package("torch").and_then(|_| tool("venv/bin/python"))
}

/// A file of that Python's packages, such as `torch/lib/libc10.so`.
pub fn site_package(path: &str) -> Option<PathBuf> {
    let versions = entries(&tools().join("venv/lib"), "python3");
    require(path, versions.iter().map(|version| version.join("site-packages").join(path)))
}

/// Every build of CPython 3.`minor` that has the GIL: pyenv's, conda's and the system's.
pub fn pythons(minor: u8) -> Vec<PathBuf> {
    let pyenv = env::var_os("PYENV_ROOT").map_or_else(|| home().join(".pyenv"), Into::into);
    let mut prefixes = entries(&pyenv.join("versions"), &format!("3.{minor}."));
    prefixes.retain(|prefix| !prefix.to_string_lossy().ends_with('t'));
    prefixes.extend([tools().join(format!("python-3.{minor}")), "/usr".into()]);
    let programs = prefixes.iter().map(|prefix| prefix.join(format!("bin/python3.{minor}")));
    let found = Vec::from_iter(programs.filter(|program| program.exists()));
    require(&format!("Python 3.{minor}"), found.first().cloned());
    found
}

/// One build of CPython 3.`minor`.
pub fn python(minor: u8) -> Option<PathBuf> {
    pythons(minor).into_iter().next()
}

/// The distribution's Python, which is static and has no frame pointers.
pub fn system_python() -> Option<PathBuf> {
    require("python3", ["/usr/bin/python3".into()])
}

pub fn system_library(name: &str) -> Option<PathBuf> {
    let folders = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];
    require(name, folders.map(|folder| Path::new(folder).join(name)))
}

/// A program from `PATH`, or else from any fetched environment.
pub fn program(name: &str) -> Option<PathBuf> {
    let fetched = entries(&tools(), "").into_iter().map(|prefix| prefix.join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin".into()]).chain(fetched);
    require(name, folders.map(|folder| folder.join(name)))
}
