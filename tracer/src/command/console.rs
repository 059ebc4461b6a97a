//! Printing that survives a closed pipe, which `println!` does not.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    os::fd::AsFd,
};

use anyhow::{Context, Result};
use rustix::{process::getpgrp, termios::tcgetpgrp};

use crate::model::units::printable;

/// One line on standard error.
pub fn say(text: impl Display) {
    let line = format!("memcreep: {}\n", printable(&text.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// One line, unless the error quotes the kernel's verifier.
pub fn complain(error: &anyhow::Error) {
    format!("{error:#}").lines().for_each(say);
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::stdout().lock();
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Whether it is a terminal, and we are not in its background, where using it would stop us.
pub fn is_ours(stream: impl AsFd + IsTerminal) -> bool {
    stream.is_terminal() && !tcgetpgrp(stream).is_ok_and(|foreground| foreground != getpgrp())
}
