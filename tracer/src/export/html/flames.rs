//! The flame graphs of many moments, as the data that `flames.js` draws.
//!
//! All the moments of one kind of memory share a tree of frames, and each lists only the frames
//! whose own bytes differ from the moment before. If that is still too much, the frames that are
//! always thin are folded into their callers, so that the bytes of every frame shown stay exact.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{NAME_CHARACTERS, cut};
use crate::export::folded;
use crate::export::profile::{NO_STACK, Table};
use crate::model::{Frame, Language, Memory, Origin, Profile, Stack, units::without_templates};

/// Frames below this depth count as their caller's.
const MAX_DEPTH: usize = 512;
const LABEL_CHARACTERS: usize = 60;

pub struct Flames {
    labels: Vec<String>,
    /// The index in `labels` of the moment to show first, and of the one to compare it with.
    opening: (usize, Option<usize>),
    trees: Vec<Tree>,
}

impl Flames {
    pub fn new(labels: &[&str], moment: usize, since: Option<usize>) -> Self {
        let labels = labels.iter().map(|label| cut(label, LABEL_CHARACTERS)).collect();
        Self { labels, opening: (moment, since), trees: Vec::new() }
    }

    /// Each kind of memory takes a profile for each label, in order. The first kind is shown first.
    pub fn add(&mut self, profile: &Profile) {
        if self.trees.last().is_none_or(|tree| tree.memory != profile.memory) {
            self.trees.push(Tree::new(profile.memory));
        }
        self.trees.last_mut().into_iter().for_each(|tree| tree.add(profile));
    }

    /// At most `room` bytes, none of which can end a script element.
    pub(super) fn to_json(&self, room: usize) -> String {
        let (moment, since) = self.opening;
        let head = inert(&json!({ "labels": self.labels, "moment": moment, "since": since }));
        let trees =
            self.trees.iter().enumerate().filter(|(at, tree)| *at == 0 || tree.widest[0] > 0);
        let trees = Vec::from_iter(trees.map(|(_, tree)| tree));
        let room = room.saturating_sub(head.len() + 8) / trees.len().max(1);
        let trees = trees.iter().map(|tree| format!(",{}", tree.to_json(room)));
        format!("[{head}{}]", String::from_iter(trees))
    }
}

fn inert(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

/// A frame's name, and the class that gives it its colour.
type Name = (String, &'static str);

/// Node 0 is the root, and a node comes after its parent.
struct Tree {
    memory: Memory,
    /// Each node's parent and name.
    nodes: Vec<(usize, usize)>,
    children: FxHashMap<(usize, usize), usize>,
    names: Vec<Name>,
    name_numbers: FxHashMap<Name, usize>,
    /// The innermost node of each stack, by its address. Holding the stack keeps that its own.
    leaves: FxHashMap<*const [Arc<Frame>], (Stack, usize)>,
    /// The most that each node, with its callees, holds at any moment.
    widest: Vec<u64>,
    /// For each moment, nodes and their own bytes.
    moments: Vec<Vec<(usize, u64)>>,
}

impl Tree {
    fn new(memory: Memory) -> Self {
        let (children, names, name_numbers, leaves, moments) = Default::default();
        Self {
            memory,
            nodes: vec![(0, 0)],
            children,
            names,
            name_numbers,
            leaves,
            widest: vec![0],
            moments,
        }
    }

    fn add(&mut self, profile: &Profile) {
        let own = Vec::from_iter(profile.samples.iter().map(|s| (self.leaf(&s.stack), s.bytes)));
        let mut held = vec![0_u64; self.nodes.len()];
        own.iter().for_each(|&(node, bytes)| held[node] = held[node].saturating_add(bytes));
        for (node, &(parent, _)) in self.nodes.iter().enumerate().skip(1).rev() {
            held[parent] = held[parent].saturating_add(held[node]);
        }
        self.widest.resize(held.len(), 0);
        self.widest.iter_mut().zip(held).for_each(|(widest, held)| *widest = held.max(*widest));
        self.moments.push(own);
    }

    fn leaf(&mut self, stack: &Stack) -> usize {
        if let Some((_, leaf)) = self.leaves.get(&Arc::as_ptr(stack)) {
            return *leaf;
        }
        let leaf = match stack.is_empty() {
            true => self.child(0, &Frame::marker(NO_STACK)),
            false => {
                stack.iter().take(MAX_DEPTH).fold(0, |parent, frame| self.child(parent, frame))
            }
        };
        self.leaves.insert(Arc::as_ptr(stack), (Arc::clone(stack), leaf));
        leaf
    }

    fn child(&mut self, parent: usize, frame: &Frame) -> usize {
        let class = match (frame.origin, frame.language) {
            (Origin::Marker, _) => "marker",
            (Origin::User, _) => "user",
            (_, Language::Python) => "python",
            _ => "native",
        };
        let name = (cut(&without_templates(&folded::title(frame)), NAME_CHARACTERS), class);
        let name = *self.name_numbers.entry(name).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() - 1
        });
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.nodes.push((parent, name));
            self.nodes.len() - 1
        })
    }

    /// With as many frames as fit.
    fn to_json(&self, room: usize) -> String {
        let mut thinnest = 1_u64;
        loop {
            match self.encode(thinnest, room) {
                Some(json) => return json,
                None if thinnest > self.widest[0] || thinnest == u64::MAX => return "null".into(),
                None => thinnest = thinnest.saturating_mul(2).max(self.widest[0] >> 20),
            }
        }
    }

    /// Without the frames that never hold `thinnest` bytes. `None` if it takes more than `room`.
    fn encode(&self, thinnest: u64, room: usize) -> Option<String> {
        let (mut names, mut nodes) = (Table::new(), Vec::new());
        let mut shown_as = vec![0; self.nodes.len()];
        for (node, &(parent, name)) in self.nodes.iter().enumerate().skip(1) {
            shown_as[node] = shown_as[parent];
            if self.widest[node] >= thinnest {
                nodes.push([shown_as[parent], names.number(name)]);
                shown_as[node] = nodes.len();
            }
        }
        let names = Vec::from_iter(names.values.iter().map(|&name| &self.names[name]));
        let is_folded = self.widest.iter().skip(1).any(|widest| (1..thinnest).contains(widest));
        let mut json = inert(&json!({
            "memory": self.memory.in_prose(),
            "thinnest": is_folded.then_some(thinnest),
            "names": names,
            "nodes": nodes.as_flattened(),
        }));
        json.pop();
        json += ",\"changes\":[";
        let mut before = vec![0_u64; nodes.len() + 1];
        for own in &self.moments {
            let mut now = vec![0_u64; before.len()];
            for &(node, bytes) in own {
                now[shown_as[node]] = now[shown_as[node]].saturating_add(bytes);
            }
            let changed = (0..now.len()).filter(|&node| now[node] != before[node]);
            let pairs = Vec::from_iter(changed.map(|node| format!("{node},{}", now[node])));
            json += &format!("[{}],", pairs.join(","));
            if json.len() + 3 > room {
                return None;
            }
            before = now;
        }
        Some(format!("{}]}}", json.trim_end_matches(',')))
    }
}
