//! Running other programs.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub fn root() -> PathBuf {
    // A target folder can outlive its checkout, so what cargo says now comes first.
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&xtask).parent().unwrap_or(Path::new(".")).to_owned()
}

/// Where cargo puts what it builds.
pub fn target() -> PathBuf {
    env::var_os("CARGO_TARGET_DIR").map_or_else(|| root().join("target"), |path| root().join(path))
}

/// A command that runs in the root of the checkout.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    command
}

pub fn cargo() -> Command {
    command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// What to put before a command so that it runs as if root had started it in this environment.
pub fn sudo_words() -> Vec<String> {
    let sudo = "sudo --preserve-env env -u SUDO_UID -u SUDO_GID -u SUDO_USER";
    let kept =
        ["PATH", "HOME"].map(|name| format!("{name}={}", env::var(name).unwrap_or_default()));
    sudo.split(' ').map(str::to_owned).chain(kept).collect()
}

/// Builds the program with the profile `dev` or `release`.
pub fn build_memcreep(profile: &str) -> Result<PathBuf> {
    run(cargo().args(["build", "--locked", "--package", "memcreep", "--profile", profile]))?;
    Ok(target().join(if profile == "dev" { "debug" } else { profile }).join("memcreep"))
}

/// A command that runs as root, through sudo if need be.
pub fn as_root(program: impl AsRef<OsStr>) -> Command {
    if is_root() {
        return command(program);
    }
    let mut sudo = command("sudo");
    sudo.arg(program);
    sudo
}

pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed with {status}");
    Ok(())
}

/// What the command prints, trimmed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed with {}: {errors}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    env::split_paths(&path).map(|folder| folder.join(name)).find(|program| program.is_file())
}
