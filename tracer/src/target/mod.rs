//! A process seen from outside. Nothing here writes to it or runs code in it.

mod body;
pub mod cpython;
pub mod elf;
pub mod files;
#[cfg(test)]
#[path = "../../../tests/e2e/support/fuzz.rs"]
mod fuzz;
pub mod libraries;
pub mod limits;
pub mod memory;
pub mod pagemap;
pub mod placement;
pub mod process;
#[cfg(test)]
pub mod testing;
pub mod usage;
