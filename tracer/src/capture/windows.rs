//! Keeps the probes in a process matched to its libraries and to its budget.

use std::{rc::Rc, sync::mpsc::Sender, thread::JoinHandle};

use memcreep_ebpf::{Counters, SIZE_CLASSES, slot};
use rustc_hash::FxHashMap;

use super::{
    budget::{ALL_PROBES, Reading},
    kernel::{Attachment, Target, requirements},
    module::{Group, Module, Plan},
    pump::Tracer,
    tracee::Tracee,
};
use crate::{
    model::{Event, Layer, Nanos, Probes, seconds},
    target::{memory::ProcessMemory, process},
};

/// Sent when a library's probes are in, or with what to tell the user if they cannot be.
pub type Attached = Sender<Option<String>>;

#[derive(Default)]
pub struct Windows {
    /// By [`Probes`], since when they have been on.
    opened_at: [Option<Nanos>; 3],
    attached: FxHashMap<(Group, u32), (Rc<Module>, Attachment)>,
    closing: Vec<JoinHandle<()>>,
    /// Some probes are wanted, and wait for their last set to come out.
    pub is_waiting_to_open: bool,
    /// Files that get their probes before they are mapped.
    pub upcoming: Vec<Rc<Module>>,
    /// Worked out when it is first wanted.
    objects: Option<Plan>,
    /// Each slot's cost so far, in nanoseconds.
    paid: [f64; slot::COUNT],
    hits: [[u64; 3]; slot::COUNT],
    /// The net bytes by size class when the heap probes went on.
    pub net_at_opening: Option<[i64; SIZE_CLASSES]>,
}

impl Windows {
    pub fn opened_at(&self, probes: Probes) -> Option<Nanos> {
        self.opened_at[probes as usize]
    }

    /// The threads that are taking its probes out.
    pub fn release_all(&mut self) -> Vec<JoinHandle<()>> {
        let attached = self.attached.drain().map(|(_, (_, attachment))| attachment.release());
        attached.chain(self.closing.drain(..)).collect()
    }

    /// Hands on the probes that outlive an exec.
    pub fn after_exec(&mut self) -> Self {
        self.release(Some(Probes::Objects));
        // The new program has yet to map its C library, which is most likely the same one.
        let heaps = self.attached.iter().filter(|((group, _), _)| *group == Some(Probes::Heap));
        self.upcoming.extend(heaps.map(|(_, (module, _))| Rc::clone(module)));
        self.upcoming.sort_by_key(|module| module.id);
        self.upcoming.dedup_by_key(|module| module.id);
        Self {
            upcoming: std::mem::take(&mut self.upcoming),
            attached: std::mem::take(&mut self.attached),
            closing: std::mem::take(&mut self.closing),
            ..Self::default()
        }
    }

    fn release(&mut self, group: Group) {
        let released = self.attached.extract_if(|(attached, _), _| *attached == group);
        self.closing.extend(released.map(|(_, (_, attachment))| attachment.release()));
    }

    fn plan<'a>(
        &'a self,
        group: Group,
        module: &'a Module,
        python: Option<u32>,
    ) -> Option<&'a Plan> {
        let plan = match group {
            None => &module.always,
            Some(Probes::Heap) => &module.heap,
            Some(Probes::Tensors) => &module.tensors,
            Some(Probes::Objects) => self.objects.as_ref().filter(|_| python == Some(module.id))?,
        };
        Some(plan).filter(|plan| !plan.is_empty())
    }
}

