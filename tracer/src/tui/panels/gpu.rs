//! The GPU view: each device, the three layers, out-of-memory reports, and the GPU's rows.

use ratatui::text::Line;

use super::pane::{Pane, labelled};
use super::table::{Table, left, right};
use super::{detail, sites, theme};
use crate::model::{Gpu, GpuFailureReport, Memory, Snapshot, on_host, units};
use crate::tui::app::App;
use crate::tui::text::{self, Per, known_size};

/// A job that retries can fail thousands of times.
const LISTED_FAILURES: usize = 20;
const LISTED_HOLDERS: usize = 10;

pub fn draw(mut pane: Pane, app: &mut App) {
    let snapshot = &app.snapshot;
    let width = pane.width();
    let parts = [devices(snapshot, width), layers(snapshot, width), failures(snapshot, width)];
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    let lines = parts.join(&Line::default());
    let rows = snapshot.rows.iter().filter(|row| row.memory != Memory::Host).count();
    if lines.is_empty() && rows == 0 {
        let none = "No GPU memory seen. NVML lists none of the job's processes, and the job has \
                    made no CUDA allocation while traced.";
        return pane.paragraph(none, theme::PLAIN, 4);
    }
    let for_rows = if rows == 0 { 0 } else { (rows + 2).min((pane.height() / 3).max(3)) };
    let height = lines.len().min(pane.height().saturating_sub(for_rows));
    pane.top(height).scrolled(lines, &mut app.page, "PgUp PgDn");
    if rows > 0 {
        pane.rule("GPU and pinned memory by line", "");
        let spare = pane.height().saturating_sub(rows + 1);
        if let (6.., Some(row)) = (spare, app.selected()) {
            detail::draw(&mut pane.bottom(spare), row, app);
        }
        sites::draw(pane, app);
    }
}

fn devices(snapshot: &Snapshot, width: usize) -> Vec<Line<'static>> {
    let describe = |gpu: &Gpu| {
        let job = gpu.job.as_ref();
        let per = Per::of(snapshot);
        let mut words = format!("{}: job {}", gpu.name, known_size(job.map(|job| job.bytes)));
        if let Some(job) = job {
            words += &format!(" (peak {})", units::size(job.peak_bytes));
            words.extend(per.rate(job.rate).map(|rate| format!(" {rate}")));
        }
        let (used, capacity) = (known_size(gpu.used_bytes), known_size(gpu.capacity_bytes));
        words += &format!(", all users {used} of {capacity}");
        let forecast = job.and_then(|job| text::forecast(job, snapshot, per));
        words.extend(forecast.iter().map(|forecast| format!(", {forecast}")));
        let style = if forecast.is_some() { theme::ALARM } else { theme::PLAIN };
        labelled(&on_host(&gpu.host, format!("GPU{} ", gpu.index)), &words, style, width, 3)
    };
    snapshot.gpus.iter().flat_map(describe).collect()
}

fn layers(snapshot: &Snapshot, width: usize) -> Vec<Line<'static>> {
    if snapshot.gpu_use.is_empty() {
        return Vec::new();
    }
    let columns = [
        right("PID", if snapshot.nodes.is_empty() { 7 } else { (width / 8).max(7) }),
        left("DEVICE", 8),
        right("│     NVML", 10),
        right("│   DRIVER", 10),
        right("CONTEXT+EARLIER", 15),
        right("│ POOL HOLDS", 12),
        right("IN USE", 9),
    ];
    let table = Table::new(columns, width);
    let rows = snapshot.gpu_use.iter().map(|gpu| {
        let cells = [
            on_host(&gpu.host, gpu.pid),
            text::device(gpu.device),
            format!("│{:>9}", known_size(gpu.nvml_bytes)),
            format!("│{:>9}", units::size(gpu.driver_bytes)),
            known_size(gpu.context_and_earlier_bytes),
            format!("│{:>11}", known_size(gpu.reserved_bytes)),
            known_size(gpu.allocated_bytes),
        ];
        table.row(cells, theme::PLAIN)
    });
    let note = "The three layers are views of the same memory: do not add them up.";
    let note = labelled("", note, theme::FAINT, width, 2);
    [table.titles()].into_iter().chain(rows).chain(note).collect()
}

fn failures(snapshot: &Snapshot, width: usize) -> Vec<Line<'static>> {
    let latest = snapshot.gpu_failures.iter().rev().take(LISTED_FAILURES);
    let mut lines: Vec<Line> = latest.flat_map(|report| failure(report, width)).collect();
    if let earlier @ 1.. = snapshot.gpu_failures.len().saturating_sub(LISTED_FAILURES) {
        lines.push(format!("and {}", units::count(earlier as u64, "earlier failure")).into());
    }
    lines
}

fn failure(report: &GpuFailureReport, width: usize) -> Vec<Line<'static>> {
    let what = format!(
        "Out of memory at {}: PID {} asked {} for {} at {}",
        units::duration(report.seconds),
        on_host(&report.host, report.pid),
        text::device(report.device),
        units::size(report.requested_bytes),
        report.asked_by.label(),
    );
    let state = format!(
        "in use {}, pool held {}, free {}",
        known_size(report.allocated_bytes),
        known_size(report.reserved_bytes),
        known_size(report.free_bytes),
    );
    let mut lines = labelled("! ", &what, theme::ALARM, width, 3);
    lines.extend(labelled("  ", &state, theme::PLAIN, width, 2));
    lines.extend(report.holders.iter().take(LISTED_HOLDERS).map(|holder| {
        Line::from(format!("  {:>8} held by {}", units::size(holder.bytes), holder.label()))
    }));
    lines
}
