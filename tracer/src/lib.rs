//! The inside of the `memcreep` program. The command line is the stable interface; this is not.
#![doc(hidden)]

pub mod analysis;
pub mod capture;
pub mod command;
pub mod export;
pub mod ledger;
pub mod model;
pub mod recording;
pub mod symbolize;
pub mod target;
pub mod tui;
