//! The signals that a person or a scheduler sends, and passing them on to a job.

use std::{
    future::poll_fn,
    io,
    mem::MaybeUninit,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    task::Poll,
    time::{Duration, Instant},
};

use procfs::process::Process;
use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
use tokio::{
    signal::unix::{self, SignalKind},
    sync::oneshot,
};

const HEARD: [Signal; 6] =
    [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];
/// How long a sender may take to get through all the processes of a job.
const BROADCAST: Duration = Duration::from_millis(100);

pub struct Signals(Vec<(Signal, unix::Signal)>);

fn listen(signal: Signal) -> io::Result<(Signal, unix::Signal)> {
    Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?))
}

impl Signals {
    /// From now on these signals no longer end memcreep.
    pub fn listen() -> io::Result<Self> {
        // A limit on file sizes is then an error from `write`, like a full disk.
        drop(listen(Signal::XFSZ)?);
        let ignored = Process::myself().and_then(|us| us.status()).map_or(0, |us| us.sigign);
        let under_nohup = ignored & bit(Signal::HUP) != 0;
        let heard = HEARD.into_iter().filter(|signal| !(under_nohup && *signal == Signal::HUP));
        heard.map(listen).collect::<io::Result<_>>().map(Self)
    }

    async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            let mut streams = self.0.iter_mut();
            let ready = streams.find_map(|(signal, stream)| {
                stream.poll_recv(context).is_ready().then_some(*signal)
            });
            ready.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Resolves at the first signal. A Ctrl-C well after that ends memcreep at once.
    pub fn first(mut self) -> impl Future {
        let (heard, first) = oneshot::channel();
        tokio::spawn(async move {
            let _ = heard.send(self.next().await);
            // `timeout` and sudo can deliver one signal twice.
            let calm_until = Instant::now() + Duration::from_secs(1);
            while self.next().await != Signal::INT || Instant::now() < calm_until {}
            std::process::exit(128 + Signal::INT.as_raw());
        });
        first
    }

    /// Sees to it that `job` gets each of our signals once.
    pub fn forward_to(mut self, job: Pid) {
        let mut witness = Witness::new();
        tokio::spawn(async move {
            loop {
                let mut signals = vec![self.next().await];
                let more = async {
                    loop {
                        signals.push(self.next().await);
                    }
                };
                let _ = tokio::time::timeout(BROADCAST, more).await;
                let broadcast = std::mem::replace(&mut witness, Witness::new()).signals();
                let is_beside_us = getpgid(Some(job)) == Ok(getpgrp());
                signals.retain(|signal| !is_beside_us || broadcast & bit(*signal) == 0);
                signals.into_iter().for_each(|signal| _ = kill_process(job, signal));
            }
        });
    }
}

/// A signal's place in the sets that `/proc` shows.
fn bit(signal: Signal) -> u64 {
    1 << (signal.as_raw() - 1)
}

/// An idle process beside the job, which keeps pending every signal that is sent to all of us.
///
/// Ctrl-C, `timeout` and Slurm signal the job as well as memcreep. Passing that on would interrupt
/// the job's own handler as it saves a checkpoint, and nothing in a signal says who else got it.
struct Witness(Option<Child>);

impl Witness {
    fn new() -> Self {
        // It ends when memcreep does, since its input then closes.
        let mut cat = Command::new("/bin/cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: the set is filled before it is read, and both calls are safe after a fork.
        unsafe {
            cat.pre_exec(|| {
                let mut all = MaybeUninit::uninit();
                libc::sigfillset(all.as_mut_ptr());
                libc::sigprocmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
                Ok(())
            })
        };
        Self(cat.spawn().ok())
    }

    /// The set that it has been sent.
    fn signals(self) -> u64 {
        let Some(mut cat) = self.0 else { return 0 };
        let status = Process::new(cat.id().cast_signed()).and_then(|cat| cat.status());
        let _ = cat.kill().and_then(|()| cat.wait());
        status.map_or(0, |status| status.shdpnd)
    }
}
