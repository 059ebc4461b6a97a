//! A made-up job.

use std::sync::Arc;

use crate::model::*;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const EPOCHS: u64 = 12;
const EPOCH_SECONDS: f64 = 200.0;

pub fn python(file: &str, line: u32, function: &str, source: Option<&str>) -> Arc<Frame> {
    Arc::new(Frame {
        file: Some(file.to_owned()),
        line: Some(line),
        language: Language::Python,
        origin: if source.is_some() { Origin::User } else { Origin::Library },
        source: source.map(str::to_owned),
        ..Frame::marker(function)
    })
}

pub fn native(module: &str, function: &str, origin: Origin) -> Arc<Frame> {
    Arc::new(Frame { module: Some(module.to_owned()), origin, ..Frame::marker(function) })
}

/// A stack whose fourth frame is the given line.
fn stack(file: &str, line: u32, function: &str, source: &str) -> Stack {
    let torch = "/venv/torch/lib/libtorch_cpu.so";
    Arc::new([
        native("/usr/bin/python3.12", "Py_RunMain", Origin::Runtime),
        python("/job/train.py", 140, "<module>", Some("main()")),
        python("/job/train.py", 121, "main", Some("        run_epoch(model, loader)")),
        python(&format!("/job/{file}"), line, function, Some(source)),
        python("/venv/torch/_tensor.py", 1083, "clone", None),
        native(torch, "at::native::clone", Origin::Library),
        native(torch, "c10::alloc_cpu", Origin::Library),
        native("/usr/lib/libc.so.6", "posix_memalign", Origin::Runtime),
    ])
}

fn rate(per_epoch: u64) -> Rate {
    Rate { per_second: per_epoch as f64 / EPOCH_SECONDS, per_epoch: per_epoch as f64 }
}

fn row(key: u64, stack: Stack, bytes: impl Fn(u64) -> u64) -> Row {
    let bytes_by_epoch: Vec<u64> = (1..=EPOCHS).map(&bytes).collect();
    Row {
        key,
        shares: Vec::new(),
        verdict: None,
        memory: Memory::Host,
        device: None,
        measured: "heap blocks",
        pids: vec![41],
        live_bytes: bytes(EPOCHS),
        live_blocks: bytes(EPOCHS) / MIB,
        rate: Rate::default(),
        blocks_by_epoch: bytes_by_epoch.iter().map(|bytes| bytes / MIB).collect(),
        floors: bytes_by_epoch.clone(),
        bytes_by_epoch,
        stack,
        blamed: Some(3),
    }
}

fn verdict(kind: Kind, alarm: bool) -> Option<Verdict> {
    let evidence = "The floor of live bytes rose in 11 of the last 11 epochs, and so did the number \
                    of blocks, at about the same pace.";
    let advice = "Find what keeps these objects: a list, a dictionary or an autograd graph.";
    let (evidence, advice) = (evidence.to_owned(), advice.to_owned());
    Some(Verdict { kind, alarm, confidence: Confidence::High, evidence, advice })
}

fn rows() -> Vec<Row> {
    let leak = stack("train.py", 88, "log_metrics", "    history.append(loss.clone())");
    let unshared = stack("data.py", 31, "__getitem__", "return self.samples[index]");
    let buffers = stack("データ.py", 140, "読み込み", "buffer.resize(len(sample))");
    let pool = stack("model.py", 57, "forward", "scores = q @ k.transpose(-2, -1)");
    let pinned = stack("data.py", 64, "collate", "return batch.pin_memory()");
    let table = stack("vocab.py", 12, "load", "self.table = json.load(file)");
    vec![
        Row {
            verdict: verdict(Kind::Leak, true),
            rate: rate(380 * MIB),
            ..row(1, leak, |epoch| epoch * 380 * MIB)
        },
        Row {
            verdict: verdict(Kind::CopyOnWrite, true),
            rate: rate(30 * MIB),
            measured: "resident pages",
            pids: vec![42, 43, 44, 45],
            ..row(2, unshared, |epoch| epoch * 30 * MIB)
        },
        Row {
            verdict: verdict(Kind::Plateau, false),
            ..row(3, buffers, |epoch| epoch.min(4) * 280 * MIB)
        },
        Row {
            verdict: verdict(Kind::Pool, false),
            memory: Memory::Gpu,
            device: Some(0),
            measured: "driver blocks",
            ..row(4, pool, |epoch| (3 + epoch / 6) * GIB)
        },
        row(5, table, |epoch| (900 + epoch % 3) * MIB),
        Row { memory: Memory::Pinned, measured: "pinned blocks", ..row(6, pinned, |_| 64 * MIB) },
    ]
}

fn gauge(limit: Limit, bytes: impl Fn(u64) -> u64) -> Gauge {
    let history: Vec<_> = (0..=240).map(|step| (step as f64 * 10.0, bytes(step))).collect();
    let peak_bytes = history.iter().map(|point| point.1).max().unwrap();
    Gauge { bytes: bytes(240), peak_bytes, limit: Some(limit), history, ..Gauge::default() }
}

