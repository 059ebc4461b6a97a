//! Users who are not root: under sudo, with no privilege, and with the least that will do.

use std::os::unix::fs::MetadataExt;

use super::terminal::Terminal;
use super::*;

/// What `docs/clusters.md` tells an administrator to grant.
const CAPABILITIES: &str = "cap_bpf,cap_perfmon,cap_sys_ptrace";

/// Runs `script` as a user who may use the real sudo, under rules that only this command sees.
fn sudoer(scratch: &Scratch, script: &str) -> Command {
    let setup = format!(
        "echo 'Defaults env_reset, use_pty, !fqdn, !syslog, secure_path=/usr/bin:/bin' > rules
         echo '#{NOBODY} ALL=(ALL) NOPASSWD: ALL' >> rules
         chmod 440 rules
         mount --bind rules /etc/sudoers
         exec {} sh -ec \"$1\"",
        as_user_words(NOBODY)
    );
    let mut command = private_shell(scratch, &setup);
    command.arg(script);
    command
}

fn owner_and_mode(scratch: &Scratch, name: &str) -> (u32, u32) {
    let metadata = fs::metadata(scratch.path(name)).unwrap();
    (metadata.uid(), metadata.mode() & 0o777)
}

#[test]
fn under_sudo_the_job_and_the_recording_are_the_users() {
    need!(root().and(program("sudo")));
    let (scratch, _) = public_scratch();
    let script = r#"
        mkdir env; cp /bin/sh env/own-shell
        export PATH=$PWD/env:$PATH HOME=/home/of/mine LD_LIBRARY_PATH=/my/lib
        exec sudo ADDED=too ./memcreep run -o a.mcr -- own-shell -c '
            echo $(id -ru) $(id -u) $(id -G) $HOME $LD_LIBRARY_PATH $ADDED ${SUDO_UID:-none}
            grep CapPrm /proc/self/status; ./memcreep mark $$ mine; exit 6'"#;
    let output = output(&mut sudoer(&scratch, script));
    let expected = "65534 65534 65534 /home/of/mine /my/lib too none\nCapPrm:\t0000000000000000\n";
    assert_eq!((output.status.code(), &*output.stdout), (Some(6), expected), "{output:?}");
    assert_eq!(owner_and_mode(&scratch, "a.mcr"), (NOBODY, 0o600));
    assert!(Recording { path: scratch.path("a.mcr") }.report().epoch_labels().contains(&"mine"));
}

#[test]
fn root_follows_no_link_to_where_the_user_cannot_write() {
    need!(root());
    let (scratch, _) = public_scratch();
    let script = "mkdir -p roots; ln -sfn roots planted; export SUDO_UID=$1 SUDO_GID=$1
                  $MEMCREEP run --heap off -o $2 -- true";
    let record = |path: &str| {
        let mut command = shell(&scratch, script);
        command.arg(STRANGER.to_string()).arg(path);
        command
    };
    refuses(&mut record("planted/a.mcr"), 1, &["permission denied", "-o"]);
    output(&mut record("roots/a.mcr")).success();
    assert_eq!(owner_and_mode(&scratch, "roots/a.mcr"), (STRANGER, 0o600));
}

#[test]
fn a_terminal_is_offered_sudo() {
    need!(root().and(program("sudo")));
    let (scratch, _) = public_scratch();
    for (answer, has_probes) in [("\r", true), ("n\r", false)] {
        let script = "exec ./memcreep run --no-tui -o a.mcr --force -- sh -c 'echo I am $(id -u)'";
        let mut terminal = Terminal::open(&sudoer(&scratch, script));
        terminal.expect("sudo? [Y/n]");
        terminal.press(answer);
        assert_eq!(terminal.finish(), 0);
        terminal.expect_printed("I am 65534");
        let report = Recording { path: scratch.path("a.mcr") }.text();
        assert_eq!(report.contains("no probes"), !has_probes, "{report}");
    }
}

