//! A profile's stacks, merged into the tree that the flame graph draws.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Frame, Origin, Profile};

pub const ROOT: usize = 0;

/// Whether folding hides this frame.
pub fn folds(frame: &Frame) -> bool {
    matches!(frame.origin, Origin::Library | Origin::Runtime)
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// The root is its own parent.
    pub parent: usize,
    pub depth: usize,
    /// How many bytes lie to its left in the graph.
    pub start: u64,
    pub bytes: u64,
    pub blocks: u64,
    frame: usize,
    children: Range<usize>,
}

#[derive(Debug)]
pub struct Tree {
    /// Parents come before their children.
    pub nodes: Vec<Node>,
    frames: Vec<Arc<Frame>>,
    /// Every node but the root, by parent and then largest first.
    children: Vec<usize>,
}

impl Tree {
    pub fn new(profile: &Profile, folded: bool) -> Self {
        let mut nodes = vec![Node::default()];
        let mut frames = vec![Arc::new(Frame::marker("all"))];
        // Equal frames nearly always share an address, which is far cheaper to hash than text.
        let mut by_address = FxHashMap::default();
        let mut by_value = FxHashMap::default();
        let mut edges = FxHashMap::default();
        for sample in profile.samples.iter().filter(|sample| sample.bytes > 0) {
            // A stack with none of the user's code keeps its frames: nothing else would name it.
            let fold = folded && sample.stack.iter().any(|frame| frame.origin == Origin::User);
            let mut at = ROOT;
            for frame in sample.stack.iter().filter(|frame| !(fold && folds(frame))) {
                let frame = *by_address.entry(Arc::as_ptr(frame)).or_insert_with(|| {
                    *by_value.entry(&**frame).or_insert_with(|| {
                        frames.push(Arc::clone(frame));
                        frames.len() - 1
                    })
                });
                at = *edges.entry((at, frame)).or_insert_with(|| {
                    let depth = nodes[at].depth + 1;
                    nodes.push(Node { parent: at, depth, frame, ..Node::default() });
                    nodes.len() - 1
                });
            }
            nodes[at].add(sample.bytes, sample.blocks);
        }
        for at in (1..nodes.len()).rev() {
            let Node { parent, bytes, blocks, .. } = nodes[at];
            nodes[parent].add(bytes, blocks);
        }
        let children = lay_out(&mut nodes);
        Self { nodes, frames, children }
    }

    pub fn frame(&self, node: usize) -> &Frame {
        &self.frames[self.nodes[node].frame]
    }

    /// Largest first.
    pub fn children(&self, node: usize) -> &[usize] {
        &self.children[self.nodes[node].children.clone()]
    }

    /// The nodes at `depth` under `top`, from left to right.
    pub fn level(&self, top: usize, depth: usize) -> Vec<usize> {
        (self.nodes[top].depth..depth).fold(vec![top], |level, _| {
            level.iter().flat_map(|&node| self.children(node)).copied().collect()
        })
    }

    /// The nodes from just under the root down to `node`.
    pub fn path(&self, node: usize) -> Vec<usize> {
        let up = std::iter::successors(Some(node), |&node| Some(self.nodes[node].parent));
        let mut path: Vec<usize> = up.take_while(|&node| node != ROOT).collect();
        path.reverse();
        path
    }

    /// The node here that is nearest to `node` of another tree. Frames that only one of the trees
    /// folds away are stepped over.
    pub fn counterpart(&self, other: &Self, node: usize) -> usize {
        let mut at = ROOT;
        for frame in other.path(node).into_iter().map(|node| other.frame(node)) {
            match self.find(at, frame) {
                Some(found) => at = found,
                None if folds(frame) => {}
                None => break,
            }
        }
        at
    }

    fn find(&self, under: usize, frame: &Frame) -> Option<usize> {
        let mut level = self.children(under).to_vec();
        loop {
            let found = level.iter().copied().find(|&node| self.frame(node) == frame);
            if found.is_some() || level.is_empty() || folds(frame) {
                return found;
            }
            let hidden = level.iter().filter(|&&node| folds(self.frame(node)));
            level = hidden.flat_map(|&node| self.children(node)).copied().collect();
        }
    }
}

impl Node {
    fn add(&mut self, bytes: u64, blocks: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
        self.blocks = self.blocks.saturating_add(blocks);
    }
}

/// Orders each node's children and places them side by side.
fn lay_out(nodes: &mut [Node]) -> Vec<usize> {
    let mut children: Vec<usize> = (1..nodes.len()).collect();
    children.sort_by_key(|&node| (nodes[node].parent, Reverse(nodes[node].bytes)));
    let mut start = 0;
    for (position, &node) in children.iter().enumerate() {
        let parent = &mut nodes[nodes[node].parent];
        if parent.children.is_empty() {
            parent.children.start = position;
            start = parent.start;
        }
        parent.children.end = position + 1;
        nodes[node].start = start;
        start = start.saturating_add(nodes[node].bytes);
    }
    children
}
