//! Recordings that no memcreep wrote, through the reader, the analysis and every export.

use std::fs;
use std::io::sink;
use std::path::Path;

use memcreep::analysis::merge::{Merged, Node, ProfileSum};
use memcreep::analysis::{Analysis, Moment};
use memcreep::export::{folded, html, json, metrics, pprof, speedscope, svg, text};
use memcreep::model::*;
use memcreep::recording::Reader;
use rand::{Rng, rngs::StdRng, seq::IndexedRandom};
use serde_json::Value;

use crate::support::{fuzz::rounds, *};

fn read(path: &Path) -> Vec<Event> {
    let Ok(mut reader) = Reader::open(path) else { return Vec::new() };
    std::iter::from_fn(|| reader.next_event().ok()?).collect()
}

/// The recordings in `tests/fixtures` and in `MEMCREEP_FUZZ_CORPUS`, and two made-up ones.
fn corpus() -> Vec<Vec<Event>> {
    let more = std::env::var_os("MEMCREEP_FUZZ_CORPUS").map(Into::into);
    let folders = [repository().join("tests/fixtures")].into_iter().chain(more);
    let files = folders.flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut files = Vec::from_iter(files.map(|file| file.unwrap().path()));
    files.sort();
    let made_up = |on_gpu| MadeUp { busy_sites: 4, on_gpu, ..MadeUp::node(1, &[0, 8]) };
    let made_up = [false, true].map(|on_gpu| made_up(on_gpu).events().collect());
    files.iter().map(|file| read(file)).chain(made_up).filter(|all| !all.is_empty()).collect()
}

/// One event of every variant, from the bytes that pin the format.
fn variants() -> Vec<Event> {
    let pinned = fs::read_to_string(repository().join("tracer/src/recording/tests/version-1.txt"));
    let decode = |line: &str| {
        let hex = line.split_once(' ').unwrap().1;
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        postcard::from_bytes(&Vec::from_iter((0..hex.len()).step_by(2).map(byte))).unwrap()
    };
    pinned.unwrap().lines().map(decode).collect()
}

/// Changes about `share` of the numbers and names.
fn scramble(value: &mut Value, share: f64, random: &mut StdRng) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| scramble(item, share, random)),
        Value::Object(fields) => fields.values_mut().for_each(|it| scramble(it, share, random)),
        _ if !random.random_bool(share) => {}
        Value::Number(number) => {
            let old = number.as_u64().unwrap_or(0);
            let any = u64::MAX >> random.random_range(0..64);
            let new = [0, old / 2, old.saturating_mul(3), old ^ 1, old % 3, any, any, u64::MAX];
            *number = (*new.choose(random).unwrap()).into();
        }
        Value::String(name)
            if name.contains(char::is_lowercase) && !name.starts_with(char::is_uppercase) =>
        {
            let names = ["", " ", "epoch 3", "a;b 1", "</script>\n\x1b[2J", "长\u{fe0f}\u{ffff}"];
            *name = names.choose(random).unwrap().repeat(*[1, 1, 300].choose(random).unwrap());
        }
        _ => {}
    }
}

/// A changed copy, if it is still an event.
fn mutated(event: &Event, random: &mut StdRng) -> Option<Event> {
    if random.random_bool(0.2) {
        let mut bytes = postcard::to_stdvec(event).unwrap();
        let at = random.random_range(0..bytes.len());
        bytes[at] = random.random();
        return postcard::from_bytes(&bytes).ok();
    }
    let mut value = serde_json::to_value(event).unwrap();
    scramble(&mut value, random.random_range(0.02..0.5), random);
    serde_json::from_value(value).ok()
}

/// Edits the events, which gets past the checksums, and sometimes the file as well.
fn spoil(mut events: Vec<Event>, others: &[Event], path: &Path, random: &mut StdRng) {
    for _ in 0..1 << random.random_range(0..8) {
        let [at, other] = [(); 2].map(|()| random.random_range(0..events.len()));
        let edit = random.random_range(0..40);
        let from = if edit < 10 { others.choose(random).unwrap() } else { &events[at] };
        let changed = mutated(from, random).unwrap_or_else(|| from.clone());
        match edit {
            0..14 => events.insert(other, changed),
            14..17 => events.swap(at, other),
            17..21 if at > 0 => drop(events.remove(at)),
            21 => events.truncate(at + 1),
            _ => events[at] = changed,
        }
    }
    record(path, events);
    if random.random_bool(0.1) {
        let mut bytes = fs::read(path).unwrap();
        let at = random.random_range(0..bytes.len());
        bytes.splice(at..random.random_range(at..bytes.len()), [random.random(); 9]);
        fs::write(path, bytes).unwrap();
    }
}

