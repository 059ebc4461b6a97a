//! The file that a trace is kept in. `docs/recording-format.md` describes its bytes.
//!
//! A file is only ever appended to, in blocks that each stand alone, so it can be read while it
//! grows and after its writer was killed.

mod error;
mod format;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub use error::Error;
pub use reader::Reader;
pub use writer::Writer;
