//! Many recordings of one job.

use memcreep::model::{Ending, Event, ProcessId};
use serde_json::{Value, json};

use super::terminal::Terminal;
use super::*;

fn on(verb: &str, recordings: &[Recording], args: &[&str]) -> Command {
    let mut command = memcreep(&[verb]);
    command.args(recordings.iter().map(|recording| &recording.path)).args(args);
    command
}

fn report(recordings: &[Recording]) -> Report {
    Report::parse(&output(&mut on("report", recordings, &["--json"])).success())
}

fn leaked(recordings: &[Recording], args: &[&str]) -> Vec<i64> {
    let folded = Folded(output(&mut on("export", recordings, args)).success());
    folded.stacks(&["keep"]).iter().map(|(_, bytes)| bytes / MIB).collect()
}

fn record_all(scratch: &Scratch, nodes: impl IntoIterator<Item = MadeUp>) -> Vec<Recording> {
    nodes.into_iter().map(|node| node.record(scratch.folder())).collect()
}

fn fields(list: &Value, names: &[&str]) -> Value {
    let pick = |item: &Value| Value::from_iter(names.iter().map(|name| item[name].clone()));
    list.as_array().unwrap().iter().map(pick).collect()
}

#[test]
fn the_one_rank_that_leaks_is_named_among_256_recordings() {
    let scratch = Scratch::new();
    let node = |number| MadeUp::node(number, &[0, if number == 200 { 8 } else { 0 }]);
    let recordings = record_all(&scratch, (0..256).map(node));
    let report = report(&recordings);
    assert_eq!(fields(&report["outliers"], &["host", "rank"]), json!([["node200", 401]]));
    let places = fields(&report.first_finding()["by_node"], &["host", "pids", "ranks"]);
    assert_eq!((places, report.findings().len()), (json!([["node200", [102], [401]]]), 1));
    assert_eq!(report["nodes"][200]["ranks"], json!([400, 401]));
    assert_eq!(report.processes().len(), 256 * 3);
    assert_eq!(leaked(&recordings, &["--epoch", "9"]), [80]);
    let text = output(&mut on("report", &recordings, &["--fail-on-growth"]));
    assert_eq!(text.status.code(), Some(3));
    assert!(text.stdout.contains("rank 401 on node200: +8.0 MiB"), "{}", text.stdout);
}

#[test]
fn ranks_that_leak_alike_are_summed_and_the_node_with_least_room_sets_the_forecast() {
    let scratch = Scratch::new();
    let tight = MadeUp { limit: 2 << 30, ..MadeUp::node(1, &[8, 8]) };
    let mut recordings = record_all(&scratch, [MadeUp::node(0, &[8, 10]), tight]);
    recordings.push(Recording { path: recordings[0].path.clone() });
    let (report, tight) = (report(&recordings), recordings[1].report());
    assert_eq!((&report["outliers"], &report["notes"]), (&json!([]), &json!([])));
    assert_eq!(report.first_finding()["live_bytes"], 24 * 34 * MIB);
    assert_eq!(
        fields(&report.first_finding()["by_node"], &["host"]),
        json!([["node1"], ["node0"]])
    );
    assert_eq!(report["host"]["forecast"], tight["host"]["forecast"]);
    assert_eq!(report["host"]["limit_bytes"], Value::Null);
    assert_eq!(fields(&report["nodes"], &["limit_bytes"]), json!([[64_u64 << 30], [2_u64 << 30]]));
    assert_eq!(report["host"]["peak_bytes"], (4 * 500 + 24 * 34) * MIB);
    let changes = report["books"]["by_epoch"].as_array().unwrap().iter();
    let change: i64 = changes.map(|epoch| epoch["change_bytes"].as_i64().unwrap()).sum();
    assert_eq!(report["books"]["total"]["change_bytes"], change);
    assert_eq!(leaked(&recordings, &[]), [24 * 34]);
}