fn process(pid: u32) -> ProcessRow {
    let root = pid == 41;
    ProcessRow {
        host: "node1".to_owned(),
        pid,
        parent: if root { 40 } else { 41 },
        command: "python train.py --config large.yaml".to_owned(),
        rank: root.then_some(0),
        ending: (pid == 46).then_some(Ending::Exited(0)),
        bytes: if root { 16 * GIB } else { 610 * MIB },
        rate: rate(if root { 380 * MIB } else { 0 }),
        heap_share: if root { 0.12 } else { 1.0 },
        cost: if root { 0.012 } else { 0.001 },
    }
}

fn balance(epochs: i64) -> Balance {
    let [change, heap, unshared, slack, unexplained] =
        [410, 380, 30, -2, 2].map(|mib| (mib << 20) * epochs);
    Balance { change, heap, unshared, slack, unexplained, ..Balance::default() }
}

pub fn epochs(count: u64) -> Vec<Epoch> {
    let epoch = |at: u64| Epoch {
        label: format!("epoch {}", at + 1),
        start_seconds: at as f64 * EPOCH_SECONDS,
        end_seconds: (at + 1) as f64 * EPOCH_SECONDS,
    };
    (0..count).map(epoch).collect()
}

pub fn snapshot() -> Snapshot {
    let rows = rows();
    let holder =
        |row: &Row| Holder { bytes: row.live_bytes, stack: row.stack.clone(), blamed: Some(3) };
    let host = Limit { bytes: 32 * GIB, source: LimitSource::Cgroup };
    let card = Limit { bytes: 24 * GIB, source: LimitSource::Gpu };
    let gpu_use = GpuUse {
        host: None,
        pid: 41,
        device: Some(0),
        nvml_bytes: Some(6 * GIB),
        driver_bytes: 5 * GIB,
        context_and_earlier_bytes: Some(GIB),
        reserved_bytes: Some(5 * GIB),
        allocated_bytes: Some(1300 * MIB),
    };
    let unseen = GpuUse {
        host: None,
        pid: 42,
        device: None,
        nvml_bytes: None,
        driver_bytes: 0,
        context_and_earlier_bytes: None,
        reserved_bytes: None,
        allocated_bytes: None,
    };
    Snapshot {
        trace: TraceInfo { sample_bytes: 32 << 10, ..TraceInfo::default() },
        seconds: 2400.0,
        outlook: Outlook::Growing,
        headline: "train.py:88 log_metrics leaks 380 MiB an epoch.".to_owned(),
        epochs: epochs(EPOCHS),
        processes: (41..=46).map(process).collect(),
        host: Gauge {
            rate: rate(410 * MIB),
            forecast: Some(Forecast { seconds: (5600.0, 8000.0), epochs: (28.0, 40.0) }),
            ..gauge(host, |step| (13_920 + step * 41 / 2 + step % 20 * 30) * MIB)
        },
        page_cache_bytes: 2200 * MIB,
        gpus: vec![Gpu {
            host: None,
            index: 0,
            uuid: "GPU-0".to_owned(),
            name: "NVIDIA L4".to_owned(),
            job: Some(gauge(card, |step| (4 + step / 120) * GIB)),
            used_bytes: Some(7 * GIB),
            capacity_bytes: Some(24 * GIB),
        }],
        gpu_use: vec![gpu_use, unseen],
        books: Books {
            baseline_bytes: 13_920 * MIB,
            total: balance(12),
            by_epoch: vec![balance(1); 12],
            explained: Some(0.97),
        },
        gpu_failures: vec![GpuFailureReport {
            host: None,
            seconds: 1210.0,
            pid: 41,
            device: Some(0),
            requested_bytes: 20 * GIB,
            allocated_bytes: Some(4 * GIB),
            reserved_bytes: Some(5 * GIB),
            free_bytes: None,
            asked_by: holder(&rows[3]),
            holders: vec![holder(&rows[3])],
        }],
        tracing: Tracing {
            heap_share: 0.12,
            heap_windows: vec![(0.0, 150.0), (1300.0, 1440.0)],
            cost: 0.012,
            losses: Losses { unknown_frees: 5120, ..Losses::default() },
            ..Tracing::default()
        },
        notes: vec![
            "PID 45 uses an allocator without symbols, so its heap is not traced.".to_owned(),
        ],
        rows,
        ..Snapshot::default()
    }
}

pub fn profile() -> Profile {
    let host = rows().into_iter().filter(|row| row.memory == Memory::Host);
    let sample =
        |row: Row| Sample { stack: row.stack, bytes: row.live_bytes, blocks: row.live_blocks };
    let title = "python train.py, now".to_owned();
    Profile { title, memory: Memory::Host, samples: host.map(sample).collect() }
}
