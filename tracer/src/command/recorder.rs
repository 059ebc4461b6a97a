//! The thread that writes each event to the recording before anything else sees it.

use std::{
    io,
    sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, TrySendError},
    time::{Duration, Instant},
};

use crate::{
    capture::Command,
    model::{EpochSource, Event},
    recording::Writer,
};

const FLUSH_EVERY: Duration = Duration::from_secs(1);

pub struct Recorder {
    /// After a failure, its cause. The trace is then stopped, and its last events only analysed.
    writer: io::Result<Writer>,
    commands: Sender<Command>,
    flush_at: Instant,
}

impl Recorder {
    pub fn new(writer: Writer, commands: Sender<Command>) -> Self {
        Self { writer: Ok(writer), commands, flush_at: Instant::now() + FLUSH_EVERY / 4 }
    }

    /// Returns when the trace has ended.
    pub fn run(mut self, events: &Receiver<Event>, analyst: &SyncSender<Event>) -> io::Result<()> {
        loop {
            match events.recv_timeout(self.flush_at.saturating_duration_since(Instant::now())) {
                Ok(event) => {
                    let is_last = matches!(event, Event::End { .. });
                    self.pass_on(event, analyst);
                    if is_last {
                        break;
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if Instant::now() >= self.flush_at {
                self.flush();
            }
        }
        self.writer?.flush()
    }

    fn pass_on(&mut self, event: Event, analyst: &SyncSender<Event>) {
        self.write(|writer| writer.push(&event));
        // Whoever marks an epoch may look at the recording next.
        if let Event::Epoch { source: EpochSource::Mark, .. } = event {
            self.flush();
        }
        if let Err(TrySendError::Full(event)) = analyst.try_send(event) {
            self.flush();
            let _ = analyst.send(event);
        }
    }

    fn flush(&mut self) {
        self.write(Writer::flush);
        self.flush_at = Instant::now() + FLUSH_EVERY;
    }

    fn write(&mut self, step: impl FnOnce(&mut Writer) -> io::Result<()>) {
        if let Ok(Err(error)) = self.writer.as_mut().map(step) {
            self.writer = Err(error);
            let _ = self.commands.send(Command::Stop);
        }
    }
}
