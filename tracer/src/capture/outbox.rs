//! Sends events on through a thread that names stacks, which can take seconds for a large library.

use std::{
    collections::HashSet,
    io,
    sync::mpsc::{self, SyncSender},
    thread,
};

use crate::{
    model::Event,
    symbolize::{Namer, RawStack},
};

/// When this many messages wait, capture waits too, and the probes count what that loses.
const QUEUE: usize = 1 << 16;
const MOST_NOTES: usize = 100;

enum Message {
    Event(Event),
    Stack(RawStack),
}

pub struct Outbox {
    queue: SyncSender<Message>,
    notes: HashSet<String>,
}

impl Outbox {
    pub fn new(events: SyncSender<Event>) -> io::Result<Self> {
        let (queue, messages) = mpsc::sync_channel(QUEUE);
        thread::Builder::new().name("symbolize".into()).spawn(move || {
            let mut namer = Namer::default();
            let mut forward = |event| drop(events.send(event));
            for message in messages {
                match message {
                    Message::Event(event) => forward(event),
                    Message::Stack(stack) => namer.name(stack, &mut forward),
                }
            }
        })?;
        Ok(Self { queue, notes: HashSet::new() })
    }

    pub fn event(&self, event: Event) {
        let _ = self.queue.send(Message::Event(event));
    }

    pub fn stack(&self, stack: RawStack) {
        let _ = self.queue.send(Message::Stack(stack));
    }

    /// Says something once.
    pub fn note(&mut self, text: String) {
        if self.notes.len() < MOST_NOTES && self.notes.insert(text.clone()) {
            self.event(Event::Note(text));
        }
    }
}
