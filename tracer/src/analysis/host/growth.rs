//! How the whole job grows, with the noise of its steady lines left out.

use super::heap::SAMPLING_ERROR;
use crate::{
    analysis::{finding::Finding, measured, series::Series, trend, view::View},
    model::{Kind, Memory},
};

pub struct Growth {
    /// Bytes per period.
    pub slope: f64,
    /// The part of it that will not stop before the limit.
    pub lasting: f64,
    /// The share of it that the findings explain.
    pub explained: Option<f64>,
}

pub fn growth(view: &View<'_>, findings: &[Finding]) -> Growth {
    let of = |is_wanted: &dyn Fn(&Finding) -> bool| -> f64 {
        let host = findings.iter().filter(|finding| finding.row.memory == Memory::Host);
        host.filter(|finding| is_wanted(finding))
            .map(|finding| finding.slope * finding.resident + finding.slack)
            .sum()
    };
    let (named, unnamed) = (
        of(&|f| f.row.measured != measured::UNTRACED),
        of(&|f| f.row.measured == measured::UNTRACED),
    );
    if named + unnamed <= 0.0 {
        return Growth { slope: 0.0, lasting: 0.0, explained: None };
    }
    let accounts = &view.job.accounts;
    let slack = match of(&|finding| finding.kind == Kind::Fragmentation) > 0.0 {
        true => 0.0,
        false => certain_slope(view, &accounts.slack),
    };
    let pinned =
        if of(&|finding| finding.row.measured == measured::HEAP) > 0.0 { slack } else { 0.0 };
    // What the job is known to gain beyond all this is unexplained too, whichever part it is in.
    let least = trend::slope_range(&Vec::from_iter(view.job.host.floors(view.bounds()))).0;
    let rest = unnamed.max(certain_slope(view, &accounts.unexplained));
    // A rate that was measured in pages has already taken in their sampling error.
    let corrected =
        of(&|finding| finding.row.measured == measured::HEAP_PAGES) * (1.0 - 1.0 / SAMPLING_ERROR);
    // Whole processes have taken in their own slack.
    let is_whole = of(&|finding| finding.row.measured == measured::PROCESSES) > named / 2.0;
    let pinned = if is_whole { 0.0 } else { pinned };
    let accounted = named + if is_whole { unnamed } else { (slack + rest - corrected).max(pinned) };
    let slope = if least > 1.5 * accounted { least } else { accounted };
    let room = view.job.limit.map_or(0.0, |limit| limit.bytes as f64 - view.host_bytes());
    let passing = of(&|finding| finding.bound.is_some_and(|bound| bound < room));
    let lasting = if passing >= named + unnamed { 0.0 } else { slope - passing };
    Growth { slope, lasting, explained: Some(((named + pinned) / slope).min(1.0)) }
}

/// The slope of a part of the books, if it is beyond doubt.
fn certain_slope(view: &View<'_>, part: &Series) -> f64 {
    let medians = part.medians(view.bounds());
    if trend::slope_range(&medians).0 > 0.0 { trend::slope(&medians) } else { 0.0 }
}
