//! Bad input gets one line with the fix, and the job is untouched.

use procfs::process::{StatFlags, all_processes};

use super::*;

#[test]
fn a_pid_that_cannot_be_traced_is_refused() {
    for verb in ["attach", "mark", "doctor"] {
        refuses(&mut memcreep(&[verb, "4194304"]), 1, &["no process 4194304", "pgrep"]);
    }
    let scratch = Scratch::new();
    let ended = Process::spawn(&mut Command::new("true"));
    wait_until("it to end", || (!ended.is_running()).then_some(()));
    refuses(&mut memcreep(&["attach", &ended.pid().to_string()]), 1, &["already exited"]);
    refuses(&mut shell(&scratch, "exec $MEMCREEP attach $$"), 1, &["memcreep itself"]);
    refuses(&mut shell(&scratch, "$MEMCREEP mark $$; :"), 1, &["not being traced", "attach"]);
    // A container sees no kernel thread, and so cannot be given one.
    let mut stats = all_processes().unwrap().flatten().flat_map(|process| process.stat());
    if let Some(thread) = stats.find(|stat| stat.flags & StatFlags::PF_KTHREAD.bits() != 0) {
        refuses(&mut memcreep(&["attach", &thread.pid.to_string()]), 1, &["kernel thread"]);
    }
}

#[test]
fn a_value_that_makes_no_sense_is_a_usage_error() {
    for (option, value, fix) in [
        ("--duration", "soon", "1.5m"),
        ("--epoch-every", "0", "10ms"),
        ("--limit", "2 gigs", "2 GiB"),
        ("--sample-bytes", "0", "4096"),
        ("--buffer", "1", "64.0 KiB"),
        ("--budget", "300%", "3%"),
        ("--epoch-pattern", "epoch (", "unclosed group"),
        ("--listen", "70000", "9464"),
    ] {
        refuses(&mut memcreep(&["attach", "4194304", option, value]), 2, &[option, fix]);
    }
    refuses(&mut memcreep(&["export", "a", "--diff", "3"]), 2, &["2..9"]);
    for words in [&[][..], &["attach"], &["run"], &["export", "a", "--peak", "--epoch", "1"]] {
        assert_eq!(output(&mut memcreep(words)).status.code(), Some(2), "{words:?}");
    }
}

#[test]
fn a_file_that_is_no_recording_is_refused() {
    let scratch = Scratch::new();
    fs::write(scratch.path("text"), "epoch 1: loss 0.25\n").unwrap();
    fs::write(scratch.path("empty"), "").unwrap();
    fs::write(scratch.path("newer"), b"\x89memcreep\n\xff\x00").unwrap();
    for (file, words) in [
        ("text", "not a memcreep recording"),
        ("empty", "is empty"),
        ("newer", "upgrade memcreep"),
        ("missing", "does not exist"),
        (".", "is a directory"),
        ("/dev/zero", "pipe, socket or device"),
    ] {
        for verb in ["report", "export", "view"] {
            refuses(memcreep(&[verb, file]).current_dir(scratch.folder()), 1, &[file, words]);
        }
    }
}

#[test]
fn a_kernel_that_cannot_run_probes_is_named_with_its_fix() {
    need!(root());
    let scratch = Scratch::new();
    let mut job = obedient_job(&scratch);
    let lockdown = "mount -t tmpfs none /sys/kernel/security
                    echo 'none integrity [confidentiality]' > /sys/kernel/security/lockdown";
    for (setup, fix) in [
        ("mount -t tmpfs none /sys/kernel/btf", "CONFIG_DEBUG_INFO_BTF=y"),
        (lockdown, "lockdown=integrity"),
    ] {
        let with = |words: &str| private_shell(&scratch, &format!("{setup}\n$MEMCREEP {words}"));
        refuses(&mut with(&format!("attach {}", job.pid())), 1, &[fix]);
        refuses(&mut with("run -- touch started"), 1, &[fix]);
        let doctor = output(&mut with("doctor"));
        assert!(doctor.status.code() == Some(1) && doctor.stdout.contains(fix), "{doctor:?}");
    }
    assert!(files_named(&scratch, ".mcr").is_empty() && !scratch.path("started").exists());
    order(&mut job, "step");
    let doctor = output(&mut memcreep(&["doctor", &job.pid().to_string()])).success();
    assert!(doctor.contains("ok   probes") && doctor.contains("ok   heap     glibc"), "{doctor}");
}

