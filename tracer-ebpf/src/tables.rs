//! The values of the maps through which the host steers the probes and reads their counts.

use crate::{record::mix, shared, slot};

/// The `ns.inum` of the initial PID namespace.
pub const INITIAL_PID_NAMESPACE: u32 = 0xefff_fffc;

pub const SIZE_CLASSES: usize = 64;

/// The length of the `SAMPLED` array, a counting filter over the addresses of sampled blocks.
///
/// A probe adds one when it reports a block, and the host subtracts one when it forgets it. A free
/// is reported only if its counter is not zero. Collisions cost a needless record and nothing
/// else, so unlike a table the filter is never full.
pub const FILTER_LENGTH: u32 = 1 << 20;

#[inline(always)]
pub const fn filter_index(pid: u32, address: u64) -> u32 {
    (mix(address ^ (pid as u64) << 42) >> 44) as u32
}

/// Two classes for each power of two.
#[inline(always)]
pub const fn size_class(bytes: u64) -> usize {
    let bytes = bytes | 16;
    let power = bytes.ilog2();
    let class = (power as usize - 4) * 2 + (bytes >> (power - 1) & 1) as usize;
    if class < SIZE_CLASSES { class } else { SIZE_CLASSES - 1 }
}

/// Indices of the `LOSSES` array.
pub mod loss {
    pub const ALLOCATIONS: u32 = 0;
    pub const FREES: u32 = 1;
    pub const PROCESS_EVENTS: u32 = 2;
    pub const TABLE_FULL: u32 = 3;
    pub const UNREADABLE: u32 = 4;
    pub const STACKS: u32 = 5;
    pub const OUTPUT: u32 = 6;
    pub const COARSENED: u32 = 7;
    pub const COUNT: u32 = 8;
}

/// The kinds of probe hit, which differ in cost.
pub mod hit {
    pub const EMULATED: usize = 0;
    pub const STEPPED: usize = 1;
    pub const RETURN: usize = 2;
    pub const KINDS: usize = 3;
}

shared! {
    /// Byte offsets in kernel structures, from the running kernel's BTF.
    pub struct KernelLayout {
        pub task_mm: u32,
        pub task_tgid: u32,
        pub task_signal: u32,
        pub task_files: u32,
        pub task_exit_code: u32,
        pub task_group_leader: u32,
        pub task_thread_pid: u32,
        pub task_fsbase: u32,
        pub mm_start_stack: u32,
        pub mm_start_brk: u32,
        pub signal_live: u32,
        pub signal_oom_mm: u32,
        pub signal_group_exit_code: u32,
        pub pid_level: u32,
        pub pid_numbers: u32,
        pub pid_namespace_inum: u32,
        pub files_fdt: u32,
        pub fdtable_fd: u32,
        pub file_inode: u32,
        pub inode_sb: u32,
        pub super_block_magic: u32,
        pub padding: u32,
    }

    /// The only entry of the `SETTINGS` array.
    pub struct Settings {
        pub sample_bytes: u64,
        pub object_sample_bytes: u64,
        pub ring_bytes: u64,
        /// One write fault in this many is reported.
        pub fault_interval: u32,
        /// memcreep's own PID namespace, in which all PIDs are given.
        pub pid_namespace: u32,
        pub follow_children: u32,
        pub watch_output: u32,
        pub kernel: KernelLayout,
    }

    /// Where an interpreter keeps its frames. All zero without one.
    pub struct PythonLayout {
        /// The address of the thread-specific key under which each thread's state is kept.
        pub key_address: u64,
        /// All ones if a frame's position is a pointer into its code object, else zero.
        pub position_mask: u64,
        /// From the thread pointer to glibc's first block of thread-specific values.
        pub specific: u32,
        pub thread_id: u32,
        pub top_frame: u32,
        /// A second pointer to follow to the top frame, or `u32::MAX`.
        pub top_frame_inner: u32,
        pub frame_caller: u32,
        pub frame_code: u32,
        pub frame_position: u32,
        pub frame_entry: u32,
        pub code_name: u32,
        pub code_first_line: u32,
        pub code_line_table: u32,
        pub code_file: u32,
    }

    /// A process of the job, in `MEMBERS` under its PID.
    pub struct Member {
        /// Whose address space it uses: its own PID, or between vfork and exec its parent's.
        pub owner: u32,
        pub padding: u32,
        pub python: PythonLayout,
    }

    /// A process's running totals, in `COUNTERS` under its PID.
    pub struct Counters {
        pub hits: [[u64; hit::KINDS]; slot::COUNT],
        /// Bytes allocated less bytes freed, of all blocks and not only the sample. glibc only.
        pub net_bytes: [i64; SIZE_CLASSES],
    }
}
