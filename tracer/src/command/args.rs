//! What can be typed. The comments here are the help text.

use std::{ffi::OsString, net::SocketAddr, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use regex::bytes::Regex;

use super::values;
use crate::model::{HeapMode, Memory};

/// Find which line of a running training job is growing, how, and how long the job has left
#[derive(Parser)]
#[command(name = "memcreep", version, max_term_width = 100, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub verb: Verb,
}

const AFTER_HELP: &str = "\
Examples:
  sudo memcreep attach 4242
  sudo memcreep run -o train.mcr -- python train.py
  memcreep export train.mcr --diff 2..9 -o growth.svg

Exit status: 0 done, 1 error, 2 usage, 3 an alarm under --fail-on-growth. `run` passes on the job's.";

#[derive(Subcommand)]
pub enum Verb {
    /// Trace a running job and its children
    Attach(Attach),
    /// Start a job, traced from its first instruction
    Run(Run),
    /// Open recordings on the screen, finished or still growing
    View(Recordings),
    /// Print the verdicts on recordings
    Report(Report),
    /// Write a flame graph, a profile or an HTML report from recordings
    Export(Export),
    /// Begin an epoch now, in a job that is being traced
    Mark(Mark),
    /// Say what will work here, and how to fix what will not
    Doctor(Doctor),
    /// Write the man pages and shell completions under a folder such as /usr/share
    #[command(hide = true)]
    Generate { share: PathBuf },
}

#[derive(Args)]
pub struct Attach {
    /// The job's process
    pub pid: u32,
    #[command(flatten)]
    pub trace: Trace,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub trace: Trace,
    /// The job, with its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Trace {
    /// The recording; %h is the host and %p the job's PID [default: a new name]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Overwrite the recording if it exists
    #[arg(long)]
    pub force: bool,
    /// Stop tracing after this long, as in 90, 1.5m or 2h [default: when the job ends]
    #[arg(short, long, value_name = "TIME", value_parser = values::time)]
    pub duration: Option<Duration>,
    /// Print progress lines and a final report; implied without a terminal
    #[arg(long)]
    pub no_tui: bool,
    /// Begin an epoch at this interval [default: at the job's own "epoch N" lines, else 1m]
    #[arg(long, value_name = "TIME", value_parser = values::time, conflicts_with = "epoch_pattern")]
    pub epoch_every: Option<Duration>,
    /// Begin an epoch when the job prints a line that matches; the first group is its number
    #[arg(long, value_name = "REGEX", value_parser = values::pattern)]
    pub epoch_pattern: Option<Regex>,
    /// When to trace malloc and its kin
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    pub heap: Heap,
    /// The share of the job's time that `--heap auto` may take
    #[arg(long, value_name = "PERCENT", default_value = "3%", value_parser = values::share)]
    pub budget: f64,
    /// Sample a block in every so many bytes; 1 is every block [default: 32KiB]
    #[arg(long, value_name = "SIZE", value_parser = values::sample_size)]
    pub sample_bytes: Option<u32>,
    /// The kernel's buffer for events [default: 32MiB, or 128MiB when sampling under 4KiB]
    #[arg(long, value_name = "SIZE", value_parser = values::buffer_size)]
    pub buffer: Option<u32>,
    /// Trace this process alone, without its children
    #[arg(long)]
    pub no_follow: bool,
    /// Forecast against this much host memory, if no other limit is nearer
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub limit: Option<u64>,
    /// Serve Prometheus metrics and a pprof heap profile; a bare port binds loopback
    #[arg(long, value_name = "ADDRESS", value_parser = values::address)]
    pub listen: Option<SocketAddr>,
}

#[derive(Clone, Copy, Eq, PartialEq, ValueEnum)]
pub enum Heap {
    Auto,
    Always,
    Off,
}

impl From<Heap> for HeapMode {
    fn from(heap: Heap) -> Self {
        match heap {
            Heap::Auto => Self::Auto,
            Heap::Always => Self::Always,
            Heap::Off => Self::Off,
        }
    }
}

#[derive(Args)]
pub struct Recordings {
    /// A recording, or one for each node of a job
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    pub recordings: Recordings,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Exit with status 3 if there is an alarm
    #[arg(long)]
    pub fail_on_growth: bool,
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    pub recordings: Recordings,
    /// What to write [default: by the output's extension, else folded]
    #[arg(long)]
    pub format: Option<Format>,
    /// Where to write it; - is standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    pub output: PathBuf,
    /// Which memory to show
    #[arg(long, default_value = "host")]
    pub memory: MemoryKind,
    /// What was live at the end of this epoch [default: just before the job began to shut down]
    #[arg(long, value_name = "N", group = "moment")]
    pub epoch: Option<u64>,
    /// What grew from the end of epoch A to the end of epoch B
    #[arg(long, value_name = "A..B", group = "moment", value_parser = values::epoch_range)]
    pub diff: Option<(u64, u64)>,
    /// What was live when the job's memory was highest
    #[arg(long, group = "moment")]
    pub peak: bool,
}

#[derive(Clone, Copy, Eq, PartialEq, ValueEnum)]
pub enum Format {
    Folded,
    Svg,
    Pprof,
    Speedscope,
    Html,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum MemoryKind {
    Host,
    Gpu,
    Pinned,
}

impl From<MemoryKind> for Memory {
    fn from(kind: MemoryKind) -> Self {
        match kind {
            MemoryKind::Host => Self::Host,
            MemoryKind::Gpu => Self::Gpu,
            MemoryKind::Pinned => Self::Pinned,
        }
    }
}

#[derive(Args)]
pub struct Mark {
    /// Any process of the job, or the memcreep that traces it
    pub pid: u32,
    /// The epoch's name [default: "epoch N"]
    pub label: Option<String>,
}

#[derive(Args)]
pub struct Doctor {
    /// Also say what can be traced in this process
    pub pid: Option<u32>,
}
