//! The job's processes, and the seat that each has.

use std::collections::{BTreeMap, VecDeque};

use crate::model::{Ending, Nanos, ProcessId, ProcessInfo};

/// How many processes that have ended are remembered, besides the root and those killed.
const ENDED_KEPT: usize = 128;

pub struct Process {
    pub info: ProcessInfo,
    pub seat: usize,
    pub born: Nanos,
    pub ended: Option<(Nanos, Ending)>,
    /// For how long its heap probes have been on, not counting an open window.
    pub heap_time: Nanos,
    pub cost: Nanos,
}

impl Process {
    pub fn is_alive_at(&self, at: Nanos) -> bool {
        self.born <= at && self.ended.is_none_or(|(end, _)| at < end)
    }

    pub fn age(&self, now: Nanos) -> Nanos {
        self.ended.map_or(now, |(end, _)| end) - self.born
    }
}

#[derive(Default)]
pub struct Processes {
    all: BTreeMap<ProcessId, Process>,
    root: Option<ProcessId>,
    ended: VecDeque<ProcessId>,
}

impl Processes {
    pub fn insert(&mut self, info: ProcessInfo, seat: usize, now: Nanos) {
        let is_replaced = |root: &Process| matches!(root.ended, Some((_, Ending::Exec)));
        if self.root().is_none_or(|root| is_replaced(root) && root.info.pid == info.pid) {
            self.root.replace(info.id).and_then(|old| self.all.remove(&old));
        }
        let process = Process { info, seat, born: now, ended: None, heap_time: 0, cost: 0 };
        self.all.insert(process.info.id, process);
    }

    pub fn end(&mut self, id: ProcessId, now: Nanos, ending: Ending) {
        let Some(process) = self.all.get_mut(&id) else { return };
        process.ended = Some((now, ending));
        match ending {
            _ if self.root == Some(id) => {}
            // It lives on as another program.
            Ending::Exec => drop(self.all.remove(&id)),
            Ending::OutOfMemory => {}
            _ => self.ended.push_back(id),
        }
        if self.ended.len() > ENDED_KEPT {
            self.ended.pop_front().and_then(|old| self.all.remove(&old));
        }
    }

    pub fn live(&mut self, id: ProcessId) -> Option<&mut Process> {
        self.all.get_mut(&id).filter(|process| process.ended.is_none())
    }

    pub fn get(&self, id: ProcessId) -> Option<&Process> {
        self.all.get(&id)
    }

    pub fn root(&self) -> Option<&Process> {
        self.all.get(&self.root?)
    }

    /// The root first.
    pub fn iter(&self) -> impl Iterator<Item = &Process> {
        let others = self.all.values().filter(|process| Some(process.info.id) != self.root);
        self.root().into_iter().chain(others)
    }

    /// Who had a seat at a moment, or had it last before then.
    pub fn in_seat(&self, seat: usize, at: Nanos) -> Option<&Process> {
        self.all.values().rfind(|process| process.seat == seat && process.born <= at)
    }
}
