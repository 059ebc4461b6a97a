//! Developer tasks: `cargo xtask --help`.

mod background;
mod bench;
mod demo;
mod dist;
mod ebpf;
mod fuzz;
mod gpu_check;
mod lint;
mod shell;
mod test;
mod tools;
mod vm;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Build memcreep, start a small job that leaks, and open the TUI on it
    Demo,
    /// Fetch what the tests need, and run them as root
    Test {
        /// Arguments for `cargo test`, such as `--test e2e NAME`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Feed mutated input to the recording, ELF and CPython readers
    Fuzz(fuzz::Options),
    /// Check formatting and run clippy and ruff, with warnings denied
    Lint,
    /// Compile the probes into tracer-ebpf/prebuilt
    BuildEbpf {
        /// Change nothing, and fail if the committed object differs from a fresh build
        #[arg(long)]
        check: bool,
    },
    /// Run the core end-to-end tests on Debian's kernels under QEMU
    VmTest(vm::Options),
    /// Measure how much memcreep and other tracers slow a job down
    Bench(bench::Options),
    /// Compare memcreep with PyTorch and NVML on a real GPU
    GpuCheck(gpu_check::Options),
    /// Build the tarball and the wheel into target/dist
    Dist {
        /// Also install every kind of package outside the checkout, and find a leak with each
        #[arg(long)]
        check: bool,
    },
}

fn main() -> ExitCode {
    let result = run(Task::parse()).inspect_err(|error| eprintln!("error: {error:#}"));
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo => demo::demo(),
        Task::Test { args } => test::test(&args),
        Task::Fuzz(options) => fuzz::fuzz(options),
        Task::Lint => lint::lint(),
        Task::BuildEbpf { check } => ebpf::build(check),
        Task::VmTest(options) => vm::test(&options),
        Task::Bench(options) => bench::bench(&options),
        Task::GpuCheck(options) => gpu_check::check(&options),
        Task::Dist { check } => dist::dist(check),
    }
}
