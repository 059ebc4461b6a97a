//! What the user is told about training jobs.

use super::*;

/// A loop of `training.py`, attached to after its start and traced to its end.
struct Training {
    report: Report,
    text: String,
    /// The allocator's own figures at the end.
    allocated: u64,
    reserved: u64,
}

fn train(name: &str) -> Option<Training> {
    let (machine, python) = Machine::with_torch()?;
    let (mut job, trace) =
        machine.attach(machine.command(python).arg(source("jobs/training.py")).arg(name), &[]);
    let totals = job.expect_line("totals");
    let totals: Vec<u64> = totals.split(' ').filter_map(|word| word.parse().ok()).collect();
    let recording = trace.stop();
    let (report, text) = (recording.report(), recording.text());
    eprintln!("{text}");
    Some(Training { report, text, allocated: totals[0], reserved: totals[1] })
}

/// The number of the line of `training.py` that ends with this comment.
fn line(comment: &str) -> usize {
    let script = std::fs::read_to_string(source("jobs/training.py")).unwrap();
    script.lines().position(|line| line.ends_with(&format!("# {comment}"))).unwrap() + 1
}

#[track_caller]
fn assert_blames(holder: &Value, comment: &str) {
    let frame = &holder["blamed_frame"];
    assert!(frame["file"].as_str().is_some_and(|file| file.ends_with("training.py")), "{holder:#}");
    assert_eq!(frame["line"], line(comment), "{holder:#}");
}

#[track_caller]
fn assert_no_leak(report: &Report) {
    assert!(
        report.findings().iter().all(|finding| finding["kind"] != "leak"),
        "{:#}",
        report["findings"]
    );
}

#[test]
fn a_tensor_leak_is_found_while_the_pool_does_not_move() {
    let Training { report, allocated, reserved, .. } = need!(train("leak"));
    let first = report.first_finding();
    assert_eq!([&first["kind"], &first["memory"]], ["leak", "gpu"], "{:#}", *first);
    assert_eq!(first["device"], 1);
    assert_blames(&first, "leak");
    let error = first.number("bytes_per_epoch") / (30 * MIB) as f64 - 1.0;
    assert!(error.abs() < 0.15, "{:#}", *first);
    assert_eq!(report.alarms().len(), 1, "{:#}", report["findings"]);
    let gpu = only(&report["gpu_use"]);
    assert_eq!([&gpu["allocated_bytes"], &gpu["reserved_bytes"]], [allocated, reserved], "{gpu:#}");
    assert_eq!(gpu["nvml_bytes"], reserved + CONTEXT, "{gpu:#}");
}

#[test]
fn variable_batches_are_no_leak_and_the_one_that_is_too_long_is_named() {
    let Training { report, text, allocated, reserved } = need!(train("variable_batches"));
    assert_no_leak(&report);
    let first = report.first_finding();
    assert!(first["kind"] == "plateau" || first["kind"] == "pool", "{:#}", *first);
    // The allocator got over several failures on the way, by emptying its cache.
    let failure = only(&report["gpu_failures"]);
    assert_eq!(failure["requested_bytes"], 6400 * MIB);
    assert_eq!(failure["device"], 1);
    assert_blames(&failure["asked_by"], "attention");
    assert_eq!([&failure["allocated_bytes"], &failure["reserved_bytes"]], [allocated, reserved]);
    assert_eq!(failure["free_bytes"], CAPACITY - STRANGER - CONTEXT - reserved);
    assert_blames(&failure["holders"][0], "layers");
    assert_eq!(failure["holders"][0]["bytes"], 4 * 640 * MIB);
    // The weights are older than the trace.
    assert_eq!(failure["holders"][1]["bytes"], 400 * MIB);
    assert_eq!(failure["holders"][1]["blamed_frame"]["origin"], "marker");
    assert_eq!(only(&report["gpu_use"])["reserved_bytes"], reserved);
    let place = format!("training.py:{}", line("attention"));
    assert!(text.contains(&place) && text.contains("6.2 GiB"), "{text}");
}

#[test]
fn a_pool_far_larger_than_its_use_is_blamed_on_the_peak() {
    let Training { report, .. } = need!(train("spike"));
    assert_no_leak(&report);
    let first = report.first_finding();
    assert_eq!(first["kind"], "pool", "{:#}", *first);
    assert_blames(&first, "spike");
    assert!(report.alarms().is_empty(), "{:#}", report["findings"]);
    // The context is from before the trace, so only the tensors in a segment tell its device.
    let gpu = only(&report["gpu_use"]);
    assert_eq!(gpu["device"], 1, "{gpu:#}");
    assert_eq!(gpu["context_and_earlier_bytes"], CONTEXT + 400 * MIB, "{gpu:#}");
}

#[test]
fn a_queue_that_replaces_blocks_from_before_the_trace_is_no_leak() {
    let Training { report, .. } = need!(train("queues"));
    assert!(report.findings().is_empty(), "{:#}", report["findings"]);
}

#[test]
fn a_jump_at_validation_in_a_job_that_has_only_the_driver_is_a_step() {
    let machine = need!(Machine::new());
    let report =
        machine.scratch.run(&[], &machine.job("validation_jump.c", DRIVER)).finish().report();
    let first = report.first_finding();
    assert_eq!([&first["kind"], &first["memory"]], ["step", "gpu"], "{:#}", *first);
    assert!(first.functions().contains(&"run_validation"), "{:#}", *first);
    assert!(first["evidence"].as_str().unwrap().contains("epoch 7"), "{:#}", *first);
    assert!(report.alarms().is_empty(), "{:#}", report["findings"]);
}
