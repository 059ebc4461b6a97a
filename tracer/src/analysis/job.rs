//! All that the events have said of a job.

use std::collections::VecDeque;

use super::{
    books::Accounts,
    gpu::{Devices, Failures},
    lines::Lines,
    looks::{LOOKS_KEPT, Look},
    periods::Periods,
    processes::Processes,
    seat::Seat,
    series::{Series, bounded},
    timeline::Timeline,
};
use crate::model::{
    Ending, EpochSource, Event, HeapMode, Layer, Limit, Losses, Memory, Nanos, Probes, ProcessId,
    ProcessInfo, SECOND, Status, Tick, Touch, TraceInfo,
};

const WINDOWS_SHOWN: usize = 1000;
const MOST_NOTES: usize = 200;
/// More than a kernel table holds, so only a damaged file gets here.
const MOST_SEATS: usize = 1 << 13;

#[derive(Default)]
pub struct Job {
    pub trace: TraceInfo,
    pub timeline: Timeline,
    pub lines: Lines,
    pub processes: Processes,
    pub seats: Vec<Seat>,
    /// The host memory of the whole tree.
    pub host: Series,
    pub page_cache: Series,
    pub accounts: Accounts,
    pub devices: Devices,
    pub gpu_failures: Failures,
    pub limit: Option<Limit>,
    pub heap_mode: HeapMode,
    pub losses: Losses,
    pub notes: Vec<String>,
    /// The stretches in which any process had its heap probes on. The last may be open.
    pub heap_windows: VecDeque<(Nanos, Option<Nanos>)>,
    pub is_damaged: bool,
    /// Resident memory and every layer together, which falls when the job shuts down.
    held: Series,
    has_ended: bool,
}

