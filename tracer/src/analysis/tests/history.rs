//! What is kept of the past.

use proptest::prelude::*;

use super::story::*;
use crate::{
    analysis::{Analysis, Moment},
    model::*,
};

fn total(story: &Story, moment: Moment) -> u64 {
    story.analysis.profile(Memory::Host, moment).samples.iter().map(|sample| sample.bytes).sum()
}

#[test]
fn epochs_and_the_peak_stay_exact_as_the_past_is_thinned() {
    let mut story = Story::new();
    let level = |tick| if tick == 1234 { 5000 } else { noise(tick, 1000) };
    story.epochs(400, |story, tick| story.leak(level(tick)));
    for epoch in [0, 7, 250, 399] {
        let index = story.analysis.epoch_numbered(epoch).unwrap();
        assert_eq!(total(&story, Moment::Epoch(index)), level(epoch * 10 + 10) * MIB);
    }
    assert_eq!(total(&story, Moment::Peak), 5000 * MIB);
    assert_eq!(story.analysis.epoch_numbered(400), None);
}

#[test]
fn a_week_of_fresh_workers_stays_small_and_shows_a_leak_of_its_last_hours() {
    let mut story = Story::new();
    story.tick_length = 6 * SECOND;
    for worker in (1..=10_080).map(ProcessId) {
        story.start(worker);
        story.epochs(1, |story, tick| {
            story.level_in(worker, Layer::Heap, "load", tick % 10 * MIB);
            story.leak(noise(tick, 20) + tick.saturating_sub(96_000) / 10);
        });
        story.exit(worker, Ending::Exited(0));
    }
    assert_near(story.only(Kind::Leak, true, "keep").rate.per_epoch, MIB);
    let (job, snapshot) = (&story.analysis.0, story.analysis.snapshot());
    let tracks = job.seats.iter().flat_map(|seat| seat.tracks.values());
    assert!(tracks.map(|track| track.series.until(Nanos::MAX).len()).sum::<usize>() < 3000);
    assert!(snapshot.epochs.len() <= 512 && snapshot.processes.len() < 200);
    assert_eq!(snapshot.epochs.last().unwrap().label, "epoch 10079");
}

fn any_event() -> impl Strategy<Value = Event> {
    let large = || prop_oneof![0..1_u64 << 36, any::<u64>()];
    let layers = [
        Layer::Heap,
        Layer::Arena,
        Layer::Chunk,
        HEAP_PAGES,
        Layer::Tensor(None),
        Layer::Driver(None),
    ];
    (0..9_u8, 0..3_u32, large(), large(), 0..layers.len()).prop_map(
        move |(kind, id, at, bytes, layer)| {
            let (process, stack, at) = (ProcessId(id), StackId(id), at >> (at % 2 * 28));
            let probes = [Probes::Heap, Probes::Objects, Probes::Tensors][layer % 3];
            let site = Site { process, layer: layers[layer], stack };
            let (allocated, device) = (bytes, None);
            match kind {
                0 => Event::Process(ProcessInfo {
                    id: process,
                    at,
                    pid: id,
                    parent: 0,
                    command: String::new(),
                    rank: None,
                }),
                1 => Event::Exit {
                    at,
                    process,
                    ending: [Ending::Exec, Ending::OutOfMemory][layer % 2],
                },
                2 => Event::Epoch { at, label: bytes.to_string(), source: EpochSource::Mark },
                3 => Event::Window { at, process, probes, open: bytes % 2 == 0 },
                4 => Event::GpuFailure(GpuFailure {
                    at,
                    process,
                    device,
                    stack,
                    requested: bytes,
                    allocated: None,
                    reserved: Some(at),
                }),
                5 => Event::Limit(Limit { bytes, source: LimitSource::Option }),
                _ => Event::Tick(Tick {
                    at,
                    levels: vec![Level { site, bytes, blocks: at, size_classes: bytes }],
                    usage: vec![Usage {
                        process,
                        anonymous: bytes,
                        inherited: at,
                        shared: at,
                        files: at,
                        writable: at,
                        cost: at,
                    }],
                    turnover: vec![Turnover { process, size_class: at as u8, bytes: bytes as i64 }],
                    pools: vec![Pool {
                        process,
                        device,
                        allocated,
                        reserved: at,
                        floor: at,
                        peak: bytes,
                    }],
                    ..Tick::default()
                }),
            }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_events_in_any_order_give_books_that_add_up(events in prop::collection::vec(any_event(), 0..120)) {
        let mut analysis = Analysis::default();
        events.into_iter().for_each(|event| analysis.apply(event));
        let snapshot = analysis.snapshot();
        prop_assert!(snapshot.rows.iter().all(|row| row.bytes_by_epoch.len() == snapshot.epochs.len()));
        let by_epoch: i64 = snapshot.books.by_epoch.iter().map(|epoch| epoch.change).sum();
        prop_assert!(snapshot.epochs.is_empty() || by_epoch == snapshot.books.total.change);
        for moment in [Moment::Settled, Moment::Peak, Moment::Epoch(1)] {
            prop_assert!(analysis.profile(Memory::Host, moment).samples.iter().all(|s| s.bytes > 0));
        }
    }
}

#[test]
fn a_level_that_lasts_is_drawn_to_its_end() {
    let mut story = Story::new();
    story.epochs(20, |story, tick| story.resident(if tick > 100 { BASE } else { 0 }));
    let history = story.analysis.snapshot().host.history;
    let corners = history.iter().map(|(seconds, bytes)| (seconds.round(), bytes / BASE));
    assert_eq!(Vec::from_iter(corners), [(0.0, 1), (10.0, 1), (10.0, 2), (20.0, 2)]);
}
