//! Fetches what the tests need, and runs them as root.

use std::{env, path::Path, process::Command};

use anyhow::Result;

use crate::{
    shell::{cargo, is_root, run, sudo_words},
    tools,
};

const APT: &[&str] = &[
    "binutils",
    "chromium",
    "g++",
    "gcc",
    "golang-go",
    "iproute2",
    "libcap2-bin",
    "libjemalloc2",
    "libmimalloc-dev",
    "libtcmalloc-minimal4",
    "nodejs",
    "musl-tools",
    "python3",
    "sudo",
];

/// Folders, each with packages that would start a service if they were installed.
const SERVERS: &[(&str, &[&str])] =
    &[("prometheus", &["prometheus"]), ("slurm", &["slurmctld", "slurmd", "slurm-client"])];

pub const PYPI: &[&str] = &["jsonschema", "numpy", "torch==2.16.0", "tqdm"];

/// Environments, each with its packages. Tests find their programs by name.
const CONDA: &[(&str, &[&str])] = &[
    ("python-3.14", &["python=3.14", "libstdcxx"]),
    ("python-3.14t", &["python=3.14", "python-freethreading"]),
    ("cuda-compat", &["cuda-compat-impl"]),
];

/// Older releases of Python 3, which conda-forge supplies unless pyenv has them.
const PYTHONS: [u8; 6] = [8, 9, 10, 11, 12, 13];

pub fn test(args: &[String]) -> Result<()> {
    fetch()?;
    run(cargo_test()?.args(["--workspace", "--no-fail-fast"]).args(args))
}

/// `cargo test`, which builds as this user and runs as root.
pub fn cargo_test() -> Result<Command> {
    let mut cargo = cargo();
    cargo.env("MEMCREEP_TEST_TOOLS", tools::folder()?).env("PYTHONDONTWRITEBYTECODE", "1");
    if !is_root() {
        let runner = serde_json::to_string(&sudo_words())?;
        cargo.arg("--config").arg(format!("target.'cfg(unix)'.runner={runner}"));
    }
    cargo.args(["test", "--locked"]);
    Ok(cargo)
}

pub fn fetch() -> Result<()> {
    tools::apt(APT)?;
    for (name, packages) in SERVERS {
        tools::unpacked(name, packages)?;
    }
    tools::venv(PYPI)?;
    if let Err(error) = tools::conda_installer() {
        eprintln!("some tests will be skipped: {error}");
        return Ok(());
    }
    for (name, packages) in CONDA {
        tools::conda(name, packages)?;
    }
    for minor in PYTHONS.into_iter().filter(|minor| !pyenv_has(*minor)) {
        tools::conda(&format!("python-3.{minor}"), &[&format!("python=3.{minor}")])?;
    }
    Ok(())
}

fn pyenv_has(minor: u8) -> bool {
    let default = || env::home_dir().unwrap_or_default().join(".pyenv").into();
    let pyenv = env::var_os("PYENV_ROOT").unwrap_or_else(default);
    let builds = tools::entries(&Path::new(&pyenv).join("versions"), &format!("3.{minor}."));
    builds.iter().any(|build| !build.to_string_lossy().ends_with('t'))
}
