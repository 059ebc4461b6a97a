//! What `/proc` says about a process.

use std::{collections::HashMap, fs, io, ops::Range, os::unix::fs::MetadataExt, path::PathBuf};

use procfs::process::{Process, Stat, StatFlags};

/// The longest command line that is kept.
const COMMAND_BYTES: usize = 2000;

/// Why a process cannot be traced.
#[derive(Debug, thiserror::Error)]
pub enum Untraceable {
    #[error("there is no process {0}; find the job's PID with `pgrep -af python` or `nvidia-smi`")]
    Missing(u32),
    #[error("{0} is a kernel thread, which has no memory to trace; give the PID of your job")]
    KernelThread(u32),
    #[error("process {0} has already exited; give the PID of a running job")]
    Exited(u32),
    #[error("{0} is memcreep itself; give the PID of your job")]
    Ourselves(u32),
    #[error("process {0} belongs to another user; run memcreep as root to trace it")]
    Foreign(u32),
    #[error("process {0} is not an x86-64 program, and memcreep traces only those")]
    Architecture(u32),
    #[error(
        "/proc shows another PID namespace than memcreep's; mount its own, as \
         `unshare --mount-proc` and `nsenter --pid --mount` do"
    )]
    ForeignProc,
}

/// One line of `/proc/PID/maps`.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    pub offset: u64,
    pub device: String,
    pub inode: u64,
    /// Without ` (deleted)`. Empty for anonymous memory.
    pub path: String,
}

fn stat(pid: u32) -> Option<Stat> {
    Process::new(pid.try_into().ok()?).ok()?.stat().ok()
}

/// Under another namespace's `/proc`, a PID would mean one process there and another to the probes.
pub fn check_proc() -> Result<(), Untraceable> {
    let pid = std::process::id();
    let is_ours = fs::read_link("/proc/self").is_ok_and(|link| link == *pid.to_string());
    (is_ours && namespace_pids(pid).len() < 2).then_some(()).ok_or(Untraceable::ForeignProc)
}

/// The process that a user means by `id`, which may be one of its threads.
pub fn resolve(id: u32) -> Result<u32, Untraceable> {
    check_proc()?;
    let missing = || Untraceable::Missing(id);
    let flags = stat(id).ok_or_else(missing)?.flags;
    if flags & StatFlags::PF_KTHREAD.bits() != 0 {
        return Err(Untraceable::KernelThread(id));
    }
    let pid = status_numbers(id, "Tgid:").first().copied().ok_or_else(missing)?;
    if pid == std::process::id() {
        return Err(Untraceable::Ourselves(pid));
    }
    let thread = live_thread(pid).ok_or(Untraceable::Exited(pid))?;
    // The ELF class is the fifth byte, and 1 is 32 bits.
    let mut header = [0; 5];
    let program = fs::File::open(format!("/proc/{thread}/exe"));
    if program.and_then(|mut file| io::Read::read_exact(&mut file, &mut header)).is_ok()
        && header[4] == 1
    {
        return Err(Untraceable::Architecture(pid));
    }
    Ok(pid)
}

/// Refuses to let anyone but root at another user's process, whatever capabilities they hold.
pub fn check_owner(pid: u32) -> Result<(), Untraceable> {
    let user = rustix::process::getuid();
    match user.is_root() || users(pid).iter().all(|owner| *owner == user.as_raw()) {
        true => Ok(()),
        false => Err(Untraceable::Foreign(pid)),
    }
}

/// Its real, effective, saved and file-system user IDs.
pub fn users(pid: u32) -> Vec<u32> {
    status_numbers(pid, "Uid:")
}

/// Its PID in each namespace from ours inwards.
pub fn namespace_pids(pid: u32) -> Vec<u32> {
    status_numbers(pid, "NSpid:")
}

fn status_numbers(pid: u32, field: &str) -> Vec<u32> {
    let status = read_lossy(format!("/proc/{pid}/status")).unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap_or_default();
    line.split_whitespace().filter_map(|number| number.parse().ok()).collect()
}

