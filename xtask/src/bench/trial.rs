//! One run of one workload under one tracer.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::{Tracer, Workload, name};
use crate::{
    background::Background,
    shell::{command, output, run},
    test, tools,
};

/// From the moment that a tracer is in place to the start of the measurement.
const WARM_UP: Duration = Duration::from_secs(3);
/// A job that has not spent its opening credit by now is calm enough never to.
const CREDIT_WAIT: f64 = 60.0;
/// How long memcreep has to name the leak.
const LEAK_DEADLINE: f64 = 60.0;
/// The function of `throughput.py` that leaks.
const LEAKING_FUNCTION: &str = "remember_activation";

pub struct Trial {
    /// Steps a second.
    pub speed: f64,
    pub memcreep: Option<Cost>,
}

/// What memcreep used during the measurement, and what it concluded.
pub struct Cost {
    pub cores: f64,
    pub peak_bytes: f64,
    pub lost_events: u64,
    /// For the leak, that it was the first finding in time; otherwise, that there was no alarm.
    pub is_right: bool,
}

pub struct Bench {
    memcreep: PathBuf,
    python: PathBuf,
    kernel_headers: Option<PathBuf>,
    seconds: u32,
    built: TempDir,
}

impl Bench {
    pub fn prepare(memcreep: PathBuf, tracers: &[Tracer], seconds: u32) -> Result<Self> {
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
        let compile = ["-O2", "-pthread", "tests/workloads/malloc_loop.c", "-o"];
        run(command("gcc").args(compile).arg(built.path().join("malloc_loop")))?;
        Ok(Self { memcreep, python, kernel_headers, seconds, built })
    }

    pub fn measure(&self, workload: Workload, tracer: Tracer) -> Result<Trial> {
        let scratch = tempfile::tempdir()?;
        let file = scratch.path().join("trace");
        let mut job = Background::spawn(&mut self.job(workload, tracer, &file))?;
        job.expect(|line| (line == "ready").then_some(()))?;
        let idle = || Background::spawn(command(&self.python).args(["-c", "input()"]));
        let other = (tracer == Tracer::Outside).then(idle).transpose()?;
        let traced = other.as_ref().unwrap_or(&job).pid();
        let _bcc = (tracer == Tracer::Bcc).then(|| self.bcc(traced)).transpose()?;
        let heap = match tracer {
            Tracer::Auto => Some("auto"),
            Tracer::Always | Tracer::Outside => Some("always"),
            Tracer::Off => Some("off"),
            _ => None,
        };
        let Some(heap) = heap else {
            thread::sleep(WARM_UP);
            return Ok(Trial { speed: speed(&mut job)?, memcreep: None });
        };

        let mut attach = command(&self.memcreep);
        attach.args(["attach", &traced.to_string(), "--no-tui", "--heap", heap, "-o"]).arg(&file);
        let memcreep = Background::spawn(attach.stderr(Stdio::null()))?;
        let report = self.wait_for(&file, |report| match tracer {
            Tracer::Auto => has_spent_credit(report) || seconds(report) > CREDIT_WAIT,
            _ => seconds(report) > 0.0,
        })?;
        // The leaking job must still be leaking at the deadline, so it waits before it measures.
        let is_found = |report: &Value| names_the_leak(report) && seconds(report) <= LEAK_DEADLINE;
        let is_settled = |report: &Value| is_found(report) || seconds(report) > LEAK_DEADLINE;
        let is_leaking = workload == Workload::MlpLeak;
        let report = if is_leaking { self.wait_for(&file, is_settled)? } else { report };
        let was_found = is_found(&report);
        thread::sleep(WARM_UP);

        let (start, cpu_before) = (Instant::now(), cpu_seconds(memcreep.pid())?);
        let speed = speed(&mut job)?;
        let cores = (cpu_seconds(memcreep.pid())? - cpu_before) / start.elapsed().as_secs_f64();
        let peak_bytes = peak_bytes(memcreep.pid())?;
        memcreep.interrupt()?;
        let report = self.report(&file)?;
        let lost_events = report["tracing"]["lost_events"].as_u64().context("no lost_events")?;
        let is_right = match is_leaking {
            true => was_found && names_the_leak(&report),
            false => report["outlook"] != "growing",
        };
        Ok(Trial { speed, memcreep: Some(Cost { cores, peak_bytes, lost_events, is_right }) })
    }

