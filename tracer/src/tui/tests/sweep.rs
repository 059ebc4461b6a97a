//! Random keys, at random sizes, on ordinary, absurd and large snapshots.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use rand::prelude::*;

use super::{Reply, Request, Rig, sample};
use crate::model::*;
use crate::tui::keys::{BINDINGS, Key};

const NASTY: &str = "\x1b[2J\x07\n\t\u{202e}\u{9b}訓練 👩‍👩‍👧 e\u{301}\u{200b}ｶﾞ";

fn nasty_stack() -> Stack {
    let long = NASTY.repeat(300);
    let frames = [sample::python(NASTY, u32::MAX, &long, Some(&long)), Frame::marker("").into()];
    Arc::new(frames)
}

/// Every string is hostile, every number extreme, and no two lengths agree.
fn absurd() -> Snapshot {
    let mut snapshot = sample::snapshot();
    snapshot.headline = NASTY.repeat(300);
    snapshot.notes = vec![NASTY.to_owned(), String::new()];
    snapshot.seconds = f64::NAN;
    snapshot.host.history = vec![(f64::NAN, 0), (1e300, u64::MAX), (-1.0, 7), (f64::INFINITY, 1)];
    snapshot.host.limit = Some(Limit { bytes: 0, source: LimitSource::Option });
    snapshot.host.forecast = Some(Forecast { seconds: (f64::NAN, 1e300), epochs: (-1.0, 1e300) });
    snapshot.tracing.heap_windows = vec![(1e300, 1.0), (f64::NAN, f64::INFINITY)];
    snapshot.tracing.losses.frees = u64::MAX;
    snapshot.books.by_epoch = vec![Balance { change: i64::MIN, ..Balance::default() }];
    snapshot.gpus[0].name = NASTY.to_owned();
    snapshot.gpus[0].job = None;
    snapshot.gpu_failures[0].asked_by = Holder { bytes: 0, stack: nasty_stack(), blamed: Some(0) };
    snapshot.epochs.truncate(7);
    snapshot.epochs[6] =
        Epoch { label: NASTY.to_owned(), start_seconds: f64::NAN, end_seconds: -1.0 };
    (snapshot.processes[0].command, snapshot.processes[0].host) = (NASTY.into(), NASTY.into());
    for (at, row) in snapshot.rows.iter_mut().enumerate() {
        row.stack = if at == 1 { Arc::new([]) } else { nasty_stack() };
        row.blamed = at.checked_sub(2);
        row.bytes_by_epoch = (0..at as u64).map(|epoch| epoch % 2 * u64::MAX).collect();
        row.live_bytes = u64::MAX;
        row.rate = Rate { per_second: f64::NAN, per_epoch: f64::NEG_INFINITY };
        row.verdict.iter_mut().for_each(|verdict| verdict.evidence = NASTY.repeat(20));
    }
    snapshot
}

fn absurd_profile() -> Profile {
    let mut profile = Profile { title: NASTY.to_owned(), ..sample::profile() };
    for stack in [nasty_stack(), Arc::new([]), profile.samples[0].stack.clone()] {
        profile.samples.push(Sample { stack, bytes: u64::MAX, blocks: u64::MAX });
    }
    profile
}

