//! Reads recordings into an analysis.

use std::{path::PathBuf, sync::mpsc::SyncSender, thread, time::Duration};

use anyhow::{Result, bail};

use super::{analyst::Analyst, console};
use crate::{analysis::Analysis, model::Event, recording::Reader};

/// How often a growing recording is looked at.
const POLL: Duration = Duration::from_millis(200);
/// The parts that the progress bar counts in.
const STEPS: u64 = 1000;

/// All that the recordings hold so far, and a reader for what is added.
pub fn load(files: &[PathBuf]) -> Result<(Analysis, Reader)> {
    let [file] = files else { bail!("recordings cannot be merged yet; name one") };
    let (mut analysis, mut reader) = (Analysis::default(), Reader::open(file)?);
    let progress = console::progress("reading", Some(STEPS));
    while let Some(event) = reader.next_event()? {
        analysis.apply(event);
        progress.set_position((reader.progress() * STEPS as f64) as u64);
    }
    if reader.damaged() {
        analysis.mark_damaged();
    }
    Ok((analysis, reader))
}

/// Passes on what is added to a recording, until it ends.
pub fn follow(mut reader: Reader, analyst: &Analyst, feed: &SyncSender<Event>) -> Result<()> {
    loop {
        let event = reader.next_event()?;
        if reader.damaged() {
            analyst.mark_damaged();
        }
        match event {
            Some(event @ Event::End { .. }) => return Ok(feed.send(event)?),
            Some(event) => feed.send(event)?,
            None => thread::sleep(POLL),
        }
    }
}
