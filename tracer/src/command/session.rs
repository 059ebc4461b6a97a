//! A live trace from beginning to end, which `attach` and `run` share.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet, spawn_blocking},
};

use super::{
    analyst::Analyst,
    args::Trace,
    console,
    files::{self, NewFile},
    listen, mark,
    privilege::{self, Reach},
    recorder::Recorder,
    screen,
};
use crate::{
    analysis::Analysis,
    capture::{self, Capture, Command, Epochs, Options, polling, requirements::Unmet},
    export::text,
    model::Snapshot,
    recording::Writer,
};

const SAMPLE_BYTES: u32 = 32 << 10;
/// Sampling more finely than this needs the larger buffer.
const FINE_SAMPLING: u32 = 4 << 10;
const EVENTS_QUEUED: usize = 4096;
/// How often a snapshot is taken when there is no screen to show it.
const UNSEEN_PACE: Duration = Duration::from_secs(2);

/// What the checks on the machine found, before any file or job was touched.
pub struct Clearance {
    reach: Reach,
    listener: Option<TcpListener>,
}

impl Trace {
    pub async fn check(&self) -> Result<Clearance> {
        let reach = privilege::check(self)?;
        let listener = match self.listen {
            Some(address) => Some(listen::bind(address).await?),
            None => None,
        };
        Ok(Clearance { reach, listener })
    }

    pub fn has_screen(&self) -> bool {
        !self.no_tui && screen::is_possible()
    }

    /// Makes the recording for a trace of `pid`.
    pub fn create_recording(&self, pid: u32) -> Result<NewFile> {
        match &self.output {
            Some(template) => NewFile::create(&files::expand(template, pid), self.force),
            None => NewFile::create_unused(&files::expand(Path::new("memcreep-%h-%p"), pid), "mcr"),
        }
    }

    fn options(&self, pid: u32, upcoming: Option<Vec<PathBuf>>) -> Options {
        let sample_bytes = self.sample_bytes.unwrap_or(SAMPLE_BYTES);
        let ring_bytes = if sample_bytes < FINE_SAMPLING { 128 << 20 } else { 32 << 20 };
        let pattern = self.epoch_pattern.clone().map(Epochs::Pattern);
        Options {
            pid,
            upcoming,
            epochs: self.epoch_every.map(Epochs::Every).or(pattern).unwrap_or(Epochs::Auto),
            heap: self.heap.into(),
            budget: self.budget,
            sample_bytes,
            ring_bytes: self.buffer.unwrap_or(ring_bytes),
            follow: !self.no_follow,
            limit: self.limit,
        }
    }
}

pub struct Session {
    pid: u32,
    has_screen: bool,
    duration: Option<Duration>,
    recording: NewFile,
    capture: Capture,
    analyst: Analyst,
    recorder: JoinHandle<io::Result<()>>,
    /// What serves other processes. Dropping it closes their sockets.
    servers: JoinSet<()>,
}

/// A trace that has ended, although its probes may still be on their way out.
pub struct Outcome {
    pub snapshot: Arc<Snapshot>,
    had_screen: bool,
    recording: PathBuf,
    result: Result<()>,
    capture: Capture,
}

impl Session {
    /// Returns once the probes are in. Until it is watched, dropping it removes the recording.
    pub fn start(
        args: &Trace,
        Clearance { reach, listener }: Clearance,
        recording: NewFile,
        pid: u32,
        upcoming: Option<Vec<PathBuf>>,
    ) -> Result<Self> {
        let writer = recording.file.try_clone().and_then(Writer::new);
        let writer = writer.map_err(|error| files::cannot_write(&recording.path, &error))?;
        let has_screen = args.has_screen();
        let pace = if has_screen { screen::PACE } else { UNSEEN_PACE };
        let (analyst, feed) = Analyst::start(Analysis::default(), pace)?;
        let (sender, events) = mpsc::sync_channel(EVENTS_QUEUED);
        let options = args.options(pid, upcoming);
        let capture = match reach {
            Reach::Probes => {
                let _spinner = console::progress("loading the probes", None);
                capture::start(options, sender)?
            }
            Reach::Totals(lack) => {
                console::say(format!("recording totals only: {}", Unmet::Capability(lack)));
                polling::start(options, sender)?
            }
        };
        let recorder = Recorder::new(writer, capture.commands.clone());
        let recorder = spawn_blocking(move || recorder.run(&events, &feed));
        let mut servers = JoinSet::new();
        mark::serve(pid, &capture.commands, &mut servers);
        if let Some(listener) = listener {
            console::say(format!("serving http://{}/metrics", listener.local_addr()?));
            servers.spawn(listen::serve(listener, analyst.clone()));
        }
        let duration = args.duration;
        Ok(Self { pid, has_screen, duration, recording, capture, analyst, recorder, servers })
    }

    /// Shows the trace until the job ends, its time is up, the user quits or `stop` returns.
    pub async fn watch(mut self, stop: impl Future) -> Outcome {
        self.recording.keep();
        let (recording, commands) = (self.recording.path.clone(), &self.capture.commands);
        let end = async {
            tokio::select! {
                _ = stop => {}
                () = self.analyst.finished() => {}
                () = tokio::time::sleep(self.duration.unwrap_or(Duration::MAX)) => {}
            }
        };
        let shown = if self.has_screen {
            screen::show(&self.analyst, Some(commands), &recording, end).await
        } else {
            console::say(format!("tracing {} into {}", self.pid, recording.display()));
            tokio::select! {
                () = end => {}
                () = print_progress(&self.analyst) => {}
            }
            Ok(())
        };
        let _ = commands.send(Command::Stop);
        let _spinner = console::progress("naming the last stacks", None);
        self.servers.shutdown().await;
        let recorded = self.recorder.await.unwrap_or_else(|panic| Err(panic.into()));
        self.analyst.finished().await;
        let recorded = recorded.map_err(|error| files::cannot_write(&recording, &error));
        let result = recorded.context("tracing stopped, and the job is unharmed").and(shown);
        let (snapshot, had_screen) = (self.analyst.latest(), self.has_screen);
        Outcome { snapshot, had_screen, recording, result, capture: self.capture }
    }
}

impl Outcome {
    /// Says where the recording is, and returns once the probes are out.
    pub async fn conclude(self) -> Result<()> {
        if self.had_screen {
            // The top of the report has scrolled away.
            console::say(&self.snapshot.headline);
        }
        if self.result.is_ok() {
            let path = self.recording.display();
            console::say(format!("recorded in {path}; open it with `memcreep view {path}`"));
        }
        let detached = spawn_blocking(|| self.capture.thread.join().is_ok()).await?;
        ensure!(detached, "the trace ended early, through a fault in memcreep; please report it");
        self.result
    }
}

/// A line whenever the outlook changes, and otherwise ever less often, so that a log stays short.
async fn print_progress(analyst: &Analyst) {
    const PAUSES: (Duration, Duration) = (Duration::from_secs(5), Duration::from_mins(10));
    let (mut snapshots, began) = (analyst.snapshots.clone(), Instant::now());
    let (mut last, mut outlook) = (began, analyst.latest().outlook);
    while snapshots.changed().await.is_ok() {
        let snapshot = analyst.latest();
        let pause = (began.elapsed() / 5).clamp(PAUSES.0, PAUSES.1);
        if last.elapsed() >= if snapshot.outlook == outlook { pause } else { PAUSES.0 } {
            console::say(text::progress(&snapshot));
            (last, outlook) = (Instant::now(), snapshot.outlook);
        }
    }
}
