//! Stacks, and the line of code that each is blamed on.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, OnceLock},
};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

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

/// A frame, with all that a stack needs to know of it.
struct Known {
    frame: Arc<Frame>,
    line: Line,
    claim: u8,
    is_importer: bool,
}

#[derive(Default)]
pub struct Blamed {
    /// Places in `Lines::frames`.
    frames: Box<[u32]>,
    /// Made when it is first wanted, which for most stacks is never.
    stack: OnceLock<Stack>,
    as_writer: OnceLock<Stack>,
    /// The index of the frame that takes the blame.
    pub index: Option<usize>,
    pub line: Line,
    /// It is part of the import of a library.
    pub is_import: bool,
}

#[derive(Default)]
pub struct Lines {
    frames: IndexMap<FrameId, Known, FxBuildHasher>,
    stacks: IndexMap<StackId, Blamed, FxBuildHasher>,
    /// For a stack that was in a damaged part of the recording.
    unknown: Blamed,
}

impl Lines {
    pub fn add_frame(&mut self, id: FrameId, frame: Frame) {
        let (line, claim) = (Line::of(Some(&frame)), claim(&frame));
        let is_importer = frame.function.ends_with("_find_and_load");
        self.frames.insert(id, Known { frame: Arc::new(frame), line, claim, is_importer });
    }

    /// A frame's number is its place, unless some were lost to damage.
    fn place(&self, id: &FrameId) -> Option<u32> {
        match self.frames.get_index(id.0 as usize) {
            Some((there, _)) if there == id => Some(id.0),
            _ => self.frames.get_index_of(id).map(|place| place as u32),
        }
    }

    pub fn add_stack(&mut self, id: StackId, ids: &[FrameId]) {
        let mut frames: Vec<u32> = Vec::with_capacity(ids.len());
        frames.extend(ids.iter().filter_map(|id| self.place(id)));
        let (mut blamed, mut is_import) = (None::<(usize, &Known)>, false);
        for (index, place) in frames.iter().enumerate().rev() {
            let known = &self.frames[*place as usize];
            if known.claim > blamed.map_or(0, |(_, blamed)| blamed.claim) {
                blamed = Some((index, known));
            }
            // The user's own modules can do anything as they load, and that includes all the training.
            if known.claim == USERS {
                break;
            }
            is_import |= known.is_importer;
        }
        let line = blamed.map_or_else(|| Line::of(None), |(_, known)| known.line);
        let (frames, index) = (frames.into(), blamed.map(|(index, _)| index));
        self.stacks.insert(id, Blamed { frames, index, line, is_import, ..Blamed::default() });
    }

    pub fn get(&self, id: StackId) -> &Blamed {
        self.stacks.get(&id).unwrap_or(&self.unknown)
    }

    pub fn stack(&self, id: StackId) -> &Stack {
        let (blamed, frame) = (self.get(id), |place: &u32| &self.frames[*place as usize].frame);
        blamed.stack.get_or_init(|| blamed.frames.iter().map(frame).cloned().collect())
    }

    /// The same, marked as no more than the first to write to some heap pages.
    pub fn as_writer(&self, id: StackId) -> &Stack {
        let mark = || Arc::new(Frame::marker(Frame::FIRST_WRITE));
        self.get(id)
            .as_writer
            .get_or_init(|| self.stack(id).iter().cloned().chain([mark()]).collect())
    }

    pub fn holder(&self, id: StackId, bytes: u64) -> Holder {
        Holder { bytes, stack: Arc::clone(self.stack(id)), blamed: self.get(id).index }
    }
}

const USERS: u8 = 6;

/// The blame goes to the innermost frame with the highest claim: one of the user's own code, or
/// failing that the nearest thing to it.
fn claim(frame: &Frame) -> u8 {
    match (frame.origin, frame.language) {
        (Origin::User, _) => USERS,
        (Origin::Library, Language::Python | Language::Jit) => 5,
        (_, Language::Python) => 4,
        (Origin::Library, _) => 3,
        (Origin::Marker, _) if frame.function == Frame::CUT => 0,
        (Origin::Marker, _) => 2,
        (Origin::Runtime, _) => 1,
    }
}
