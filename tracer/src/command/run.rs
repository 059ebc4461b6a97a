//! `memcreep run`: start a job and trace it. Once it has started, nothing that goes wrong with the
//! trace touches it or changes its exit status.

use std::{
    io::{self, Write},
    os::unix::fs::FileExt,
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;

use super::{
    args::Run,
    console,
    files::{self, NewFile},
    job::{Held, Status},
    session::Session,
    signals::Signals,
};
use crate::{export::text, target::process};

/// No terminal scrolls back through a week of progress bars.
const LONGEST_REPLAY: u64 = 1 << 20;

pub async fn run(Run { trace, command }: Run) -> Result<ExitCode> {
    process::check_proc()?;
    let clearance = trace.check().await?;
    // The job is forked first, so that it inherits our signal settings as we found them.
    let mut job = Held::new(&command, trace.has_screen())?;
    Signals::listen()?.forward_to(job.pid);
    let pid = job.pid.as_raw_pid().cast_unsigned();
    let recording = trace.create_recording(pid)?;
    let log_path = files::with_suffix(&recording.path, ".log");
    let log = trace.has_screen().then(|| NewFile::create(&log_path, trace.force));
    let mut log = log.transpose()?;
    let upcoming = Some(std::mem::take(&mut job.upcoming));
    let session = Session::start(&trace, clearance, recording, pid, upcoming)?;
    let status = job.release(log.as_ref().map(|log| &log.file))?;
    log.iter_mut().for_each(NewFile::keep);

    let outcome = session.watch(status.wait()).await;
    let mut replay = log.as_ref().map(|log| Replay { log, shown: 0 });
    replay.iter_mut().for_each(Replay::catch_up);
    // Standard output is the job's.
    let _ =
        text::write_within(console::columns(io::stderr()), &outcome.snapshot, &mut io::stderr());
    outcome.conclude().await.unwrap_or_else(|error| console::complain(&error));
    if let Some(replay) = replay {
        replay.follow(&status).await;
    }
    Ok(status.wait().await.into())
}

/// Shows what the job printed while the screen was up.
struct Replay<'a> {
    log: &'a NewFile,
    shown: u64,
}

impl Replay<'_> {
    fn catch_up(&mut self) {
        let (mut piece, mut out) = (vec![0; 64 << 10], io::stdout());
        // A job can print faster than a terminal shows it, so this stops at the present end.
        let end = self.log.file.metadata().map_or(0, |log| log.len());
        if self.shown == 0 && end > LONGEST_REPLAY {
            console::say(format!("the job's earlier output is in {}", self.log.path.display()));
            self.shown = end - LONGEST_REPLAY;
        }
        while self.shown < end
            && let Ok(length @ 1..) = self.log.file.read_at(&mut piece, self.shown)
        {
            self.shown += length as u64;
            let _ = out.write_all(&piece[..length]).and_then(|()| out.flush());
        }
    }

    async fn follow(mut self, status: &Status) {
        if status.now().is_none() {
            console::say("the job runs on untraced, and its output follows; Ctrl-C interrupts it");
        }
        while tokio::time::timeout(Duration::from_millis(100), status.wait()).await.is_err() {
            self.catch_up();
        }
        self.catch_up();
    }
}
