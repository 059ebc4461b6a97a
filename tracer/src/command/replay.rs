//! Reads recordings into an analysis.

use std::{path::Path, sync::mpsc::SyncSender, thread, time::Duration};

use anyhow::Result;
use indicatif::ProgressBar;

use super::analyst::Analyst;
use crate::{analysis::Analysis, model::Event, recording::Reader};

/// How often a growing recording is looked at.
const POLL: Duration = Duration::from_millis(200);
/// The parts that the progress bar counts each file in.
pub const STEPS: u64 = 1000;

/// All that a recording holds so far, and a reader for what is added.
pub fn load(file: &Path, progress: &ProgressBar) -> Result<(Analysis, Reader)> {
    let (mut analysis, mut reader) = (Analysis::default(), Reader::open(file)?);
    let mut shown = 0;
    while let Some(event) = reader.next_event()? {
        analysis.apply(event);
        if let steps @ 1.. = ((reader.progress() * STEPS as f64) as u64).saturating_sub(shown) {
            progress.inc(steps);
            shown += steps;
        }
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
