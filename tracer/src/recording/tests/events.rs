//! Events that reach every variant of every type in the format. Neighbouring fields differ, so
//! that swapping two changes the bytes.

use crate::model::*;

const PROCESS: ProcessId = ProcessId(3);

pub fn level(layer: Layer, stack: u32, bytes: u64) -> Level {
    let site = Site { process: PROCESS, layer, stack: StackId(stack) };
    Level { site, bytes, blocks: 5, size_classes: 6 }
}

pub fn small_tick(at: Nanos) -> Event {
    let levels = vec![level(Layer::Heap, 7, at / 1000)];
    Event::Tick(Tick { at, levels, ..Tick::default() })
}

fn full_tick() -> Tick {
    use Layer::*;
    let touches = [
        Touch::Unshared,
        Touch::Heap,
        Touch::Chunk,
        Touch::Mapping,
        Touch::Arena,
        Touch::Reserved,
        Touch::Shared,
    ];
    let layers =
        [Heap, Mapping, Shared, Arena, Objects, Chunk, Driver(None), Tensor(Some(1)), Pinned];
    let layers = layers.into_iter().chain(touches.map(Pages));
    let process = PROCESS;
    Tick {
        at: 2 * SECOND,
        levels: layers.map(|layer| level(layer, 7, 300)).collect(),
        usage: vec![Usage {
            process,
            anonymous: 10,
            inherited: 11,
            shared: 12,
            files: 13,
            writable: 28,
            cost: 14,
        }],
        turnover: vec![Turnover { process, size_class: 200, bytes: -15 }],
        pools: vec![Pool {
            process,
            device: Some(2),
            allocated: 16,
            reserved: 17,
            floor: 26,
            peak: 18,
        }],
        gpus: vec![GpuReading {
            index: 1,
            uuid: "u".into(),
            name: "n".into(),
            capacity: Some(20),
            used: Some(19),
            processes: vec![(process, Some(21)), (ProcessId(4), None)],
        }],
        losses: Some(Losses {
            allocations: 1,
            frees: 2,
            process_events: 3,
            table_full: 4,
            unreadable: 5,
            stacks: 6,
            output: 7,
            coarsened: 8,
            unknown_frees: 9,
        }),
    }
}

pub fn every_variant() -> Vec<Event> {
    let (at, process) = (1000, PROCESS);
    let frame = |(language, origin)| Event::Frame {
        id: FrameId(8),
        frame: Frame {
            function: "f".into(),
            file: Some("a.py".into()),
            line: Some(9),
            module: Some("m".into()),
            language,
            origin,
            source: Some("é".into()),
        },
    };
    let mut events = vec![
        Event::Begin(TraceInfo {
            host: "h".into(),
            version: "v".into(),
            started_unix_seconds: 1_700_000_000,
            sample_bytes: 4096,
            heap_mode: HeapMode::Off,
            from_start: true,
            timer_epoch: 27,
        }),
        Event::Process(ProcessInfo {
            id: process,
            at,
            pid: 41,
            parent: 40,
            command: "c".into(),
            rank: Some(2),
        }),
        Event::Stack { id: StackId(7), frames: vec![FrameId(8), FrameId(300)] },
        Event::Tick(full_tick()),
        Event::GpuFailure(GpuFailure {
            at,
            process,
            device: Some(1),
            stack: StackId(7),
            requested: 22,
            allocated: Some(23),
            reserved: Some(24),
        }),
        Event::Note("note".into()),
    ];
    let kinds = [
        (Language::Python, Origin::User),
        (Language::Native, Origin::Library),
        (Language::Jit, Origin::Runtime),
        (Language::Native, Origin::Marker),
    ];
    events.extend(kinds.map(frame));
    let endings = [
        Ending::Exited(-1),
        Ending::Signalled(9),
        Ending::OutOfMemory,
        Ending::Exec,
        Ending::Unknown,
    ];
    events.extend(endings.map(|ending| Event::Exit { at, process, ending }));
    let sources = [EpochSource::Start, EpochSource::Timer, EpochSource::Output, EpochSource::Mark];
    events.extend(sources.map(|source| Event::Epoch { at, label: "e".into(), source }));
    let probes = [Probes::Heap, Probes::Objects, Probes::Tensors];
    events.extend(probes.map(|probes| Event::Window { at, process, probes, open: true }));
    let limits =
        [LimitSource::Option, LimitSource::Cgroup, LimitSource::Physical, LimitSource::Gpu];
    events.extend(limits.map(|source| Event::Limit(Limit { bytes: 25, source })));
    events.extend([HeapMode::Auto, HeapMode::Always, HeapMode::Off].map(Event::HeapMode));
    let levels = vec![level(Layer::Process, 7, 300)];
    events.push(Event::Tick(Tick { at: 1, levels, ..Tick::default() }));
    events.extend([Event::GpuRecovered { process, failed_at: 26 }, Event::End { at: u64::MAX }]);
    events
}

/// A new variant stops this compiling: add it to [`every_variant`] too.
pub fn name(event: &Event) -> &'static str {
    match event {
        Event::Begin(_) => "Begin",
        Event::Process(_) => "Process",
        Event::Exit { .. } => "Exit",
        Event::Frame { .. } => "Frame",
        Event::Stack { .. } => "Stack",
        Event::Epoch { .. } => "Epoch",
        Event::Window { .. } => "Window",
        Event::Tick(_) => "Tick",
        Event::Limit(_) => "Limit",
        Event::HeapMode(_) => "HeapMode",
        Event::GpuFailure(_) => "GpuFailure",
        Event::Note(_) => "Note",
        Event::End { .. } => "End",
        Event::GpuRecovered { .. } => "GpuRecovered",
    }
}
