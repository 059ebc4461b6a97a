//! Whether this process may load probes, and what to do if not.

use std::{
    env,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result, bail};
use rustix::process::getuid;

use super::{
    args::{Heap, Trace},
    console,
};
use crate::capture::requirements::{self, Unmet};

/// What a trace can see.
#[derive(Clone, Copy)]
pub enum Reach {
    Probes,
    /// Totals from `/proc` and NVML, for want of these capabilities.
    Totals(&'static str),
}

/// May start memcreep again under sudo, and then does not return.
pub fn check(args: &Trace) -> Result<Reach> {
    let unmet = requirements::unmet();
    match &unmet[..] {
        [] => Ok(Reach::Probes),
        [others @ .., Unmet::Capability(lack)] if !others.contains(&Unmet::Proc) => {
            if others.is_empty() {
                offer_sudo(lack)?;
            }
            let needy = [
                ("--heap always", args.heap == Heap::Always),
                ("--epoch-pattern", args.epoch_pattern.is_some()),
                ("--sample-bytes", args.sample_bytes.is_some()),
            ];
            match needy.iter().find(|(_, is_given)| *is_given) {
                Some((option, _)) => bail!("{option} takes probes, and {}", unmet[0]),
                None => Ok(Reach::Totals(lack)),
            }
        }
        [first, ..] => bail!("{first}"),
    }
}

fn offer_sudo(lack: &str) -> Result<()> {
    let can_ask = console::is_ours(io::stdin()) && console::is_ours(io::stderr());
    let Some(sudo) = find_sudo().filter(|_| can_ask && !getuid().is_root()) else { return Ok(()) };
    let _ = write!(io::stderr(), "memcreep: tracing needs {lack}. Go on through sudo? [Y/n] ");
    let mut answer = String::new();
    let is_answered = io::stdin().read_line(&mut answer).is_ok_and(|bytes| bytes > 0);
    if !is_answered || !matches!(answer.trim().to_lowercase().as_str(), "" | "y" | "yes") {
        return Ok(());
    }
    let mut again = Command::new(sudo);
    again.arg("--").arg(env::current_exe()?).args(env::args_os().skip(1));
    Err(again.exec()).context("cannot run sudo")
}

fn find_sudo() -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|folder| folder.join("sudo")).find(|path| path.is_file())
}
