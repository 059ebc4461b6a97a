//! Made-up profiles and snapshots for the tests of every format.

use std::io::{self, Write};
use std::sync::Arc;

use crate::model::*;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Names that mean something to one format or another.
pub const HOSTILE: [&str; 12] = [
    "a;b",
    "two\nlines 7\r\n",
    "</title><script>alert(1)</script>",
    "]]><!-- &amp; \"'\\",
    "\x1b[2J\x1b]0;title\x07\u{9b}1m\0\x7f",
    "kernel_[k]",
    "worker 12",
    "42",
    "# comment",
    "",
    "\u{202e}desrever\u{2028}\u{ffff}",
    "训练循环 👩‍🔬 ☺\u{fe0f}",
];

pub fn written(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// Fails if a terminal would act on anything in `text` but its newlines.
pub fn assert_inert(text: &str) {
    for line in text.split('\n') {
        assert_eq!(line, units::printable(line));
    }
}

pub fn native(function: &str) -> Frame {
    Frame {
        module: Some("/lib/libx.so".into()),
        origin: Origin::Library,
        ..Frame::marker(function)
    }
}

pub fn python(function: &str, file: &str, line: u32, origin: Origin) -> Frame {
    let (file, line, language) = (Some(file.into()), Some(line), Language::Python);
    Frame { file, line, language, origin, ..Frame::marker(function) }
}

pub fn user(function: &str, line: u32) -> Frame {
    python(function, "/job/train.py", line, Origin::User)
}

pub fn stack(frames: Vec<Frame>) -> Stack {
    frames.into_iter().map(Arc::new).collect()
}

pub fn sample(frames: Vec<Frame>, bytes: u64) -> Sample {
    Sample { stack: stack(frames), bytes, blocks: 1 }
}

fn profile_of(samples: Vec<Sample>) -> Profile {
    Profile { title: "python train.py, epoch 3".into(), memory: Memory::Host, samples }
}

/// A profile whose stacks are one frame deep.
pub fn flat(samples: &[(&str, u64)]) -> Profile {
    profile_of(samples.iter().map(|&(name, bytes)| sample(vec![native(name)], bytes)).collect())
}

pub fn profile() -> Profile {
    let logging = vec![user("<module>", 120), user("log_metrics", 88), native("malloc")];
    let loading =
        vec![user("<module>", 120), user("load", 31), native("Buffer::grow"), native("malloc")];
    profile_of(vec![
        sample(logging.clone(), 4000),
        sample(loading, 3000),
        sample(Vec::new(), 500),
        sample(logging, 1000),
    ])
}

fn hostile_frames(name: &str) -> Vec<Frame> {
    let python = Frame { source: Some(name.into()), ..python(name, name, 1, Origin::User) };
    vec![Frame::marker(name), python, Frame { module: Some(name.into()), ..native(name) }]
}

/// For each hostile name, 100 bytes under a stack of three frames.
pub fn hostile_profile() -> Profile {
    let samples = HOSTILE.map(|name| sample(hostile_frames(name), 100));
    Profile { title: HOSTILE[2..5].concat(), ..profile_of(samples.into()) }
}

fn rate(per_epoch: u64) -> Rate {
    Rate { per_second: per_epoch as f64 / 200.0, per_epoch: per_epoch as f64 }
}

fn steady_row() -> Row {
    Row {
        key: 1,
        verdict: None,
        memory: Memory::Host,
        device: None,
        measured: "heap blocks",
        pids: vec![41],
        shares: Vec::new(),
        live_bytes: 900 * MIB,
        live_blocks: 12,
        rate: Rate::default(),
        bytes_by_epoch: vec![900 * MIB; 2],
        blocks_by_epoch: vec![12; 2],
        floors: Vec::new(),
        stack: stack(vec![user("build_model", 20)]),
        blamed: Some(0),
    }
}

fn leak() -> Row {
    let source = Some("history.append(loss.detach().clone())".into());
    let mut frames = vec![
        Frame::marker(Frame::CUT),
        user("<module>", 120),
        python("fit", "/lib/trainer.py", 544, Origin::Library),
        python("_run", "/lib/trainer.py", 989, Origin::Library),
        Frame { source, ..user("log_metrics", 88) },
    ];
    frames.extend(["dispatch", "clone", "empty_like", "empty", "alloc_cpu", "malloc"].map(native));
    Row {
        verdict: Some(Verdict {
            kind: Kind::Leak,
            alarm: true,
            confidence: Confidence::High,
            evidence: "Live bytes rose in each of the last 12 periods, and the number of blocks \
                       rose with them, so blocks are being kept."
                .into(),
            advice: "Look for a list or a cache that this line adds to.".into(),
        }),
        pids: vec![41, 42],
        live_bytes: 760 * MIB,
        live_blocks: 3040,
        rate: rate(380 * MIB),
        bytes_by_epoch: vec![380 * MIB, 760 * MIB],
        blocks_by_epoch: vec![1520, 3040],
        stack: stack(frames),
        blamed: Some(4),
        ..steady_row()
    }
}

/// A leaking job with something in every part of the snapshot.
pub fn snapshot() -> Snapshot {
    let process = |pid, bytes, ending| ProcessRow {
        host: "node1".into(),
        pid,
        parent: pid - 1,
        command: "python train.py".into(),
        rank: (pid == 41).then_some(0),
        ending,
        bytes,
        rate: rate(205 * MIB),
        heap_share: 0.25,
        cost: 0.012,
    };
    let holder = |bytes, frame| Holder { bytes, stack: stack(vec![frame]), blamed: Some(0) };
    let epoch = |label: &str, start_seconds| Epoch {
        label: label.into(),
        start_seconds,
        end_seconds: start_seconds + 200.0,
    };
    let balance = |epochs: i64| Balance {
        change: (410 * epochs) << 20,
        heap: (380 * epochs) << 20,
        slack: (-10 * epochs) << 20,
        unexplained: (40 * epochs) << 20,
        ..Balance::default()
    };
    Snapshot {
        trace: TraceInfo {
            host: "node1".into(),
            version: "0.1.0".into(),
            started_unix_seconds: 1_700_000_000,
            sample_bytes: 512 << 10,
            ..TraceInfo::default()
        },
        seconds: 400.0,
        status: Status::Detached,
        outlook: Outlook::Growing,
        headline: "train.py:88 log_metrics leaks 380 MiB per epoch.".into(),
        epochs: vec![epoch("epoch 1", 0.0), epoch("epoch 2", 200.0)],
        processes: vec![
            process(41, 16 * GIB, None),
            process(42, 2 * GIB, Some(Ending::OutOfMemory)),
        ],
        host: Gauge {
            bytes: 18 * GIB,
            peak_bytes: 19 * GIB,
            rate: rate(410 * MIB),
            limit: Some(Limit { bytes: 32 * GIB, source: LimitSource::Cgroup }),
            forecast: Some(Forecast { seconds: (5600.0, 7800.0), epochs: (28.0, 39.0) }),
            history: vec![(0.0, 17 * GIB), (400.0, 18 * GIB)],
        },
        page_cache_bytes: 3 * GIB,
        gpus: vec![Gpu {
            host: None,
            index: 0,
            uuid: "GPU-1234".into(),
            name: "Test GPU".into(),
            job: Some(Gauge { bytes: 15 * GIB, peak_bytes: 15 * GIB, ..Gauge::default() }),
            used_bytes: None,
            capacity_bytes: Some(16 * GIB),
        }],
        gpu_use: vec![GpuUse {
            host: None,
            pid: 41,
            device: Some(0),
            nvml_bytes: None,
            driver_bytes: 14 * GIB,
            context_and_earlier_bytes: None,
            reserved_bytes: Some(14 * GIB),
            allocated_bytes: Some(9 * GIB),
        }],
        rows: vec![leak(), steady_row()],
        books: Books {
            baseline_bytes: 18 * GIB - 820 * MIB,
            total: balance(2),
            by_epoch: vec![balance(1); 2],
            explained: Some(0.927),
        },
        gpu_failures: vec![GpuFailureReport {
            host: None,
            seconds: 390.0,
            pid: 41,
            device: Some(0),
            requested_bytes: 6 * GIB,
            allocated_bytes: Some(9 * GIB),
            reserved_bytes: Some(14 * GIB),
            free_bytes: None,
            asked_by: holder(6 * GIB, user("forward", 52)),
            holders: vec![holder(7 * GIB, user("attend", 47))],
        }],
        tracing: Tracing {
            heap_share: 0.25,
            heap_windows: vec![(0.0, 60.0), (300.0, 340.0)],
            cost: 0.012,
            losses: Losses { frees: 3, coarsened: 20, unknown_frees: 900, ..Losses::default() },
            ..Tracing::default()
        },
        notes: vec!["PID 42 has no symbols for libloader.so.".into()],
        settled_at: 395 * SECOND,
        ..Snapshot::default()
    }
}

/// A snapshot as if it were of two recordings, one of which is its own.
pub fn merged(mut snapshot: Snapshot) -> Snapshot {
    let (host, row) = (snapshot.trace.host.clone(), &mut snapshot.rows[0]);
    let (pids, live_bytes, rate) = (row.pids.clone(), row.live_bytes, row.rate);
    row.shares = vec![Share { host: host.clone(), pids, ranks: vec![0], live_bytes, rate }];
    let (rank, memory, usual, line) = (Some(0), row.memory, Rate::default(), row.label());
    snapshot.outliers = vec![Outlier { host: host.clone(), rank, memory, rate, usual, line }];
    let own = NodeRow {
        file: format!("{host}.mcr"),
        host: host.clone(),
        ranks: vec![0, 1, 2, 5],
        status: snapshot.status,
        outlook: snapshot.outlook,
        memory: snapshot.host.clone(),
        has_the_epochs: true,
    };
    let (memory, outlook) = (Gauge { bytes: GIB, ..Gauge::default() }, Outlook::Healthy);
    let other = NodeRow { host: "node2".into(), ranks: Vec::new(), outlook, memory, ..own.clone() };
    (snapshot.nodes, snapshot.host.limit) = (vec![other, own], None);
    let Snapshot { gpus, gpu_use, gpu_failures, .. } = &mut snapshot;
    for named in [&mut gpus[0].host, &mut gpu_use[0].host, &mut gpu_failures[0].host] {
        *named = Some(host.clone());
    }
    snapshot
}

/// [`snapshot`] with `name` in place of every string.
pub fn snapshot_naming(name: &str) -> Snapshot {
    let mut snapshot = snapshot();
    let Snapshot { trace, headline, epochs, processes, gpus, rows, notes, .. } = &mut snapshot;
    let mut strings = vec![&mut trace.host, &mut trace.version, headline, &mut notes[0]];
    strings.extend(epochs.iter_mut().map(|epoch| &mut epoch.label));
    strings.extend(processes.iter_mut().flat_map(|p| [&mut p.host, &mut p.command]));
    strings.extend(gpus.iter_mut().flat_map(|gpu| [&mut gpu.uuid, &mut gpu.name]));
    for row in rows {
        (row.stack, row.blamed) = (stack(hostile_frames(name)), Some(1));
        strings.extend(row.verdict.iter_mut().flat_map(|v| [&mut v.evidence, &mut v.advice]));
    }
    strings.into_iter().for_each(|string| *string = name.into());
    let failure = &mut snapshot.gpu_failures[0];
    failure.asked_by.stack = stack(hostile_frames(name));
    failure.holders[0].stack = stack(hostile_frames(name));
    snapshot
}
