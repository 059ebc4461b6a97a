//! Takes scale, offset and outliers out of a series, and puts a verdict back in the caller's terms.

use super::Shape;
use super::robust::{changes, extremes, quantile};

/// Changes under this share of the range are rounding error.
pub const EPSILON: f64 = 1e-9;

/// A series that lies between 0 and 1.
pub struct Series {
    pub values: Vec<f64>,
    /// The number of the caller's periods that come before `values`.
    pub skipped: usize,
    /// The bytes that 1 stands for.
    pub unit: f64,
    zero: f64,
}

impl Series {
    /// `None` when nothing varies.
    pub fn new(raw: &[f64]) -> Option<Self> {
        let mut held = raw.iter().copied().find(|value| value.is_finite())?;
        let mut values = raw.to_vec();
        for value in &mut values {
            held = if value.is_finite() { *value } else { held };
            *value = held;
        }
        let skipped = usize::from(first_is_outlier(&values));
        values.drain(..skipped);
        remove_spikes(&mut values);
        let (zero, top) = extremes(values.iter().copied());
        let unit = top - zero;
        values.iter_mut().for_each(|value| *value = (*value - zero) / unit);
        unit.is_normal().then_some(Self { values, skipped, unit, zero })
    }

    pub fn restore(&self, shape: Shape) -> Shape {
        let bytes = |value: f64| self.zero + value * self.unit;
        match shape {
            Shape::TooShort | Shape::Flat => shape,
            Shape::Growing { slope, since, stairs, strong } => {
                let since = since + self.skipped;
                Shape::Growing { slope: slope * self.unit, since, stairs, strong }
            }
            Shape::Plateau { from, level, settled_at } => {
                let settled_at = settled_at + self.skipped;
                Shape::Plateau { from: bytes(from), level: bytes(level), settled_at }
            }
            Shape::Step { at, height, count } => {
                Shape::Step { at: at + self.skipped, height: height * self.unit, count }
            }
        }
    }
}

/// Whether cleaned values never fall.
pub fn is_monotone(values: &[f64]) -> bool {
    values.is_sorted_by(|a, b| *a <= b + EPSILON)
}

/// Whether the first change is much larger than the few that follow it.
fn first_is_outlier(values: &[f64]) -> bool {
    let changes = changes(&values[..values.len().min(6)]);
    let Some((first, next)) = changes.split_first() else { return false };
    let (low, high) = extremes(next.iter().copied());
    let slack = (2.0 * (high - low)).max(0.1 * high.abs());
    *first > high + slack || *first < low - slack
}

/// Fills in lone values far from both neighbours, and a lone dip at the end, if they are rare.
fn remove_spikes(values: &mut Vec<f64>) {
    /// How many usual changes away a spike lies.
    const FAR: f64 = 6.1;
    let n = values.len();
    let rare = 1 + n / 8;
    let mut sizes = changes(values);
    sizes.iter_mut().for_each(|size| *size = size.abs());
    let far = FAR * quantile(&mut sizes, 1.0 - 2.0 * rare as f64 / (n as f64 - 2.0).max(4.0));
    let spikes: Vec<usize> = (1..n.saturating_sub(1))
        .filter(|&i| {
            let (before, after) = (values[i] - values[i - 1], values[i] - values[i + 1]);
            // The neighbour of a dip at a stair stands out by much less than the dip is deep.
            let reach = far.max(0.2 * (before - after).abs());
            before.min(after) > reach || before.max(after) < -reach
        })
        .collect();
    if spikes.len() > rare {
        return;
    }
    for i in spikes {
        values[i] = values[i - 1].midpoint(values[i + 1]);
    }
    if let [.., earlier, before, last] = values[..]
        && n > super::MIN_PERIODS
        && earlier.min(before) - last > far
    {
        values.pop();
    }
}
