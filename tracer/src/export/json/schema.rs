//! The shape of the report. Fields may be added; any other change needs a new [`VERSION`].

use serde::Serialize;

use crate::model::{Confidence, HeapMode, Kind, Language, LimitSource, Memory};

pub const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report<'a> {
    pub schema: u32,
    pub complete: bool,
    pub headline: &'a str,
    /// `too-early`, `healthy` or `growing`.
    pub outlook: &'static str,
    /// `open`, `detached` or `ended`.
    pub status: &'static str,
    pub ending: Option<Ending>,
    pub seconds: f64,
    pub settled_seconds: f64,
    pub trace: Trace<'a>,
    pub epochs: Vec<Epoch<'a>>,
    pub processes: Vec<Process<'a>>,
    pub findings: Vec<Site<'a>>,
    pub sites: Vec<Site<'a>>,
    pub host: Gauge,
    pub page_cache_bytes: u64,
    pub books: Books,
    pub gpus: Vec<Gpu<'a>>,
    pub gpu_use: Vec<GpuUse<'a>>,
    pub gpu_failures: Vec<GpuFailure<'a>>,
    pub tracing: Tracing,
    pub notes: &'a [String],
    pub nodes: Vec<Node<'a>>,
    pub outliers: Vec<Outlier<'a>>,
}

#[derive(Serialize)]
pub struct Node<'a> {
    pub file: &'a str,
    pub host: &'a str,
    pub ranks: &'a [u32],
    pub outlook: &'static str,
    pub status: &'static str,
    pub ending: Option<Ending>,
    /// `epochs` or `clock`.
    pub lined_up_by: &'static str,
    #[serde(flatten)]
    pub memory: Gauge,
}

#[derive(Serialize)]
pub struct Outlier<'a> {
    pub host: &'a str,
    pub rank: Option<u32>,
    pub memory: Memory,
    #[serde(flatten)]
    pub rate: Rate,
    pub median_bytes_per_epoch: i64,
    pub fastest_line: &'a str,
}

#[derive(Serialize)]
pub struct Share<'a> {
    pub host: &'a str,
    pub pids: &'a [u32],
    pub ranks: &'a [u32],
    pub live_bytes: u64,
    #[serde(flatten)]
    pub rate: Rate,
}

#[derive(Serialize)]
pub struct Ending {
    /// `exited`, `signalled`, `out-of-memory`, `exec` or `unknown`.
    pub kind: &'static str,
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

#[derive(Serialize)]
pub struct Trace<'a> {
    pub host: &'a str,
    pub version: &'a str,
    pub started_unix_seconds: Option<u64>,
    pub sample_bytes: Option<u64>,
    pub from_start: bool,
}

#[derive(Serialize)]
pub struct Epoch<'a> {
    pub label: &'a str,
    pub start_seconds: f64,
    pub end_seconds: f64,
}

#[derive(Serialize)]
pub struct Process<'a> {
    pub host: &'a str,
    pub pid: u32,
    pub parent: u32,
    pub command: &'a str,
    pub rank: Option<u32>,
    pub ending: Option<Ending>,
    pub bytes: u64,
    #[serde(flatten)]
    pub rate: Rate,
    pub heap_share: f64,
    pub cost_share: f64,
}

#[derive(Serialize)]
pub struct Rate {
    pub bytes_per_epoch: i64,
    pub bytes_per_second: f64,
}

#[derive(Serialize)]
pub struct Site<'a> {
    pub kind: Option<Kind>,
    pub alarm: bool,
    pub confidence: Option<Confidence>,
    pub evidence: Option<&'a str>,
    pub advice: Option<&'a str>,
    pub memory: Memory,
    pub device: Option<u8>,
    pub measured: &'a str,
    pub pids: &'a [u32],
    pub by_node: Vec<Share<'a>>,
    pub live_bytes: u64,
    pub live_blocks: u64,
    #[serde(flatten)]
    pub rate: Rate,
    pub live_bytes_by_epoch: &'a [u64],
    pub live_blocks_by_epoch: &'a [u64],
    pub floor_bytes: &'a [u64],
    #[serde(flatten)]
    pub blame: Blame<'a>,
}

#[derive(Serialize)]
pub struct Blame<'a> {
    pub blamed_frame: Option<Frame<'a>>,
    pub blamed_index: Option<usize>,
    pub stack: Vec<Frame<'a>>,
}

#[derive(Serialize)]
pub struct Frame<'a> {
    pub function: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub language: Language,
    pub module: Option<&'a str>,
    /// `user`, `library`, `runtime` or `marker`.
    pub origin: &'static str,
    pub source: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Gauge {
    pub bytes: u64,
    pub peak_bytes: u64,
    #[serde(flatten)]
    pub rate: Rate,
    pub limit_bytes: Option<u64>,
    pub limit_source: Option<LimitSource>,
    pub forecast: Option<Forecast>,
    pub history: Vec<Reading>,
}

#[derive(Serialize)]
pub struct Forecast {
    pub soonest_seconds: f64,
    pub latest_seconds: f64,
    pub soonest_epochs: f64,
    pub latest_epochs: f64,
}

#[derive(Serialize)]
pub struct Reading {
    pub seconds: f64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct Books {
    pub baseline_bytes: u64,
    pub explained_share: Option<f64>,
    pub total: Balance,
    pub by_epoch: Vec<Balance>,
}

#[derive(Serialize)]
pub struct Balance {
    pub change_bytes: i64,
    pub heap_bytes: i64,
    pub python_objects_bytes: i64,
    pub mappings_bytes: i64,
    pub shared_bytes: i64,
    pub unshared_bytes: i64,
    pub slack_bytes: i64,
    pub unexplained_bytes: i64,
}

#[derive(Serialize)]
pub struct Gpu<'a> {
    pub host: &'a str,
    pub index: u32,
    pub uuid: &'a str,
    pub name: &'a str,
    pub job: Option<Gauge>,
    pub used_bytes: Option<u64>,
    pub capacity_bytes: Option<u64>,
}

#[derive(Serialize)]
pub struct GpuUse<'a> {
    pub host: &'a str,
    pub pid: u32,
    pub device: Option<u8>,
    pub nvml_bytes: Option<u64>,
    pub driver_bytes: u64,
    pub context_and_earlier_bytes: Option<u64>,
    pub reserved_bytes: Option<u64>,
    pub allocated_bytes: Option<u64>,
}

#[derive(Serialize)]
pub struct GpuFailure<'a> {
    pub host: &'a str,
    pub seconds: f64,
    pub pid: u32,
    pub device: Option<u8>,
    pub requested_bytes: u64,
    pub allocated_bytes: Option<u64>,
    pub reserved_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
    pub asked_by: Holder<'a>,
    pub holders: Vec<Holder<'a>>,
}

#[derive(Serialize)]
pub struct Holder<'a> {
    pub bytes: u64,
    #[serde(flatten)]
    pub blame: Blame<'a>,
}

#[derive(Serialize)]
pub struct Tracing {
    pub heap_mode: HeapMode,
    pub heap_share: f64,
    pub heap_windows: Vec<Window>,
    pub cost_share: f64,
    pub damaged: bool,
    pub lost_events: u64,
    pub losses: Losses,
}

#[derive(Serialize)]
pub struct Window {
    pub start_seconds: f64,
    pub end_seconds: f64,
}

#[derive(Serialize)]
pub struct Losses {
    pub allocations: u64,
    pub frees: u64,
    pub process_events: u64,
    pub table_full: u64,
    pub unreadable: u64,
    pub stacks: u64,
    pub output: u64,
    pub coarsened: u64,
    pub unknown_frees: u64,
}
