//! The parts of the report that point at lines of code.

use super::page::Page;
use super::{nodes, phrases, stack};
use crate::model::units::{duration, size};
use crate::model::{GpuFailureReport, Memory, Row, Snapshot, Verdict, on_host};

const MAX_IN_FULL: usize = 10;
const MAX_IN_BRIEF: usize = 20;
const MAX_FAILURES: usize = 3;
const MAX_HOLDERS: usize = 5;
const MAX_STEADY: usize = 5;

pub fn findings(page: &mut Page, snapshot: &Snapshot) {
    let findings = snapshot.rows.iter().filter_map(|row| Some((row, row.verdict.as_ref()?)));
    let findings: Vec<_> = findings.collect();
    for (number, (row, verdict)) in (1..).zip(findings.iter().take(MAX_IN_FULL)) {
        let heading = format!("Finding {number}: {} at {}", kind(verdict), row.label());
        page.section(&heading, |page| finding(page, row, verdict));
    }
    let others = findings.get(MAX_IN_FULL..).unwrap_or_default();
    page.section("Other findings", |page| {
        for (row, verdict) in others.iter().take(MAX_IN_BRIEF) {
            page.line(&format!("{} {} at {}", amount(row), kind(verdict), row.label()));
        }
        more(page, others.len(), MAX_IN_BRIEF);
    });
}

fn finding(page: &mut Page, row: &Row, verdict: &Verdict) {
    page.field("Rate", &phrases::rate(row.rate).unwrap_or_else(|| "not growing now".to_owned()));
    let mut live = format!("{} of {} memory", size(row.live_bytes), row.memory.in_prose());
    if row.memory == Memory::Gpu && row.device.is_some() {
        live += &format!(" on {}", phrases::device(row.device));
    }
    match row.live_blocks {
        0 => live += &format!(" ({})", row.measured),
        blocks => live += &format!(" ({}: {blocks})", row.measured),
    }
    page.field("Live", &live);
    if row.shares.is_empty() {
        page.field(if row.pids.len() == 1 { "PID" } else { "PIDs" }, &phrases::pids(&row.pids));
    }
    nodes::shares(page, row);
    page.field("Confidence", verdict.confidence.name());
    page.field("Evidence", &verdict.evidence);
    stack::write(page, &row.stack, row.blamed);
    page.field("Advice", &verdict.advice);
}

pub fn gpu_failures(page: &mut Page, failures: &[GpuFailureReport]) {
    for failure in failures.iter().take(MAX_FAILURES) {
        let heading = format!(
            "GPU out of memory: PID {} asked for {} on {}, {} into the trace",
            on_host(&failure.host, failure.pid),
            size(failure.requested_bytes),
            phrases::device(failure.device),
            duration(failure.seconds),
        );
        page.blank();
        page.line(&heading);
        let totals = [
            (failure.allocated_bytes, "allocated"),
            (failure.reserved_bytes, "reserved"),
            (failure.free_bytes, "free"),
        ];
        page.field("At the time", &phrases::known_sizes(&totals));
        stack::write(page, &failure.asked_by.stack, failure.asked_by.blamed);
        for (index, holder) in failure.holders.iter().take(MAX_HOLDERS).enumerate() {
            let line = format!("{:>8}  {}", size(holder.bytes), holder.label());
            page.field_line(if index == 0 { "Held by" } else { "" }, &line);
        }
    }
    more(page, failures.len(), MAX_FAILURES);
}

/// The largest lines that have no verdict.
pub fn steady(page: &mut Page, snapshot: &Snapshot) {
    let rows = snapshot.rows.iter().filter(|row| row.verdict.is_none() && row.live_bytes > 0);
    for row in rows.take(MAX_STEADY) {
        page.line(&format!("{} {} ({})", amount(row), row.label(), row.measured));
    }
}

pub fn more(page: &mut Page, total: usize, shown: usize) {
    if total > shown {
        page.line(&format!("  ... and {} more, which --json lists", total - shown));
    }
}

fn kind(verdict: &Verdict) -> String {
    format!("{}{}", verdict.kind.name(), if verdict.alarm { " (ALARM)" } else { "" })
}

fn amount(row: &Row) -> String {
    format!("  {:>8}  {:<7}", size(row.live_bytes), row.memory.in_prose())
}
