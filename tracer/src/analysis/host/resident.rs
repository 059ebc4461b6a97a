//! Holds the findings against the memory that the kernel charges to the job.

use crate::{
    analysis::{
        bundle::{rise, shares},
        finding::Finding,
        measured,
        seat::Seat,
        trend::{self, Shape},
        view::View,
    },
    model::{Confidence, Kind, Layer, Memory, SECOND, Touch, units::size},
};

/// Drops the findings that resident memory did not follow. Such a line replaces memory from
/// before the trace, whose release was not seen.
pub fn drop_unreal(view: &View<'_>, findings: &mut Vec<Finding>) {
    let remainder = view.job.accounts.remainder.medians(view.bounds());
    let (slope, (_, at_most)) = (trend::slope(&remainder), trend::slope_range(&remainder));
    let whole = if at_most < slope / 3.0 { (-slope).max(0.0) } else { 0.0 };
    let mut deficit = whole;
    // Under an allocator that keeps its own memory, a leak's pages also look like a first touch.
    let order = |finding: &Finding| (finding.kind != Kind::FirstTouch, -(finding.slope as i64));
    findings.sort_by_key(order);
    let fall = |from: usize, to: usize| {
        let at = |period: usize| remainder.get(period).or(remainder.last()).copied().unwrap_or(0.0);
        // A floor shows a change a period late, so one in the first may be from before it began.
        (if from == 0 { 0.0 } else { at(from) }) - at(to)
    };
    findings.retain(|finding| match finding.shape {
        _ if finding.is_verified => true,
        Shape::Step { at, height, .. } => fall(at.saturating_sub(3), at + 1) < height * 0.65,
        Shape::Plateau { settled_at, .. } => {
            // In the first period other lines replace their blocks too, so it is the last resort.
            let floors = &finding.row.floors;
            let later = floors
                .last()
                .zip(floors.get(2))
                .map_or(0, |(last, early)| last.saturating_sub(*early));
            match later as f64 >= finding.rise / 4.0 {
                true => fall(1, settled_at) < later as f64 / 2.0,
                false => fall(0, settled_at) < finding.rise / 2.0,
            }
        }
        _ => {
            let is_unreal = finding.slope <= deficit * 1.5 && finding.slope >= whole / 10.0;
            deficit -= if is_unreal { finding.slope } else { 0.0 };
            !is_unreal
        }
    });
}

/// The job grows, and the findings do not say where.
pub fn unexplained(view: &View<'_>, findings: &[Finding]) -> Option<Finding> {
    let job = view.job;
    let floors: Vec<_> = job.host.floors(view.bounds()).collect();
    let medians = job.accounts.unexplained.medians(view.bounds());
    let judge = |series: &[f64]| view.judge(series, 1, 0.0, view.host_bytes());
    let explained: f64 = findings.iter().map(|finding| finding.slope).sum();
    let is_traced = job.seats.iter().any(|seat| !seat.tracks.is_empty());
    // Without stacks the total is all there is, and it gets the same verdicts as any line.
    let (shape, series, judged) = match (judge(&floors), judge(&medians)) {
        (total, _) if !is_traced => (total, &job.host, &floors),
        (_, rest @ Shape::Growing { slope, strong: true, .. })
            if slope > explained && trend::slope_range(&floors).1 > slope / 2.0 =>
        {
            (rest, &job.accounts.unexplained, &medians)
        }
        (total @ Shape::Growing { slope, strong: true, .. }, _) if explained < slope / 10.0 => {
            (total, &job.host, &floors)
        }
        _ => return None,
    };
    let mut finding = Finding::new(
        view,
        view.row_of(series, judged, Memory::Host, measured::UNTRACED),
        judged,
        shape,
    )?;
    // Imports, and lines that have stopped growing or will, may be all of it.
    let bounded: f64 = findings.iter().filter(|finding| finding.slope == 0.0).map(|f| f.rise).sum();
    let mut imports = view.members(|layer| layer.adds_up() || layer == Layer::Pages(Touch::Heap));
    imports.retain(|member| view.is_import(member));
    let bounded = bounded + view.bundle(imports).rise().max(0.0);
    // Allocators and runtimes creep for a while as they settle, and no stack shows it.
    let is_settling = view.settled < 600 * SECOND;
    let least = View::notable(view.host_bytes() * if is_settling { 5.0 } else { 1.0 });
    if finding.rise < least || bounded > finding.rise / 2.0 {
        return None;
    }
    let rise_in = |(index, seat): (usize, &Seat)| {
        (index, rise(&Vec::from_iter(seat.resident.floors(view.bounds()))))
    };
    finding.move_to(view, shares(view.seats().map(rise_in), 0.2));
    finding.doubt(Confidence::Low, "No stack accounts for it, so it may not be a leak.");
    Some(finding)
}

/// Blocks that leak and are never written take addresses, and bring the limit no nearer.
pub fn note_unwritten(view: &View<'_>, findings: &mut [Finding]) {
    let is_blocks = |finding: &&mut Finding| {
        finding.slope > 0.0 && [measured::HEAP, measured::CHUNKS].contains(&finding.row.measured)
    };
    let leaks = Vec::from_iter(findings.iter_mut().filter(is_blocks));
    let slope: f64 = leaks.iter().map(|finding| finding.slope).sum();
    let unwritten = trend::slope_range(&view.job.accounts.unwritten.medians(view.bounds())).0;
    if unwritten > slope / 2.0 {
        for finding in leaks {
            finding.resident = (1.0 - unwritten / slope).max(0.0);
            finding
                .say("Most of what the job's blocks gain is not written, and so is not resident.");
        }
    }
}

/// Growth that will stop is an alarm only if the limit comes first.
pub fn sound_alarms(view: &View<'_>, findings: &mut [Finding]) {
    let Some(limit) = view.job.limit else { return };
    let peaks: Vec<_> = view.job.host.peaks(view.bounds()).collect();
    let recent = peaks.iter().rev().take(peaks.len().div_ceil(4)).fold(0.0, |a: f64, b| a.max(*b));
    let room = limit.bytes as f64 - recent;
    for finding in findings {
        let unwritten =
            |(seat, _): &(usize, f64)| view.job.seats[*seat].unwritten.at(view.settled).bytes;
        let to_come = match finding.kind {
            Kind::FirstTouch if finding.slope > 0.0 => {
                finding.seats.iter().map(unwritten).sum::<i64>() as f64
            }
            Kind::Plateau | Kind::FirstTouch => finding.still_to_come(),
            _ => continue,
        };
        (finding.alarm, finding.bound) = (to_come > room.max(0.0), Some(to_come));
        if finding.slope > 0.0 || finding.alarm {
            let verdict = if finding.alarm { "passes" } else { "is within" };
            finding.say(&format!(
                "Up to {} more can follow, which {verdict} the limit.",
                size(to_come as u64)
            ));
        }
    }
}
