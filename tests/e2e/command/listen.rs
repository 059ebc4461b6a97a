//! `--listen`, scraped by a real Prometheus on loopback.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use super::*;

/// The head and the body of the answer.
fn ask(address: &str, request: &str) -> io::Result<(String, Vec<u8>)> {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, Vec::new());
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    stream.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes())?;
    stream.read_to_end(&mut answer)?;
    let end = answer.windows(4).position(|gap| gap == b"\r\n\r\n").unwrap();
    Ok((String::from_utf8_lossy(&answer[..end]).into_owned(), answer.split_off(end + 4)))
}

/// The address that follows `before` in `line`.
fn address_in(line: &str, before: &str) -> String {
    line.split_once(before).unwrap().1.split(['/', ' ']).next().unwrap().to_owned()
}

#[test]
fn prometheus_scrapes_the_leak_and_its_alert_comes_up() {
    need!(root());
    let (prometheus, promtool) = need!(program("prometheus").zip(program("promtool")));
    let rules = repository().join("docs/alerts.yml");
    output(Command::new(&promtool).args(["check", "rules"]).arg(&rules)).success();
    let scratch = Scratch::new();
    let job = leaking_job(&scratch);
    let mut trace = scratch.start_attaching(job.pid(), &["--listen", "0", "--limit", "3g"]);
    let ours = address_in(&trace.process.expect_error_line("serving"), "http://");
    assert!(ours.starts_with("127.0.0.1:"));
    let taken = ["attach", &job.pid().to_string(), "--listen", &ours];
    refuses(memcreep(&taken).current_dir(scratch.folder()), 1, &["in use", "--listen"]);
    // A client that says nothing holds up no other.
    let _idle = TcpStream::connect(&ours).unwrap();

    let config = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}
rule_files: [{rules:?}]
scrape_configs: [{{job_name: memcreep, static_configs: [{{targets: ['{ours}']}}]}}]"
    );
    fs::write(scratch.path("prometheus.yml"), config).unwrap();
    let mut server = Command::new(prometheus);
    server.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    server.arg("--web.listen-address=127.0.0.1:0").current_dir(scratch.folder());
    let mut server = Process::spawn(&mut server);
    let theirs = address_in(&server.expect_error_line("\"Listening on\""), "address=");
    let series = |query: &str| {
        wait_until(query, || {
            let (_, body) = ask(&theirs, &format!("GET /api/v1/query?query={query}")).ok()?;
            serde_json::from_slice::<Value>(&body).ok()?["data"]["result"].get(0).cloned()
        })
    };
    let alarm = series("memcreep_site_alarm")["metric"].take();
    assert!(
        alarm["kind"] == "leak" && alarm["site"].as_str().unwrap().ends_with(" leak"),
        "{alarm}"
    );
    assert_eq!(series("memcreep_limit_bytes")["value"][1], (3_u64 << 30).to_string());
    assert_eq!(series("memcreep_lost_events_total")["value"][1], "0");
    for alert in ["MemcreepLeak", "MemcreepMemoryRunsOut"] {
        series(&format!("ALERTS%7Balertname=%22{alert}%22%7D"));
    }

    let (head, gzipped) = ask(&ours, "GET /debug/pprof/heap?gc=1").unwrap();
    let mut profile = Vec::new();
    flate2::read::GzDecoder::new(&gzipped[..]).read_to_end(&mut profile).unwrap();
    let profile = String::from_utf8_lossy(&profile);
    assert!(head.contains("200") && profile.contains("inuse_space") && profile.contains("leak"));
    for (request, status) in [("GET /x", "404"), ("POST /metrics", "405"), ("nonsense", "400")] {
        assert!(ask(&ours, request).unwrap().0.contains(status), "{request}");
    }
    trace.stop();
}
