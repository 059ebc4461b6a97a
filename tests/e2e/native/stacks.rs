//! One leak at default sampling: its rate, its call chain and its names.

use std::fs;

use super::*;

#[test]
fn a_leak_without_frame_pointers_has_its_rate_and_its_whole_named_stack() {
    need!(root());
    let scratch = Scratch::new();
    let program = scratch.compile("call_chain.cc", "-O2 -fomit-frame-pointer");
    let mut job = start(&mut Command::new(program));
    let trace = scratch.attach(&job, &["--heap", "always", "--epoch-every", "1", "-d", "15"]);
    job.send_line("");
    let recording = trace.finish();

    let chain = ["main", "outer", "middle", "reserve", "store::Pool<int>::grow", "malloc"];
    let folded = recording.folded(&[]);
    let stacks = folded.stacks(&["outer"]);
    let [(frames, _)] = &stacks[..] else { panic!("{}", folded.0) };
    assert!(frames[0] == "_start" && frames.ends_with(&chain), "{frames:?}");

    let report = recording.report();
    let leak = report.first_finding();
    assert_eq!(leak["kind"], "leak");
    let rate = leak.number("bytes_per_second") / f64::from(2 << 20);
    assert!((0.85..1.15).contains(&rate), "{rate} of the true rate");
    let source = fs::read_to_string(job_file("call_chain.cc")).unwrap();
    let calls = ["outer(256)", "middle(count)", "reserve(count)", "grow(count)", "malloc(count"];
    for (function, call) in chain.into_iter().zip(calls) {
        let frame = leak.stack().iter().find(|frame| frame["function"] == function).unwrap();
        assert!(frame["file"].as_str().unwrap().ends_with("jobs/call_chain.cc"), "{frame}");
        let line = source.lines().position(|line| line.contains(call)).unwrap() + 1;
        assert_eq!(frame["line"], line, "{frame}");
    }
}
