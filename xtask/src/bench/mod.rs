//! How much each tracer slows a job down. Rounds are interleaved, and each run is compared with the
//! untraced run of its own round, so that a machine's drift falls on all tracers alike.

mod table;
mod trial;

use std::{collections::BTreeMap, env, path::PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use crate::shell::{build_memcreep, command, is_root, run, sudo_words};

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Options {
    /// Default: all
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Default: all. The untraced job always runs
    #[arg(long, value_delimiter = ',')]
    tracers: Vec<Tracer>,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long each run is measured
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Measure this memcreep, instead of a new release build
    #[arg(long)]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Workload {
    Mlp,
    /// mlp with a leak of 3000 bytes a step, under `auto` alone
    MlpLeak,
    Lstm,
    Transformer,
    /// Four threads that only call malloc and free
    Malloc,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Tracer {
    Untraced,
    /// memcreep with default options, once its opening credit is spent
    Auto,
    /// memcreep --heap always
    Always,
    /// memcreep --heap off
    Off,
    /// memcreep --heap always on another process
    Outside,
    Memray,
    /// memray --native
    MemrayNative,
    Heaptrack,
    /// bcc's memleak
    Bcc,
}

impl Tracer {
    fn suits(self, workload: Workload) -> bool {
        match workload {
            Workload::MlpLeak => matches!(self, Self::Untraced | Self::Auto),
            Workload::Malloc => !matches!(self, Self::Memray | Self::MemrayNative),
            _ => true,
        }
    }
}

fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn chosen<T: ValueEnum + PartialEq>(wanted: &[T]) -> Vec<T> {
    let all = T::value_variants().iter().cloned();
    all.filter(|value| wanted.is_empty() || wanted.contains(value)).collect()
}

pub fn bench(options: &Options) -> Result<()> {
    let workloads = chosen(&options.workloads);
    let mut tracers = chosen(&options.tracers);
    tracers.retain(|tracer| *tracer != Tracer::Untraced);
    tracers.insert(0, Tracer::Untraced);
    let memcreep = match &options.binary {
        Some(binary) => std::path::absolute(binary)?,
        None => build_memcreep("release")?,
    };
    let bench = trial::Bench::prepare(memcreep.clone(), &tracers, options.seconds)?;
    if !is_root() {
        let sudo = sudo_words();
        let mut again = command(&sudo[0]);
        again.args(&sudo[1..]).arg(env::current_exe()?).args(env::args_os().skip(1));
        return run(again.arg("--binary").arg(memcreep));
    }
    let mut results = BTreeMap::<_, Vec<_>>::new();
    for round in 1..=options.rounds {
        for &workload in &workloads {
            for &tracer in tracers.iter().filter(|tracer| tracer.suits(workload)) {
                let trial = bench.measure(workload, tracer)?;
                let (workload_name, tracer_name) = (name(&workload), name(&tracer));
                eprintln!("round {round}, {workload_name}, {tracer_name}: {:.1}/s", trial.speed);
                results.entry((workload, tracer)).or_default().push(trial);
            }
        }
        // No tracer always runs straight after the same other one.
        tracers.reverse();
    }
    println!("{}\n", table::machine(options.rounds, options.seconds)?);
    print!("{}", table::markdown(&results));
    Ok(())
}
