//! The inside of the `memcreep` program. The command line is the stable interface; this is not.
#![doc(hidden)]

pub mod export;
pub mod analysis;
pub mod model;
pub mod target;
pub mod recording;
pub mod tui;
