//! The formatters and linters, for Rust, the probes and Python.

use anyhow::{Result, ensure};

use crate::{
    ebpf,
    shell::{cargo, command, run},
    tools,
};

/// Runs every check, even after one has failed.
pub fn lint() -> Result<()> {
    let ruff = tools::venv(&["ruff==0.17.8"])?.join("ruff");
    let deny = ["--", "-D", "warnings"];
    let results = [
        run(cargo().args(["fmt", "--all", "--check"])),
        run(command(&ruff).args(["format", "--check"])),
        run(command(&ruff).arg("check")),
        run(cargo().args(["clippy", "--locked", "--workspace", "--all-targets"]).args(deny)),
        ebpf::probes_cargo("clippy").and_then(|mut clippy| run(clippy.args(deny))),
    ];
    let errors = results.into_iter().filter_map(Result::err);
    let errors: Vec<_> = errors.map(|error| format!("{error:#}")).collect();
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    Ok(())
}
