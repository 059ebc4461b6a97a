//! The evidence survives.

use std::os::unix::fs::MetadataExt;

use super::*;

#[test]
fn a_recording_opens_while_written_after_a_kill_and_with_a_torn_tail() {
    need!(root());
    let scratch = Scratch::new();
    let mut job = obedient_job(&scratch);
    let trace = scratch.attach(&job, &["--heap", "always"]);
    order(&mut job, "step");
    // Nothing but the passing of time flushes this.
    let leaked = |recording: &Recording| recording.folded(&[]).bytes(&["leak"]);
    wait_until("the leak to be recorded", || (leaked(&trace.recording) == MIB).then_some(()));
    let length = || fs::metadata(&trace.recording.path).unwrap().len();
    let known = length();
    wait_until("another block", || (length() > known).then_some(()));
    trace.process.signal(Signal::KILL);
    let (_, recording) = trace.wait();
    order(&mut job, "step");
    assert_eq!(leaked(&recording), MIB);
    assert_eq!(fs::metadata(&recording.path).unwrap().mode() & 0o777, 0o600);

    let mut bytes = fs::read(&recording.path).unwrap();
    bytes.truncate(bytes.len() - 5);
    fs::write(&recording.path, &bytes).unwrap();
    assert_eq!((leaked(&recording), &recording.report()["complete"]), (MIB, &true.into()));
    bytes[40] ^= 0xff;
    fs::write(&recording.path, &bytes).unwrap();
    assert_eq!(recording.report()["complete"], false);
}

#[test]
fn a_closed_pipe_is_no_error() {
    need!(root());
    let scratch = Scratch::new();
    let job = obedient_job(&scratch);
    let attach = format!("attach {} -d 0.2 -o a.mcr", job.pid());
    for words in [&attach, "report a.mcr", "report --json a.mcr", "export a.mcr --format svg"] {
        // The pipe has lost its reader before memcreep starts.
        let script = format!("rm -f p; mkfifo p; exec 3<>p 4>p 3<&-; $MEMCREEP {words} >&4 2>&4");
        output(&mut shell(&scratch, &script)).success();
    }
}

#[test]
fn a_later_interrupt_gives_up_a_report_that_nobody_reads() {
    need!(root());
    let scratch = Scratch::new();
    let mut job = obedient_job(&scratch);
    // The pipe is full before memcreep starts.
    let script = "mkfifo p; exec 3<>p; dd if=/dev/zero of=p oflag=nonblock 2>/dev/null || true
                  exec $MEMCREEP attach $1 -o a.mcr >&3";
    let attach = Process::spawn(shell(&scratch, script).arg(job.pid().to_string()));
    let recording = Recording { path: scratch.path("a.mcr") };
    let opens = || output(&mut recording.command("report", &[])).status.success();
    wait_until("the trace to begin", || opens().then_some(()));
    wait_until("memcreep to give up", || {
        attach.signal(Signal::INT);
        (!attach.is_running()).then_some(())
    });
    assert_eq!(attach.wait().status.code(), Some(130));
    assert!(opens());
    order(&mut job, "step");
}
