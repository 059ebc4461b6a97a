//! The job's processes as they come and go.

use anyhow::Result;

use super::{
    budget::{ALL_PROBES, Budget},
    gauges::{Discount, Watched},
    module::Allocator,
    pump::{Pump, Tracer},
    tracee::Tracee,
};
use crate::{
    model::{Ending, Event, Nanos, Probes, ProcessId, ProcessInfo, SECOND, seconds},
    target::process,
};

/// Processes that start later than this get no opening credit.
const CREDIT_ENDS: Nanos = 20 * SECOND;
/// A program that the job starts and that ends sooner than this is a passing helper.
const HELPER_LIFE: Nanos = 3 * SECOND;

impl Tracer {
    fn new_tracee(&mut self, pid: u32, parent: u32, now: Nanos) -> Tracee {
        self.processes += 1;
        let (id, command) = (ProcessId(self.processes - 1), process::command(pid));
        let command = command.unwrap_or_default();
        let info = ProcessInfo { id, at: now, pid, parent, command, rank: process::rank(pid) };
        self.kernel.start_counting(pid);
        let budget = Budget::new(self.options.budget, seconds(now), now < CREDIT_ENDS);
        Tracee { started_by: self.starters.get(&pid).copied(), ..Tracee::new(info, budget) }
    }

    /// Reads what a process has mapped, and probes the libraries that are new.
    pub fn refresh(&mut self, tracee: &mut Tracee, is_first: bool) {
        tracee.is_stale = false;
        let mappings = process::mappings(tracee.thread).unwrap_or_default();
        if mappings.is_empty() {
            return;
        }
        let had_driver = tracee.space.modules().any(|module| module.is_cuda_driver);
        tracee.space.refresh(tracee.thread, &mappings, &mut self.unwinding.modules);
        if is_first {
            tracee.inherit(&mappings);
            let heap = mappings.iter().rfind(|mapping| mapping.path == "[heap]");
            if let Some(heap) = heap.filter(|_| tracee.adopted_at.is_some()) {
                tracee.ledger.mappings.inherit_break(heap.range.end);
            }
        }
        if !had_driver && tracee.space.modules().any(|module| module.is_cuda_driver) {
            tracee.ledger.gpu.set_seen_from_start(!is_first || tracee.adopted_at.is_none());
        }
        tracee.caveats.clear();
        self.describe_python(tracee);
        let program = tracee.space.modules().find(|module| module.binary.elf.is_static());
        if let Some(program) = program.filter(|program| program.heap.is_empty()) {
            let path = &program.binary.path;
            tracee.caveats.push(format!(
                "{path} is static and has no malloc symbols, so only its mappings and pages are traced."
            ));
        }
        self.tell_caveats(tracee, tracee.info.at);
        self.attach_to_new_modules(tracee);
    }

    /// Says nothing of a helper, such as the `ldconfig` that Python runs to find a library.
    pub fn tell_caveats(&mut self, tracee: &mut Tracee, now: Nanos) {
        if tracee.info.pid == self.options.pid || now >= tracee.info.at + HELPER_LIFE {
            tracee.caveats.drain(..).for_each(|caveat| self.outbox.note(caveat));
        }
    }

    fn describe_python(&mut self, tracee: &mut Tracee) {
        let space = &tracee.space;
        if let Some(unsupported) =
            space.modules().find_map(|module| module.interpreter.as_ref().err())
        {
            tracee.caveats.push(format!("Stacks are native only: {unsupported}."));
        }
        let Some(python) = &space.python else { return };
        let libc = |glibc: bool| {
            let is_libc = |allocator| (allocator == Allocator::Glibc) == glibc;
            space.modules().find(|module| module.allocator.is_some_and(is_libc))
        };
        let is_musl = libc(false).is_some_and(|module| module.binary.path.contains("musl"));
        match python.layout(libc(true).map(|module| &module.binary.elf)) {
            Some(layout) => self.kernel.set_python(tracee.info.pid, layout),
            None if is_musl => {
                tracee
                    .caveats
                    .push("Stacks are native only: Python on musl is not supported.".into());
            }
            None => {}
        }
    }

    pub fn forget_blocks(&mut self, tracee: &mut Tracee) {
        for probes in ALL_PROBES {
            for address in tracee.ledger.blocks(probes).0.take_forgotten() {
                self.kernel.filter.forget(tracee.info.pid, address);
            }
        }
    }
}

impl Pump {
    /// Takes on a process that is already running.
    pub fn adopt(&mut self, pid: u32) -> Result<()> {
        let Some(thread) = process::live_thread(pid) else { return Ok(()) };
        self.tracer.kernel.add_member(pid)?;
        let (now, parent) = (self.tracer.now(), process::parent(pid).unwrap_or(0));
        let mut tracee = self.tracer.new_tracee(pid, parent, now);
        (tracee.thread, tracee.adopted_at) = (thread, Some(now));
        tracee.info.command = process::command(thread).unwrap_or_default();
        if process::is_fork(pid)
            && let Some(parent) = self.tracees.get_mut(&parent)
        {
            parent.ledger.mappings.note_relatives();
            tracee.ledger.mappings.note_relatives();
            tracee.is_fork = true;
        }
        let upcoming = self.tracer.options.upcoming.iter().flatten();
        let modules = &mut self.tracer.unwinding.modules;
        let upcoming = upcoming.filter_map(|path| modules.open(path, &path.to_string_lossy()));
        tracee.windows.upcoming = upcoming.collect();
        self.admit(tracee, true, now);
        Ok(())
    }

