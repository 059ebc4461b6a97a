//! Reads recordings into an analysis.

use std::{path::PathBuf, sync::mpsc::SyncSender, thread, time::Duration};

use anyhow::{Result, bail};

use super::analyst::Analyst;
use crate::{analysis::Analysis, model::Event, recording::Reader};

/// How often a growing recording is looked at.
const POLL: Duration = Duration::from_millis(200);

/// All that the recordings hold so far, and a reader for what is added.
pub fn load(files: &[PathBuf]) -> Result<(Analysis, Reader)> {
    let [file] = files else { bail!("recordings cannot be merged yet; name one") };
    let (mut analysis, mut reader) = (Analysis::default(), Reader::open(file)?);
    while let Some(event) = reader.next_event()? {
        analysis.apply(event);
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
