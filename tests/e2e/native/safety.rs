//! Probes go into the job alone, and do not outlast memcreep.

use super::*;

fn leaves_nothing_behind(mode: Mode) {
    need!(root());
    let scratch = Scratch::new();
    let mut job = start(&mut Command::new(scratch.compile("busy_threads.c", "")));
    for signal in [Signal::INT, Signal::KILL] {
        let trace = scratch.attach_with(&job, &["--heap", "always"], mode);
        advance(&mut job, "done");
        assert!(patched_bytes(job.pid()) > 0);
        trace.process.signal(signal);
        trace.wait();
        // The kernel finishes closing a killed process's links in the background.
        wait_until("the probes to go", || (patched_bytes(job.pid()) == 0).then_some(()));
        advance(&mut job, "done");
    }
    job.wait().success();
}

#[test]
fn quitting_or_killing_memcreep_leaves_no_probe() {
    leaves_nothing_behind(USUAL);
}

#[test]
fn quitting_or_killing_memcreep_leaves_no_classic_probe() {
    leaves_nothing_behind(CLASSIC);
}

#[test]
fn quitting_or_killing_memcreep_leaves_no_probe_on_a_ret() {
    leaves_nothing_behind(NO_RETURN_PROBES);
}

#[test]
fn processes_outside_the_job_are_never_probed() {
    need!(root());
    let scratch = Scratch::new();
    let program = scratch.compile("lifecycle.c", "");
    let start = || start(Command::new(&program).arg("plain"));
    for mode in [USUAL, CLASSIC] {
        let (mut job, before) = (start(), start());
        let trace = scratch.attach_with(&job, EXACT, mode);
        let mut bystanders = [before, start()];
        for process in bystanders.iter_mut().chain([&mut job]) {
            advance(process, "changed");
            advance(process, "done");
        }
        assert!(patched_bytes(job.pid()) > 0);
        assert_eq!(bystanders.each_ref().map(|process| patched_bytes(process.pid())), [0, 0]);
        let recording = trace.stop();
        assert_eq!(recording.report()["processes"].as_array().unwrap().len(), 1);
        check_claims(&recording, job);
    }
}

/// Returns the child's PID, once memcreep has heard of it.
fn fork_under_trace(scratch: &Scratch, options: &[&str]) -> (Process, Trace, u32) {
    let mut job = start(Command::new(scratch.compile("lifecycle.c", "")).arg("fork"));
    let trace = scratch.attach(&job, &[EXACT, options].concat());
    job.send_line("");
    let child = job.expect_line("child ")["child ".len()..].parse().unwrap();
    job.expect_line("changed");
    trace.mark("forked");
    (job, trace, child)
}

#[test]
fn a_forked_child_is_counted_and_then_left_clean() {
    need!(root());
    let scratch = Scratch::new();
    let (mut job, trace, child) = fork_under_trace(&scratch, &[]);
    advance(&mut job, "done");
    let recording = trace.stop();
    assert_eq!(patched_bytes(child), 0);
    check_claims(&recording, job);
}

#[test]
fn a_child_that_is_not_followed_loses_the_breakpoints_it_was_born_with() {
    need!(root());
    let scratch = Scratch::new();
    let (mut job, trace, child) = fork_under_trace(&scratch, &["--no-follow"]);
    advance(&mut job, "done");
    wait_until("the child to be clean", || (patched_bytes(child) == 0).then_some(()));
    assert!(patched_bytes(job.pid()) > 0);
    assert_eq!(trace.stop().folded(&[]).bytes(&["allocate"]), 0);
}

#[test]
fn neither_tracefs_nor_locked_memory_is_needed() {
    need!(root());
    let scratch = Scratch::new();
    let script = "ulimit -l 0 && mount -t tmpfs none /sys/kernel/tracing &&
                  mount -t tmpfs none /sys/kernel/debug && exec \"$0\" doctor";
    let mut doctor = Command::new("unshare");
    doctor.args(["--mount", "sh", "-c", script]).arg(memcreep_path());
    let said = output(doctor.current_dir(scratch.folder())).success();
    assert!(said.contains("ok   probes"), "{said}");
}

#[test]
fn a_stopped_job_can_be_attached_to_and_stays_stopped() {
    need!(root());
    let scratch = Scratch::new();
    let mut job = start(Command::new(scratch.compile("lifecycle.c", "")).arg("plain"));
    let process = procfs::process::Process::new(job.pid() as i32).unwrap();
    let is_stopped = || process.stat().unwrap().state == 'T';
    job.signal(Signal::STOP);
    wait_until("the job to stop", || is_stopped().then_some(()));
    let trace = scratch.attach(&job, EXACT);
    assert!(is_stopped());
    job.signal(Signal::CONT);
    advance(&mut job, "changed");
    advance(&mut job, "done");
    check_claims(&trace.stop(), job);
}
