//! `memcreep view`: the screen, on recordings.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use tokio::{sync::watch, task::spawn_blocking};

use super::{
    analyst::{Analyst, REST},
    args, console,
    merged::Recordings,
    replay,
    screen::{self, Source},
    signals::Signals,
};
use crate::{
    analysis::Moment,
    model::{Memory, Profile, Snapshot},
};

/// The least time between two readings of many recordings.
const PAUSE: Duration = Duration::from_secs(2);

pub async fn view(args::Recordings { files }: args::Recordings) -> Result<ExitCode> {
    if let [file] = &files[..] {
        let (analysis, reader) =
            replay::load(file, &console::progress("reading", Some(replay::STEPS)))?;
        let (analyst, feed) = Analyst::start(analysis, screen::PACE)?;
        let fed = analyst.clone();
        return show(&analyst, file, move || replay::follow(reader, &fed, &feed)).await;
    }
    let sizes = sizes(&files);
    let job = Recordings::load(&files, &console::progress("reading", Some(0)))?;
    let many = Many {
        snapshots: watch::Sender::new(Arc::new(job.snapshot().clone())),
        job: watch::Sender::new(Arc::new(job)),
    };
    let (fed, followed) = (many.clone(), files.clone());
    show(&many, &files[0], move || fed.follow(&followed, sizes)).await
}

async fn show(
    source: &impl Source,
    file: &Path,
    follow: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<ExitCode> {
    ensure!(screen::is_possible(), "`view` needs a terminal; without one, use `memcreep report`");
    let follower = spawn_blocking(follow);
    let (stop, mut read) = (Signals::listen()?.first(), Ok(()));
    let end = async {
        tokio::select! {
            _ = stop => {}
            Ok(Err(error)) = follower => read = Err(error),
        }
    };
    screen::show(source, None, file, end).await?;
    read.map(|()| ExitCode::SUCCESS)
}

/// Many recordings, as they were when they were last read.
#[derive(Clone)]
struct Many {
    job: watch::Sender<Arc<Recordings>>,
    snapshots: watch::Sender<Arc<Snapshot>>,
}

impl Many {
    /// Reads them all again whenever one has grown, since their analyses may be too many to keep.
    fn follow(&self, files: &[PathBuf], mut known: Vec<Option<u64>>) -> Result<()> {
        loop {
            let (began, now) = (Instant::now(), sizes(files));
            if std::mem::replace(&mut known, now) != known {
                let job = Arc::new(Recordings::load(files, &ProgressBar::hidden())?);
                self.job.send_replace(Arc::clone(&job));
                self.snapshots.send_replace(Arc::new(job.snapshot().clone()));
            }
            thread::sleep(PAUSE.max(began.elapsed() * REST));
        }
    }
}

impl Source for Many {
    fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.subscribe()
    }

    fn profile(&self, memory: Memory, moment: Moment) -> Result<Profile> {
        let job = Arc::clone(&self.job.borrow());
        job.profiles(&[(memory, moment)], &ProgressBar::hidden())?.next().context("no profile")
    }
}

fn sizes(files: &[PathBuf]) -> Vec<Option<u64>> {
    files.iter().map(|file| Some(fs::metadata(file).ok()?.len())).collect()
}
