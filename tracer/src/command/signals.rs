//! The signals that a person or a scheduler sends, and passing them on to a job.

use std::{
    future::poll_fn,
    io,
    process::{Child, Command, Stdio},
    task::Poll,
    time::Duration,
};

use procfs::process::Process;
use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
use tokio::signal::unix::{self, SignalKind};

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
        let under_nohup = ignored & (1 << (Signal::HUP.as_raw() - 1)) != 0;
        let heard = HEARD.into_iter().filter(|signal| !(under_nohup && *signal == Signal::HUP));
        heard.map(listen).collect::<io::Result<_>>().map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            let mut streams = self.0.iter_mut();
            let ready = streams.find_map(|(signal, stream)| {
                stream.poll_recv(context).is_ready().then_some(*signal)
            });
            ready.map_or(Poll::Pending, Poll::Ready)
        })
        .await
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
                let was_broadcast = witness.was_hit() && getpgid(Some(job)) == Ok(getpgrp());
                for signal in signals.into_iter().filter(|_| !was_broadcast) {
                    let _ = kill_process(job, signal);
                }
            }
        });
    }
}

/// An idle process beside the job, which dies of any signal that is sent to all of us.
///
/// Ctrl-C, `timeout` and Slurm signal the job as well as memcreep. Passing that on would interrupt
/// the job's own handler as it saves a checkpoint, and nothing in a signal says who else got it.
struct Witness(Option<Child>);

impl Witness {
    fn new() -> Self {
        // It ends when memcreep does, since its input then closes.
        let mut cat = Command::new("/bin/cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(cat.spawn().ok())
    }

    /// Whether it has been signalled since the last call.
    fn was_hit(&mut self) -> bool {
        let Some(cat) = &mut self.0 else { return false };
        // On a busy machine it may not yet have run to die.
        let status = Process::new(cat.id().cast_signed()).and_then(|cat| cat.status());
        let is_doomed = status.is_ok_and(|status| status.shdpnd | status.sigpnd != 0);
        let was_hit = is_doomed || cat.try_wait().is_ok_and(|status| status.is_some());
        if was_hit {
            let _ = cat.kill().and_then(|()| cat.wait());
            *self = Self::new();
        }
        was_hit
    }
}
