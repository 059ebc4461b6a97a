//! The functions that allocate Python's objects.
//!
//! They are static, so a stripped file does not name them. But the exported `PyObject_Calloc` and
//! `PyObject_Free` call them through one `PyMemAllocatorEx`, whose address their code gives away.

use iced_x86::{Code, Instruction, InstructionInfoFactory, OpAccess, OpKind, Register};
use rustc_hash::FxHashMap;

use super::Interpreter;
use crate::target::body::{Body, relative_operand};
use crate::target::elf::{Elf, Symbol};
use crate::target::memory::ReadMemory;

/// Offsets in `PyMemAllocatorEx`.
const CONTEXT: u64 = 0;
const MALLOC: u64 = 8;
const CALLOC: u64 = 16;
const REALLOC: u64 = 24;
const FREE: u64 = 32;

/// Each function takes a context pointer, then the arguments of its namesake in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectAllocator {
    pub malloc: Symbol,
    pub calloc: Symbol,
    pub realloc: Symbol,
    pub free: Symbol,
    /// A profile-guided build has copied `malloc` or `free` into its callers. Probes on these
    /// functions then miss most calls, and a missed free looks like a leak.
    pub inlined: bool,
}

impl Interpreter {
    /// The allocator that objects come from now. `None` if they come straight from the C library
    /// (`PYTHONMALLOC=malloc`), or through hooks (debug ones, `tracemalloc`, another module's).
    pub fn object_allocator(
        &self,
        elf: &Elf,
        bias: u64,
        memory: &impl ReadMemory,
    ) -> Option<ObjectAllocator> {
        let module = Module { elf, bias, memory };
        let objects = module.table("PyObject_Calloc", "PyObject_Free")?;
        let raw = module.table("PyMem_RawCalloc", "PyMem_RawFree")?;
        let field = |table: u64, offset| module.word(table.wrapping_add(offset));
        // Hooks keep the allocator that they wrap in the context. The built-in ones have none.
        if field(objects, CONTEXT)? != 0 || field(objects, MALLOC)? == field(raw, MALLOC)? {
            return None;
        }
        let function = |offset| {
            let address = field(objects, offset)?.wrapping_sub(bias);
            elf.function_at(address)
                .filter(|found| found.address == address && elf.is_code(address))
        };
        let (malloc, free) = (function(MALLOC)?, function(FREE)?);
        let inlined =
            module.mentions("PyObject_Malloc", malloc) || module.mentions("PyObject_Free", free);
        let (calloc, realloc) = (function(CALLOC)?, function(REALLOC)?);
        Some(ObjectAllocator { malloc, calloc, realloc, free, inlined })
    }
}

/// The interpreter's file and its image in memory. Addresses are link-time ones.
struct Module<'a, M> {
    elf: &'a Elf,
    bias: u64,
    memory: &'a M,
}

impl<M: ReadMemory> Module<'_, M> {
    fn word(&self, address: u64) -> Option<u64> {
        self.memory.read_u64(address.wrapping_add(self.bias)).ok()
    }

    fn body(&self, name: &str) -> Option<Body> {
        Body::decode(self.elf, self.elf.dynamic_symbol(name)?)
    }

    /// The `PyMemAllocatorEx` from which each of these two functions loads its own field.
    fn table(&self, calloc: &str, free: &str) -> Option<u64> {
        let (calloc, free) = (self.loads(calloc)?, self.loads(free)?);
        let mut tables = calloc.iter().map(|field| field.wrapping_sub(CALLOC));
        tables.find(|table| free.contains(&table.wrapping_add(FREE)))
    }

    /// The fixed addresses that a function reads near its start, directly or through a register
    /// that holds the address of a global.
    fn loads(&self, name: &str) -> Option<Vec<u64>> {
        const MAX_INSTRUCTIONS: usize = 64;
        let mut factory = InstructionInfoFactory::new();
        let mut globals = FxHashMap::<Register, u64>::default();
        let mut loads = Vec::new();
        for instruction in self.body(name)?.instructions.iter().take(MAX_INSTRUCTIONS) {
            let operand = relative_operand(instruction).or_else(|| {
                let base = globals.get(&instruction.memory_base())?;
                (instruction.memory_index() == Register::None)
                    .then(|| base.wrapping_add(instruction.memory_displacement64()))
            });
            let global = match instruction.code() {
                Code::Lea_r64_m => operand,
                Code::Mov_r64_rm64 => relative_operand(instruction)
                    .and_then(|slot| Some(self.word(slot)?.wrapping_sub(self.bias))),
                _ => None,
            };
            loads.extend(operand.filter(|_| instruction.code() != Code::Lea_r64_m));
            for used in factory.info(instruction).used_registers() {
                if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                    globals.remove(&used.register().full_register());
                }
            }
            globals.extend(global.map(|address| (instruction.op0_register(), address)));
        }
        Some(loads)
    }

    /// Whether `caller` holds the address of `callee`, as it must to tell when its inlined copy
    /// may stand in for the call through the table.
    fn mentions(&self, caller: &str, callee: Symbol) -> bool {
        let constant = |at: &Instruction| match at.op1_kind() {
            OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64 => {
                at.try_immediate(1).ok()
            }
            _ => relative_operand(at),
        };
        self.body(caller).is_some_and(|body| {
            body.instructions.iter().any(|at| constant(at) == Some(callee.address))
        })
    }
}
