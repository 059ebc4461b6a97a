//! A recording of format version 1, which every later memcreep must open.
//!
//! It is five seconds of `tests/jobs/steps.c`, built with `-static`, under
//! `memcreep run --heap always --limit 256MiB -- ./steps alone`. Never record it again.

use std::fs;

use crate::support::*;

#[test]
fn a_recording_of_version_1_opens_whole_and_gives_its_finding() {
    let recording = Recording { path: repository().join("tests/fixtures/version-1.mcr") };
    assert!(fs::read(&recording.path).unwrap().starts_with(b"\x89memcreep\n\x01\0"));
    let report = recording.report();
    assert!(report["complete"] == true && report["status"] == "detached", "{report:#}");
    assert_eq!(report.epoch_labels()[..3], ["start", "epoch 0", "epoch 1"]);
    assert_eq!(report["host"]["limit_bytes"], 256 << 20);
    let [leak] = report.findings()[..] else { panic!("{report:#}") };
    assert!(leak["kind"] == "leak" && leak["alarm"] == true, "{report:#}");
    assert!(leak.functions().ends_with(&["main", "leak", "malloc"]), "{report:#}");
    assert_eq!(leak["blamed_frame"]["line"], 15);
    assert!((leak.number("bytes_per_epoch") / f64::from(2 << 20) - 1.0).abs() < 0.05);
    assert_eq!(recording.folded(&["--diff", "2..7"]).bytes(&["leak"]), 10 << 20);
}
