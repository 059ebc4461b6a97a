//! Lines whose blocks are all seen.

use super::story::*;
use crate::model::*;

#[test]
fn a_steady_leak_comes_before_a_larger_buffer_and_its_end_is_forecast() {
    let mut story = Story::new();
    story.limit(BASE + 1500 * MIB);
    story.epochs(20, |story, tick| {
        let buffer = (200 + noise(tick / 10, 100)) * MIB;
        story.level(Layer::Heap, "keep", tick * MIB);
        story.level(Layer::Heap, "load", buffer);
        story.resident(tick * MIB + buffer);
    });
    assert_near(story.only(Kind::Leak, true, "keep").rate.per_epoch, 10 * MIB);
    let snapshot = story.analysis.snapshot();
    assert_eq!(snapshot.rows[1].blamed_frame().unwrap().function, "load");
    assert_eq!(snapshot.books.explained, Some(1.0));
    // The highest peaks have 1,000 MiB to go.
    let (soonest, latest) = snapshot.host.forecast.unwrap().epochs;
    assert!(
        (60.0..100.0).contains(&soonest) && (100.0..220.0).contains(&latest),
        "{soonest} {latest}"
    );
}

#[test]
fn a_job_that_dies_in_its_first_epoch_gets_a_verdict_and_the_moment_before() {
    let mut story = Story::new();
    for tick in 1..=80 {
        story.leak(tick);
        story.pass();
    }
    story.exit(MAIN, Ending::OutOfMemory);
    let row = story.only(Kind::Leak, true, "keep");
    assert_near(row.rate.per_second, 10 * MIB);
    assert_eq!(row.live_bytes, 80 * MIB);
    assert!(story.analysis.snapshot().headline.starts_with("The kernel killed PID 100"));
}

#[test]
fn teardown_does_not_erase_a_finding() {
    let mut story = Story::new();
    story.epochs(12, Story::leak);
    for tick in [120, 90, 90, 20, 0] {
        story.leak(tick);
        story.pass();
    }
    story.exit(MAIN, Ending::Exited(0));
    assert_eq!(story.only(Kind::Leak, true, "keep").live_bytes, 120 * MIB);
}

#[test]
fn a_moment_is_too_early_and_a_flat_job_is_called_healthy() {
    let mut story = Story::new();
    story.epochs(2, Story::leak);
    assert_eq!(story.analysis.snapshot().outlook, Outlook::TooEarly);
    let mut story = Story::new();
    story.epochs(12, |story, _| story.leak(50));
    assert!(story.analysis.snapshot().headline.starts_with("Nothing is growing"));
}

#[test]
fn a_sawtooth_is_no_leak_once_it_has_fallen() {
    for epochs in 2..12 {
        let mut story = Story::new();
        story.tick_length = SECOND;
        story.epochs(epochs, |story, tick| story.leak((tick - 1) % 10 * 20));
        assert_eq!(story.verdicts(), [], "after {epochs} epochs");
    }
}

#[test]
fn replacing_blocks_from_before_the_trace_is_not_growth() {
    for is_glibc in [true, false] {
        let mut story = Story::new();
        story.is_glibc = is_glibc;
        story.epochs(20, |story, tick| {
            story.level(Layer::Heap, "renew", tick * MIB);
            story.turnover(if is_glibc { tick * MIB } else { 0 });
            story.resident(0);
        });
        assert_eq!(story.verdicts(), [], "glibc: {is_glibc}");
    }
}

#[test]
fn a_leak_is_found_beside_a_line_that_only_replaces() {
    let mut story = Story::new();
    story.is_glibc = false;
    story.epochs(20, |story, tick| {
        story.level(Layer::Heap, "renew", 4 * tick * MIB);
        story.leak(tick);
    });
    story.only(Kind::Leak, true, "keep");
}

#[test]
fn one_callers_leak_is_found_under_the_noise_of_a_shared_helper() {
    let mut story = Story::new();
    story.epochs(20, |story, tick| {
        let buffer = noise(tick / 20, 2000) * MIB;
        story.level(Layer::Heap, "keep;helper", tick * MIB);
        story.level(Layer::Heap, "load;helper", buffer);
        story.resident(tick * MIB + buffer);
    });
    assert_eq!(story.only(Kind::Leak, true, "helper").stack[0].function, "keep");
}

