//! Every entry point and every rule of freeing, to the byte and on two devices.

use std::collections::BTreeMap;

use super::*;

/// A line of `holds MEMORY DEVICE FUNCTION BYTES` from the job.
struct Claim {
    memory: String,
    device: u64,
    function: String,
    bytes: u64,
}

/// A job that has made all its calls, and waits.
struct Traced {
    trace: Trace,
    claims: Vec<Claim>,
}

impl Traced {
    fn run(machine: &Machine, job: &Command) -> Self {
        let mut trace = machine.scratch.run(&["--sample-bytes", "1"], job);
        let lines = std::iter::repeat_with(|| trace.process.expect_line(""));
        let claim = |line: String| {
            let [memory, device, function, bytes] =
                line.strip_prefix("holds ")?.split(' ').collect::<Vec<_>>().try_into().ok()?;
            let (device, bytes) = (device.parse().ok()?, bytes.parse().ok()?);
            Some(Claim { memory: memory.into(), device, function: function.into(), bytes })
        };
        let claims = lines.take_while(|line| line != "done").filter_map(claim).collect();
        Self { trace, claims }
    }

    fn on_device(&self, device: u64) -> u64 {
        let here = self.claims.iter().filter(|c| c.memory == "gpu" && c.device == device);
        here.map(|claim| claim.bytes).sum()
    }

    /// The claims are also what the stand-in driver's own books say, as NVML reads them.
    fn check_devices(&self) {
        let expected = [0, 1].map(|device| self.on_device(device));
        let report = report_when(&self.trace.recording, "NVML to agree with the job", |report| {
            let used = list(&report["gpus"]).iter().rev().map(|gpu| gpu["used_bytes"].as_u64());
            used.eq(expected.map(|bytes| Some(bytes + CONTEXT + STRANGER)))
        });
        let uses = list(&report["gpu_use"]);
        assert_eq!(uses.len(), 2, "{uses:#?}");
        for (device, (gpu, bytes)) in uses.iter().zip(expected).enumerate() {
            assert_eq!(gpu["device"], device, "{gpu:#}");
            assert_eq!(gpu["driver_bytes"], bytes, "{gpu:#}");
            assert_eq!(gpu["nvml_bytes"], bytes + CONTEXT, "{gpu:#}");
            assert_eq!(gpu["context_and_earlier_bytes"], CONTEXT, "{gpu:#}");
            assert!(gpu["reserved_bytes"].is_null(), "{gpu:#}");
        }
    }
}

/// Ends the job, of which nothing may have been missed.
fn finish(trace: Trace) -> (Recording, Report) {
    let recording = trace.finish();
    let report = recording.report();
    assert_eq!(report["complete"], true, "{:#}", report["tracing"]);
    (recording, report)
}

/// Each function holds what it claimed, and nothing else holds anything.
fn check_functions(claims: &[Claim], recording: &Recording) {
    for memory in ["gpu", "pinned"] {
        let mut claimed = BTreeMap::<&str, i64>::new();
        for claim in claims.iter().filter(|claim| claim.memory == memory) {
            *claimed.entry(&claim.function).or_default() += claim.bytes as i64;
        }
        let folded = recording.folded(&["--memory", memory]);
        let seen = claimed.keys().map(|function| (*function, folded.bytes(&[function])));
        assert_eq!(BTreeMap::from_iter(seen), claimed, "{}", folded.0);
        assert!(folded.bytes(&[]) > 0);
        assert_eq!(folded.bytes(&[]), claimed.values().sum::<i64>(), "{}", folded.0);
    }
}

/// The job's only error is the request of its function `refused`.
fn check_refusal(report: &Report) -> &Value {
    let failure = only(&report["gpu_failures"]);
    assert_eq!(failure["requested_bytes"], CAPACITY + 5, "{failure:#}");
    assert!(Finding(&failure["asked_by"]).functions().iter().any(|f| f.starts_with("refused")));
    failure
}

fn driver_calls(environment: &[(&str, &str)]) {
    let machine = need!(Machine::new());
    let mut job = machine.job("driver_calls.c", DRIVER);
    let traced = Traced::run(&machine, job.envs(environment.iter().copied()));
    traced.check_devices();
    // Once the job has exited, an export may show a moment at which its threads still ran.
    check_functions(&traced.claims, &traced.trace.recording);
    let (_, report) = finish(traced.trace);
    assert!(list(&report["gpu_failures"]).is_empty(), "{:#}", report["gpu_failures"]);
}

#[test]
fn the_drivers_calls_are_exact() {
    driver_calls(&[]);
}

#[test]
fn the_drivers_calls_are_exact_without_return_probes() {
    driver_calls(&[("MEMCREEP_NO_RETURN_PROBES", "1")]);
}

fn runtime_calls(machine: &Machine, flags: &str) -> Folded {
    let traced =
        Traced::run(machine, &machine.job("runtime_calls.c", &format!("{RUNTIME} {flags}")));
    traced.check_devices();
    let (recording, report) = finish(traced.trace);
    check_functions(&traced.claims, &recording);
    assert_eq!(check_refusal(&report)["device"], 1);
    recording.folded(&["--memory", "gpu"])
}

#[test]
fn the_runtimes_calls_count_once_when_they_pass_through_the_driver() {
    let machine = need!(Machine::new());
    machine.library("runtime.c", RUNTIME, DRIVER);
    let folded = runtime_calls(&machine, "-Wl,-rpath-link,.");
    assert!(folded.bytes(&["main", "plain", "cudaMalloc", "cuMemAlloc_v2"]) > 0, "{}", folded.0);
}

#[test]
fn the_runtimes_calls_are_exact_with_no_driver_to_see() {
    let machine = need!(Machine::new());
    let [driver, exports] = ["driver.c", "runtime.map"].map(|name| source("standins").join(name));
    let flags = format!("{} -Wl,--version-script={}", driver.display(), exports.display());
    machine.library("runtime.c", RUNTIME, &flags);
    let folded = runtime_calls(&machine, "-DALONE");
    assert!(folded.bytes(&["main", "plain", "cudaMalloc"]) > 0, "{}", folded.0);
    assert_eq!(folded.bytes(&["cuMemAlloc_v2"]), 0, "{}", folded.0);
}

#[test]
fn a_bfc_allocators_blocks_are_exact_and_its_exceptions_are_caught() {
    let machine = need!(Machine::new());
    let framework = "./libtensorflow_framework.so.2";
    machine.library("bfc.cc", framework, DRIVER);
    let traced =
        Traced::run(&machine, &machine.job("bfc_calls.cc", &format!("{framework} {DRIVER}")));
    let held = traced.on_device(1);
    let (recording, report) = finish(traced.trace);
    check_functions(&traced.claims, &recording);
    let holders = list(&check_refusal(&report)["holders"]);
    assert_eq!(holders.iter().map(|holder| holder["bytes"].as_u64().unwrap()).sum::<u64>(), held);
}
