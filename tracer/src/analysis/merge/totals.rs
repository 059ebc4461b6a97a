//! The figures that are about the whole job.

use std::collections::BTreeMap;

use super::{Node, distinct, sum, total_rate};
use crate::model::{Balance, Books, Ending, Gauge, Losses, Status, Tracing};

const HISTORY_POINTS: usize = 2000;
const MOST_NOTES: usize = 200;

/// The one that a reader most needs to know of.
pub fn status(nodes: &[Node]) -> Status {
    let weight = |status: &Status| match status {
        Status::Ended(Ending::OutOfMemory) => 4,
        Status::Ended(Ending::Exited(0) | Ending::Unknown) => 0,
        Status::Ended(_) => 3,
        Status::Open => 2,
        Status::Detached => 1,
    };
    nodes.iter().map(|node| node.snapshot.status).max_by_key(weight).unwrap_or_default()
}

/// Infinite with no forecast.
pub fn seconds_left(gauge: Option<&Gauge>) -> f64 {
    gauge.and_then(|gauge| gauge.forecast).map_or(f64::INFINITY, |forecast| forecast.seconds.0)
}

/// It has no limit, since one node's room is no use to another. The job ends with the first node
/// to fill up, so that node's forecast is the job's.
pub fn host(nodes: &[Node], seconds: f64) -> Gauge {
    let gauges = || nodes.iter().map(|node| &node.snapshot.host);
    let most = gauges().map(|gauge| gauge.history.len()).max().unwrap_or(0).min(HISTORY_POINTS);
    let times = (1..=most).map(|point| seconds * point as f64 / most as f64);
    let mut history = Vec::from_iter(times.map(|time| (time, 0_u64)));
    for node in nodes {
        let readings = node.snapshot.host.history.iter();
        let mut readings =
            readings.map(|&(at, bytes)| (node.clock.lead_seconds(at), bytes)).peekable();
        let mut last = 0;
        for (time, total) in &mut history {
            let mut highest = None;
            while let Some((_, bytes)) = readings.next_if(|(at, _)| at <= time) {
                (highest, last) = (highest.max(Some(bytes)), bytes);
            }
            *total = total.saturating_add(highest.unwrap_or(last));
        }
    }
    let bytes = sum(gauges().map(|gauge| gauge.bytes));
    let soonest = gauges().min_by(|a, b| seconds_left(Some(a)).total_cmp(&seconds_left(Some(b))));
    Gauge {
        bytes,
        peak_bytes: history.iter().fold(bytes, |peak, (_, bytes)| peak.max(*bytes)),
        rate: total_rate(gauges().map(|gauge| gauge.rate)),
        limit: None,
        forecast: soonest.and_then(|gauge| gauge.forecast),
        history,
    }
}

/// Recordings on one host see the same cache.
pub fn page_cache(nodes: &[Node]) -> u64 {
    let mut hosts = BTreeMap::<_, u64>::new();
    for node in nodes {
        let bytes = hosts.entry(node.host()).or_default();
        *bytes = node.snapshot.page_cache_bytes.max(*bytes);
    }
    sum(hosts.into_values())
}

pub fn books(nodes: &[Node]) -> Books {
    let epochs = nodes.first().map_or(0, |node| node.clock.epochs.len());
    let mut all = Books { by_epoch: vec![Balance::default(); epochs], ..Books::default() };
    let (mut growth, mut explained) = (0.0, 0.0);
    for node in nodes {
        let books = &node.snapshot.books;
        all.baseline_bytes = all.baseline_bytes.saturating_add(books.baseline_bytes);
        add(&mut all.total, &books.total);
        for (own, change) in books.by_epoch.iter().enumerate() {
            let epoch = node.clock.epochs.partition_point(|nearest| *nearest < Some(own));
            if let Some(total) = all.by_epoch.get_mut(epoch.min(epochs.saturating_sub(1))) {
                add(total, change);
            }
        }
        if let Some(share) = books.explained {
            let weight = books.total.change.max(1) as f64;
            (growth, explained) = (growth + weight, explained + weight * share);
        }
    }
    Books { explained: (growth > 0.0).then(|| explained / growth), ..all }
}

fn add(total: &mut Balance, change: &Balance) {
    macro_rules! add {
        ($($part:ident),*) => {
            Balance { $($part: total.$part.saturating_add(change.$part)),* }
        };
    }
    *total = add!(change, heap, python_objects, mappings, shared, unshared, slack, unexplained);
}

/// The mode and the windows are those of the node whose heap was traced least.
pub fn tracing(nodes: &[Node]) -> Tracing {
    let all = || nodes.iter().map(|node| &node.snapshot.tracing);
    let share = |node: &Node| node.snapshot.tracing.heap_share;
    let Some(least) = nodes.iter().min_by(|a, b| share(a).total_cmp(&share(b))) else {
        return Tracing::default();
    };
    macro_rules! losses {
        ($($count:ident),*) => {
            Losses { $($count: sum(all().map(|tracing| tracing.losses.$count))),* }
        };
    }
    let (own, time) = (&least.snapshot.tracing, |at| least.clock.lead_seconds(at));
    Tracing {
        heap_mode: own.heap_mode,
        heap_share: nodes.iter().map(share).sum::<f64>() / nodes.len() as f64,
        heap_windows: own.heap_windows.iter().map(|&(from, to)| (time(from), time(to))).collect(),
        cost: all().map(|tracing| tracing.cost).fold(0.0, f64::max),
        losses: losses!(
            allocations,
            frees,
            process_events,
            table_full,
            unreadable,
            stacks,
            output,
            coarsened,
            unknown_frees
        ),
        damaged: all().any(|tracing| tracing.damaged),
    }
}

/// What to know about the merging, and then each recording's notes, none of them twice.
pub fn notes(nodes: &[Node], lead: &Node) -> Vec<String> {
    let others = || nodes.iter().filter(|node| !std::ptr::eq(*node, lead));
    let shares_a_host = |node: &&Node| {
        let host = &node.snapshot.trace.host;
        nodes.iter().filter(|other| other.snapshot.trace.host == *host).count() > 1
    };
    let has_epochs = lead.clock.has_the_epochs;
    let concerns: [(Vec<&Node>, String); 4] = [
        (
            others().filter(|node| has_epochs && !node.clock.has_the_epochs).collect(),
            format!("No epoch has the same name as in {}, so it is lined up by the clock.", lead.file),
        ),
        (
            others().filter(|node| !node.clock.overlaps).collect(),
            format!("It was not recorded while {} was, so the sums were never held at once.", lead.file),
        ),
        (
            nodes.iter().filter(shares_a_host).collect(),
            "Another recording is of the same host. A limit that they share will be reached sooner \
             than either forecasts, and a process that both traced is counted twice."
                .to_owned(),
        ),
        (
            nodes.iter().filter(|node| !node.snapshot.is_complete()).collect(),
            "Events were lost, or the file is damaged.".to_owned(),
        ),
    ];
    let mut own = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        for note in distinct(&node.snapshot.notes) {
            own.entry(note.clone()).or_default().push(node);
        }
    }
    let notes = concerns.into_iter().chain(own.into_iter().map(|(note, nodes)| (nodes, note)));
    let say = |(nodes, note): (Vec<&Node>, String)| match nodes[..] {
        [] => None,
        [only] => Some(format!("{}: {note}", only.file)),
        [first, ..] => Some(format!("{} and {} more: {note}", first.file, nodes.len() - 1)),
    };
    notes.filter_map(say).take(MOST_NOTES).collect()
}
