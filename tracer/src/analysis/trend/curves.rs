//! The curves that compete to explain a series, and the handicap of each.

/// Growth over fewer values than this may be a wander.
const MIN_RISE: usize = 5;

/// A rising curve over time `t`, which counts values from the start of the whole series.
#[derive(Clone, Copy)]
pub enum Curve {
    Line,
    /// A slope that changes by a factor of e in this time; a negative time slows it.
    Bend(f64),
    /// Flat until this time, then a line.
    Late(f64),
    /// The same, but too close to the end to tell.
    Recent(f64),
    /// A line until this time, then flat.
    Ramp(f64),
    /// Flat, then a line between these times, then flat.
    LateRamp(f64, f64),
    /// Closes in on a level, with this time constant.
    Saturation(f64),
    /// `sqrt(t + c)`.
    Root(f64),
    /// `ln(t + c)`, the course of high-water marks.
    Log(f64),
    /// `-1 / (t + c)`, the course of high-water marks of bounded sizes.
    Hyperbola(f64),
}

impl Curve {
    pub fn at(self, t: f64) -> f64 {
        match self {
            Self::Line => t,
            Self::Bend(time) => time * (t / time).exp(),
            Self::Late(start) | Self::Recent(start) => (t - start).max(0.0),
            Self::Ramp(end) => t.min(end),
            Self::LateRamp(start, end) => t.max(start).min(end),
            Self::Saturation(time) => -(-t / time).exp(),
            Self::Root(c) => (t + c).sqrt(),
            Self::Log(c) => (t + c).ln(),
            Self::Hyperbola(c) => -1.0 / (t + c),
        }
    }

    pub fn grows(self) -> bool {
        matches!(self, Self::Line | Self::Bend(_) | Self::Late(_))
    }

    pub fn levels_off(self) -> bool {
        !self.grows() && !matches!(self, Self::Recent(_))
    }

    /// Whether it slows down for ever, so that its later part alone looks like a line.
    pub fn is_gradual(self) -> bool {
        matches!(self, Self::Root(_) | Self::Log(_) | Self::Hyperbola(_))
    }
}

/// The evidence that is taken from a model before it competes. A constant pays nothing.
#[derive(Clone, Copy)]
pub struct Handicaps {
    /// Of a line.
    pub growth: f64,
    /// Of a healthy model that a line must beat clearly.
    pub healthy: f64,
}

/// The part of a series in which curves compete.
#[derive(Clone, Copy)]
pub struct Field {
    /// The first value that is fitted.
    pub start: usize,
    /// The length of the whole series.
    pub len: usize,
    /// Whether gradual curves take part.
    pub gradual: bool,
    /// How long the series had run before its first value, in values.
    pub age: f64,
}

impl Field {
    /// The handicaps at this threshold. A short series has little evidence to give, by chance or
    /// otherwise, so less is asked of it. The figures come from the calibration in the tests.
    pub fn handicaps(self, threshold: f64) -> Handicaps {
        let length = ((self.len as f64 - 10.0) / 30.0).clamp(0.0, 1.0);
        let second_try = if self.start > 0 { 3.0 } else { 0.0 };
        let line = threshold - 3.0 * (1.0 - length);
        Handicaps { growth: line + second_try, healthy: line - threshold * (0.22 + 0.1 * length) }
    }

    /// Every curve, with its handicap. A healthy curve pays more the closer it lies to a line, or
    /// no noisy leak could beat it.
    pub fn curves(self, Handicaps { growth, healthy }: Handicaps) -> Vec<(Curve, f64)> {
        let (len, start) = (self.len as f64, self.start as f64);
        let whole = self.start == 0;
        let near = if whole { growth.midpoint(healthy) } else { healthy };
        let mut curves = vec![(Curve::Line, growth)];
        if whole {
            let times = [-1.7, 0.7, 0.33, 0.16, 0.08];
            curves.extend(times.map(|time| (Curve::Bend(time * len), growth + 6.0)));
        }
        let times = [0.25, 0.18, 0.12, 0.08, 0.05, 0.025];
        curves.extend(times.map(|time| (Curve::Saturation(time * len), healthy)));
        curves.push((Curve::Saturation(0.35 * len), near));
        if whole {
            curves.extend([0.5, 0.7].map(|time| (Curve::Saturation(time * len), growth + 2.0)));
        }
        if self.gradual {
            let age = self.age;
            curves.extend([age, age + 1.0].map(|c| (Curve::Root(c), near)));
            curves.extend([0.5, 1.0, len / 8.0].map(|c| (Curve::Log(age + c), near)));
            curves.extend(
                [1.0, len / 12.0, len / 7.0, len / 4.0]
                    .map(|c| (Curve::Hyperbola(age + c), healthy)),
            );
        }
        for knot in self.start + 1..self.len - 1 {
            let (t, left) = (knot as f64, self.len - 1 - knot);
            if left >= 2 {
                let lateness = ((t - start) / (len - start) - 0.35).max(0.0);
                let cost = healthy + (growth + 7.0 - healthy) * (2.2 * lateness).min(1.0);
                curves.push((Curve::Ramp(t), cost));
            }
            if left < MIN_RISE {
                curves.push((Curve::Recent(t), growth));
            } else if whole {
                curves.push((Curve::Late(t), growth + 6.0));
            }
        }
        curves
    }
}
