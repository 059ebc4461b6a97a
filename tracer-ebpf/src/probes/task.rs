//! Who is running, and whether they belong to the job.

use aya_ebpf::helpers::{
    bpf_get_current_pid_tgid,
    generated::{bpf_get_current_task, bpf_get_prandom_u32, bpf_ktime_get_ns},
};
use memcreep_ebpf::{INITIAL_PID_NAMESPACE, KernelLayout, Member, Record, Settings};

use crate::{
    maps,
    memory::{kernel, opaque},
};

/// How deeply memcreep's own PID namespace may be nested.
const NAMESPACE_LEVELS: u32 = 8;

/// The running thread of a process of the job.
pub struct Current {
    pub settings: &'static Settings,
    pub member: &'static Member,
    pub pid: u32,
    pub thread: u32,
}

impl Current {
    #[inline(always)]
    pub fn get() -> Option<Self> {
        let settings = maps::settings()?;
        let ids = bpf_get_current_pid_tgid();
        let pid = match settings.pid_namespace {
            INITIAL_PID_NAMESPACE => (ids >> 32) as u32,
            _ => nested_pid(settings, task()),
        };
        Some(Self { settings, member: maps::member(pid)?, pid, thread: ids as u32 })
    }

    #[inline(always)]
    pub fn record<const N: usize>(&self, kind: u8, given: [u64; N]) -> Record {
        let (pid, thread, time) = (self.member.owner, self.thread, now());
        let blank = blank_record();
        // A copy of the slice would keep a second array on the stack, which has 512 bytes in all.
        let value = |index: usize| given.get(index).copied().unwrap_or(blank.time);
        let values = [0, 1, 2, 3, 4, 5, 6, 7].map(value);
        Record { kind, pid, thread, time, values, ..blank }
    }
}

/// All zeros. Plain ones would be written by a call of `memset`, a byte at a time.
#[inline(always)]
pub fn blank_record() -> Record {
    let zero = opaque(0);
    let (byte, word, time) = (zero as u8, zero as u32, zero as u64);
    Record {
        kind: byte,
        slot: 0,
        function: 0,
        padding: 0,
        more_padding: word,
        pid: word,
        thread: word,
        time,
        values: [time; 8],
    }
}

/// The address of the running `task_struct`.
#[inline(always)]
pub fn task() -> u64 {
    // SAFETY: the helper takes no arguments and is valid in every tracing program.
    unsafe { bpf_get_current_task() }
}

/// The address of the `struct file` behind one of the running task's descriptors, which is open.
#[inline(always)]
pub fn open_file(layout: &KernelLayout, descriptor: u32) -> u64 {
    let table = kernel(kernel(task(), layout.task_files), layout.files_fdt);
    kernel(kernel(table, layout.fdtable_fd), descriptor.wrapping_mul(8))
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: as for `task`.
    unsafe { bpf_ktime_get_ns() }
}

/// A random number below `bound`, which must fit in 32 bits.
#[inline(always)]
pub fn random_below(bound: u64) -> u64 {
    // SAFETY: as for `task`.
    u64::from(unsafe { bpf_get_prandom_u32() }).wrapping_mul(bound) >> 32
}

/// A task's process ID in memcreep's PID namespace, or zero if it has none there.
#[inline(always)]
pub fn pid_of(settings: &Settings, task: u64) -> u32 {
    match settings.pid_namespace {
        INITIAL_PID_NAMESPACE => kernel(task, settings.kernel.task_tgid),
        _ => nested_pid(settings, task),
    }
}

#[inline(never)]
fn nested_pid(settings: &Settings, task: u64) -> u32 {
    // `struct upid` is an int and a pointer, and `struct pid` ends with one for each level.
    const UPID_SIZE: u32 = 16;
    const UPID_NAMESPACE: u32 = 8;
    let layout = &settings.kernel;
    let pid: u64 = kernel(kernel(task, layout.task_group_leader), layout.task_thread_pid);
    let depth: u32 = kernel(pid, layout.pid_level);
    for level in 1..NAMESPACE_LEVELS + 1 {
        // Otherwise the compiler counts down from `depth`, and older verifiers see no end to it.
        if opaque(level as usize) > depth as usize {
            break;
        }
        let upid = layout.pid_numbers.wrapping_add(level * UPID_SIZE);
        let namespace: u64 = kernel(pid, upid.wrapping_add(UPID_NAMESPACE));
        if kernel::<u32>(namespace, layout.pid_namespace_inum) == settings.pid_namespace {
            return kernel(pid, upid);
        }
    }
    0
}
