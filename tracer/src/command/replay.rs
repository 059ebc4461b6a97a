//! Reads recordings into an analysis.

use std::{
    fs,
    path::Path,
    sync::mpsc::{self, SyncSender},
    thread,
    time::Duration,
};

use anyhow::Result;
use indicatif::ProgressBar;

use super::analyst::Analyst;
use crate::{analysis::Analysis, model::Event, recording::Reader};

/// How often a growing recording is looked at.
const POLL: Duration = Duration::from_millis(200);
/// The parts that the progress bar counts each file in.
pub const STEPS: u64 = 1000;
/// The size from which a file is worth a second thread, and how many events are handed over at once.
const LARGE: u64 = 2 << 20;
const BATCH: usize = 256;

/// All that a recording holds so far, and a reader for what is added.
pub fn load(file: &Path, progress: &ProgressBar) -> Result<(Analysis, Reader)> {
    let (mut analysis, mut reader) = (Analysis::default(), Reader::open(file)?);
    if fs::metadata(file).is_ok_and(|file| file.len() > LARGE) {
        read_ahead(&mut reader, progress, &mut analysis)?;
    } else {
        read(&mut reader, progress, |event| analysis.apply(event))?;
    }
    if reader.damaged() {
        analysis.mark_damaged();
    }
    Ok((analysis, reader))
}

fn read(reader: &mut Reader, progress: &ProgressBar, mut take: impl FnMut(Event)) -> Result<()> {
    let mut shown = 0;
    while let Some(event) = reader.next_event()? {
        take(event);
        if let steps @ 1.. = ((reader.progress() * STEPS as f64) as u64).saturating_sub(shown) {
            progress.inc(steps);
            shown += steps;
        }
    }
    Ok(())
}

/// Decoding takes about as long as analysing, so each gets a thread.
fn read_ahead(reader: &mut Reader, progress: &ProgressBar, analysis: &mut Analysis) -> Result<()> {
    let (sender, batches) = mpsc::sync_channel::<Vec<Event>>(2);
    thread::scope(|scope| {
        let analyse = || batches.into_iter().flatten().for_each(|event| analysis.apply(event));
        thread::Builder::new().name("analysis".into()).spawn_scoped(scope, analyse)?;
        let (sender, mut batch) = (sender, Vec::new());
        read(reader, progress, |event| {
            batch.push(event);
            if batch.len() == BATCH {
                let _ = sender.send(std::mem::take(&mut batch));
            }
        })?;
        Ok(sender.send(batch)?)
    })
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
