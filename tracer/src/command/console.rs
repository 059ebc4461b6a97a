//! Printing that survives a closed pipe, which `println!` does not.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    os::fd::AsFd,
    time::Duration,
};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use rustix::{
    process::getpgrp,
    termios::{tcgetpgrp, tcgetwinsize},
};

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

/// How wide a report on `stream` may be.
pub fn columns(stream: impl AsFd) -> usize {
    let columns = tcgetwinsize(stream).map_or(0, |size| size.ws_col);
    if columns == 0 { usize::MAX } else { columns.into() }
}

/// Shows on a terminal that work is under way, and how much of `length` is done if there is one.
/// It disappears when it is dropped.
pub fn progress(what: &'static str, length: Option<u64>) -> ProgressBar {
    let look = if length.is_some() { "{msg} {wide_bar} {percent}%" } else { "{msg} {spinner}" };
    let style = ProgressStyle::with_template(look).unwrap_or_else(|_| ProgressStyle::default_bar());
    let is_shown = is_ours(io::stderr());
    let target = if is_shown { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
    let bar = ProgressBar::with_draw_target(length, target).with_style(style).with_message(what);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar.with_finish(ProgressFinish::AndClear)
}

/// Whether it is a terminal, and we are not in its background, where using it would stop us.
pub fn is_ours(stream: impl AsFd + IsTerminal) -> bool {
    stream.is_terminal() && !tcgetpgrp(stream).is_ok_and(|foreground| foreground != getpgrp())
}