#[test]
fn a_plateau_and_a_step_say_where_and_when() {
    let mut story = Story::new();
    story.epochs(20, |story, tick| story.leak(tick.min(60)));
    let plateau = story.only(Kind::Plateau, false, "keep");
    assert!(evidence(&plateau).contains("at about 60.0 MiB"), "{}", evidence(&plateau));
    assert!(evidence(&plateau).contains("blocks became more"));
    let mut story = Story::new();
    story.epochs(20, |story, tick| story.leak(if tick > 84 { 64 } else { 0 }));
    assert!(evidence(&story.only(Kind::Step, false, "keep")).contains("64.0 MiB, in epoch 8"));
}

#[test]
fn a_leak_is_pinned_to_the_process_in_which_the_line_grows() {
    let mut story = Story::new();
    story.start(WORKER);
    story.epochs(12, |story, tick| {
        story.leak(300);
        story.level_in(WORKER, Layer::Heap, "keep", tick * MIB);
        story.usage(WORKER, tick * MIB, 0);
    });
    assert_eq!(story.only(Kind::Leak, true, "keep").pids, [101]);
    let processes = story.analysis.snapshot().processes;
    assert_eq!(processes[0].rate.per_epoch, 0.0);
    assert_near(processes[1].rate.per_epoch, 10 * MIB);
}

#[test]
fn an_import_is_no_leak_unless_it_is_the_users_own_code_or_never_ends() {
    let grow = |path: &'static str| {
        move |story: &mut Story, tick| {
            story.level(Layer::Heap, path, tick * MIB);
            story.resident(tick * MIB);
        }
    };
    let (library, own) = ("main;_find_and_load;_load", "main;_find_and_load;<module>;_load");
    for (path, leaks) in [(library, false), (own, true)] {
        let mut story = Story::new();
        for tick in 1..=300 {
            grow(path)(&mut story, tick);
            story.pass();
        }
        let expected = leaks.then(|| (Kind::Leak, true, "<module>".to_owned()));
        assert_eq!(story.verdicts(), Vec::from_iter(expected));
    }
    let mut story = Story::new();
    story.epochs(12, grow(library));
    assert_near(story.only(Kind::Leak, true, "main").rate.per_epoch, 10 * MIB);
}

#[test]
fn two_jumps_are_a_step_only_once_a_third_is_overdue() {
    let mut story = Story::new();
    let jumps = |story: &mut Story, tick: u64| story.leak(((tick + 25) / 50).min(2) * 40);
    story.epochs(13, jumps);
    story.only(Kind::Step, false, "keep");
    assert_eq!(story.analysis.snapshot().outlook, Outlook::TooEarly);
    story.epochs(10, jumps);
    assert!(evidence(&story.only(Kind::Step, false, "keep")).contains("has stayed there"));
    assert_eq!(story.analysis.snapshot().outlook, Outlook::Healthy);
}

#[test]
fn blocks_that_are_never_written_leak_but_bring_no_forecast() {
    let mut story = Story::new();
    story.limit(2 * BASE);
    story.epochs(20, |story, tick| {
        story.level(Layer::Heap, "keep", tick * MIB);
        story.level(Layer::Chunk, "keep", tick * MIB);
        story.resident(0);
    });
    assert!(evidence(&story.only(Kind::Leak, true, "keep")).contains("not resident"));
    assert_eq!(story.analysis.snapshot().host.forecast, None);
}

#[test]
fn processes_that_pile_up_are_one_leak_and_those_that_stay_as_many_are_not() {
    for is_piling in [true, false] {
        let mut story = Story::new();
        story.epochs(20, |story, tick| {
            let count = if is_piling { 1 + tick as u32 / 10 } else { 1 };
            if tick == 1 || (is_piling && tick % 10 == 0) {
                story.start(ProcessId(count));
            }
            let each = if is_piling { 10 * MIB } else { tick * MIB };
            for child in (1..=count).map(ProcessId) {
                story.level_in(child, Layer::Heap, "load", each);
                story.level_in(child, Layer::Process, "make_pool", each);
                story.tick.levels.last_mut().unwrap().blocks = 1;
                story.usage(child, each, BASE);
            }
            story.resident(0);
        });
        let row = story.only(Kind::Leak, true, if is_piling { "make_pool" } else { "load" });
        assert_near(row.rate.per_epoch, 10 * MIB);
        assert_near(story.analysis.snapshot().host.rate.per_epoch, 10 * MIB);
    }
}

#[test]
fn a_start_up_is_not_judged_once_the_training_has_begun() {
    let mut story = Story::new();
    story.tell(Event::Begin(TraceInfo {
        from_start: true,
        sample_bytes: 1,
        ..TraceInfo::default()
    }));
    for tick in 1..=600 {
        story.leak(tick);
        story.pass();
    }
    story.only(Kind::Leak, true, "keep");
    story.epochs(5, |story, _| story.leak(600));
    assert_eq!(story.verdicts(), []);
}
