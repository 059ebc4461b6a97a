//! memcreep at work on a job.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use super::{Output, Process, Recording, Report, Scratch, Signal, output, wait_until};

/// The binary under test: `MEMCREEP_TEST_BINARY`, or the one that cargo built.
pub fn memcreep_path() -> PathBuf {
    let built = option_env!("CARGO_BIN_EXE_memcreep").unwrap_or("memcreep");
    env::var_os("MEMCREEP_TEST_BINARY").map_or_else(|| built.into(), Into::into)
}

pub fn memcreep(args: &[&str]) -> Command {
    let mut command = Command::new(memcreep_path());
    command.args(args);
    command
}

/// A running `memcreep attach` or `memcreep run`.
pub struct Trace {
    /// memcreep itself. Under `run`, its streams are also the job's.
    pub process: Process,
    /// Readable while it grows.
    pub recording: Recording,
    job: Option<u32>,
}

impl Scratch {
    /// Attaches, and returns once the probes are in. That takes a mark, labelled `attached`.
    #[track_caller]
    pub fn attach(&self, job: &Process, options: &[&str]) -> Trace {
        self.attach_with(job, options, &[])
    }

    /// The same, with variables added to memcreep's environment.
    #[track_caller]
    pub fn attach_with(&self, job: &Process, options: &[&str], env: &[(&str, &str)]) -> Trace {
        let trace = self.start_attaching_with(job.pid(), options, env);
        let mut mark = memcreep(&["mark", &job.pid().to_string(), "attached"]);
        wait_until("memcreep to attach", || {
            let is_attached = output(&mut mark).status.success();
            assert!(is_attached || trace.process.is_running(), "memcreep ended before it attached");
            is_attached.then_some(())
        });
        trace
    }

    /// Starts `memcreep attach`, and neither waits nor marks.
    #[track_caller]
    pub fn start_attaching(&self, pid: u32, options: &[&str]) -> Trace {
        self.start_attaching_with(pid, options, &[])
    }

    #[track_caller]
    fn start_attaching_with(&self, pid: u32, options: &[&str], env: &[(&str, &str)]) -> Trace {
        let (mut attach, recording) = self.tracer("attach", options);
        attach.envs(env.iter().copied());
        Trace { process: Process::spawn(attach.arg(pid.to_string())), recording, job: Some(pid) }
    }

    /// Starts `memcreep run` with the program, arguments, environment and folder of `job`.
    #[track_caller]
    pub fn run(&self, options: &[&str], job: &Command) -> Trace {
        let (mut run, recording) = self.tracer("run", options);
        run.arg("--").arg(job.get_program()).args(job.get_args());
        for (name, value) in job.get_envs() {
            match value {
                Some(value) => run.env(name, value),
                None => run.env_remove(name),
            };
        }
        run.current_dir(job.get_current_dir().unwrap_or(self.folder()));
        Trace { process: Process::spawn(&mut run), recording, job: None }
    }

    fn tracer(&self, verb: &str, options: &[&str]) -> (Command, Recording) {
        let path = self.new_recording();
        let mut command = memcreep(&[verb, "--no-tui", "-o"]);
        command.arg(&path).args(options).current_dir(self.folder());
        (command, Recording { path })
    }
}

impl Trace {
    /// The job's process id. Under `run`, that of memcreep's first child.
    #[track_caller]
    pub fn job(&self) -> u32 {
        let first_child = || {
            let tasks = procfs::process::Process::new(self.process.pid() as i32).ok()?.tasks();
            tasks.ok()?.flatten().filter_map(|task| task.children().ok()).flatten().min()
        };
        self.job.unwrap_or_else(|| wait_until("the job to start", first_child))
    }

    /// Begins an epoch.
    #[track_caller]
    pub fn mark(&self, label: &str) {
        output(&mut memcreep(&["mark", &self.job().to_string(), label])).success();
    }

    /// Waits until the growing recording's report satisfies `ready`, and returns that report.
    #[track_caller]
    pub fn wait_for(&self, what: &str, ready: impl Fn(&Report) -> bool) -> Report {
        wait_until(what, || {
            // A recording is flushed only now and then, and each report takes a process.
            thread::sleep(Duration::from_millis(500));
            let was_running = self.process.is_running();
            let json = output(&mut self.recording.command("report", &["--json"]));
            let report = json.status.success().then(|| Report::parse(&json.stdout)).filter(&ready);
            assert!(report.is_some() || was_running, "memcreep ended before {what}");
            report
        })
    }

    /// Stops memcreep as Ctrl-C would. It must succeed.
    #[track_caller]
    pub fn stop(self) -> Recording {
        self.process.signal(Signal::INT);
        self.finish()
    }

    /// Waits for memcreep to end, as it does with the job. It must succeed.
    #[track_caller]
    pub fn finish(self) -> Recording {
        let (output, recording) = self.wait();
        output.success();
        recording
    }

    /// Waits for memcreep to end in any way.
    #[track_caller]
    pub fn wait(self) -> (Output, Recording) {
        (self.process.wait(), self.recording)
    }
}