impl Job {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Begin(trace) => (self.heap_mode, self.trace) = (trace.heap_mode, trace),
            Event::Process(info) => self.admit(info),
            Event::Exit { at, process, ending } => self.exit(at, process, ending),
            Event::Frame { id, frame } => self.lines.add_frame(id, frame),
            Event::Stack { id, frames } => self.lines.add_stack(id, &frames),
            Event::Epoch { at, label, source } => {
                self.timeline.advance(at);
                self.timeline.begin_epoch(label, source);
            }
            Event::Window { at, process, probes, open } => self.switch(at, process, probes, open),
            Event::Tick(tick) => self.tick(&tick),
            Event::Limit(limit) => self.limit = Some(limit),
            Event::HeapMode(mode) => self.heap_mode = mode,
            Event::GpuFailure(failure) => {
                self.timeline.advance(failure.at);
                if let Some(process) = self.processes.get(failure.process) {
                    let seat = &self.seats[process.seat];
                    self.gpu_failures.add(&failure, process, seat, &self.devices, &self.lines);
                }
            }
            Event::GpuRecovered { process, failed_at } => {
                self.gpu_failures.withdraw(process, failed_at)
            }
            Event::Note(note) => self.notes.extend((self.notes.len() < MOST_NOTES).then_some(note)),
            Event::End { at } => {
                self.timeline.advance(at);
                self.has_ended = true;
            }
        }
    }

    fn admit(&mut self, info: ProcessInfo) {
        if let Some(known) = self.processes.live(info.id) {
            known.info = info;
            return;
        }
        let now = self.timeline.advance(info.at);
        let free = self.seats.iter().position(|seat| seat.born.is_none());
        let index = free.unwrap_or(self.seats.len());
        if index < MOST_SEATS {
            self.seats.resize_with(self.seats.len().max(index + 1), Seat::default);
            (self.seats[index].born, self.seats[index].looks) = (Some(now), Default::default());
            self.processes.insert(info, index, now);
        }
    }

    fn exit(&mut self, at: Nanos, id: ProcessId, ending: Ending) {
        let now = self.timeline.advance(at);
        let Some(process) = self.processes.live(id) else { return };
        let seat = &mut self.seats[process.seat];
        process.heap_time += seat.opened_at(Probes::Heap).map_or(0, |from| now - from);
        seat.vacate(&self.timeline);
        self.processes.end(id, now, ending);
        self.note_heap_windows();
        self.sum_up();
    }

    fn switch(&mut self, at: Nanos, id: ProcessId, probes: Probes, open: bool) {
        let now = self.timeline.advance(at);
        let Some(process) = self.processes.live(id) else { return };
        let seat = &mut self.seats[process.seat];
        if let Some(from) = seat.opened_at(probes) {
            let look = Look::take(seat, probes, (from, now), &self.lines);
            let looks = &mut seat.looks[probes as usize];
            looks.extend((look.seconds > 0.0).then_some(look));
            looks.drain(..looks.len().saturating_sub(LOOKS_KEPT));
            process.heap_time += if probes == Probes::Heap { now - from } else { 0 };
            seat.close(now, probes);
        }
        if open {
            seat.open(&self.timeline, probes);
        }
        self.note_heap_windows();
    }

    fn note_heap_windows(&mut self) {
        let is_on = self.seats.iter().any(|seat| seat.opened_at(Probes::Heap).is_some());
        match (self.heap_windows.back_mut(), is_on) {
            (Some((_, end @ None)), false) => *end = Some(self.timeline.now),
            (None | Some((_, Some(_))), true) => {
                self.heap_windows.push_back((self.timeline.now, None))
            }
            _ => {}
        }
        self.heap_windows.drain(..self.heap_windows.len().saturating_sub(WINDOWS_SHOWN));
    }

    fn tick(&mut self, tick: &Tick) {
        let now = self.timeline.advance(tick.at);
        let Self { timeline, processes, seats, .. } = self;
        let mut with_seat = |id, update: &dyn Fn(&mut Seat)| {
            processes.live(id).into_iter().for_each(|process| update(&mut seats[process.seat]));
        };
        tick.levels.iter().for_each(|l| with_seat(l.site.process, &|s| s.set_level(timeline, l)));
        tick.turnover.iter().for_each(|t| with_seat(t.process, &|s| s.set_turnover(timeline, t)));
        tick.pools.iter().for_each(|p| with_seat(p.process, &|s| s.set_pool(timeline, p)));
        for usage in &tick.usage {
            if let Some(process) = processes.live(usage.process) {
                seats[process.seat].set_usage(timeline, *usage);
                process.cost = usage.cost;
            }
        }
        tick.gpus.iter().for_each(|reading| self.devices.read(timeline, reading));
        self.losses = tick.losses.unwrap_or(self.losses);
        self.seats.iter_mut().for_each(|seat| seat.choose_heap_reading(now));
        // In an old trace, levels are taken less often than usage. Only both together balance.
        let is_stale = tick.levels.is_empty()
            && self.accounts.baseline.is_some()
            && self.seats.iter().any(|seat| !seat.tracks.is_empty());
        if !tick.usage.is_empty() && !is_stale {
            self.accounts.read(&self.timeline, &self.seats);
        }
        self.sum_up();
    }

    fn sum_up(&mut self) {
        let seats = || self.seats.iter();
        let layers = |is_wanted: fn(Layer) -> bool| -> i64 {
            seats().flat_map(Seat::sums).filter(|(l, _)| is_wanted(*l)).map(|(_, b)| b).sum()
        };
        let host: i64 = seats().map(|seat| seat.resident.last().bytes).sum();
        let files = seats().filter_map(|seat| seat.usage).map(|usage| bounded(usage.files)).max();
        let tensors = layers(|layer| matches!(layer, Layer::Tensor(_)));
        let driver = layers(|layer| matches!(layer, Layer::Driver(_)));
        let (live, pinned) = (layers(Layer::adds_up), layers(|layer| layer == Layer::Pinned));
        self.timeline.note_level(Memory::Host, host.max(live));
        self.timeline.note_level(Memory::Gpu, if tensors > 0 { tensors + driver } else { driver });
        self.timeline.note_level(Memory::Pinned, pinned);
        self.host.set(&self.timeline, host);
        // The processes of a job map much the same files.
        self.page_cache.set(&self.timeline, files.unwrap_or(0));
        // Shutting down writes to every object, and so faults on each page that was ever shared.
        let counts = |layer| !matches!(layer, Layer::Pages(Touch::Unshared) | Layer::Process);
        self.held.set(&self.timeline, host + layers(counts));
    }

    pub fn status(&self) -> Status {
        match self.processes.root().and_then(|root| root.ended) {
            Some((_, ending)) if ending != Ending::Exec => Status::Ended(ending),
            _ if self.has_ended => Status::Detached,
            _ => Status::Open,
        }
    }

    /// The periods up to a moment. A start-up is left out once a whole epoch has followed it.
    pub fn periods(&self, to: Nanos) -> Periods {
        let epochs = self.timeline.epochs.iter().filter(|epoch| epoch.at <= to);
        let mut printed = epochs.filter(|epoch| epoch.source == EpochSource::Output);
        let first = printed.next().filter(|_| self.trace.from_start && printed.next().is_some());
        Periods::of(&self.timeline, (first.map_or(0, |first| first.at), to), self.trace.timer_epoch)
    }

    /// The last moment before the job began to shut down, or now if it has not.
    pub fn settled_at(&self) -> Nanos {
        /// A job that ends this soon after one of its processes was killed has died of it.
        const AFTERMATH: Nanos = 120 * SECOND;
        let now = self.timeline.now;
        if self.seats.iter().any(|seat| seat.born.is_some()) {
            return now;
        }
        let endings = self.processes.iter().filter_map(|process| process.ended);
        let mut kills =
            endings.filter(|(at, how)| *how == Ending::OutOfMemory && now - at < AFTERMATH);
        if let Some(first) = kills.by_ref().map(|(at, _)| at).min() {
            return first - 1;
        }
        let longest = (now / 2).min(30 * SECOND).max(now / 100).min(AFTERMATH);
        let (mut settled, mut level, mut until) = (now, 0, now);
        for point in self.held.until(now).iter().rev() {
            if now - until > longest || point.bytes < level - level / 50 {
                break;
            }
            if point.bytes > level + level / 100 {
                (settled, level) = (until - 1, point.bytes);
            }
            until = point.at;
        }
        settled
    }
}
