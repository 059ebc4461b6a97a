//! `memcreep mark`, and its other end in a live trace.
//!
//! They meet at an abstract socket named for a process, so there is no file to clean up. The
//! client sends the label and the server answers with one word.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    process::ExitCode,
    sync::mpsc::Sender,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use rustix::process::getuid;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::oneshot,
    task::JoinSet,
    time::timeout,
};

use super::{args::Mark, user::Invoker};
use crate::{capture::Command, target::process};

const BEGUN: &str = "begun";
const REFUSED: &str = "refused";
const LABEL_BYTES: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(30);

fn address(pid: u32) -> io::Result<SocketAddr> {
    let start = process::start_time(pid).ok_or(io::ErrorKind::NotFound)?;
    SocketAddr::from_abstract_name(format!("memcreep/{pid}/{start}"))
}

/// Whether `user` is root, or the owner of `pid`.
fn may_act_for(user: u32, pid: u32) -> bool {
    user == 0 || process::users(pid).first() == Some(&user)
}

pub fn mark(Mark { pid, label }: &Mark) -> Result<ExitCode> {
    let pid = process::resolve(*pid)?;
    // Anyone can take an abstract name, so a stranger's socket is passed over.
    let connect = |pid| {
        let stream = UnixStream::connect_addr(&address(pid).ok()?).ok()?;
        let server = rustix::net::sockopt::socket_peercred(&stream).ok()?;
        may_act_for(server.uid.as_raw(), pid).then_some(stream)
    };
    let mut lineage = std::iter::successors(Some(pid), |pid| process::parent(*pid));
    let stream = lineage.find_map(connect).with_context(|| {
        format!("process {pid} is not being traced; start with `memcreep attach {pid}`")
    })?;
    let label = label.as_deref().unwrap_or_default();
    match ask(stream, &label[..label.floor_char_boundary(LABEL_BYTES)]).as_str() {
        BEGUN => Ok(ExitCode::SUCCESS),
        REFUSED => bail!("process {pid} belongs to another user; mark it as that user or as root"),
        _ => bail!("the trace of process {pid} did not answer; see whether it is still running"),
    }
}

/// The answer is empty if none came.
fn ask(mut stream: UnixStream, label: &str) -> String {
    // A refusal can come before the label is sent, so it is read whatever else fails.
    let _ = stream.set_read_timeout(Some(PATIENCE));
    let _ = stream.write_all(label.as_bytes()).and_then(|()| stream.shutdown(Shutdown::Write));
    let mut answer = String::new();
    let _ = stream.take(64).read_to_string(&mut answer);
    answer
}

/// Takes marks under the job's name and our own. If the job has another trace, the first keeps its
/// name.
pub fn serve(job: u32, commands: &Sender<Command>, servers: &mut JoinSet<()>) {
    let invoker = Invoker::find().map_or_else(getuid, |invoker| invoker.uid).as_raw();
    for listener in [job, std::process::id()].into_iter().flat_map(listen) {
        let commands = commands.clone();
        servers.spawn(async move {
            loop {
                let Ok((mut stream, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let user = stream.peer_cred().map(|peer| peer.uid());
                if user.is_ok_and(|user| user == invoker || may_act_for(user, job)) {
                    tokio::spawn(timeout(PATIENCE, begin_epoch(stream, commands.clone())));
                } else {
                    let _ = stream.write_all(REFUSED.as_bytes()).await;
                }
            }
        });
    }
}

fn listen(pid: u32) -> io::Result<tokio::net::UnixListener> {
    let listener = UnixListener::bind_addr(&address(pid)?)?;
    listener.set_nonblocking(true)?;
    tokio::net::UnixListener::from_std(listener)
}

async fn begin_epoch(mut stream: tokio::net::UnixStream, commands: Sender<Command>) -> Result<()> {
    let mut label = String::new();
    (&mut stream).take(LABEL_BYTES as u64).read_to_string(&mut label).await?;
    let (done, begun) = oneshot::channel();
    commands.send(Command::Mark(Some(label).filter(|label| !label.is_empty()), Some(done)))?;
    let _ = begun.await;
    Ok(stream.write_all(BEGUN.as_bytes()).await?)
}
