//! Writes the events of a made-up job.

use std::collections::HashMap;

use crate::{analysis::Analysis, model::*};

pub const MIB: u64 = 1 << 20;
pub const MAIN: ProcessId = ProcessId(0);
pub const WORKER: ProcessId = ProcessId(1);
pub const HEAP_PAGES: Layer = Layer::Pages(Touch::Heap);
/// What each process holds before the trace.
pub const BASE: u64 = 500 * MIB;

pub struct Story {
    pub analysis: Analysis,
    pub now: Nanos,
    pub tick_length: Nanos,
    /// The next tick, as far as it has been told.
    pub tick: Tick,
    /// Whether heap blocks have glibc's size classes.
    pub is_glibc: bool,
    stacks: HashMap<String, StackId>,
    epochs: u64,
}

impl Story {
    /// One process, attached to while it runs, with its heap probes on.
    pub fn new() -> Self {
        let (analysis, tick, stacks) = Default::default();
        let tick_length = SECOND / 10;
        let mut story =
            Self { analysis, now: 0, tick_length, tick, is_glibc: true, stacks, epochs: 0 };
        let trace = TraceInfo { sample_bytes: 32 << 10, ..TraceInfo::default() };
        story.tell(Event::Begin(trace));
        story.tell(Event::Epoch { at: 0, label: "start".into(), source: EpochSource::Start });
        story.start(MAIN);
        story.resident(0);
        story.pass();
        story
    }

    pub fn tell(&mut self, event: Event) {
        self.analysis.apply(event);
    }

    pub fn start(&mut self, id: ProcessId) {
        let (at, pid, command) = (self.now, 100 + id.0, "train".into());
        self.tell(Event::Process(ProcessInfo { id, at, pid, parent: 100, command, rank: None }));
        self.window(id, Probes::Heap, true);
    }

    pub fn exit(&mut self, process: ProcessId, ending: Ending) {
        self.tell(Event::Exit { at: self.now, process, ending });
    }

    pub fn window(&mut self, process: ProcessId, probes: Probes, open: bool) {
        self.tell(Event::Window { at: self.now, process, probes, open });
    }

    pub fn limit(&mut self, bytes: u64) {
        self.tell(Event::Limit(Limit { bytes, source: LimitSource::Cgroup }));
    }

    /// `path` is functions, outermost first, joined by `;`. All are the user's, but for those that
    /// begin with `_`.
    fn stack(&mut self, path: &str) -> StackId {
        if let Some(id) = self.stacks.get(path) {
            return *id;
        }
        let id = StackId(self.stacks.len() as u32);
        let mut frames = Vec::new();
        for (depth, place) in (0..).zip(path.split(';')) {
            let (function, line) = place.split_once(':').unwrap_or((place, ""));
            let line = line.parse().ok();
            let (file, language) = (Some("train.py".into()), Language::Python);
            let origin = if function.starts_with('_') { Origin::Library } else { Origin::User };
            let frame = Frame { file, line, language, origin, ..Frame::marker(function) };
            frames.push(FrameId(id.0 * 16 + depth));
            self.tell(Event::Frame { id: frames[depth as usize], frame });
        }
        self.tell(Event::Stack { id, frames });
        self.stacks.insert(path.into(), id);
        id
    }

    pub fn level_in(&mut self, process: ProcessId, layer: Layer, path: &str, bytes: u64) {
        let site = Site { process, layer, stack: self.stack(path) };
        let size_classes = u64::from(self.is_glibc && layer == Layer::Heap);
        self.tick.levels.push(Level { site, bytes, blocks: bytes >> 16, size_classes });
    }

    pub fn level(&mut self, layer: Layer, path: &str, bytes: u64) {
        self.level_in(MAIN, layer, path, bytes);
    }

    pub fn turnover(&mut self, bytes: u64) {
        self.tick.turnover.push(Turnover { process: MAIN, size_class: 0, bytes: bytes as i64 });
    }

    /// The main process holds this much more than it did at first.
    pub fn resident(&mut self, gained: u64) {
        self.usage(MAIN, gained, 0);
    }

    pub fn usage(&mut self, process: ProcessId, gained: u64, inherited: u64) {
        let (anonymous, writable) = (BASE + gained, 4 * BASE);
        let usage = Usage { process, anonymous, inherited, shared: 0, files: 0, writable, cost: 0 };
        self.tick.usage.push(usage);
    }

    pub fn pass(&mut self) {
        self.now += self.tick_length;
        let tick = Tick { at: self.now, ..std::mem::take(&mut self.tick) };
        self.tell(Event::Tick(tick));
    }

    /// Epochs of ten ticks. `each` is given the number of ticks since the first epoch began.
    pub fn epochs(&mut self, count: u64, mut each: impl FnMut(&mut Self, u64)) {
        for _ in 0..count {
            let label = format!("epoch {}", self.epochs);
            self.tell(Event::Epoch { at: self.now, label, source: EpochSource::Output });
            for tick in 0..10 {
                each(self, self.epochs * 10 + tick + 1);
                self.pass();
            }
            self.epochs += 1;
        }
    }

    /// A leak of 1 MiB a tick at `keep`, and nothing else.
    pub fn leak(&mut self, tick: u64) {
        self.level(Layer::Heap, "keep", tick * MIB);
        self.resident(tick * MIB);
    }

    /// The kind, the alarm and the blamed function of each finding.
    pub fn verdicts(&self) -> Vec<(Kind, bool, String)> {
        let describe = |row: &Row| {
            let function = row.blamed_frame().map(|frame| frame.function.clone());
            (row.verdict.as_ref().unwrap().kind, row.is_alarm(), function.unwrap_or_default())
        };
        self.analysis.snapshot().findings().map(describe).collect()
    }

    /// The only finding, which must be this one.
    #[track_caller]
    pub fn only(&self, kind: Kind, alarm: bool, function: &str) -> Row {
        assert_eq!(self.verdicts(), [(kind, alarm, function.to_owned())]);
        self.analysis.snapshot().rows.remove(0)
    }
}

/// A value up to `most` that looks random.
pub fn noise(seed: u64, most: u64) -> u64 {
    let mixed = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 20) % most
}

#[track_caller]
pub fn assert_near(value: f64, expected: u64) {
    assert!((value / expected as f64 - 1.0).abs() < 0.1, "{value} is not near {expected}");
}

pub fn evidence(row: &Row) -> &str {
    &row.verdict.as_ref().unwrap().evidence
}
