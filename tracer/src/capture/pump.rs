//! The capture thread: attaches, drains the ring, keeps time, and detaches.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, SyncSender, TryRecvError},
    },
    thread::{self, JoinHandle},
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use aya::maps::{MapData, RingBuf};
use memcreep_ebpf::Settings;
use rustc_hash::FxHashMap;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Resource, Rlimit, getrlimit, setpriority_process, setrlimit},
    time::{ClockId, clock_gettime},
};
use zerocopy::FromZeros;

use super::{
    Command, Epochs, Options,
    epochs::EpochLines,
    gauges::{self, Gauges},
    kernel::{Diagnostics, HitCosts, Kernel},
    outbox::Outbox,
    readings::{GpuWatch, LimitWatch},
    space::Unwinding,
    ticks::{Cadence, FINEST_FAULT_INTERVAL},
    timer::EpochTimer,
    tracee::Tracee,
    windows::Attached,
};
use crate::{
    model::{EpochSource, Event, Losses, Nanos, SECOND, StackId, TraceInfo},
    target::process,
};

const POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
/// How often the budget is looked at, which bounds how far it can be overspent.
const BUDGET_STEP: Nanos = SECOND / 50;
/// A job that forks without a pause always has probes on their way in.
const LONGEST_MARK: Nanos = 30 * SECOND;
/// The most records between two looks at the clock.
const BATCH: usize = 8192;
/// Python's objects are watched briefly, and so are sampled more finely.
const OBJECT_SAMPLING: u32 = 8;

/// What the work on any one process needs.
pub struct Tracer {
    pub options: Options,
    pub kernel: Kernel,
    pub costs: HitCosts,
    pub unwinding: Unwinding,
    pub outbox: Outbox,
    pub cadence: Cadence,
    pub attached: Attached,
    /// How many libraries' probes are on their way in.
    pub attaching: usize,
    /// The threads that are taking probes out of processes that are no longer traced.
    pub closing: Vec<JoinHandle<()>>,
    pub processes: u32,
    /// By PID, the stack that started each process that has not ended.
    pub starters: FxHashMap<u32, StackId>,
    pub unknown_frees: u64,
    /// `CLOCK_MONOTONIC` when the trace began.
    pub began: u64,
    latest: Nanos,
}

fn monotonic() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

impl Tracer {
    pub fn now(&mut self) -> Nanos {
        self.advance(monotonic())
    }

    /// The trace's time for a reading of the clock. It never goes back.
    pub fn advance(&mut self, clock: u64) -> Nanos {
        self.latest = self.latest.max(clock.saturating_sub(self.began));
        self.latest
    }
}

pub struct Pump {
    pub tracer: Tracer,
    /// By PID.
    pub tracees: FxHashMap<u32, Tracee>,
    /// Children between vfork and exec, with their parents.
    pub borrowers: FxHashMap<u32, u32>,
    pub epochs: Option<EpochLines>,
    pub gauges: Gauges,
    pub gpus: GpuWatch,
    pub limit: LimitWatch,
    pub losses: Losses,
    timer: EpochTimer,
    /// Under `run`, until the first epoch begins.
    is_starting_up: bool,
    attach_results: Receiver<Option<String>>,
    /// Whoever made these may count on the probes being in once they are answered.
    unanswered_marks: Vec<(Nanos, tokio::sync::oneshot::Sender<()>)>,
    diagnostics: Receiver<String>,
    calibration: Option<JoinHandle<Option<HitCosts>>>,
}

