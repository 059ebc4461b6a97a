//! What tracing would find, without tracing anything.

use std::sync::mpsc;

use anyhow::Result;
use memcreep_ebpf::{Settings, hit};
use zerocopy::FromZeros;

use super::{
    kernel::{Diagnostics, HitCosts, Kernel},
    module::Modules,
    space::Space,
};
use crate::target::{cpython::Unsupported, memory::ProcessMemory, process};

/// An interpreter's version, and whether its object allocator can be probed.
type PythonSupport = ((u8, u8), bool);

/// What can be probed in a process. Libraries are given by path.
pub struct Inspection {
    /// Each with the name of its kind.
    pub allocators: Vec<(&'static str, String)>,
    pub python: Result<Option<PythonSupport>, Unsupported>,
    pub cuda: Vec<String>,
    pub frameworks: Vec<String>,
    pub libraries: Vec<String>,
}

pub fn inspect(pid: u32) -> std::io::Result<Inspection> {
    let thread = process::live_thread(pid).unwrap_or(pid);
    let mut space = Space::default();
    space.refresh(thread, &process::mappings(thread)?, &mut Modules::default());
    let mut modules: Vec<_> = space.modules().collect();
    modules.dedup_by_key(|module| module.id);
    let python = space.python.as_ref().map(|python| {
        let (elf, memory) = (&python.module.binary.elf, ProcessMemory(thread));
        let objects = python.interpreter.object_allocator(elf, python.bias, &memory);
        (python.interpreter.version, objects.is_some_and(|objects| !objects.inlined))
    });
    let unsupported = modules.iter().find_map(|module| module.interpreter.clone().err());
    let paths = |keep: &dyn Fn(&super::module::Module) -> bool| {
        modules.iter().filter(|module| keep(module)).map(|m| m.binary.path.clone()).collect()
    };
    let allocators =
        modules.iter().filter_map(|m| Some((m.allocator?.name(), m.binary.path.clone())));
    Ok(Inspection {
        allocators: allocators.collect(),
        python: unsupported.map_or(Ok(python), Err),
        cuda: paths(&|module| !module.always.is_empty() && module.tensors.is_empty()),
        frameworks: paths(&|module| !module.tensors.is_empty()),
        libraries: paths(&|_| true),
    })
}

/// Loads the probes and fires some in this process. Returns whether they attach a library at a
/// time, and what a probed call with its return costs in nanoseconds.
pub fn try_probes() -> Result<(bool, Option<f64>)> {
    let settings = Settings { ring_bytes: 1 << 16, ..Settings::new_zeroed() };
    let (kernel, _ring) = Kernel::load(settings, Diagnostics(mpsc::channel().0))?;
    let costs = HitCosts::measure(&kernel.uprobes);
    Ok((kernel.uprobes.are_batched(), costs.map(|c| c.0[hit::EMULATED] + c.0[hit::RETURN])))
}
