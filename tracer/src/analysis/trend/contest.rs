//! Lets growing and healthy models compete for a series; the best evidence less handicap wins.

use super::clean::{EPSILON, Series, is_monotone};
use super::curves::{Curve, Field};
use super::fit::{Fit, Fitter, Noise, best_break};
use super::robust::{extremes, mean, slope};
use super::{MIN_PERIODS, Prior, Shape, stairs};

/// A longer series is reduced to this many block means.
const MAX_VALUES: usize = 64;
/// A series is flat unless one upward step explains this share of its variance.
const MIN_SHARE: f64 = 0.3;

pub fn judge(series: &Series, prior: Prior) -> Shape {
    let blocks = Blocks::new(series, prior);
    let (values, len) = (&blocks.values, blocks.values.len());
    let rises = step_share(values) > MIN_SHARE;
    if !rises && step_share(&values[len / 4..]) < 2.0 * MIN_SHARE {
        return Shape::Flat;
    }
    let age = (series.skipped as f64 + (blocks.width - 1.0) / 2.0) / blocks.width;
    let field = Field { start: 0, len, gradual: true, age };
    let whole = blocks.contest(field);
    if matches!(whole.shape, Shape::Growing { .. }) {
        return whole.shape;
    }
    // A warm-up, or a release of start-up memory, can dwarf the leak that follows it.
    let last_start = (len * 3 / 4).min(len.saturating_sub(MIN_PERIODS));
    let Some((knot, misfit)) = best_break(values, 1..last_start + 1) else { return whole.shape };
    let gradual = whole.smooth_misfit < misfit * if is_monotone(values) { 12.0 } else { 2.0 };
    let halfway = (len / 2).min(last_start);
    let starts = [Some(knot), (halfway > knot + 1).then_some(halfway)];
    (starts.into_iter().flatten())
        .filter(|&start| start <= len / 4 || blocks.ends_on_high(start))
        .filter(|&start| step_share(&values[start..]) > MIN_SHARE)
        .map(|start| blocks.contest(Field { start, gradual, ..field }).shape)
        .find(|shape| matches!(shape, Shape::Growing { .. }))
        .unwrap_or(whole.shape)
}

/// The share of the variance that the best single upward step explains.
fn step_share(values: &[f64]) -> f64 {
    let (n, centre) = (values.len() as f64, mean(values));
    let (mut below, mut best, mut total) = (0.0, 0.0_f64, 0.0);
    for (i, value) in values.iter().enumerate() {
        if i > 0 && below > 0.0 {
            best = best.max(below * below * n / (i as f64 * (n - i as f64)));
        }
        below += centre - value;
        total += (value - centre) * (value - centre);
    }
    if total > EPSILON * EPSILON { best / total } else { 0.0 }
}

/// A series, reduced to the means of blocks of periods.
struct Blocks<'a> {
    periods: &'a [f64],
    values: Vec<f64>,
    /// Periods per value.
    width: f64,
    prior: Prior,
}

struct Outcome {
    shape: Shape,
    /// The sum of squares around the closest gradual curve.
    smooth_misfit: f64,
}

#[derive(Clone, Copy)]
struct Entry {
    curve: Curve,
    fit: Fit,
    score: f64,
}

impl<'a> Blocks<'a> {
    fn new(series: &'a Series, prior: Prior) -> Self {
        let periods = &series.values[..];
        let count = periods.len().min(MAX_VALUES);
        let width = periods.len() as f64 / count as f64;
        // A period on the border of two blocks is shared, so that a line stays a line.
        let block = |i: usize| {
            let (from, to) = (i as f64 * width, (i + 1) as f64 * width);
            let (first, last) = (from as usize, (to as usize).min(periods.len() - 1));
            let inside: f64 = periods[first..last].iter().sum();
            (inside - periods[first] * from.fract() + periods[last] * (to - last as f64)) / width
        };
        Self { periods, values: (0..count).map(block).collect(), width, prior }
    }

    /// The first period of a block.
    fn period(&self, block: f64) -> usize {
        ((block * self.width).round() as usize).min(self.periods.len() - 1)
    }

    /// Whether the series ends above all that came before `start`, as a sawtooth does not.
    fn ends_on_high(&self, start: usize) -> bool {
        let (before, after) = self.values.split_at(start);
        mean(&after[after.len() / 2..]) > extremes(before.iter().copied()).1
    }

