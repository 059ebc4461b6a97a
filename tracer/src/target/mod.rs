//! A process seen from outside. Nothing here writes to it or runs code in it.

mod body;
pub mod cpython;
pub mod elf;
pub mod memory;
pub mod placement;
#[cfg(test)]
mod testing;
