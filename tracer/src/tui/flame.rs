//! The state of the flame graph: which profile, when to ask for another, and where the user is.

use std::time::{Duration, Instant};

use super::scroll::{Move, Scroll};
use super::tree::{ROOT, Tree};
use crate::model::{Memory, Profile};

const REFRESH: Duration = Duration::from_secs(2);

/// Decides when to ask for a profile. Each one costs the tracer a pass over all its sites.
#[derive(Debug, Default)]
pub struct Asker {
    /// What was last asked for in this visit to the view.
    pub subject: Option<(Memory, Option<usize>)>,
    /// Whether the last request is unanswered.
    pub waiting: bool,
    /// Whether a snapshot has come since the last request.
    pub outdated: bool,
    asked_at: Option<Instant>,
}

impl Asker {
    /// Whether to ask now. A held key makes one request for each answer, not one for each repeat.
    pub fn ask(&mut self, subject: (Memory, Option<usize>), refresh: bool, now: Instant) -> bool {
        let due = self.asked_at.is_none_or(|at| now.duration_since(at) >= REFRESH);
        let ask = match self.subject {
            None => true,
            Some(last) if last != subject => due || !self.waiting,
            Some(_) => due && refresh && self.outdated,
        };
        if ask {
            *self = Self {
                subject: Some(subject),
                waiting: true,
                outdated: false,
                asked_at: Some(now),
            };
        }
        ask
    }
}

#[derive(Debug)]
pub struct Graph {
    pub profile: Profile,
    pub tree: Tree,
    /// The node that fills the width.
    pub zoom: usize,
    /// `zoom`, or a node under it.
    pub selected: usize,
    pub scroll: Scroll,
    /// The earlier zooms, each above the next.
    zooms: Vec<usize>,
}

impl Graph {
    pub fn new(profile: Profile, folded: bool) -> Self {
        let tree = Tree::new(&profile, folded);
        let scroll = Scroll::default();
        Self { profile, tree, zoom: ROOT, selected: ROOT, scroll, zooms: Vec::new() }
    }

    /// Builds the tree again, from a new profile or the same one, and keeps the user's place.
    pub fn rebuild(&mut self, profile: Option<Profile>, folded: bool) {
        if let Some(profile) = profile {
            self.profile = profile;
        }
        let old = std::mem::replace(&mut self.tree, Tree::new(&self.profile, folded));
        for node in self.zooms.iter_mut().chain([&mut self.zoom, &mut self.selected]) {
            *node = self.tree.counterpart(&old, *node);
        }
        self.zooms.dedup();
        self.zooms.retain(|&node| node != self.zoom);
    }

    /// Moves towards the callers, or towards the largest callee.
    pub fn go(&mut self, step: Move) {
        let depth = self.tree.nodes[self.selected].depth;
        let depth = step.from(depth, self.scroll.page, usize::MAX);
        while self.tree.nodes[self.selected].depth > depth && self.selected != self.zoom {
            self.selected = self.tree.nodes[self.selected].parent;
        }
        while self.tree.nodes[self.selected].depth < depth
            && let Some(&child) = self.tree.children(self.selected).first()
        {
            self.selected = child;
        }
    }

    /// Moves along the selected node's row: up is left, down is right.
    pub fn go_sideways(&mut self, step: Move) {
        let level = self.tree.level(self.zoom, self.tree.nodes[self.selected].depth);
        if let Some(at) = level.iter().position(|&node| node == self.selected) {
            self.selected = level[step.from(at, 1, level.len() - 1)];
        }
    }

    pub fn zoom_in(&mut self) {
        if self.selected != self.zoom {
            self.zooms.push(std::mem::replace(&mut self.zoom, self.selected));
        }
    }

    pub fn zoom_out(&mut self) {
        self.zoom = self.zooms.pop().unwrap_or(ROOT);
    }
}
