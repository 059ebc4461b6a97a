//! The person behind `sudo`, whose files and job these are.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::ffi::OsStrExt,
    thread,
};

use rustix::{
    process::{DumpableBehavior, Gid, Uid, getuid, set_dumpable_behavior},
    thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid},
};
use uzers::os::unix::UserExt;

use crate::target::process;

pub type Environment = BTreeMap<OsString, OsString>;

/// What sudo sets of its own accord, besides `SUDO_*`.
const SET_BY_SUDO: [&str; 9] =
    ["HOME", "LANG", "LOGNAME", "MAIL", "PATH", "SHELL", "TERM", "USER", "USERNAME"];

#[derive(Clone)]
pub struct Invoker {
    pub uid: Uid,
    pub gid: Gid,
    groups: Vec<Gid>,
    account: Option<uzers::User>,
}

impl Invoker {
    /// `None` unless we are root on another user's behalf.
    pub fn find() -> Option<Self> {
        // To the kernel, the largest ID means "leave as it is", which would be root.
        let id = |name| env::var(name).ok()?.parse().ok().filter(|id| *id != u32::MAX);
        let uid = id("SUDO_UID").filter(|uid| *uid != 0 && getuid().is_root())?;
        let account = uzers::get_user_by_uid(uid);
        let gid = id("SUDO_GID").or(account.as_ref().map(uzers::User::primary_group_id));
        let groups = account.as_ref().and_then(uzers::User::groups).unwrap_or_default();
        let groups = groups.iter().map(|group| Gid::from_raw(group.gid())).collect();
        let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid.unwrap_or(uid)));
        Some(Self { uid, gid, groups, account })
    }

    /// Makes the calling thread this user's for good. It is safe between fork and exec.
    pub fn assume(&self) -> io::Result<()> {
        set_thread_groups(&self.groups)?;
        set_thread_res_gid(self.gid, self.gid, self.gid)?;
        Ok(set_thread_res_uid(self.uid, self.uid, self.uid)?)
    }

    /// Does `work` with this user's rights, which on NFS are more than root's.
    pub fn does<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        thread::scope(|scope| {
            let worker = || self.assume().and_then(|()| work());
            let worker = thread::Builder::new().spawn_scoped(scope, worker)?;
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// The environment in which `sudo` was typed, with what was added on its command line.
    fn environment(&self, mut ours: Environment) -> Environment {
        ours.retain(|name, _| !name.as_bytes().starts_with(b"SUDO_"));
        if let Some(mut theirs) = sudo_above().map(initial_environment).filter(|e| !e.is_empty()) {
            ours.retain(|name, _| !SET_BY_SUDO.iter().any(|reset| name == reset));
            theirs.extend(ours);
            return theirs;
        }
        if let Some(account) = &self.account {
            let (name, home) = (account.name(), account.home_dir().as_os_str());
            let own = [("USER", name), ("LOGNAME", name), ("HOME", home)];
            ours.extend(own.map(|(variable, value)| (variable.into(), value.into())));
        }
        ours
    }
}

/// The environment that the job would have had without memcreep.
pub fn job_environment(invoker: Option<&Invoker>) -> Environment {
    // When the program has file capabilities, the C library drops `LD_LIBRARY_PATH`, `TMPDIR` and
    // more. The kernel still has them, and shows them to a process that is dumpable.
    let _ = set_dumpable_behavior(DumpableBehavior::Dumpable);
    let mut ours = initial_environment(std::process::id());
    ours.extend(env::vars_os());
    match invoker {
        Some(invoker) => invoker.environment(ours),
        None => ours,
    }
}

fn initial_environment(pid: u32) -> Environment {
    let split = |entry: &Vec<u8>| {
        let (name, value) = entry.split_at(entry.iter().position(|byte| *byte == b'=')?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    };
    process::environment(pid).iter().filter_map(split).collect()
}

/// Our parent, if that is sudo.
fn sudo_above() -> Option<u32> {
    let parent = std::os::unix::process::parent_id();
    let name = fs::read_to_string(format!("/proc/{parent}/comm")).ok()?;
    matches!(name.trim_end(), "sudo" | "sudo-rs" | "sudo.ws").then_some(parent)
}
