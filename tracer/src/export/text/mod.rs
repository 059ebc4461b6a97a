//! The report that a person reads: the answer first, then the evidence, then the detail.

mod findings;
mod nodes;
mod overview;
mod page;
pub(super) mod phrases;
mod stack;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use self::page::{Page, WIDTH, clip};
use crate::model::units::{change, duration, size};
use crate::model::{Outlook, Snapshot};

/// No line is wider than 100 columns.
pub fn write(snapshot: &Snapshot, out: &mut dyn Write) -> io::Result<()> {
    write_within(WIDTH, snapshot, out)
}

/// The same, with prose wrapped for a terminal of so many columns. Tables keep their width.
pub fn write_within(columns: usize, snapshot: &Snapshot, out: &mut dyn Write) -> io::Result<()> {
    let mut page = Page::new(columns.clamp(40, WIDTH));
    page.wrap("", &snapshot.headline);
    overview::incomplete(&mut page, snapshot);
    page.section("Job", |page| overview::job(page, snapshot));
    page.section("Memory", |page| overview::memory(page, snapshot));
    page.section("Growing unlike the others", |page| nodes::outliers(page, snapshot));
    page.section("Host memory by node", |page| nodes::nodes(page, snapshot));
    page.section("Killed by the kernel: out of memory", |page| overview::oom_kills(page, snapshot));
    findings::gpu_failures(&mut page, &snapshot.gpu_failures);
    findings::findings(&mut page, snapshot);
    page.section("Where the host memory went", |page| overview::books(page, snapshot));
    page.section("GPU memory by layer (the layers overlap: do not add them)", |page| {
        overview::gpu_layers(page, snapshot);
    });
    let steady = match snapshot.outlook {
        Outlook::TooEarly => "Largest lines so far",
        _ => "Largest steady lines",
    };
    page.section(steady, |page| findings::steady(page, snapshot));
    page.section("Tracing", |page| overview::tracing(page, snapshot));
    page.section("Notes", |page| snapshot.notes.iter().for_each(|note| page.wrap("  - ", note)));
    out.write_all(page.text.as_bytes())
}

/// Where things stand, on one line with no newline.
pub fn progress(snapshot: &Snapshot) -> String {
    let host = &snapshot.host;
    let mut parts = vec![format!("[{}]", duration(snapshot.seconds))];
    parts.extend(snapshot.epochs.last().map(|epoch| clip(&epoch.label, WIDTH / 4)));
    parts.push(format!("host {}", size(host.bytes)));
    if host.rate.per_epoch != 0.0 {
        parts.push(format!("{}/epoch", change(host.rate.per_epoch)));
    }
    parts.extend(host.forecast.map(|left| format!("full in {}", phrases::time_left(left))));
    let gpus = || snapshot.gpus.iter().filter_map(|gpu| gpu.job.as_ref());
    let gpu_bytes = gpus().map(|job| job.bytes).reduce(u64::saturating_add);
    parts.extend(gpu_bytes.map(|bytes| format!("GPU {}", size(bytes))));
    let first_full =
        gpus().filter_map(|job| job.forecast).min_by(|a, b| a.seconds.0.total_cmp(&b.seconds.0));
    parts.extend(first_full.map(|left| format!("full in {}", phrases::time_left(left))));
    if snapshot.tracing.losses.lost() > 0 {
        parts.push(format!("lost {}", snapshot.tracing.losses.lost()));
    }
    let alarm = snapshot.rows.iter().find_map(|row| {
        let verdict = row.verdict.as_ref().filter(|verdict| verdict.alarm)?;
        Some(format!("{} at {}", verdict.kind.name(), clip(&row.label(), WIDTH / 2)))
    });
    parts.push(alarm.unwrap_or_else(|| phrases::outlook(snapshot.outlook).to_owned()));
    parts.join("  ")
}
