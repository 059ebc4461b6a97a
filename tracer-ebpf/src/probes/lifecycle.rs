//! Keeps the set of the job's processes as they fork, exec and exit.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};
use aya_log_ebpf::warn;
use memcreep_ebpf::{Member, kind, loss};

use crate::{
    maps::{self, MEMBERS, THREADS},
    memory::{blur, kernel},
    ring, stack, syscalls,
    task::{Current, pid_of, task},
};

#[raw_tracepoint]
fn sched_process_fork(context: RawTracePointContext) -> i32 {
    let Some(current) = Current::get() else { return 0 };
    let (settings, child): (_, u64) = (current.settings, context.arg(1));
    let pid = pid_of(settings, child);
    if pid == current.pid || pid == 0 {
        return 0;
    }
    let mm = settings.kernel.task_mm;
    let shares_memory = kernel::<u64>(child, mm) == kernel::<u64>(task(), mm);
    if settings.follow_children != 0 {
        let owner = if shares_memory { current.member.owner } else { pid };
        if MEMBERS.insert(pid, Member { owner, ..*current.member }, 0).is_err() {
            maps::lost(loss::TABLE_FULL);
            warn!(&context, "the job has too many processes: {} is not traced", pid);
            return 0;
        }
    }
    let mut record = current.record(kind::FORKING, [pid.into(), shares_memory.into()]);
    blur(&mut record);
    stack::send(&current, &record, &syscalls::current_origin());
    record.kind = kind::FORKED;
    ring::send_now(&record, loss::PROCESS_EVENTS);
    0
}

#[raw_tracepoint]
fn sched_process_exec(context: RawTracePointContext) -> i32 {
    let Some(current) = Current::get() else { return 0 };
    // A thread that calls exec takes over the main thread's ID.
    let old_thread = context.arg::<u64>(1) as u32;
    let _ = THREADS.remove(old_thread);
    let mut record = current.record(kind::EXECUTED, [(old_thread == current.thread).into()]);
    record.pid = current.pid;
    if let Some(member) = MEMBERS.get_ptr_mut(current.pid) {
        // SAFETY: the pointer is to a live map value, whose process now has no other thread.
        unsafe { ((*member).owner, (*member).python.key_address) = (current.pid, 0) };
    }
    ring::send_now(&record, loss::PROCESS_EVENTS);
    0
}

#[raw_tracepoint]
fn sched_process_exit(_: RawTracePointContext) -> i32 {
    let Some(current) = Current::get() else { return 0 };
    let _ = THREADS.remove(current.thread);
    let layout = &current.settings.kernel;
    let signal: u64 = kernel(task(), layout.task_signal);
    // Two last threads can both see no others, but only one of them removes the entry.
    if kernel::<u32>(signal, layout.signal_live) == 0 && MEMBERS.remove(current.pid).is_ok() {
        let status: u32 = match kernel(signal, layout.signal_group_exit_code) {
            0 => kernel(task(), layout.task_exit_code),
            status => status,
        };
        let was_chosen = kernel::<u64>(signal, layout.signal_oom_mm) != 0;
        let mut record = current.record(kind::EXITED, [status.into(), was_chosen.into()]);
        record.pid = current.pid;
        ring::send_now(&record, loss::PROCESS_EVENTS);
    }
    0
}