    /// `clock` is the kernel's at the fork, which can be before the child was adopted.
    pub fn fork(&mut self, parent_pid: u32, pid: u32, shares_memory: bool, clock: u64) {
        if shares_memory {
            // Until it calls exec, what it does is its parent's doing.
            self.borrowers.extend(self.tracer.options.follow.then_some((pid, parent_pid)));
            return;
        }
        let adopted_at = self.tracees.get(&pid).and_then(|known| known.adopted_at);
        if adopted_at.is_some_and(|at| clock <= self.tracer.began + at) {
            return;
        }
        let now = self.tracer.advance(clock);
        // An earlier process with this PID may have ended unseen.
        let starter = self.tracer.starters.get(&pid).copied();
        self.exit(pid, Ending::Unknown, now);
        self.tracer.starters.extend(starter.map(|stack| (pid, stack)));
        let Some(parent) = self.tracees.get_mut(&parent_pid) else { return };
        if !self.tracer.options.follow {
            return self.tracer.sweep_child(parent, pid, |_| false);
        }
        // A child takes on the heap and tensor probes at once, and so removes them in its turn.
        self.tracer.sweep_child(parent, pid, |group| group != Some(Probes::Objects));
        let mut child = self.tracer.new_tracee(pid, parent_pid, now);
        (child.info.command, child.info.rank) = (parent.info.command.clone(), parent.info.rank);
        (child.space, child.is_stale) = (parent.space.clone(), parent.is_stale);
        (child.ledger, child.is_fork, child.discount) = (parent.ledger.fork(), true, None);
        self.admit(child, false, now);
    }

    pub fn exec(&mut self, pid: u32, by_main_thread: bool, now: Nanos) {
        let old = self.retire(pid, Ending::Exec, now);
        let parent = old.as_ref().map(|old| old.info.parent).or(self.borrowers.remove(&pid));
        if process::check_owner(pid).is_err() {
            // It has run a setuid program, and is no longer our user's to look at.
            self.tracer.kernel.remove_member(pid);
            self.tracer.kernel.stop_counting(pid);
            self.tracer
                .closing
                .extend(old.into_iter().flat_map(|mut old| old.windows.release_all()));
            self.tracer.outbox.note("A program that ran as another user was not traced.".into());
            return self.post_job();
        }
        let parent = parent.or_else(|| process::parent(pid)).unwrap_or(0);
        let mut tracee = self.tracer.new_tracee(pid, parent, now);
        tracee.discount = Some(Discount::new_worker(0));
        if tracee.info.command.is_empty() {
            tracee.info.command = "[ended before it was read]".into();
        }
        if let Some(mut old) = old {
            // Probes follow the main thread into the new program, and no other thread.
            if by_main_thread && old.thread == pid {
                tracee.windows = old.windows.after_exec();
            }
            self.tracer.closing.extend(old.windows.release_all());
        }
        self.admit(tracee, true, now);
    }

    pub fn exit(&mut self, pid: u32, ending: Ending, now: Nanos) {
        self.borrowers.remove(&pid);
        self.tracer.starters.remove(&pid);
        self.epochs.iter_mut().for_each(|epochs| epochs.forget(pid));
        if let Some(mut tracee) = self.retire(pid, ending, now) {
            self.tracer.closing.extend(tracee.windows.release_all());
            self.tracer.kernel.stop_counting(pid);
            self.post_job();
        }
    }

    fn admit(&mut self, mut tracee: Tracee, is_new_program: bool, now: Nanos) {
        self.tracer.outbox.event(Event::Process(tracee.info.clone()));
        if is_new_program {
            self.tracer.refresh(&mut tracee, true);
        } else {
            self.tracer.attach_to_new_modules(&mut tracee);
        }
        self.tracer.spend(&mut tracee, now);
        self.tracees.insert(tracee.info.pid, tracee);
        self.post_job();
    }

    fn retire(&mut self, pid: u32, ending: Ending, now: Nanos) -> Option<Tracee> {
        let mut tracee = self.tracees.remove(&pid)?;
        // The last levels of a worker that others outlive would be of no use to anyone.
        let matters = self.tracees.is_empty() || !tracee.is_fork || ending == Ending::OutOfMemory;
        if matters && ending != Ending::Exec {
            self.tracer.report_levels(&mut tracee, now);
        }
        ALL_PROBES.into_iter().for_each(|probes| tracee.ledger.blocks(probes).0.clear());
        self.tracer.forget_blocks(&mut tracee);
        self.tracer.outbox.event(Event::Exit { at: now, process: tracee.info.id, ending });
        Some(tracee)
    }

    /// Tells the slow gauges what to read.
    pub fn post_job(&self) {
        let watched = |tracee: &Tracee| Watched {
            id: tracee.info.id,
            pid: tracee.info.pid,
            thread: tracee.thread,
            uses_cuda: tracee.uses_cuda(),
            cuda_threads: tracee.gpu.threads.clone(),
            is_fork: tracee.is_fork,
        };
        let mut job: Vec<_> = self.tracees.values().map(watched).collect();
        job.sort_by_key(|watched| watched.id);
        self.gauges.board().job = job;
    }
}
