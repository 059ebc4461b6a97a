//! Processes that keep being started and never end, as those of a pool that is never closed.

use crate::{
    analysis::{
        bundle::{Bundle, rise},
        finding::Finding,
        trend::{self, Shape},
        view::View,
    },
    model::{Kind, Layer, SECOND},
};

const FEWEST_NEW: f64 = 3.0;
/// For this long, a job that has no epochs may still be starting its ranks and their workers.
const START_UP: u64 = 600 * SECOND;

/// Each new process allocates the same things again, which makes its lines seem to leak, its pages
/// to be un-shared and its heap to fragment. One finding takes the place of all those.
pub fn join(view: &View<'_>, findings: &mut Vec<Finding>) {
    if !view.periods.are_epochs && view.settled < START_UP {
        return;
    }
    let all = view.bundle(view.members(|layer| layer == Layer::Process));
    for mut children in all.by_line(&view.job.lines).into_values() {
        children.sum_before_flooring();
        let Some(pile) = pile(view, &children) else { continue };
        let is_child = |seat: &usize| children.members.iter().any(|child| child.seat == *seat);
        findings.retain(|other| {
            let inside = other.seats.iter().filter(|(seat, _)| is_child(seat));
            let is_part = matches!(other.kind, Kind::CopyOnWrite | Kind::Fragmentation)
                || inside.map(|(_, share)| share).sum::<f64>() > 0.5;
            !is_part || other.slope > pile.slope * 1.5 || other.row.measured == pile.row.measured
        });
        findings.push(pile);
    }
}

fn pile(view: &View<'_>, children: &Bundle<'_>) -> Option<Finding> {
    let alive = children.history(view.bounds());
    let counts = Vec::from_iter(alive.windows(2).map(|ends| ends[0].1.min(ends[1].1) as f64));
    if rise(&counts) < FEWEST_NEW || !matches!(trend::judge(&counts, 1, 0.0), Shape::Growing { .. })
    {
        return None;
    }
    let shape = view.judge(&children.floors, 1, 0.0, view.host_bytes());
    let mut finding = Finding::of(view, children, shape, 1.0).filter(|finding| finding.alarm)?;
    let count = finding.row.live_blocks;
    finding
        .say(&format!("This line keeps starting processes, and {count} of them have not ended."));
    Some(finding)
}