#[test]
fn no_size_and_no_keys_break_the_screen() {
    let event = |&(key, _): &(Key, _)| match key {
        Key::Plain(code) => KeyEvent::from(code),
        Key::Ctrl(letter) => KeyEvent::new(KeyCode::Char(letter), KeyModifiers::CONTROL),
    };
    let keys: Vec<KeyEvent> = BINDINGS.iter().flat_map(|binding| binding.keys).map(event).collect();
    let snapshots = [sample::snapshot(), absurd(), Snapshot::default()];
    let empty = Profile { samples: Vec::new(), ..sample::profile() };
    let replies = [sample::profile(), absurd_profile(), empty].map(Reply::Profile);
    for seed in 0..60 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut rig = Rig::new(snapshots[seed as usize % 2].clone());
        rig.reply(replies[seed as usize % 2].clone());
        for _ in 0..100 {
            match rng.random_range(0..30) {
                0 => rig.publish(snapshots.choose(rng).unwrap().clone()),
                1 => rig.reply(replies.choose(rng).unwrap().clone()),
                2 => rig.reply(Reply::Message(NASTY.to_owned())),
                3 | 4 => rig.keys("\x1b"),
                _ => rig.press(*keys.choose(rng).unwrap()),
            };
            rig.app.quit = false;
            let (width, height) = *[(4, 4), (40, 30), (210, 55)].choose(rng).unwrap();
            let screen = rig.draw(rng.random_range(0..width), rng.random_range(0..height));
            let text: String = screen.buffer().content.iter().map(|cell| cell.symbol()).collect();
            assert_eq!(units::printable(&text), text, "seed {seed}");
            for request in rig.asked() {
                if let Request::Export { epoch, .. } | Request::Profile { epoch, .. } = request {
                    assert!(epoch.is_none_or(|at| at < rig.app.latest.epochs.len()), "seed {seed}");
                }
            }
        }
    }
}

#[test]
fn every_view_draws_at_every_small_size() {
    for keys in ["1", "2", "3", "4", "5jj", "\n", "?", "/"] {
        let mut rig = Rig::sample();
        rig.reply(Reply::Profile(sample::profile())).keys(keys);
        for (width, height) in (1..30).flat_map(|width| (1..26).map(move |height| (width, height)))
        {
            let screen = rig.draw(width, height);
            assert!(screen.buffer().content.iter().any(|cell| cell.symbol() != " "));
        }
    }
}

fn large_trace() -> (Snapshot, Profile) {
    let rng = &mut StdRng::seed_from_u64(1);
    let frame = |line| sample::python("big.py", line, "work", Some("pass"));
    let frames: Vec<_> = (0..2000).map(frame).collect();
    let mut snapshot = Snapshot { epochs: sample::epochs(10_000), ..sample::snapshot() };
    snapshot.books.by_epoch = vec![Balance::default(); 10_000];
    let first =
        Row { bytes_by_epoch: vec![0; 10_000], blamed: Some(0), ..snapshot.rows[0].clone() };
    let row = |(key, frame): (u64, &Arc<Frame>)| Row {
        key,
        stack: [frame.clone()].into(),
        ..first.clone()
    };
    snapshot.rows = (0..).zip(&frames).map(row).collect();
    let mut sample = |_| {
        let stack = (1..30).map(|depth| frames[rng.random_range(0..=depth / 16)].clone()).collect();
        Sample { stack, bytes: 1024, blocks: 1 }
    };
    let profile = Profile { samples: (0..100_000).map(&mut sample).collect(), ..sample::profile() };
    (snapshot, profile)
}

#[test]
#[ignore = "a measurement: it prints how long a frame takes"]
fn time_frames() {
    let (snapshot, profile) = large_trace();
    let mut rig = Rig::new(snapshot);
    rig.keys("5").reply(Reply::Profile(profile));
    for view in ["1", "2", "3", "4", "5"] {
        let began = std::time::Instant::now();
        assert_eq!(rig.keys(view).draw(200, 50).buffer().area.width, 200);
        println!("view {view}: {:?}", began.elapsed());
    }
}

#[test]
fn the_far_end_of_a_large_trace_can_be_reached() {
    let (snapshot, profile) = large_trace();
    let mut rig = Rig::new(snapshot);
    rig.press(KeyCode::End).shows("big.py:1999 work").shows("of 2000");
    rig.keys("4").press(KeyCode::End).shows("> epoch 1 ");
    rig.keys("5").reply(Reply::Profile(profile)).shows("100000 blocks");
    rig.press(KeyCode::End).shows("►");
}
