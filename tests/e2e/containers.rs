//! Jobs, and memcreep itself, in PID and mount namespaces.

use std::{fs, os::unix::fs::symlink};

use crate::support::*;

const SIZE: i64 = 8 << 20;

#[test]
fn a_job_on_an_overlay_in_other_namespaces_is_traced_from_outside() {
    need!(root());
    let (python, libc) = (need!(system_python()), need!(system_library("libc.so.6")));
    let scratch = Scratch::new();
    for folder in ["lower", "empty", "image"] {
        fs::create_dir(scratch.path(folder)).unwrap();
    }
    // Outside, `image` stays empty, and so the link leads nowhere.
    let script = "input('ready\\n')\nkept = b'x' * (8 << 20)\ninput('done\\n')\n";
    fs::write(scratch.path("lower/real.py"), script).unwrap();
    symlink(scratch.path("image/real.py"), scratch.path("lower/train.py")).unwrap();
    fs::copy(libc, scratch.path("lower/libc.so.6")).unwrap();
    let start = "mount -t overlay overlay -o lowerdir=lower:empty image && \
                 LD_LIBRARY_PATH=$PWD/image exec $0 $PWD/image/train.py";
    let mut command = in_namespaces();
    command.args(["sh", "-c", start]).arg(python).current_dir(scratch.folder());
    let mut job = Process::spawn(&mut command);
    job.expect_line("ready");
    let trace = scratch.attach(&job, &["--heap", "always"]);
    job.send_line("");
    job.expect_line("done");
    let recording = trace.stop();
    assert_eq!(recording.folded(&[]).bytes(&["<module> (train.py:2)", "malloc"]) / SIZE, 1);
    let report = recording.report();
    let line = report.lines()[0];
    assert_eq!(line["blamed_frame"]["source"], "kept = b'x' * (8 << 20)", "{report:#}");
    let inside = &report.processes()[1];
    assert_eq!((&line["pids"][0], &inside["parent"]), (&inside["pid"], &job.pid().into()));
}

#[test]
fn inside_a_namespace_a_reused_pid_is_a_new_process() {
    need!(root());
    let (python, scratch) = (need!(system_python()), Scratch::new());
    let recording = Recording { path: scratch.new_recording() };
    let mut command = in_namespaces();
    command.arg(memcreep_path()).args(["run", "--no-tui", "-o"]).arg(&recording.path);
    let mut job = Process::spawn(command.arg("--").arg(python).arg(job_file("tree/reuse.py")));
    let wait_for = |text: &str| {
        wait_until(text, || {
            let report = output(&mut recording.command("report", &["--json"]));
            report.stdout.contains(text).then_some(())
        });
    };
    for (line, seen) in [
        ("epoch 1", "\"epoch 1\""),
        ("epoch 2", "\"epoch 2\""),
        ("started", "reuse.py nested"),
        ("epoch 3", "\"epoch 3\""),
    ] {
        job.expect_line(line);
        wait_for(seen);
        job.send_line("");
    }
    job.wait().success();
    let held = ["0", "1", "2"].map(|epoch| {
        let folded = recording.folded(&["--epoch", epoch]);
        ["first", "second", "nested"].map(|worker| folded.bytes(&[worker, "keep"]) / SIZE)
    });
    assert_eq!(held, [[1, 0, 0], [0, 1, 0], [0, 0, 1]]);
    let report = recording.report();
    let pid = |code: i32| {
        let worker = report.processes().iter().find(|process| process["ending"]["code"] == code);
        worker.unwrap()["pid"].as_u64().unwrap()
    };
    assert_eq!(pid(1), pid(2), "{report:#}");
}

#[test]
fn a_proc_of_another_namespace_is_refused() {
    need!(root());
    let mut command = Command::new("unshare");
    command.args(["--pid", "--fork"]).arg(memcreep_path());
    let scratch = Scratch::new();
    let refusal = output(command.args(["run", "--no-tui", "true"]).current_dir(scratch.folder()));
    assert_eq!(refusal.status.code(), Some(1), "{refusal:?}");
    assert!(refusal.stderr.contains("--mount-proc"), "{refusal:?}");
}
