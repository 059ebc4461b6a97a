//! A call to CUDA, in the terms that the ledger needs.

use crate::model::{Device, Layer};

/// `CU_MEM_LOCATION_TYPE_DEVICE`, and the first and last of the types that are on the host.
const ON_DEVICE: u32 = 1;
const ON_HOST: std::ops::RangeInclusive<u32> = 2..=4;

/// What a CUDA function does. The comments give its arguments.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum CudaOperation {
    /// `*ptr, size`
    Allocate,
    /// `*ptr, *pitch, width, height`
    AllocatePitched,
    /// `*ptr, size, stream`
    AllocateAsync,
    /// `*ptr, size, pool, stream`
    AllocateFromPool,
    /// `*ptr, size`
    AllocatePinned,
    /// `ptr, size`
    Register,
    /// `ptr`
    Free,
    /// `*handle, size, properties`
    Create,
    /// `ptr, size, offset, handle`
    Map,
    /// `ptr, size`
    Unmap,
    /// `*handle, ptr`
    RetainHandle,
    /// `handle`
    ReleaseHandle,
    /// `*context, device`
    RetainPrimary,
    /// `device`
    ReleasePrimary,
    /// `device`
    ResetPrimary,
    /// `*context`, with the device at this position.
    CreateContext(usize),
    /// `context`
    DestroyContext,
    /// `context`
    SetContext,
    /// `context`
    PushContext,
    PopContext,
    /// `device`
    SetDevice,
    ResetDevice,
    /// `*stream`
    CreateStream,
    /// `stream`
    BeginCapture,
    /// `stream`
    EndCapture,
    /// `*pool, properties`
    CreatePool,
    /// `*pool, device`
    GetPool,
}

#[derive(Clone, Copy, Debug)]
pub struct CudaCall {
    pub operation: CudaOperation,
    pub in_driver: bool,
    pub thread: u32,
    pub arguments: [u64; 5],
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum CudaOutcome {
    /// This much device memory was allocated.
    Allocated(u64),
    OutOfMemory {
        device: Device,
        requested: u64,
    },
    Other,
}

/// The layer of memory at a `CUmemLocation`, which is a type and then an ordinal.
pub(super) fn layer_of(location: u64) -> Layer {
    match location as u32 {
        ON_DEVICE => Layer::Driver(u8::try_from(location >> 32).ok()),
        kind if ON_HOST.contains(&kind) => Layer::Pinned,
        _ => Layer::Driver(None),
    }
}
