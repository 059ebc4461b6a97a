//! Gives frames their names, while the job's files are still there to be read.

mod jit;
mod native;
mod origin;
mod source;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{
    model::{Event, Frame, FrameId, Language, Origin, StackId},
    target::{elf::Elf, files::Files},
};

/// An executable or a library.
pub struct Binary {
    pub elf: Elf,
    /// As the job sees it.
    pub path: String,
    /// Whether it is an allocator or an interpreter.
    pub is_runtime: bool,
}

/// A frame as the unwinder finds it.
#[derive(Clone)]
pub enum RawFrame {
    /// `address` is a link-time address inside the instruction.
    Native {
        binary: Arc<Binary>,
        address: u64,
    },
    Python {
        function: Arc<str>,
        file: Arc<str>,
        line: Option<u32>,
    },
    /// An address in no file.
    Anonymous {
        address: u64,
    },
    /// The probed function.
    Probed(&'static str),
    Marker(Arc<str>),
}

/// A stack to be named: its frames, outermost first, each under a number that stays its own.
pub struct RawStack {
    pub id: StackId,
    /// Those of a process that has this stack.
    pub files: Option<Arc<Files>>,
    pub frames: Vec<(u32, RawFrame)>,
}

#[derive(Default)]
pub struct Namer {
    native: native::Names,
    jit: jit::Names,
    by_raw: FxHashMap<u32, Vec<FrameId>>,
    ids: FxHashMap<Frame, FrameId>,
}

impl Namer {
    /// Announces a stack, after those of its frames that are new.
    pub fn name(&mut self, stack: RawStack, announce: &mut impl FnMut(Event)) {
        let mut frames = Vec::with_capacity(stack.frames.len());
        for (number, raw) in stack.frames {
            if !self.by_raw.contains_key(&number) {
                let named = self.frames(raw, stack.files.as_deref());
                let ids = named.into_iter().map(|frame| self.intern(frame, announce)).collect();
                self.by_raw.insert(number, ids);
            }
            frames.extend(self.by_raw.get(&number).into_iter().flatten());
        }
        announce(Event::Stack { id: stack.id, frames });
    }

    fn intern(&mut self, frame: Frame, announce: &mut impl FnMut(Event)) -> FrameId {
        let id = FrameId(self.ids.len() as u32);
        *self.ids.entry(frame).or_insert_with_key(|frame| {
            announce(Event::Frame { id, frame: frame.clone() });
            id
        })
    }

    /// Several, outermost first, where functions were inlined.
    fn frames(&mut self, raw: RawFrame, files: Option<&Files>) -> Vec<Frame> {
        let mut frames = match raw {
            RawFrame::Native { binary, address } => self.native.frames(&binary, address, files),
            RawFrame::Python { function, file, line } => {
                let frame = Frame {
                    file: Some(file.to_string()),
                    line,
                    language: Language::Python,
                    origin: origin::of_python(&file),
                    ..Frame::marker(&*function)
                };
                vec![frame]
            }
            RawFrame::Anonymous { address } => return vec![self.jit.frame(files, address)],
            RawFrame::Probed(name) => {
                return vec![Frame { origin: Origin::Runtime, ..Frame::marker(name) }];
            }
            RawFrame::Marker(text) => return vec![Frame::marker(&*text)],
        };
        for frame in frames.iter_mut().filter(|frame| frame.origin == Origin::User) {
            if let (Some(files), Some(file), Some(line)) = (files, &frame.file, frame.line) {
                frame.source = source::line(files, file, line);
            }
        }
        frames
    }
}
