//! The job's whole tree of processes.

use std::{
    fs,
    time::{Duration, Instant},
};

use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};

use crate::support::*;

/// What each child of `family.py` keeps, give or take a header.
const SIZE: i64 = 8 << 20;
const WAYS: usize = 6;

struct Child {
    name: String,
    pid: u32,
    parent: u32,
}

impl Child {
    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid as i32).unwrap(), signal).unwrap();
    }
}

fn family() -> Option<Process> {
    root()?;
    let mut job = Process::spawn(Command::new(system_python()?).arg(job_file("tree/family.py")));
    job.expect_line("ready");
    Some(job)
}

fn start_children(job: &mut Process, command: &str, count: usize) -> Vec<Child> {
    job.send_line(command);
    let read = |_| match job.expect_line("child ").split(' ').collect::<Vec<_>>()[..] {
        [_, name, pid, parent] => {
            Child { name: name.into(), pid: pid.parse().unwrap(), parent: parent.parse().unwrap() }
        }
        ref other => panic!("{other:?}"),
    };
    (0..count).map(read).collect()
}

/// Children from before and after attaching, each with a block, and their parent with one from
/// before the later ones were forked.
fn trace_children(scratch: &Scratch, job: &mut Process, options: &[&str]) -> (Trace, Vec<Child>) {
    let mut children = start_children(job, "children early", WAYS);
    let trace = scratch.attach(job, &[&["--heap", "always"], options].concat());
    job.send_line("keep inherited 200000000");
    children.extend(start_children(job, "children late", WAYS));
    trace.mark("started");
    for child in &children {
        child.signal(Signal::USR1);
        job.expect_line(&format!("kept {}", child.name));
    }
    (trace, children)
}

fn process(report: &Report, pid: u32) -> &Value {
    let mut found = report.processes().iter().filter(|process| process["pid"] == pid);
    let first = found.next().unwrap_or_else(|| panic!("no process {pid} in {report:#}"));
    assert_eq!(found.next(), None, "{first}");
    first
}

#[test]
fn every_descendant_is_traced_and_no_byte_is_counted_twice() {
    let (mut job, scratch) = (need!(family()), Scratch::new());
    let (trace, children) = trace_children(&scratch, &mut job, &[]);
    trace.mark("one is killed");
    let killed = children.iter().find(|child| child.name == "late_fork").unwrap();
    killed.signal(Signal::KILL);
    trace.wait_for("the exit", |report| {
        let is_gone =
            |process: &Value| process["pid"] == killed.pid && !process["ending"].is_null();
        report.processes().iter().any(is_gone)
    });
    trace.mark("after");
    let recording = trace.stop();
    let (report, last) = (recording.report(), recording.folded(&[]));
    let epoch = report.epoch_labels().iter().position(|label| *label == "started").unwrap();
    let before = recording.folded(&["--epoch", &epoch.to_string()]);
    for Child { name, pid, parent } in &children {
        let blocks = |folded: &Folded| folded.bytes(&["child", name]) / SIZE;
        assert_eq!((blocks(&before), blocks(&last)), (1, (*pid != killed.pid).into()), "{name}");
        let rank = [("_vfork", 3), ("_exec", 5)].into_iter().find(|(way, _)| name.ends_with(way));
        let listed = process(&report, *pid);
        assert_eq!(listed["parent"], *parent, "{name}");
        assert_eq!(listed["rank"], json!(rank.map(|(_, rank)| rank)), "{name}");
    }
    assert_eq!(process(&report, killed.pid)["ending"]["signal"], 9);
    assert_eq!(last.bytes(&["inherited"]) / 1_000_000, 200);
    let alone = process(&report, job.pid())["bytes"].as_i64().unwrap();
    let others = report["host"]["peak_bytes"].as_i64().unwrap() - alone;
    assert!(alone > 200_000_000 && others < 40 * SIZE, "{alone} and {others}");
    assert_eq!(report["complete"], true);
}

