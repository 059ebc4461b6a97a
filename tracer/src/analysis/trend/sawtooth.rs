//! Finds troughs that rise under teeth too tall for a line to show through.

use super::robust::{changes, extremes, mean, quantile};
use super::{Prior, Shape};

/// `Growing` for clean teeth whose troughs and peaks both keep rising.
pub fn rising(values: &[f64], prior: Prior) -> Option<Shape> {
    let changes = changes(values);
    let deepest = extremes(changes.iter().copied()).0;
    let is_drop = |change: f64| change < 0.0 && change < deepest / 2.0;
    let troughs: Vec<usize> = (1..values.len()).filter(|&at| is_drop(changes[at - 1])).collect();
    let [first, _, .., last] = troughs[..] else { return None };
    let (short, long) = extremes(troughs.windows(2).map(|pair| (pair[1] - pair[0]) as f64));
    if short < 3.0 || long > 2.0 * short || (values.len() - last) as f64 > 2.0 * long {
        return None;
    }
    let mut climbs: Vec<f64> = changes.iter().copied().filter(|&c| !is_drop(c)).collect();
    let climb = mean(&climbs);
    let noise = (climbs.iter().map(|c| (c - climb).powi(2)).sum::<f64>() / climbs.len() as f64)
        .sqrt()
        .max(prior.grain);
    if -deepest < 10.0 * noise || quantile(&mut climbs, 0.5) < climb / 3.0 {
        return None;
    }
    // Where a tooth is not a whole number of periods, a trough is seen up to one climb late.
    let whole_periods = short == long && troughs.len() > 3;
    let lateness = if whole_periods { 1.01 } else { 2.0 } * climb;
    let blur = lateness + 1.5 * prior.threshold.sqrt() * noise;
    let middle = troughs[troughs.len() / 2];
    let rise = values[last] - values[first];
    let keeps_rising = |back: usize| {
        let [a, b, c] = [first, middle, last].map(|at| values[at - back]);
        let pace = (c - b) / (last - middle) as f64 * (last - first) as f64 / (c - a);
        c - a > blur && b > a && pace > 0.6
    };
    (keeps_rising(0) && keeps_rising(1) && prior.resolves(rise)).then(|| Shape::Growing {
        slope: rise / (last - first) as f64,
        since: 0,
        stairs: None,
        strong: troughs.len() >= 5 && rise > 3.0 * blur,
    })
}
