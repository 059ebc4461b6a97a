//! One row for a line of code, however many recordings have it.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::{Node, distinct, sum, total_rate};
use crate::analysis::{lines::Line, report::STEADY_ROWS};
use crate::model::{Kind, Memory, Row, Share};

/// Findings of one kind are added up, and so are steady rows, but never the one to the other: a
/// line that leaks on one node does not seem to leak on all.
pub fn rows(nodes: &[Node]) -> Vec<Row> {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        for row in &node.snapshot.rows {
            lines.entry(key(row)).or_default().push((node, row));
        }
    }
    let mut rows = Vec::from_iter(lines.into_iter().map(|(key, mut parts)| {
        parts.sort_by(|a, b| order(urgency(a), urgency(b)));
        let (row, (_, pace, _)) = (merge(key, &parts), urgency(&parts[0]));
        ((row.is_alarm(), pace, row.live_bytes), row)
    }));
    rows.sort_by(|(a, left), (b, right)| {
        left.verdict.is_none().cmp(&right.verdict.is_none()).then(order(*a, *b))
    });
    rows.truncate(rows.partition_point(|(_, row)| row.verdict.is_some()) + STEADY_ROWS);
    rows.into_iter().map(|(_, row)| row).collect()
}

fn key(row: &Row) -> u64 {
    let kind = row.verdict.as_ref().map(|verdict| verdict.kind);
    // One leak is measured in blocks where the heap was traced throughout, and in pages elsewhere.
    let line = match (kind, row.blamed_frame()) {
        (Some(Kind::Leak), frame @ Some(_)) => Line::of(frame).0,
        _ => row.key,
    };
    FxBuildHasher.hash_one((line, kind, row.memory, row.device))
}

/// Whether it is an alarm, the share of its node's room that it takes each second, and its size.
type Urgency = (bool, f64, u64);

fn urgency((node, row): &(&Node, &Row)) -> Urgency {
    let snapshot = &node.snapshot;
    let gpus = snapshot.gpus.iter().filter_map(|gpu| gpu.job.as_ref());
    let gpus = gpus.filter(|job| row.memory == Memory::Gpu && job.rate.per_second > 0.0);
    let rooms = gpus
        .chain([&snapshot.host])
        .filter_map(|gauge| Some(gauge.limit?.bytes.saturating_sub(gauge.bytes).max(1)));
    (row.is_alarm(), row.rate.per_second / rooms.min().unwrap_or(1) as f64, row.live_bytes)
}

fn order(a: Urgency, b: Urgency) -> std::cmp::Ordering {
    b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)).then(b.2.cmp(&a.2))
}

/// The first part gives the verdict, the stack and the floors.
fn merge(key: u64, parts: &[(&Node, &Row)]) -> Row {
    let (first_node, first) = parts[0];
    let by_epoch = |series: fn(&Row) -> &[u64]| {
        let at = |epoch: usize| {
            let own =
                |(node, row): &(&Node, &Row)| series(row).get(node.clock.epochs[epoch]?).copied();
            sum(parts.iter().filter_map(own))
        };
        Vec::from_iter((0..first_node.clock.epochs.len()).map(at))
    };
    let share = |(node, row): &(&Node, &Row)| Share {
        host: node.host(),
        pids: row.pids.clone(),
        ranks: distinct(row.pids.iter().filter_map(|pid| node.ranks.get(pid).copied())),
        live_bytes: row.live_bytes,
        rate: row.rate,
    };
    let mut row = Row {
        key,
        pids: parts.iter().flat_map(|(_, row)| &row.pids).copied().collect(),
        shares: parts.iter().map(share).collect(),
        live_bytes: sum(parts.iter().map(|(_, row)| row.live_bytes)),
        live_blocks: sum(parts.iter().map(|(_, row)| row.live_blocks)),
        rate: total_rate(parts.iter().map(|(_, row)| row.rate)),
        bytes_by_epoch: by_epoch(|row| &row.bytes_by_epoch),
        blocks_by_epoch: by_epoch(|row| &row.blocks_by_epoch),
        ..first.clone()
    };
    if let (Some(verdict), [_, _, ..]) = (&mut row.verdict, parts) {
        verdict.evidence = format!("On {}: {}", first_node.host(), verdict.evidence);
    }
    row
}
