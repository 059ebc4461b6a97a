//! Figures in words.

use crate::model::units::{change, count, duration, size};
use crate::model::{Device, Ending, Forecast, Gauge, LimitSource, Outlook, Rate, Snapshot, Status};

/// PIDs beyond this many are only counted.
const MAX_PIDS: usize = 12;

/// `1.2%`, `25%`. Only nothing is `0%` and only the whole is `100%`.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".to_owned(),
        0.0..0.05 => "under 0.1%".to_owned(),
        99.5..100.0 => "over 99%".to_owned(),
        value @ ..9.95 => format!("{value:.1}%"),
        value => format!("{value:.0}%"),
    }
}

pub fn pids(pids: &[u32]) -> String {
    let shown: Vec<_> = pids.iter().take(MAX_PIDS).map(u32::to_string).collect();
    match pids.len().saturating_sub(MAX_PIDS) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn device(device: Device) -> String {
    device.map_or_else(|| "an unknown device".to_owned(), |ordinal| format!("cuda:{ordinal}"))
}

pub fn ending(ending: Ending) -> String {
    match ending {
        Ending::Exited(code) => format!("exited with status {code}"),
        Ending::Signalled(signal) => format!("was killed by signal {signal}"),
        Ending::OutOfMemory => "was killed by the kernel for want of memory".to_owned(),
        Ending::Exec => "was replaced by another program".to_owned(),
        Ending::Unknown => "ended".to_owned(),
    }
}

/// `+380 MiB per epoch (+6.7 GiB per hour)`, or `None` for no growth.
pub fn rate(rate: Rate) -> Option<String> {
    let hourly = format!("{} per hour", change(rate.per_second * 3600.0));
    match (rate.per_epoch != 0.0, rate.per_second != 0.0) {
        (true, true) => Some(format!("{} per epoch ({hourly})", change(rate.per_epoch))),
        (true, false) => Some(format!("{} per epoch", change(rate.per_epoch))),
        (false, true) => Some(hourly),
        (false, false) => None,
    }
}

/// `18.0 GiB, peak 19.0 GiB, limit 32.0 GiB (cgroup)`.
pub fn level(gauge: &Gauge) -> String {
    let limit = gauge.limit.map(|limit| {
        let source = match limit.source {
            LimitSource::Option => "--limit",
            LimitSource::Cgroup => "cgroup",
            LimitSource::Physical => "physical memory",
            LimitSource::Gpu => "the GPU's memory",
        };
        format!(", limit {} ({source})", size(limit.bytes))
    });
    format!("{}, peak {}{}", size(gauge.bytes), size(gauge.peak_bytes), limit.unwrap_or_default())
}

/// `1 h 33 min to 2 h 10 min (28 to 39 epochs)`.
pub fn forecast(forecast: Forecast) -> String {
    let time = time_left(forecast);
    let (soonest, latest) = forecast.epochs;
    if !soonest.is_finite() || latest <= 0.0 {
        return time;
    }
    let (first, last) = (soonest.floor() as u64, latest.ceil() as u64);
    let epochs = match first {
        _ if !latest.is_finite() => format!("{first} or more epochs"),
        0 => format!("within {}", count(last, "epoch")),
        _ if first == last => format!("about {}", count(last, "epoch")),
        _ => format!("{first} to {last} epochs"),
    };
    format!("{time} ({epochs})")
}

/// `full in 2 h to 3 h (28 to 39 epochs)`.
pub fn full_in(snapshot: &Snapshot, left: Forecast) -> String {
    let has_ended = matches!(snapshot.status, Status::Ended(_));
    format!("{}full in {}", if has_ended { "would have been " } else { "" }, forecast(left))
}

pub fn outlook(outlook: Outlook) -> &'static str {
    match outlook {
        Outlook::TooEarly => "too early to tell",
        Outlook::Healthy => "no alarm",
        Outlook::Growing => "growing",
    }
}

pub fn time_left(Forecast { seconds: (soonest, latest), .. }: Forecast) -> String {
    match (duration(soonest), duration(latest)) {
        (soonest, _) if !latest.is_finite() => format!("{soonest} or more"),
        (soonest, latest) if soonest == latest => format!("about {soonest}"),
        (soonest, latest) => format!("{soonest} to {latest}"),
    }
}

/// `1.0 GiB free, 2.0 GiB reserved`, without the figures that are unknown.
pub fn known_sizes(figures: &[(Option<u64>, &str)]) -> String {
    let known =
        figures.iter().filter_map(|&(bytes, what)| Some(format!("{} {what}", size(bytes?))));
    known.collect::<Vec<_>>().join(", ")
}
