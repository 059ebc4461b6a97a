//! Stacks, and the line of code that each is blamed on.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use rustc_hash::FxHashMap;

use crate::model::{Frame, FrameId, Holder, Language, Origin, Stack, StackId};

/// Names a line of code, and is the same in every trace of the same program.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Line(pub u64);

impl Line {
    pub fn of(frame: Option<&Frame>) -> Self {
        let mut hasher = DefaultHasher::new();
        frame
            .map(|frame| (&frame.function, &frame.file, frame.line, &frame.module))
            .hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Clone, Default)]
pub struct Blamed {
    pub stack: Stack,
    /// The index of the frame that takes the blame.
    pub index: Option<usize>,
    pub line: Line,
    /// It is part of the import of a library.
    pub is_import: bool,
}

#[derive(Default)]
pub struct Lines {
    frames: FxHashMap<FrameId, Arc<Frame>>,
    stacks: FxHashMap<StackId, Blamed>,
    /// For a stack that was in a damaged part of the recording.
    unknown: Blamed,
}

impl Lines {
    pub fn add_frame(&mut self, id: FrameId, frame: Frame) {
        self.frames.insert(id, Arc::new(frame));
    }

    pub fn add_stack(&mut self, id: StackId, frames: &[FrameId]) {
        let stack: Stack = frames.iter().filter_map(|id| self.frames.get(id).cloned()).collect();
        let index = blame(&stack);
        let line = Line::of(index.map(|index| &*stack[index]));
        // The user's own modules can do anything as they load, and that includes all the training.
        let mut not_the_users = stack.iter().rev().take_while(|frame| frame.origin != Origin::User);
        let is_import = not_the_users.any(|frame| frame.function.ends_with("_find_and_load"));
        self.stacks.insert(id, Blamed { stack, index, line, is_import });
    }

    pub fn get(&self, id: StackId) -> &Blamed {
        self.stacks.get(&id).unwrap_or(&self.unknown)
    }

    pub fn holder(&self, id: StackId, bytes: u64) -> Holder {
        let blamed = self.get(id);
        Holder { bytes, stack: Arc::clone(&blamed.stack), blamed: blamed.index }
    }
}

/// The innermost frame of the user's own code, or failing that the nearest thing to it.
fn blame(stack: &[Arc<Frame>]) -> Option<usize> {
    let choices: [fn(&Frame) -> bool; 6] = [
        |frame| frame.origin == Origin::User,
        |frame| frame.origin == Origin::Library && frame.language != Language::Native,
        |frame| frame.language == Language::Python,
        |frame| frame.origin == Origin::Library,
        |frame| frame.origin == Origin::Marker && frame.function != Frame::CUT,
        |frame| frame.origin == Origin::Runtime,
    ];
    choices.iter().find_map(|is_it| stack.iter().rposition(|frame| is_it(frame)))
}