/// Returns whether there was a finding.
fn report_on(analyses: &[Analysis], random: &mut StdRng) -> bool {
    let nodes = analyses.iter().map(|analysis| Node::new("a.mcr".into(), analysis));
    let merged = Merged::new(nodes.collect()).unwrap();
    let snapshot = &merged.snapshot;
    assert!(snapshot.rows.iter().all(|row| row.bytes_by_epoch.len() == snapshot.epochs.len()));
    let memory = *[Memory::Host, Memory::Host, Memory::Gpu, Memory::Pinned].choose(random).unwrap();
    let epoch = Moment::Epoch(random.random_range(0..=snapshot.epochs.len()));
    let mut sum = ProfileSum::new(&merged, &[(memory, epoch), (memory, Moment::Peak)]);
    analyses.iter().enumerate().for_each(|(node, analysis)| sum.add(node, analysis));
    let profiles = Vec::from_iter(sum.finish());
    let mut flames = html::Flames::new(&["an epoch", "the peak"], 0, None);
    profiles.iter().for_each(|profile| flames.add(profile));

    let mut shown = text::progress(snapshot).into_bytes();
    for write in [text::write, json::write, metrics::write] {
        write(snapshot, &mut shown).unwrap();
    }
    for write in [folded::write, svg::write, speedscope::write] {
        write(&profiles[0], &mut shown).unwrap();
    }
    svg::write_diff(&profiles[0], &profiles[1], &mut sink()).unwrap();
    pprof::write(&profiles[1], &mut sink()).unwrap();
    html::write(snapshot, &flames, &mut shown).unwrap();
    assert!(!shown.contains(&0x1b));
    snapshot.findings().next().is_some()
}

#[test]
fn fuzzed_recordings_never_panic() {
    let (corpus, variants, scratch) = (corpus(), variants(), Scratch::new());
    let (path, mut with_findings) = (scratch.new_recording(), 0);
    rounds(150, |random| {
        let events = corpus.choose(random).unwrap();
        let analyses = Vec::from_iter((0..random.random_range(1..4)).map(|_| {
            spoil(events.clone(), &variants, &path, random);
            let mut analysis = Analysis::default();
            read(&path).into_iter().for_each(|event| analysis.apply(event));
            analysis
        }));
        with_findings += usize::from(report_on(&analyses, random));
    });
    assert!(with_findings > 20, "too little gets as far as a verdict: {with_findings}");
}

#[test]
fn small_files_that_claim_huge_sizes_are_dealt_with_in_little_memory() {
    let scratch = Scratch::new();
    let report = |events: &mut dyn Iterator<Item = Event>| {
        let file = record(&scratch.new_recording(), MadeUp::node(0, &[8]).events().chain(events));
        assert!(fs::metadata(&file.path).unwrap().len() < 100_000);
        let mut capped = Command::new("prlimit");
        capped.args(["--data=1073741824", "--cpu=60"]).arg(memcreep_path());
        output(capped.arg("report").arg(&file.path))
    };
    let frame = Frame::marker("x".repeat(30 << 20));
    let names =
        report(&mut (0..8).map(|id| Event::Frame { id: FrameId(id), frame: frame.clone() }));
    assert_eq!((names.status.code(), names.stderr.lines().count()), (Some(1), 1), "{names:?}");
    assert!(names.stderr.contains("decompresses to far more"), "{names:?}");

    let deep = Event::Stack { id: StackId(0), frames: vec![FrameId(1); 1 << 22] };
    let text = report(&mut [deep].into_iter()).success();
    assert!(
        text.starts_with("train.py:7 keep leaks") && text.contains("could not be read"),
        "{text}"
    );
}