#[test]
fn an_output_that_exists_or_cannot_be_written_is_refused() {
    need!(root());
    let scratch = Scratch::new();
    let mut job = obedient_job(&scratch);
    fs::write(scratch.path("precious"), "keep me").unwrap();
    std::os::unix::fs::symlink("precious", scratch.path("link")).unwrap();
    let pid = job.pid();
    let attach = |words| shell(&scratch, &format!("$MEMCREEP attach {pid} -d 0.1 {words}"));
    for (words, fix) in [
        ("-o precious", "--force"),
        ("-o link", "--force"),
        ("-o nowhere/a.mcr", "no such folder"),
        ("-o . --force", "a folder"),
        ("-o pipe --force", "pipe"),
    ] {
        output(&mut shell(&scratch, "test -p pipe || mkfifo pipe")).success();
        refuses(&mut attach(words), 1, &[fix, "-o"]);
    }
    let read_only =
        "mkdir ro; mount -t tmpfs -o ro none ro; $MEMCREEP run -o ro/a -- touch started";
    refuses(&mut private_shell(&scratch, read_only), 1, &["read-only", "-o"]);
    assert!(!scratch.path("started").exists());

    output(&mut attach("-o link --force")).success();
    assert_eq!(fs::read_to_string(scratch.path("precious")).unwrap(), "keep me");
    assert!(fs::symlink_metadata(scratch.path("link")).unwrap().is_file());
    refuses(&mut shell(&scratch, "$MEMCREEP export link -o link"), 1, &["is a recording"]);
    refuses(&mut shell(&scratch, "$MEMCREEP export link --epoch 7"), 1, &["no epoch 7"]);
    refuses(&mut shell(&scratch, "$MEMCREEP view link"), 1, &["terminal", "report"]);
    refuses(&mut shell(&scratch, "$MEMCREEP report link >/dev/full"), 1, &["No space"]);
    order(&mut job, "step");
}

#[test]
fn a_full_disk_ends_the_trace_and_not_the_job() {
    need!(root());
    let scratch = Scratch::new();
    let job = leaking_job(&scratch);
    let on_small_disk = |script: &str| {
        let mount = "mkdir -p disk; mount -t tmpfs -o size=4k none disk";
        private_shell(&scratch, &format!("{mount}\n{script}"))
    };
    let attach = format!("$MEMCREEP attach {} --epoch-every 10ms -o disk/a.mcr", job.pid());
    let already_full =
        format!("echo > disk/other; {attach} || {{ test ! -e disk/a.mcr; exit 1; }}");
    refuses(&mut on_small_disk(&already_full), 1, &["the disk is full", "free some space"]);

    let filled = output(&mut on_small_disk(&format!("{attach} || {{ cp disk/a.mcr .; exit 1; }}")));
    let last = filled.stderr.lines().last().unwrap();
    assert!(filled.status.code() == Some(1) && last.contains("the disk is full"), "{filled:?}");
    assert!(job.is_running());
    assert!(Recording { path: scratch.path("a.mcr") }.text().contains("Memory"));

    let run =
        "$MEMCREEP run --epoch-every 10ms -o disk/a.mcr -- sh -c 'read line; echo $line; exit 5'";
    let mut run = Process::spawn(&mut on_small_disk(run));
    run.expect_error_line("the disk is full");
    order(&mut run, "still here");
    assert_eq!(run.wait().status.code(), Some(5));
}

#[test]
fn a_program_that_cannot_start_leaves_no_recording() {
    need!(root());
    let scratch = Scratch::new();
    refuses(&mut shell(&scratch, "$MEMCREEP run -- no-such-program"), 1, &["no-such", "PATH"]);
    let script = "echo '#!/no/such/shell' > job; chmod +x job; $MEMCREEP run -- ./job";
    refuses(&mut shell(&scratch, script), 1, &["cannot run \"./job\""]);
    assert_eq!(files_named(&scratch, ".mcr"), [""; 0]);
}

#[test]
fn the_doctor_says_how_to_get_names_for_generated_code() {
    let scratch = Scratch::new();
    let job = start(&mut Command::new(scratch.compile_as("steps.c", "node", "")));
    let doctor = output(&mut memcreep(&["doctor", &job.pid().to_string()])).stdout;
    assert!(doctor.contains("--perf-basic-prof") && !doctor.contains("jcmd"), "{doctor}");
}

#[test]
fn packagers_get_man_pages_and_completions() {
    let scratch = Scratch::new();
    output(memcreep(&["generate"]).arg(scratch.folder())).success();
    for file in [
        "man/man1/memcreep-export.1",
        "bash-completion/completions/memcreep.bash",
        "fish/vendor_completions.d/memcreep.fish",
        "zsh/site-functions/_memcreep",
    ] {
        assert!(fs::read_to_string(scratch.path(file)).unwrap().contains("speedscope"), "{file}");
    }
}
