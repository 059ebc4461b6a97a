//! Python and JIT frames, checked against what the interpreter says of itself.

use std::{collections::HashMap, fs, path::Path};

use crate::support::*;

/// The size of each block that `frames.py` keeps.
const SIZE: i64 = 100_000;
const CUT: &str = "[stack cut]";
const EVERY_BLOCK: [&str; 4] = ["--heap", "always", "--sample-bytes", "65536"];

/// By case, the Python frames that allocated a block, outermost first.
type Blocks = HashMap<String, Vec<String>>;

fn read_blocks(job: &mut Process) -> Blocks {
    let lines = std::iter::repeat_with(|| job.expect_line("")).take_while(|line| line != "done");
    let parse = |line: String| {
        let (case, stack) = line.strip_prefix("block\t")?.split_once('\t')?;
        Some((case.to_owned(), stack.split(';').map(str::to_owned).collect()))
    };
    lines.filter_map(parse).collect()
}

/// The blocks of the main process and of the worker.
fn trace_frames(scratch: &Scratch, python: &Path) -> (Recording, [Blocks; 2]) {
    let library = scratch.compile("python/frames.c", "-shared -fPIC");
    let mut command = Command::new(python);
    // Before 3.9 the interpreter keeps a script's path as it was given.
    command.current_dir(job_file("python")).arg("frames.py").arg(library);
    let mut job = Process::spawn(command.env("PYTHONUTF8", "1"));
    job.expect_line("ready");
    let trace = scratch.attach(&job, &EVERY_BLOCK);
    job.send_line("");
    let main = read_blocks(&mut job);
    job.expect_line("forked");
    trace.mark("forked");
    job.send_line("");
    let worker = read_blocks(&mut job);
    (trace.stop(), [main, worker])
}

fn python_frames<'a>(stack: &[&'a str]) -> Vec<&'a str> {
    stack.iter().copied().filter(|frame| frame.contains(".py:")).collect()
}

fn assert_frames_are_right(minor: u8) {
    need!(root());
    for python in pythons(minor) {
        let scratch = Scratch::new();
        let (recording, blocks) = trace_frames(&scratch, &python);
        let folded = recording.folded(&[]);
        let mut stacks = folded.stacks(&["malloc"]);
        stacks.extend(folded.stacks(&["realloc"]));
        stacks.retain(|(_, bytes)| *bytes >= SIZE);
        assert_eq!(blocks.each_ref().map(Blocks::len), [14; 2]);
        for (case, expected) in blocks.iter().flatten() {
            let is_it = |(stack, _): &&(Vec<&str>, i64)| match (&case[..], python_frames(stack)) {
                ("deep" | "nested", kept) => {
                    let inner_end = &expected[expected.len().saturating_sub(kept.len())..];
                    kept.len() >= 60 && kept == inner_end && stack[0] == CUT
                }
                (_, kept) => kept == *expected && !stack.contains(&CUT),
            };
            let found = stacks.iter().find(is_it);
            assert!(found.is_some(), "{python:?} {case}: {expected:?} is not in\n{}", folded.0);
        }
        let merged = ["through_native_code", "call_back", "called_back", "allocate", "malloc"];
        assert_eq!(folded.bytes(&merged), 2 * SIZE, "{python:?}\n{}", folded.0);
        assert_eq!(folded.bytes(&["[thread decoder]", "decode", "malloc"]), 2 * SIZE);
        assert!(!folded.0.contains("_PyEval_EvalFrame"), "{python:?}\n{}", folded.0);
    }
}

macro_rules! versions {
    ($($name:ident $minor:literal)*) => {$(
        #[test]
        fn $name() {
            assert_frames_are_right($minor);
        }
    )*};
}

versions! {
    frames_of_3_8 8 frames_of_3_9 9 frames_of_3_10 10 frames_of_3_11 11
    frames_of_3_12 12 frames_of_3_13 13 frames_of_3_14 14
}

