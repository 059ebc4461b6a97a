//! All the findings on a job, in order of urgency.

use super::{finding::Finding, gpu, host, periods::Periods, view::View};
use crate::model::{Kind, Memory, SECOND};

/// A leak with under this share of its memory's growth is not worth the reader's time yet.
const MINOR: f64 = 0.05;
/// The last part of a long trace is also judged alone, since a leak may have only just begun.
const RECENT_PART: u64 = 8;
const LONG: u64 = 20 * 60 * SECOND;

pub fn findings(view: &View<'_>) -> Vec<Finding> {
    let mut findings = over(view);
    for recent in recent(view) {
        findings.retain(|old| old.row.key != recent.row.key);
        findings.push(recent);
    }
    let urgency = |finding: &Finding| {
        let room = match finding.row.memory {
            Memory::Gpu => finding
                .seats
                .first()
                .and_then(|(seat, _)| view.job.devices.room(view, *seat, finding.row.device)),
            _ => None,
        };
        let host = view.job.limit.map(|limit| (limit.bytes as f64, view.host_bytes()));
        let room = room.or(host).map_or(1.0, |(limit, held)| (limit - held).max(limit / 1000.0));
        (finding.alarm, finding.slope / room, finding.rise)
    };
    let mut ranked: Vec<_> =
        findings.into_iter().map(|finding| (urgency(&finding), finding)).collect();
    ranked.sort_by(|(a, _), (b, _)| {
        b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)).then(b.2.total_cmp(&a.2))
    });
    ranked.into_iter().map(|(_, finding)| finding).collect()
}

fn over(view: &View<'_>) -> Vec<Finding> {
    if view.periods.count() == 0 {
        return Vec::new();
    }
    let mut all = host::findings(view);
    all.extend(gpu::findings(view));
    all.sort_by(|a, b| b.slope.total_cmp(&a.slope));
    let mut findings: Vec<Finding> = Vec::new();
    for finding in all {
        let is_same = |kept: &&mut Finding| {
            let (ours, theirs) = (&kept.row, &finding.row);
            (kept.kind, finding.kind) == (Kind::Leak, Kind::Leak)
                && (ours.memory, ours.device) == (theirs.memory, theirs.device)
                && ours.blamed_frame().is_some_and(|frame| Some(frame) == theirs.blamed_frame())
        };
        match findings.iter_mut().find(is_same) {
            Some(kept) => kept.absorb(&finding),
            None => findings.push(finding),
        }
    }
    let slopes: Vec<_> =
        findings.iter().map(|finding| (finding.row.memory, finding.slope)).collect();
    let largest =
        |memory| slopes.iter().filter(|(m, _)| *m == memory).fold(0.0, |a: f64, (_, b)| a.max(*b));
    findings.retain(|finding| {
        finding.slope == 0.0 || finding.slope >= largest(finding.row.memory) * MINOR
    });
    findings
}

/// Alarms in the last part of a long trace that have taken their line above all that it held before.
fn recent(view: &View<'_>) -> Vec<Finding> {
    if view.settled < LONG {
        return Vec::new();
    }
    let (job, from) = (view.job, view.settled - view.settled / RECENT_PART);
    let periods = Periods::of(&job.timeline, (from, view.settled), job.trace.timer_epoch);
    let earlier = job.timeline.epoch_at(from).unwrap_or(0);
    let mut findings = over(&View::new(job, &periods, view.settled));
    findings.retain(|finding| {
        let before = finding.row.bytes_by_epoch.iter().take(earlier).max().copied().unwrap_or(0);
        let now = finding.row.floors.last().copied().unwrap_or(0);
        let is_new = now as f64 - before as f64 > finding.rise / 2.0 && now > 2 * before;
        finding.alarm && is_new && periods.are_epochs == view.periods.are_epochs
    });
    let longer = view.periods.seconds_each / periods.seconds_each;
    for finding in &mut findings {
        (finding.slope, finding.slack) = (finding.slope * longer, finding.slack * longer);
    }
    findings
}
