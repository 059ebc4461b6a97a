//! The number attached to each uprobe, which tells the probe how to read the call that it is on.

/// Calls in different slots may nest. Within a slot, only the outermost call counts.
pub mod slot {
    pub const HEAP: u8 = 0;
    pub const OBJECTS: u8 = 1;
    pub const TENSORS: u8 = 2;
    pub const CUDA_RUNTIME: u8 = 3;
    pub const CUDA_DRIVER: u8 = 4;
    pub const COUNT: usize = 5;
}

/// Where a function keeps its size and its pointer.
pub mod shape {
    /// `ptr f(size)`
    pub const SIZE: u8 = 0;
    /// `ptr f(_, size)`
    pub const SECOND_SIZE: u8 = 1;
    /// `ptr f(_, _, size)`
    pub const THIRD_SIZE: u8 = 2;
    /// `ptr f(count, size)`
    pub const ARRAY: u8 = 3;
    /// `ptr f(_, count, size)`
    pub const SECOND_ARRAY: u8 = 4;
    /// `status f(&ptr, _, size)`
    pub const OUT_POINTER: u8 = 5;
    /// `ptr f(old, size)`
    pub const RESIZE: u8 = 6;
    /// `ptr f(_, old, size)`
    pub const SECOND_RESIZE: u8 = 7;
    /// `ptr f(old, count, size)`
    pub const RESIZE_ARRAY: u8 = 8;
    /// `f(ptr)`
    pub const FREE: u8 = 9;
    /// `f(_, ptr)`
    pub const SECOND_FREE: u8 = 10;
    /// PyTorch's `f(ptr, signed size, allocated, reserved, device)`.
    pub const TENSOR_USAGE: u8 = 11;
    /// PyTorch's `f(size, allocated, reserved, device)`.
    pub const TENSOR_FAILURE: u8 = 12;
    /// `status f(..)`, whose arguments the host interprets.
    pub const CUDA: u8 = 13;
}

/// Facts about one probe.
pub mod flag {
    /// The kernel single-steps the probed instruction, which costs more than emulating it.
    pub const STEPPED: u16 = 1;
    /// The probe is on a `ret` instruction, in place of a return probe.
    pub const AT_RET: u16 = 1 << 1;
    /// Blocks have glibc's size word before them.
    pub const GLIBC_HEADER: u16 = 1 << 2;
    /// The first argument points to a result.
    pub const OUT_FIRST: u16 = 1 << 3;
    /// The second argument points to a result.
    pub const OUT_SECOND: u16 = 1 << 4;
    /// The third argument points to a `CUmemAllocationProp`.
    pub const PROPERTIES: u16 = 1 << 5;
    /// The call gives memory back, so it is also reported as it begins.
    pub const RELEASES: u16 = 1 << 6;
    /// The call allocates, so it is reported with its stack.
    pub const ALLOCATES: u16 = 1 << 7;
    /// The second argument points to a `CUmemPoolProps`.
    pub const POOL_PROPERTIES: u16 = 1 << 8;
    /// The probe is on a tail call of `memset`, whose first argument is the result.
    pub const AT_MEMSET: u16 = 1 << 9;
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Cookie(pub u64);

impl Cookie {
    /// `function` is the host's own number for the function, and comes back in each record.
    pub const fn new(slot: u8, shape: u8, function: u8, flags: u16) -> Self {
        Self(slot as u64 | (shape as u64) << 8 | (function as u64) << 16 | (flags as u64) << 32)
    }

    pub const fn with(self, flags: u16) -> Self {
        Self(self.0 | (flags as u64) << 32)
    }

    pub const fn slot(self) -> u8 {
        self.0 as u8
    }

    pub const fn shape(self) -> u8 {
        (self.0 >> 8) as u8
    }

    pub const fn function(self) -> u8 {
        (self.0 >> 16) as u8
    }

    pub const fn has(self, flag: u16) -> bool {
        (self.0 >> 32) as u16 & flag != 0
    }
}
