//! The code in one address space, and the unwinding of stacks through it.

use std::{ops::Range, rc::Rc, sync::Arc};

use framehop::{
    ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Unwinder,
    x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64},
};
use memcreep_ebpf::slot;
use rustc_hash::FxHashMap;

use super::{
    functions::FUNCTIONS,
    kernel::records::StackCopy,
    module::{Allocator, Module, Modules},
    python::Python,
    stacks::{FrameKey, Stacks},
};
use crate::{
    model::{Frame, StackId},
    symbolize::RawFrame,
    target::{elf::SectionData, files::Files, process::Mapping},
};

const NATIVE_FRAMES: usize = 256;
/// How far from a system call an allocator's entry point is looked for.
const ALLOCATOR_DEPTH: usize = 12;

/// A module's code where it is mapped.
#[derive(Clone)]
pub struct Mapped {
    pub range: Range<u64>,
    pub bias: u64,
    pub module: Rc<Module>,
    /// Unwind tables can be large, so they are read when a stack first passes through.
    is_unwindable: bool,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Role {
    EvalLoop,
    Interpreter,
    /// One of an allocator's probed functions.
    AllocatorEntry(Allocator),
    /// Other code in a library that is an allocator, such as libc.
    AllocatorLibrary(Allocator),
    Other,
}

#[derive(Clone, Copy)]
struct Native {
    number: u32,
    role: Role,
}

/// Where a record's registers point.
#[derive(Clone, Copy)]
pub enum Start {
    /// Just after a call of the probed function with this number.
    Call(u8),
    Instruction,
}

/// On whose behalf a mapping was made.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Caller {
    Allocator(Allocator),
    Interpreter,
    Program,
}

/// What all address spaces share.
#[derive(Default)]
pub struct Unwinding {
    pub stacks: Stacks,
    pub modules: Modules,
    cache: CacheX86_64<MayAllocateDuringUnwind>,
    native: Vec<Native>,
    merged: Vec<u32>,
}

#[derive(Clone, Default)]
pub struct Space {
    /// In order of address.
    pub mapped: Vec<Mapped>,
    pub python: Option<Python>,
    pub files: Option<Arc<Files>>,
    unwinder: UnwinderX86_64<SectionData, MayAllocateDuringUnwind>,
    frames: FxHashMap<u64, Native>,
}

impl Space {
    /// Brings the modules up to date with the process's mappings.
    pub fn refresh(&mut self, pid: u32, mappings: &[Mapping], modules: &mut Modules) {
        let code = mappings.iter().filter(|mapping| mapping.executable && mapping.inode != 0);
        let locate = |mapping: &Mapping| {
            let module = modules.mapped(pid, mapping)?;
            let bias = module.binary.elf.bias(mapping.range.start, mapping.offset)?;
            Some(Mapped { range: mapping.range.clone(), bias, module, is_unwindable: false })
        };
        let mut mapped: Vec<_> = code.filter_map(locate).collect();
        for old in &self.mapped {
            let place = mapped.binary_search_by_key(&old.range.start, |new| new.range.start);
            match place.ok().and_then(|index| mapped.get_mut(index)) {
                Some(new) if new.range == old.range && new.module.id == old.module.id => {
                    new.is_unwindable = old.is_unwindable;
                }
                _ => self.unwinder.remove_module(old.range.start),
            }
        }
        self.mapped = mapped;
        self.frames.clear();
        self.files = Files::of(pid).map(Arc::new).or(self.files.take());
        let find = |mapped: &Mapped| {
            let interpreter = mapped.module.interpreter.clone().ok()??;
            Some(Python::new(Rc::clone(&mapped.module), interpreter, mapped.bias))
        };
        self.python = self.python.take().or_else(|| self.mapped.iter().find_map(find));
    }

    pub fn modules(&self) -> impl Iterator<Item = &Rc<Module>> {
        self.mapped.iter().map(|mapped| &mapped.module)
    }

    /// The whole stack, Python frames included. `pids` are the process and its parent.
    pub fn unwind(
        &mut self,
        copy: Option<StackCopy<'_>>,
        start: Start,
        pids: [u32; 2],
        shared: &mut Unwinding,
    ) -> StackId {
        shared.native.clear();
        shared.merged.clear();
        if let Start::Call(number) = start
            && let Some(function) = FUNCTIONS.get(usize::from(number))
        {
            let probed = || RawFrame::Probed(function.name);
            shared.merged.push(shared.stacks.frame(FrameKey::Probed(number), probed));
        }
        let is_whole = copy.is_some_and(|copy| {
            let reached_the_end = self.walk(&copy, start, pids[0], shared);
            self.merge(&copy, pids, shared) && reached_the_end
        });
        if !is_whole {
            shared.merged.push(shared.stacks.marker(Frame::CUT));
        }
        if let Some(copy) = copy.filter(|copy| self.python.is_some() && copy.python.is_empty()) {
            let name = copy.head.thread_name.split(|byte| *byte == 0).next().unwrap_or_default();
            let name = format!("[thread {}]", String::from_utf8_lossy(name));
            shared.merged.push(shared.stacks.marker(&name));
        }
        shared.stacks.stack(&shared.merged)
    }

