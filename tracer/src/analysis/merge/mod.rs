//! Makes one job of many recordings. Each is judged alone, and only the results are added up.
//!
//! One recording leads: the merged snapshot has its epochs and its clock.

mod clock;
mod outliers;
mod profiles;
mod rows;
mod totals;

pub use self::profiles::ProfileSum;

use self::clock::Clock;
use super::{Analysis, Moment, headline::headline};
use crate::model::{
    Epoch, Gpu, GpuFailureReport, GpuUse, Nanos, NodeRow, Outlook, Rate, Snapshot, units::size,
};

/// What is kept of one recording, which is far less than its analysis.
pub struct Node {
    file: String,
    snapshot: Snapshot,
    /// When each epoch began, and its label if it is one of the job's own.
    starts: Vec<(Nanos, Option<String>)>,
    epoch_seconds: f64,
    /// The rank of each PID that has one.
    ranks: outliers::Ranks,
    clock: Clock,
}

impl Node {
    pub fn new(file: String, analysis: &Analysis) -> Self {
        let (job, snapshot) = (&analysis.0, analysis.snapshot());
        let periods = job.periods(snapshot.settled_at);
        let starts =
            job.timeline.epochs.iter().map(|epoch| {
                (epoch.at, epoch.is_the_jobs().then(|| epoch.first_label().to_owned()))
            });
        Self {
            file,
            starts: starts.collect(),
            epoch_seconds: periods.epoch_seconds,
            ranks: outliers::ranks(&snapshot.processes),
            snapshot,
            clock: Clock::default(),
        }
    }

    fn host(&self) -> String {
        self.snapshot.trace.host.clone()
    }

    /// Restates its rates for epochs of another length.
    fn use_epochs_of(&mut self, seconds: f64) {
        let Snapshot { host, rows, processes, gpus, .. } = &mut self.snapshot;
        let mut rates = Vec::from_iter(rows.iter_mut().map(|row| &mut row.rate));
        rates.extend(processes.iter_mut().map(|process| &mut process.rate));
        for gauge in gpus.iter_mut().filter_map(|gpu| gpu.job.as_mut()).chain([host]) {
            if let Some(forecast) = &mut gauge.forecast {
                forecast.epochs = (forecast.seconds.0 / seconds, forecast.seconds.1 / seconds);
            }
            rates.push(&mut gauge.rate);
        }
        rates.into_iter().for_each(|rate| rate.per_epoch = rate.per_second * seconds);
    }

    fn row(&self) -> NodeRow {
        let mut memory = self.snapshot.host.clone();
        memory.history = Vec::new();
        NodeRow {
            file: self.file.clone(),
            host: self.host(),
            ranks: distinct(self.ranks.values().copied()),
            status: self.snapshot.status,
            outlook: self.snapshot.outlook,
            memory,
            has_the_epochs: self.clock.has_the_epochs,
        }
    }
}

pub struct Merged {
    pub snapshot: Snapshot,
    /// The index of the recording whose epochs the snapshot has.
    pub lead: usize,
    clocks: Vec<Clock>,
}

impl Merged {
    /// `None` if there are no nodes. A single node's snapshot stays as it is.
    pub fn new(mut nodes: Vec<Node>) -> Option<Self> {
        let lead = clock::line_up(&mut nodes)?;
        let clocks = nodes.iter().map(|node| node.clock.clone()).collect();
        let snapshot = match nodes.len() {
            1 => nodes.pop()?.snapshot,
            _ => snapshot(&nodes, &nodes[lead]),
        };
        Some(Self { snapshot, lead, clocks })
    }

    /// What a moment of the merged snapshot is in one of the recordings.
    pub fn moment_in(&self, node: usize, moment: Moment) -> Moment {
        let clock = &self.clocks[node];
        match moment {
            _ if self.clocks.len() == 1 => moment,
            Moment::Peak => moment,
            Moment::Epoch(index) if index < clock.ends.len() => Moment::At(clock.ends[index]),
            _ => Moment::At(clock.settled),
        }
    }
}

