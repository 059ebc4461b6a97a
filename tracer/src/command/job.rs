//! Starts a job, and holds it just before exec until the probes are in.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, IoSlice, IoSliceMut, IsTerminal, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, RawFd},
        unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
};

use anyhow::{Context, Result, anyhow};
use rustix::{
    fs::Access,
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags,
    },
    process::{Pid, WaitId, WaitIdOptions, getpid, waitid},
};
use tokio::sync::watch;

use super::user::{self, Environment, Invoker};
use crate::target::libraries;

/// A job that has a process, and has run none of its own code. Dropping it ends that process.
pub struct Held {
    pub pid: Pid,
    /// Files that it is about to load, besides the C library that it has from us.
    pub upcoming: Vec<PathBuf>,
    program: PathBuf,
    gate: UnixStream,
    started: mpsc::Receiver<io::Result<()>>,
    status: Status,
}

/// A job's exit status as a shell gives it, once it has one.
#[derive(Clone)]
pub struct Status(watch::Receiver<Option<u8>>);

impl Status {
    pub fn now(&self) -> Option<u8> {
        *self.0.borrow()
    }

    pub async fn wait(&self) -> u8 {
        self.0.clone().wait_for(Option::is_some).await.ok().and_then(|status| *status).unwrap_or(1)
    }
}

impl Held {
    /// A job that is `behind_screen` is kept away from the terminal.
    pub fn new(words: &[OsString], behind_screen: bool) -> Result<Self> {
        let (name, arguments) = words.split_first().context("no command was given")?;
        let invoker = Invoker::find();
        let mut environment = user::job_environment(invoker.as_ref());
        let search = || Ok(find_program(name, &environment));
        let program = invoker.as_ref().map_or_else(search, |user| user.does(search))?;
        let program = program.with_context(|| {
            format!("cannot run {name:?}: no such program can be executed; check its name and PATH")
        })?;
        let upcoming = upcoming(&program, &environment);
        let mut command = Command::new(&program);
        if behind_screen {
            // Python would hold its lines back from a file, and epochs would be seen late.
            environment.entry("PYTHONUNBUFFERED".into()).or_insert("1".into());
            command.stdin(if io::stdin().is_terminal() { Stdio::null() } else { Stdio::inherit() });
        }
        command.arg0(name).args(arguments).env_clear().envs(environment);
        let (mut gate, inside) = UnixStream::pair()?;
        let (outside, takes_errors) = (gate.as_raw_fd(), io::stderr().is_terminal());
        let wait = move || wait_at_gate(&inside, outside, invoker.as_ref(), takes_errors);
        // SAFETY: `wait_at_gate` makes only system calls, with no allocation and no lock.
        unsafe { command.pre_exec(wait) };
        let (report_start, started) = mpsc::channel();
        let (report_end, status) = watch::channel(None);
        thread::Builder::new().name("job".into()).spawn(move || {
            let job = command.spawn().map(|job| Pid::from_child(&job));
            drop(command);
            let pid = job.as_ref().ok().copied();
            let _ = report_start.send(job.map(drop));
            report_end.send_replace(pid.and_then(wait_for_end));
        })?;
        let mut pid = [0; 4];
        let pid = gate.read_exact(&mut pid).ok().and(Pid::from_raw(i32::from_ne_bytes(pid)));
        let Some(pid) = pid else { return Err(cannot_run(&program, started.recv()?.err())) };
        Ok(Self { pid, upcoming, program, gate, started, status: Status(status) })
    }

    /// Lets it go. What it would have printed on the terminal goes to `log`, if there is one.
    pub fn release(self, log: Option<&File>) -> Result<Status> {
        let logs: Vec<_> = log.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&logs));
        let go = [IoSlice::new(b"!")];
        rustix::net::sendmsg(&self.gate, &go, &mut control, SendFlags::NOSIGNAL)
            .map_err(|_| cannot_run(&self.program, None))?;
        self.started.recv()?.map_err(|error| cannot_run(&self.program, Some(error)))?;
        Ok(self.status)
    }
}

fn cannot_run(program: &Path, error: Option<io::Error>) -> anyhow::Error {
    let reason = error.map_or("it was stopped before it began".into(), |error| error.to_string());
    anyhow!("cannot run {program:?}: {reason}; see whether it starts without memcreep")
}

/// Runs in the child, between fork and exec.
fn wait_at_gate(
    mut gate: &UnixStream,
    outside: RawFd,
    invoker: Option<&Invoker>,
    log_takes_errors: bool,
) -> io::Result<()> {
    // SAFETY: nothing in the child uses its copy of the other end, which would keep the gate open
    // after memcreep had died.
    unsafe { rustix::io::close(outside) };
    invoker.map_or(Ok(()), Invoker::assume)?;
    gate.write_all(&getpid().as_raw_pid().to_ne_bytes())?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut go = [0];
    rustix::io::retry_on_intr(|| {
        let go = &mut [IoSliceMut::new(&mut go)];
        rustix::net::recvmsg(gate, go, &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    if go == [0] {
        // SAFETY: this ends the child without running any of memcreep's exit handlers.
        unsafe { libc::_exit(1) };
    }
    if let Some(RecvAncillaryMessage::ScmRights(mut logs)) = control.drain().next()
        && let Some(log) = logs.next()
    {
        rustix::stdio::dup2_stdout(&log)?;
        if log_takes_errors {
            rustix::stdio::dup2_stderr(&log)?;
        }
    }
    Ok(())
}

/// The job is left unreaped, so that its PID cannot become a stranger's while we may signal it.
fn wait_for_end(job: Pid) -> Option<u8> {
    let wait = || waitid(WaitId::Pid(job), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
    let status = rustix::io::retry_on_intr(wait).ok()??;
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))?.try_into().ok()
}

fn find_program(name: &OsStr, environment: &Environment) -> Option<PathBuf> {
    let can_run =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    if name.as_bytes().contains(&b'/') {
        return Some(name.into()).filter(can_run);
    }
    let search = environment.get(OsStr::new("PATH")).cloned();
    let search = search.unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
    env::split_paths(&search).map(|folder| Path::new(".").join(folder).join(name)).find(can_run)
}

fn upcoming(program: &Path, environment: &Environment) -> Vec<PathBuf> {
    let preloaded =
        environment.get(OsStr::new("LD_PRELOAD")).map_or(&[][..], |list| list.as_bytes());
    let preloaded = preloaded.split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
    let library_path = environment.get(OsStr::new("LD_LIBRARY_PATH"));
    let expected = libraries::expected(program, library_path.map(OsString::as_os_str));
    let files = preloaded.map(PathBuf::from).chain([program.into()]).chain(expected);
    files.filter_map(|path| path.canonicalize().ok()).collect()
}
