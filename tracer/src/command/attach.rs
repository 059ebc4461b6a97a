//! `memcreep attach`: trace a running job.

use std::{process::ExitCode, sync::Arc};

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::{args::Attach, console, session::Session, signals::Signals};
use crate::{export::text, target::process};

pub async fn attach(Attach { pid, trace }: Attach) -> Result<ExitCode> {
    let pid = process::resolve(pid)?;
    let clearance = trace.check().await?;
    process::check_owner(pid)?;
    let stop = Signals::listen()?.first();
    let session = Session::start(&trace, clearance, trace.create_recording(pid)?, pid, None)?;
    let outcome = session.watch(stop).await;
    let columns = console::columns(std::io::stdout());
    let snapshot = Arc::clone(&outcome.snapshot);
    // A stalled reader must not block this thread, which hears Ctrl-C.
    let print = move || console::print(|out| text::write_within(columns, &snapshot, out));
    let printed = spawn_blocking(print).await?;
    outcome.conclude().await.and(printed).map(|()| ExitCode::SUCCESS)
}
