//! The probes stay with a process whose threads and program change under them.

use super::*;

fn stays_traced(change: &str, modes: &[Mode]) {
    need!(root());
    let scratch = Scratch::new();
    let program = scratch.compile("lifecycle.c", "");
    for mode in modes {
        let mut job = start(Command::new(&program).arg(change));
        let trace = scratch.attach_with(&job, EXACT, mode);
        advance(&mut job, "changed");
        trace.mark("changed");
        advance(&mut job, "done");
        // Probes that were put in afresh speak for the heap once they have been in for a while.
        let blocks = || trace.recording.folded(&[]).bytes(&["allocate", "malloc"]);
        wait_until("the blocks to be shown", || (blocks() > 0).then_some(()));
        check_claims(&trace.stop(), job);
    }
}

#[test]
fn a_main_thread_that_exits_before_the_attach() {
    stays_traced("main-exits-early", &[USUAL]);
}

#[test]
fn a_main_thread_that_exits_after_the_attach() {
    stays_traced("main-exits-late", &[USUAL, CLASSIC]);
}

#[test]
fn exec_by_the_main_thread() {
    stays_traced("main-execs", &[USUAL, CLASSIC]);
}

#[test]
fn exec_by_another_thread() {
    stays_traced("thread-execs", &[USUAL, CLASSIC]);
}

#[test]
fn a_seccomp_filter_that_kills_for_probe_system_calls() {
    stays_traced("seccomp", &[USUAL, NO_RETURN_PROBES]);
}
