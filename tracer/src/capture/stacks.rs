//! Gives each distinct frame and stack a number. Names wait until a stack holds memory at a tick,
//! which most never do.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{
    model::{Frame, StackId},
    symbolize::{RawFrame, RawStack},
    target::files::Files,
};

/// Past this many frames in all, a new stack is cut to its inner end.
const FRAME_LIMIT: usize = 32 << 20;
const FRAMES_WHEN_FULL: usize = 4;

/// What makes two frames the same.
#[derive(Eq, Hash, PartialEq)]
pub enum FrameKey {
    Native { module: u32, address: u64 },
    Python { function: Arc<str>, file: Arc<str>, line: Option<u32> },
    Anonymous { pid: u32, address: u64 },
    Probed(u8),
    Marker(Arc<str>),
}

#[derive(Default)]
pub struct Stacks {
    numbers: FxHashMap<FrameKey, u32>,
    frames: Vec<RawFrame>,
    ids: FxHashMap<Arc<[u32]>, StackId>,
    /// By id, until it has been announced.
    unannounced: Vec<Option<Arc<[u32]>>>,
    stored_frames: usize,
}

impl Stacks {
    pub fn frame(&mut self, key: FrameKey, frame: impl FnOnce() -> RawFrame) -> u32 {
        *self.numbers.entry(key).or_insert_with(|| {
            self.frames.push(frame());
            self.frames.len() as u32 - 1
        })
    }

    pub fn marker(&mut self, text: &str) -> u32 {
        let text: Arc<str> = text.into();
        self.frame(FrameKey::Marker(Arc::clone(&text)), || RawFrame::Marker(text))
    }

    /// `frames` are innermost first.
    pub fn stack(&mut self, frames: &[u32]) -> StackId {
        if let Some(id) = self.ids.get(frames) {
            return *id;
        }
        if self.stored_frames > FRAME_LIMIT && frames.len() > FRAMES_WHEN_FULL + 1 {
            let cut = [&frames[..FRAMES_WHEN_FULL], &[self.marker(Frame::CUT)]].concat();
            return self.stack(&cut);
        }
        let (id, frames) = (StackId(self.unannounced.len() as u32), Arc::<[u32]>::from(frames));
        self.stored_frames += frames.len();
        self.unannounced.push(Some(Arc::clone(&frames)));
        self.ids.insert(frames, id);
        id
    }

    /// The stack's frames, the first time that it is asked for.
    pub fn announce(&mut self, id: StackId, files: Option<&Arc<Files>>) -> Option<RawStack> {
        let numbers = self.unannounced.get_mut(id.0 as usize)?.take()?;
        let frame = |number: &u32| Some((*number, self.frames.get(*number as usize)?.clone()));
        let frames = numbers.iter().rev().filter_map(frame).collect();
        Some(RawStack { id, files: files.cloned(), frames })
    }
}