impl Tracer {
    /// Charges a process for its hits, and opens and closes its windows.
    pub fn spend(&mut self, tracee: &mut Tracee, now: Nanos) {
        let spent =
            self.kernel.counters(tracee.info.pid).map(|counters| self.charge(tracee, &counters));
        let spent = spent.unwrap_or_default();
        let modules = || tracee.space.modules().chain(&tracee.windows.upcoming);
        let has_heap = modules().any(|module| !module.heap.is_empty());
        let has_tensors = modules().any(|module| !module.tensors.is_empty());
        let has_objects = tracee.space.python.is_some()
            && tracee.windows.objects.as_ref().is_none_or(|plan| !plan.is_empty());
        let reading = |slot: u8, level, available| Reading {
            spent: spent[usize::from(slot)] / 1e9,
            level,
            available,
        };
        let readings = [
            reading(slot::HEAP, Some(tracee.usage.map_or(0, |usage| usage.total())), has_heap),
            reading(slot::OBJECTS, Some(tracee.ledger.totals.arena_bytes()), has_objects),
            reading(slot::TENSORS, None, has_tensors),
        ];
        let wanted = tracee.budget.step(seconds(now), self.options.heap, readings);
        tracee.windows.closing.retain(|thread| !thread.is_finished());
        tracee.windows.is_waiting_to_open = false;
        for (probes, wanted) in ALL_PROBES.into_iter().zip(wanted) {
            match (tracee.windows.opened_at(probes), wanted) {
                // Two sets of the same probes would count each call twice.
                (None, true) if tracee.windows.closing.is_empty() => self.open(tracee, probes, now),
                (None, true) => tracee.windows.is_waiting_to_open = true,
                (Some(_), false) => self.close(tracee, probes, now),
                (None, false) => tracee.windows.release(Some(probes)),
                _ => {}
            }
        }
    }

    /// What each slot's hits have cost since the last call, in nanoseconds.
    fn charge(&self, tracee: &mut Tracee, counters: &Counters) -> [f64; slot::COUNT] {
        let before = std::mem::replace(&mut tracee.windows.hits, counters.hits);
        let spent: [f64; slot::COUNT] = std::array::from_fn(|slot| {
            let hits =
                counters.hits[slot].iter().zip(before[slot]).map(|(a, b)| a.saturating_sub(b));
            let traps: f64 = hits.zip(self.costs.0).map(|(hits, cost)| hits as f64 * cost).sum();
            traps + std::mem::take(&mut tracee.windows.paid[slot])
        });
        tracee.cost += spent.iter().sum::<f64>();
        spent
    }

    /// Adds the cost of copying a stack to a slot's next charge.
    pub fn charge_stack(tracee: &mut Tracee, slot: Option<u8>, bytes: usize) {
        const FIXED: f64 = 1500.0;
        const PER_BYTE: f64 = 0.15;
        let account = slot.and_then(|slot| tracee.windows.paid.get_mut(usize::from(slot)));
        *account.unwrap_or(&mut tracee.cost) += FIXED + PER_BYTE * bytes as f64;
    }

    fn open(&mut self, tracee: &mut Tracee, probes: Probes, now: Nanos) {
        if probes == Probes::Objects && !self.plan_objects(tracee) {
            return;
        }
        if probes == Probes::Heap {
            let net = self.kernel.counters(tracee.info.pid).map(|counters| counters.net_bytes);
            (tracee.windows.net_at_opening, tracee.turnover) = (net, [0; SIZE_CLASSES]);
        }
        tracee.ledger.totals.forget(|layer: Layer| layer.probes() == Some(probes));
        tracee.windows.opened_at[probes as usize] = Some(now);
        self.outbox.event(Event::Window { at: now, process: tracee.info.id, probes, open: true });
        self.attach(tracee, Some(probes));
        self.cadence.hurry(now);
    }

    pub fn close(&mut self, tracee: &mut Tracee, probes: Probes, now: Nanos) {
        self.report_levels(tracee, now);
        tracee.windows.opened_at[probes as usize] = None;
        tracee.windows.release(Some(probes));
        tracee.ledger.blocks(probes).0.clear();
        self.forget_blocks(tracee);
        self.outbox.event(Event::Window { at: now, process: tracee.info.id, probes, open: false });
    }

    /// Takes out all of a process's probes and starts again through `tracee.thread`.
    pub fn reattach(&mut self, tracee: &mut Tracee, now: Nanos) {
        for probes in ALL_PROBES {
            if tracee.windows.opened_at(probes).is_some() {
                self.close(tracee, probes, now);
            }
        }
        tracee.windows.release(None);
        self.attach(tracee, None);
    }

