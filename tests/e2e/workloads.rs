//! Jobs with known answers, attached to and scored as `tests/workloads/score.py` does it.

use std::{fs, thread};

use crate::support::*;

/// The jobs mostly sleep, so several can run side by side.
const AT_ONCE: usize = 4;

fn score(folder: &str) -> Option<()> {
    root()?;
    let python = torch()?;
    let files = fs::read_dir(workload(folder)).unwrap().map(|entry| entry.unwrap().path());
    let is_case = |name: &str| name.ends_with(".py") && !name.starts_with('_');
    let mut cases: Vec<_> =
        files.filter(|path| is_case(&path.file_name().unwrap().to_string_lossy())).collect();
    cases.sort();
    assert!(cases.len() >= 11, "{cases:?}");
    let score = |case| {
        let mut score = Command::new(&python);
        score.arg(workload("score.py")).arg("--memcreep").arg(memcreep_path()).arg(case);
        output(&mut score).stdout
    };
    let mut results = String::new();
    for batch in cases.chunks(AT_ONCE) {
        thread::scope(|scope| {
            let runs: Vec<_> = batch.iter().map(|case| scope.spawn(move || score(case))).collect();
            results.extend(runs.into_iter().map(|run| run.join().unwrap()));
        });
    }
    assert_eq!(
        results.lines().filter(|line| line.ends_with(": right")).count(),
        cases.len(),
        "{results}"
    );
    Some(())
}

#[test]
fn cases_from_bug_reports_get_the_right_verdicts() {
    need!(score("cases"));
}

#[test]
fn under_run_the_imports_neither_take_the_blame_nor_hide_the_leak() {
    need!(root());
    let mut job = Command::new(need!(torch()));
    job.arg(workload("cases/loss_keeps_graph.py"));
    let scratch = Scratch::new();
    let report = scratch.run(&[], &job).finish().report();
    let leak = report.first_finding();
    assert_eq!(leak["kind"], "leak", "{report:#}");
    assert_eq!(leak["blamed_frame"]["function"], "compute_drift_penalty", "{report:#}");
}

#[test]
fn more_cases_get_the_right_verdicts() {
    need!(score("more"));
}
