//! Named stack frames.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A frame's number within one trace.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct FrameId(pub u32);

/// A stack's number within one trace.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct StackId(pub u32);

/// What runs a frame.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Python,
    Native,
    Jit,
}

/// Whose code a frame is, which decides whether it can take the blame.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// The user's own code.
    User,
    /// An installed package or a system library.
    Library,
    /// An allocator, an interpreter or a language's standard library.
    Runtime,
    /// Not code: a thread's name, or the mark on a cut stack.
    Marker,
}

/// One function in a stack. Every string comes from the traced job and may hold anything.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The path of the executable or library, for a native frame.
    pub module: Option<String>,
    pub language: Language,
    pub origin: Origin,
    /// The text of the line, for the user's own code.
    pub source: Option<String>,
}

/// Frames, outermost first.
pub type Stack = Arc<[Arc<Frame>]>;

impl Frame {
    /// The outermost frame of a stack whose outer end was not captured.
    pub const CUT: &'static str = "[stack cut]";

    /// The innermost frame of a stack that first wrote to heap pages, and may not own what is in them.
    pub const FIRST_WRITE: &'static str = "[first wrote to these heap pages]";

    /// A frame that stands for something other than code.
    pub fn marker(text: impl Into<String>) -> Self {
        Self {
            function: text.into(),
            file: None,
            line: None,
            module: None,
            language: Language::Native,
            origin: Origin::Marker,
            source: None,
        }
    }

    /// `train.py:88` where the line is known, otherwise the module's file name.
    pub fn place(&self) -> Option<String> {
        let name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
        match (&self.file, self.line) {
            (Some(file), Some(line)) => Some(format!("{}:{line}", name(file))),
            (Some(file), None) => Some(name(file)),
            (None, _) => self.module.as_deref().map(name),
        }
    }

    /// `train.py:88 log_metrics`.
    pub fn label(&self) -> String {
        match self.place() {
            Some(place) => format!("{place} {}", self.function),
            None => self.function.clone(),
        }
    }

    pub(super) fn label_at(stack: &Stack, index: Option<usize>) -> String {
        let frame = index.and_then(|index| stack.get(index));
        frame.map_or_else(|| "(no stack)".to_owned(), |frame| frame.label())
    }
}
