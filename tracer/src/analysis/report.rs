//! Puts a snapshot together.

use std::collections::BTreeMap;

use super::{
    bundle::{Bundle, Member},
    finding::Finding,
    gauge::gauge,
    gpu,
    headline::headline,
    host,
    job::Job,
    lines::Line,
    measured,
    processes::Process,
    profile::shown_layers,
    trend::MIN_PERIODS,
    verdicts,
    view::View,
};
use crate::model::{
    Books, Gauge, Layer, Memory, Nanos, Outlook, Probes, ProcessRow, Row, SECOND, Snapshot,
    Tracing, seconds,
};

pub const STEADY_ROWS: usize = 100;

pub fn snapshot(job: &Job) -> Snapshot {
    let (settled, now) = (job.settled_at(), job.timeline.now);
    let periods = job.periods(settled);
    let view = View::new(job, &periods, settled);
    let findings = verdicts::findings(&view);
    let growth = host::growth(&view, &findings);
    let unjudged = gpu::too_early(&view);
    let outlook = match findings.iter().any(|finding| finding.alarm) {
        true => Outlook::Growing,
        false if periods.count() < MIN_PERIODS || unjudged.is_some() => Outlook::TooEarly,
        false
            if findings
                .iter()
                .any(|finding| finding.is_undecided && finding.row.memory != Memory::Gpu) =>
        {
            Outlook::TooEarly
        }
        false => Outlook::Healthy,
    };
    let mut snapshot = Snapshot {
        trace: job.trace.clone(),
        seconds: seconds(now),
        status: job.status(),
        outlook,
        headline: String::new(),
        epochs: job.timeline.describe_epochs(),
        processes: job
            .processes
            .iter()
            .map(|process| process_row(&view, process, &findings))
            .collect(),
        host: Gauge {
            rate: periods.rate(growth.slope),
            ..gauge(&view, &job.host, job.limit, growth.lasting)
        },
        page_cache_bytes: job.page_cache.at(settled).bytes as u64,
        gpus: job.devices.gpus(&view, &findings),
        gpu_use: job.devices.uses(&view),
        rows: findings.into_iter().map(|finding| finding.into_row(&view)).collect(),
        books: books(&view, growth.explained),
        gpu_failures: job.gpu_failures.reports(),
        tracing: tracing(job),
        notes: job.notes.iter().cloned().chain(unjudged).collect(),
        settled_at: settled,
        ..Snapshot::default()
    };
    let steady = steady_rows(&view, &snapshot.rows);
    snapshot.rows.extend(steady);
    snapshot.headline = headline(&snapshot);
    snapshot
}

/// The largest lines that have no finding.
fn steady_rows(view: &View<'_>, findings: &[Row]) -> Vec<Row> {
    let mut lines = BTreeMap::<_, (i64, Vec<Member<'_>>)>::new();
    // What processes hold that keep piling up is not steady, although each one's part is.
    let piles = findings.iter().filter(|row| row.measured == measured::PROCESSES);
    let piles = Vec::from_iter(piles.map(|row| Line::of(row.blamed_frame())));
    let is_piled = |seat| {
        let mut whole = Member::all_in(seat, 0, |layer| layer == Layer::Process);
        !piles.is_empty() && whole.any(|it| piles.contains(&view.job.lines.get(it.stack).line))
    };
    for seat in view.seats().filter(|seat| !is_piled(*seat)) {
        for member in Member::all_in(seat, 0, shown_layers(seat.1, view.settled)) {
            let line =
                lines.entry((member.layer, view.job.lines.get(member.stack).line)).or_default();
            line.0 += member.track.series.at(view.settled).bytes;
            line.1.push(member);
        }
    }
    let mut lines: Vec<_> = lines.into_values().filter(|(bytes, _)| *bytes > 0).collect();
    lines.sort_by_key(|(bytes, _)| -bytes);
    let rows =
        lines.into_iter().map(|(_, members)| view.row(&Bundle::new(members, view.bounds()), 1.0));
    // A pool's growth has been put down to its owner, and must not show again under who extended it.
    let is_told = |row: &Row| {
        let is_pooled = matches!(row.measured, measured::ARENAS | measured::HEAP_PAGES);
        findings.iter().any(|finding| {
            finding.key == row.key
                || (is_pooled && finding.measured == row.measured)
                || (finding.is_alarm()
                    && finding.memory == row.memory
                    && finding.blamed_frame() == row.blamed_frame())
        })
    };
    rows.filter(|row| !is_told(row)).take(STEADY_ROWS).collect()
}

fn heap_time(job: &Job, process: &Process) -> Nanos {
    let open = job.seats[process.seat].opened_at(Probes::Heap).filter(|_| process.ended.is_none());
    process.heap_time + open.map_or(0, |from| job.timeline.now - from)
}

fn process_row(view: &View<'_>, process: &Process, findings: &[Finding]) -> ProcessRow {
    let (job, info) = (view.job, &process.info);
    let is_alive = process.is_alive_at(view.settled);
    let slope_in = |finding: &Finding| -> f64 {
        let own = finding.seats.iter().filter(|(seat, _)| is_alive && *seat == process.seat);
        own.map(|(_, share)| share * finding.slope).sum()
    };
    let host = findings.iter().filter(|finding| finding.row.memory == Memory::Host);
    let age = process.age(job.timeline.now).max(1) as f64;
    ProcessRow {
        host: job.trace.host.clone(),
        pid: info.pid,
        parent: info.parent,
        command: info.command.clone(),
        rank: info.rank,
        ending: process.ended.map(|(_, ending)| ending),
        bytes: if is_alive {
            job.seats[process.seat].resident.at(view.settled).bytes as u64
        } else {
            0
        },
        rate: view.periods.rate(host.map(slope_in).sum()),
        heap_share: heap_time(job, process) as f64 / age,
        cost: (process.cost as f64 / age).min(1.0),
    }
}

fn books(view: &View<'_>, explained: Option<f64>) -> Books {
    let is_attached = view.job.trace.has_probes() && !view.job.trace.from_start;
    Books { explained, ..view.job.accounts.books(&view.epoch_ends, view.settled, is_attached) }
}

fn tracing(job: &Job) -> Tracing {
    /// A process that lived for less says little about what tracing costs.
    const LONG_ENOUGH: Nanos = SECOND;
    let now = job.timeline.now;
    let sum = |time: &dyn Fn(&Process) -> Nanos| {
        job.processes.iter().map(|p| time(p) as f64).sum::<f64>()
    };
    let cost = |process: &Process| process.cost as f64 / process.age(now).max(LONG_ENOUGH) as f64;
    let window = |(from, to): &(Nanos, Option<Nanos>)| (seconds(*from), seconds(to.unwrap_or(now)));
    Tracing {
        heap_mode: job.heap_mode,
        heap_share: sum(&|process| heap_time(job, process))
            / sum(&|process| process.age(now)).max(1.0),
        heap_windows: job.heap_windows.iter().map(window).collect(),
        cost: job.processes.iter().map(cost).fold(0.0, f64::max).min(1.0),
        losses: job.losses,
        damaged: job.is_damaged,
    }
}
