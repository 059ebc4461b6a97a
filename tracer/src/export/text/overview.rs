//! The parts of the report that are about the whole job.

use super::findings::more;
use super::page::{Page, WIDTH, clip};
use super::phrases::{self, percent};
use crate::model::units::{change, count, duration, size, tally};
use crate::model::{Ending, Gauge, HeapMode, Snapshot, Status};

const MAX_KILLED: usize = 8;
const MAX_GPUS: usize = 16;

pub fn job(page: &mut Page, snapshot: &Snapshot) {
    let Some(root) = snapshot.processes.first() else { return };
    page.field("Command", &clip(&root.command, 2 * WIDTH));
    let mut hosts: Vec<_> = snapshot.processes.iter().map(|p| p.host.as_str()).collect();
    hosts.sort_unstable();
    hosts.dedup();
    let mut processes = format!("PID {} on {}", root.pid, clip(&root.host, WIDTH));
    if snapshot.processes.len() > 1 {
        processes += &format!(", {} in all", count(snapshot.processes.len() as u64, "process"));
    }
    if hosts.len() > 1 {
        processes += &format!(" on {} hosts", hosts.len());
    }
    page.field("Processes", &processes);
    let span = format!(
        "{}, {}, {}",
        duration(snapshot.seconds),
        count(snapshot.epochs.len() as u64, "epoch"),
        if snapshot.trace.from_start { "from the job's start" } else { "attached while it ran" },
    );
    page.field("Traced", &span);
    let status = match snapshot.status {
        Status::Open => "no end was recorded: the trace goes on, or memcreep was killed".to_owned(),
        Status::Detached => "memcreep stopped and the job ran on".to_owned(),
        Status::Ended(ending) => format!("the job {}", phrases::ending(ending)),
    };
    page.field("Status", &status);
}

pub fn memory(page: &mut Page, snapshot: &Snapshot) {
    if snapshot.host.peak_bytes > 0 || snapshot.host.bytes > 0 {
        let sum = if snapshot.nodes.is_empty() { "" } else { ", summed over the nodes" };
        page.field("Host", &(phrases::level(&snapshot.host) + sum));
        let first =
            snapshot.nodes.iter().find(|node| node.memory.forecast == snapshot.host.forecast);
        trend(page, snapshot, &snapshot.host, first.map(|node| &node.host));
    }
    for gpu in snapshot.gpus.iter().take(MAX_GPUS) {
        let job = gpu.job.as_ref();
        let level = job.map_or_else(|| "the job's share is unknown".to_owned(), phrases::level);
        let host = gpu.host.as_ref().map(|host| format!("on {host}: ")).unwrap_or_default();
        page.field(&format!("GPU {}", gpu.index), &(host + &level));
        let whole = [(gpu.used_bytes, "used by all processes"), (gpu.capacity_bytes, "in all")];
        match phrases::known_sizes(&whole).as_str() {
            "" => page.field_line("", &gpu.name),
            sizes => page.field_line("", &format!("{}: {sizes}", clip(&gpu.name, 40))),
        }
        if let Some(job) = job {
            trend(page, snapshot, job, None);
        }
    }
    more(page, snapshot.gpus.len(), MAX_GPUS);
}

fn trend(page: &mut Page, snapshot: &Snapshot, gauge: &Gauge, host: Option<&String>) {
    page.field("  Growth", &phrases::rate(gauge.rate).unwrap_or_default());
    if let Some(forecast) = gauge.forecast {
        let host = host.map(|host| format!(", on {host} first")).unwrap_or_default();
        page.field("  Forecast", &(phrases::full_in(snapshot, forecast) + &host));
    }
}

pub fn oom_kills(page: &mut Page, snapshot: &Snapshot) {
    let killed = snapshot.processes.iter().filter(|p| p.ending == Some(Ending::OutOfMemory));
    let killed: Vec<_> = killed.collect();
    for process in killed.iter().take(MAX_KILLED) {
        let rank = process.rank.map(|rank| format!(" (rank {rank})")).unwrap_or_default();
        let host = clip(&process.host, 30);
        page.line(&format!("  PID {}{rank} on {host}: {}", process.pid, process.command));
    }
    if killed.len() > MAX_KILLED {
        page.line(&format!("  ... and {} more", killed.len() - MAX_KILLED));
    }
}

