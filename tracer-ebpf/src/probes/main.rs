//! memcreep's probes. They only ever read the traced job.
#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "`core` has no atomic add for BPF outside its intrinsics")]

mod blocks;
mod calls;
mod cuda;
mod faults;
mod lifecycle;
mod maps;
mod memory;
mod output;
mod python;
mod ring;
mod stack;
mod syscalls;
mod task;
mod tensors;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses any program that can get here.
    loop {}
}