    /// Gives the probes that are on to any library that lacks them.
    pub fn attach_to_new_modules(&mut self, tracee: &mut Tracee) {
        self.attach(tracee, None);
        for probes in ALL_PROBES {
            if tracee.windows.opened_at(probes).is_some() {
                self.attach(tracee, Some(probes));
            }
        }
    }

    /// A child is born with its parent's breakpoints, and would pay for them unseen. The kernel
    /// takes them out when a probe at the same place is removed.
    pub fn sweep_child(&mut self, parent: &Tracee, child: u32, is_traced: impl Fn(Group) -> bool) {
        let python = parent.space.python.as_ref().map(|python| python.module.id);
        let inherited = parent.windows.attached.keys().filter(|(group, _)| !is_traced(*group));
        for (group, id) in inherited.filter(|_| self.kernel.uprobes.are_batched()) {
            let module = parent.space.modules().find(|module| module.id == *id);
            let plan = module.and_then(|module| parent.windows.plan(*group, module, python));
            if let (Some(module), Some(plan)) = (module, plan) {
                let mut target = target(module, plan, child, child);
                target.returns.clear();
                let sweeping = self.kernel.uprobes.attach(target, drop);
                self.closing.extend(sweeping.map(Attachment::release));
            }
        }
    }

    fn attach(&mut self, tracee: &mut Tracee, group: Group) {
        let python = tracee.space.python.as_ref().map(|python| python.module.id);
        let modules: Vec<_> =
            tracee.space.modules().chain(&tracee.windows.upcoming).cloned().collect();
        for module in modules {
            let plan = tracee.windows.plan(group, &module, python);
            let is_new = !tracee.windows.attached.contains_key(&(group, module.id));
            let Some(plan) = plan.filter(|_| is_new) else { continue };
            let target = target(&module, plan, tracee.info.pid, tracee.thread);
            let (attached, thread, path) =
                (self.attached.clone(), tracee.thread, module.binary.path.clone());
            let done = move |result: anyhow::Result<()>| {
                let is_alive = || process::live_thread(thread).is_some();
                let error = result.err().filter(|_| is_alive());
                // A refusal by the verifier goes on for pages.
                let reason = error.and_then(|e| format!("{e:#}").lines().next().map(str::to_owned));
                let _ = attached.send(reason.map(|why| format!("Cannot probe {path}: {why}.")));
            };
            match self.kernel.uprobes.attach(target, done) {
                Ok(attachment) => {
                    tracee.windows.attached.insert((group, module.id), (module, attachment));
                    self.attaching += 1;
                }
                Err(error) => self.outbox.note(format!("Cannot start a thread: {error}.")),
            }
        }
    }

    /// Returns whether the interpreter's object allocator can be probed.
    fn plan_objects(&mut self, tracee: &mut Tracee) -> bool {
        let Some(python) = &tracee.space.python else { return false };
        let elf = &python.module.binary.elf;
        let plan = tracee.windows.objects.get_or_insert_with(|| {
            let memory = ProcessMemory(tracee.thread);
            let allocator = python.interpreter.object_allocator(elf, python.bias, &memory);
            // Where the compiler has inlined it, most calls would be missed, frees among them.
            let allocator = allocator.filter(|allocator| !allocator.inlined);
            allocator.map(|allocator| Plan::for_objects(elf, &allocator)).unwrap_or_default()
        });
        !plan.is_empty()
    }
}

fn target(module: &Module, plan: &Plan, pid: u32, thread: u32) -> Target {
    // A job can install a filter at any moment, so having none now is no safeguard.
    let is_at_risk = requirements::return_probes_trip_seccomp(requirements::kernel_version());
    let return_probes = !is_at_risk && std::env::var_os("MEMCREEP_NO_RETURN_PROBES").is_none();
    let (entries, returns) = plan.points(&module.binary.elf, return_probes);
    Target { path: module.probe_path(), pid, thread, entries, returns }
}
