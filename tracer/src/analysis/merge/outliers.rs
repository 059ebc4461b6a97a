//! Ranks that grow unlike the others.

use std::collections::BTreeMap;

use super::{Node, distinct, total_rate};
use crate::analysis::{lines::Line, trend::median};
use crate::model::{Memory, Outlier, Outlook, ProcessRow, Rate, Row};

/// How many times the median rate it takes to stand out.
const UNLIKE: f64 = 3.0;

/// By PID.
pub type Ranks = BTreeMap<u32, u32>;

/// A launcher has no rank: under Slurm, `torchrun` carries its node's number as if it were one.
pub fn ranks(processes: &[ProcessRow]) -> Ranks {
    let mut ranks: Ranks = processes.iter().filter_map(|p| Some((p.pid, p.rank?))).collect();
    let mut parents = BTreeMap::from_iter(processes.iter().map(|p| (p.pid, p.parent)));
    let differs = |p: &&ProcessRow| p.rank.zip(ranks.get(&p.parent)).is_some_and(|(a, b)| a != *b);
    let mut launchers = Vec::from_iter(processes.iter().filter(differs).map(|p| p.parent));
    while let Some(pid) = launchers.pop() {
        ranks.remove(&pid);
        launchers.extend(parents.remove(&pid));
    }
    ranks
}

/// A rank with its workers, or all of a node that has no ranks.
struct Unit<'a> {
    node: &'a Node,
    rank: Option<u32>,
}

impl Unit<'_> {
    fn has(&self, pid: &u32) -> bool {
        self.node.ranks.get(pid).copied() == self.rank
    }

    fn rows(&self, memory: Memory) -> impl Iterator<Item = &Row> {
        let is_ours = |row: &Row| self.rank.is_none() || row.pids.iter().any(|pid| self.has(pid));
        self.node.snapshot.findings().filter(move |row| row.memory == memory && is_ours(row))
    }

    fn rate(&self, memory: Memory) -> Rate {
        if memory == Memory::Host && self.rank.is_some() {
            let processes = self.node.snapshot.processes.iter();
            return total_rate(processes.filter(|p| self.has(&p.pid)).map(|p| p.rate));
        }
        total_rate(self.rows(memory).map(|row| {
            let ours = row.pids.iter().filter(|pid| self.has(pid)).count();
            let share = self.rank.map_or(1.0, |_| ours as f64 / row.pids.len() as f64);
            Rate { per_second: row.rate.per_second * share, per_epoch: row.rate.per_epoch * share }
        }))
    }
}

/// Fastest first. A node of which it is too early to tell is not compared.
pub fn find(nodes: &[Node]) -> Vec<Outlier> {
    let judged = Vec::from_iter(nodes.iter().filter(|n| n.snapshot.outlook != Outlook::TooEarly));
    let mut units = Vec::new();
    for &node in &judged {
        let ranks = distinct(node.ranks.values().copied());
        units.extend(ranks.is_empty().then_some(Unit { node, rank: None }));
        units.extend(ranks.into_iter().map(|rank| Unit { node, rank: Some(rank) }));
    }
    let mut outliers = Vec::new();
    for memory in [Memory::Host, Memory::Gpu, Memory::Pinned] {
        let mut rates = Vec::from_iter(units.iter().map(|unit| (unit.rate(memory), unit)));
        rates.sort_by(|(a, _), (b, _)| a.per_epoch.total_cmp(&b.per_epoch));
        let Some(&(usual, _)) = rates.get(rates.len().saturating_sub(1) / 2) else { continue };
        for (rate, unit) in rates {
            let alarm = unit.rows(memory).find(|row| row.is_alarm());
            if let Some(row) = alarm.filter(|_| rate.per_epoch > UNLIKE * usual.per_epoch)
                && (usual.per_epoch > 0.0 || !rises_elsewhere(row, unit.node, &judged))
            {
                let (host, rank, line) = (unit.node.host(), unit.rank, row.label());
                outliers.push(Outlier { host, rank, memory, rate, usual, line });
            }
        }
    }
    outliers.sort_by(|a, b| b.rate.per_epoch.total_cmp(&a.rate.per_epoch));
    outliers
}

/// Growth that is only just enough for a verdict gets one on some nodes and not on others.
fn rises_elsewhere(row: &Row, own: &Node, nodes: &[&Node]) -> bool {
    let late_rise = |row: &Row| {
        let ends = row.floors.last().zip(row.floors.get(row.floors.len() / 2));
        ends.map_or(0.0, |(last, middle)| last.saturating_sub(*middle) as f64)
    };
    let line = |row: &Row| (row.memory, Line::of(row.blamed_frame()));
    let rise_in = |node: &&Node| {
        let same = node.snapshot.rows.iter().filter(|other| line(other) == line(row));
        same.map(late_rise).fold(0.0, f64::max)
    };
    let others = nodes.iter().filter(|node| !std::ptr::eq(**node, own));
    median(&Vec::from_iter(others.map(rise_in))) * UNLIKE > late_rise(row)
}
