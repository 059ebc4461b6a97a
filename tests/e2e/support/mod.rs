//! What the end-to-end tests share. Every wait has a timeout, and every process is killed with its
//! group when its handle is dropped.
//!
//! ```ignore
//! need!(root());
//! let scratch = Scratch::new();
//! let mut job = Process::spawn(&mut Command::new(scratch.compile("leak.c", "-O2")));
//! job.expect_line("ready");
//! let trace = scratch.attach(&job, &["--heap", "always"]);
//! job.send_line("go");
//! job.expect_line("done");
//! let recording = trace.stop();
//! assert_eq!(recording.folded(&[]).bytes(&["main", "leak"]), 4096);
//! ```

pub mod fuzz;
mod machine;
mod made_up;
mod process;
mod recording;
mod scratch;
mod trace;

pub use std::process::Command;

pub use machine::*;
pub use made_up::{MadeUp, record};
pub use process::{Output, Process, in_namespaces, output, wait_until};
pub use recording::{Finding, Folded, Recording, Report};
pub use rustix::process::Signal;
pub use scratch::{Scratch, job_file, repository, workload};
pub use trace::{Trace, memcreep, memcreep_path};

/// Unwraps what a finder such as [`torch`] found, or ends the test, which the finder has already
/// reported as skipped.
#[macro_export]
macro_rules! need {
    ($found:expr) => {
        match $found {
            Some(found) => found,
            None => return,
        }
    };
}
pub use need;
