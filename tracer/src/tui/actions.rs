//! What each key does to the state.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};

use super::Request;
use super::app::{App, View};
use super::flame::Graph;
use super::keys::{Action, Key};
use super::scroll::{Move, Scroll};
use super::text;
use crate::model::{HeapMode, Memory, Status};

const LONGEST_FILTER: usize = 200;

impl App {
    pub fn press(&mut self, event: KeyEvent) {
        let key = Key::from(event);
        self.dirty |= self.message.take().is_some();
        if self.typing && self.edit_filter(key) {
            self.dirty = true;
            self.arrange();
        } else if let Some(action) = key.action() {
            self.dirty = true;
            self.act(action);
        }
    }

    /// Returns false for a key that keeps its usual meaning, such as an arrow or Ctrl-C.
    fn edit_filter(&mut self, key: Key) -> bool {
        match key {
            Key::Plain(KeyCode::Char(letter)) if self.filter.len() < LONGEST_FILTER => {
                self.filter.push(letter);
            }
            Key::Plain(KeyCode::Char(_)) => {}
            Key::Plain(KeyCode::Backspace) | Key::Ctrl('h') => drop(self.filter.pop()),
            Key::Ctrl('u') => self.filter.clear(),
            Key::Plain(KeyCode::Enter) => self.typing = false,
            Key::Plain(KeyCode::Esc) => (self.typing, self.filter) = (false, String::new()),
            _ => return false,
        }
        true
    }

    fn act(&mut self, action: Action) {
        let views = View::ALL.len();
        let leap = (self.snapshot.epochs.len() / 10).max(2).cast_signed();
        match action {
            Action::Quit => self.quit = true,
            Action::Repaint => self.scribbled = true,
            Action::Move(step) => self.go(step),
            // Any other key only closes the help, so that nothing happens out of sight.
            _ if self.help.is_some() => self.help = None,
            Action::Help => (self.help, self.typing) = (Some(Scroll::default()), false),
            Action::NextView => self.show(View::ALL[(self.view as usize + 1) % views]),
            Action::PreviousView => self.show(View::ALL[(self.view as usize + views - 1) % views]),
            Action::Show(view) => self.show(view),
            Action::Open | Action::ZoomOut | Action::Back if self.stack.is_some() => {
                self.stack = None;
            }
            Action::Open if matches!(self.view, View::Sites | View::Gpu) => self.open_stack(),
            Action::Open => self.in_graph(Graph::zoom_in),
            Action::ZoomOut => self.in_graph(Graph::zoom_out),
            Action::Left => self.in_graph(|graph| graph.go_sideways(Move::Up)),
            Action::Right => self.in_graph(|graph| graph.go_sideways(Move::Down)),
            Action::Back if self.filter.is_empty() => self.set_epoch(None),
            Action::Back => {
                self.filter.clear();
                self.arrange();
            }
            Action::Fold => self.fold(),
            Action::Filter => {
                if matches!(self.view, View::Processes | View::Books) {
                    self.show(View::Sites);
                }
                (self.typing, self.stack) = (true, None);
            }
            Action::Sort => {
                self.sort = self.sort.next();
                self.arrange();
            }
            Action::Earlier => self.step_epoch(-1),
            Action::Later => self.step_epoch(1),
            Action::MuchEarlier => self.step_epoch(-leap),
            Action::MuchLater => self.step_epoch(leap),
            Action::NextMemory => self.next_memory(),
            Action::Pause => {
                self.paused = !self.paused;
                self.catch_up();
            }
            Action::Mark => self.mark(),
            Action::Export => self.export(),
            Action::NextHeapMode => self.next_heap_mode(),
        }
    }

    fn show(&mut self, view: View) {
        (self.view, self.stack, self.page) = (view, None, Scroll::default());
        self.asker.subject = None;
        // Fixed on entry, so that the graph does not switch when another row rises to the top.
        self.graph_memory = self.sites.selected(&self.snapshot.rows).map(|row| row.memory);
    }

