//! An amount of memory over time, and when it will reach its limit.

use super::{series::Series, trend, view::View};
use crate::model::{Forecast, Gauge, Limit, seconds};

/// A rate is never known better than this, since the job itself changes.
const LEAST_DOUBT: f64 = 0.15;

/// `slope` is in bytes per period, and is zero unless the findings say that it grows.
pub fn gauge(view: &View<'_>, series: &Series, limit: Option<Limit>, slope: f64) -> Gauge {
    let points = series.until(view.job.timeline.now);
    Gauge {
        bytes: series.at(view.settled).bytes as u64,
        peak_bytes: points.iter().map(|point| point.high).max().unwrap_or(0) as u64,
        rate: view.periods.rate(slope),
        limit,
        forecast: limit.and_then(|limit| forecast(view, series, limit.bytes as f64, slope)),
        history: history(view, series),
    }
}

/// Points to join with lines. A series has only changes, so a level that lasted gets an end too.
fn history(view: &View<'_>, series: &Series) -> Vec<(f64, u64)> {
    let (points, now) = (series.until(view.job.timeline.now), view.job.timeline.now);
    let mut history = Vec::new();
    for (index, point) in points.iter().enumerate() {
        history.push((seconds(point.at), point.high as u64));
        let next = points.get(index + 1).map_or(now, |next| next.at - 1);
        let end = if (point.at..next).contains(&view.settled) { view.settled } else { next };
        if end - point.at.min(end) > now / 20 {
            history.push((seconds(end), point.bytes as u64));
        }
    }
    history
}

/// It is a peak that meets the limit, not the floor.
fn forecast(view: &View<'_>, series: &Series, limit: f64, slope: f64) -> Option<Forecast> {
    let peaks: Vec<_> = series.peaks(view.bounds()).collect();
    if slope <= 0.0 || peaks.is_empty() {
        return None;
    }
    // Each recent peak, as it would be now.
    let periods_since = |end: u64| seconds(view.settled - end) / view.periods.seconds_each;
    let recent = peaks.iter().zip(&view.bounds()[1..]).skip(peaks.len() / 2);
    let now: Vec<_> = recent.map(|(peak, end)| peak + slope * periods_since(*end)).collect();
    let (highest, usual) = (now.iter().fold(0.0, |a: f64, b| a.max(*b)), trend::median(&now));
    // The peaks' own scatter is already in the two levels, so the pace is in doubt only as far as
    // the trace is short.
    let doubt = (1.0 / (peaks.len() as f64).sqrt()).clamp(LEAST_DOUBT, 0.4);
    let per_second = view.periods.rate(slope).per_second;
    let time = |level: f64, pace: f64| (limit - level).max(0.0) / (per_second * pace);
    let (soonest, latest) = (time(highest, 1.0 + doubt), time(usual, 1.0 - doubt));
    let epoch = view.periods.epoch_seconds;
    Some(Forecast { seconds: (soonest, latest), epochs: (soonest / epoch, latest / epoch) })
}
