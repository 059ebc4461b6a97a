//! The two uprobe programs, which pair each call's entry with its return.

use aya_ebpf::{
    EbpfContext,
    bindings::pt_regs,
    helpers::generated::bpf_get_attach_cookie,
    macros::{uprobe, uretprobe},
    programs::{ProbeContext, RetProbeContext},
};
use memcreep_ebpf::{Cookie, flag, hit, shape, slot};

use crate::{
    blocks, cuda,
    maps::{self, Call},
    memory::{add, opaque, user},
    stack::Origin,
    task::{Current, now},
    tensors,
};

/// An allocator call open for longer than this is taken to be abandoned. CUDA calls can block.
const LONGEST_CALL: u64 = 1_000_000_000;
/// No allocator's code is spread over more bytes than this.
const ALLOCATOR_SPAN: u64 = 1 << 20;

/// On a function's entry, or on one of its `ret` instructions.
#[uprobe]
fn enter(context: ProbeContext) -> u32 {
    // SAFETY: a uprobe's context is the thread's registers.
    let registers = unsafe { &*context.regs };
    on_instruction(registers, cookie(&context));
    stay_on_the_thread_stack(&context);
    0
}

#[uretprobe]
fn leave(context: RetProbeContext) -> u32 {
    // SAFETY: as in `enter`.
    let registers = unsafe { &*context.regs };
    if let Some(current) = Current::get() {
        let cookie = cookie(&context);
        count(&current, cookie, hit::RETURN);
        finish(&current, cookie, registers.rsp.wrapping_sub(8), registers.rax, registers.rbp);
    }
    stay_on_the_thread_stack(&context);
    0
}

/// From Linux 6.13 a program may get a stack per CPU, which is not safe for uprobes because they
/// can be preempted. A program with a tail call never gets one. This tail call goes nowhere.
#[inline(always)]
fn stay_on_the_thread_stack(context: &impl EbpfContext) {
    // SAFETY: the array is empty, so the call fails and the program goes on.
    unsafe { maps::NO_PROGRAMS.tail_call(context, 0) };
}

#[inline(always)]
fn cookie(context: &impl EbpfContext) -> Cookie {
    // SAFETY: the helper is given the program's own context.
    Cookie(unsafe { bpf_get_attach_cookie(context.as_ptr()) })
}

#[inline(always)]
fn count(current: &Current, cookie: Cookie, kind: usize) -> Option<()> {
    let counters = maps::counters(current.member.owner)?;
    // SAFETY: the pointer is to a live map value, and the count is only ever added to atomically.
    unsafe { add((*counters).hits.get_mut(opaque(cookie.slot().into()))?.get_mut(kind)?, 1) };
    Some(())
}

#[inline(always)]
fn call_in(thread: *mut maps::Thread, cookie: Cookie) -> Option<&'static mut Call> {
    // SAFETY: the pointer is to a live map value that only this thread uses.
    unsafe { (*thread).calls.get_mut(opaque(cookie.slot().into())) }
}

#[inline(always)]
fn on_instruction(registers: &pt_regs, cookie: Cookie) -> Option<()> {
    let current = Current::get()?;
    let arguments = [registers.rdi, registers.rsi, registers.rdx, registers.rcx, registers.r8];
    let (sp, bp, mut result) = (registers.rsp, registers.rbp, registers.rax);
    if cookie.has(flag::STEPPED) {
        count(&current, cookie, hit::STEPPED);
    } else {
        count(&current, cookie, hit::EMULATED);
    }
    if cookie.has(flag::AT_MEMSET) {
        // Whatever does not fill with zeros is some other function.
        result = if arguments[1] as u32 == 0 { arguments[0] } else { 0 };
    }
    if cookie.has(flag::AT_RET | flag::AT_MEMSET) {
        return finish(&current, cookie, sp, result, bp);
    }
    match cookie.shape() {
        shape::FREE | shape::SECOND_FREE => blocks::free(&current, cookie, &arguments),
        shape::TENSOR_USAGE | shape::TENSOR_FAILURE => {
            let origin = Origin { ip: user(sp), sp: sp.wrapping_add(8), bp };
            tensors::report(&current, cookie, &arguments, &origin);
        }
        _ => begin(&current, cookie, &Origin { ip: registers.rip, sp, bp }, &arguments)?,
    }
    Some(())
}

#[inline(never)]
fn begin(current: &Current, cookie: Cookie, at: &Origin, arguments: &[u64; 5]) -> Option<()> {
    let call = call_in(maps::thread_or_new(current.thread)?, cookie)?;
    let (began, return_address) = (now(), user(at.sp));
    if is_inside(call, cookie, (at.sp, return_address), began) {
        return None;
    }
    (call.sp, call.return_address, call.ip) = (at.sp, return_address, at.ip);
    (call.began, call.cookie) = (began, cookie.0);
    match cookie.shape() {
        shape::CUDA => cuda::begin(current, call, arguments),
        _ => blocks::begin(current, call, arguments),
    }
    Some(())
}

/// Whether a new call at `sp` is made by `open`, or whether `open` was left without returning,
/// by an exception, a `longjmp` or its probes being removed.
#[inline(always)]
fn is_inside(open: &Call, cookie: Cookie, (sp, caller): (u64, u64), now: u64) -> bool {
    if open.sp < sp {
        return false;
    }
    if cookie.slot() < slot::CUDA_RUNTIME && now.wrapping_sub(open.began) > LONGEST_CALL {
        return false;
    }
    let returns_to: u64 = user(open.sp);
    // A return probe leaves the kernel's trampoline there, which starts a page.
    let is_trampoline = returns_to != 0 && returns_to & 0xfff == 0;
    // A tail call has its caller's stack pointer. So has the same call made again.
    let is_repeat = open.sp == sp && open.cookie == cookie.0;
    // An abandoned call's return address can linger in the unused part of a later frame.
    let is_foreign = cookie.slot() == slot::HEAP
        && caller != open.return_address
        && caller.abs_diff(open.ip) > ALLOCATOR_SPAN;
    is_trampoline || (returns_to == open.return_address && !is_repeat && !is_foreign)
}

/// `sp` is where the return address lay.
#[inline(always)]
fn finish(current: &Current, cookie: Cookie, sp: u64, result: u64, bp: u64) -> Option<()> {
    let call = call_in(maps::thread(current.thread)?, cookie)?;
    if call.sp != sp {
        return None;
    }
    call.sp = 0;
    let origin = Origin { ip: call.return_address, sp: sp.wrapping_add(8), bp };
    match Cookie(call.cookie).shape() {
        shape::CUDA => cuda::finish(current, call, result, &origin),
        _ => blocks::finish(current, call, result, &origin),
    }
    Some(())
}
