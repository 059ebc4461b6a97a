//! Whether this process may load probes, and what to do if not.

use std::{
    env,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
use rustix::process::getuid;

use super::console;
use crate::capture::requirements::{self, Unmet};

/// May start memcreep again under sudo, and then does not return.
pub fn check() -> Result<()> {
    let mut unmet = requirements::unmet();
    if let [lack @ Unmet::Capability(_)] = &unmet[..] {
        offer_sudo(lack)?;
    }
    match unmet.is_empty() {
        true => Ok(()),
        false => Err(unmet.remove(0).into()),
    }
}

fn offer_sudo(lack: &Unmet) -> Result<()> {
    let is_asked =
        console::is_ours(io::stdin()) && console::is_ours(io::stderr()) && !getuid().is_root();
    let (Some(sudo), Unmet::Capability(lack)) = (find_sudo().filter(|_| is_asked), lack) else {
        return Ok(());
    };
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
