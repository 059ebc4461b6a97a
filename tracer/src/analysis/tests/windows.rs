//! Probes that do not stay on.

use super::story::*;
use crate::{analysis::Moment, model::*};

/// Opens a window of two seconds in every five. Gives the ticks for which it has been open.
fn in_window(story: &mut Story, probes: Probes, tick: u64) -> Option<u64> {
    match tick % 50 {
        0 => story.window(MAIN, probes, true),
        20 => story.window(MAIN, probes, false),
        _ => {}
    }
    Some(tick % 50).filter(|open_for| *open_for < 20)
}

#[test]
fn blocks_whose_frees_may_have_been_missed_make_no_leak() {
    let mut story = Story::new();
    story.epochs(40, |story, tick| {
        if let Some(open_for) = in_window(story, Probes::Heap, tick) {
            story.level(Layer::Heap, "renew", open_for * tick * MIB / 10);
        }
        story.resident(0);
    });
    assert_eq!(story.verdicts(), []);
}

#[test]
fn pages_give_the_rate_and_windows_the_line() {
    let mut story = Story::new();
    story.epochs(40, |story, tick| {
        if let Some(open_for) = in_window(story, Probes::Heap, tick) {
            story.level(Layer::Heap, "keep", open_for * MIB / 2);
            story.level(Layer::Heap, "load", noise(tick / 3, 50) * MIB);
        }
        story.level(HEAP_PAGES, "load", tick * MIB);
        story.resident(tick * MIB);
    });
    let pages = story.analysis.profile(Memory::Host, Moment::Settled).samples;
    let functions = Vec::from_iter(pages[0].stack.iter().map(|frame| &frame.function));
    assert_eq!((pages.len(), functions), (1, vec![&"load".into(), &Frame::FIRST_WRITE.into()]));
    // Half of the pages are slack. The line's rate leaves it out, and the job's does not.
    assert_near(story.only(Kind::Leak, true, "keep").rate.per_epoch, 5 * MIB);
    assert_near(story.analysis.snapshot().host.rate.per_epoch, 10 * MIB);
}

#[test]
fn growth_between_windows_is_blamed_through_page_faults_and_says_so() {
    let mut story = Story::new();
    story.epochs(40, |story, tick| {
        in_window(story, Probes::Heap, tick);
        let rebuilt = (tick + 15) / 50 * 30 * MIB;
        story.level(HEAP_PAGES, "rebuild", rebuilt);
        story.resident(rebuilt);
    });
    assert!(evidence(&story.only(Kind::Leak, true, "rebuild")).contains("page faults"));
}

#[test]
fn arenas_are_blamed_on_the_objects_that_stay_or_else_on_a_guess() {
    for is_probed in [true, false] {
        let mut story = Story::new();
        story.epochs(20, |story, tick| {
            if is_probed && let Some(open_for) = in_window(story, Probes::Objects, tick) {
                story.level(Layer::Objects, "keep", open_for * MIB / 2);
                story.level(Layer::Objects, "parse", open_for * MIB / 6);
            }
            story.level(Layer::Arena, "parse", tick * MIB);
            story.resident(tick * MIB);
        });
        let row = story.only(Kind::Leak, true, if is_probed { "keep" } else { "parse" });
        assert_eq!(evidence(&row).contains("guess"), !is_probed);
        assert_near(row.rate.per_epoch, 10 * MIB);
    }
}

#[test]
fn objects_built_over_several_lines_outweigh_one_line_that_feeds_the_free_lists() {
    for (parsed, confidence) in [(20, Confidence::High), (50, Confidence::Medium)] {
        let mut story = Story::new();
        story.epochs(20, |story, tick| {
            if let Some(open_for) = in_window(story, Probes::Objects, tick) {
                for (line, gain) in [("keep:1", 25), ("keep:2", 45), ("parse:9", parsed)] {
                    story.level(Layer::Objects, line, open_for * gain * MIB / 100);
                }
            }
            story.level(Layer::Arena, "parse:9", tick * MIB);
            story.resident(tick * MIB);
        });
        let row = story.only(Kind::Leak, true, "keep");
        assert_eq!(row.label(), "train.py:2 keep");
        assert_eq!(row.verdict.as_ref().unwrap().confidence, confidence);
        assert_eq!(evidence(&row).contains("train.py:9 parse"), confidence == Confidence::Medium);
    }
}

#[test]
fn a_window_that_saw_little_of_the_growth_does_not_lower_the_rate() {
    let mut story = Story::new();
    story.epochs(60, |story, tick| {
        match tick {
            ..30 => story.level(Layer::Heap, "keep", tick * MIB / 3),
            30 => story.window(MAIN, Probes::Heap, false),
            _ => {}
        }
        story.level(HEAP_PAGES, "load", tick * MIB);
        story.resident(tick * MIB);
    });
    assert_near(story.only(Kind::Leak, true, "keep").rate.per_epoch, 10 * MIB);
}

#[test]
fn slack_counts_in_full_for_a_leak_that_began_late_in_a_long_trace() {
    let mut story = Story::new();
    story.tick_length = SECOND;
    story.epochs(400, |story, tick| {
        let leaking_for = tick.saturating_sub(3400);
        if let Some(open_for) = in_window(story, Probes::Heap, tick) {
            story.level(Layer::Heap, "keep", open_for.min(leaking_for) * MIB / 2);
        }
        story.level(HEAP_PAGES, "load", leaking_for * MIB);
        story.resident(leaking_for * MIB);
    });
    assert_near(story.only(Kind::Leak, true, "keep").rate.per_epoch, 5 * MIB);
    assert_near(story.analysis.snapshot().host.rate.per_epoch, 10 * MIB);
}

#[test]
fn what_grew_in_a_window_at_start_up_is_not_blamed_for_a_later_leak() {
    for has_later_windows in [true, false] {
        let mut story = Story::new();
        story.epochs(60, |story, tick| {
            let leaking_for = tick.saturating_sub(150);
            match tick {
                ..40 => story.level(Layer::Heap, "read_dataset", tick * 3 * MIB),
                40 => story.window(MAIN, Probes::Heap, false),
                200.. if has_later_windows => {
                    let open_for = in_window(story, Probes::Heap, tick);
                    open_for.into_iter().for_each(|n| story.level(Layer::Heap, "keep", n * MIB));
                }
                _ => {}
            }
            story.level(HEAP_PAGES, "read_dataset", tick.min(40) * 3 * MIB);
            story.level(HEAP_PAGES, "load", leaking_for * MIB);
            story.resident((tick.min(40) * 3 + leaking_for) * MIB);
        });
        let row = story.only(Kind::Leak, true, if has_later_windows { "keep" } else { "load" });
        assert_eq!(evidence(&row).contains("page faults"), !has_later_windows);
    }
}

#[test]
fn a_leak_in_a_job_that_slows_a_little_is_still_a_leak_and_a_cache_that_fills_is_not() {
    for (time_constant, kind) in [(900.0, Kind::Leak), (150.0, Kind::Plateau)] {
        let mut story = Story::new();
        let level = |tick: u64| time_constant * (1.0 - (-(tick as f64) / time_constant).exp());
        let bytes = |tick| (level(tick) * MIB as f64) as u64;
        for tick in 1..=600 {
            if let Some(open_for) = in_window(&mut story, Probes::Heap, tick) {
                story.level(Layer::Heap, "keep", bytes(tick) - bytes(tick - open_for));
            }
            story.level(HEAP_PAGES, "load", bytes(tick));
            story.resident(bytes(tick));
            story.pass();
        }
        story.only(kind, kind == Kind::Leak, "keep");
    }
}
