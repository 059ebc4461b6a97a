//! A function's machine code, decoded from its first byte to its last.

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, OpKind, Register};

use super::elf::{Elf, Symbol};

const MAX_FUNCTION_BYTES: u64 = 1 << 20;
const STUB_BYTES: usize = 32;

/// Instructions whose boundaries can be trusted: all are valid, the last ends where the function
/// does, and every branch within the function lands on one. Data among the code fails these checks
/// in all but contrived cases.
pub(super) struct Body {
    pub(super) bounds: Symbol,
    pub(super) instructions: Vec<Instruction>,
}

impl Body {
    /// Decodes `function`, taking its size from `.eh_frame` if the symbol has none.
    pub(super) fn decode(elf: &Elf, function: Symbol) -> Option<Self> {
        let bounds = if function.size == 0 { elf.function_at(function.address)? } else { function };
        if bounds.size > MAX_FUNCTION_BYTES || !elf.is_code(bounds.address) {
            return None;
        }
        let bytes = elf.bytes(bounds.address, bounds.size as usize)?;
        let body = Self { bounds, instructions: decode(&bytes, bounds.address).collect() };
        let sound = body.instructions.iter().all(|instruction| {
            !instruction.is_invalid()
                && direct_target(instruction)
                    .is_none_or(|target| !body.contains(target) || body.index(target).is_some())
        });
        sound.then_some(body)
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        self.bounds.range().contains(&address)
    }

    /// The instruction that a jump to `address` runs.
    pub(super) fn index(&self, address: u64) -> Option<usize> {
        let index = self.instructions.partition_point(|at| at.ip() <= address).checked_sub(1)?;
        let instruction = self.instructions.get(index)?;
        // Older glibc jumps over the lock prefix while the process has one thread.
        let skipped = address - instruction.ip();
        (skipped == 0 || skipped == 1 && instruction.has_lock_prefix()).then_some(index)
    }

    /// Where the direct jumps lead, conditional or not. Calls are left out.
    pub(super) fn jump_targets(&self) -> impl Iterator<Item = u64> {
        let jumps = self.instructions.iter().filter(|at| at.flow_control() != FlowControl::Call);
        jumps.filter_map(direct_target)
    }
}

pub(super) fn decode(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter()
}

/// The target of a relative jump or call.
pub(super) fn direct_target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64())
}

/// The address of the memory operand, if it is relative to the instruction pointer.
pub(super) fn relative_operand(instruction: &Instruction) -> Option<u64> {
    instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address())
}

/// The slot that the procedure linkage stub at `address` jumps through.
pub(super) fn stub_slot(elf: &Elf, address: u64) -> Option<u64> {
    // mold's stubs load the symbol's number first.
    let is_preamble = |at: &Instruction| {
        at.code() == Code::Endbr64
            || at.code() == Code::Mov_r32_imm32 && at.op0_register() == Register::R11D
    };
    let bytes = elf.bytes_up_to(address, STUB_BYTES)?;
    let jump = decode(&bytes, address).find(|at| !is_preamble(at))?;
    relative_operand(&jump).filter(|_| jump.code() == Code::Jmp_rm64)
}
