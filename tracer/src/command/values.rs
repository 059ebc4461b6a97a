//! Times, sizes and the like, as people type them. Each error says what would do.

use std::{
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    ops::RangeInclusive,
    time::Duration,
};

use regex::bytes::Regex;

use crate::model::units;

type Parsed<T> = Result<T, String>;

const TIMES: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_hours(24 * 3650);

/// A bare number is seconds.
pub fn time(text: &str) -> Parsed<Duration> {
    // To humantime, `1M` is a month.
    let text = text.trim().to_lowercase();
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    let time = time.ok_or("give a time such as 90, 1.5m or 2h30m")?;
    TIMES.contains(&time).then_some(time).ok_or("give a time from 10ms to 10 years".into())
}

/// Every unit is binary, as it is to Slurm and Docker.
pub fn size(text: &str) -> Parsed<u64> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    size.ok().filter(|size| *size > 0).ok_or("give a size such as 4096, 512m or 2 GiB".into())
}

fn size_within(text: &str, least: u32, most: u32) -> Parsed<u32> {
    let size = u32::try_from(size(text)?).ok().filter(|size| (least..=most).contains(size));
    let [least, most] = [least, most].map(|bytes| units::size(bytes.into()));
    size.ok_or(format!("give a size from {least} to {most}"))
}

pub fn sample_size(text: &str) -> Parsed<u32> {
    size_within(text, 1, 1 << 30)
}

/// Rounded up to a power of two, as the kernel needs.
pub fn buffer_size(text: &str) -> Parsed<u32> {
    size_within(text, 64 << 10, 1 << 30).map(u32::next_power_of_two)
}

/// `3` and `3%` are both 0.03.
pub fn share(text: &str) -> Parsed<f64> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let percent = percent.filter(|percent| *percent > 0.0 && *percent <= 100.0);
    Ok(percent.ok_or("give a percentage above 0 and up to 100, such as 3%")? / 100.0)
}

pub fn pattern(text: &str) -> Parsed<Regex> {
    Regex::new(text).map_err(|error| {
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!(r"{reason}; give a regular expression such as 'Epoch (\d+)'")
    })
}

pub fn epoch_range(text: &str) -> Parsed<(u64, u64)> {
    let numbers = |(from, to): (&str, &str)| Some((from.parse().ok()?, to.parse().ok()?));
    text.split_once("..").and_then(numbers).ok_or("give two epochs, such as 2..9".into())
}

/// Only an address that names its host is open to other machines.
pub fn address(text: &str) -> Parsed<SocketAddr> {
    let address = match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) if text.matches(':').count() < 2 => Some((Ipv4Addr::LOCALHOST, port).into()),
        _ => text.to_socket_addrs().ok().and_then(|mut found| found.next()),
    };
    address.ok_or("give a port such as 9464, or an address such as 0.0.0.0:9464".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_parse_as_people_type_them() {
        for text in ["90", "90.0", "90s", "1.5m", "1.5M", "1m30s", "1 min 30 s", " 90000ms "] {
            assert_eq!(time(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "0", "-5", "nan", "inf", "1e30", "soon", "5 parsecs", "999y"] {
            assert!(time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_binary() {
        for text in ["2g", "2G", "2 GiB", "2GB", "2048m", "2147483648", "0.001953125t"] {
            assert_eq!(size(text), Ok(2 << 30), "{text}");
        }
        for text in ["", "0", "-1", "2x", "99999999999999999999999"] {
            assert!(size(text).is_err(), "{text}");
        }
        assert_eq!(buffer_size("3m"), Ok(4 << 20));
        assert_eq!(sample_size("4g"), Err("give a size from 1 B to 1.0 GiB".into()));
    }

    #[test]
    fn a_bare_port_is_on_loopback() {
        let shown =
            ["9464", ":9464", "0.0.0.0:80", "[::1]:80"].map(|a| address(a).unwrap().to_string());
        assert_eq!(shown, ["127.0.0.1:9464", "127.0.0.1:9464", "0.0.0.0:80", "[::1]:80"]);
        assert!(["", "70000", "::1", "10.0.0.1"].iter().all(|text| address(text).is_err()));
    }

    #[test]
    fn shares_are_percentages_with_or_without_the_sign() {
        assert_eq!(["3", "3%", "3 %"].map(share), [Ok(0.03), Ok(0.03), Ok(0.03)]);
        assert!(["0", "101", "-1", "NaN", "%"].iter().all(|text| share(text).is_err()));
    }
}
