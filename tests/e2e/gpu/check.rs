//! The comparisons of `cargo xtask gpu-check`. Passing here says nothing about a real GPU.

use super::*;

fn script() -> PathBuf {
    repository().join("xtask/gpu-check/check.py")
}

fn on_stand_ins(parts: &[&str], environment: &[(&str, &str)]) -> Option<Output> {
    let (machine, python) = Machine::with_torch()?;
    let mut check = machine.command(python);
    check.arg(script()).args(["--seconds", "6", "--memcreep"]).arg(memcreep_path());
    check.arg("--output").arg(machine.scratch.folder());
    check.arg("--workload").arg(source("jobs/gpu_check_workload.py")).arg("--only").args(parts);
    Some(output(check.envs(environment.iter().copied())))
}

#[test]
fn a_leak_is_found_under_each_of_pytorchs_other_allocators() {
    let printed = need!(on_stand_ins(&["expandable", "async"], &[])).success();
    assert_eq!(printed.matches("ok    its stack: keep_for_good").count(), 2, "{printed}");
}

#[test]
fn the_out_of_memory_report_is_compared() {
    let printed = need!(on_stand_ins(&["out-of-memory"], &[])).success();
    assert!(printed.contains("ok    asked by: ask_too_much"), "{printed}");
}

#[test]
fn a_figure_that_differs_fails_the_check() {
    let printed = need!(on_stand_ins(&["default"], &[("STANDIN_MISREPORT", "512")]));
    assert_eq!(printed.status.code(), Some(1));
    let failed: Vec<_> = printed.stdout.lines().filter(|line| line.contains("FAIL ")).collect();
    assert!(matches!(failed[..], [line] if line.contains("allocated:")), "{}", printed.stdout);
}

#[test]
fn with_no_gpu_the_check_says_so_and_fails() {
    let scratch = Scratch::new();
    let mut check = Command::new(need!(torch()));
    check.arg(script()).arg("--output").arg(scratch.folder());
    let printed = output(check.env("CUDA_VISIBLE_DEVICES", ""));
    assert_eq!(printed.status.code(), Some(1));
    assert!(printed.stdout.contains("finds no GPU"), "{}", printed.stdout);
}