impl Pump {
    pub fn attach(options: Options, events: SyncSender<Event>) -> Result<(Self, RingBuf<MapData>)> {
        make_room();
        let (log, diagnostics) = mpsc::channel();
        let (kernel, ring) = Kernel::load(settings(&options), Diagnostics(log))?;
        let uprobes = Arc::clone(&kernel.uprobes);
        let calibrate = thread::Builder::new().name("calibrate".into());
        let calibration = calibrate.spawn(move || HitCosts::measure(&uprobes)).ok();
        let timer = EpochTimer::new(&options.epochs);
        let epochs = match &options.epochs {
            Epochs::Auto => Some(EpochLines::new(None)),
            Epochs::Every(_) => None,
            Epochs::Pattern(pattern) => Some(EpochLines::new(Some(pattern.clone()))),
        };
        let outbox = Outbox::new(events)?;
        outbox.event(Event::Begin(trace_info(&options, timer.length)));
        outbox.event(Event::Epoch { at: 0, label: "start".into(), source: EpochSource::Start });
        let (attached, attach_results) = mpsc::channel();
        let mut pump = Self {
            limit: LimitWatch::new(options.pid, options.limit),
            is_starting_up: options.upcoming.is_some(),
            tracer: Tracer {
                options,
                kernel,
                costs: HitCosts::ASSUMED,
                unwinding: Unwinding::default(),
                outbox,
                cadence: Cadence::default(),
                attached,
                attaching: 0,
                closing: Vec::new(),
                processes: 0,
                starters: FxHashMap::default(),
                unknown_frees: 0,
                began: monotonic(),
                latest: 0,
            },
            tracees: FxHashMap::default(),
            borrowers: FxHashMap::default(),
            epochs,
            gauges: Gauges::start()?,
            gpus: GpuWatch::default(),
            losses: Losses::default(),
            timer,
            attach_results,
            unanswered_marks: Vec::new(),
            diagnostics,
            calibration,
        };
        pump.adopt_tree()?;
        Ok((pump, ring))
    }

    fn adopt_tree(&mut self) -> Result<()> {
        let root = self.tracer.options.pid;
        self.adopt(root)?;
        ensure!(!self.tracees.is_empty(), process::Untraceable::Exited(root));
        // A process's new children are seen once it is a member, but not those from just before.
        let mut seen = vec![root];
        for _ in 0..if self.tracer.options.follow { 3 } else { 0 } {
            let mut new = process::descendants(root);
            new.retain(|pid| !seen.contains(pid) && process::check_owner(*pid).is_ok());
            new.iter().try_for_each(|pid| self.adopt(*pid))?;
            seen.extend(new);
        }
        let job = self.gauges.board().job.clone();
        for (id, discount) in gauges::discounts(&job) {
            let tracee = self.tracees.values_mut().find(|tracee| tracee.info.id == id);
            tracee.into_iter().for_each(|tracee| tracee.discount = Some(discount));
        }
        // A job that has yet to start waits for its probes. A running one must be listened to.
        while self.tracer.options.upcoming.is_some() && self.tracer.attaching > 0 {
            let failure = self.attach_results.recv_timeout(Duration::from_secs(30))?;
            self.note_attached(failure);
        }
        Ok(())
    }

    pub fn run(mut self, mut ring: RingBuf<MapData>, commands: &Receiver<Command>) {
        let mut last_budget = 0;
        while !self.tracees.is_empty() || !self.borrowers.is_empty() {
            let is_drained = self.drain(&mut ring);
            if !self.obey(commands, &mut ring) {
                break;
            }
            // The clock moves on only with the records, so that each falls on its own side of a tick.
            let now = if is_drained { self.tracer.now() } else { self.tracer.latest };
            self.housekeep();
            if now >= last_budget + BUDGET_STEP {
                last_budget = now;
                self.tracees.values_mut().for_each(|tracee| self.tracer.spend(tracee, now));
                self.answer_marks(now);
            }
            if self.timer.rings(now) {
                self.begin_epoch(None, EpochSource::Timer, now);
            }
            if self.tracer.cadence.is_due(now) {
                self.tick(false);
            }
            if is_drained {
                let _ = poll(&mut [PollFd::new(&ring, PollFlags::IN)], Some(&POLL));
            }
        }
        self.detach();
    }

    /// Returns whether the ring is empty.
    fn drain(&mut self, ring: &mut RingBuf<MapData>) -> bool {
        let is_drained = (0..BATCH).any(|_| ring.next().map(|item| self.dispatch(&item)).is_none());
        let mut has_news = false;
        for tracee in self.tracees.values_mut() {
            self.tracer.forget_blocks(tracee);
            has_news |= std::mem::take(&mut tracee.gpu.has_new_thread);
            if tracee.is_stale {
                self.tracer.refresh(tracee, false);
                has_news = true;
            }
        }
        if has_news {
            self.post_job();
        }
        is_drained
    }