pub fn books(page: &mut Page, snapshot: &Snapshot) {
    let books = &snapshot.books;
    let mut entry = |name: &str, amount: String| page.line(&format!("  {name:<26}{amount:>10}"));
    let parts = books.total.parts().into_iter().filter(|&(_, bytes)| bytes != 0);
    let parts: Vec<_> = parts.collect();
    if books.baseline_bytes > 0 || books.total.change != 0 || !parts.is_empty() {
        entry("Held when tracing began", size(books.baseline_bytes));
        entry("Change since", change(books.total.change as f64));
    }
    for (name, bytes) in parts {
        entry(&format!("  {name}"), change(bytes as f64));
    }
    if let Some(share) = books.explained {
        page.wrap("  ", &format!("The findings explain {} of the growth.", percent(share)));
    }
    if snapshot.page_cache_bytes > 0 {
        let cache = size(snapshot.page_cache_bytes);
        page.wrap(
            "  ",
            &format!("Not counted: {cache} of page cache, which the kernel can reclaim."),
        );
    }
}

pub fn gpu_layers(page: &mut Page, snapshot: &Snapshot) {
    let row = |[pid, device, cells @ ..]: [&str; 7]| {
        format!("  {pid:<9}{device:<8}{}", cells.map(|cell| format!("{cell:>15}")).concat())
    };
    if !snapshot.gpu_use.is_empty() {
        let names = ["PID", "Device", "NVML", "Context+older", "Driver", "Reserved", "Allocated"];
        page.line(&row(names));
    }
    let mut host = &None;
    for used in snapshot.gpu_use.iter().take(4 * MAX_GPUS) {
        if let (true, Some(name)) = (std::mem::replace(&mut host, &used.host) != host, host) {
            page.line(&format!("  {name}"));
        }
        let [nvml, context, driver, reserved, allocated] = [
            used.nvml_bytes,
            used.context_and_earlier_bytes,
            Some(used.driver_bytes),
            used.reserved_bytes,
            used.allocated_bytes,
        ]
        .map(|bytes| bytes.map_or_else(|| "unknown".to_owned(), size));
        let device =
            used.device.map_or_else(|| "unknown".to_owned(), |_| phrases::device(used.device));
        let pid = used.pid.to_string();
        page.line(&row([&pid, &device, &nvml, &context, &driver, &reserved, &allocated]));
    }
    more(page, snapshot.gpu_use.len(), 4 * MAX_GPUS);
}

pub fn tracing(page: &mut Page, snapshot: &Snapshot) {
    let tracing = &snapshot.tracing;
    if snapshot.seconds > 0.0 && snapshot.trace.has_probes() {
        let mut heap = format!("traced for {} of the time", percent(tracing.heap_share));
        if tracing.heap_mode == HeapMode::Off && tracing.heap_share == 0.0 {
            heap = "not traced (--heap off)".to_owned();
        } else if tracing.heap_windows.len() > 1 && tracing.heap_share < 1.0 {
            heap += ", in windows; frees between them were not seen";
        }
        page.field("Heap", &heap);
        let cost = percent(tracing.cost);
        page.field("Cost", &format!("{cost} of the time of the worst-hit process, by estimate"));
    }
    page.field("Lost", &tally(&tracing.losses.harmful()));
    page.field("Under load", &tally(&tracing.losses.harmless()));
}

/// Says so when the figures cannot be fully trusted.
pub fn incomplete(page: &mut Page, snapshot: &Snapshot) {
    let tracing = &snapshot.tracing;
    let mut reasons = Vec::new();
    if tracing.losses.lost() > 0 {
        reasons.push(format!("the probes lost {}", count(tracing.losses.lost(), "event")));
    }
    if tracing.damaged {
        reasons.push("part of the recording could not be read".to_owned());
    }
    if !reasons.is_empty() {
        let reasons = reasons.join(", and ");
        let risk = "Figures may be wrong: a lost free looks like a leak.";
        page.blank();
        page.wrap("", &format!("This trace is incomplete: {reasons}. {risk}"));
    }
}
