//! A first look: the TUI on a small job that leaks.

use std::process::Stdio;

use anyhow::Result;

use crate::{
    background::Background,
    shell::{as_root, build_memcreep, command, run, target},
    tools,
};

pub fn demo() -> Result<()> {
    tools::apt(&["python3"])?;
    let memcreep = build_memcreep("dev")?;
    let recording = target().join("demo.mcr");
    let mut python = command("/usr/bin/python3");
    let mut job = Background::spawn(python.arg("tests/workloads/demo.py").stderr(Stdio::null()))?;
    job.expect(|line| line.starts_with("epoch").then_some(()))?;
    let mut attach = as_root(&memcreep);
    attach.args(["attach", &job.pid().to_string(), "--epoch-pattern", r"^epoch (\d+)"]);
    run(attach.args(["--force", "-o"]).arg(&recording))?;
    println!("To look again: {} view {}", memcreep.display(), recording.display());
    Ok(())
}
