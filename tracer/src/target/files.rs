//! The files that a process can see, which stay within reach after it has exited.
//!
//! The job chooses these paths and memcreep is root, so it opens only regular files, and only
//! those that the job's user owns or that anyone may read.

use std::{
    fs::{File, Metadata},
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    time::{Duration, SystemTime},
};

use rustix::{
    fs::{Mode, OFlags, ResolveFlags, open, openat2},
    time::{ClockId, clock_gettime},
};

use super::process;

/// File systems round their times, and a process's start is known only to a clock tick.
const CLOCK_SLACK: Duration = Duration::from_secs(2);
/// Opening a device can have effects. This takes a handle without opening anything.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

pub struct Files {
    root: File,
    folder: File,
    user: u32,
    /// The PID that the process knows itself by.
    own_pid: u32,
    /// When its program began to run.
    began: SystemTime,
}

impl Files {
    pub fn of(pid: u32) -> Option<Self> {
        let handle = |name| open(format!("/proc/{pid}/{name}"), HANDLE, Mode::empty()).ok();
        Some(Self {
            root: handle("root")?.into(),
            folder: handle("cwd")?.into(),
            user: *process::users(pid).first()?,
            own_pid: *process::namespace_pids(pid).last().unwrap_or(&pid),
            began: program_start(pid)?,
        })
    }

    pub fn exists(&self, path: &str) -> bool {
        self.find(path).is_some()
    }

    /// A file that still holds what the program read from it, as far as its time tells.
    pub fn unchanged(&self, path: &str) -> Option<File> {
        self.open(path, |modified| modified <= self.began + CLOCK_SLACK)
    }

    /// The map of its generated code, unless that was left by an earlier process with its PID.
    pub fn perf_map(&self) -> Option<File> {
        let path = format!("/tmp/perf-{}.map", self.own_pid);
        self.open(&path, |modified| modified + CLOCK_SLACK >= self.began)
    }

    fn open(&self, path: &str, is_timely: impl Fn(SystemTime) -> bool) -> Option<File> {
        let may_read = |file: &Metadata| {
            file.is_file() && (self.user == 0 || file.uid() == self.user || file.mode() & 0o4 != 0)
        };
        let handle = self.find(path)?;
        let modified = handle.metadata().ok().filter(may_read)?.modified().ok()?;
        is_timely(modified).then_some(())?;
        File::open(format!("/proc/self/fd/{}", handle.as_raw_fd())).ok()
    }

    /// In a container, an absolute link must be followed from the container's root.
    fn find(&self, path: &str) -> Option<File> {
        let (start, scope) = match path.starts_with('/') {
            true => (&self.root, ResolveFlags::IN_ROOT),
            false => (&self.folder, ResolveFlags::empty()),
        };
        let scope = scope | ResolveFlags::NO_MAGICLINKS;
        Some(openat2(start, path, HANDLE, Mode::empty(), scope).ok()?.into())
    }
}

/// A forked process runs the code that its parent read.
fn program_start(pid: u32) -> Option<SystemTime> {
    let forked_from = |pid: &u32| process::parent(*pid).filter(|_| process::is_fork(*pid));
    let first =
        std::iter::successors(Some(pid), forked_from).filter_map(process::start_time).last();
    let started = Duration::from_millis(first? * 1000 / procfs::ticks_per_second());
    let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    SystemTime::now().checked_sub(uptime.saturating_sub(started))
}
