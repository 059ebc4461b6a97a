//! What is known and what is not: the device of a block, and the job's place in NVML's list.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::*;

/// What `holder.c` allocates.
const HELD: u64 = 5_000_003;

/// The job's one entry in `gpu_use`, once NVML has been read with the block in place.
fn gpu_use(recording: &Recording) -> Value {
    let report = report_when(recording, "a reading of NVML", |report| {
        report["gpus"][0]["used_bytes"] == HELD + CONTEXT + STRANGER
            && report["gpu_use"][0]["driver_bytes"] == HELD
    });
    assert_eq!(only(&report["gpus"])["name"], "Stand-in 1");
    only(&report["gpu_use"]).clone()
}

/// Makes NVML list the job under another ID.
fn rename_job(machine: &Machine, id: u32) {
    let board = File::options().write(true).open(machine.scratch.path("board")).unwrap();
    board.write_all_at(&id.to_ne_bytes(), 0).unwrap();
}

fn unshared(machine: &Machine, program: &Command) -> Option<Command> {
    let mut unshare = machine.command(crate::support::program("unshare")?);
    unshare.args(["--pid", "--fork", "--mount-proc", "--kill-child"]);
    unshare.arg(program.get_program()).args(program.get_args());
    Some(unshare)
}

#[test]
fn a_driver_that_is_loaded_after_attach_is_traced() {
    let machine = need!(Machine::new());
    let (mut job, trace) = machine.attach(machine.job("holder.c", "").arg("late"), &[]);
    job.expect_line("loaded");
    trace.mark("loaded");
    job.send_line("");
    let gpu = gpu_use(&trace.recording);
    assert_eq!(gpu["device"], 1, "{gpu:#}");
    assert_eq!(gpu["nvml_bytes"], HELD + CONTEXT, "{gpu:#}");
    assert_eq!(trace.stop().folded(&["--memory", "gpu"]).bytes(&["main", "hold"]), HELD as i64);
}

#[test]
fn a_device_and_a_figure_that_are_not_known_are_shown_as_unknown() {
    let machine = need!(Machine::new());
    let mut holder = machine.job("holder.c", "");
    for quirk in ["unavailable", "zero"] {
        let (_job, trace) = machine.attach(&mut holder, &[("STANDIN_NVML", quirk)]);
        let gpu = gpu_use(&trace.recording);
        for unknown in ["device", "nvml_bytes", "context_and_earlier_bytes", "reserved_bytes"] {
            assert!(gpu[unknown].is_null(), "{unknown} in {gpu:#}");
        }
        let recording = trace.stop();
        assert!(only(&recording.report()["gpus"])["job"].is_null());
        assert!(recording.text().contains("unknown"), "{}", recording.text());
    }
}

#[test]
fn nvml_may_give_the_pid_that_the_job_has_in_its_own_namespace() {
    let machine = need!(Machine::new());
    let mut inside = need!(unshared(&machine, &machine.job("holder.c", "")));
    let (_job, trace) = machine.attach(&mut inside, &[]);
    assert_eq!(gpu_use(&trace.recording)["nvml_bytes"], HELD + CONTEXT);
}

#[test]
fn nvml_may_give_the_id_of_a_thread() {
    let machine = need!(Machine::new());
    let mut job = Process::spawn(machine.job("holder.c", "").arg("late"));
    job.send_line("\n");
    let thread = job.expect_line("thread").rsplit(' ').next().unwrap().parse().unwrap();
    rename_job(&machine, thread);
    let trace = machine.attach_to(&job, &[]);
    let report = report_when(&trace.recording, "NVML's figure", |report| {
        !list(&report["gpu_use"]).is_empty()
    });
    // All of it is from before the trace.
    assert_eq!(only(&report["gpu_use"])["context_and_earlier_bytes"], HELD + CONTEXT);
}

#[test]
fn nvml_may_give_a_pid_that_only_the_host_knows() {
    const INITIAL_NAMESPACE: &str = "pid:[4026531836]";
    if std::fs::read_link("/proc/self/ns/pid").unwrap().as_os_str() != INITIAL_NAMESPACE {
        return skip("the host's PIDs cannot be seen from a container");
    }
    let machine = need!(Machine::new());
    let holder = machine.job("holder.c", &format!("-Wl,--no-as-needed {DRIVER}"));
    let recording = Recording { path: machine.scratch.new_recording() };
    let mut run = memcreep(&["run", "--no-tui", "-o"]);
    run.arg(&recording.path).arg("--").arg(holder.get_program());
    let mut container = Process::spawn(&mut need!(unshared(&machine, &run)));
    container.expect_line("ready");
    let is_job = |process: &procfs::process::Process| {
        process.exe().is_ok_and(|program| program == holder.get_program())
    };
    let job = procfs::process::all_processes().unwrap().flatten().find(is_job).unwrap();
    rename_job(&machine, job.pid as u32);
    container.send_line("");
    assert_eq!(gpu_use(&recording)["nvml_bytes"], HELD + CONTEXT);
}
