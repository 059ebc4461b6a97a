//! A folder that checks memcreep on a machine with a GPU and PyTorch, and no Rust or network.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};

use crate::shell::{as_root, build_memcreep, command, find_program, root, run, target};

const SCRIPTS: [&str; 3] = ["check.py", "job.py", "workload.py"];
const LARGEST: u64 = 50 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// Take this memcreep, such as the one from `cargo xtask dist`, and build none
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Only make target/gpu-check, to be copied to another machine
    #[arg(long)]
    no_run: bool,
    /// A Python that has PyTorch
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    python: String,
    /// Arguments for check.py, such as `--only default`
    #[arg(last = true)]
    args: Vec<String>,
}

pub fn check(options: &Options) -> Result<()> {
    let binary = match &options.binary {
        Some(binary) => std::path::absolute(binary)?,
        None => build_memcreep("release")?,
    };
    let folder = target().join("gpu-check");
    fs::create_dir_all(&folder)?;
    run(command("strip").arg("-o").arg(folder.join("memcreep")).arg(binary))?;
    let mut bytes = fs::metadata(folder.join("memcreep"))?.len();
    for script in SCRIPTS {
        bytes += fs::copy(root().join("xtask/gpu-check").join(script), folder.join(script))?;
    }
    ensure!(bytes < LARGEST, "the check takes {} MiB, which is too much", bytes >> 20);
    println!("{} takes {} MiB.", folder.display(), bytes.div_ceil(1 << 20));
    if options.no_run {
        println!("Copy it to a machine with a GPU, and there run `sudo python3 check.py`.");
        return Ok(());
    }
    // sudo has a PATH of its own, which would lose a virtual environment.
    let python = find_program(&options.python).unwrap_or_else(|| options.python.clone().into());
    run(as_root(python).arg(folder.join("check.py")).args(&options.args))
        .context("the GPU check failed")
}
