//! How much memory a process holds, read in ways that do not hold it up.

use super::{
    pagemap::Pagemap,
    process::{self, read_lossy},
};

/// `smaps_rollup` walks every page while it holds the lock that `mmap` needs, at some 10 ms a
/// gigabyte. Above this size a sample of pages is looked at instead.
const LARGEST_WALK: u64 = 2 << 30;
const SAMPLED_PAGES: u64 = 8192;
const PAGE: u64 = 4096;

/// The kernel's running counts, in bytes. They take no lock, and count a shared page in full.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Resident {
    /// With what is swapped out.
    pub anonymous: u64,
    pub shared: u64,
    pub files: u64,
    /// Private writable mappings, resident or not.
    pub writable: u64,
}

/// How much of what a process has resident is other processes' share, in bytes.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Overcount {
    pub anonymous: u64,
    pub shared: u64,
}

/// A process's overcount, and the most that can be taken off it: all that others map too.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sharing {
    pub proportional: Overcount,
    pub most: Overcount,
}

/// The value of a `Name: 123 kB` line.
pub(super) fn kilobytes(text: &str, name: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    value.trim().strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024)
}

/// `None` once the thread has exited.
pub fn resident(thread: u32) -> Option<Resident> {
    let status = read_lossy(format!("/proc/{thread}/status")).ok()?;
    let field = |name| kilobytes(&status, name);
    Some(Resident {
        anonymous: field("RssAnon")?.saturating_add(field("VmSwap").unwrap_or(0)),
        shared: field("RssShmem")?,
        files: field("RssFile")?,
        writable: field("VmData")?,
    })
}

pub fn sharing(thread: u32) -> Option<Sharing> {
    let resident = resident(thread)?;
    if resident.anonymous + resident.shared > LARGEST_WALK
        && let Some(estimate) = sample_sharing(thread)
    {
        return Some(estimate);
    }
    let rollup = read_lossy(format!("/proc/{thread}/smaps_rollup")).ok()?;
    let field = |name| kilobytes(&rollup, name);
    let swapped = field("Swap")?.saturating_sub(field("SwapPss")?);
    let anonymous = field("Anonymous")?.saturating_sub(field("Pss_Anon")?) + swapped;
    let shared = resident.shared.saturating_sub(field("Pss_Shmem")?);
    // The kernel adds up the kinds of shared page. At least half of any such page is others' share.
    let both = field("Shared_Dirty")? + field("Swap")?;
    let most = Overcount {
        anonymous: both
            .saturating_sub(shared)
            .min(resident.anonymous)
            .clamp(anonymous, 2 * anonymous),
        shared: resident.shared.min(2 * shared),
    };
    Some(Sharing { proportional: Overcount { anonymous, shared }, most })
}

/// Looks at one page in every stretch of addresses. Which one depends on the address alone, so
/// that successive readings differ only where the pages do.
fn sample_sharing(thread: u32) -> Option<Sharing> {
    let pagemap = Pagemap::open(thread)?;
    let mut mappings = process::mappings(thread).ok()?;
    mappings.retain(|mapping| mapping.writable && (!mapping.shared || is_shared_memory(mapping)));
    let span: u64 = mappings.iter().map(|mapping| mapping.range.end - mapping.range.start).sum();
    let stride = (span / SAMPLED_PAGES).max(PAGE).next_power_of_two();
    let (mut proportional, mut most) = (Overcount::default(), Overcount::default());
    for mapping in mappings {
        for stretch in mapping.range.start / stride..mapping.range.end.div_ceil(stride) {
            let scatter = stretch.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24;
            let address = stretch * stride + scatter % (stride / PAGE) * PAGE;
            if !mapping.range.contains(&address) {
                continue;
            }
            let others = stride - stride / pagemap.sharers(address, mapping.shared)?.max(1);
            let whole = if others > 0 { stride } else { 0 };
            for (sum, bytes) in [(&mut proportional, others), (&mut most, whole)] {
                *if mapping.shared { &mut sum.shared } else { &mut sum.anonymous } += bytes;
            }
        }
    }
    Some(Sharing { proportional, most })
}

/// Whether a shared mapping is of memory rather than of a file on a disk or a device.
pub fn is_shared_memory(mapping: &process::Mapping) -> bool {
    let names = ["/dev/shm/", "/dev/zero", "/memfd:", "/SYSV", "[anon_shmem:"];
    mapping.shared && names.iter().any(|name| mapping.path.starts_with(name))
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        process::{Command, Stdio},
    };

    use super::*;

    #[test]
    fn sampling_pages_agrees_with_walking_them() {
        if !rustix::process::geteuid().is_root() {
            return eprintln!("skipped: page frame numbers need root");
        }
        let script = "import os, sys\nshared = b'x' * (128 << 20)\nif os.fork():\n    \
                      own = b'y' * (64 << 20)\n    print(flush=True)\nsys.stdin.read()";
        let mut python = Command::new("timeout");
        python.args(["60", "python3", "-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut job = python.spawn().unwrap();
        BufReader::new(job.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let tree = process::descendants(job.id());
        let parent = tree[tree.len() - 2];
        let (walked, sampled) = (sharing(parent).unwrap(), sample_sharing(parent).unwrap());
        drop(job.stdin.take());
        job.wait().unwrap();
        assert!(walked.most.anonymous.abs_diff(sampled.most.anonymous) < 4 << 20);
        let (walked, sampled) = (walked.proportional, sampled.proportional);
        assert!((64 << 20..72 << 20).contains(&walked.anonymous), "{walked:?}");
        assert!(walked.anonymous.abs_diff(sampled.anonymous) < 2 << 20, "{walked:?} {sampled:?}");
    }
}
