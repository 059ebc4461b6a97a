//! `memcreep doctor`: what will work here, and how to fix what will not.

use std::process::ExitCode;

use anyhow::Result;

use super::{args::Doctor, console};
use crate::{
    capture::{self, Inspection, nvml, requirements},
    model::units::{printable, size},
    target::{files::Files, limits::Limits, process, usage},
};

/// Runtimes that generate code: a part of a file name that gives each away, and how to make it
/// write a perf map.
const JITS: [(&str, &[&str], &str); 3] = [
    (".NET", &["libcoreclr.so"], "start it with DOTNET_PerfMapEnabled=1"),
    (
        "Node",
        &["node", "nodejs", "libnode.so"],
        "start it with --perf-basic-prof --interpreted-frames-native-stack",
    ),
    (
        "Java",
        &["libjvm.so"],
        "start it with -XX:+PreserveFramePointer, and run `jcmd PID Compiler.perfmap` once it is warm",
    ),
];

#[derive(Default)]
struct Checks {
    text: String,
    has_failed: bool,
}

impl Checks {
    fn line(&mut self, grade: &str, subject: &str, text: &str) {
        self.text += &format!("{grade:<5}{subject:<9}{}\n", printable(text));
    }

    fn works(&mut self, subject: &str, text: &str) {
        self.line("ok", subject, text);
    }

    /// Tracing will work, with less to show.
    fn limits(&mut self, subject: &str, text: &str) {
        self.line("note", subject, text);
    }

    fn fails(&mut self, subject: &str, text: &str) {
        self.has_failed = true;
        self.line("FAIL", subject, text);
    }
}

/// The status is 1 if probes cannot be used.
pub fn doctor(Doctor { pid }: &Doctor) -> Result<ExitCode> {
    let pid = pid.map(process::resolve).transpose()?;
    let mut checks = Checks::default();
    machine(&mut checks);
    if let Some(pid) = pid {
        job(&mut checks, pid).unwrap_or_else(|error| checks.fails("job", &format!("{error:#}")));
    }
    console::print(|out| out.write_all(checks.text.as_bytes()))?;
    Ok(if checks.has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn machine(checks: &mut Checks) {
    let unmet = requirements::unmet();
    unmet.iter().for_each(|unmet| checks.fails("probes", &unmet.to_string()));
    if unmet.is_empty() {
        probes(checks);
    }
    match nvml::describe() {
        Ok((count, driver)) => checks.works("GPU", &format!("NVML sees {count}, driver {driver}")),
        Err(_) => checks.limits(
            "GPU",
            "NVML did not load, so GPU totals are not shown; in a container, add --gpus all",
        ),
    }
}

fn probes(checks: &mut Checks) {
    let (major, minor, patch) = requirements::kernel_version();
    match capture::try_probes() {
        Ok((are_batched, Some(cost))) => {
            let (kernel, cost) = (format!("Linux {major}.{minor}.{patch}"), cost / 1000.0);
            checks.works("probes", &format!("load on {kernel}; a traced call costs {cost:.1} µs"));
            if !are_batched {
                let text =
                    "go in and out one at a time, which takes seconds; Linux 6.10 is quicker";
                checks.limits("probes", text);
            }
        }
        Ok((_, None)) => checks.fails(
            "probes",
            "load, but uprobes do not fire; before Linux 6.10 they need root or CAP_SYS_ADMIN",
        ),
        Err(error) => checks.fails("probes", format!("{error:#}").lines().next().unwrap_or("")),
    }
}

fn job(checks: &mut Checks, pid: u32) -> Result<()> {
    process::check_owner(pid)?;
    let found = capture::inspect(pid)?;
    let children = process::descendants(pid).len();
    let command = process::command(pid).unwrap_or_default();
    checks.works("job", &format!("{command} ({pid}); processes under it: {children}"));
    let held = usage::resident(pid).map_or(0, |held| held.anonymous + held.shared);
    if let Some(limit) = Limits::of(pid).nearest(held) {
        checks.works("memory", &format!("holds {}, may grow to {}", size(held), size(limit.bytes)));
    }
    for (name, path) in &found.allocators {
        checks.works("heap", &format!("{name}, in {path}"));
    }
    if found.allocators.is_empty() {
        let text = "no malloc was found, so only mappings and pages are traced; keep its symbols";
        checks.limits("heap", text);
    }
    python(checks, &found);
    found.cuda.iter().for_each(|path| checks.works("CUDA", path));
    found.frameworks.iter().for_each(|path| checks.works("tensors", path));
    jits(checks, &found, pid);
    Ok(())
}

fn python(checks: &mut Checks, found: &Inspection) {
    match &found.python {
        Ok(None) => {}
        Ok(Some(((major, minor), has_objects))) => {
            checks.works("Python", &format!("{major}.{minor}: stacks show its lines"));
            if !has_objects {
                checks.limits(
                    "Python",
                    "small objects are seen only by the arena; start it with PYTHONMALLOC=malloc \
                     to see each",
                );
            }
        }
        Err(why) => checks.limits("Python", &format!("stacks are native only: {why}")),
    }
}

fn jits(checks: &mut Checks, found: &Inspection, pid: u32) {
    let has_map = Files::of(pid).is_some_and(|files| files.perf_map().is_some());
    let names = found.libraries.iter().filter_map(|path| path.rsplit('/').next());
    for (runtime, files, fix) in JITS {
        let is_its = |name: &str| {
            let versions = files.iter().filter_map(|file| name.strip_prefix(file));
            versions.into_iter().any(|version| version.is_empty() || version.starts_with('.'))
        };
        match (names.clone().any(is_its), has_map) {
            (true, true) => checks.works(runtime, "its perf map names the code that it generates"),
            (true, false) => {
                checks.limits(runtime, &format!("its code has no names without a perf map; {fix}"));
            }
            (false, _) => {}
        }
    }
}
