//! Memory that becomes resident with no allocation to show for it.

use crate::{
    analysis::{
        blocks,
        bundle::{Bundle, known, rise},
        finding::Finding,
        lines::Line,
        measured,
        seat::Seat,
        trend::{self, Shape},
        view::View,
    },
    model::{Confidence, Kind, Layer, Nanos, StackId, Touch, units::size},
};

/// The heaviest stack of the line that first wrote to most of the pages gained.
pub fn lead(view: &View<'_>, pages: &Bundle<'_>) -> Option<StackId> {
    let lines = pages.by_line(&view.job.lines).into_values();
    lines.max_by(|a, b| a.rise().total_cmp(&b.rise()))?.heaviest()
}

fn slope_of(findings: &[Finding], layer: &str) -> f64 {
    findings
        .iter()
        .filter(|finding| finding.row.measured == layer)
        .map(|finding| finding.slope)
        .sum()
}

/// Writes to memory that was allocated well before.
pub fn first_touch(view: &View<'_>, others: &[Finding]) -> Vec<Finding> {
    let of = |touch| {
        blocks::findings(
            view,
            view.members(|layer| layer == Layer::Pages(touch)),
            view.host_bytes(),
        )
    };
    // Each process that writes to a shared page faults on it, but only the first makes it resident.
    let shared = trend::slope(&view.job.accounts.shared.medians(view.bounds()));
    let unclaimed = shared - slope_of(others, measured::SHARED);
    let mut findings = of(Touch::Shared);
    let written: f64 = findings.iter().map(|finding| finding.slope).sum();
    findings.retain(|finding| finding.slope > 0.0 && unclaimed > shared / 2.0 && unclaimed > 0.0);
    findings.iter_mut().for_each(|finding| finding.slope *= (unclaimed / written).min(1.0));
    let mappings = rise(&view.job.accounts.mappings.medians(view.bounds()));
    findings
        .extend(of(Touch::Reserved).into_iter().filter(|finding| mappings >= finding.rise / 3.0));
    if findings.is_empty() {
        return findings;
    }
    // A line that takes a while to fill the block that it has just allocated is not to be told so.
    let blocks = view.bundle(super::whole_sites(view)).by_line(&view.job.lines);
    findings.retain(|finding| {
        let own = blocks.get(&Line::of(finding.row.blamed_frame()));
        finding.slope > 0.0
            || own.is_none_or(|own| (own.live(view.settled).0 as f64) < finding.rise / 2.0)
    });
    for finding in &mut findings {
        (finding.kind, finding.alarm, finding.is_verified) = (Kind::FirstTouch, false, false);
        finding.say("Nothing is being allocated: this line writes to memory for the first time.");
    }
    findings
}

/// A runtime that manages a heap of its own reserves the addresses once, and grows into them.
pub fn own_heap(view: &View<'_>, others: &[Finding]) -> Option<Finding> {
    let pages = view.bundle(view.members(|layer| layer == Layer::Pages(Touch::Mapping)));
    let shape = view.judge(&pages.floors, 1, view.grain(&pages), view.host_bytes());
    let Shape::Growing { slope, strong: true, .. } = shape else { return None };
    let share = 1.0 - slope_of(others, measured::MAPPINGS) / slope;
    let mut finding = Finding::of(view, &pages, shape, share).filter(|_| share > 0.5)?;
    view.blame(&mut finding.row, lead(view, &pages));
    finding.doubt(
        Confidence::Low,
        "These pages belong to an allocator or a runtime that cannot be probed, so this line is a \
         lead from page faults: it was the first to write to them, and may not own them.",
    );
    Some(finding)
}

/// A write fault on a shared page is only an upper bound on a copy. So faults give the shape and
/// the line, and are scaled to the fall in what the processes share, which is measured less often.
pub fn copy_on_write(view: &View<'_>, others: &[Finding]) -> Option<Finding> {
    let faults = view.bundle(view.members(|layer| layer == Layer::Pages(Touch::Unshared)));
    // Workers that are made anew copy pages too, but give them back. So it is floors that count.
    let measured: Vec<_> = view.job.accounts.unshared.floors(view.bounds()).collect();
    let gained_since = |first: usize| {
        let gain = |floors: &[f64]| Some(floors.last()? - floors.get(first)?);
        gain(&measured).zip(gain(&faults.floors))
    };
    let ((copied, written), lately) = (gained_since(0)?, gained_since(measured.len() / 2)?);
    if copied < View::notable(view.host_bytes()) || written < copied / 4.0 {
        return None;
    }
    // A parent that keeps forking keeps faulting, long after its lasting workers have stopped copying.
    let least = View::notable(view.host_bytes()).min(copied / 4.0);
    let is_copying = lately.0 >= least.max(lately.1 / 10.0);
    let shape = match view.judge(&faults.floors, 1, view.grain(&faults), view.host_bytes()) {
        Shape::Growing { .. } if !is_copying => return None,
        // It always slows, as fewer pages are left to copy.
        plateau @ Shape::Plateau { .. } if is_copying => {
            still_growing(&faults.floors, 0.25, true).unwrap_or(plateau)
        }
        shape => shape,
    };
    // Copies go with the process that made them, so they cannot pile up for longer than it lives.
    if let Shape::Growing { since, .. } = shape
        && oldest_sharer(view) < (view.settled - view.periods.start(since)) / 2
    {
        return None;
    }
    let mut finding = Finding::of(view, &faults, shape, copied / written)?;
    view.blame(&mut finding.row, lead(view, &faults));
    // A leak that fills free space in a shared heap copies it too.
    let is_this_leak = |other: &Finding| {
        other.alarm
            && other.row.blamed_frame() == finding.row.blamed_frame()
            && other.slope > finding.slope / 2.0
    };
    if others.iter().any(is_this_leak) {
        return None;
    }
    finding.kind = Kind::CopyOnWrite;

    let inherited = |(_, seat): (usize, &Seat)| seat.inherited.at(view.settled).bytes;
    let left = view.seats().map(inherited).sum::<i64>();
    finding.bound = Some(left as f64);
    finding.evidence = format!(
        "Forked processes have copied about {} of pages that they shared, most of all at this line, \
         and {}. Nothing is allocated and no process's RSS shows it. Up to {} more could be copied.",
        size(finding.row.live_bytes),
        if finding.alarm { "go on doing so" } else { "have all but stopped" },
        size(left as u64),
    );
    Some(finding)
}

/// For how long the oldest of the processes that still share pages has been traced.
fn oldest_sharer(view: &View<'_>) -> Nanos {
    let alive = view.job.processes.iter().filter(|process| process.is_alive_at(view.settled));
    let sharers = alive.filter(|it| view.job.seats[it.seat].inherited.at(view.settled).bytes > 0);
    sharers.map(|process| view.settled - process.born).max().unwrap_or(0)
}

/// Growth at the pace of the last third, if that is still this `part` of the pace overall.
pub fn still_growing(floors: &[f64], part: f64, strong: bool) -> Option<Shape> {
    let floors = known(floors);
    let since = floors.len() * 2 / 3;
    let (slope, (least, _)) =
        (trend::slope(&floors[since..]), trend::slope_range(&floors[since..]));
    let overall = rise(&floors) / floors.len() as f64;
    (least > 0.0 && slope > overall * part).then_some(Shape::Growing {
        slope,
        since: 0,
        stairs: None,
        strong,
    })
}
