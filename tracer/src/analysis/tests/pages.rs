//! Growth with no allocation behind it, and the books.

use super::story::*;
use crate::model::*;

#[test]
fn faults_on_shared_pages_count_only_if_the_sharing_falls() {
    for is_copied in [true, false] {
        let mut story = Story::new();
        story.start(WORKER);
        story.epochs(20, |story, tick| {
            story.level_in(WORKER, Layer::Pages(Touch::Unshared), "sample", tick * MIB);
            story.usage(WORKER, 0, BASE - if is_copied { tick * MIB } else { 0 });
        });
        if is_copied {
            assert_eq!(story.only(Kind::CopyOnWrite, true, "sample").pids, [101]);
            assert_eq!(story.analysis.snapshot().books.total.unshared, 199 * MIB as i64);
        } else {
            assert_eq!(story.verdicts(), []);
        }
    }
}

#[test]
fn pages_copied_by_workers_that_come_and_go_are_not_growth() {
    let mut story = Story::new();
    for worker in (1..=20).map(ProcessId) {
        story.start(worker);
        story.epochs(1, |story, tick| {
            // After each fork the parent faults on its own pages, which are copied only for a while.
            story.level(Layer::Pages(Touch::Unshared), "main", tick * MIB / 4);
            story.usage(worker, 0, BASE - (tick - 1) % 10 * 5 * MIB);
        });
        if worker.0 < 20 {
            story.exit(worker, Ending::Exited(0));
        }
    }
    assert_eq!(story.verdicts(), []);
}

#[test]
fn slack_is_fragmentation_unless_a_leak_pins_it() {
    for (kept, kind, function) in
        [(0, Kind::Fragmentation, "extend"), (2 * MIB / 3, Kind::Leak, "keep")]
    {
        let mut story = Story::new();
        story.epochs(20, |story, tick| {
            story.level(Layer::Heap, "keep", tick * kept);
            story.level(HEAP_PAGES, "extend", tick * MIB);
            story.resident(tick * MIB);
        });
        story.only(kind, true, function);
        let books = story.analysis.snapshot().books;
        assert_eq!((books.baseline_bytes, books.total.change), (BASE, 200 * MIB as i64));
        assert_eq!((books.total.heap, books.total.unexplained), (200 * kept as i64, 0));
        assert_eq!(books.by_epoch.iter().map(|epoch| epoch.slack).sum::<i64>(), books.total.slack);
        assert!(books.explained.unwrap() > 0.99);
    }
}

#[test]
fn first_touch_is_an_alarm_only_if_the_buffer_will_not_fit() {
    for (limit, alarm) in [(2 * BASE, true), (8 * BASE, false)] {
        let mut story = Story::new();
        story.limit(limit);
        story.epochs(20, |story, tick| {
            story.level(Layer::Pages(Touch::Reserved), "store", tick * MIB);
            story.resident(tick * MIB);
        });
        story.only(Kind::FirstTouch, alarm, "store");
        assert_eq!(story.analysis.snapshot().host.forecast.is_some(), alarm);
    }
}

#[test]
fn growth_that_no_stack_explains_is_shown_as_unexplained() {
    for is_traced in [true, false] {
        let mut story = Story::new();
        story.epochs(20, |story, tick| {
            if is_traced {
                story.level(Layer::Heap, "load", noise(tick, 9) * MIB / 8);
            }
            story.resident(tick * MIB);
        });
        assert_near(story.only(Kind::Leak, true, "").rate.per_epoch, 10 * MIB);
        let books = story.analysis.snapshot().books;
        assert_eq!(books.explained, Some(0.0));
        assert_near(books.total.unexplained as f64, 200 * MIB);
    }
}

#[test]
fn a_vector_that_doubles_as_it_fills_is_a_leak() {
    let mut story = Story::new();
    story.epochs(20, |story, tick| {
        let capacity = (tick * MIB).next_power_of_two();
        story.level(Layer::Heap, "push", capacity);
        story.level(Layer::Chunk, "push", capacity);
        story.level(Layer::Pages(Touch::Chunk), "push", capacity / 2);
        story.level(Layer::Pages(Touch::Reserved), "push", tick * MIB - capacity / 2);
        story.resident(tick * MIB);
    });
    assert_near(story.only(Kind::Leak, true, "push").rate.per_epoch, 10 * MIB);
}

#[test]
fn a_block_that_was_half_written_at_attach_is_part_of_the_baseline() {
    let mut story = Story::new();
    story.epochs(20, |story, tick| {
        story.level(Layer::Heap, "keep", tick * MIB);
        story.resident((tick + 70) * MIB);
    });
    let books = story.analysis.snapshot().books;
    assert_eq!((books.baseline_bytes, books.total.unexplained), (BASE + 70 * MIB, 0));
}

#[test]
fn a_parents_faults_do_not_prolong_what_its_workers_copied_at_their_start() {
    let mut story = Story::new();
    story.start(WORKER);
    story.epochs(20, |story, tick| {
        story.level(Layer::Pages(Touch::Unshared), "main", tick * MIB / 5);
        story.usage(WORKER, 0, BASE - tick.min(26) * 2 * MIB - tick * MIB / 40);
    });
    assert_eq!(story.verdicts(), []);
}

#[test]
fn copies_cannot_pile_up_for_longer_than_their_workers_live() {
    let mut story = Story::new();
    let mut worker = WORKER;
    for tick in 0..300_u64 {
        if tick % 40 == 0 {
            story.exit(worker, Ending::Exited(0));
            worker.0 += 1;
            story.start(worker);
            story.usage(worker, 0, BASE);
            story.pass();
        }
        story.level(Layer::Pages(Touch::Unshared), "step", tick * MIB / 2);
        story.usage(worker, 0, BASE - tick * MIB / 2);
        story.resident(0);
        story.pass();
    }
    assert!(story.verdicts().iter().all(|(kind, ..)| *kind != Kind::CopyOnWrite));
}
