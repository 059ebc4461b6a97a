//! The parts of the report that tell many recordings apart.

use super::findings::more;
use super::page::{Page, clip};
use super::phrases;
use crate::model::units::{change, size};
use crate::model::{Ending, NodeRow, Outlook, Row, Snapshot, Status};

const MAX_LISTED: usize = 8;

pub fn outliers(page: &mut Page, snapshot: &Snapshot) {
    for outlier in snapshot.outliers.iter().take(MAX_LISTED) {
        let text = format!(
            "{}: {} of {} memory per epoch, against a median of {}, most of all at {}",
            outlier.place(),
            change(outlier.rate.per_epoch),
            outlier.memory.in_prose(),
            change(outlier.usual.per_epoch),
            outlier.line,
        );
        page.wrap("  - ", &text);
    }
    more(page, snapshot.outliers.len(), MAX_LISTED);
}

/// Those that were killed come first, and then those that will be full soonest.
pub fn nodes(page: &mut Page, snapshot: &Snapshot) {
    let is_killed = |node: &NodeRow| node.status == Status::Ended(Ending::OutOfMemory);
    let mut nodes = Vec::from_iter(&snapshot.nodes);
    nodes.sort_by_key(|node| {
        let left = node.memory.forecast.map_or(u64::MAX, |forecast| forecast.seconds.0 as u64);
        (!is_killed(node), left, node.outlook != Outlook::Growing)
    });
    for node in nodes.iter().take(MAX_LISTED) {
        let memory = &node.memory;
        let mut facts = vec![size(memory.bytes)];
        facts[0].extend(memory.limit.map(|limit| format!(" of {}", size(limit.bytes))));
        if memory.rate.per_epoch != 0.0 {
            facts.push(format!("{} per epoch", change(memory.rate.per_epoch)));
        }
        facts.push(match (memory.forecast, node.outlook) {
            _ if is_killed(node) => "killed for want of memory".to_owned(),
            (Some(forecast), _) => format!("full in {}", phrases::time_left(forecast)),
            (None, outlook) => phrases::outlook(outlook).to_owned(),
        });
        let mut name = clip(&node.place(), 60);
        if nodes.iter().filter(|other| other.place() == node.place()).count() > 1 {
            name += &format!(" ({})", node.file);
        }
        page.wrap("  - ", &format!("{name}: {}", facts.join(", ")));
    }
    more(page, nodes.len(), MAX_LISTED);
}

/// Where a finding's memory is.
pub fn shares(page: &mut Page, row: &Row) {
    for (index, share) in row.shares.iter().take(MAX_LISTED).enumerate() {
        let mut text = format!("{}: {}", share.place(), size(share.live_bytes));
        if share.rate.per_epoch != 0.0 {
            text += &format!(", {} per epoch", change(share.rate.per_epoch));
        }
        if !share.pids.is_empty() {
            text += &format!(", PID {}", phrases::pids(&share.pids));
        }
        page.field(if index == 0 { "Where" } else { "" }, &text);
    }
    more(page, row.shares.len(), MAX_LISTED);
}
