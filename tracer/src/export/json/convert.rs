//! From a snapshot to the report's schema.

use super::schema::*;
use crate::model::{self, Origin, Outlook, Snapshot, Status};

pub fn report(snapshot: &Snapshot) -> Report<'_> {
    let (status, job_ending) = status(snapshot.status);
    let host = &snapshot.trace.host;
    let books = &snapshot.books;
    Report {
        schema: VERSION,
        complete: snapshot.is_complete(),
        headline: &snapshot.headline,
        outlook: outlook(snapshot.outlook),
        status,
        ending: job_ending,
        seconds: snapshot.seconds,
        settled_seconds: model::seconds(snapshot.settled_at),
        trace: trace(&snapshot.trace),
        epochs: snapshot.epochs.iter().map(epoch).collect(),
        processes: snapshot.processes.iter().map(process).collect(),
        findings: snapshot.findings().map(site).collect(),
        sites: snapshot.rows.iter().filter(|row| row.verdict.is_none()).map(site).collect(),
        host: gauge(&snapshot.host),
        page_cache_bytes: snapshot.page_cache_bytes,
        books: Books {
            baseline_bytes: books.baseline_bytes,
            explained_share: books.explained,
            total: balance(&books.total),
            by_epoch: books.by_epoch.iter().map(balance).collect(),
        },
        gpus: snapshot.gpus.iter().map(|each| gpu(each, host)).collect(),
        gpu_use: snapshot.gpu_use.iter().map(|each| gpu_use(each, host)).collect(),
        gpu_failures: snapshot.gpu_failures.iter().map(|each| gpu_failure(each, host)).collect(),
        tracing: tracing(&snapshot.tracing),
        notes: &snapshot.notes,
        nodes: snapshot.nodes.iter().map(node).collect(),
        outliers: snapshot.outliers.iter().map(outlier).collect(),
    }
}

fn status(status: Status) -> (&'static str, Option<Ending>) {
    match status {
        Status::Open => ("open", None),
        Status::Detached => ("detached", None),
        Status::Ended(how) => ("ended", Some(ending(how))),
    }
}

fn outlook(outlook: Outlook) -> &'static str {
    match outlook {
        Outlook::TooEarly => "too-early",
        Outlook::Healthy => "healthy",
        Outlook::Growing => "growing",
    }
}

fn node(node: &model::NodeRow) -> Node<'_> {
    let (status, ending) = status(node.status);
    Node {
        file: &node.file,
        host: &node.host,
        ranks: &node.ranks,
        outlook: outlook(node.outlook),
        status,
        ending,
        lined_up_by: if node.has_the_epochs { "epochs" } else { "clock" },
        memory: gauge(&node.memory),
    }
}

fn outlier(outlier: &model::Outlier) -> Outlier<'_> {
    Outlier {
        host: &outlier.host,
        rank: outlier.rank,
        memory: outlier.memory,
        rate: rate(outlier.rate),
        median_bytes_per_epoch: rate(outlier.usual).bytes_per_epoch,
        fastest_line: &outlier.line,
    }
}

fn share(share: &model::Share) -> Share<'_> {
    let model::Share { host, pids, ranks, live_bytes, .. } = share;
    Share { host, pids, ranks, live_bytes: *live_bytes, rate: rate(share.rate) }
}

fn ending(ending: model::Ending) -> Ending {
    let (kind, code, signal) = match ending {
        model::Ending::Exited(code) => ("exited", Some(code), None),
        model::Ending::Signalled(signal) => ("signalled", None, Some(signal)),
        model::Ending::OutOfMemory => ("out-of-memory", None, None),
        model::Ending::Exec => ("exec", None, None),
        model::Ending::Unknown => ("unknown", None, None),
    };
    Ending { kind, code, signal }
}

fn trace(trace: &model::TraceInfo) -> Trace<'_> {
    // Both are zero when the recording's first block was lost.
    let known = |value| (value != 0).then_some(value);
    Trace {
        host: &trace.host,
        version: &trace.version,
        started_unix_seconds: known(trace.started_unix_seconds),
        sample_bytes: known(trace.sample_bytes),
        from_start: trace.from_start,
    }
}

fn epoch(epoch: &model::Epoch) -> Epoch<'_> {
    Epoch {
        label: &epoch.label,
        start_seconds: epoch.start_seconds,
        end_seconds: epoch.end_seconds,
    }
}

fn process(process: &model::ProcessRow) -> Process<'_> {
    Process {
        host: &process.host,
        pid: process.pid,
        parent: process.parent,
        command: &process.command,
        rank: process.rank,
        ending: process.ending.map(ending),
        bytes: process.bytes,
        rate: rate(process.rate),
        heap_share: process.heap_share,
        cost_share: process.cost,
    }
}

fn rate(rate: model::Rate) -> Rate {
    Rate { bytes_per_epoch: rate.per_epoch.round() as i64, bytes_per_second: rate.per_second }
}

