//! The two uprobe programs, which pair each call's entry with its return.

use aya_ebpf::{
    EbpfContext,
    bindings::pt_regs,
    helpers::generated::bpf_get_attach_cookie,
    macros::{uprobe, uretprobe},
    programs::{ProbeContext, RetProbeContext},
};
use memcreep_ebpf::{Cookie, Record, flag, hit, shape, slot};

use crate::{
    blocks, cuda,
    maps::{self, Call},
    memory::{add, blur, opaque, user},
    stack::Origin,
    task::{Current, blank_record, now},
    tensors,
};

/// An allocator call open for longer than this is taken to be abandoned. CUDA calls can block.
const LONGEST_CALL: u64 = 1_000_000_000;
/// No allocator's code is spread over more bytes than this.
const ALLOCATOR_SPAN: u64 = 1 << 20;

/// A record that is to go out with its stack.
///
/// Each program sends it from one place, since the verifier checks the long loops of
/// `stack::send` again for every way in which it is reached.
struct Sample {
    record: Record,
    origin: Origin,
}

impl Sample {
    /// `sp` is the caller's, just above the return address.
    #[inline(always)]
    fn new(sp: u64, bp: u64) -> Self {
        Self { record: blank_record(), origin: Origin { ip: 0, sp, bp } }
    }

    #[inline(always)]
    fn send(&mut self, current: &Current) {
        blur(self);
        blocks::send_sampled(current, &self.record, &self.origin);
    }
}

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
        let mut sample = Sample::new(registers.rsp, registers.rbp);
        if finish(&current, cookie, registers.rax, &mut sample) {
            sample.send(&current);
        }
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
    let mut sample = Sample::new(sp.wrapping_add(8), bp);
    let is_sampled = match cookie.shape() {
        _ if cookie.has(flag::AT_RET | flag::AT_MEMSET) => {
            finish(&current, cookie, result, &mut sample)
        }
        shape::TENSOR_USAGE | shape::TENSOR_FAILURE => {
            sample.origin.ip = user(sp);
            tensors::report(&current, cookie, &arguments, &mut sample.record)
        }
        shape::FREE | shape::SECOND_FREE => {
            blocks::free(&current, cookie, &arguments);
            false
        }
        _ => return begin(&current, cookie, sp, registers.rip, &arguments),
    };
    is_sampled.then(|| sample.send(&current))
}

#[inline(never)]
fn begin(current: &Current, cookie: Cookie, sp: u64, ip: u64, arguments: &[u64; 5]) -> Option<()> {
    let call = call_in(maps::thread_or_new(current.thread)?, cookie)?;
    let (began, return_address) = (now(), user(sp));
    if is_inside(call, cookie, (sp, return_address), began) {
        return None;
    }
    (call.sp, call.return_address, call.ip) = (sp, return_address, ip);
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

/// Returns whether the sample is to be sent.
#[inline(always)]
fn finish(current: &Current, cookie: Cookie, result: u64, sample: &mut Sample) -> bool {
    let call = maps::thread(current.thread).and_then(|thread| call_in(thread, cookie));
    let Some(call) = call.filter(|call| call.sp == sample.origin.sp.wrapping_sub(8)) else {
        return false;
    };
    (call.sp, sample.origin.ip) = (0, call.return_address);
    let (outermost, record) = (Cookie(call.cookie), &mut sample.record);
    let is_sampled = match outermost.shape() {
        shape::CUDA => cuda::finish(current, call, result, record),
        _ => blocks::finish(current, call, result, record),
    };
    (record.slot, record.function) = (outermost.slot(), outermost.function());
    is_sampled
}
