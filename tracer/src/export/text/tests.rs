use unicode_width::UnicodeWidthStr;

use super::super::fixtures::*;
use super::*;
use crate::model::{Books, Ending, Forecast, Gauge, Rate, Status, TraceInfo, Tracing};

fn report(snapshot: &Snapshot) -> String {
    written(|out| write(snapshot, out))
}

#[test]
fn a_full_report() {
    insta::assert_snapshot!(report(&snapshot()));
}

#[test]
fn a_healthy_job_has_no_empty_sections() {
    let full = snapshot();
    let healthy = Snapshot {
        headline: "No growth in 2 epochs.".into(),
        outlook: Outlook::Healthy,
        status: Status::Ended(Ending::Exited(0)),
        trace: TraceInfo { sample_bytes: full.trace.sample_bytes, ..TraceInfo::default() },
        seconds: full.seconds,
        epochs: full.epochs,
        processes: full.processes[..1].to_vec(),
        host: Gauge { rate: Rate::default(), forecast: None, ..full.host },
        rows: full.rows[1..].to_vec(),
        books: Books { baseline_bytes: full.host.bytes, ..Books::default() },
        tracing: Tracing { heap_share: 1.0, cost: 0.0001, ..Tracing::default() },
        ..Snapshot::default()
    };
    insta::assert_snapshot!(report(&healthy));
}

#[test]
fn a_narrow_terminal_gets_the_same_words_on_shorter_lines() {
    let (wide, narrow) = (report(&snapshot()), written(|out| write_within(80, &snapshot(), out)));
    let evidence =
        |text: &str| text.lines().find(|line| line.contains("Evidence")).unwrap().width();
    assert!(evidence(&narrow) <= 80 && evidence(&wide) > 80, "{narrow}");
    assert_eq!(
        narrow.split_whitespace().collect::<Vec<_>>(),
        Vec::from_iter(wide.split_whitespace())
    );
}

#[test]
fn a_report_of_many_recordings_says_where() {
    insta::assert_snapshot!(report(&merged(snapshot())));
}

#[test]
fn a_damaged_recording_is_called_incomplete() {
    let mut snapshot = Snapshot { headline: "Too early to tell.".into(), ..Snapshot::default() };
    assert_eq!(report(&snapshot), "Too early to tell.\n");
    snapshot.tracing.damaged = true;
    assert!(report(&snapshot).contains("incomplete: part of the recording could not be read."));
}

#[test]
fn only_ten_findings_are_given_in_full() {
    let mut snapshot = snapshot();
    snapshot.rows = vec![snapshot.rows[0].clone(); 35];
    let text = report(&snapshot);
    assert_eq!(text.matches("  Evidence").count(), 10);
    assert_eq!(text.matches("leak (ALARM) at").count(), 30);
    assert!(text.contains("... and 5 more"));
}

#[test]
fn deep_recursion_is_folded_but_the_blamed_frame_is_kept() {
    let mut snapshot = snapshot();
    snapshot.rows[0].stack = stack((0..500).map(|line| user("walk", line)).collect());
    snapshot.rows[0].blamed = Some(100);
    let text = report(&snapshot);
    assert_eq!(text.matches(" walk\n").count(), 19);
    for expected in ["... 99 frames", "> train.py:100 walk", "... 383 frames"] {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn names_stay_text_and_within_the_width() {
    for name in HOSTILE.iter().flat_map(|name| [(*name).to_owned(), name.repeat(150)]) {
        let snapshot = snapshot_naming(&name);
        let text = report(&snapshot);
        assert_inert(&text);
        assert!(text.lines().all(|line| line.width() <= WIDTH), "{text}");
        let line = progress(&snapshot);
        assert_eq!(line, crate::model::units::printable(&line));
    }
    let forged = report(&snapshot_naming("x\nFinding 2: leak"));
    assert_eq!(forged.lines().filter(|line| line.starts_with("Finding ")).count(), 1);
}

#[test]
fn wrapping_loses_nothing() {
    let words = format!("{} {} {}", "word ".repeat(50), "长".repeat(120), "x".repeat(250));
    let mut page = Page::new(WIDTH);
    page.field("", &words);
    assert_eq!(page.text.replace([' ', '\n'], ""), words.replace(' ', ""));
}

#[test]
fn a_forecast_is_a_range() {
    let phrase = |seconds, epochs| phrases::forecast(Forecast { seconds, epochs });
    assert_eq!(phrase((20.0, 40.0), (0.2, 0.4)), "20 s to 40 s (within 1 epoch)");
    assert_eq!(phrase((60.0, 60.0), (3.0, 3.0)), "about 60 s (about 3 epochs)");
    let open_ended = phrase((300.0, f64::INFINITY), (2.5, f64::INFINITY));
    assert_eq!(open_ended, "5 min or more (2 or more epochs)");
    assert_eq!(phrase((20.0, 40.0), (f64::NAN, f64::NAN)), "20 s to 40 s");
}

#[test]
fn progress_is_one_line() {
    assert_eq!(progress(&Snapshot::default()), "[0.0 s]  host 0 B  too early to tell");
    assert_eq!(
        progress(&snapshot()),
        "[7 min]  epoch 2  host 18.0 GiB  +410 MiB/epoch  full in 1 h 33 min to 2 h 10 min  \
         GPU 15.0 GiB  lost 3  leak at train.py:88 log_metrics"
    );
}
