//! A week of events at the pace that capture sends them once a trace is old.

use std::{fs::File, path::Path};

use anyhow::Result;
use memcreep::{analysis::Analysis, model::*, recording::Writer};
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{report, usage};

const TICK: Nanos = 2 * SECOND;
const TICKS_A_DAY: u64 = 43_200;
const TICKS_BETWEEN_LEVELS: u64 = 15;
const TICKS_AN_EPOCH: u64 = 300;
/// A trainer, and workers that are made anew each epoch.
const PROCESSES: u32 = 9;
/// How many of each process's sites differ from one reading to the next.
const CHANGING_SITES: u32 = 60;
const STACKS: u32 = 10_000;

pub fn measure(recording: &Path) -> Result<()> {
    let (mut writer, mut analysis) = (Writer::new(File::create(recording)?)?, Analysis::default());
    let (mut random, mut memory) = (StdRng::seed_from_u64(1), Vec::new());
    for tick in 0..7 * TICKS_A_DAY {
        let mut events = if tick == 0 { beginning() } else { Vec::new() };
        if tick % TICKS_AN_EPOCH == 0 {
            events.extend(new_epoch(tick));
        }
        events.push(Event::Tick(measurements(tick, &mut random)));
        for event in events {
            writer.push(&event)?;
            analysis.apply(event);
        }
        writer.flush()?;
        if (tick + 1) % TICKS_A_DAY == 0 {
            std::hint::black_box(analysis.snapshot());
            memory.push(usage(std::process::id())?.0);
        }
    }
    let (report, seconds) = report(recording)?;
    let megabytes = recording.metadata()?.len() / 1_000_000;
    println!(
        "A week: a recording of {megabytes} MB, report in {seconds:.1} s, MB held by day {memory:?}"
    );
    println!("  {}", report["headline"]);
    Ok(())
}

fn beginning() -> Vec<Event> {
    let frame = |line| Event::Frame {
        id: FrameId(line),
        frame: Frame {
            file: Some("train.py".into()),
            line: Some(line),
            origin: Origin::User,
            ..Frame::marker("step")
        },
    };
    let stack = |id| Event::Stack {
        id: StackId(id),
        frames: (0..40).map(|depth| FrameId((id + depth * 39) % 1000)).collect(),
    };
    let trace = TraceInfo { sample_bytes: 32 << 10, ..TraceInfo::default() };
    [Event::Begin(trace)]
        .into_iter()
        .chain((0..1000).map(frame))
        .chain((0..STACKS).map(stack))
        .collect()
}

fn process(tick: u64, index: u32) -> ProcessId {
    ProcessId(if index == 0 { 0 } else { (tick / TICKS_AN_EPOCH) as u32 * PROCESSES + index })
}

fn new_epoch(tick: u64) -> Vec<Event> {
    let (at, label) = (tick * TICK, format!("epoch {}", tick / TICKS_AN_EPOCH));
    let mut events = vec![Event::Epoch { at, label, source: EpochSource::Output }];
    for index in u32::from(tick > 0)..PROCESSES {
        let old = tick.checked_sub(1).map(|before| process(before, index));
        events.extend(old.map(|process| Event::Exit { at, process, ending: Ending::Exited(0) }));
        let id = process(tick, index);
        let info =
            ProcessInfo { id, at, pid: id.0 + 2, parent: 2, command: "train".into(), rank: None };
        events.extend([
            Event::Process(info),
            Event::Window { at, process: id, probes: Probes::Heap, open: true },
        ]);
    }
    events
}

/// Stack 0 of the trainer leaks. Every other site holds a random amount.
fn measurements(tick: u64, random: &mut StdRng) -> Tick {
    let (mut readings, leaked) = (Tick { at: tick * TICK, ..Tick::default() }, tick << 14);
    for index in 0..PROCESSES {
        let (process, leaked) = (process(tick, index), if index == 0 { leaked } else { 0 });
        let anonymous = (2 << 30) + leaked + (random.random_range(0..50_000) << 12);
        let (writable, cost) = (anonymous + (1 << 30), tick * 20_000_000);
        readings.usage.push(Usage {
            process,
            anonymous,
            inherited: 0,
            shared: 0,
            files: 1 << 28,
            writable,
            cost,
        });
        for number in (0..CHANGING_SITES).filter(|_| tick.is_multiple_of(TICKS_BETWEEN_LEVELS)) {
            let site = Site { process, layer: Layer::Heap, stack: StackId(number * 151) };
            let blocks = if number == 0 { leaked >> 15 } else { random.random_range(0..400) };
            readings.levels.push(Level {
                site,
                bytes: blocks << 15,
                blocks,
                size_classes: 1 << 22,
            });
        }
    }
    readings
}
