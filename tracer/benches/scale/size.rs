//! A real job that keeps very many blocks under very many stacks, with every block sampled.

use std::{
    hint::black_box,
    io::{BufRead, BufReader, Write, stdin},
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use crate::{MEMCREEP, report, usage};

/// Each bit of `path` picks one of two calls, so each path is a stack of its own.
#[inline(never)]
fn descend(path: u32, bits: u32) -> u32 {
    match (bits, path & 1) {
        (0, _) => u32::from(*black_box(Box::leak(Box::new(1_u8)))),
        (_, 0) => black_box(descend(path >> 1, bits - 1)) + 1,
        _ => black_box(turn(path, bits)) + 2,
    }
}

#[inline(never)]
fn turn(path: u32, bits: u32) -> u32 {
    black_box(descend(path >> 1, bits - 1)) + 3
}

pub fn job(stacks: u32, blocks: u32) -> Result<()> {
    stdin().read_line(&mut String::new())?;
    for block in 0..blocks {
        black_box(descend(block % stacks, black_box(17)));
    }
    println!("done");
    stdin().read_line(&mut String::new())?;
    Ok(())
}

pub fn measure(recording: &Path, stacks: u32, blocks: u32) -> Result<()> {
    let mut job = Command::new(std::env::current_exe()?);
    job.args(["job", &stacks.to_string(), &blocks.to_string()]);
    let mut job = job.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (pid, every_block) = (job.id().to_string(), ["--heap", "always", "--sample-bytes", "1"]);
    let mut tracer = Command::new(MEMCREEP);
    tracer.args(["attach", &pid, "--no-tui", "-o"]).arg(recording).args(every_block);
    let mut tracer = tracer.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mark =
        || Command::new(MEMCREEP).args(["mark", &pid]).output().map(|mark| mark.status.success());
    while !mark()? && tracer.try_wait()?.is_none() {
        sleep(Duration::from_millis(100));
    }
    let mut input = job.stdin.take().context("no pipe")?;
    input.write_all(b"go\n")?;
    BufReader::new(job.stdout.take().context("no pipe")?).read_line(&mut String::new())?;
    mark()?;
    sleep(Duration::from_secs(3));
    let (megabytes, cpu) = usage(tracer.id())?;
    kill_process(Pid::from_child(&tracer), Signal::INT)?;
    tracer.wait()?;
    drop(input);
    job.wait()?;
    let (report, seconds) = report(recording)?;
    let lines =
        ["findings", "sites"].into_iter().filter_map(|list| report[list].as_array()).flatten();
    let seen: u64 = lines.filter_map(|line| line["live_blocks"].as_u64()).sum();
    let lost = &report["tracing"]["lost_events"];
    println!(
        "{blocks} blocks under {stacks} stacks: {cpu:.1} s of CPU, {megabytes} MB, report in \
         {seconds:.1} s; {seen} blocks seen, {lost} events lost"
    );
    Ok(())
}
