//! The `ret` instructions that end a call.
//!
//! A return probe replaces the return address, so an exception thrown past it aborts the job.
//! Ordinary probes on these instructions see the same result and leave the stack alone.

use std::collections::BTreeSet;
use std::rc::Rc;

use iced_x86::{Code, FlowControl, Instruction};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::target::body::{Body, direct_target, relative_operand, stub_slot};
use crate::target::elf::{Elf, Import, Symbol};

/// Limits on one search, far above what an allocator needs.
const MAX_LOOKUPS: usize = 1024;
const MAX_DECODED_BYTES: u64 = 4 << 20;

/// Functions of the C and C++ runtimes that never return.
const NO_RETURN: &[&str] = &[
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "__assert_fail",
    "__stack_chk_fail",
    "__cxa_throw",
    "__cxa_rethrow",
    "_Unwind_Resume",
    "_ZSt9terminatev",
    "_ZSt17__throw_bad_allocv",
];

/// The file offsets, ascending, of each `ret` that a call to `function` reaches by falling through
/// and by direct jumps: into split-off parts, other functions, and stubs for what this file defines.
///
/// Jump tables, function pointers and catch handlers are not followed, so a call may leave unseen.
/// A `ret` in another function also ends that function's own calls: it ends this one only when the
/// stack pointer is what it was at the entry.
pub fn exits(elf: &Elf, function: Symbol) -> Vec<u64> {
    ways_out(elf, function, |_, at| matches!(at.code(), Code::Retnq | Code::Retnq_imm16))
}

/// The file offsets of the jumps by which `function` may leave for `memset`, as `calloc` does.
///
/// Inside glibc, whose `memset` is chosen at load time, the stub for it has no name.
pub fn jumps_to_memset(elf: &Elf, function: Symbol) -> Vec<u64> {
    ways_out(elf, function, |search, at| {
        let is_stub = || direct_target(at).and_then(|target| stub_slot(elf, target)).is_some();
        matches!(at.flow_control(), FlowControl::UnconditionalBranch | FlowControl::IndirectBranch)
            && search.import(at).map_or_else(is_stub, |import| import.name == "memset")
    })
}

fn ways_out(
    elf: &Elf,
    function: Symbol,
    is_wanted: impl Fn(&Search<'_>, &Instruction) -> bool,
) -> Vec<u64> {
    let mut search = Search {
        elf,
        bodies: Body::decode(elf, function).map(Rc::new).into_iter().collect(),
        callees: FxHashMap::default(),
        lookups_left: MAX_LOOKUPS,
        bytes_left: MAX_DECODED_BYTES,
    };
    let mut found = BTreeSet::new();
    let mut seen = FxHashSet::default();
    let mut pending = vec![function.address];
    while let Some(address) = pending.pop() {
        if !seen.insert(address) {
            continue;
        }
        let Some(body) = search.body_at(address) else { continue };
        let Some(instruction) = body.index(address).and_then(|at| body.instructions.get(at)) else {
            continue;
        };
        let (jumps, continues) = match instruction.flow_control() {
            FlowControl::Next => (false, true),
            FlowControl::Call | FlowControl::IndirectCall => {
                (false, search.may_return(instruction))
            }
            FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend => (true, true),
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => (true, false),
            FlowControl::Return | FlowControl::Interrupt | FlowControl::Exception => (false, false),
        };
        if is_wanted(&search, instruction) {
            found.extend(elf.file_offset(instruction.ip()));
        }
        if jumps {
            pending.extend(match search.import(instruction) {
                Some(import) => import.definition.map(|symbol| symbol.address),
                None => direct_target(instruction),
            });
        }
        if continues && body.contains(instruction.next_ip()) {
            pending.push(instruction.next_ip());
        }
    }
    found.into_iter().collect()
}

struct Search<'a> {
    elf: &'a Elf,
    bodies: Vec<Rc<Body>>,
    /// Whether the function at each address may return.
    callees: FxHashMap<u64, bool>,
    lookups_left: usize,
    bytes_left: u64,
}

impl Search<'_> {
    fn body_at(&mut self, address: u64) -> Option<Rc<Body>> {
        if let Some(body) = self.bodies.iter().find(|body| body.contains(address)) {
            return Some(Rc::clone(body));
        }
        self.lookups_left = self.lookups_left.checked_sub(1)?;
        let bounds =
            self.elf.function_at(address).or_else(|| self.elf.function_symbol_at(address))?;
        self.bytes_left = self.bytes_left.checked_sub(bounds.size)?;
        let body = Rc::new(Body::decode(self.elf, bounds)?);
        self.bodies.push(Rc::clone(&body));
        Some(body)
    }

    /// The symbol that a jump or call reaches through the global offset table, by a stub or not.
    fn import(&self, branch: &Instruction) -> Option<Import> {
        let slot = relative_operand(branch).or_else(|| stub_slot(self.elf, direct_target(branch)?));
        self.elf.import_at(slot?)
    }

    /// False when `call` is known not to return, so that what follows it need not be code.
    fn may_return(&mut self, call: &Instruction) -> bool {
        let callee = match self.import(call) {
            Some(import) if NO_RETURN.contains(&import.name.as_str()) => return false,
            Some(import) => import.definition.map(|symbol| symbol.address),
            None => direct_target(call),
        };
        let Some(callee) = callee else { return true };
        if let Some(&known) = self.callees.get(&callee) {
            return known;
        }
        // Callees get half of the allowance at most, which leaves the rest for finding exits.
        let affordable =
            self.lookups_left > MAX_LOOKUPS / 2 && self.bytes_left > MAX_DECODED_BYTES / 2;
        let returns = !affordable || self.body_at(callee).is_none_or(|body| has_way_out(&body));
        self.callees.insert(callee, returns);
        returns
    }
}

fn has_way_out(body: &Body) -> bool {
    let runs_off_the_end = body.instructions.last().is_some_and(|last| {
        matches!(last.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
    });
    runs_off_the_end
        || body.jump_targets().any(|target| !body.contains(target))
        || body.instructions.iter().any(|at| {
            matches!(at.flow_control(), FlowControl::Return | FlowControl::IndirectBranch)
        })
}