    fn contest(&self, field: Field) -> Outcome {
        let Prior { threshold, grain } = self.prior;
        let values = &self.values[field.start..];
        let periods = &self.periods[self.period(field.start as f64)..];
        let fitter = Fitter::new(values, grain / self.width.sqrt());
        // Noise around a level seldom rises again and again without ever falling.
        let monotone = is_monotone(periods);
        let rises = periods.windows(2).filter(|pair| pair[1] > pair[0] + EPSILON).count();
        let summed = monotone && 1.7 * rises as f64 > threshold;
        let noise = if summed { Noise::Summed } else { Noise::Either };

        let mut column = vec![0.0; values.len()];
        let mut smooth_misfit = f64::INFINITY;
        let mut closest: Option<Entry> = None;
        let mut enter = |curve: Curve, cost: f64| {
            for (i, cell) in column.iter_mut().enumerate() {
                *cell = curve.at((field.start + i) as f64);
            }
            let fit = fitter.fit(&column, noise)?;
            if curve.is_gradual() {
                let off = |(x, y): (&f64, &f64)| (y - fit.offset - fit.scale * x).powi(2);
                smooth_misfit = smooth_misfit.min(column.iter().zip(values).map(off).sum());
            }
            let entry = Entry { curve, fit, score: fit.evidence - cost };
            if curve.levels_off() && closest.is_none_or(|other| fit.evidence > other.fit.evidence) {
                closest = Some(entry);
            }
            Some(entry)
        };
        let by_score = |a: &Entry, b: &Entry| a.score.total_cmp(&b.score);
        let handicaps = field.handicaps(threshold);
        let curves = field.curves(handicaps).into_iter();
        let mut best = curves.filter_map(|(curve, cost)| enter(curve, cost)).max_by(by_score);
        // Growth that starts late may also have ended.
        if let Some((start, end)) = self.rising_stretch(field) {
            let around = |t: f64| [t - 2.0, t - 1.0, t, t + 1.0, t + 2.0];
            let pairs = around(start).into_iter().flat_map(|a| around(end).map(|b| (a, b)));
            let ramps = pairs
                .filter(|&(a, b)| a >= 1.0 && a + 2.0 < b && b + 3.0 <= field.len as f64)
                .filter_map(|(a, b)| enter(Curve::LateRamp(a, b), handicaps.growth + 14.0));
            best = ramps.chain(best).max_by(by_score);
        }

        let steps = stairs::noisy(values, &fitter, self.prior, handicaps, summed);
        let shape = match (best, steps) {
            (_, Some((shape, score))) if best.is_none_or(|best| score > best.score) => {
                // Any stretch of many high-water marks, cut off from its start, looks like stairs.
                let records = monotone && field.start > 0;
                if records { Shape::Flat } else { self.widen(shape, field.start) }
            }
            (Some(best), _) if summed || best.score > 0.0 => {
                // Handicaps decide whether it levels off, but not where.
                let best = closest.filter(|_| best.curve.levels_off()).unwrap_or(best);
                self.describe(best, field, summed)
            }
            _ => Shape::Flat,
        };
        let shape = match shape {
            Shape::Growing { slope, since, .. } if !self.stands_out(slope, since) => Shape::Flat,
            shape => shape,
        };
        Outcome { shape, smooth_misfit }
    }

    /// From when to when the whole series rises, going by its middle four fifths in height.
    fn rising_stretch(&self, field: Field) -> Option<(f64, f64)> {
        let (first, last) = (self.values.first()?, self.values.last()?);
        let reaches = |share| self.values.iter().position(|v| *v > first + share * (last - first));
        let (low, high) = (reaches(0.1)? as f64, reaches(0.9)? as f64);
        let extra = (high - low) / 8.0;
        let (start, end) = ((low - extra).floor(), (high + extra).floor());
        (field.start == 0 && start >= 1.0).then_some((start, end))
    }

    /// Averaging can turn the beat of a fast cycle into a faint clean line, and a few samples can
    /// line up: growth must also be large beside both.
    fn stands_out(&self, slope: f64, since: usize) -> bool {
        let periods = &self.periods[since..];
        let rise = slope * periods.len() as f64;
        let jitter: f64 = periods.windows(2).map(|pair| (pair[1] - pair[0] - slope).abs()).sum();
        rise > 1.5 * jitter / periods.len() as f64 && self.prior.resolves(rise)
    }

    fn describe(&self, best: Entry, field: Field, summed: bool) -> Shape {
        let Entry { curve, fit, score } = best;
        let value = |t: f64| fit.offset + fit.scale * curve.at(t);
        let len = field.len as f64;
        if curve.grows() {
            let start = if let Curve::Late(start) = curve { start } else { field.start as f64 };
            let since = self.period(start);
            let recent = match curve {
                Curve::Bend(_) => self.period(len - (len / 4.0).max(4.0)),
                _ => since,
            };
            let strong = score > self.prior.threshold;
            return Shape::Growing {
                slope: slope(&self.periods[recent..]),
                since,
                stairs: None,
                strong,
            };
        }
        if matches!(curve, Curve::Recent(_)) || !(summed || fit.evidence > self.prior.threshold) {
            return Shape::Flat;
        }
        let (from, level) = (value(0.0), value(2.0 * len));
        let settled = match curve {
            Curve::Ramp(end) | Curve::LateRamp(_, end) => end,
            _ => (0..field.len)
                .map(|t| t as f64)
                .find(|&t| value(t) >= from + 0.95 * (level - from))
                .unwrap_or(len),
        };
        Shape::Plateau { from: from.min(self.periods[0]), level, settled_at: self.period(settled) }
    }

    /// Turns a shape counted in blocks from `start` into one counted in periods.
    fn widen(&self, shape: Shape, start: usize) -> Shape {
        let period = |block: usize| self.period((start + block) as f64);
        match shape {
            Shape::TooShort | Shape::Flat => shape,
            Shape::Growing { slope, since, stairs, strong } => {
                Shape::Growing { slope: slope / self.width, since: period(since), stairs, strong }
            }
            Shape::Plateau { from, level, settled_at } => {
                Shape::Plateau { from, level, settled_at: period(settled_at) }
            }
            Shape::Step { at, height, count } if self.width > 1.0 => {
                let from = period(at.saturating_sub(2));
                let cut = stairs::best_cut(&self.periods[from..=period(at + 1)]);
                Shape::Step { at: from + cut.0, height, count }
            }
            Shape::Step { at, height, count } => Shape::Step { at: period(at), height, count },
        }
    }
}
