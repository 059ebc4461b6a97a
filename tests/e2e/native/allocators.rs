//! Other allocators and C libraries, and exceptions thrown through them.

use super::*;

const GLIBC: &str = "libc.so.6";
const JEMALLOC: &str = "libjemalloc.so.2";
const TCMALLOC: &str = "libtcmalloc_minimal.so.4";
const MIMALLOC: &str = "libmimalloc.so.2";

fn c_and_cpp_are_exact(allocator: &str, mode: Mode) {
    need!(root());
    let (scratch, library) = (Scratch::new(), need!(system_library(allocator)));
    let mut cpp = preloading(&library, &scratch.compile("operator_new.cc", "-O2"));
    // Built as C, as distributions have it, mimalloc cannot throw.
    cpp.args((allocator == MIMALLOC).then_some("aborts"));
    trace_exactly(&scratch, &mut cpp, mode);
    if allocator != GLIBC {
        let mut c = preloading(&library, &scratch.compile("entry_points.c", "-O2"));
        trace_exactly(&scratch, &mut c, mode);
    }
}

fn pytorch_survives_failures(allocator: &str) {
    need!(root());
    let mut command = preloading(&need!(system_library(allocator)), &need!(torch()));
    let scratch = Scratch::new();
    let mut job = start(command.arg(job_file("failed_tensors.py")));
    let trace = scratch.attach(&job, &["--heap", "always"]);
    advance(&mut job, "done");
    let folded = trace.stop().folded(&[]);
    assert_eq!(folded.bytes(&["leak", "c10::alloc_cpu"]), 20 * (4 << 20), "{}", folded.0);
    assert_eq!(folded.bytes(&["fail", "c10::alloc_cpu", "posix_memalign"]), 0, "{}", folded.0);
    assert!(job.wait().success().contains("caught 20"));
}

macro_rules! on_each_allocator {
    ($($name:ident: $library:expr),*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn new_and_delete_are_exact_and_exceptions_pass() {
                c_and_cpp_are_exact($library, USUAL);
            }

            #[test]
            fn pytorch_catches_a_failed_allocation() {
                pytorch_survives_failures($library);
            }
        }
    )*};
}

on_each_allocator!(glibc: GLIBC, jemalloc: JEMALLOC, tcmalloc: TCMALLOC, mimalloc: MIMALLOC);

#[test]
fn each_allocator_is_exact_without_return_probes() {
    for allocator in [JEMALLOC, TCMALLOC, MIMALLOC] {
        c_and_cpp_are_exact(allocator, NO_RETURN_PROBES);
    }
}

#[test]
fn a_static_program_at_a_fixed_address_is_exact() {
    need!(root());
    let scratch = Scratch::new();
    for source in ["entry_points.c", "mapping_ranges.c", "operator_new.cc"] {
        let program = scratch.compile(source, "-O2 -static -no-pie");
        trace_exactly(&scratch, &mut Command::new(program), USUAL);
    }
}

#[test]
fn musl_is_exact() {
    need!(root());
    let (scratch, compiler) = (Scratch::new(), need!(program("musl-gcc")));
    for linking in ["-pie", "-static"] {
        let (program, mut compile) = (scratch.path("job"), Command::new(&compiler));
        compile.args(["-O2", linking, "-o"]).arg(&program).arg(job_file("entry_points.c"));
        output(&mut compile).success();
        trace_exactly(&scratch, &mut Command::new(program), USUAL);
    }
}

#[test]
fn a_stripped_static_program_falls_back_to_mappings_and_says_so() {
    need!(root());
    let scratch = Scratch::new();
    let mut job = start(&mut Command::new(scratch.compile("entry_points.c", "-static -s")));
    let trace = scratch.attach(&job, EXACT);
    advance(&mut job, "done");
    let recording = trace.stop();
    assert!(recording.report()["notes"].to_string().contains("only its mappings and pages"));
    // The job's large blocks, each a mapping of its own, and a little heap.
    let beyond = recording.folded(&[]).bytes(&[]) - 3 * (40_000_000 + 90_000_000);
    assert!((0..2 << 20).contains(&beyond), "{beyond}");
}
