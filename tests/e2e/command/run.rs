//! Under `run`, a job has the output, signals and exit status that it would have had alone.

use rustix::process::{Pid, kill_process_group};

use super::*;

#[test]
fn the_job_keeps_its_streams_environment_and_status() {
    need!(root());
    let scratch = Scratch::new();
    let script = r#"read line; echo "$line|$1|$GREETING"; echo worry >&2; ls /proc/$$/fd; exit 7"#;
    let mut job = Command::new("sh");
    job.args(["-c", script, "sh", "--two words"]).env("GREETING", "a=b c");
    let mut alone = Process::spawn(&mut job);
    alone.send_line("in");
    let alone = alone.wait().stdout;
    assert!(alone.starts_with("in|--two words|a=b c\n0\n"), "{alone}");
    let mut trace = scratch.run(&[], &job);
    trace.process.send_line("in");
    let (output, recording) = trace.wait();
    assert_eq!((output.status.code(), &output.stdout), (Some(7), &alone));
    assert!(output.stderr.contains("worry\n"), "{output:?}");
    assert!(recording.text().contains("exited with status 7"));
}

#[test]
fn a_job_that_is_killed_gives_128_and_the_signal() {
    need!(root());
    let scratch = Scratch::new();
    let script =
        "$MEMCREEP run -o job-%h-%p.mcr -- sh -c 'echo job-$(uname -n)-$$.mcr; kill -9 $$'";
    let output = output(&mut shell(&scratch, script));
    assert_eq!(output.status.code(), Some(137));
    assert_eq!(files_named(&scratch, ".mcr"), [output.stdout.trim()]);
}

#[test]
fn each_signal_reaches_the_job_once() {
    need!(root());
    let scratch = Scratch::new();
    let mut trace = scratch.run(&[], &Command::new(scratch.compile("signals.c", "")));
    let run = &mut trace.process;
    run.expect_line("ready");
    let mut expected = "ready\n".to_owned();
    let mut expect = |run: &mut Process, signal: Signal| {
        expected += &(run.expect_line(&format!("got {}", signal.as_raw())) + "\n");
    };
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::USR1, Signal::USR2] {
        run.signal(signal);
        expect(run, signal);
    }
    // As Ctrl-C or a scheduler does, with one for memcreep alone on its heels.
    kill_process_group(Pid::from_raw(run.pid().cast_signed()).unwrap(), Signal::INT).unwrap();
    expect(run, Signal::INT);
    run.signal(Signal::USR2);
    expect(run, Signal::USR2);
    let output = trace.wait().0;
    assert_eq!((output.status.code(), output.stdout), (Some(9), expected));
}

#[test]
fn under_nohup_a_hangup_ends_neither_the_job_nor_the_trace() {
    need!(root());
    let scratch = Scratch::new();
    scratch.compile("steps.c", "");
    let mut run = start(&mut shell(&scratch, "exec nohup $MEMCREEP run -- ./steps"));
    kill_process_group(Pid::from_raw(run.pid().cast_signed()).unwrap(), Signal::HUP).unwrap();
    output(&mut memcreep(&["mark", &run.pid().to_string()])).success();
    order(&mut run, "step");
    run.wait().success();
}

#[test]
fn the_job_outlives_the_trace_and_memcreep() {
    need!(root());
    let scratch = Scratch::new();
    let job = Command::new(scratch.compile("steps.c", ""));
    let mut brief = scratch.run(&["-d", "0.2"], &job);
    brief.process.expect_error_line("recorded in");
    order(&mut brief.process, "step");
    brief.finish();

    let mut killed = scratch.run(&[], &job);
    killed.process.expect_line("ready");
    killed.process.signal(Signal::KILL);
    wait_until("memcreep to die", || (!killed.process.is_running()).then_some(()));
    order(&mut killed.process, "step");
}
