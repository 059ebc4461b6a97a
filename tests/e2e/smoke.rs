//! The demo's job and its leak. Every package is checked with this once it is installed.

use crate::support::*;

/// What `log_metrics` keeps in an epoch.
const LEAK: f64 = (20 * (100 << 10)) as f64;

#[test]
fn the_demo_leak_is_found() {
    need!(root());
    let mut python = Command::new(need!(system_python()));
    let mut job = Process::spawn(python.arg(workload("demo.py")).args(["--epoch-seconds", "0.3"]));
    job.expect_line("epoch 0");
    let scratch = Scratch::new();
    let trace = scratch.start_attaching(job.pid(), &["--epoch-pattern", r"^epoch (\d+)"]);
    trace.wait_for("20 epochs", |report| report.epoch_labels().len() > 20);
    let report = trace.stop().report();

    let finding = report.first_finding();
    assert_eq!((&finding["kind"], &finding["alarm"]), (&"leak".into(), &true.into()), "{report:#}");
    assert_eq!(finding.frame_in("demo.py")["function"], "log_metrics");
    assert!((finding.number("bytes_per_epoch") / LEAK - 1.0).abs() < 0.3, "{report:#}");
    assert_eq!(report.alarms().len(), 1, "{report:#}");
    assert!(job.is_running());
}
