//! Measures what a probe hit costs on this kernel, by probing three functions of our own.

use std::arch::naked_asm;

use memcreep_ebpf::{Cookie, hit};
use rustix::time::{ClockId, clock_gettime};

use super::{Point, Target, Uprobes};
use crate::target::process;

const CALLS: u32 = 200;
const ROUNDS: usize = 9;
/// What a hit costs a real job over and above the trap that is measured here: the probe's own
/// work, and the caches and predictors that it disturbs.
const IN_PRACTICE: f64 = 1.4;

/// Nanoseconds for each kind of hit.
#[derive(Clone, Copy, Debug)]
pub struct HitCosts(pub [f64; hit::KINDS]);

impl HitCosts {
    /// Until the measurement is in: the high end of what virtual machines show.
    pub const ASSUMED: Self = Self([1500.0, 7000.0, 1500.0]);

    pub fn measure(uprobes: &Uprobes) -> Option<Self> {
        let pid = std::process::id();
        let mappings = process::mappings(pid).ok()?;
        let point = |function: extern "C" fn()| {
            let address = function as usize as u64;
            let mapping = mappings.iter().find(|mapping| mapping.range.contains(&address))?;
            let file_offset = address - mapping.range.start + mapping.offset;
            Some(Point { file_offset, cookie: Cookie(0) })
        };
        let entries = vec![point(emulated)?, point(stepped)?, point(returning)?];
        let (path, returns) = ("/proc/self/exe".to_owned(), vec![point(returning)?]);
        let _links = uprobes.link(&Target { path, pid, thread: pid, entries, returns }).ok()?;
        let [emulated, stepped, both] = [emulated, stepped, returning].map(time);
        let mut costs = [0.0; hit::KINDS];
        (costs[hit::EMULATED], costs[hit::STEPPED]) = (emulated, stepped);
        costs[hit::RETURN] = (both - emulated).max(emulated / 4.0);
        Some(Self(costs.map(|cost| cost * IN_PRACTICE)))
    }
}

/// The median over the rounds of this thread's CPU time for one call.
fn time(function: extern "C" fn()) -> f64 {
    let now = || {
        let time = clock_gettime(ClockId::ThreadCPUTime);
        time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
    };
    let mut rounds = [0.0; ROUNDS].map(|_| {
        let start = now();
        (0..CALLS).for_each(|_| std::hint::black_box(function)());
        (now() - start) / f64::from(CALLS)
    });
    rounds.sort_by(f64::total_cmp);
    rounds[ROUNDS / 2]
}

// SAFETY, for all three: each keeps the stack and the callee-saved registers as it found them.
// They differ so that the linker cannot merge them.

#[unsafe(naked)]
extern "C" fn emulated() {
    naked_asm!("push rbx", "pop rbx", "ret")
}

#[unsafe(naked)]
extern "C" fn stepped() {
    naked_asm!("test rdi, rdi", "ret")
}

#[unsafe(naked)]
extern "C" fn returning() {
    naked_asm!("push rbp", "pop rbp", "ret")
}
