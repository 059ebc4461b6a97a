//! What memcreep's probes and its host side agree on, and the compiled probes themselves.
#![no_std]

mod cookie;
mod record;
mod tables;

pub use cookie::*;
pub use record::*;
pub use tables::*;

/// The probes as a BPF ELF object, built from `src/probes` by `cargo xtask build-ebpf`.
#[cfg(not(target_arch = "bpf"))]
pub fn object() -> &'static [u8] {
    #[repr(C, align(8))]
    struct Aligned<T: ?Sized>(T);
    static OBJECT: &Aligned<[u8]> = &Aligned(*include_bytes!("../prebuilt/probes.o"));
    &OBJECT.0
}

/// Declares a plain `repr(C)` struct that both sides may read as bytes.
macro_rules! shared {
    ($($item:item)*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy)]
        #[cfg_attr(
            not(target_arch = "bpf"),
            derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable, zerocopy::KnownLayout)
        )]
        $item
    )*};
}
use shared;