#[test]
fn the_job_s_total_is_the_sum_of_the_kernel_s_proportional_sizes() {
    let (mut job, scratch) = (need!(family()), Scratch::new());
    let workers = start_children(&mut job, "overlap", 3);
    job.send_line("keep last");
    job.expect_line("kept last");
    let report = scratch.attach(&job, &["--heap", "off"]).stop().report();
    let proportional = |pid: u32| {
        let rollup = procfs::process::Process::new(pid as i32).unwrap().smaps_rollup().unwrap();
        let sizes = &rollup.memory_map_rollup.0[0].extension.map;
        sizes["Pss_Anon"] + sizes["Pss_Shmem"]
    };
    let pids = workers.iter().map(|worker| worker.pid).chain([job.pid()]);
    let (expected, found) =
        (pids.map(proportional).sum(), report["host"]["bytes"].as_u64().unwrap());
    assert!(found.abs_diff(expected) < 2 << 20, "{found} and {expected}");
}

#[test]
fn the_job_s_total_holds_still_while_workers_come_and_go() {
    let (mut job, scratch) = (need!(family()), Scratch::new());
    job.send_line("keep model 100000000");
    job.send_line("epochs");
    job.expect_line("loaded");
    let trace = scratch.attach(&job, &["--heap", "off"]);
    job.send_line("");
    let report = trace.wait_for("many workers", |report| {
        report.processes().len() > 60 && report["seconds"].as_f64() > Some(4.0)
    });
    let history = report["host"]["history"].as_array().unwrap().iter();
    let megabytes = Vec::from_iter(history.map(|it| it["bytes"].as_i64().unwrap() / 1_000_000));
    let is_right = |megabytes: &i64| (150..170).contains(megabytes);
    assert!(!megabytes.is_empty() && megabytes.iter().all(is_right), "{megabytes:?}");
}

#[test]
fn no_follow_leaves_the_children_alone() {
    let (mut job, scratch) = (need!(family()), Scratch::new());
    let recording = trace_children(&scratch, &mut job, &["--no-follow"]).0.stop();
    let (report, folded) = (recording.report(), recording.folded(&[]));
    assert_eq!(report.processes().len(), 1, "{report:#}");
    assert_eq!((folded.bytes(&["inherited"]) / 1_000_000, folded.bytes(&["child"])), (200, 0));
}

#[test]
fn sixty_four_processes_attach_and_detach_within_ten_seconds() {
    let (mut job, scratch) = (need!(family()), Scratch::new());
    let start = Instant::now();
    scratch.attach(&job, &[]).stop();
    // A machine on which a single process takes seconds is emulated or overloaded.
    let limit = Duration::from_secs(10).max(4 * start.elapsed());
    let children = start_children(&mut job, "crowd 63", 63);
    let start = Instant::now();
    let trace = scratch.attach(&job, &["--heap", "always"]);
    let attaching = start.elapsed();
    children.iter().for_each(|child| child.signal(Signal::USR1));
    children.iter().for_each(|_| drop(job.expect_line("kept")));
    let start = Instant::now();
    let recording = trace.stop();
    let detaching = start.elapsed();
    eprintln!("attached in {attaching:?}, detached in {detaching:?}");
    assert!(attaching.max(detaching) < limit);
    assert_eq!(recording.folded(&[]).bytes(&["child", "malloc"]) / SIZE, 63);
}

