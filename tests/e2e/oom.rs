//! A job that the kernel really kills for want of memory.

use std::path::Path;
use std::{env, fs};

use crate::support::*;

const LIMIT: u64 = 160 << 20;

#[test]
#[ignore = "it changes cgroups and provokes the OOM killer, so only `cargo xtask vm-test` runs it"]
fn the_recording_names_the_leak_and_the_kill() {
    assert!(env::var_os("MEMCREEP_TEST_VM").is_some(), "this is not a disposable machine");
    let group = Path::new("/sys/fs/cgroup/job");
    fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory").unwrap();
    fs::create_dir(group).unwrap();
    fs::write(group.join("memory.max"), LIMIT.to_string()).unwrap();

    let scratch = Scratch::new();
    let mut job = Process::spawn(&mut Command::new(scratch.compile("endless_leak.c", "")));
    job.expect_line("ready");
    fs::write(group.join("cgroup.procs"), job.pid().to_string()).unwrap();
    let trace = scratch.attach(&job, &["--epoch-pattern", r"^epoch (\d+)"]);
    job.send_line("go");
    let recording = trace.finish();

    let events = fs::read_to_string(group.join("memory.events")).unwrap();
    assert!(events.lines().any(|line| line == "oom_kill 1"), "{events}");
    let report = recording.report();
    assert_eq!(report["ending"]["kind"], "out-of-memory", "{report:#}");
    assert_eq!(report["host"]["limit_source"], "cgroup");
    let limit = report["host"]["limit_bytes"].as_u64().unwrap();
    assert!((LIMIT * 9 / 10..=LIMIT).contains(&limit), "{limit}");
    let finding = report.first_finding();
    assert_eq!(finding["kind"], "leak", "{report:#}");
    assert_eq!(finding.frame_in("endless_leak.c")["function"], "keep_batch");
    assert!(finding.number("live_bytes") > LIMIT as f64 * 0.75, "{report:#}");
    let text = recording.text();
    assert!(text.contains("out of memory") && text.contains("keep_batch"), "{text}");
}
