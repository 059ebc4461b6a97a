//! The functions that are probed. A function's place in [`FUNCTIONS`] is its number in cookies.
//!
//! Probes go in in this order, and functions that release come first, so that no block is seen
//! whose free could be missed.

use memcreep_ebpf::{Cookie, flag, shape, slot};

use crate::ledger::CudaOperation::{self, *};

#[derive(Clone, Copy)]
pub struct Function {
    /// As it is shown in a stack.
    pub name: &'static str,
    /// Each of these that a library defines gets a probe.
    pub symbols: &'static [&'static str],
    pub slot: u8,
    pub shape: u8,
    /// An exception may leave it. A return probe would then abort the job.
    pub may_throw: bool,
    pub cuda: Option<CudaOperation>,
}

impl Function {
    pub fn needs_result(&self) -> bool {
        use shape::{FREE, SECOND_FREE, TENSOR_FAILURE, TENSOR_USAGE};
        !matches!(self.shape, FREE | SECOND_FREE | TENSOR_USAGE | TENSOR_FAILURE)
    }

    pub fn cookie(&self, number: usize) -> Cookie {
        let flags = match self.cuda {
            Some(Allocate | AllocateAsync | AllocateFromPool | AllocatePinned) => {
                flag::ALLOCATES | flag::OUT_FIRST
            }
            Some(AllocatePitched) => flag::ALLOCATES | flag::OUT_FIRST | flag::OUT_SECOND,
            Some(Create) => flag::ALLOCATES | flag::OUT_FIRST | flag::PROPERTIES,
            Some(CreatePool) => flag::OUT_FIRST | flag::POOL_PROPERTIES,
            Some(Register) => flag::ALLOCATES,
            Some(Free | Unmap | ReleaseHandle) => flag::RELEASES,
            Some(RetainPrimary | CreateContext(_) | CreateStream | GetPool) => flag::OUT_FIRST,
            _ => 0,
        };
        Cookie::new(self.slot, self.shape, number as u8, flags)
    }
}

const fn plain(slot: u8, shape: u8, symbols: &'static [&'static str]) -> Function {
    Function { name: symbols[0], symbols, slot, shape, may_throw: false, cuda: None }
}

const fn heap(shape: u8, symbols: &'static [&'static str]) -> Function {
    plain(slot::HEAP, shape, symbols)
}

const fn cpp(
    name: &'static str,
    slot: u8,
    shape: u8,
    symbols: &'static [&'static str],
) -> Function {
    Function { name, may_throw: true, ..plain(slot, shape, symbols) }
}

const fn runtime(operation: CudaOperation, symbols: &'static [&'static str]) -> Function {
    Function { cuda: Some(operation), ..plain(slot::CUDA_RUNTIME, shape::CUDA, symbols) }
}

const fn driver(operation: CudaOperation, symbols: &'static [&'static str]) -> Function {
    Function { cuda: Some(operation), ..plain(slot::CUDA_DRIVER, shape::CUDA, symbols) }
}