#[test]
fn a_rank_that_leaks_far_faster_stands_out_but_not_one_that_is_just_over_the_line() {
    let outliers = |leaks: [&[u64]; 3], epochs| {
        let scratch = Scratch::new();
        let node = |(number, leaks)| MadeUp { epochs: 0..epochs, ..MadeUp::node(number, leaks) };
        report(&record_all(&scratch, (0..).zip(leaks).map(node)))["outliers"].clone()
    };
    let found = outliers([&[2, 2], &[2, 20], &[2, 3]], 24);
    assert_eq!(fields(&found, &["rank", "median_bytes_per_epoch"]), json!([[3, 2 * MIB]]));

    // Slow epochs put these rates on either side of the least that gets a verdict.
    let scratch = Scratch::new();
    let slow = |(number, leak)| MadeUp { epoch_seconds: 60_000, ..MadeUp::node(number, &[leak]) };
    let report = report(&record_all(&scratch, (0..).zip([3, 5, 3]).map(slow)));
    assert_eq!(fields(&report.first_finding()["by_node"], &["host"]), json!([["node1"]]));
    assert_eq!(report["outliers"], json!([]));
}

#[test]
fn gpus_and_kills_keep_their_hosts() {
    let scratch = Scratch::new();
    let node = |number, leak| MadeUp { on_gpu: true, ..MadeUp::node(number, &[0, leak]) };
    let mut events = Vec::from_iter(node(2, 0).events());
    let kill = Event::Exit { at: 0, process: ProcessId(1), ending: Ending::OutOfMemory };
    events.insert(events.len() - 1, kill);
    let mut recordings = record_all(&scratch, [node(0, 0), node(1, 64)]);
    recordings.push(record(&scratch.new_recording(), events));
    let report = report(&recordings);
    assert!(report["headline"].as_str().unwrap().starts_with("The kernel killed PID 101 on node2"));
    assert_eq!(fields(&report["outliers"], &["rank", "memory"]), json!([[3, "gpu"]]));
    let gpus = fields(&report["gpus"], &["host", "index"]);
    assert_eq!((&gpus[0], gpus.as_array().unwrap().len()), (&json!(["node1", 1]), 6));
    let (merged, alone) = (&report["gpus"][0]["job"]["forecast"], recordings[1].report());
    assert!(merged.is_object() && *merged == alone["gpus"][1]["job"]["forecast"], "{merged}");
    assert_eq!(leaked(&recordings, &["--memory", "gpu"]), [24 * 64]);
}

#[test]
fn recordings_line_up_by_epoch_or_else_by_the_clock() {
    let scratch = Scratch::new();
    let late_and_slow = MadeUp { epochs: 6..24, epoch_seconds: 25, ..MadeUp::node(0, &[4]) };
    let silent = MadeUp { epochs: 3..24, prints_epochs: false, ..MadeUp::node(2, &[16]) };
    let recordings = record_all(&scratch, [late_and_slow, MadeUp::node(1, &[8]), silent]);
    let report = report(&recordings);
    assert_eq!(report.epoch_labels(), recordings[1].report().epoch_labels());
    assert_eq!(
        fields(&report["nodes"], &["lined_up_by"]),
        json!([["epochs"], ["epochs"], ["clock"]])
    );
    assert!(report["notes"][0].as_str().unwrap().contains("node2.mcr: No epoch"), "{report:#}");
    let leak = report.first_finding();
    assert!((leak.number("bytes_per_epoch") / MIB as f64 - 28.0).abs() < 1.0, "{:#}", *leak);
    for (epoch, expected) in [(2, 3 * 8), (11, 6 * 4 + 12 * 8 + 9 * 16)] {
        assert_eq!(leaked(&recordings, &["--epoch", &epoch.to_string()]), [expected]);
        assert_eq!(leak["live_bytes_by_epoch"][1 + epoch], expected * MIB);
    }
    assert_eq!(leaked(&recordings, &["--diff", "9..10"]), [28]);
}

#[test]
fn the_screen_follows_two_real_recordings_as_they_grow() {
    need!(root());
    let scratch = Scratch::new();
    let program = scratch.compile("steps.c", "");
    let jobs = [("0", None), ("1", Some("alone"))]
        .map(|(rank, alone)| start(Command::new(&program).env("RANK", rank).args(alone)));
    let traces = jobs.each_ref().map(|job| scratch.attach(job, &["--heap", "always"]));
    let recordings =
        traces.each_ref().map(|trace| Recording { path: trace.recording.path.clone() });
    let mut terminal = Terminal::open(on("view", &recordings, &[]).current_dir(scratch.folder()));
    terminal.resize(200, 50);
    terminal.expect("Unlike the others, rank 1 on");
    terminal.press("e");
    terminal.expect("Wrote");
    terminal.press("q");
    assert_eq!(terminal.finish(), 0);
    assert!(fs::read_to_string(scratch.path("trace-0.svg")).unwrap().contains("<title>leak ("));
}