fn snapshot(nodes: &[Node], lead: &Node) -> Snapshot {
    let snapshots = || nodes.iter().map(|node| &node.snapshot);
    let ends = nodes.iter().map(|node| node.clock.lead_seconds(node.snapshot.seconds));
    let seconds = ends.fold(0.0, f64::max);
    let mut epochs: Vec<Epoch> = lead.snapshot.epochs.clone();
    epochs.last_mut().into_iter().for_each(|last| last.end_seconds = seconds);
    let has = |outlook| snapshots().any(|snapshot| snapshot.outlook == outlook);
    let outlooks = [Outlook::Growing, Outlook::TooEarly];
    let others = snapshots().filter(|snapshot| !std::ptr::eq(*snapshot, &lead.snapshot));
    let processes = [&lead.snapshot].into_iter().chain(others).flat_map(|own| &own.processes);
    let mut snapshot = Snapshot {
        trace: lead.snapshot.trace.clone(),
        seconds,
        status: totals::status(nodes),
        outlook: outlooks.into_iter().find(|outlook| has(*outlook)).unwrap_or(Outlook::Healthy),
        headline: String::new(),
        epochs,
        processes: processes.cloned().collect(),
        host: totals::host(nodes, seconds),
        page_cache_bytes: totals::page_cache(nodes),
        gpus: Vec::new(),
        gpu_use: Vec::new(),
        rows: rows::rows(nodes),
        books: totals::books(nodes),
        gpu_failures: Vec::new(),
        tracing: totals::tracing(nodes),
        notes: totals::notes(nodes, lead),
        settled_at: nodes
            .iter()
            .map(|node| node.clock.lead_time(node.clock.settled))
            .max()
            .unwrap_or(0),
        nodes: nodes.iter().map(Node::row).collect(),
        outliers: outliers::find(nodes),
    };
    nodes.iter().for_each(|node| add_gpus(&mut snapshot, node));
    let left = |gpu: &Gpu| totals::seconds_left(gpu.job.as_ref());
    snapshot.gpus.sort_by(|a, b| left(a).total_cmp(&left(b)));
    snapshot.gpu_failures.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    snapshot.headline = format!("{} {}", headline(&snapshot), whereabouts(&snapshot));
    snapshot
}

/// GPUs are listed, never added up.
fn add_gpus(snapshot: &mut Snapshot, node: &Node) {
    let (own, host) = (&node.snapshot, || Some(node.host()));
    for gpu in &own.gpus {
        let mut gpu = Gpu { host: host(), ..gpu.clone() };
        let history = gpu.job.iter_mut().flat_map(|job| &mut job.history);
        history.for_each(|(seconds, _)| *seconds = node.clock.lead_seconds(*seconds));
        snapshot.gpus.push(gpu);
    }
    snapshot.gpu_use.extend(own.gpu_use.iter().map(|used| GpuUse { host: host(), ..*used }));
    snapshot.gpu_failures.extend(own.gpu_failures.iter().map(|failure| GpuFailureReport {
        host: host(),
        seconds: node.clock.lead_seconds(failure.seconds),
        ..failure.clone()
    }));
}

/// The sentence that says where the headline's figures are from.
fn whereabouts(snapshot: &Snapshot) -> String {
    let count = snapshot.nodes.len();
    let sum = match snapshot.findings().next().map(|row| &row.shares[..]) {
        None => format!("That is over {count} recordings."),
        Some([only]) => format!("That is in 1 of {count} recordings: {}.", only.place()),
        Some(shares) => format!("That is the sum over {} of {count} recordings.", shares.len()),
    };
    let Some(outlier) = snapshot.outliers.first() else { return sum };
    let pace = |rate: Rate| size(rate.per_epoch as u64);
    let usual = if outlier.usual.per_epoch > 0.0 { pace(outlier.usual) } else { "none".into() };
    let (place, rate) = (outlier.place(), pace(outlier.rate));
    let lead = match snapshot.outliers.len() {
        1 => "Unlike the others,".to_owned(),
        count => format!("Of {count} that grow unlike the others,"),
    };
    format!("{sum} {lead} {place} gains {rate} per epoch, where {usual} is usual.")
}

fn distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    std::collections::BTreeSet::from_iter(values).into_iter().collect()
}

fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

fn total_rate(rates: impl IntoIterator<Item = Rate>) -> Rate {
    rates.into_iter().fold(Rate::default(), |total, rate| Rate {
        per_second: total.per_second + rate.per_second,
        per_epoch: total.per_epoch + rate.per_epoch,
    })
}
