//! `memcreep generate`, for packagers: the man pages and the shell completions.

use std::{fs, path::Path, process::ExitCode};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;

/// Each with where it looks under `share`.
const SHELLS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Fish, "fish/vendor_completions.d"),
    (Shell::Zsh, "zsh/site-functions"),
];

pub fn generate(share: &Path) -> Result<ExitCode> {
    write(share).with_context(|| format!("cannot write under {share:?}"))?;
    Ok(ExitCode::SUCCESS)
}

fn write(share: &Path) -> std::io::Result<()> {
    let folder = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(Cli::command(), folder("man/man1")?)?;
    for (shell, name) in SHELLS {
        clap_complete::generate_to(shell, &mut Cli::command(), "memcreep", folder(name)?)?;
    }
    Ok(())
}
