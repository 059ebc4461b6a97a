//! A program that runs beside a task.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::process::{self, Pid, Signal};

const TIMEOUT: Duration = Duration::from_secs(900);

/// It is killed, with its children, when this is dropped. If the task itself is killed, the program
/// is too.
pub struct Background {
    child: Child,
    name: String,
    lines: Receiver<String>,
}

impl Background {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let name = format!("{command:?}");
        let die_with_parent = || Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?);
        // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(die_with_parent) };
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let stdout = BufReader::new(child.stdout.take().context("no pipe")?);
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = stdout.split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Ok(Self { child, name, lines })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Reads lines of its output until `wanted` makes something of one.
    pub fn expect<T>(&mut self, mut wanted: impl FnMut(&str) -> Option<T>) -> Result<T> {
        let start = Instant::now();
        loop {
            let line = self.lines.recv_timeout(TIMEOUT.saturating_sub(start.elapsed()));
            let line = line.with_context(|| format!("{} ended or hung", self.name))?;
            if let Some(value) = wanted(line.trim_end()) {
                return Ok(value);
            }
        }
    }

    pub fn send_line(&mut self) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_mut().context("no pipe")?)?)
    }

    /// Sends Ctrl-C's signal, and waits for the program to close its output.
    pub fn interrupt(self) -> Result<()> {
        process::kill_process(Pid::from_child(&self.child), Signal::INT)?;
        while self.lines.recv_timeout(TIMEOUT).is_ok() {}
        Ok(())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        process::kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
        self.child.wait().ok();
    }
}
