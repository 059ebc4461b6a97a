//! A child process that a test talks to.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

/// Long enough for a loaded or emulated machine; only a failing test waits it out.
const TIMEOUT: Duration = Duration::from_secs(240);

/// How many lines of each stream a failing test shows. What [`output`] returns is not shown.
const ECHOED_LINES: usize = 200;

/// Polls until `ready` gives a value.
#[track_caller]
pub fn wait_until<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        let attempt = Instant::now();
        if let Some(value) = ready() {
            return value;
        }
        assert!(start.elapsed() < TIMEOUT, "timed out waiting for {what}");
        let pause = (start.elapsed() / 20).clamp(Duration::from_millis(2), TIMEOUT / 2000);
        // A costly attempt must leave the machine to what it is waiting for.
        thread::sleep(pause.max(attempt.elapsed()));
    }
}

/// The start of a command line that runs the rest as PID 1 of new PID and mount namespaces.
pub fn in_namespaces() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--pid", "--fork", "--mount-proc", "--kill-child"]);
    command
}

/// Runs a command to its end, with no input.
#[track_caller]
pub fn output(command: &mut Command) -> Output {
    Process::start(command, 0).wait()
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, of a process that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{}: {}{}", self.status, self.stderr, self.stdout);
        self.stdout
    }
}

/// A process in a group of its own, with all three streams piped.
pub struct Process {
    child: Child,
    stdout: Stream,
    stderr: Stream,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self::start(command, ECHOED_LINES)
    }

    #[track_caller]
    fn start(command: &mut Command, echoed_output: usize) -> Self {
        // The tests themselves may run under `nohup`, or in the background of a shell.
        let hear_signals = || {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: it installs no handler.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        unsafe { command.pre_exec(hear_signals) };
        command.process_group(0).stdin(Stdio::piped());
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let pid = child.id();
        eprintln!("[{pid}] {command:?}");
        let stdout = Stream::follow(pid, child.stdout.take().unwrap(), echoed_output);
        let stderr = Stream::follow(pid, child.stderr.take().unwrap(), ECHOED_LINES);
        Self { child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Skips to the next line of standard output that contains `text`, and returns it.
    #[track_caller]
    pub fn expect_line(&mut self, text: &str) -> String {
        self.stdout.expect_line(text)
    }

    /// The same for standard error.
    #[track_caller]
    pub fn expect_error_line(&mut self, text: &str) -> String {
        self.stderr.expect_line(text)
    }

    #[track_caller]
    pub fn send_line(&mut self, line: &str) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Signals the process alone, not its group.
    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&self) -> bool {
        // Left unreaped, the process keeps its id, so that no stranger's group is ever signalled.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        matches!(process::waitid(WaitId::Pid(Pid::from_child(&self.child)), options), Ok(None))
    }

    /// Closes standard input, waits for the end, and kills what is left of the group.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        self.child.stdin = None;
        wait_until("the process to end", || (!self.is_running()).then_some(()));
        let status = self.reap();
        Output { status, stdout: self.stdout.rest(), stderr: self.stderr.rest() }
    }

    fn reap(&mut self) -> ExitStatus {
        let pid = Pid::from_child(&self.child);
        let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if process::waitid(WaitId::Pid(pid), unreaped).is_ok() {
            process::kill_process_group(pid, Signal::KILL).ok();
        }
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.reap();
    }
}

/// All that has come out of a pipe so far.
struct Stream {
    lines: Arc<Mutex<Vec<String>>>,
    reader: JoinHandle<()>,
    seen: usize,
}

impl Stream {
    fn follow(pid: u32, pipe: impl Read + Send + 'static, echoed: usize) -> Self {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&lines);
        let reader = thread::spawn(move || {
            for (index, line) in BufReader::new(pipe).split(b'\n').map_while(Result::ok).enumerate()
            {
                let line = String::from_utf8_lossy(&line).into_owned();
                if index < echoed {
                    eprintln!("[{pid}] {line}");
                }
                shared.lock().unwrap().push(line);
            }
        });
        Self { lines, reader, seen: 0 }
    }

    #[track_caller]
    fn expect_line(&mut self, text: &str) -> String {
        let found = wait_until(&format!("a line with {text:?}"), || {
            let closed = self.reader.is_finished();
            let lines = self.lines.lock().unwrap();
            let mut unseen = lines[self.seen..].iter().inspect(|_| self.seen += 1);
            let found = unseen.find(|line| line.contains(text)).cloned();
            (found.is_some() || closed).then_some(found)
        });
        found.unwrap_or_else(|| panic!("the output ended without a line with {text:?}"))
    }

    /// Everything, seen or not, once the pipe closes. A job that outlives `memcreep run` in a group
    /// of its own holds the pipe open, so the wait for that is short.
    fn rest(&self) -> String {
        let start = Instant::now();
        let is_over = || self.reader.is_finished() || start.elapsed() > TIMEOUT / 50;
        wait_until("the pipe to close", || is_over().then_some(()));
        self.lines.lock().unwrap().iter().flat_map(|line| [line.as_str(), "\n"]).collect()
    }
}
