//! `--listen`: metrics and the heap profile over HTTP, one request to a connection.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Mutex,
    task::{JoinSet, spawn_blocking},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::analyst::Analyst;
use crate::{
    analysis::Moment,
    export::{metrics, pprof},
    model::Memory,
};

const LONGEST_REQUEST: usize = 8 << 10;
const MOST_CLIENTS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(20);
/// A profile holds up the analysis, so the next waits this many times as long as it took.
const REST: u32 = 9;
const INDEX: &str = "memcreep serves /metrics and /debug/pprof/heap[?memory=gpu|pinned]\n";

pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    bound.map_err(|error| {
        anyhow!("cannot listen on {address}: {}; give --listen another address", error.kind())
    })
}

#[derive(Clone)]
struct Server {
    analyst: Analyst,
    next_profile: Arc<Mutex<Instant>>,
}

pub async fn serve(listener: TcpListener, analyst: Analyst) {
    let server = Server { analyst, next_profile: Arc::new(Mutex::new(Instant::now())) };
    let mut clients = JoinSet::new();
    loop {
        while clients.try_join_next().is_some() {}
        match listener.accept().await {
            Ok((stream, _)) => drop(clients.spawn(timeout(PATIENCE, server.clone().talk(stream)))),
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
        if clients.len() >= MOST_CLIENTS {
            clients.join_next().await;
        }
    }
}

impl Server {
    async fn talk(self, mut stream: TcpStream) -> Result<()> {
        let refusal = |status| (status, "text/plain", INDEX.into());
        let (status, kind, body) = match read_request(&mut stream).await {
            Ok((method, _)) if method != "GET" => refusal("405 Method Not Allowed"),
            Ok((_, target)) => match self.content(&target).await? {
                Some((kind, body)) => ("200 OK", kind, body),
                None => refusal("404 Not Found"),
            },
            Err(_) => refusal("400 Bad Request"),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\
             Connection: close\r\n\r\n",
            body.len()
        );
        stream.write_all(&[head.into_bytes(), body].concat()).await?;
        Ok(stream.shutdown().await?)
    }

    async fn content(self, target: &str) -> Result<Option<(&'static str, Vec<u8>)>> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let asked = query.split('&').find_map(|pair| pair.strip_prefix("memory="));
        let mut body = Vec::new();
        let memory = match (path, asked.unwrap_or("host")) {
            ("/metrics", _) => {
                metrics::write(&self.analyst.latest(), &mut body)?;
                return Ok(Some((metrics::CONTENT_TYPE, body)));
            }
            ("/debug/pprof/heap", "host") => Memory::Host,
            ("/debug/pprof/heap", "gpu") => Memory::Gpu,
            ("/debug/pprof/heap", "pinned") => Memory::Pinned,
            _ => return Ok(None),
        };
        let mut next = self.next_profile.lock_owned().await;
        sleep_until(*next).await;
        let work = move || -> io::Result<_> {
            let began = Instant::now();
            let profile = self.analyst.profile(memory, Moment::Settled);
            *next = Instant::now() + began.elapsed() * REST;
            pprof::write(&profile, &mut body).map(|()| body)
        };
        Ok(Some(("application/octet-stream", spawn_blocking(work).await??)))
    }
}

/// The method and the target.
async fn read_request(stream: &mut TcpStream) -> Result<(String, String)> {
    let (mut stream, mut bytes) = (stream.take(LONGEST_REQUEST as u64), Vec::new());
    while stream.read_buf(&mut bytes).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&bytes)?.is_complete() {
            let (method, target) = request.method.zip(request.path).context("no request line")?;
            return Ok((method.into(), target.into()));
        }
    }
    bail!("the request is unfinished or too long")
}
