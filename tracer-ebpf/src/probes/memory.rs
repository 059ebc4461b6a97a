//! Reads that cannot fault, and the atomic add.

use core::{intrinsics, mem::MaybeUninit};

use aya_ebpf::helpers::generated::{bpf_probe_read_kernel, bpf_probe_read_user};

/// An integer, for which any bytes are a value.
pub trait Plain: Copy {}
impl Plain for u8 {}
impl Plain for u32 {}
impl Plain for u64 {}

#[inline(always)]
fn read_user<T: Plain>(address: u64) -> (bool, T) {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper checks the source, and fills all of `value`, with zeros if it fails.
    unsafe {
        let size = size_of::<T>() as u32;
        let status = bpf_probe_read_user(value.as_mut_ptr().cast(), size, address as *const _);
        (status == 0, value.assume_init())
    }
}

/// A value from the job's memory, or zero if it cannot be read.
#[inline(always)]
pub fn user<T: Plain>(address: u64) -> T {
    read_user(address).1
}

#[inline(always)]
pub fn try_user<T: Plain>(address: u64) -> Option<T> {
    let (read, value) = read_user(address);
    read.then_some(value)
}

/// A field of a kernel structure, or zero if it cannot be read.
#[inline(always)]
pub fn kernel<T: Plain>(base: u64, offset: u32) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    let address = base.wrapping_add(offset.into());
    // SAFETY: the helper checks the source, and fills all of `value`, with zeros if it fails.
    unsafe {
        bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as _);
        value.assume_init()
    }
}

/// # Safety
/// `target` must point into a map value.
#[inline(always)]
pub unsafe fn add(target: *mut u64, amount: u64) {
    // SAFETY: the caller's promise.
    unsafe {
        intrinsics::atomic_xadd::<u64, u64, { intrinsics::AtomicOrdering::Relaxed }>(target, amount)
    };
}

/// Hides a value from the optimiser, so that a bounds check which the verifier needs is kept.
#[inline(always)]
pub fn opaque(value: usize) -> usize {
    // SAFETY: a read of a live local.
    unsafe { core::ptr::read_volatile(&value) }
}

/// Makes the verifier forget what it knows of a value, so that the paths which led here become one.
#[inline(always)]
pub fn blur<T>(value: &mut T) {
    let value = (&raw mut *value).cast();
    // SAFETY: the value is copied onto itself.
    unsafe { bpf_probe_read_kernel(value, size_of::<T>() as u32, value) };
}
