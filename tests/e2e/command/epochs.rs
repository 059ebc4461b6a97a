//! Epochs, the moments that can be exported, and the verdict that scripts act on.

use super::*;

#[test]
fn marks_divide_the_trace_and_exports_pick_their_moment() {
    need!(root());
    let scratch = Scratch::new();
    let mut job = obedient_job(&scratch);
    let trace = scratch.attach(&job, &["--heap", "always"]);
    for epoch in 11..=14 {
        trace.mark(&format!("epoch {epoch}"));
        order(&mut job, "step");
    }
    trace.mark("validation");
    order(&mut job, "spike");
    let peak = || trace.recording.folded(&["--peak"]).bytes(&["spike"]);
    wait_until("the spike to be recorded", || (peak() > 0).then_some(()));
    order(&mut job, "drop");
    // A script that started memcreep may know only memcreep's PID.
    output(&mut memcreep(&["mark", &trace.process.pid().to_string()])).success();
    let recording = trace.stop();

    let report = recording.report();
    let labels = report.epoch_labels();
    let marked = ["epoch 11", "epoch 12", "epoch 13", "epoch 14", "validation", "epoch 7"];
    assert!(labels.ends_with(&marked), "{labels:?}");
    let mebibytes = |args: &[&str]| {
        let folded = recording.folded(args);
        ["leak", "replace", "spike"].map(|function| folded.bytes(&["main", function]) / MIB)
    };
    assert_eq!(mebibytes(&["--epoch", "12"]), [2, 96, 0]);
    assert_eq!(mebibytes(&["--diff", "11..14"]), [3, 0, 0]);
    assert_eq!(mebibytes(&["--peak"]), [4, 96, 64]);
    assert_eq!(mebibytes(&[]), [4, 96, 0]);
    assert_eq!(mebibytes(&["--memory", "gpu"]), [0, 0, 0]);

    for (name, start) in [("a.svg", &b"<?xml"[..]), ("a.pb.gz", b"\x1f\x8b"), ("a.json", b"{")] {
        fs::write(scratch.path(name), "an earlier export").unwrap();
        output(recording.command("export", &["-o"]).arg(scratch.path(name))).success();
        assert!(fs::read(scratch.path(name)).unwrap().starts_with(start), "{name}");
    }
}

#[test]
fn a_job_can_mark_its_own_epochs_from_its_first_moment() {
    need!(root());
    let scratch = Scratch::new();
    let job =
        shell(&scratch, r#"$MEMCREEP mark $$ first; sh -c '$MEMCREEP mark $$ "the second"; :'"#);
    let report = scratch.run(&[], &job).finish().report();
    assert!(report.epoch_labels().ends_with(&["first", "the second"]), "{report:#}");
}

#[test]
fn a_steady_leak_ranks_above_a_larger_buffer_and_fails_a_check() {
    need!(root());
    let scratch = Scratch::new();
    let job = leaking_job(&scratch);
    let trace = scratch.start_attaching(job.pid(), &[]);
    trace.wait_for("an alarm", |report| {
        report.epoch_labels().len() > 12 && !report.alarms().is_empty()
    });
    trace.process.signal(Signal::TERM);
    let (printed, recording) = trace.wait();
    assert!(printed.success().contains("steps.c"));
    let report = recording.report();
    let (first, alarms) = (report.first_finding(), report.alarms());
    assert!(first["kind"] == "leak" && first.functions().contains(&"leak"), "{report:#}");
    assert_eq!(alarms.len(), 1, "{report:#}");
    let peak = recording.folded(&["--peak"]);
    assert!(peak.bytes(&["replace"]) >= 96 * MIB, "{peak:?}");
    let check = output(&mut recording.command("report", &["--fail-on-growth"]));
    assert!(check.status.code() == Some(3) && check.stdout.contains("leak"), "{check:?}");
}

#[test]
fn a_timer_makes_epochs_and_a_calm_job_passes_a_check() {
    need!(root());
    let scratch = Scratch::new();
    let job = obedient_job(&scratch);
    let trace = scratch.start_attaching(job.pid(), &["--epoch-every", "0.25s"]);
    let report = trace.wait_for("epochs", |report| report.epoch_labels().len() > 6);
    // A busy machine can make an epoch begin late, but never early.
    for (number, epoch) in report["epochs"].as_array().unwrap().iter().enumerate() {
        assert!(epoch["start_seconds"].as_f64().unwrap() > number as f64 * 0.25 - 0.01, "{epoch}");
    }
    job.wait().success();
    output(&mut trace.finish().command("report", &["--fail-on-growth"])).success();
}
