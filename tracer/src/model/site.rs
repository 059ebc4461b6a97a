//! Where memory is counted.

use serde::{Deserialize, Serialize};

use super::StackId;

/// An address space's number within one trace. A reused PID, or an exec, gets a new one.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct ProcessId(pub u32);

/// A CUDA device ordinal as its process numbers them, or `None` when it was never seen.
pub type Device = Option<u8>;

/// The kinds of memory that a user can ask about.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Memory {
    Host,
    Gpu,
    Pinned,
}

impl Memory {
    pub fn in_prose(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Gpu => "GPU",
            Self::Pinned => "pinned",
        }
    }
}

/// Why a write made a page resident.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Touch {
    /// The page was shared with a forked relative and had to be copied.
    Unshared,
    /// It lies in the allocator's heap, which many sites share.
    Heap,
    /// It lies in a mapping that the allocator had just made for one large block.
    Chunk,
    /// It lies in a mapping that the program had just made itself.
    Mapping,
    /// It lies in one of CPython's object arenas.
    Arena,
    /// It lies in memory that was allocated well before it was written.
    Reserved,
    /// It lies in shared memory.
    Shared,
}

/// A level at which memory is watched. Layers overlap, so only those of [`Layer::adds_up`] may
/// be summed.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Layer {
    /// Blocks from malloc and its kin.
    Heap,
    /// Private anonymous mappings, and `brk`, that the program made itself.
    Mapping,
    /// Shared memory mappings.
    Shared,
    /// CPython's object arenas.
    Arena,
    /// Small Python objects, which lie in arenas.
    Objects,
    /// Mappings that the allocator made, which hold heap blocks.
    Chunk,
    /// Resident pages, by the stack that first wrote to them.
    Pages(Touch),
    /// Blocks from the CUDA driver or runtime.
    Driver(Device),
    /// A framework's blocks, which lie in driver blocks.
    Tensor(Device),
    /// Page-locked host memory.
    Pinned,
    /// All of a process's host memory, as one block, by the stack in its parent that started it.
    Process,
}

impl Layer {
    pub fn memory(self) -> Memory {
        match self {
            Self::Driver(_) | Self::Tensor(_) => Memory::Gpu,
            Self::Pinned => Memory::Pinned,
            _ => Memory::Host,
        }
    }

    /// Whether this is one of the host layers that never hold the same byte.
    pub fn adds_up(self) -> bool {
        matches!(self, Self::Heap | Self::Mapping | Self::Shared | Self::Arena)
    }

    /// The probes that feed this layer, if they are ones that the budget switches off.
    pub fn probes(self) -> Option<Probes> {
        match self {
            Self::Heap => Some(Probes::Heap),
            Self::Objects => Some(Probes::Objects),
            Self::Tensor(_) => Some(Probes::Tensors),
            _ => None,
        }
    }
}

/// A set of probes that costs enough to be switched on and off.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Probes {
    Heap,
    Objects,
    Tensors,
}

/// One stack's memory in one layer of one process.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Site {
    pub process: ProcessId,
    pub layer: Layer,
    pub stack: StackId,
}
