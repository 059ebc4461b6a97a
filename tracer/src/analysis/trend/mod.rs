//! Judges one series of live bytes, a floor per period, oldest first.
//!
//! `clean` removes outliers. `sawtooth` and `stairs` read the shapes that show in single jumps.
//! Everything else goes to `contest`, where growing and healthy models compete for the best `fit`.

mod clean;
mod contest;
mod curves;
mod fit;
mod robust;
mod sawtooth;
mod stairs;
#[cfg(test)]
mod tests;

use clean::Series;
pub use robust::{median, slope, slope_range};

/// A series with fewer periods is [`Shape::TooShort`].
pub const MIN_PERIODS: usize = 6;

/// What a series does. Indices count the caller's periods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    TooShort,
    /// No upward trend: constant, noise, a sawtooth, or shrinking.
    Flat,
    Growing {
        /// Bytes per period, now.
        slope: f64,
        /// The period in which this growth began.
        since: usize,
        /// The number of steps, when it grows in distinct ones.
        stairs: Option<usize>,
        /// The evidence is far past the threshold.
        strong: bool,
    },
    Plateau {
        from: f64,
        /// Where it levels off. A curve still closing in is followed to twice the series' length.
        level: f64,
        settled_at: usize,
    },
    /// One or two jumps that stayed.
    Step {
        /// The first period at the new level of the taller jump.
        at: usize,
        /// Of all the jumps together.
        height: f64,
        count: usize,
    },
}

/// What the caller knows about a series beyond its values.
#[derive(Clone, Copy)]
struct Prior {
    /// The evidence that an alarm needs, as twice the logarithm of a likelihood ratio.
    threshold: f64,
    grain: f64,
}

impl Prior {
    fn new(rivals: usize, grain: f64) -> Self {
        /// The chance of a false alarm that the series of one job share.
        const JOB_RISK: f64 = 0.01;
        let threshold = 2.0 * (rivals.max(3) as f64 / JOB_RISK).ln();
        Self { threshold, grain: if grain.is_finite() { grain.max(0.0) } else { 0.0 } }
    }

    /// Whether a rise holds more samples than chance lines up.
    fn resolves(self, rise: f64) -> bool {
        rise > self.grain * self.threshold / 2.0
    }
}

/// Names the shape of `series`. Values that are not finite count as missing.
///
/// `rivals` is the number of varying series of this job that are judged together. `grain` is the
/// size of one sample when the series is a random count times that size, and 0 when it is exact.
pub fn judge(series: &[f64], rivals: usize, grain: f64) -> Shape {
    if series.iter().filter(|value| value.is_finite()).take(MIN_PERIODS).count() < MIN_PERIODS {
        return Shape::TooShort;
    }
    if series[1..].is_sorted_by(|a, b| a >= b) {
        return Shape::Flat;
    }
    let prior = Prior::new(rivals, grain);
    let Some(series) = Series::new(series) else { return Shape::Flat };
    let prior = Prior { grain: prior.grain / series.unit, ..prior };
    if !prior.resolves(1.0) {
        return Shape::Flat;
    }
    let shape = stairs::exact(&series.values, prior)
        .or_else(|| sawtooth::rising(&series.values, prior))
        .unwrap_or_else(|| contest::judge(&series, prior));
    series.restore(shape)
}
