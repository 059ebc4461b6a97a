//! The state of the screen, and how news from the caller changes it. No I/O and no clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::flame::{Asker, Graph};
use super::list::{self, Filter, List, Sort};
use super::scroll::Scroll;
use super::{Reply, Request};
use crate::model::{HeapMode, Memory, Row, Snapshot, Status};

const MESSAGE_LIFE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum View {
    #[default]
    Sites,
    Processes,
    Gpu,
    Books,
    Flame,
}

impl View {
    pub const ALL: [Self; 5] = [Self::Sites, Self::Processes, Self::Gpu, Self::Books, Self::Flame];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sites => "Sites",
            Self::Processes => "Processes",
            Self::Gpu => "GPU",
            Self::Books => "Books",
            Self::Flame => "Flame",
        }
    }
}

#[derive(Debug, Default)]
pub struct App {
    pub live: bool,
    pub colour: bool,
    /// What is on screen.
    pub snapshot: Arc<Snapshot>,
    /// The same, unless the screen is paused.
    pub latest: Arc<Snapshot>,
    pub paused: bool,
    pub view: View,
    /// The full-screen stack, when it is open.
    pub stack: Option<Scroll>,
    /// The help, when it is open. It covers everything else.
    pub help: Option<Scroll>,
    /// An index into the snapshot's epochs. `None` is now.
    pub epoch: Option<usize>,
    pub filter: String,
    /// Whether keys go to the filter.
    pub typing: bool,
    pub sort: Sort,
    pub folded: bool,
    pub sites: List,
    pub gpu_sites: List,
    /// The scrolling text of the Processes, GPU or Books view.
    pub page: Scroll,
    pub balances: Scroll,
    pub graph: Option<Graph>,
    /// The memory that the flame graph shows. `None` is that of the selected site.
    pub graph_memory: Option<Memory>,
    pub asker: Asker,
    /// A mode that was asked for and that no snapshot shows yet.
    pub coming_heap_mode: Option<HeapMode>,
    pub message: Option<String>,
    message_since: Option<Instant>,
    pub requests: Vec<Request>,
    /// Whether something has changed since the last frame.
    pub dirty: bool,
    /// Whether the terminal may hold text that is not ours.
    pub scribbled: bool,
    pub quit: bool,
}

impl App {
    pub fn new(live: bool, colour: bool) -> Self {
        Self { live, colour, dirty: true, ..Self::default() }
    }

    pub fn receive(&mut self, snapshot: Arc<Snapshot>) {
        if Arc::ptr_eq(&snapshot, &self.latest) {
            return;
        }
        self.coming_heap_mode.take_if(|mode| *mode == snapshot.tracing.heap_mode);
        self.latest = snapshot;
        self.catch_up();
    }

    /// Shows the latest snapshot, unless the screen is paused.
    pub fn catch_up(&mut self) {
        if !self.paused {
            self.epoch = self.epoch_in_latest();
            self.snapshot = Arc::clone(&self.latest);
            self.asker.outdated = true;
            self.dirty = true;
            self.arrange();
        }
    }

    pub fn hear(&mut self, reply: Reply) {
        self.asker.waiting = false;
        self.dirty = true;
        match (reply, &mut self.graph) {
            (Reply::Message(text), _) => self.say(text),
            (Reply::Profile(profile), Some(graph)) => graph.rebuild(Some(profile), self.folded),
            (Reply::Profile(profile), None) => self.graph = Some(Graph::new(profile, self.folded)),
            (Reply::Quit, _) => self.quit = true,
        }
    }

    /// Does what depends on the time: retires the message, and asks for a profile when one is due.
    pub fn tick(&mut self, now: Instant) {
        if self.message.is_some()
            && now.duration_since(*self.message_since.get_or_insert(now)) >= MESSAGE_LIFE
        {
            self.message = None;
            self.dirty = true;
        }
        if self.view == View::Flame {
            let (memory, epoch) = (self.memory(), self.epoch_in_latest());
            let following = self.live && self.epoch.is_none() && !self.paused;
            if self.asker.ask((memory, epoch), following || self.graph.is_none(), now) {
                self.requests.push(Request::Profile { memory, epoch });
            }
        }
    }

    pub fn say(&mut self, text: impl Into<String>) {
        self.message = Some(text.into());
        self.message_since = None;
        self.dirty = true;
    }

    /// Filters and sorts the rows. Done on a change, so that a frame touches only visible rows.
    pub fn arrange(&mut self) {
        let rows = &self.snapshot.rows;
        let order = list::arrange(rows, &Filter::new(&self.filter), self.sort, self.epoch);
        let on_gpu = order.iter().copied().filter(|&at| rows[at].memory != Memory::Host);
        self.gpu_sites.reorder(rows, on_gpu.collect());
        self.sites.reorder(rows, order);
    }

    pub fn list(&self) -> &List {
        if self.view == View::Gpu { &self.gpu_sites } else { &self.sites }
    }

    pub fn list_mut(&mut self) -> &mut List {
        if self.view == View::Gpu { &mut self.gpu_sites } else { &mut self.sites }
    }

    pub fn selected(&self) -> Option<&Row> {
        self.list().selected(&self.snapshot.rows)
    }

    /// The memory that the user is looking at.
    pub fn memory(&self) -> Memory {
        let selected = self.selected().map(|row| row.memory);
        match self.view {
            View::Sites => selected.unwrap_or(Memory::Host),
            View::Gpu => selected.unwrap_or(Memory::Gpu),
            View::Processes | View::Books => Memory::Host,
            View::Flame => self.graph_memory.or(selected).unwrap_or(Memory::Host),
        }
    }

    /// The selected epoch as the latest snapshot numbers it, which differs if epochs were merged.
    pub fn epoch_in_latest(&self) -> Option<usize> {
        let at = self.epoch?;
        let start = self.snapshot.epochs.get(at)?.start_seconds;
        let epochs = &self.latest.epochs;
        if epochs.get(at).is_some_and(|epoch| epoch.start_seconds == start) {
            return Some(at);
        }
        let begun = epochs.partition_point(|epoch| epoch.start_seconds <= start);
        (!epochs.is_empty()).then(|| begun.saturating_sub(1))
    }

    /// Whether nothing is known of the job yet.
    pub fn attaching(&self) -> bool {
        let snapshot = &self.snapshot;
        snapshot.processes.is_empty() && snapshot.rows.is_empty() && snapshot.status == Status::Open
    }
}
