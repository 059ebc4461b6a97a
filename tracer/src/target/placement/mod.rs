//! Where in a function a probe may go.
//!
//! The kernel accepts a probe at any byte, and one inside an instruction wrecks the job. Whatever
//! is in doubt here therefore gives the function's own entry, or no probe.

mod exits;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use iced_x86::{Code, FlowControl, Instruction, InstructionInfoFactory, OpAccess, Register};

use super::body::{self, Body};
use super::elf::{Elf, Symbol};
pub use exits::{exits, jumps_to_memset};

/// How far into a function to look for a cheaper instruction.
const PROLOGUE_BYTES: usize = 64;
/// How many other functions are searched for a jump back before giving up.
const MAX_NEIGHBOURS: usize = 32;

/// The place for a function's entry probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub file_offset: u64,
    /// The kernel emulates this instruction. Any other is single-stepped, at several times the cost.
    pub emulated: bool,
}

/// The first emulated instruction that every call reaches exactly once with nothing changed but
/// the flags, `rax`, `r10` and `r11`; failing that, the entry. `None` if `function` is not code.
///
/// A function that loops back to its very first instruction has no place that is passed only once,
/// and the probe at its entry fires on every round.
pub fn entry(elf: &Elf, function: Symbol) -> Option<Placement> {
    let start = function.address;
    let bytes = elf.bytes_up_to(start, PROLOGUE_BYTES).filter(|_| elf.is_code(start))?;
    body::decode(&bytes, start).next().filter(|first| !first.is_invalid())?;
    let cheap = first_emulated(&bytes, start)
        .filter(|&address| address == start || passed_once(elf, function, address));
    let file_offset = elf.file_offset(cheap.unwrap_or(start))?;
    Some(Placement { file_offset, emulated: cheap.is_some() })
}

fn first_emulated(bytes: &[u8], start: u64) -> Option<u64> {
    let mut factory = InstructionInfoFactory::new();
    for instruction in body::decode(bytes, start).take_while(|at| !at.is_invalid()) {
        let encoding = bytes.get(instruction.ip().checked_sub(start)? as usize..)?;
        if is_emulated(encoding) {
            return Some(instruction.ip());
        }
        if !preserves_call(&instruction, &mut factory) {
            break;
        }
    }
    None
}

/// Whether every supported kernel emulates the instruction that `encoding` begins with. It takes a
/// push with no prefix but `41`, and refuses a probe on a branch with some, so none is accepted.
fn is_emulated(encoding: &[u8]) -> bool {
    let push = matches!(encoding, [0x50..=0x57, ..] | [0x41, 0x50..=0x57, ..]);
    let conditional_jump = matches!(encoding, [0x70..=0x7f, ..] | [0x0f, 0x80..=0x8f, ..]);
    let jump_call_or_nop = matches!(encoding, [0xeb | 0xe9 | 0xe8 | 0x90, ..]);
    push || conditional_jump || jump_call_or_nop
}

/// Whether a probe after `instruction` sees the same arguments, stack and caller as one before it.
fn preserves_call(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> bool {
    let reads = |access| {
        matches!(
            access,
            OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess
        )
    };
    let scratch = |register: Register| {
        matches!(register.full_register(), Register::RAX | Register::R10 | Register::R11)
    };
    let info = factory.info(instruction);
    instruction.flow_control() == FlowControl::Next
        && !instruction.is_privileged()
        && info.used_memory().iter().all(|used| reads(used.access()))
        && info.used_registers().iter().all(|used| reads(used.access()) || scratch(used.register()))
}

/// Whether nothing in the function, or in the parts split off it, jumps to `probe` or before it.
fn passed_once(elf: &Elf, function: Symbol, probe: u64) -> bool {
    let Some(body) = Body::decode(elf, function) else { return false };
    let jumps_back = |body: &Body| {
        body.jump_targets().any(|target| (function.address..=probe).contains(&target))
    };
    // A jump table may lead anywhere. A jump through one fixed pointer is a tail call.
    let has_table = body
        .instructions
        .iter()
        .any(|at| at.code() == Code::Jmp_rm64 && !at.is_ip_rel_memory_operand());
    if !body.contains(probe) || body.index(probe).is_none() || has_table || jumps_back(&body) {
        return false;
    }
    let neighbours: Option<BTreeSet<Symbol>> = body
        .jump_targets()
        .filter(|&target| !body.contains(target) && body::stub_slot(elf, target).is_none())
        .map(|target| elf.function_at(target))
        .collect();
    neighbours.is_some_and(|neighbours| {
        neighbours.len() <= MAX_NEIGHBOURS
            && neighbours
                .into_iter()
                .all(|part| Body::decode(elf, part).is_some_and(|part| !jumps_back(&part)))
    })
}
