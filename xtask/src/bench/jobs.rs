//! The workloads, and the other tracers around them.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::Result;
use tempfile::TempDir;

use super::{Tracer, Workload, name};
use crate::{
    background::Background,
    shell::{command, run},
    test, tools,
};

/// A workload that has warmed up, and runs until it is dropped.
pub struct Job(Background);

impl Job {
    pub fn pid(&self) -> u32 {
        self.0.pid()
    }

    /// Ends a lap. It is apart from `answer` so that two jobs' laps can end together.
    pub fn ask(&mut self) -> Result<()> {
        self.0.send_line()
    }

    /// The steps a second in the lap that was ended.
    pub fn answer(&mut self) -> Result<f64> {
        self.0.expect(|line| line.parse().ok())
    }

    pub fn lap(&mut self) -> Result<f64> {
        self.ask()?;
        self.answer()
    }
}

pub struct Jobs {
    python: PathBuf,
    kernel_headers: Option<PathBuf>,
    built: TempDir,
}

impl Jobs {
    pub fn prepare(tracers: &[Tracer]) -> Result<Self> {
        tools::apt(&["gcc"])?;
        let python = tools::venv(test::PYPI)?.join("python");
        let mut kernel_headers = None;
        for tracer in tracers {
            match tracer {
                Tracer::Memray | Tracer::MemrayNative => drop(tools::venv(&["memray==1.21.0"])?),
                Tracer::Heaptrack => tools::apt(&["heaptrack"])?,
                Tracer::Bcc => {
                    tools::apt(&["bpfcc-tools"])?;
                    kernel_headers = stand_in_headers()?;
                }
                _ => {}
            }
        }
        let built = tempfile::tempdir()?;
        let compile = ["-O2", "-pthread", "tests/workloads/loops.c", "-o"];
        run(command("gcc").args(compile).arg(built.path().join("loops")))?;
        Ok(Self { python, kernel_headers, built })
    }

    pub fn start(&self, workload: Workload) -> Result<Job> {
        self.start_under(workload, Tracer::Untraced, self.built.path())
    }

    /// Inside the tracer, if that is one which must start the job. It then writes into `folder`.
    pub fn start_under(&self, workload: Workload, tracer: Tracer, folder: &Path) -> Result<Job> {
        let (mut job, file) = (command("env"), folder.join("trace"));
        if tracer == Tracer::Heaptrack {
            job.args(["heaptrack", "-o"]).arg(&file);
        }
        if workload.is_pytorch() {
            job.arg(&self.python);
            if matches!(tracer, Tracer::Memray | Tracer::MemrayNative) {
                job.args(["-m", "memray", "run", "--quiet", "-o"]).arg(&file);
                job.args((tracer == Tracer::MemrayNative).then_some("--native"));
            }
            job.args(["tests/workloads/throughput.py", "--on-request", "--warmup=1"]);
        } else {
            job.arg(self.built.path().join("loops"));
        }
        match workload {
            Workload::MlpLeak => job.args(["mlp", "--leak-bytes=3000"]),
            _ => job.arg(name(&workload)),
        };
        let mut job = Background::spawn(&mut job)?;
        job.expect(|line| (line == "ready").then_some(()))?;
        Ok(Job(job))
    }

    /// A process that has the workloads' C library, and does nothing.
    pub fn idler(&self) -> Result<Background> {
        Background::spawn(command(&self.python).args(["-c", "input()"]))
    }

    pub fn bcc(&self, pid: u32) -> Result<Background> {
        let mut memleak = command("/usr/sbin/memleak-bpfcc");
        memleak.env("PYTHONUNBUFFERED", "1").args(["-p", &pid.to_string()]).stderr(Stdio::null());
        memleak.envs(self.kernel_headers.iter().map(|headers| ("BCC_KERNEL_SOURCE", headers)));
        let mut memleak = Background::spawn(&mut memleak)?;
        // Its first summary shows that all its probes are in.
        memleak.expect(|line| line.contains("outstanding allocations").then_some(()))?;
        Ok(memleak)
    }
}

/// bcc compiles against kernel headers. Where the running kernel has none, Debian's will do, since
/// memleak reads no kernel structure; bcc wants their two halves in one folder.
fn stand_in_headers() -> Result<Option<PathBuf>> {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    if Path::new("/lib/modules").join(release.trim()).join("build").exists() {
        return Ok(None);
    }
    let files = tools::kernel_files("linux-headers-amd64")?;
    let merged = files.join("merged");
    if !merged.exists() {
        for half in tools::entries(&files.join("usr/src"), "linux-headers-") {
            run(command("cp").args(["-a", "--no-target-directory"]).arg(half).arg(&merged))?;
        }
    }
    Ok(Some(merged))
}
