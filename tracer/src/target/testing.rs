//! Real binaries for the tests, and binutils' view of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

#[path = "../../../tests/e2e/support/machine.rs"]
#[expect(dead_code, reason = "the end-to-end tests use the rest")]
mod machine;

pub use machine::{pythons, root, site_package, system_library, tool};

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
