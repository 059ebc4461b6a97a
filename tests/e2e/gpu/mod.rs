//! GPU memory, with no GPU: on the stand-in libraries in `tests/gpu`, and PyTorch's real libc10.

mod check;
mod nvml;
mod totals;
mod verdicts;

use std::path::PathBuf;

use serde_json::Value;

use crate::support::*;

const MIB: u64 = 1 << 20;
/// As in `tests/gpu/standins/board.h`.
const CAPACITY: u64 = 8192 * MIB;
const CONTEXT: u64 = 64 * MIB;
const STRANGER: u64 = 128 * MIB;

const DRIVER: &str = "./libcuda.so.1";
const RUNTIME: &str = "./libcudart.so.13";

fn source(name: &str) -> PathBuf {
    repository().join("tests/gpu").join(name)
}

/// An imaginary machine with two GPUs: a folder that has its driver and its NVML.
struct Machine {
    scratch: Scratch,
}

impl Machine {
    fn new() -> Option<Self> {
        root()?;
        let machine = Self { scratch: Scratch::new() };
        machine.library("driver.c", DRIVER, "");
        machine.library("nvml.c", "./libnvidia-ml.so.1", "");
        Some(machine)
    }

    /// With the runtime and the caching allocator too, and the Python that can use them.
    fn with_torch() -> Option<(Self, PathBuf)> {
        let (c10, python) = (site_package("torch/lib/libc10.so")?, torch()?);
        let machine = Self::new()?;
        std::os::unix::fs::symlink(c10, machine.scratch.path("libc10.so")).unwrap();
        machine.library("runtime.c", RUNTIME, DRIVER);
        machine.library(
            "caching.c",
            "./libc10_cuda.so",
            &format!("{RUNTIME} {DRIVER} ./libc10.so"),
        );
        Some((machine, python))
    }

    fn library(&self, source: &str, path: &str, flags: &str) {
        let flags = format!("-shared -fPIC -Wl,-soname,{} {flags}", path.trim_start_matches("./"));
        self.scratch.compile_as(&format!("../gpu/standins/{source}"), path, &flags);
    }

    fn job(&self, source: &str, flags: &str) -> Command {
        self.command(self.scratch.compile(&format!("../gpu/jobs/{source}"), flags))
    }

    /// What a job needs to find the stand-ins, and memcreep to find NVML.
    fn environment(&self) -> [(&'static str, String); 4] {
        let text = |path: PathBuf| path.into_os_string().into_string().unwrap();
        [
            ("LD_LIBRARY_PATH", text(self.scratch.folder().into())),
            ("STANDIN_BOARD", text(self.scratch.path("board"))),
            ("PYTHONPATH", text(source("site-packages"))),
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
        ]
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.envs(self.environment());
        command
    }

    /// `more` is added to memcreep's environment.
    fn attach_to(&self, job: &Process, more: &[(&str, &str)]) -> Trace {
        let environment = self.environment();
        let environment = environment.iter().map(|(name, value)| (*name, value.as_str()));
        self.scratch.attach_with(job, &[], &Vec::from_iter(environment.chain(more.iter().copied())))
    }

    /// Starts a job, attaches once it is ready, and lets it go on.
    fn attach(&self, command: &mut Command, more: &[(&str, &str)]) -> (Process, Trace) {
        let mut job = Process::spawn(command);
        job.expect_line("ready");
        let trace = self.attach_to(&job, more);
        job.send_line("");
        (job, trace)
    }
}

/// The report of a trace under way, once `is_ready` says so. NVML is only read now and then.
#[track_caller]
fn report_when(recording: &Recording, what: &str, is_ready: impl Fn(&Report) -> bool) -> Report {
    wait_until(what, || {
        let printed = output(&mut recording.command("report", &["--json"]));
        printed.status.success().then(|| Report::parse(&printed.stdout)).filter(&is_ready)
    })
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The one entry of a list.
#[track_caller]
fn only(value: &Value) -> &Value {
    assert_eq!(list(value).len(), 1, "{value:#}");
    &value[0]
}
