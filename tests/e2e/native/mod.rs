//! The probes on C and C++ jobs, which say to the byte what they hold (`tests/jobs/steps.h`).

mod allocators;
mod libraries;
mod lifecycle;
mod safety;
mod stacks;
mod totals;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use procfs::process::MMPermissions;

use crate::support::*;

const EXACT: &[&str] = &["--heap", "always", "--sample-bytes", "1"];

/// memcreep's environment, for each way in which it can place its probes.
type Mode = &'static [(&'static str, &'static str)];
const USUAL: Mode = &[];
const CLASSIC: Mode = &[("MEMCREEP_CLASSIC_UPROBES", "1")];
const NO_RETURN_PROBES: Mode = &[("MEMCREEP_NO_RETURN_PROBES", "1")];

fn start(command: &mut Command) -> Process {
    let mut job = Process::spawn(command);
    job.expect_line("ready");
    job
}

/// Lets the job go on until it prints `step`.
#[track_caller]
fn advance(job: &mut Process, step: &str) {
    job.send_line("");
    job.expect_line(step);
}

/// Traces one step of a job, and checks its claims.
#[track_caller]
fn trace_exactly(scratch: &Scratch, command: &mut Command, mode: Mode) -> Folded {
    let mut job = start(command);
    let trace = scratch.attach_with(&job, EXACT, mode);
    advance(&mut job, "done");
    check_claims(&trace.stop(), job)
}

/// Ends the job, which must be well, and compares each `holds FUNCTION BYTES` that it printed.
#[track_caller]
fn check_claims(recording: &Recording, job: Process) -> Folded {
    check_printed_claims(recording, &job.wait().success())
}

#[track_caller]
fn check_printed_claims(recording: &Recording, printed: &str) -> Folded {
    let folded = recording.folded(&[]);
    let claims = printed.lines().filter_map(|line| line.strip_prefix("holds ")?.split_once(' '));
    let claims: Vec<(&str, i64)> = claims.map(|(at, bytes)| (at, bytes.parse().unwrap())).collect();
    assert!(!claims.is_empty());
    let seen = claims.iter().map(|&(at, held)| (at, held, folded.bytes(&[at])));
    let wrong: Vec<_> = seen.filter(|(_, held, seen)| held != seen).collect();
    assert!(wrong.is_empty(), "(function, held, seen): {wrong:?}\n{}", folded.0);
    let report = recording.report();
    assert_eq!(report["complete"], true, "{:#}", report["tracing"]);
    folded
}

/// How many bytes of the process's code differ from its files.
fn patched_bytes(pid: u32) -> usize {
    let process = procfs::process::Process::new(pid as i32).unwrap();
    let memory = process.mem().unwrap();
    let is_code = |map: &procfs::process::MemoryMap| {
        map.perms.contains(MMPermissions::EXECUTE) && map.inode != 0
    };
    let differences = |map: procfs::process::MemoryMap| {
        let (start, end) = map.address;
        let file = File::open(format!("/proc/{pid}/map_files/{start:x}-{end:x}")).unwrap();
        let length = (end - start).min(file.metadata().unwrap().len() - map.offset) as usize;
        let (mut loaded, mut stored) = (vec![0; length], vec![0; length]);
        memory.read_exact_at(&mut loaded, start).unwrap();
        file.read_exact_at(&mut stored, map.offset).unwrap();
        loaded.iter().zip(&stored).filter(|(loaded, stored)| loaded != stored).count()
    };
    process.maps().unwrap().into_iter().filter(is_code).map(differences).sum()
}

fn preloading(library: &Path, program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("LD_PRELOAD", library);
    command
}