#[test]
fn with_no_privilege_the_tree_is_still_charted_and_forecast() {
    need!(root());
    let (scratch, binary) = public_scratch();
    scratch.compile("steps.c", "");
    let job = start(as_user(STRANGER, &scratch, "sh").args(["-c", "./steps alone; :"]));
    let attach = |options: &[&str]| {
        let mut command = as_user(STRANGER, &scratch, &binary);
        command.args(["attach", &job.pid().to_string(), "-o", "a.mcr"]).args(options);
        command
    };
    for option in ["--heap=always", "--epoch-pattern=epoch", "--sample-bytes=1"] {
        refuses(&mut attach(&[option]), 1, &["takes probes", "CAP_BPF", "sudo"]);
    }
    // The stand-in's board: a PID, and its bytes on each GPU.
    scratch.compile_as("../gpu/standins/nvml.c", "libnvidia-ml.so.1", "-shared -fPIC");
    let board = [job.pid().into(), 0, 512_u64 << 20].map(u64::to_ne_bytes).concat();
    fs::write(scratch.path("board"), board).unwrap();
    std::os::unix::fs::chown(scratch.path("board"), Some(STRANGER), None).unwrap();
    let mut trace = attach(&["--epoch-every", "0.3", "--limit", "4g"]);
    trace.env("LD_LIBRARY_PATH", scratch.folder()).env("STANDIN_BOARD", "board");
    let mut trace = Process::spawn(&mut trace);
    assert!(trace.expect_error_line("totals only").contains("sudo"));
    trace.expect_error_line("tracing");
    output(as_user(STRANGER, &scratch, &binary).args(["mark", &job.pid().to_string(), "mine"]))
        .success();
    trace.expect_error_line("full in");
    trace.signal(Signal::INT);
    trace.wait().success();
    let recording = Recording { path: scratch.path("a.mcr") };
    let report = recording.report();
    assert!(report.epoch_labels().contains(&"mine"), "{report:#}");
    assert_eq!(report["processes"][1]["command"], "./steps alone");
    assert_eq!(report["host"]["limit_bytes"], 4_u64 << 30);
    assert_eq!(report["gpus"][0]["job"]["bytes"], 512 * MIB, "{:#}", report["gpus"]);

    let run = ["run", "-o", "b.mcr", "--", "sh", "-c", "sleep 0.3; exit 3"];
    assert_eq!(output(as_user(STRANGER, &scratch, &binary).args(run)).status.code(), Some(3));
    assert!(Recording { path: scratch.path("b.mcr") }.text().contains("exited with status 3"));
}

#[test]
fn the_least_privilege_reaches_ones_own_job_and_no_other() {
    need!(root().and(program("setcap")));
    let (scratch, _) = public_scratch();
    let program = scratch.compile("steps.c", "");
    // Before Linux 6.10, uprobes take more.
    let is_old = procfs::KernelVersion::current().unwrap() < procfs::KernelVersion::new(6, 10, 0);
    let granted = format!("{CAPABILITIES}{}", if is_old { ",cap_sys_admin" } else { "" });
    // The scratch folder may be mounted so as to ignore capabilities.
    let holder = |words: &str| {
        let script = format!(
            "mkdir -p bin; mount -t tmpfs none bin; cp memcreep bin; install -m4755 steps bin/roots
             PATH=$PATH:/usr/sbin setcap {granted}=ep bin/memcreep
             LD_LIBRARY_PATH=/my/lib exec {} bin/memcreep {words}",
            as_user_words(STRANGER)
        );
        private_shell(&scratch, &script)
    };

    let theirs = start(&mut as_user(NOBODY, &scratch, &program));
    let trace = scratch.attach(&theirs, &[]);
    for verb in ["attach", "mark"] {
        refuses(&mut holder(&format!("{verb} {}", theirs.pid())), 1, &["another user"]);
    }
    let doctor = output(&mut holder(&format!("doctor {}", theirs.pid()))).stdout;
    assert!(doctor.contains("another user") && !doctor.contains("steps"), "{doctor}");
    assert_eq!(trace.stop().report().epoch_labels(), ["start", "attached"]);

    let job = "'echo $LD_LIBRARY_PATH $(grep CapPrm /proc/self/status); exec ./steps'";
    let mut own = Process::spawn(&mut holder(&format!("run -o a.mcr -- sh -c {job}")));
    assert_eq!(own.expect_line("CapPrm"), "/my/lib CapPrm: 0000000000000000");
    order(&mut own, "step");
    let recording = Recording { path: scratch.path("a.mcr") };
    wait_until("the leak", || {
        (recording.folded(&[]).bytes(&["main", "leak"]) == MIB).then_some(())
    });
    own.wait().success();

    let mut setuid = start(&mut holder("run -o b.mcr -- sh -c 'bin/roots; :'"));
    order(&mut setuid, "step");
    let recording = Recording { path: scratch.path("b.mcr") };
    wait_until("a note", || recording.text().contains("ran as another user").then_some(()));
    assert_eq!(recording.folded(&[]).bytes(&["leak"]), 0);
    setuid.wait().success();
}