    fn go(&mut self, step: Move) {
        if let Some(scroll) = self.help.as_mut().or(self.stack.as_mut()) {
            return scroll.go(step);
        }
        let by_page = matches!(step, Move::PageUp | Move::PageDown);
        let snapshot = Arc::clone(&self.snapshot);
        match self.view {
            View::Processes => self.page.go(step),
            View::Gpu | View::Books if by_page => self.page.go(step),
            View::Gpu if self.gpu_sites.order.is_empty() => self.page.go(step),
            View::Sites | View::Gpu => self.list_mut().go(&snapshot.rows, step),
            View::Books => {
                let count = snapshot.epochs.len();
                let age = step.from(self.epoch_age(), 1, count);
                self.set_epoch((age > 0).then(|| count - age));
            }
            View::Flame => self.in_graph(|graph| graph.go(step)),
        }
    }

    /// How many steps back from now the selected epoch is.
    pub fn epoch_age(&self) -> usize {
        self.epoch.map_or(0, |epoch| self.snapshot.epochs.len() - epoch)
    }

    /// Now is one step past the last epoch.
    fn step_epoch(&mut self, by: isize) {
        let count = self.snapshot.epochs.len();
        let to = self.epoch.unwrap_or(count).saturating_add_signed(by);
        self.set_epoch((to < count).then_some(to));
    }

    fn set_epoch(&mut self, epoch: Option<usize>) {
        self.epoch = epoch;
        self.arrange();
    }

    fn open_stack(&mut self) {
        let snapshot = Arc::clone(&self.snapshot);
        self.list_mut().choose(&snapshot.rows);
        self.stack = self.selected().map(|_| Scroll::default());
    }

    fn in_graph(&mut self, change: impl FnOnce(&mut Graph)) {
        if let (View::Flame, Some(graph)) = (self.view, &mut self.graph) {
            change(graph);
        }
    }

    fn fold(&mut self) {
        self.folded = !self.folded;
        if let Some(graph) = &mut self.graph {
            graph.rebuild(None, self.folded);
        }
    }

    fn next_memory(&mut self) {
        self.graph_memory = Some(match self.memory() {
            Memory::Host => Memory::Gpu,
            Memory::Gpu => Memory::Pinned,
            Memory::Pinned => Memory::Host,
        });
    }

    fn export(&mut self) {
        let memory = self.memory();
        self.requests.push(Request::Export { memory, epoch: self.epoch_in_latest() });
        self.say(format!("Exporting a flame graph of {} memory...", memory.in_prose()));
    }

    fn mark(&mut self) {
        if self.can_steer("Marking an epoch") {
            self.requests.push(Request::Mark);
            self.say("Marked: a new epoch begins.");
        }
    }

    fn next_heap_mode(&mut self) {
        if !self.can_steer("Switching heap tracing") {
            return;
        }
        if !self.latest.trace.has_probes() {
            return self.say("Tracing the heap takes probes; start memcreep with sudo.");
        }
        let (mode, meaning) = match self.coming_heap_mode.unwrap_or(self.latest.tracing.heap_mode) {
            HeapMode::Auto => (HeapMode::Always, "no budget, so a busy job slows down"),
            HeapMode::Always => (HeapMode::Off, "mappings, pages and GPUs are still traced"),
            HeapMode::Off => (HeapMode::Auto, "as much as the budget allows"),
        };
        self.coming_heap_mode = Some(mode);
        self.requests.push(Request::HeapMode(mode));
        self.say(format!("Heap tracing {}: {meaning}.", text::heap_mode(mode)));
    }

    /// Whether there is a running trace to act on. Says why not.
    fn can_steer(&mut self, what: &str) -> bool {
        if !self.live {
            self.say(format!("{what} needs a live trace; this is a recording."));
        } else if self.latest.status != Status::Open {
            self.say(format!("{what} needs a live trace; this one has ended."));
        }
        self.live && self.latest.status == Status::Open
    }
}
