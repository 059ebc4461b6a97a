//! How memcreep's own time and memory grow: `cargo bench -p memcreep --bench scale`, as root.

mod size;
mod week;

use anyhow::Result;

const MEMCREEP: &str = env!("CARGO_BIN_EXE_memcreep");

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [job, stacks, blocks] = &arguments[..]
        && job == "job"
    {
        return size::job(stacks.parse()?, blocks.parse()?);
    }
    let folder = tempfile::tempdir()?;
    week::measure(&folder.path().join("week.mcr"))?;
    for (stacks, blocks) in [(10_000, 500_000), (100_000, 5_000_000)] {
        size::measure(&folder.path().join(format!("{stacks}.mcr")), stacks, blocks)?;
    }
    Ok(())
}

/// The most memory that a process has held, in MB, and the CPU time that it has used, in seconds.
fn usage(pid: u32) -> Result<(u64, f64)> {
    let process = procfs::process::Process::new(pid as i32)?;
    let stat = process.stat()?;
    let seconds = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
    Ok((process.status()?.vmhwm.unwrap_or(0) * 1024 / 1_000_000, seconds))
}

/// The JSON report on a recording, and how many seconds it took.
fn report(recording: &std::path::Path) -> Result<(serde_json::Value, f64)> {
    let began = std::time::Instant::now();
    let output =
        std::process::Command::new(MEMCREEP).args(["report", "--json"]).arg(recording).output()?;
    Ok((serde_json::from_slice(&output.stdout)?, began.elapsed().as_secs_f64()))
}
