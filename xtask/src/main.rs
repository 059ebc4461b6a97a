//! Developer tasks: `cargo xtask --help`.

mod ebpf;
mod shell;
mod tools;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Compile the probes into tracer-ebpf/prebuilt
    BuildEbpf {
        /// Change nothing, and fail if the committed object differs from a fresh build
        #[arg(long)]
        check: bool,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::BuildEbpf { check } => ebpf::build(check),
    }
}