    /// Returns whether to go on.
    fn obey(&mut self, commands: &Receiver<Command>, ring: &mut RingBuf<MapData>) -> bool {
        let command = match commands.try_recv() {
            Ok(command) => command,
            Err(TryRecvError::Empty) => return true,
            Err(TryRecvError::Disconnected) => Command::Stop,
        };
        // What the job did before the command must count before it.
        let asked_at = monotonic().saturating_sub(self.tracer.began);
        while !self.drain(ring) && self.tracer.latest < asked_at {}
        match command {
            Command::Mark(label, done) => {
                if self.tracees.values().any(|t| process::live_thread(t.info.pid) != Some(t.thread))
                {
                    self.tick(false);
                }
                let now = self.tracer.now();
                self.unanswered_marks.extend(done.map(|done| (now, done)));
                self.begin_epoch(label, EpochSource::Mark, now);
            }
            Command::HeapMode(mode) => {
                self.tracer.options.heap = mode;
                self.tracer.outbox.event(Event::HeapMode(mode));
            }
            Command::Stop => return false,
        }
        true
    }

    pub fn begin_epoch(&mut self, label: Option<String>, source: EpochSource, at: Nanos) {
        // A job's imports use up its credit before any training has been seen.
        if std::mem::take(&mut self.is_starting_up) {
            self.tracees.values_mut().for_each(|tracee| tracee.budget.renew());
        }
        self.report_levels(at);
        self.tracer.outbox.event(self.timer.begin(label, source, at));
    }

    fn housekeep(&mut self) {
        while let Ok(failure) = self.attach_results.try_recv() {
            self.note_attached(failure);
        }
        self.tracer.kernel.flush_diagnostics();
        self.diagnostics.try_iter().for_each(|text| self.tracer.outbox.note(text));
        if let Some(calibration) = self.calibration.take_if(|thread| thread.is_finished()) {
            self.tracer.costs = calibration.join().ok().flatten().unwrap_or(HitCosts::ASSUMED);
        }
        self.tracer.closing.retain(|thread| !thread.is_finished());
    }

    fn answer_marks(&mut self, now: Nanos) {
        let is_unsettled = self.tracer.attaching > 0
            || self.tracees.values().any(|tracee| tracee.windows.is_waiting_to_open);
        self.unanswered_marks.retain(|(at, _)| is_unsettled && now < at + LONGEST_MARK);
    }

    fn note_attached(&mut self, failure: Option<String>) {
        self.tracer.attaching = self.tracer.attaching.saturating_sub(1);
        failure.into_iter().for_each(|text| self.tracer.outbox.note(text));
    }

    /// The results go out first, since taking the probes out is slow.
    fn detach(mut self) {
        self.tick(true);
        let at = self.tracer.now();
        self.tracer.outbox.event(Event::End { at });
        let mut closing = std::mem::take(&mut self.tracer.closing);
        closing.extend(self.tracees.values_mut().flat_map(|tracee| tracee.windows.release_all()));
        drop(self);
        closing.into_iter().for_each(|thread| drop(thread.join()));
    }
}

/// Raises the limits that a large job would run into, and this thread's priority, so that a job
/// with a thread on every core does not starve it. Each is a help and none is needed.
fn make_room() {
    for resource in [Resource::Nofile, Resource::Memlock] {
        let maximum = getrlimit(resource).maximum;
        let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    }
    let _ = setpriority_process(Some(rustix::thread::gettid()), -10);
}

fn settings(options: &Options) -> Settings {
    Settings {
        sample_bytes: options.sample_bytes.into(),
        object_sample_bytes: options.sample_bytes.div_ceil(OBJECT_SAMPLING).into(),
        ring_bytes: options.ring_bytes.into(),
        fault_interval: FINEST_FAULT_INTERVAL,
        follow_children: options.follow.into(),
        watch_output: (!matches!(options.epochs, Epochs::Every(_))).into(),
        ..Settings::new_zeroed()
    }
}

pub fn trace_info(options: &Options, timer: Option<Nanos>) -> TraceInfo {
    TraceInfo {
        host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        version: env!("CARGO_PKG_VERSION").into(),
        started_unix_seconds: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        sample_bytes: options.sample_bytes.into(),
        heap_mode: options.heap,
        from_start: options.upcoming.is_some(),
        timer_epoch: timer.unwrap_or(0),
    }
}
