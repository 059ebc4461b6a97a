//! What only a snapshot of many recordings has.

use super::{Gauge, Memory, Outlook, Rate, Status};

/// One of the recordings, which is usually one machine's part of the job.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeRow {
    pub file: String,
    pub host: String,
    pub ranks: Vec<u32>,
    pub status: Status,
    pub outlook: Outlook,
    /// Its own host memory, limit and forecast, without the history.
    pub memory: Gauge,
    /// Whether it was lined up by the job's own epochs, and not by the clock.
    pub has_the_epochs: bool,
}

/// One recording's part of a line's memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub host: String,
    pub pids: Vec<u32>,
    pub ranks: Vec<u32>,
    pub live_bytes: u64,
    pub rate: Rate,
}

/// A rank that grows unlike the others, or a whole node if its processes have no ranks.
#[derive(Clone, Debug, PartialEq)]
pub struct Outlier {
    pub host: String,
    pub rank: Option<u32>,
    pub memory: Memory,
    pub rate: Rate,
    /// The median of all that were compared.
    pub usual: Rate,
    /// The line that grows fastest in it.
    pub line: String,
}

impl Outlier {
    /// `rank 3 on node2`.
    pub fn place(&self) -> String {
        place(&self.host, self.rank.as_slice())
    }
}

impl Share {
    /// `ranks 2, 3 on node2`.
    pub fn place(&self) -> String {
        place(&self.host, &self.ranks)
    }
}

impl NodeRow {
    /// `ranks 8-15 on node2`.
    pub fn place(&self) -> String {
        place(&self.host, &self.ranks)
    }
}

fn place(host: &str, ranks: &[u32]) -> String {
    let runs = ranks.chunk_by(|low, high| low.checked_add(1) == Some(*high)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    match ranks {
        [] => host.to_owned(),
        [rank] => format!("rank {rank} on {host}"),
        _ => format!("ranks {} on {host}", Vec::from_iter(runs).join(", ")),
    }
}

/// `41`, or `node2:41` when there is a host to name.
pub fn on_host(host: &Option<String>, what: impl std::fmt::Display) -> String {
    host.as_ref().map_or_else(|| what.to_string(), |host| format!("{host}:{what}"))
}
