//! The screen, driven as its caller and its user drive it.

mod flame;
mod keys;
mod sample;
mod screens;
mod sweep;

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::{Terminal, backend::TestBackend};
use tokio::sync::{mpsc::UnboundedReceiver, watch};

use super::app::App;
use super::{Link, Reply, Request, exchange, panels};
use crate::model::Snapshot;

/// An app, with the caller's ends of its link and a clock that moves only when told to.
struct Rig {
    app: App,
    link: Link,
    snapshots: watch::Sender<Arc<Snapshot>>,
    requests: UnboundedReceiver<Request>,
    replies: mpsc::Sender<Reply>,
    now: Instant,
}

impl Rig {
    fn new(snapshot: Snapshot) -> Self {
        let (snapshots, watched) = watch::channel(Arc::new(snapshot));
        let (ask, requests) = tokio::sync::mpsc::unbounded_channel();
        let (replies, heard) = mpsc::channel();
        let link = Link { snapshots: watched, requests: ask, replies: heard, live: true };
        let (app, now) = (App::new(true, true), Instant::now());
        let mut rig = Self { app, link, snapshots, requests, replies, now };
        rig.wait(0);
        rig
    }

    fn sample() -> Self {
        Self::new(sample::snapshot())
    }

    fn wait(&mut self, seconds: u64) -> &mut Self {
        self.now += Duration::from_secs(seconds);
        exchange(&mut self.app, &self.link, self.now);
        self
    }

    fn publish(&mut self, snapshot: Snapshot) -> &mut Self {
        self.snapshots.send(Arc::new(snapshot)).unwrap();
        self.wait(0)
    }

    fn reply(&mut self, reply: Reply) -> &mut Self {
        self.replies.send(reply).unwrap();
        self.wait(0)
    }

    fn press(&mut self, key: impl Into<KeyEvent>) -> &mut Self {
        self.app.press(key.into());
        self.wait(0)
    }

    /// Control characters stand for Enter, Tab, Esc and Backspace, and arrows for themselves.
    fn keys(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.press(match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                '\x08' => KeyCode::Backspace,
                '←' => KeyCode::Left,
                '→' => KeyCode::Right,
                letter => KeyCode::Char(letter),
            });
        }
        self
    }

    fn asked(&mut self) -> Vec<Request> {
        std::iter::from_fn(|| self.requests.try_recv().ok()).collect()
    }

    fn draw(&mut self, width: u16, height: u16) -> TestBackend {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| panels::draw(frame.buffer_mut(), &mut self.app)).unwrap();
        terminal.backend().clone()
    }

    #[track_caller]
    fn shows(&mut self, words: &str) -> &mut Self {
        let screen = self.draw(80, 24).to_string();
        assert!(screen.contains(words), "no {words:?} in\n{screen}");
        self
    }

    fn order(&self) -> Vec<u64> {
        self.app.list().order.iter().map(|&at| self.app.snapshot.rows[at].key).collect()
    }

    fn selected(&self) -> u64 {
        self.app.selected().unwrap().key
    }
}