fn site(row: &model::Row) -> Site<'_> {
    let verdict = row.verdict.as_ref();
    Site {
        kind: verdict.map(|verdict| verdict.kind),
        alarm: row.is_alarm(),
        confidence: verdict.map(|verdict| verdict.confidence),
        evidence: verdict.map(|verdict| verdict.evidence.as_str()),
        advice: verdict.map(|verdict| verdict.advice.as_str()),
        memory: row.memory,
        device: row.device,
        measured: row.measured,
        pids: &row.pids,
        by_node: row.shares.iter().map(share).collect(),
        live_bytes: row.live_bytes,
        live_blocks: row.live_blocks,
        rate: rate(row.rate),
        live_bytes_by_epoch: &row.bytes_by_epoch,
        live_blocks_by_epoch: &row.blocks_by_epoch,
        floor_bytes: &row.floors,
        blame: blame(&row.stack, row.blamed),
    }
}

fn blame(stack: &model::Stack, blamed: Option<usize>) -> Blame<'_> {
    let blamed_index = blamed.filter(|&index| index < stack.len());
    Blame {
        blamed_frame: blamed_index.map(|index| frame(&stack[index])),
        blamed_index,
        stack: stack.iter().map(|each| frame(each)).collect(),
    }
}

fn frame(frame: &model::Frame) -> Frame<'_> {
    Frame {
        function: &frame.function,
        file: frame.file.as_deref(),
        line: frame.line,
        language: frame.language,
        module: frame.module.as_deref(),
        origin: match frame.origin {
            Origin::User => "user",
            Origin::Library => "library",
            Origin::Runtime => "runtime",
            Origin::Marker => "marker",
        },
        source: frame.source.as_deref(),
    }
}

fn gauge(gauge: &model::Gauge) -> Gauge {
    Gauge {
        bytes: gauge.bytes,
        peak_bytes: gauge.peak_bytes,
        rate: rate(gauge.rate),
        limit_bytes: gauge.limit.map(|limit| limit.bytes),
        limit_source: gauge.limit.map(|limit| limit.source),
        forecast: gauge.forecast.map(|model::Forecast { seconds, epochs }| Forecast {
            soonest_seconds: seconds.0,
            latest_seconds: seconds.1,
            soonest_epochs: epochs.0,
            latest_epochs: epochs.1,
        }),
        history: gauge.history.iter().map(|&(seconds, bytes)| Reading { seconds, bytes }).collect(),
    }
}

fn balance(balance: &model::Balance) -> Balance {
    Balance {
        change_bytes: balance.change,
        heap_bytes: balance.heap,
        python_objects_bytes: balance.python_objects,
        mappings_bytes: balance.mappings,
        shared_bytes: balance.shared,
        unshared_bytes: balance.unshared,
        slack_bytes: balance.slack,
        unexplained_bytes: balance.unexplained,
    }
}

fn gpu<'a>(gpu: &'a model::Gpu, host: &'a str) -> Gpu<'a> {
    Gpu {
        host: gpu.host.as_deref().unwrap_or(host),
        index: gpu.index,
        uuid: &gpu.uuid,
        name: &gpu.name,
        job: gpu.job.as_ref().map(gauge),
        used_bytes: gpu.used_bytes,
        capacity_bytes: gpu.capacity_bytes,
    }
}

fn gpu_use<'a>(used: &'a model::GpuUse, host: &'a str) -> GpuUse<'a> {
    GpuUse {
        host: used.host.as_deref().unwrap_or(host),
        pid: used.pid,
        device: used.device,
        nvml_bytes: used.nvml_bytes,
        driver_bytes: used.driver_bytes,
        context_and_earlier_bytes: used.context_and_earlier_bytes,
        reserved_bytes: used.reserved_bytes,
        allocated_bytes: used.allocated_bytes,
    }
}

fn gpu_failure<'a>(failure: &'a model::GpuFailureReport, host: &'a str) -> GpuFailure<'a> {
    GpuFailure {
        host: failure.host.as_deref().unwrap_or(host),
        seconds: failure.seconds,
        pid: failure.pid,
        device: failure.device,
        requested_bytes: failure.requested_bytes,
        allocated_bytes: failure.allocated_bytes,
        reserved_bytes: failure.reserved_bytes,
        free_bytes: failure.free_bytes,
        asked_by: holder(&failure.asked_by),
        holders: failure.holders.iter().map(holder).collect(),
    }
}

fn holder(holder: &model::Holder) -> Holder<'_> {
    Holder { bytes: holder.bytes, blame: blame(&holder.stack, holder.blamed) }
}

fn tracing(tracing: &model::Tracing) -> Tracing {
    let window = |&(start_seconds, end_seconds)| Window { start_seconds, end_seconds };
    let losses = &tracing.losses;
    Tracing {
        heap_mode: tracing.heap_mode,
        heap_share: tracing.heap_share,
        heap_windows: tracing.heap_windows.iter().map(window).collect(),
        cost_share: tracing.cost,
        damaged: tracing.damaged,
        lost_events: losses.lost(),
        losses: Losses {
            allocations: losses.allocations,
            frees: losses.frees,
            process_events: losses.process_events,
            table_full: losses.table_full,
            unreadable: losses.unreadable,
            stacks: losses.stacks,
            output: losses.output,
            coarsened: losses.coarsened,
            unknown_frees: losses.unknown_frees,
        },
    }
}
