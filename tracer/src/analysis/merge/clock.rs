//! Lines recordings up: by the job's own epochs where they share any, and else by the time of day.

use rustc_hash::FxHashMap;

use super::Node;
use crate::model::{Nanos, SECOND, seconds};

/// How one recording's time runs beside the lead's.
#[derive(Clone, Default)]
pub struct Clock {
    /// Moments that are the same, as [the lead's time, its own], both rising. Never empty.
    knots: Vec<[i128; 2]>,
    pub has_the_epochs: bool,
    /// Whether it was recorded while the lead was.
    pub overlaps: bool,
    pub settled: Nanos,
    /// When each of the lead's epochs ends, in its own time.
    pub ends: Vec<Nanos>,
    /// For each of the lead's epochs, its own that ends nearest. `None` before it began.
    pub epochs: Vec<Option<usize>>,
}

/// Sets every node's clock, and returns the lead: the node that saw most of the job's epochs.
pub fn line_up(nodes: &mut [Node]) -> Option<usize> {
    let seen = |node: &Node| {
        (node.starts.iter().filter(|(_, label)| label.is_some()).count(), node.starts.len())
    };
    let lead = (0..nodes.len()).rev().max_by_key(|&index| seen(&nodes[index]))?;
    let clocks = Vec::from_iter(nodes.iter().map(|node| Clock::new(&nodes[lead], node)));
    let epoch_seconds = nodes[lead].epoch_seconds;
    for (index, (node, clock)) in nodes.iter_mut().zip(clocks).enumerate() {
        if index != lead && !clock.has_the_epochs {
            node.use_epochs_of(epoch_seconds);
        }
        node.clock = clock;
    }
    Some(lead)
}

impl Clock {
    fn new(lead: &Node, node: &Node) -> Self {
        let started = |node: &Node| i128::from(node.snapshot.trace.started_unix_seconds);
        let late = started(node) - started(lead);
        let overlaps = (-node.snapshot.seconds..=lead.snapshot.seconds).contains(&(late as f64));
        let mut knots = shared_starts(lead, node);
        let has_the_epochs = !knots.is_empty();
        if !has_the_epochs {
            knots.push([if overlaps { late * i128::from(SECOND) } else { 0 }, 0]);
        }
        let settled = node.snapshot.settled_at;
        let mut clock = Self { knots, has_the_epochs, overlaps, settled, ..Self::default() };
        let ends = lead.starts.iter().skip(1).map(|(at, _)| clock.convert((*at).into(), 0));
        let ends = ends.map(|at| at.clamp(0, settled.into()) as Nanos);
        clock.ends = ends.chain(lead.starts.last().map(|_| settled)).collect();

        let own = node.starts.iter().skip(1).map(|(at, _)| settled.min(*at));
        let own = Vec::from_iter(own.chain(node.starts.last().map(|_| settled)));
        let nearest = |&end: &Nanos| {
            let next = own.partition_point(|at| *at < end);
            let near = (next.saturating_sub(1)..own.len()).take(2).filter(|_| end > 0);
            near.min_by_key(|&index| own[index].abs_diff(end))
        };
        clock.epochs = clock.ends.iter().map(nearest).collect();
        clock
    }

    /// One of its own times on the lead's clock.
    pub fn lead_time(&self, own: Nanos) -> Nanos {
        self.convert(own.into(), 1).clamp(0, Nanos::MAX.into()) as Nanos
    }

    pub fn lead_seconds(&self, own: f64) -> f64 {
        seconds(self.lead_time((own * SECOND as f64) as Nanos))
    }

    /// Between two knots time is stretched evenly, and beyond them it is only shifted.
    fn convert(&self, at: i128, from: usize) -> i128 {
        let to = 1 - from;
        let next = self.knots.partition_point(|knot| knot[from] <= at);
        let near = self.knots[next.saturating_sub(1)];
        let since = at - near[from];
        match self.knots.get(next).filter(|_| next > 0) {
            Some(far) => near[to] + since * (far[to] - near[to]) / (far[from] - near[from]),
            None => near[to] + since,
        }
    }
}

/// The starts of the epochs that both call by the same name. A name that recurs could be any.
fn shared_starts(lead: &Node, node: &Node) -> Vec<[i128; 2]> {
    let (theirs, ours) = (starts_by_name(lead), starts_by_name(node));
    let both = |name| Some([(*theirs.get(name)?)?, (*ours.get(name)?)?].map(i128::from));
    let names = lead.starts.iter().filter_map(|(_, name)| name.as_deref());
    let mut knots: Vec<[i128; 2]> = names.filter_map(both).collect();
    knots.dedup_by(|later, kept| later[1] <= kept[1]);
    knots
}

fn starts_by_name(node: &Node) -> FxHashMap<&str, Option<Nanos>> {
    let mut starts = FxHashMap::default();
    for (at, name) in &node.starts {
        if let Some(name) = name {
            starts.entry(name.as_str()).and_modify(|start| *start = None).or_insert(Some(*at));
        }
    }
    starts
}
