//! The command line and the screen, as a person or a script uses them.

mod bad_input;
mod epochs;
mod listen;
mod many;
mod recording;
mod run;
mod screen;
mod slurm;
mod terminal;
mod users;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::*;

const MIB: i64 = 1 << 20;
/// A user with an account on every system, and one with none.
const NOBODY: u32 = 65534;
const STRANGER: u32 = 61_001;

/// `steps.c`, waiting for orders.
fn obedient_job(scratch: &Scratch) -> Process {
    start(&mut Command::new(scratch.compile("steps.c", "")))
}

/// `steps.c`, leaking 2 MiB an epoch by itself.
fn leaking_job(scratch: &Scratch) -> Process {
    start(Command::new(scratch.compile("steps.c", "")).arg("alone"))
}

fn start(command: &mut Command) -> Process {
    let mut job = Process::spawn(command);
    job.expect_line("ready");
    job
}

fn order(job: &mut Process, line: &str) {
    job.send_line(line);
    job.expect_line(line);
}

/// A folder that every user can write, and a copy of memcreep in it that every user can run.
fn public_scratch() -> (Scratch, PathBuf) {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.folder(), fs::Permissions::from_mode(0o1777)).unwrap();
    let binary = scratch.path("memcreep");
    output(Command::new("install").arg("-m755").arg(memcreep_path()).arg(&binary)).success();
    (scratch, binary)
}

/// The words that make what follows them run as `user`.
fn as_user_words(user: u32) -> String {
    format!("setpriv --reuid {user} --regid {user} --clear-groups")
}

fn as_user(user: u32, scratch: &Scratch, program: impl AsRef<OsStr>) -> Command {
    let mut command = shell(scratch, &format!(r#"exec {} "$@""#, as_user_words(user)));
    command.arg(program);
    command
}

/// A script in the scratch folder. `$MEMCREEP` is the binary, and further arguments are `$@`.
fn shell(scratch: &Scratch, script: &str) -> Command {
    wrapped(scratch, &["sh"], script)
}

/// The same with mounts of its own, which no other process sees.
fn private_shell(scratch: &Scratch, script: &str) -> Command {
    wrapped(scratch, &["unshare", "--mount", "sh"], script)
}

fn wrapped(scratch: &Scratch, words: &[&str], script: &str) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).args(["-ec", script, "sh"]);
    command.env("MEMCREEP", memcreep_path()).current_dir(scratch.folder());
    command
}

/// It must fail with `status` and one line that has all of `words`.
#[track_caller]
fn refuses(command: &mut Command, status: i32, words: &[&str]) {
    let Output { status: found, stdout, stderr } = output(command);
    assert_eq!((found.code(), stderr.lines().count(), &*stdout), (Some(status), 1, ""), "{stderr}");
    assert!(words.iter().all(|word| stderr.contains(word)), "{stderr}");
}

/// The names in the scratch folder that have `part` in them.
fn files_named(scratch: &Scratch, part: &str) -> Vec<String> {
    let entries = fs::read_dir(scratch.folder()).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.contains(part)).collect()
}
