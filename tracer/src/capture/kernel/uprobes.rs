//! Puts uprobes into one process and takes them out again, off the thread that reads the ring.

use std::{
    num::NonZeroU32,
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result};
use aya::{
    Ebpf,
    programs::{
        UProbe,
        uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeScope},
    },
};
use memcreep_ebpf::Cookie;

use super::multi;

/// An instruction to probe.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub file_offset: u64,
    pub cookie: Cookie,
}

/// Which probes go where.
pub struct Target {
    /// Passed to the kernel as it is: resolving it would break it for a deleted file.
    pub path: String,
    pub pid: u32,
    /// A live thread, which is the main one unless that has exited.
    pub thread: u32,
    pub entries: Vec<Point>,
    pub returns: Vec<Point>,
}

/// Dropping it removes its probes, and takes a while.
pub type Link = Box<dyn Send>;

pub struct Uprobes {
    multi: Option<multi::Programs>,
    /// It also holds the tracepoints' links.
    classic: Mutex<Ebpf>,
}

/// Probes that are in, or on their way in, until it is released or dropped.
pub struct Attachment {
    _hold: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Attachment {
    /// Starts to take the probes out. The thread ends when they are gone.
    pub fn release(self) -> JoinHandle<()> {
        self.thread
    }
}

impl Uprobes {
    pub(super) fn new(mut bpf: Ebpf, multi: Option<multi::Programs>) -> Result<Self> {
        if multi.is_none() {
            for name in ["enter", "leave"] {
                program(&mut bpf, name).context("the kernel refused the allocator probes")?;
            }
        }
        Ok(Self { multi, classic: Mutex::new(bpf) })
    }

    /// Whether probes go in and out a library at a time, rather than one by one.
    pub fn are_batched(&self) -> bool {
        self.multi.is_some()
    }

    /// Calls `done` on another thread once the probes are in, or cannot be.
    pub fn attach(
        self: &Arc<Self>,
        target: Target,
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) -> std::io::Result<Attachment> {
        let (hold, released) = mpsc::channel();
        let uprobes = Arc::clone(self);
        let work = move || match uprobes.link(&target) {
            Ok(links) => {
                done(Ok(()));
                let _ = released.recv();
                drop(links);
            }
            Err(error) => done(Err(error)),
        };
        let thread = thread::Builder::new().name("uprobes".into()).spawn(work)?;
        Ok(Attachment { _hold: hold, thread })
    }

    /// Return probes go in first and come out last, so that no call is seen to begin and not end.
    pub(super) fn link(&self, target: &Target) -> Result<Vec<Link>> {
        let returns = self.link_all(target, &target.returns, true)?;
        let mut links = self.link_all(target, &target.entries, false)?;
        links.extend(returns);
        Ok(links)
    }

    fn link_all(&self, target: &Target, points: &[Point], on_return: bool) -> Result<Vec<Link>> {
        // Zero would mean every process on the machine.
        let thread = NonZeroU32::new(target.thread).context("no process to probe")?;
        match &self.multi {
            _ if points.is_empty() => Ok(Vec::new()),
            // A multi link made after the main thread has exited never fires.
            Some(multi) if target.thread == target.pid => {
                Ok(vec![Box::new(multi.link(&target.path, thread.get(), points, on_return)?)])
            }
            _ => {
                let link = |point: &Point| -> Result<Link> {
                    let mut bpf = self.classic.lock().unwrap_or_else(PoisonError::into_inner);
                    let program = program(&mut bpf, if on_return { "leave" } else { "enter" })?;
                    let location = UProbeAttachLocation::AbsoluteOffset(point.file_offset);
                    let point = UProbeAttachPoint { location, cookie: Some(point.cookie.0) };
                    let id =
                        program.attach(point, &target.path, UProbeScope::OneProcess(thread))?;
                    Ok(Box::new(program.take_link(id)?))
                };
                points.iter().map(link).collect()
            }
        }
    }
}

/// A program for classic uprobes, loaded on first use.
fn program<'a>(bpf: &'a mut Ebpf, name: &str) -> Result<&'a mut UProbe> {
    let program: &mut UProbe = bpf.program_mut(name).context("it is missing")?.try_into()?;
    if program.fd().is_err() {
        program.load()?;
    }
    Ok(program)
}
