//! A memcreep that is attached to a workload: what it uses, and what it concludes.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    background::Background,
    shell::{command, output},
};

/// A job that has not spent its opening credit by now is calm enough never to.
const CREDIT_WAIT: f64 = 60.0;
/// How long memcreep has to name the leak.
const LEAK_DEADLINE: f64 = 60.0;
/// The function of `throughput.py` that leaks.
const LEAKING_FUNCTION: &str = "remember_activation";

/// What memcreep used during a measurement, and what it concluded.
pub struct Cost {
    pub cores: f64,
    pub peak_bytes: f64,
    pub lost_events: u64,
    /// The slowdown by memcreep's own estimate.
    pub estimate: f64,
    /// For the leak, that it was the first finding in time; otherwise, that there was no alarm.
    pub is_right: bool,
}

pub struct Traced {
    binary: PathBuf,
    process: Background,
    folder: TempDir,
    /// For a job that leaks, whether that was named in time.
    found_the_leak: Option<bool>,
}

impl Traced {
    /// Returns once its probes are in.
    pub fn attach(binary: &Path, pid: u32, heap: &str) -> Result<Self> {
        let (mut attach, folder) = (command(binary), tempfile::tempdir()?);
        attach.args(["attach", &pid.to_string(), "--no-tui", "--heap", heap, "-o"]);
        let process =
            Background::spawn(attach.arg(folder.path().join("trace")).stderr(Stdio::null()))?;
        let traced = Self { binary: binary.to_owned(), process, folder, found_the_leak: None };
        traced.wait_for(|report| seconds(report) > 0.0)?;
        Ok(traced)
    }

    /// The first window of heap tracing lasts until the credit is gone.
    pub fn wait_out_the_credit(&self) -> Result<()> {
        let is_spent = |report: &Value| {
            let end = report["tracing"]["heap_windows"][0]["end_seconds"].as_f64();
            end.is_some_and(|end| end + 1.0 < seconds(report)) || seconds(report) > CREDIT_WAIT
        };
        self.wait_for(is_spent).map(drop)
    }

    pub fn wait_for_the_leak(&mut self) -> Result<()> {
        let is_late = |report: &Value| seconds(report) > LEAK_DEADLINE;
        let report = self.wait_for(|report| names_the_leak(report) || is_late(report))?;
        self.found_the_leak = Some(!is_late(&report));
        Ok(())
    }

    /// Runs `measure`, and detaches.
    pub fn during<T>(self, measure: impl FnOnce() -> Result<T>) -> Result<(T, Cost)> {
        let (before, pid) = (report(&self.binary, &self.folder)?, self.process.pid());
        let (start, cpu_before) = (Instant::now(), cpu_seconds(pid)?);
        let measured = measure()?;
        let cores = (cpu_seconds(pid)? - cpu_before) / start.elapsed().as_secs_f64();
        let peak_bytes = peak_bytes(pid)?;
        self.process.interrupt()?;
        let after = report(&self.binary, &self.folder)?;
        let lost_events = after["tracing"]["lost_events"].as_u64().context("no lost_events")?;
        let share = (taken(&after)? - taken(&before)?) / (seconds(&after) - seconds(&before));
        let is_right = match self.found_the_leak {
            Some(in_time) => in_time && names_the_leak(&after),
            None => after["outlook"] != "growing",
        };
        let estimate = 1.0 / (1.0 - share.min(1.0));
        Ok((measured, Cost { cores, peak_bytes, lost_events, estimate, is_right }))
    }

    fn wait_for(&self, ready: impl Fn(&Value) -> bool) -> Result<Value> {
        let start = Instant::now();
        loop {
            thread::sleep(Duration::from_millis(500));
            let report = report(&self.binary, &self.folder);
            if report.as_ref().is_ok_and(&ready) {
                return report;
            }
            let is_in_time = start.elapsed().as_secs_f64() < 2.0 * CREDIT_WAIT.max(LEAK_DEADLINE);
            ensure!(is_in_time, "memcreep is not recording: {:?}", report.err());
        }
    }
}

fn report(binary: &Path, folder: &TempDir) -> Result<Value> {
    let json = output(command(binary).args(["report", "--json"]).arg(folder.path().join("trace")))?;
    Ok(serde_json::from_str(&json)?)
}

fn seconds(report: &Value) -> f64 {
    report["seconds"].as_f64().unwrap_or_default()
}

/// The seconds that the probes have taken from the job, by memcreep's estimate.
fn taken(report: &Value) -> Result<f64> {
    Ok(report["tracing"]["cost_share"].as_f64().context("no cost_share")? * seconds(report))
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
