//! A trace without probes, for a user with no privilege: the job's totals from `/proc` and NVML.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{
    Capture, Command, Options,
    gauges::{self, Discount, Gauges, Watched},
    pump::trace_info,
    readings::{self, GpuWatch, LimitWatch},
    ticks::usual_interval,
    timer::EpochTimer,
};
use crate::{
    model::{Ending, EpochSource, Event, HeapMode, Nanos, ProcessId, ProcessInfo, Tick, Usage},
    target::process,
};

const NOTE: &str =
    "There were no probes, for want of privilege, so there are totals and no stacks.";
/// A search for new processes is followed by a pause at least this many times as long as it took.
const REST: u32 = 100;

struct Member {
    info: ProcessInfo,
    start_time: Option<u64>,
    watched: Watched,
    discount: Option<Discount>,
    usage: Option<Usage>,
}

struct Poller {
    options: Options,
    events: SyncSender<Event>,
    began: Instant,
    timer: EpochTimer,
    /// Oldest first.
    members: Vec<Member>,
    admitted: u32,
    next_census: Instant,
    gauges: Gauges,
    has_nvml: bool,
    gpus: GpuWatch,
    limit: LimitWatch,
}

/// Like [`super::start`], with the same events less those that take probes.
pub fn start(options: Options, events: SyncSender<Event>) -> Result<Capture> {
    let pid = options.pid;
    let mut poller = Poller {
        timer: EpochTimer::new(&options.epochs),
        limit: LimitWatch::new(pid, options.limit),
        options: Options { heap: HeapMode::Off, sample_bytes: 0, ..options },
        events,
        began: Instant::now(),
        members: Vec::new(),
        admitted: 0,
        next_census: Instant::now(),
        gauges: Gauges::start()?,
        has_nvml: false,
        gpus: GpuWatch::default(),
    };
    poller.send(Event::Begin(trace_info(&poller.options, poller.timer.length)));
    poller.send(Event::Epoch { at: 0, label: "start".into(), source: EpochSource::Start });
    poller.send(Event::Note(NOTE.into()));
    ensure!(poller.admit(pid).is_some(), process::Untraceable::Exited(pid));
    let (commands, inbox) = mpsc::channel();
    let thread = thread::Builder::new().name("capture".into()).spawn(move || poller.run(&inbox))?;
    Ok(Capture { commands, thread })
}

impl Poller {
    fn now(&self) -> Nanos {
        self.began.elapsed().as_nanos() as Nanos
    }

    fn send(&self, event: Event) {
        let _ = self.events.send(event);
    }

    fn run(mut self, commands: &Receiver<Command>) {
        self.census();
        let job = self.gauges.board().job.clone();
        self.gauges.board().discounts = Some(gauges::discounts(&job));
        self.tick();
        while !self.members.is_empty() {
            let pause = usual_interval(self.now()).min(self.timer.length.unwrap_or(Nanos::MAX));
            let command = commands.recv_timeout(Duration::from_nanos(pause));
            let now = self.tick();
            match command {
                Ok(Command::Mark(label, _done)) => self.begin(label, EpochSource::Mark, now),
                Ok(Command::Stop) | Err(RecvTimeoutError::Disconnected) => break,
                _ if self.timer.rings(now) => self.begin(None, EpochSource::Timer, now),
                _ => {}
            }
        }
        self.send(Event::End { at: self.now() });
    }

    fn begin(&mut self, label: Option<String>, source: EpochSource, at: Nanos) {
        let epoch = self.timer.begin(label, source, at);
        self.send(epoch);
    }

    fn admit(&mut self, pid: u32) -> Option<()> {
        let thread = process::live_thread(pid).filter(|_| process::check_owner(pid).is_ok())?;
        let (id, parent) = (ProcessId(self.admitted), process::parent(pid)?);
        let (command, rank) = (process::command(thread).unwrap_or_default(), process::rank(pid));
        let info = ProcessInfo { id, at: self.now(), pid, parent, command, rank };
        self.send(Event::Process(info.clone()));
        let is_fork = self.admitted > 0 && process::is_fork(pid);
        self.members.push(Member {
            info,
            start_time: process::start_time(pid),
            watched: Watched { id, pid, thread, uses_cuda: false, cuda_threads: vec![], is_fork },
            discount: (!is_fork).then(Discount::default),
            usage: None,
        });
        self.admitted += 1;
        Some(())
    }

    /// Finds new processes, and what is new about the known ones.
    fn census(&mut self) {
        let began = Instant::now();
        if let Some(root) = self.members.first().filter(|_| self.options.follow) {
            let mut new = process::descendants(root.info.pid);
            new.retain(|pid| self.members.iter().all(|member| member.info.pid != *pid));
            new.into_iter().for_each(|pid| _ = self.admit(pid));
        }
        for Member { info, watched, .. } in &mut self.members {
            if let Some(command) = process::command(watched.thread).filter(|c| *c != info.command) {
                (info.command, info.rank) = (command, process::rank(info.pid));
                let _ = self.events.send(Event::Process(info.clone()));
            }
            watched.is_fork = watched.is_fork && process::is_fork(info.pid);
            watched.uses_cuda = watched.uses_cuda || self.has_nvml && has_driver(watched.thread);
        }
        self.gauges.board().job = self.members.iter().map(|m| m.watched.clone()).collect();
        self.next_census = Instant::now() + began.elapsed() * REST;
    }

    /// Returns the tick's time.
    fn tick(&mut self) -> Nanos {
        let at = self.now();
        for Member { info, .. } in self.members.extract_if(.., |member| !member.is_alive()) {
            let ending = ending(info.pid).unwrap_or(Ending::Unknown);
            let _ = self.events.send(Event::Exit { at, process: info.id, ending });
        }
        if Instant::now() >= self.next_census {
            self.census();
        }
        let mut tick = Tick { at: self.now(), ..Tick::default() };
        let mut board = self.gauges.board();
        let (discounts, gpus) = (board.discounts.take().unwrap_or_default(), board.gpus.take());
        drop(board);
        for member in &mut self.members {
            member.discount = discounts.get(&member.info.id).copied().or(member.discount);
            let usage =
                readings::usage(member.info.id, member.watched.thread, &mut member.discount);
            if std::mem::replace(&mut member.usage, usage) != usage || tick.usage.is_empty() {
                tick.usage.extend(usage);
            }
        }
        self.has_nvml |= gpus.is_some();
        tick.gpus = self.gpus.changes(gpus.unwrap_or_default());
        let at = tick.at;
        self.send(Event::Tick(tick));
        let bytes = self.members.iter().filter_map(|member| Some(member.usage?.total())).sum();
        if let Some(limit) = self.limit.change(at, bytes) {
            self.send(Event::Limit(limit));
        }
        at
    }
}

impl Member {
    /// Also moves on to another thread, if the watched one has exited.
    fn is_alive(&mut self) -> bool {
        let is_same = process::start_time(self.info.pid) == self.start_time;
        let thread = process::live_thread(self.info.pid).filter(|_| is_same);
        self.watched.thread = thread.unwrap_or(self.watched.thread);
        thread.is_some()
    }
}

/// Known only until its parent has waited for it.
fn ending(pid: u32) -> Option<Ending> {
    let stat = procfs::process::Process::new(pid.cast_signed()).ok()?.stat().ok()?;
    stat.exit_code.filter(|_| stat.vsize == 0).map(Ending::of_status)
}

fn has_driver(thread: u32) -> bool {
    let mappings = process::mappings(thread).unwrap_or_default();
    mappings.iter().any(|mapping| mapping.path.contains("/libcuda.so"))
}
