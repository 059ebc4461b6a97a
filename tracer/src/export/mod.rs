//! Profiles and snapshots in the forms that people and other programs read, one module per format.
//!
//! Names come from the traced job and may hold anything. Each format keeps them from being read
//! as its own syntax, or as commands to a terminal.

#[cfg(test)]
mod fixtures;
pub mod folded;
pub mod html;
pub mod json;
pub mod metrics;
pub mod pprof;
mod profile;
pub mod speedscope;
pub mod svg;
pub mod text;

pub use profile::growth;
