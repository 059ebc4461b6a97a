//! The screen, driven through a real pseudo-terminal.

use std::time::{Duration, Instant};

use super::terminal::Terminal;
use super::*;

/// It comes within 2 s on an idle machine; this allows for one that is running other tests.
const FIRST_SCREEN: Duration = Duration::from_secs(40);

fn open(scratch: &Scratch, words: &str) -> Terminal {
    Terminal::open(&shell(scratch, &format!("exec $MEMCREEP {words}")))
}

#[test]
fn a_live_trace_shows_the_leak_and_obeys_its_keys() {
    need!(root());
    let scratch = Scratch::new();
    let job = leaking_job(&scratch);
    let began = Instant::now();
    let mut live = open(&scratch, &format!("attach {} -o live.mcr", job.pid()));
    live.expect("HOST");
    assert!(began.elapsed() < FIRST_SCREEN);
    let mut view = open(&scratch, "view live.mcr");
    let has_alarm = |screen: &str| {
        screen.lines().any(|line| line.contains("! leak") && line.contains("steps.c:"))
    };
    live.wait_for("an alarm", has_alarm);
    view.wait_for("the alarm in the growing file", has_alarm);

    live.press("\r");
    live.expect("main");
    live.press("\r/replace\r");
    live.wait_for("the filter", |screen| screen.contains(" replace") && !has_alarm(screen));
    live.press("\x1b");
    live.wait_for("the filter to clear", has_alarm);
    live.press("5");
    live.wait_for("the flame graph", |screen| screen.contains("replace") && !has_alarm(screen));
    live.press("1e");
    live.expect("Wrote live.svg");
    assert!(fs::read_to_string(scratch.path("live.svg")).unwrap().contains("leak"));
    view.press("[[e");
    view.expect("Wrote live-2.svg");
    view.press("m");
    view.expect("needs a live trace");

    live.resize(200, 50);
    live.wait_for("a larger screen", |screen| {
        screen.lines().nth(49).is_some() && has_alarm(screen)
    });
    live.resize(5, 2);
    live.resize(80, 24);
    live.press("?");
    live.expect("Ctrl-L");
    live.press("q");
    assert_eq!(live.finish(), 0);
    live.expect_printed("memcreep view live.mcr");
    assert!(job.is_running());
    view.press("\x03");
    assert_eq!(view.finish(), 0);
}

#[test]
fn a_key_marks_an_epoch_and_a_signal_restores_the_terminal() {
    need!(root());
    let scratch = Scratch::new();
    let job = obedient_job(&scratch);
    for signal in [Signal::TERM, Signal::HUP] {
        let mut live = open(&scratch, &format!("attach {} -o a.mcr --force", job.pid()));
        live.expect("HOST");
        live.press("m");
        live.expect("epoch 1");
        live.signal(signal);
        assert_eq!(live.finish(), 0);
        let report = Recording { path: scratch.path("a.mcr") }.report();
        assert_eq!(report.epoch_labels(), ["start", "epoch 1"]);
    }
}

#[test]
fn a_jobs_output_neither_wrecks_the_screen_nor_is_lost() {
    need!(root());
    let scratch = Scratch::new();
    let job = "echo chatter; echo worry >&2; cat; touch waiting
               until test -e go; do sleep 0.1; done; echo farewell; exit 4";
    fs::write(scratch.path("job.sh"), job).unwrap();
    let mut live = open(&scratch, "run -o a.mcr -- sh job.sh");
    wait_until("the job to wait", || scratch.path("waiting").exists().then_some(()));
    assert!(!live.expect("HOST").contains("chatter"));
    live.press("q");
    live.expect_printed("chatter\nworry");
    live.expect_printed("the job runs on");
    fs::write(scratch.path("go"), "").unwrap();
    live.expect_printed("farewell");
    assert_eq!(live.finish(), 4);
    assert_eq!(
        fs::read_to_string(scratch.path("a.mcr.log")).unwrap(),
        "chatter\nworry\nfarewell\n"
    );

    // The screen closes by itself when the job ends.
    let mut brief = open(&scratch, "run -- sh job.sh");
    assert_eq!(brief.finish(), 4);
    brief.expect_printed("farewell");
}
