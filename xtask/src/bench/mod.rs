//! How much each tracer slows a job down. Rounds are interleaved, so that a machine's drift falls
//! on all tracers alike.

mod jobs;
mod methods;
mod start;
mod table;
mod traced;

use std::{collections::BTreeMap, env, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::ValueEnum;

use crate::shell::{build_memcreep, command, is_root, run, sudo_words};

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Options {
    /// Default: all
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Default: all
    #[arg(long, value_delimiter = ',')]
    tracers: Vec<Tracer>,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long each run is measured; `auto` for 3 times as long, and 12 times with the leak
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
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
    /// One thread that only makes system calls, under `outside` alone
    Syscalls,
}

impl Workload {
    fn is_pytorch(self) -> bool {
        !matches!(self, Self::Malloc | Self::Syscalls)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Tracer {
    Untraced,
    /// Nothing, measured as `auto` and `off` are: the method's own error
    Twin,
    /// memcreep with default options, once its opening credit is spent
    Auto,
    /// memcreep --heap off
    Off,
    /// memcreep --heap always on another process
    Outside,
    /// memcreep --heap always
    Always,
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
            Workload::Mlp => true,
            Workload::MlpLeak => self == Self::Auto,
            Workload::Syscalls => self == Self::Outside,
            Workload::Malloc => !matches!(self, Self::Outside | Self::Memray | Self::MemrayNative),
            Workload::Lstm | Workload::Transformer => self != Self::Outside,
        }
    }

    /// Whether it is compared with a separate untraced run.
    fn is_costly(self) -> bool {
        self >= Self::Always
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
    if tracers.iter().any(|tracer| tracer.is_costly()) && !tracers.contains(&Tracer::Untraced) {
        tracers.insert(0, Tracer::Untraced);
    }
    let memcreep = match &options.binary {
        Some(binary) => std::path::absolute(binary)?,
        None => build_memcreep("release")?,
    };
    let jobs = jobs::Jobs::prepare(&tracers)?;
    if !is_root() {
        let sudo = sudo_words();
        let mut again = command(&sudo[0]);
        again.args(&sudo[1..]).arg(env::current_exe()?).args(env::args_os().skip(1));
        return run(again.arg("--binary").arg(memcreep));
    }
    let length = Duration::from_secs(options.seconds.into());
    let bench = methods::Bench { memcreep, jobs, length };
    let (mut results, mut waits) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for round in 1..=options.rounds {
        if workloads.contains(&Workload::MlpLeak) {
            waits.push(start::waits(&bench.memcreep, &bench.jobs.start(Workload::MlpLeak)?)?);
        }
        for &workload in &workloads {
            for &tracer in tracers.iter().filter(|tracer| tracer.suits(workload)) {
                let trial = bench.measure(workload, tracer)?;
                let (workload_name, tracer_name) = (name(&workload), name(&tracer));
                let slowdown = trial.slowdown.map_or(String::new(), |by| format!(", {by:.3}x"));
                let speed = trial.speed;
                eprintln!("round {round}, {workload_name}, {tracer_name}: {speed:.1}/s{slowdown}");
                results.entry((workload, tracer)).or_default().push(trial);
            }
        }
        // No tracer always runs straight after the same other one.
        tracers.reverse();
    }
    println!("{}\n", table::machine(options.rounds, options.seconds)?);
    print!("{}{}", table::markdown(&results), table::waits(&waits));
    Ok(())
}
