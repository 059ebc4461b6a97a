//! Real binaries for the tests, and binutils' view of them.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use tempfile::TempDir;

/// Passes `path` on. Without one the test skips visibly, or fails in CI.
pub fn require(what: &str, path: Option<PathBuf>) -> Option<PathBuf> {
    let path = path.filter(|path| path.exists());
    if path.is_none() {
        assert!(env::var_os("CI").is_none(), "{what} is not installed");
        skip(what);
    }
    path
}

pub fn skip(what: &str) {
    // The harness hides `eprintln!` when a test passes.
    writeln!(io::stderr(), "skipped: {what} is not installed").unwrap();
}

pub fn system_library(name: &str) -> Option<PathBuf> {
    let folders = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];
    require(name, folders.iter().map(|folder| Path::new(folder).join(name)).find(|at| at.exists()))
}

/// A path under the folder that `MEMCREEP_TEST_TOOLS` names.
pub fn tool(path: &str) -> Option<PathBuf> {
    Some(Path::new(&env::var_os("MEMCREEP_TEST_TOOLS")?).join(path))
}

/// The entries of `folder` whose names begin with `prefix`.
pub fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    wanted.map(|entry| entry.path()).collect()
}

/// A command that is killed if it hangs.
pub fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--signal=KILL", "300"]).arg(program.as_ref());
    command
}

pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Builds C source with gcc. The file lasts as long as the folder.
pub fn compile(source: &str, flags: &str) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let (input, built) = (folder.path().join("fixture.c"), folder.path().join("fixture"));
    fs::write(&input, source).unwrap();
    output(command("gcc").args(flags.split_whitespace()).arg(input).arg("-o").arg(&built));
    (folder, built)
}

/// Every instruction by its address, according to objdump.
pub fn disassemble(path: &Path) -> BTreeMap<u64, String> {
    let text = output(command("objdump").args(["-d", "--no-show-raw-insn"]).arg(path));
    let parse = |line: &str| {
        let (address, text) = line.trim_start().split_once(":\t")?;
        Some((u64::from_str_radix(address, 16).ok()?, text.trim().to_owned()))
    };
    text.lines().filter_map(parse).collect()
}
