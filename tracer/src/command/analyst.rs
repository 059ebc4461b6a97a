//! The thread that feeds the analysis and publishes its snapshots.

use std::{
    io,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::{
    analysis::{Analysis, Moment},
    model::{Event, Memory, Profile, Snapshot},
};

/// How many events can wait while a snapshot is taken.
const QUEUE: usize = 1 << 14;
/// A snapshot is followed by a pause at least this many times as long as it took.
pub const REST: u32 = 9;

#[derive(Clone)]
pub struct Analyst {
    analysis: Arc<Mutex<Analysis>>,
    /// It closes after the last snapshot, once the events have ended.
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
}

impl Analyst {
    /// Takes a snapshot every `pace` while events come.
    pub fn start(analysis: Analysis, pace: Duration) -> io::Result<(Self, SyncSender<Event>)> {
        let (publisher, snapshots) = watch::channel(Arc::new(analysis.snapshot()));
        let (feed, events) = mpsc::sync_channel(QUEUE);
        let analyst = Self { analysis: Arc::new(Mutex::new(analysis)), snapshots };
        let worker = analyst.clone();
        let work = move || worker.digest(&events, &publisher, pace);
        thread::Builder::new().name("analysis".into()).spawn(work)?;
        Ok((analyst, feed))
    }

    /// It waits for the analysis, so it is not for the thread that runs tokio.
    pub fn profile(&self, memory: Memory, moment: Moment) -> Profile {
        self.lock().profile(memory, moment)
    }

    pub fn mark_damaged(&self) {
        self.lock().mark_damaged();
    }

    pub fn latest(&self) -> Arc<Snapshot> {
        Arc::clone(&self.snapshots.borrow())
    }

    /// Returns once the last snapshot is published.
    pub async fn finished(&self) {
        let _ = self.snapshots.clone().wait_for(|_| false).await;
    }

    fn lock(&self) -> MutexGuard<'_, Analysis> {
        self.analysis.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn digest(&self, events: &Receiver<Event>, out: &watch::Sender<Arc<Snapshot>>, pace: Duration) {
        let publish = || drop(out.send_replace(Arc::new(self.lock().snapshot())));
        // The first snapshots come sooner, since the very first knows little.
        let (mut due, mut pause, mut has_changed) = (Instant::now(), pace / 16, false);
        loop {
            let wait = due.saturating_duration_since(Instant::now());
            let item = events.recv_timeout(if has_changed { wait } else { pace });
            has_changed |= item.is_ok();
            match item {
                Ok(event) => self.lock().apply(event),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return publish(),
            }
            let began = Instant::now();
            if began >= due && std::mem::take(&mut has_changed) {
                publish();
                due = Instant::now() + pause.max(began.elapsed() * REST);
                pause = pace.min(pause * 2);
            }
        }
    }
}
