//! `memcreep view`: the screen, on recordings.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use tokio::task::spawn_blocking;

use super::{analyst::Analyst, args::Recordings, replay, screen, signals::Signals};

pub async fn view(Recordings { files }: Recordings) -> Result<ExitCode> {
    let (analysis, reader) = replay::load(&files)?;
    ensure!(screen::is_possible(), "`view` needs a terminal; without one, use `memcreep report`");
    let (analyst, feed) = Analyst::start(analysis, screen::PACE)?;
    let fed = analyst.clone();
    let follower = spawn_blocking(move || replay::follow(reader, &fed, &feed));
    let (stop, mut read) = (Signals::listen()?.first(), Ok(()));
    let end = async {
        tokio::select! {
            _ = stop => {}
            Ok(Err(error)) = follower => read = Err(error),
        }
    };
    screen::show(&analyst, None, &files[0], end).await?;
    read.map(|()| ExitCode::SUCCESS)
}