#[test]
fn code_at_a_recycled_address_is_not_taken_for_the_old() {
    need!(root());
    let (python, scratch) = (need!(system_python()), Scratch::new());
    let mut job = Process::spawn(Command::new(python).arg(job_file("python/recycled.py")));
    job.expect_line("ready");
    let trace = scratch.attach(&job, &EVERY_BLOCK);
    for label in ["first", "second"] {
        job.send_line("");
        job.expect_line("kept");
        trace.mark(label);
    }
    let folded = trace.stop().folded(&[]);
    let blocks = |frame| folded.bytes(&[frame, "malloc"]) / SIZE;
    assert_eq!(["<module> (first.py:1)", "<module> (second.py:1)"].map(blocks), [1, 1]);
}

#[test]
fn a_free_threaded_interpreter_gets_native_stacks_and_a_message() {
    need!(root());
    let (python, scratch) = (need!(tool("python-3.14t/bin/python3.14t")), Scratch::new());
    let (recording, _) = trace_frames(&scratch, &python);
    let folded = recording.folded(&[]);
    assert_eq!(folded.bytes(&["call_back", "allocate", "malloc"]), 2 * SIZE, "{}", folded.0);
    assert!(!folded.0.contains(".py:"), "{}", folded.0);
    assert!(recording.text().contains("free-threaded"));
}

/// The source line that is stored for a script's block, if `edit` is first done to the script.
fn stored_line(python: &Path, edit: impl FnOnce(&Path)) -> Option<String> {
    let scratch = Scratch::new();
    let script = scratch.path("train.py");
    let text = "input('ready\\n')\nkept = b'x' * (32 << 20)\ninput('done\\n')\n";
    fs::write(&script, text).unwrap();
    let mut job = Process::spawn(Command::new(python).arg(&script));
    job.expect_line("ready");
    edit(&script);
    let trace = scratch.attach(&job, &EVERY_BLOCK);
    job.send_line("");
    job.expect_line("done");
    let recording = trace.stop();
    fs::remove_file(script).unwrap();
    let report = recording.report();
    let blamed = &report.lines()[0].0["blamed_frame"];
    assert_eq!((&blamed["line"], &blamed["origin"]), (&2.into(), &"user".into()), "{report:#}");
    blamed["source"].as_str().map(str::to_owned)
}

#[test]
fn the_source_line_is_stored_unless_its_file_has_been_edited_since() {
    need!(root());
    let python = need!(system_python());
    assert_eq!(stored_line(&python, |_| {}).as_deref(), Some("kept = b'x' * (32 << 20)"));
    let edit = |script: &Path| {
        fs::write(script, "import other\nwrong = line\n").unwrap();
        let later = std::time::SystemTime::now() + std::time::Duration::from_secs(5);
        fs::File::open(script).unwrap().set_modified(later).unwrap();
    };
    assert_eq!(stored_line(&python, edit), None);
}

#[test]
fn node_s_functions_are_named_from_its_perf_map() {
    need!(root());
    let (node, scratch) = (need!(program("node")), Scratch::new());
    // The map is named for a PID, and lies in a /tmp, that only the job can see.
    let start = r#"mount -t tmpfs none /tmp && cd /tmp && printf %s "$0" > jit.js && exec "$@""#;
    let mut command = in_namespaces();
    command.args(["sh", "-c", start, include_str!("../jobs/jit.js")]).arg(node);
    command.args(["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining"]);
    let mut job = Process::spawn(command.arg("jit.js"));
    job.expect_line("ready");
    let trace = scratch.attach(&job, &EVERY_BLOCK);
    job.send_line("");
    job.expect_line("done");
    let recording = trace.stop();
    let folded = recording.folded(&[]);
    assert!(folded.bytes(&["trainStep", "keepBatch"]) >= 100 * SIZE, "{}", folded.0);
    let report = recording.report();
    let blamed = &report.lines()[0].0["blamed_frame"];
    assert!(blamed["function"].as_str().unwrap().starts_with("keepBatch"), "{report:#}");
    assert_eq!(blamed["language"], "jit");
}