#[rustfmt::skip]
pub static FUNCTIONS: &[Function] = &[
    heap(shape::FREE, &["free", "cfree", "sdallocx", "dallocx", "tc_free_sized", "mi_free"]),
    cpp("operator delete", slot::HEAP, shape::FREE, &[
        "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm", "_ZdlPvRKSt9nothrow_t", "_ZdaPvRKSt9nothrow_t",
        "_ZdlPvSt11align_val_t", "_ZdaPvSt11align_val_t",
        "_ZdlPvmSt11align_val_t", "_ZdaPvmSt11align_val_t",
        "_ZdlPvSt11align_val_tRKSt9nothrow_t", "_ZdaPvSt11align_val_tRKSt9nothrow_t",
    ]),
    heap(shape::RESIZE, &["realloc", "rallocx", "mi_realloc"]),
    heap(shape::RESIZE_ARRAY, &["reallocarray"]),
    cpp("operator new", slot::HEAP, shape::SIZE, &[
        "_Znwm", "_Znam", "_ZnwmRKSt9nothrow_t", "_ZnamRKSt9nothrow_t",
        "_ZnwmSt11align_val_t", "_ZnamSt11align_val_t",
        "_ZnwmSt11align_val_tRKSt9nothrow_t", "_ZnamSt11align_val_tRKSt9nothrow_t",
    ]),
    heap(shape::SIZE, &["malloc", "mallocx", "mi_malloc"]),
    heap(shape::ARRAY, &["calloc", "mi_calloc"]),
    heap(shape::OUT_POINTER, &["posix_memalign"]),
    heap(shape::SECOND_SIZE, &["aligned_alloc"]),
    heap(shape::SECOND_SIZE, &["memalign"]),
    heap(shape::SIZE, &["valloc"]),
    heap(shape::SIZE, &["pvalloc"]),

    // These are static, and are found through the interpreter's table of them.
    plain(slot::OBJECTS, shape::SECOND_FREE, &["PyObject_Free"]),
    plain(slot::OBJECTS, shape::SECOND_RESIZE, &["PyObject_Realloc"]),
    plain(slot::OBJECTS, shape::SECOND_SIZE, &["PyObject_Malloc"]),
    plain(slot::OBJECTS, shape::SECOND_ARRAY, &["PyObject_Calloc"]),

    cpp("c10::reportMemoryUsageToProfiler", slot::TENSORS, shape::TENSOR_USAGE, &[
        "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
        "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE",
    ]),
    cpp("c10::reportOutOfMemoryToProfiler", slot::TENSORS, shape::TENSOR_FAILURE, &[
        "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
        "_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE",
    ]),
    cpp("BFCAllocator::DeallocateRaw", slot::TENSORS, shape::SECOND_FREE, &[
        "_ZN3tsl12BFCAllocator13DeallocateRawEPv",
        "_ZN10tensorflow12BFCAllocator13DeallocateRawEPv",
    ]),
    cpp("BFCAllocator::AllocateRaw", slot::TENSORS, shape::THIRD_SIZE, &[
        "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE",
        "_ZN10tensorflow12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE",
    ]),

    runtime(Free, &[
        "cudaFree", "cudaFreeAsync", "cudaFreeAsync_ptsz", "cudaFreeHost", "cudaHostUnregister",
    ]),
    runtime(ResetDevice, &["cudaDeviceReset"]),
    runtime(SetDevice, &["cudaSetDevice"]),
    runtime(GetPool, &["cudaDeviceGetDefaultMemPool"]),
    runtime(Allocate, &["cudaMalloc"]),
    runtime(Allocate, &["cudaMallocManaged"]),
    runtime(AllocatePitched, &["cudaMallocPitch"]),
    runtime(AllocateAsync, &["cudaMallocAsync", "cudaMallocAsync_ptsz"]),
    runtime(AllocateFromPool, &["cudaMallocFromPoolAsync", "cudaMallocFromPoolAsync_ptsz"]),
    runtime(AllocatePinned, &["cudaHostAlloc"]),
    runtime(AllocatePinned, &["cudaMallocHost"]),
    runtime(Register, &["cudaHostRegister"]),

    driver(Free, &[
        "cuMemFree_v2", "cuMemFreeAsync", "cuMemFreeAsync_ptsz", "cuMemFreeHost",
        "cuMemHostUnregister",
    ]),
    driver(Unmap, &["cuMemUnmap"]),
    driver(ReleaseHandle, &["cuMemRelease"]),
    driver(ResetPrimary, &["cuDevicePrimaryCtxReset", "cuDevicePrimaryCtxReset_v2"]),
    driver(ReleasePrimary, &["cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxRelease_v2"]),
    driver(DestroyContext, &["cuCtxDestroy_v2"]),
    driver(RetainPrimary, &["cuDevicePrimaryCtxRetain"]),
    driver(CreateContext(2), &["cuCtxCreate_v2"]),
    driver(CreateContext(4), &["cuCtxCreate_v3"]),
    driver(CreateContext(3), &["cuCtxCreate_v4"]),
    driver(SetContext, &["cuCtxSetCurrent"]),
    driver(PushContext, &["cuCtxPushCurrent_v2"]),
    driver(PopContext, &["cuCtxPopCurrent_v2"]),
    driver(CreateStream, &["cuStreamCreate", "cuStreamCreateWithPriority"]),
    driver(EndCapture, &["cuStreamEndCapture", "cuStreamEndCapture_ptsz"]),
    driver(BeginCapture, &[
        "cuStreamBeginCapture_v2", "cuStreamBeginCapture_v2_ptsz",
        "cuStreamBeginCaptureToGraph", "cuStreamBeginCaptureToGraph_ptsz",
    ]),
    driver(CreatePool, &["cuMemPoolCreate"]),
    driver(GetPool, &["cuDeviceGetDefaultMemPool", "cuDeviceGetMemPool"]),
    driver(Map, &["cuMemMap"]),
    driver(RetainHandle, &["cuMemRetainAllocationHandle"]),
    driver(Create, &["cuMemCreate"]),
    driver(Allocate, &["cuMemAlloc_v2"]),
    driver(Allocate, &["cuMemAllocManaged"]),
    driver(AllocatePitched, &["cuMemAllocPitch_v2"]),
    driver(AllocateAsync, &["cuMemAllocAsync", "cuMemAllocAsync_ptsz"]),
    driver(AllocateFromPool, &["cuMemAllocFromPoolAsync", "cuMemAllocFromPoolAsync_ptsz"]),
    driver(AllocatePinned, &["cuMemHostAlloc"]),
    driver(AllocatePinned, &["cuMemAllocHost_v2"]),
    driver(Register, &["cuMemHostRegister_v2"]),
];
