//! `memcreep report`: the verdicts, for a person or a script.

use std::process::ExitCode;

use anyhow::Result;

use super::{args::Report, console, merged::Recordings};
use crate::export::{json, text};

const ALARM: u8 = 3;

pub fn report(args: &Report) -> Result<ExitCode> {
    let job = Recordings::load(&args.recordings.files, &console::progress("reading", Some(0)))?;
    let snapshot = job.snapshot();
    console::print(|out| match args.json {
        true => json::write(snapshot, out),
        false => text::write_within(console::columns(std::io::stdout()), snapshot, out),
    })?;
    Ok(if args.fail_on_growth && snapshot.has_alarm() { ALARM.into() } else { ExitCode::SUCCESS })
}
