//! `memcreep attach`: trace a running job.

use std::process::ExitCode;

use anyhow::Result;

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
    let printed = console::print(|out| text::write_within(columns, &outcome.snapshot, out));
    outcome.conclude().await.and(printed).map(|()| ExitCode::SUCCESS)
}