    /// Who made the system call whose stack was just unwound. libc's wrapper for it takes up to
    /// `wrapper_frames` frames.
    pub fn caller(
        copy: Option<StackCopy<'_>>,
        wrapper_frames: usize,
        shared: &Unwinding,
    ) -> Caller {
        let mut roles = shared.native.iter().map(|frame| frame.role).take(ALLOCATOR_DEPTH);
        // `brk` is called through `sbrk` or directly, so libc's wrapper may end sooner.
        let beyond_wrapper =
            shared.native.iter().skip(1).take(wrapper_frames).reduce(|inner, outer| {
                if matches!(inner.role, Role::AllocatorLibrary(_)) { outer } else { inner }
            });
        let beyond_wrapper = beyond_wrapper.map(|frame| frame.role);
        let entry = roles.find_map(|role| match role {
            Role::AllocatorEntry(allocator) => Some(allocator),
            _ => None,
        });
        match (beyond_wrapper, entry) {
            (Some(Role::AllocatorLibrary(allocator)), _) | (_, Some(allocator)) => {
                Caller::Allocator(allocator)
            }
            _ if copy.is_some_and(|copy| copy.is_inside(slot::HEAP)) => {
                Caller::Allocator(Allocator::Other)
            }
            (Some(Role::Interpreter | Role::EvalLoop), _) => Caller::Interpreter,
            _ => Caller::Program,
        }
    }

    /// Fills `shared.native`, innermost first. Returns whether it got to the outermost frame.
    fn walk(
        &mut self,
        copy: &StackCopy<'_>,
        start: Start,
        pid: u32,
        shared: &mut Unwinding,
    ) -> bool {
        let head = copy.head;
        let mut registers = UnwindRegsX86_64::new(head.ip, head.sp, head.bp);
        let mut next = match start {
            Start::Call(_) => FrameAddress::from_return_address(head.ip),
            Start::Instruction => Some(FrameAddress::from_instruction_pointer(head.ip)),
        };
        let mut read = |address| copy.word(address).ok_or(());
        while let Some(address) = next.filter(|_| shared.native.len() < NATIVE_FRAMES) {
            shared.native.push(self.native(address.address_for_lookup(), pid, &mut shared.stacks));
            match self.unwinder.unwind_frame(address, &mut registers, &mut shared.cache, &mut read)
            {
                Ok(Some(return_address)) => {
                    next = FrameAddress::from_return_address(return_address)
                }
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
        next.is_none()
    }

    /// Swaps each call of the evaluation loop for the Python frames that it runs, and drops the
    /// interpreter's plumbing between them. Returns whether the Python stack was whole.
    fn merge(&self, copy: &StackCopy<'_>, pids: [u32; 2], shared: &mut Unwinding) -> bool {
        let Unwinding { stacks, native, merged, .. } = shared;
        let Some(python) = self.python.as_ref().filter(|_| !copy.python.is_empty()) else {
            merged.extend(native.iter().map(|frame| frame.number));
            return true;
        };
        let (mut frames, is_whole) = (copy.python, copy.head.python_cut == 0);
        let last_loop = native.iter().rposition(|frame| frame.role == Role::EvalLoop);
        for (index, frame) in native.iter().enumerate() {
            match frame.role {
                Role::EvalLoop => python.take_activation(&mut frames, pids, stacks, merged),
                Role::Interpreter if frames.len() < copy.python.len() => {}
                _ if frames.is_empty() && !is_whole => break,
                _ => merged.push(frame.number),
            }
            while Some(index) == last_loop && !frames.is_empty() {
                python.take_activation(&mut frames, pids, stacks, merged);
            }
        }
        while !frames.is_empty() {
            python.take_activation(&mut frames, pids, stacks, merged);
        }
        is_whole
    }

    fn native(&mut self, address: u64, pid: u32, stacks: &mut Stacks) -> Native {
        if let Some(native) = self.frames.get(&address) {
            return *native;
        }
        let index = self.mapped.partition_point(|mapped| mapped.range.end <= address);
        let native = match self.mapped.get_mut(index).filter(|m| m.range.contains(&address)) {
            Some(mapped) => {
                if !std::mem::replace(&mut mapped.is_unwindable, true) {
                    self.unwinder.add_module(unwind_tables(mapped));
                }
                let (module, address) = (&mapped.module, address.wrapping_sub(mapped.bias));
                let raw = || RawFrame::Native { binary: Arc::clone(&module.binary), address };
                let number = stacks.frame(FrameKey::Native { module: module.id, address }, raw);
                Native { number, role: role(module, address) }
            }
            None => {
                let raw = || RawFrame::Anonymous { address };
                let number = stacks.frame(FrameKey::Anonymous { pid, address }, raw);
                Native { number, role: Role::Other }
            }
        };
        self.frames.insert(address, native);
        native
    }
}

fn role(module: &Module, address: u64) -> Role {
    match (&module.interpreter, module.allocator) {
        (_, Some(allocator)) if module.heap.covers(address) => Role::AllocatorEntry(allocator),
        (Ok(Some(python)), _) if python.eval.iter().any(|part| part.contains(&address)) => {
            Role::EvalLoop
        }
        (Ok(Some(_)) | Err(_), _) => Role::Interpreter,
        (_, Some(allocator)) if module.binary.is_runtime => Role::AllocatorLibrary(allocator),
        _ => Role::Other,
    }
}

fn unwind_tables(mapped: &Mapped) -> framehop::Module<SectionData> {
    let section = |name| {
        let (start, data) = mapped.module.binary.elf.section(name)?;
        Some((start..start.saturating_add(data.len() as u64), data))
    };
    let (eh_frame_svma, eh_frame) = section(".eh_frame").unzip();
    let (eh_frame_hdr_svma, eh_frame_hdr) = section(".eh_frame_hdr").unzip();
    let sections = ExplicitModuleSectionInfo {
        text_svma: section(".text").map(|(range, _)| range),
        got_svma: section(".got").map(|(range, _)| range),
        eh_frame_svma,
        eh_frame,
        eh_frame_hdr_svma,
        eh_frame_hdr,
        ..ExplicitModuleSectionInfo::default()
    };
    framehop::Module::new(String::new(), mapped.range.clone(), mapped.bias, sections)
}
