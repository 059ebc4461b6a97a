//! Turns a running job into events. This is the only module that talks to the probes.
//!
//! ```text
//! ring buffer -> dispatch -> space (unwind) -> ledger -> ticks -> symbolize -> events
//!                                  budget -> windows -> uprobes in and out
//! ```

mod budget;
mod dispatch;
mod epochs;
mod functions;
mod gauges;
mod gpu;
mod inspect;
mod kernel;
mod module;
pub mod nvml;
mod outbox;
pub mod polling;
mod pump;
mod python;
mod readings;
mod space;
mod stacks;
mod ticks;
mod timer;
mod tracee;
mod tree;
mod windows;

use std::{
    path::PathBuf,
    sync::mpsc::{self, Receiver, Sender, SyncSender},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, Result};
use regex::bytes::Regex;

pub use self::{
    inspect::{Inspection, inspect, try_probes},
    kernel::requirements,
};
use crate::model::{Event, HeapMode};

/// What begins an epoch, besides a mark.
#[derive(Clone, Debug)]
pub enum Epochs {
    /// The job's usual lines once one is seen, and until then time.
    Auto,
    Every(Duration),
    Pattern(Regex),
}

#[derive(Clone, Debug)]
pub struct Options {
    pub pid: u32,
    /// For a job that has not begun: the files that it is about to load.
    pub upcoming: Option<Vec<PathBuf>>,
    pub epochs: Epochs,
    pub heap: HeapMode,
    /// The share of the job's time that probes may take.
    pub budget: f64,
    pub sample_bytes: u32,
    /// A power of two.
    pub ring_bytes: u32,
    pub follow: bool,
    pub limit: Option<u64>,
}

#[derive(Debug)]
pub enum Command {
    /// Begin an epoch, and drop the sender once it has begun and no probe is on its way in.
    Mark(Option<String>, Option<tokio::sync::oneshot::Sender<()>>),
    HeapMode(HeapMode),
    Stop,
}

/// A trace under way. It ends with the job, on [`Command::Stop`], or when `commands` is dropped.
pub struct Capture {
    pub commands: Sender<Command>,
    /// It ends once every probe is out again.
    pub thread: JoinHandle<()>,
}

/// Returns once the job's mappings and pages are traced. Its uprobes follow a moment later, unless
/// it is `upcoming`, in which case they are in too.
pub fn start(options: Options, events: SyncSender<Event>) -> Result<Capture> {
    let (commands, inbox): (_, Receiver<Command>) = mpsc::channel();
    let (started, outcome) = mpsc::channel();
    let work = move || match pump::Pump::attach(options, events) {
        Ok((pump, ring)) => {
            let _ = started.send(Ok(()));
            pump.run(ring, &inbox);
        }
        Err(error) => drop(started.send(Err(error))),
    };
    let thread = thread::Builder::new().name("capture".into()).spawn(work)?;
    outcome.recv().context("the capture thread died")??;
    Ok(Capture { commands, thread })
}