#[test]
fn short_lived_workers_leave_nothing_behind_in_memcreep() {
    let (mut job, scratch) = (need!(family()), Scratch::new());
    let trace = scratch.attach(&job, &["--heap", "always"]);
    let memcreep = procfs::process::Process::new(trace.process.pid() as i32).unwrap();
    // Each link is a descriptor. Libraries stay open, and the first workers bring in new ones.
    let held = || {
        let files = fs::read_dir(format!("/proc/{}/fd", memcreep.pid)).unwrap().flatten();
        let targets = files.filter_map(|file| fs::read_link(file.path()).ok());
        let others = targets.filter(|target| !target.is_file()).count();
        (others, memcreep.status().unwrap().threads)
    };
    let idle = held();
    let mut churn = |command| {
        job.send_line(command);
        job.expect_line("churned");
        trace.mark("churned");
        let is_idle = |(files, threads)| files <= idle.0 && threads <= idle.1;
        wait_until("the workers to be let go", || is_idle(held()).then_some(()));
        (memcreep.fd_count().unwrap(), memcreep.status().unwrap().rssanon.unwrap())
    };
    let (before, after) = (churn("churn 100"), churn("churn 500"));
    eprintln!("descriptors and KiB: {before:?}, then {after:?}");
    assert!(after.0 <= before.0 + 2 && after.1 < before.1 + 8192);
    let report = trace.stop().report();
    let running = report.processes().iter().filter(|process| process["ending"].is_null());
    assert_eq!(running.count(), 1);
}

/// The number of the line that ends with `comment`.
fn line_of(script: &str, comment: &str) -> usize {
    let text = fs::read_to_string(job_file(script)).unwrap();
    1 + text.lines().position(|line| line.ends_with(comment)).unwrap()
}

#[track_caller]
fn assert_only_leak(report: &Report, script: &str, pid: u32) {
    let [leak] = report.alarms()[..] else { panic!("not one alarm in {report:#}") };
    let blamed = &leak["blamed_frame"];
    assert_eq!((&leak["kind"], &leak["pids"]), (&json!("leak"), &json!([pid])), "{:#}", leak.0);
    assert_eq!(blamed["line"], line_of(script, "# the leak"), "{blamed}");
    assert!(blamed["source"].as_str().unwrap().ends_with("# the leak"), "{blamed}");
    // Both jobs leak 4 MiB an epoch.
    let rate = leak.number("bytes_per_epoch") / f64::from(4 << 20);
    assert!((0.8..1.2).contains(&rate), "{:#}", leak.0);
}

fn last_number(line: String) -> u32 {
    line.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_leak_in_one_of_four_data_loader_workers_is_pinned_to_it() {
    need!(root());
    let (script, scratch) = ("tree/loader.py", Scratch::new());
    let mut job = Process::spawn(Command::new(need!(torch())).arg(job_file(script)));
    job.expect_line("ready");
    let trace = scratch.attach(&job, &[]);
    job.send_line("");
    let leaker = last_number(job.expect_line("leaker"));
    let report = trace.stop().report();
    assert_only_leak(&report, script, leaker);
    let cache = line_of(script, "# the cache");
    let mut lines = report.lines();
    lines.retain(|line| line["blamed_frame"]["line"] == cache);
    assert_eq!(lines.len(), 1, "thirty-two workers' caches are one line: {report:#}");
}

#[test]
fn a_leak_in_one_rank_of_torchrun_is_pinned_to_it() {
    need!(root());
    let (script, scratch) = ("tree/ranks.py", Scratch::new());
    let mut torchrun = Command::new(need!(torch()));
    torchrun.args(["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]);
    torchrun.args(["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]).arg(job_file(script));
    let mut job = Process::spawn(torchrun.env("GLOO_SOCKET_IFNAME", "lo"));
    let leaker = last_number(job.expect_line("rank 1 is"));
    job.expect_line("ready");
    let trace = scratch.attach(&job, &[]);
    job.send_line("");
    job.expect_line("done");
    let report = trace.stop().report();
    job.wait().success();
    assert_only_leak(&report, script, leaker);
    assert_eq!(process(&report, leaker)["rank"], 1);
    let epochs = Vec::from_iter((0..16).map(|number| format!("epoch {number}")));
    assert_eq!(report.epoch_labels()[2..], epochs);
}
