//! Live bytes are exact, or the report says that they are not.

use super::*;

fn entry_points(mode: Mode) {
    need!(root());
    let scratch = Scratch::new();
    let program = scratch.compile("entry_points.c", "-O2");
    let folded = trace_exactly(&scratch, &mut Command::new(program), mode);
    // A nested call would show as the inner function, or with the outer one's trampoline.
    for (function, entry) in [
        ("by_realloc_of_null", "realloc"),
        ("by_reallocarray_of_null", "reallocarray"),
        ("by_posix_memalign_16", "posix_memalign"),
    ] {
        assert_eq!(folded.bytes(&["main", function, entry]), folded.bytes(&[function]));
        assert_eq!(folded.bytes(&[function, "malloc"]), 0, "{}", folded.0);
    }
}

#[test]
fn every_entry_point_is_exact() {
    entry_points(USUAL);
}

#[test]
fn every_entry_point_is_exact_with_classic_uprobes() {
    entry_points(CLASSIC);
}

#[test]
fn every_entry_point_is_exact_without_return_probes() {
    entry_points(NO_RETURN_PROBES);
}

#[test]
fn a_job_that_memcreep_starts_is_exact_from_its_first_block() {
    need!(root());
    let scratch = Scratch::new();
    let mut trace = scratch.run(EXACT, &Command::new(scratch.compile("entry_points.c", "-O2")));
    trace.process.expect_line("ready");
    trace.mark("begun");
    advance(&mut trace.process, "done");
    trace.mark("done");
    let (output, recording) = trace.wait();
    check_printed_claims(&recording, &output.success());
    assert_eq!(recording.folded(&["--epoch", "0"]).bytes(&["main", "made_first"]), 999);
}

#[test]
fn threads_that_share_one_cpu_are_exact() {
    need!(root());
    let scratch = Scratch::new();
    let mut command = Command::new(need!(program("taskset")));
    command.args(["-c", &rustix::thread::sched_getcpu().to_string()]);
    trace_exactly(&scratch, command.arg(scratch.compile("entry_points.c", "-O2")), USUAL);
}

#[test]
fn mappings_are_ranges_and_mallocs_own_count_once() {
    need!(root());
    let scratch = Scratch::new();
    trace_exactly(&scratch, &mut Command::new(scratch.compile("mapping_ranges.c", "-O2")), USUAL);
}

#[test]
fn an_overflowing_buffer_is_counted_and_spoils_the_report() {
    need!(root());
    let scratch = Scratch::new();
    let mut job = start(&mut Command::new(scratch.compile("busy_threads.c", "")));
    let trace = scratch.attach(&job, &[EXACT, &["--buffer", "256k"]].concat());
    trace.process.signal(Signal::STOP);
    advance(&mut job, "done");
    trace.process.signal(Signal::CONT);
    let report = trace.stop().report();
    assert_eq!(report["complete"], false);
    let losses = &report["tracing"]["losses"];
    let lost = |what: &str| losses[what].as_u64().unwrap();
    // The job made 16,000 blocks, and the buffer holds fewer than 3,000 records.
    assert!(lost("allocations") > 13_000 && lost("stacks") > 13_000, "{losses:#}");
    assert!(lost("frees") > 0, "{losses:#}");
    job.wait().success();
}
