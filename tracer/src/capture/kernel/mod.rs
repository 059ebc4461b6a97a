//! The loaded probes and their maps. Nothing is pinned: when memcreep goes, they all go.

mod btf;
mod calibrate;
mod filter;
mod multi;
pub mod records;
pub mod requirements;
#[cfg(test)]
mod tests;
mod uprobes;

use std::{panic::resume_unwind, sync::Arc, thread};

use anyhow::{Context, Result};
use aya::{
    Ebpf, EbpfLoader, Pod,
    maps::{Array, HashMap, Map, MapData, RingBuf},
    programs::RawTracePoint,
};
use aya_log::EbpfLogger;
use memcreep_ebpf::{Counters, Member, PythonLayout, Settings, loss};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

pub use self::{
    calibrate::HitCosts,
    filter::Filter,
    uprobes::{Attachment, Point, Target, Uprobes},
};
use crate::{model::Losses, target::process};

/// A shared struct as a map's value.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Value<T>(T);

// SAFETY: zerocopy has checked that `T` has no padding and that any bytes are a valid `T`.
unsafe impl<T: Copy + FromBytes + IntoBytes + 'static> Pod for Value<T> {}

/// Each program that is always on, and its tracepoints. Those that release come before those that
/// claim, so that no claim is seen without its release.
const TRACEPOINTS: [(&str, &[&str]); 6] = [
    ("sched_process_exit", &["sched_process_exit"]),
    ("sched_process_exec", &["sched_process_exec"]),
    ("sched_process_fork", &["sched_process_fork"]),
    ("sys_enter", &["sys_enter"]),
    ("sys_exit", &["sys_exit"]),
    ("page_fault", &["page_fault_user", "page_fault_kernel"]),
];

/// Passes the probes' diagnostics on as text.
pub struct Diagnostics(pub std::sync::mpsc::Sender<String>);

impl log::Log for Diagnostics {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let _ = self.0.send(record.args().to_string());
    }

    fn flush(&self) {}
}

pub struct Kernel {
    pub uprobes: Arc<Uprobes>,
    pub filter: Filter,
    pub settings: Settings,
    logger: EbpfLogger<Diagnostics>,
    settings_map: Array<MapData, Value<Settings>>,
    members: HashMap<MapData, u32, Value<Member>>,
    counters: HashMap<MapData, u32, Value<Counters>>,
    losses: Array<MapData, u64>,
}

impl Kernel {
    /// Loads the probes and attaches the tracepoints, which do nothing until there are members.
    pub fn load(mut settings: Settings, log: Diagnostics) -> Result<(Self, RingBuf<MapData>)> {
        let (layout, programs) = side_by_side(btf::layout, || load_programs(settings.ring_bytes));
        settings.kernel = layout?;
        settings.pid_namespace = process::own_pid_namespace().context("cannot read /proc/self")?;
        let (mut bpf, multi) = programs?;
        let logger = EbpfLogger::init_with_logger(&mut bpf, log)?;
        let mut take = |name| bpf.take_map(name).with_context(|| format!("no map {name}"));
        let ring = RingBuf::try_from(take("RECORDS")?)?;
        let (settings_map, losses) = (take("SETTINGS")?.try_into()?, take("LOSSES")?.try_into()?);
        let (members, counters) = (take("MEMBERS")?.try_into()?, take("COUNTERS")?.try_into()?);
        let filter = Filter::new(take("SAMPLED")?)?;
        let uprobes = Arc::new(Uprobes::new(bpf, multi)?);
        let mut kernel =
            Self { uprobes, filter, settings, logger, settings_map, members, counters, losses };
        kernel.apply_settings()?;
        Ok((kernel, ring))
    }

    pub fn apply_settings(&mut self) -> Result<()> {
        Ok(self.settings_map.set(0, Value(self.settings), 0)?)
    }

    /// Makes a process, and from then on its new children, part of the job.
    pub fn add_member(&mut self, pid: u32) -> Result<()> {
        let member = Member { owner: pid, ..Member::new_zeroed() };
        self.members.insert(pid, Value(member), 0).context("the job has too many processes")
    }

    pub fn set_python(&mut self, pid: u32, python: PythonLayout) {
        const ONLY_IF_PRESENT: u64 = 2;
        let member = Member { owner: pid, padding: 0, python };
        let _ = self.members.insert(pid, Value(member), ONLY_IF_PRESENT);
    }

    pub fn remove_member(&mut self, pid: u32) {
        let _ = self.members.remove(&pid);
    }

    pub fn start_counting(&mut self, pid: u32) {
        let _ = self.counters.insert(pid, Value(Counters::new_zeroed()), 0);
    }

    pub fn stop_counting(&mut self, pid: u32) {
        let _ = self.counters.remove(&pid);
    }

    pub fn counters(&self, pid: u32) -> Option<Counters> {
        self.counters.get(&pid, 0).ok().map(|value| value.0)
    }

    pub fn losses(&self) -> Losses {
        let count = |index| self.losses.get(&index, 0).unwrap_or(0);
        Losses {
            allocations: count(loss::ALLOCATIONS),
            frees: count(loss::FREES),
            process_events: count(loss::PROCESS_EVENTS),
            table_full: count(loss::TABLE_FULL),
            unreadable: count(loss::UNREADABLE),
            stacks: count(loss::STACKS),
            output: count(loss::OUTPUT),
            coarsened: count(loss::COARSENED),
            unknown_frees: 0,
        }
    }

    pub fn flush_diagnostics(&mut self) {
        self.logger.flush();
    }
}

fn load_programs(ring_bytes: u64) -> Result<(Ebpf, Option<multi::Programs>)> {
    let mut bpf = EbpfLoader::new()
        .btf(None)
        .map_max_entries("RECORDS", ring_bytes as u32)
        .load(memcreep_ebpf::object())
        .context("the kernel refused memcreep's maps")?;
    let object = multi::Programs::relocate(&bpf);
    let attach = |(name, tracepoints)| {
        attach_tracepoints(&mut bpf, name, tracepoints)
            .with_context(|| format!("the kernel refused the {name} probe"))
    };
    let (multi, attached) = side_by_side(
        || multi::Programs::load(&object.as_ref()?.0),
        || TRACEPOINTS.into_iter().try_for_each(attach),
    );
    attached.map(|()| (bpf, multi))
}

/// The verifier takes most of the time to the first screen, and checks one program on each CPU.
fn side_by_side<A: Send, B>(other: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (other, here) = (scope.spawn(other), here());
        (other.join().unwrap_or_else(|panic| resume_unwind(panic)), here)
    })
}

fn attach_tracepoints(bpf: &mut Ebpf, name: &str, tracepoints: &[&str]) -> Result<()> {
    let program: &mut RawTracePoint = bpf.program_mut(name).context("it is missing")?.try_into()?;
    program.load()?;
    tracepoints.iter().try_for_each(|tracepoint| program.attach(tracepoint).map(drop))?;
    Ok(())
}

/// The part that is common to the kinds of map that the probes use.
fn map_data(map: &Map) -> Option<&MapData> {
    match map {
        Map::Array(data)
        | Map::HashMap(data)
        | Map::PerCpuArray(data)
        | Map::ProgramArray(data)
        | Map::RingBuf(data) => Some(data),
        _ => None,
    }
}