    /// The workload, inside the tracer if that is one which must start it.
    fn job(&self, workload: Workload, tracer: Tracer, file: &Path) -> Command {
        let mut job = command("env");
        if tracer == Tracer::Heaptrack {
            job.args(["heaptrack", "-o"]).arg(file);
        }
        let seconds = self.seconds.to_string();
        if workload == Workload::Malloc {
            job.arg(self.built.path().join("malloc_loop")).arg(seconds);
            return job;
        }
        job.arg(&self.python);
        if matches!(tracer, Tracer::Memray | Tracer::MemrayNative) {
            job.args(["-m", "memray", "run", "--quiet", "-o"]).arg(file);
            job.args((tracer == Tracer::MemrayNative).then_some("--native"));
        }
        job.args([
            "tests/workloads/throughput.py",
            "--wait",
            "--warmup=0.1",
            "--seconds",
            &seconds,
        ]);
        match workload {
            Workload::MlpLeak => job.args(["mlp", "--leak-bytes=3000"]),
            _ => job.arg(name(&workload)),
        };
        job
    }

    fn bcc(&self, pid: u32) -> Result<Background> {
        let mut memleak = command("/usr/sbin/memleak-bpfcc");
        memleak.env("PYTHONUNBUFFERED", "1").args(["-p", &pid.to_string()]).stderr(Stdio::null());
        memleak.envs(self.kernel_headers.iter().map(|headers| ("BCC_KERNEL_SOURCE", headers)));
        let mut memleak = Background::spawn(&mut memleak)?;
        // Its first summary shows that all its probes are in.
        memleak.expect(|line| line.contains("outstanding allocations").then_some(()))?;
        Ok(memleak)
    }

    fn report(&self, file: &Path) -> Result<Value> {
        let json = output(command(&self.memcreep).args(["report", "--json"]).arg(file))?;
        Ok(serde_json::from_str(&json)?)
    }

    fn wait_for(&self, file: &Path, ready: impl Fn(&Value) -> bool) -> Result<Value> {
        let start = Instant::now();
        loop {
            thread::sleep(Duration::from_secs(1));
            let report = self.report(file);
            if report.as_ref().is_ok_and(&ready) {
                return report;
            }
            let is_in_time = start.elapsed().as_secs_f64() < 2.0 * CREDIT_WAIT.max(LEAK_DEADLINE);
            ensure!(is_in_time, "memcreep is not recording: {:?}", report.err());
        }
    }
}

fn speed(job: &mut Background) -> Result<f64> {
    job.send_line()?;
    job.expect(|line| line.parse().ok())
}

fn seconds(report: &Value) -> f64 {
    report["seconds"].as_f64().unwrap_or_default()
}

/// The first window of heap tracing lasts until the credit is gone.
fn has_spent_credit(report: &Value) -> bool {
    let end = report["tracing"]["heap_windows"][0]["end_seconds"].as_f64();
    end.is_some_and(|end| end + 1.0 < seconds(report))
}

fn names_the_leak(report: &Value) -> bool {
    let first = &report["findings"][0];
    first["kind"] == "leak" && first["blamed_frame"]["function"] == LEAKING_FUNCTION
}

fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(") ").context("a bad stat file")?;
    let user_and_system = after_name.split(' ').skip(11).take(2).map(str::parse::<f64>);
    Ok(user_and_system.sum::<Result<f64, _>>()? / rustix::param::clock_ticks_per_second() as f64)
}

fn peak_bytes(pid: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("memcreep ended early")?.trim().parse::<f64>()? * 1024.0)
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
