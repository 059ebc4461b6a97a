//! The terminal screen. It draws an immutable [`Snapshot`] and imports only the model.
//!
//! A key becomes an action (`keys`), an action changes the state (`app`), and the state is drawn
//! (`panels`). What only the caller can do leaves as a [`Request`].

mod actions;
mod app;
mod flame;
mod keys;
mod list;
mod panels;
mod scroll;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod tree;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyEventKind};
use tokio::sync::{mpsc::UnboundedSender, watch};

use self::{app::App, terminal::Screen};
use crate::model::{HeapMode, Memory, Profile, Snapshot};

/// The longest that a new snapshot or a reply waits to be noticed.
const POLL: Duration = Duration::from_millis(50);

/// What the screen asks of its caller.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Request {
    Mark,
    HeapMode(HeapMode),
    /// Write an SVG flame graph. `epoch` indexes [`Snapshot::epochs`]; `None` is now.
    Export {
        memory: Memory,
        epoch: Option<usize>,
    },
    /// Ask for a profile for the flame graph view.
    Profile {
        memory: Memory,
        epoch: Option<usize>,
    },
}

/// What the caller tells the screen.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// Shown on the bottom line for a few seconds.
    Message(String),
    Profile(Profile),
    Quit,
}

/// The channels between the screen and its caller.
#[derive(Debug)]
pub struct Link {
    /// The last snapshot stays on screen when the sender is dropped.
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
    pub requests: UnboundedSender<Request>,
    pub replies: Receiver<Reply>,
    /// False under `view`: the mark and heap keys then say that they need a live trace.
    pub live: bool,
}

/// Takes over the terminal, and blocks until the user quits, [`Reply::Quit`] arrives, the replies
/// channel closes or the terminal goes away. A panic in another thread ends it with an error.
pub fn run(link: Link) -> io::Result<()> {
    let mut screen = Screen::open()?;
    match serve(&mut screen, &link) {
        Err(_) if terminal::hung_up() => Ok(()),
        result => result,
    }
}

fn serve(screen: &mut Screen, link: &Link) -> io::Result<()> {
    let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut app = App::new(link.live, colour);
    loop {
        exchange(&mut app, link, Instant::now());
        if app.quit {
            return Ok(());
        }
        if std::mem::take(&mut app.scribbled) {
            screen.clear()?;
        }
        if std::mem::take(&mut app.dirty) {
            screen.draw(|frame| panels::draw(frame.buffer_mut(), &mut app))?;
        }
        match screen.next_event(POLL)? {
            Some(Event::Key(key)) if key.kind != KeyEventKind::Release => app.press(key),
            Some(Event::Resize(..)) => app.dirty = true,
            _ => {}
        }
    }
}

/// Takes in what the caller has sent, and sends what the app has to ask.
fn exchange(app: &mut App, link: &Link, now: Instant) {
    // `has_changed` would miss a last snapshot that was sent just before the sender was dropped.
    let snapshot = Arc::clone(&link.snapshots.borrow());
    app.receive(snapshot);
    while !app.quit {
        match link.replies.try_recv() {
            Ok(reply) => app.hear(reply),
            Err(TryRecvError::Empty) => break,
            Err(TryRecvError::Disconnected) => app.quit = true,
        }
    }
    app.tick(now);
    for request in std::mem::take(&mut app.requests) {
        if link.requests.send(request).is_err() {
            app.say("The trace is closed and takes no more requests.");
        }
    }
}
