//! Runs the screen, and answers what it asks.

use std::{
    env, io,
    path::Path,
    pin::pin,
    sync::{
        Arc,
        mpsc::{self, Sender},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    sync::{mpsc::unbounded_channel, watch},
    task::spawn_blocking,
};

use super::{
    analyst::Analyst,
    console,
    files::{self, NewFile},
};
use crate::{
    analysis::Moment,
    capture::Command,
    export::svg,
    model::{Memory, Profile, Snapshot},
    tui::{self, Link, Reply, Request},
};

/// How often the screen gets a new snapshot.
pub const PACE: Duration = Duration::from_millis(500);

/// Whether there is a terminal that can show it.
pub fn is_possible() -> bool {
    console::is_ours(io::stdout()) && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// What the screen is fed from.
pub trait Source: Clone + Send + 'static {
    fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>>;

    /// It may take long, so it is not for the thread that runs tokio.
    fn profile(&self, memory: Memory, moment: Moment) -> Result<Profile>;
}

impl Source for Analyst {
    fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.clone()
    }

    fn profile(&self, memory: Memory, moment: Moment) -> Result<Profile> {
        Ok(self.profile(memory, moment))
    }
}

/// Returns when the user quits or `end` returns, with the terminal restored.
pub async fn show(
    source: &impl Source,
    commands: Option<&Sender<Command>>,
    recording: &Path,
    end: impl Future,
) -> Result<()> {
    let ((requests, mut asked), (answers, replies)) = (unbounded_channel(), mpsc::channel());
    let (snapshots, live) = (source.snapshots(), commands.is_some());
    let screen = spawn_blocking(move || tui::run(Link { snapshots, requests, replies, live }));
    let steer = |command| commands.map(|commands| commands.send(command));
    let mut end = pin!(end);
    while let Some(request) =
        tokio::select! { request = asked.recv() => request, _ = &mut end => None }
    {
        match request {
            Request::Mark => drop(steer(Command::Mark(None, None))),
            Request::HeapMode(mode) => drop(steer(Command::HeapMode(mode))),
            Request::Profile { memory, epoch } | Request::Export { memory, epoch } => {
                let (source, answers) = (source.clone(), answers.clone());
                let stem = recording.with_extension("");
                spawn_blocking(move || {
                    let profile =
                        source.profile(memory, epoch.map_or(Moment::Settled, Moment::Epoch));
                    let reply = profile.and_then(|profile| match request {
                        Request::Export { .. } => export(&profile, &stem).map(Reply::Message),
                        _ => Ok(Reply::Profile(profile)),
                    });
                    let _ = answers
                        .send(reply.unwrap_or_else(|error| Reply::Message(format!("{error:#}"))));
                });
            }
        }
    }
    let _ = answers.send(Reply::Quit);
    screen.await?.context("cannot use the terminal; add --no-tui, or use `memcreep report`")
}

/// Writes a flame graph beside the recording, or else here, and returns what to tell the user.
fn export(profile: &Profile, stem: &Path) -> Result<String> {
    let suffix = match profile.memory {
        Memory::Host => "",
        Memory::Gpu => "-gpu",
        Memory::Pinned => "-pinned",
    };
    let beside = files::with_suffix(stem, suffix);
    let here = Path::new(beside.file_name().unwrap_or_default());
    let create = |stem| NewFile::create_unused(stem, "svg");
    let mut new = create(&beside).or_else(|_| create(here))?;
    svg::write(profile, &mut new.file).map_err(|error| files::cannot_write(&new.path, &error))?;
    new.keep();
    Ok(format!("Wrote {}", new.path.display()))
}
