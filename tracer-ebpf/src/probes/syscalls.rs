//! The system calls that change a process's mappings.
//!
//! As with blocks, a range is released as its call begins and claimed as its call returns.

use core::mem::offset_of;

use aya_ebpf::{
    bindings::pt_regs,
    helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs},
    macros::raw_tracepoint,
    programs::RawTracePointContext,
};
use memcreep_ebpf::{KernelLayout, backing, kind, loss};

use crate::{
    memory::{blur, kernel},
    output, ring,
    stack::{self, Origin},
    task::{Current, open_file, task},
};

const WRITE: u64 = 1;
const MMAP: u64 = 9;
const MUNMAP: u64 = 11;
const BRK: u64 = 12;
const WRITEV: u64 = 20;
const MREMAP: u64 = 25;
const MADVISE: u64 = 28;

const PROT_EXEC: u64 = 4;
const MAP_SHARED: u64 = 1;
const MAP_ANONYMOUS: u64 = 0x20;
const MADV_DONTNEED: u32 = 4;
const MADV_REMOVE: u32 = 9;
const TMPFS_MAGIC: u64 = 0x0102_1994;
/// The code segment of a 64-bit process. A 32-bit one numbers its system calls differently.
const USER_CS: u64 = 0x33;
const USER_TOP: u64 = (1 << 47) - 4096;

macro_rules! register {
    ($registers:expr, $name:ident) => {
        kernel::<u64>($registers, offset_of!(pt_regs, $name) as u32)
    };
}

/// Where the thread with these saved registers was in user space.
#[inline(always)]
fn origin(registers: u64) -> Origin {
    let (ip, sp) = (register!(registers, rip), register!(registers, rsp));
    Origin { ip, sp, bp: register!(registers, rbp) }
}

/// Where the running thread left user space, even if the kernel has been interrupted since.
#[inline(always)]
pub fn current_origin() -> Origin {
    // SAFETY: both helpers are valid in a tracing program, and the second takes the first's result.
    origin(unsafe { bpf_task_pt_regs(bpf_get_current_task_btf()) } as u64)
}

#[inline(always)]
fn caller(registers: u64) -> Option<Current> {
    Current::get().filter(|_| register!(registers, cs) & 0xffff == USER_CS)
}

#[raw_tracepoint]
fn sys_enter(context: RawTracePointContext) -> i32 {
    let (registers, number): (u64, u64) = (context.arg(0), context.arg(1));
    if matches!(number, MUNMAP | MREMAP | MADVISE)
        && let Some(current) = caller(registers)
    {
        let (address, length) = (register!(registers, rdi), register!(registers, rsi));
        let kind = match (number, register!(registers, rdx) as u32) {
            (MREMAP, _) => kind::REMAPPING,
            _ if is_refused(address, length) => return 0,
            (MUNMAP, _) => kind::UNMAPPED,
            (_, MADV_DONTNEED | MADV_REMOVE) => kind::DISCARDED,
            _ => return 0,
        };
        ring::send(current.settings, &current.record(kind, [address, length]), loss::FREES);
    }
    0
}

/// Whether a call on this range can be seen to fail before it is made.
#[inline(always)]
fn is_refused(address: u64, length: u64) -> bool {
    // Only a process that has asked for addresses above the usual top has any.
    let top = if address < USER_TOP { USER_TOP - address } else { USER_TOP };
    address & 0xfff != 0 || length == 0 || length > top
}

#[raw_tracepoint]
fn sys_exit(context: RawTracePointContext) -> i32 {
    let (registers, result): (u64, u64) = (context.arg(0), context.arg(1));
    let number = register!(registers, orig_rax);
    if matches!(number, WRITE | WRITEV | MMAP | BRK | MREMAP)
        && let Some(current) = caller(registers)
    {
        let (first, second) = (register!(registers, rdi), register!(registers, rsi));
        match number {
            WRITE => output::write(&current, first, second, result),
            WRITEV => output::write_vectors(&current, first, second, result),
            _ => claim(&current, registers, number, result),
        }
    }
    0
}

#[inline(always)]
fn claim(current: &Current, registers: u64, number: u64, result: u64) {
    let layout = &current.settings.kernel;
    let (third, flags) = (register!(registers, rdx), register!(registers, r10));
    let mut record = match number {
        MREMAP => current.record(kind::REMAPPED, [result, third, flags]),
        BRK if register!(registers, rdi) != result => return,
        BRK => {
            let first = kernel(kernel(task(), layout.task_mm), layout.mm_start_brk);
            current.record(kind::BREAK, [result, first])
        }
        _ if (result as i64) < 0 => return,
        _ => {
            let backing = backing(layout, flags, register!(registers, r8) as u32);
            let length = register!(registers, rsi);
            let record = current.record(kind::MAPPED, [result, length, third, flags, backing]);
            if third & PROT_EXEC != 0 && flags & MAP_ANONYMOUS == 0 {
                // A library is being loaded, and may need probes.
                return ring::send_now(&record, loss::ALLOCATIONS);
            }
            if backing == backing::FILE {
                ring::send(current.settings, &record, loss::ALLOCATIONS);
                return;
            }
            record
        }
    };
    blur(&mut record);
    stack::send(current, &record, &origin(registers));
}

#[inline(always)]
fn backing(layout: &KernelLayout, flags: u64, descriptor: u32) -> u64 {
    match (flags & MAP_ANONYMOUS != 0, flags & MAP_SHARED != 0) {
        (true, false) => backing::ANONYMOUS,
        (true, true) => backing::SHARED_MEMORY,
        (false, false) => backing::FILE,
        (false, true) => {
            let file = open_file(layout, descriptor);
            let super_block = kernel(kernel(file, layout.file_inode), layout.inode_sb);
            match kernel(super_block, layout.super_block_magic) {
                TMPFS_MAGIC => backing::SHARED_MEMORY,
                _ => backing::FILE,
            }
        }
    }
}
