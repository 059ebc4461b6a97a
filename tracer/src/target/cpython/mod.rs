//! CPython 3.8 to 3.14: where an interpreter keeps its frames, and what its code objects say.

mod allocator;
mod code;
mod layout;
mod lines;
#[cfg(test)]
mod tests;
mod version;

use std::ops::Range;

use super::body::{Body, stub_slot};
use super::elf::{Elf, Symbol};
pub use allocator::ObjectAllocator;
pub use code::Code;
pub use layout::Offsets;

const EVAL: &str = "_PyEval_EvalFrameDefault";

/// An interpreter in one process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interpreter {
    pub version: (u8, u8),
    /// The run-time address of the `i32` pthread key under which each thread keeps its state. It
    /// holds zero, which is also a valid key, until the interpreter has initialised.
    pub key_address: u64,
    /// The link-time ranges of the evaluation loop: the function, then the parts split off it.
    pub eval: Vec<Range<u64>>,
    /// The size of the mappings that small objects are carved from.
    pub arena_bytes: u64,
    pub offsets: Offsets,
    /// A frame's position is a pointer into its code object rather than an `i32`.
    pub position_is_pointer: bool,
}

/// Why an interpreter's frames cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    #[error("Python {0}.{1} is not supported, only 3.8 to 3.14")]
    Version(u8, u8),
    #[error("alpha and beta releases of Python are not supported")]
    Prerelease,
    #[error("free-threaded builds of Python are not supported")]
    FreeThreaded,
    #[error("debug builds of Python are not supported")]
    Debug,
    #[error("this build of Python {0}.{1} lays out its structures in an unknown way")]
    Layout(u8, u8),
}

impl Interpreter {
    /// The interpreter in a module loaded with `bias`, or `None` if the module holds none. Only the
    /// file is read, so the interpreter need not have started. `path` is the name it is mapped by.
    pub fn find(elf: &Elf, path: &str, bias: u64) -> Result<Option<Self>, Unsupported> {
        let Some(runtime) = elf.dynamic_symbol("_PyRuntime") else { return Ok(None) };
        // A program that embeds libpython can define the variable alone, as a copy relocation.
        let Some(eval) = elf.dynamic_symbol(EVAL) else { return Ok(None) };
        let version = version::identify(elf, path)?;
        let layout = layout::of(version).ok_or(Unsupported::Version(version.0, version.1))?;
        version::check_build(elf)?;
        layout.check(elf, runtime, version)?;
        Ok(Some(Self {
            version,
            key_address: runtime.address.wrapping_add(bias).wrapping_add(layout.key.into()),
            eval: eval_ranges(elf, eval),
            arena_bytes: if version >= (3, 10) { 1 << 20 } else { 256 << 10 },
            offsets: layout.offsets,
            position_is_pointer: version >= (3, 11),
        }))
    }
}

fn eval_ranges(elf: &Elf, eval: Symbol) -> Vec<Range<u64>> {
    let named =
        elf.find_symbols(|name| name.strip_prefix(EVAL).is_some_and(|s| s.starts_with('.')));
    let mut parts: Vec<Symbol> = named.into_iter().map(|(_, part)| part).collect();
    // In a stripped file a split-off part gives itself away by being entered in the middle.
    if let Some(body) = Body::decode(elf, eval) {
        for target in body.jump_targets().filter(|&target| !body.contains(target)) {
            if !parts.iter().any(|part| part.range().contains(&target)) {
                let is_stub = || stub_slot(elf, target).is_some();
                parts.extend(
                    elf.function_at(target).filter(|at| at.address != target && !is_stub()),
                );
            }
        }
    }
    parts.retain(|part| part.address != eval.address && part.size > 0);
    parts.sort_unstable();
    parts.dedup();
    std::iter::once(eval).chain(parts).map(Symbol::range).collect()
}
