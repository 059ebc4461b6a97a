//! What older kernels ask of the probes, and a newer one would not notice.

use std::collections::HashSet;

use aya_obj::{Object, generated::bpf_insn};

const FRAME_POINTER: u8 = 10;
const MOVE: u8 = 0xbf;
const ADD_CONSTANT: u8 = 0x07;
const CALL: u8 = 0x85;

/// The most stack that the function at `start` uses with its callees, as Linux 5.15 counts it.
fn stack_bytes(program: &[bpf_insn], start: usize) -> i32 {
    let callee = |at: usize| {
        let is_local_call = program[at].code == CALL && program[at].src_reg() == 1;
        is_local_call.then(|| (at + 1).strict_add_signed(program[at].imm as isize))
    };
    let later = (0..program.len()).filter_map(callee).filter(|other| *other > start);
    let body = start..later.min().unwrap_or(program.len());
    let (mut own, mut frame_pointers) = (1, HashSet::new());
    for instruction in &program[body.clone()] {
        let (to, from) = (instruction.dst_reg(), instruction.src_reg());
        match instruction.code {
            MOVE if from == FRAME_POINTER => _ = frame_pointers.insert(to),
            ADD_CONSTANT if frame_pointers.remove(&to) => own = own.max(-instruction.imm),
            _ if [to, from].contains(&FRAME_POINTER) => own = own.max(-i32::from(instruction.off)),
            _ => {}
        }
    }
    let callees = body.filter_map(callee).map(|callee| stack_bytes(program, callee));
    (own + 31) / 32 * 32 + callees.max().unwrap_or(0)
}

#[test]
fn every_program_fits_the_stack_of_the_oldest_kernel() {
    let mut object = Object::parse(memcreep_ebpf::object()).unwrap();
    let sections = object.functions.keys().map(|(section, _)| *section).collect();
    object.relocate_calls(&sections).unwrap();
    for (name, program) in &object.programs {
        let bytes = stack_bytes(&object.functions[&program.function_key()].instructions, 0);
        // Each holds a record, so less than that is a miscount.
        let record = size_of::<memcreep_ebpf::Record>() as i32;
        assert!((record..=512).contains(&bytes), "{name} uses {bytes} bytes");
    }
}
