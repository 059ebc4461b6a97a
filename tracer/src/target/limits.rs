//! The ceilings on a job's host memory.

use std::{
    fs,
    path::{Path, PathBuf},
};

use procfs::process::Process;

use super::{process::read_lossy, usage::kilobytes};
use crate::model::{Limit, LimitSource};

/// The names that a version of cgroups uses.
struct Files {
    limit: &'static str,
    /// The fields of `memory.stat` that cannot be reclaimed.
    held: [&'static str; 2],
}

const V1: Files = Files { limit: "memory.limit_in_bytes", held: ["total_rss", "total_shmem"] };
const V2: Files = Files { limit: "memory.max", held: ["anon", "shmem"] };

/// A job's memory cgroup and those above it.
pub struct Limits {
    cgroups: Vec<PathBuf>,
    files: &'static Files,
}

impl Limits {
    pub fn of(pid: u32) -> Self {
        let membership = read_lossy(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        let mounts = Process::myself().and_then(|us| us.mountinfo()).map(|mounts| mounts.0);
        let mounts = mounts.unwrap_or_default();
        let find = |controller: &str, kind: &str| {
            let path = membership.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                controllers.split(',').any(|name| name == controller).then_some(path)
            })?;
            let mounts = mounts.iter().filter(|mount| mount.fs_type == kind);
            let mut mounts = mounts
                .filter(|m| controller.is_empty() || m.super_options.contains_key(controller));
            mounts.find_map(|mount| {
                let inside = Path::new(path).strip_prefix(&mount.root).ok()?;
                Some(inside.ancestors().map(|folder| mount.mount_point.join(folder)).collect())
            })
        };
        match find("memory", "cgroup") {
            Some(cgroups) => Self { cgroups, files: &V1 },
            None => Self { cgroups: find("", "cgroup2").unwrap_or_default(), files: &V2 },
        }
    }

    /// The nearest ceiling for a job that now holds `job_bytes`.
    pub fn nearest(&self, job_bytes: u64) -> Option<Limit> {
        let meminfo = fs::read_to_string("/proc/meminfo").unwrap_or_default();
        let physical = kilobytes(&meminfo, "MemAvailable").map(|available| Limit {
            bytes: job_bytes + available + kilobytes(&meminfo, "SwapFree").unwrap_or(0),
            source: LimitSource::Physical,
        });
        let cgroups = self.cgroups.iter().filter_map(|folder| self.room_in(folder, job_bytes));
        let cgroups = cgroups.map(|bytes| Limit { bytes, source: LimitSource::Cgroup });
        cgroups.chain(physical).min_by_key(|limit| limit.bytes)
    }

    fn room_in(&self, folder: &Path, job_bytes: u64) -> Option<u64> {
        let read = |name| fs::read_to_string(folder.join(name)).ok();
        let limit: u64 = read(self.files.limit)?.trim().parse().ok()?;
        let stat = read("memory.stat").unwrap_or_default();
        let fields = stat.lines().filter_map(|line| line.split_once(' '));
        let held = fields.filter(|(name, _)| self.files.held.contains(name));
        let held: u64 = held.filter_map(|(_, value)| value.parse::<u64>().ok()).sum();
        Some(limit.saturating_sub(held.saturating_sub(job_bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_wins_less_what_others_hold_in_it() {
        let root = tempfile::tempdir().unwrap();
        let cgroup = |name: &str, limit: &str, stat: &str| {
            let folder = root.path().join(name);
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("memory.max"), limit).unwrap();
            fs::write(folder.join("memory.stat"), stat).unwrap();
            folder
        };
        let cgroups = vec![
            cgroup("step", "max\n", "anon 1000\n"),
            cgroup("job", "9000\n", "anon 1000\nfile 7000\n"),
            cgroup("user", "10000\n", "anon 3500\nfile 5000\nshmem 500\n"),
        ];
        let limit = Limits { cgroups, files: &V2 }.nearest(1000);
        assert_eq!(limit, Some(Limit { bytes: 7000, source: LimitSource::Cgroup }));
    }
}
