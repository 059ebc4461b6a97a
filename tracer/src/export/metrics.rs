//! A snapshot as OpenMetrics text, which Prometheus scrapes. `docs/clusters.md` lists the series.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::{counter::ConstCounter, family::Family, gauge};
use prometheus_client::{encoding::text::encode, registry::Registry};

use crate::model::{Gauge, Memory, Outlook, Row, Snapshot, units};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A series costs Prometheus memory, and the job chooses the names.
const MOST_SITES: usize = 20;
const LONGEST_LABEL: usize = 120;

type Labels = Vec<(&'static str, String)>;
/// A metric's name and help.
type Metric = (&'static str, &'static str);

#[derive(Default)]
struct Gauges(BTreeMap<Metric, Family<Labels, gauge::Gauge<f64, AtomicU64>>>);

impl Gauges {
    /// Series with the same labels add up.
    fn add(&mut self, metric: Metric, labels: &[(&'static str, &str)], value: f64) {
        let clean = |text| units::printable(text).chars().take(LONGEST_LABEL).collect();
        let labels = labels.iter().map(|&(name, text)| (name, clean(text))).collect();
        self.0.entry(metric).or_default().get_or_create(&labels).inc_by(value);
    }

    fn memory(&mut self, labels: &[(&'static str, &str)], gauge: &Gauge) {
        self.add(("memory_bytes", "What the job holds"), labels, gauge.bytes as f64);
        let growth = ("growth_bytes_per_second", "How fast that grows; 0 when it does not");
        self.add(growth, labels, gauge.rate.per_second);
        if let Some(limit) = gauge.limit {
            self.add(("limit_bytes", "What it may grow to"), labels, limit.bytes as f64);
        }
        if let Some(forecast) = gauge.forecast {
            let left = ("time_left_seconds", "The soonest that it will reach its limit");
            self.add(left, labels, forecast.seconds.0);
        }
    }

    fn site(&mut self, row: &Row) {
        let (site, device) = (row.label(), row.device.map(|ordinal| format!("cuda:{ordinal}")));
        let memory = match row.memory {
            Memory::Host => "host",
            Memory::Gpu => "gpu",
            Memory::Pinned => "pinned",
        };
        let mut labels = vec![("site", &*site), ("memory", memory), ("measured", row.measured)];
        labels.extend(device.as_deref().map(|device| ("device", device)));
        self.add(("site_bytes", "What a line of code holds"), &labels, row.live_bytes as f64);
        let growth = ("site_growth_bytes_per_second", "How fast a line grows");
        self.add(growth, &labels, row.rate.per_second);
        if let Some(verdict) = row.verdict.as_ref().filter(|verdict| verdict.alarm) {
            labels.push(("kind", verdict.kind.name()));
            self.add(("site_alarm", "Present while a line has an alarm"), &labels, 1.0);
        }
    }
}

pub fn write(snapshot: &Snapshot, out: &mut dyn Write) -> io::Result<()> {
    let mut gauges = Gauges::default();
    gauges.memory(&[("memory", "host")], &snapshot.host);
    for (gpu, job) in snapshot.gpus.iter().filter_map(|gpu| Some((gpu, gpu.job.as_ref()?))) {
        gauges.memory(&[("memory", "gpu"), ("gpu", &gpu.index.to_string())], job);
    }
    for (part, bytes) in snapshot.books.total.parts() {
        let change = ("host_change_bytes", "The change in host memory since the trace began");
        gauges.add(change, &[("part", part)], bytes as f64);
    }
    snapshot.rows.iter().take(MOST_SITES).for_each(|row| gauges.site(row));
    let (tracing, is_growing) = (&snapshot.tracing, snapshot.outlook == Outlook::Growing);
    for (metric, value) in [
        (("page_cache_bytes", "Resident pages of mapped files"), snapshot.page_cache_bytes as f64),
        (("growing", "1 while the verdict is that the job is growing"), f64::from(is_growing)),
        (("heap_traced_ratio", "The share of time with heap probes on"), tracing.heap_share),
        (("overhead_ratio", "The share of the job's time that probes took"), tracing.cost),
    ] {
        gauges.add(metric, &[], value);
    }
    let mut registry = Registry::with_prefix("memcreep");
    gauges.0.into_iter().for_each(|((name, help), family)| registry.register(name, help, family));
    let lost = ConstCounter::new(tracing.losses.lost());
    registry.register("lost_events", "Events lost in a way that can make a figure wrong", lost);
    let mut text = String::new();
    encode(&mut text, &registry).map_err(io::Error::other)?;
    out.write_all(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::fixtures::snapshot;
    use super::*;
    use crate::model::Frame;

    fn text(snapshot: &Snapshot) -> String {
        let mut out = Vec::new();
        write(snapshot, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn the_forecast_and_the_alarms_are_series() {
        let snapshot = snapshot();
        let (text, left) = (text(&snapshot), snapshot.host.forecast.unwrap().seconds.0);
        let line = format!("\nmemcreep_time_left_seconds{{memory=\"host\"}} {left:?}\n");
        assert!(text.contains(&line), "{text}");
        let alarms = snapshot.rows.iter().filter(|row| row.is_alarm()).count();
        assert_eq!(text.matches("\nmemcreep_site_alarm{").count(), alarms, "{text}");
    }

    #[test]
    fn sites_are_capped_and_their_names_stay_inside_their_labels() {
        let mut snapshot = snapshot();
        let named = |number| {
            let name = format!("{number}\"}} 1\nforged \\{}", "x".repeat(5000));
            let stack = Arc::from([Arc::new(Frame::marker(name))]);
            Row { stack, blamed: Some(0), ..snapshot.rows[0].clone() }
        };
        snapshot.rows = (0..500).map(named).collect();
        let text = text(&snapshot);
        assert_eq!(text.matches("\nmemcreep_site_bytes{").count(), MOST_SITES);
        assert!(text.contains("site=\"7\\\"} 1\u{fffd}forged \\\\xxx"), "{text}");
        assert!(text.lines().all(|line| line.len() < 300 && !line.starts_with("forged")));
    }
}
