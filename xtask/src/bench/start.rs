//! How long a user waits after attaching to PyTorch.

use std::{
    io::{Read, Write},
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use super::jobs::Job;
use crate::shell::command;

/// The trace ends by itself after this long, which ends the wait too.
const PATIENCE: Duration = Duration::from_secs(30);
/// What is on the screen at first, and once it has a stack with names.
const SIGNS: [&str; 2] = ["q quit", "throughput.py:"];

/// The seconds until each of the signs.
pub fn waits(memcreep: &Path, job: &Job) -> Result<[f64; 2]> {
    let (scratch, (rows, columns)) = (tempfile::tempdir()?, (40_u16, 120_u16));
    let attach = format!(r#""$MEMCREEP" attach {} -d {}"#, job.pid(), PATIENCE.as_secs());
    let mut terminal = command("script");
    terminal.args([
        "-qfc",
        &format!("stty rows {rows} cols {columns}; exec {attach}"),
        "/dev/null",
    ]);
    terminal.current_dir(&scratch).env("MEMCREEP", memcreep).env("TERM", "xterm");
    let start = Instant::now();
    let mut terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut output = terminal.stdout.take().context("no pipe")?;
    let (mut screen, mut bytes) =
        (vt100::Parser::new(rows.try_into()?, columns.try_into()?, 0), [0; 4096]);
    let mut waits = [0.0; 2];
    for (sign, wait) in SIGNS.iter().zip(&mut waits) {
        while !screen.screen().contents().contains(sign) {
            let length = output.read(&mut bytes)?;
            ensure!(length > 0, "no {sign:?} on this screen:\n{}", screen.screen().contents());
            screen.process(&bytes[..length]);
        }
        *wait = start.elapsed().as_secs_f64();
    }
    terminal.stdin.as_mut().context("no pipe")?.write_all(b"q")?;
    output.read_to_end(&mut Vec::new())?;
    terminal.wait()?;
    Ok(waits)
}
