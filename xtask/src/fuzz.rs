//! Runs the tests that mutate their input, with a fresh seed and for a set time.

use std::{
    path::{self, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;

use crate::shell::{cargo, run};

/// A test that takes more memory than this fails.
const MEMORY_BYTES: u64 = 4 << 30;
/// One that goes on for this long after its time is up has hung.
const GRACE_SECONDS: u64 = 300;

#[derive(clap::Args)]
pub struct Options {
    /// For how long to fuzz each reader
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// The first round's seed, to repeat a failure [default: from the clock]
    #[arg(long)]
    seed: Option<u64>,
    /// A folder of more recordings to start from
    #[arg(long, value_name = "FOLDER")]
    corpus: Option<PathBuf>,
}

pub fn fuzz(Options { seconds, seed, corpus }: Options) -> Result<()> {
    let seed = seed.unwrap_or(SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros() as u64);
    eprintln!("fuzzing with --seed {seed}");
    // At worst, the two readers of the library take turns.
    let longest = 2 * seconds + GRACE_SECONDS;
    let runner = format!(r#"["timeout", "{longest}", "prlimit", "--data={MEMORY_BYTES}"]"#);
    let mut cargo = cargo();
    cargo.env("MEMCREEP_FUZZ_SEED", seed.to_string());
    cargo.env("MEMCREEP_FUZZ_SECONDS", seconds.to_string());
    if let Some(corpus) = corpus {
        cargo.env("MEMCREEP_FUZZ_CORPUS", path::absolute(corpus)?);
    }
    cargo.arg("--config").arg(format!("target.'cfg(unix)'.runner={runner}"));
    cargo.args(["test", "--locked", "--workspace", "--no-fail-fast"]);
    run(cargo.args(["fuzzed_", "--", "--show-output"]))
}