pub(super) fn read_lossy(path: String) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

pub fn parent(pid: u32) -> Option<u32> {
    stat(pid)?.ppid.try_into().ok()
}

/// Whether it has not called exec since it was forked.
pub fn is_fork(pid: u32) -> bool {
    stat(pid).is_some_and(|stat| stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0)
}

/// When it started, in clock ticks since boot. With the PID, this names one process for good.
pub fn start_time(pid: u32) -> Option<u64> {
    Some(stat(pid)?.starttime)
}

pub fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

fn numbered_entries(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// A thread through which the process can be seen: the main one, unless that has exited.
pub fn live_thread(pid: u32) -> Option<u32> {
    let is_live = |thread: &u32| stat(*thread).is_some_and(|stat| stat.vsize > 0);
    Some(pid).filter(is_live).or_else(|| threads(pid).into_iter().find(is_live))
}

/// Every descendant, parents before their children. memcreep is no one's descendant.
pub fn descendants(root: u32) -> Vec<u32> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for pid in numbered_entries("/proc").into_iter().filter(|pid| *pid != std::process::id()) {
        children.entry(parent(pid).unwrap_or(0)).or_default().push(pid);
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}

pub fn command(pid: u32) -> Option<String> {
    let mut line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    line.truncate(COMMAND_BYTES);
    let line = String::from_utf8_lossy(&line).replace('\0', " ");
    Some(line.trim_end().to_owned()).filter(|line| !line.is_empty())
}

/// The environment that it was started with, as `NAME=value`.
pub fn environment(pid: u32) -> Vec<Vec<u8>> {
    let all = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    all.split(|byte| *byte == 0).filter(|entry| !entry.is_empty()).map(<[u8]>::to_vec).collect()
}

/// Its rank in a distributed job.
pub fn rank(pid: u32) -> Option<u32> {
    let environment = environment(pid);
    // torchrun's ranks under one Slurm task all have the same SLURM_PROCID.
    ["RANK=", "LOCAL_RANK=", "SLURM_PROCID="].iter().find_map(|name| {
        let value = environment.iter().find_map(|entry| entry.strip_prefix(name.as_bytes()))?;
        str::from_utf8(value).ok()?.parse().ok()
    })
}

/// The inode number of the PID namespace that we are in.
pub fn own_pid_namespace() -> io::Result<u32> {
    Ok(fs::metadata("/proc/self/ns/pid")?.ino() as u32)
}

/// An absolute path as the process sees it, in a form that we can open.
pub fn path_in(pid: u32, path: &str) -> PathBuf {
    format!("/proc/{pid}/root{path}").into()
}

/// Parsed here, since procfs gives up on a whole file for one path that is not UTF-8.
pub fn mappings(pid: u32) -> io::Result<Vec<Mapping>> {
    Ok(read_lossy(format!("/proc/{pid}/maps"))?.lines().filter_map(parse_mapping).collect())
}

fn parse_mapping(line: &str) -> Option<Mapping> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let permissions = fields.next()?;
    Some(Mapping {
        range: hex(start)?..hex(end)?,
        writable: permissions.contains('w'),
        executable: permissions.contains('x'),
        shared: permissions.contains('s'),
        offset: hex(fields.next()?)?,
        device: fields.next()?.to_owned(),
        inode: fields.next()?.parse().ok()?,
        path: fields.next().unwrap_or("").trim_start().trim_end_matches(" (deleted)").to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_library_with_a_space_in_its_name_is_parsed() {
        let line = "7f00-7f80 r-xp 00026000 fe:00 1234      /a b/libc.so.6 (deleted)";
        let mapping = parse_mapping(line).unwrap();
        assert_eq!((mapping.range, mapping.offset, mapping.inode), (0x7f00..0x7f80, 0x26000, 1234));
        assert_eq!((mapping.path.as_str(), mapping.executable), ("/a b/libc.so.6", true));
        assert_eq!(parse_mapping("1000-2000 rw-p 00000000 00:00 0 ").unwrap().path, "");
    }
}
