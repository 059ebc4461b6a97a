//! Epochs from what a running job prints.

use memcreep::recording::Reader;

use crate::support::*;

fn trace_styles(scratch: &Scratch, options: &[&str], styles: &[&str]) -> Option<Recording> {
    root()?;
    site_package("tqdm")?;
    let mut job = Process::spawn(Command::new(torch()?).arg(job_file("tree/bars.py")));
    job.expect_line("ready");
    let trace = scratch.attach(&job, options);
    for style in styles {
        job.send_line(style);
        job.expect_line("done");
    }
    Some(trace.stop())
}

#[test]
fn the_usual_lines_begin_one_epoch_each_and_only_the_label_is_kept() {
    let scratch = Scratch::new();
    let styles = ["lightning", "nested", "split", "ranks", "buffered"];
    let recording = need!(trace_styles(&scratch, &[], &styles));
    let report = recording.report();
    let expected = Vec::from_iter((0..=10).map(|number| format!("epoch {number}")));
    assert_eq!(report.epoch_labels()[2..], expected);
    assert!(report["notes"].to_string().contains("PYTHONUNBUFFERED"), "{report:#}");
    let mut reader = Reader::open(&recording.path).unwrap();
    let events = Vec::from_iter(std::iter::from_fn(|| reader.next_event().unwrap()));
    let events = format!("{events:?}");
    assert!(events.contains("epoch 10") && !events.contains("0.4242"));
}

#[test]
fn a_pattern_replaces_the_usual_lines() {
    let scratch = Scratch::new();
    let options = ["--epoch-pattern", r"Round (\d+)"];
    let report = need!(trace_styles(&scratch, &options, &["rounds"])).report();
    assert_eq!(report.epoch_labels()[2..], ["Round 0", "Round 1", "Round 2"]);
}
