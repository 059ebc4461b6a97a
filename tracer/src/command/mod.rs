//! The command line: one file for each verb, and the wiring that they share.
//!
//! ```text
//! capture -> recorder -> analyst -> screen, progress lines, listener
//! recording -> replay ------^
//! ```

mod analyst;
mod args;
mod attach;
mod console;
mod doctor;
mod export;
mod files;
mod generate;
mod job;
mod listen;
mod mark;
mod merged;
mod privilege;
mod recorder;
mod replay;
mod report;
mod run;
mod screen;
mod session;
mod signals;
mod user;
mod values;
mod view;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, error::ErrorKind};

use self::args::{Cli, Verb};

const USAGE: u8 = 2;

pub fn main() -> ExitCode {
    match Cli::try_parse() {
        Ok(cli) => dispatch(cli.verb).unwrap_or_else(|error| {
            console::complain(&error);
            ExitCode::FAILURE
        }),
        Err(error) if error.kind() == ErrorKind::ValueValidation => {
            let text = error.to_string();
            console::say(text.lines().next().unwrap_or_default().trim_start_matches("error: "));
            ExitCode::from(USAGE)
        }
        Err(error) => error.exit(),
    }
}

fn dispatch(verb: Verb) -> Result<ExitCode> {
    match verb {
        Verb::Attach(args) => block_on(attach::attach(args)),
        Verb::Run(args) => block_on(run::run(args)),
        Verb::View(args) => block_on(view::view(args)),
        Verb::Report(args) => report::report(&args),
        Verb::Export(args) => export::export(&args),
        Verb::Mark(args) => mark::mark(&args),
        Verb::Doctor(args) => doctor::doctor(&args),
        Verb::Generate { share } => generate::generate(&share),
    }
}

fn block_on(verb: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = runtime.block_on(verb);
    runtime.shutdown_background();
    status
}
