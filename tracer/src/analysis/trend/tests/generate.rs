//! Seeded series of healthy sites, and of the shapes that must be told from them.

use rand::Rng;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, Poisson, StandardNormal};

pub type Generator = fn(&mut SmallRng, usize) -> Vec<f64>;

/// The sites of a healthy job, in equal shares.
pub const HEALTHY: [(&str, Generator); 6] = [
    ("flat", white),
    ("autocorrelated", autocorrelated),
    ("batches", batches),
    ("sawtooth", sawtooth),
    ("warm-up", warm_up),
    ("saturating", saturating),
];

pub fn normal(rng: &mut SmallRng) -> f64 {
    rng.sample(StandardNormal)
}

pub fn series(n: usize, mut value: impl FnMut(f64) -> f64) -> Vec<f64> {
    (0..n).map(|t| value(t as f64)).collect()
}

pub fn summed(n: usize, mut amount: impl FnMut(f64) -> f64) -> Vec<f64> {
    let mut sum = 0.0;
    series(n, |t| {
        sum += amount(t);
        sum
    })
}

pub fn white(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    series(n, |_| normal(rng))
}

pub fn ar(rng: &mut SmallRng, n: usize, rho: f64) -> Vec<f64> {
    let mut value = normal(rng);
    series(n, |_| {
        value = rho * value + (1.0 - rho * rho).sqrt() * normal(rng);
        value
    })
}

pub fn autocorrelated(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let rho = rng.random_range(0.0..0.8);
    ar(rng, n, rho)
}

/// Uniform or lognormal sizes: alone, the least of a few, or the moving sum of a few.
fn batches(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let (uniform, sigma) = (rng.random_bool(0.5), rng.random_range(0.2..1.0));
    let (kind, few) = (rng.random_range(0..3), rng.random_range(2..=4));
    let mut size = |_| if uniform { rng.random() } else { (sigma * normal(rng)).exp() };
    match kind {
        0 => series(n, size),
        1 => series(n, |t| (0..few).map(|_| size(t)).fold(f64::INFINITY, f64::min)),
        _ => series(n + few - 1, size).windows(few).map(|sizes| sizes.iter().sum()).collect(),
    }
}

fn log_uniform(rng: &mut SmallRng, low: f64, high: f64) -> f64 {
    rng.random_range(low.ln()..high.ln()).exp()
}

/// A shape of height 1: exact one time in four, else under noise of 0.1% to 50% of it.
fn under_noise(rng: &mut SmallRng, n: usize, shape: impl Fn(f64) -> f64) -> Vec<f64> {
    let size = if rng.random_bool(0.25) { 0.0 } else { log_uniform(rng, 0.001, 0.5) };
    let noise = autocorrelated(rng, n);
    series(n, |t| shape(t) + size * noise[t as usize])
}

fn sawtooth(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let (period, phase) = (log_uniform(rng, 2.0, n as f64 / 2.0), rng.random::<f64>());
    under_noise(rng, n, |t| (t / period + phase).fract())
}

fn warm_up(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let end = rng.random_range(1.0..n as f64 / 3.0);
    under_noise(rng, n, |t| (t / end).min(1.0))
}

fn saturating(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let time = n as f64 * rng.random_range(0.02..0.25);
    under_noise(rng, n, |t| 1.0 - (-t / time).exp())
}

pub fn root(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    under_noise(rng, n, |t| (t / n as f64).sqrt())
}

pub fn one_step(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let at = rng.random_range(2..n - 2) as f64;
    under_noise(rng, n, |t| f64::from(t >= at))
}

/// The sum of the running maxima of lognormal sizes in this many buffers.
pub fn high_water(rng: &mut SmallRng, n: usize, buffers: usize) -> Vec<f64> {
    let mut marks = vec![f64::NEG_INFINITY; buffers];
    series(n, |_| {
        marks.iter_mut().for_each(|mark| *mark = mark.max(normal(rng)));
        marks.iter().map(|mark| (0.5 * mark).exp()).sum()
    })
}

pub fn on_and_off(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let on = rng.random_range(0.2..0.8);
    series(n, |_| if rng.random_bool(on) { 10.0 + normal(rng) } else { 0.0 })
}

/// The count of samples of a steady site whose blocks outlive a period up to 80% of the time.
pub fn sampled_steady(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let (level, stay) = (log_uniform(rng, 0.5, 100.0), rng.random_range(0.0..0.8));
    let mut count = Poisson::new(level).unwrap().sample(rng);
    let born = Poisson::new(level * (1.0 - stay)).unwrap();
    series(n, |_| {
        let kept = rand_distr::Binomial::new(count as u64, stay).unwrap().sample(rng);
        count = kept as f64 + born.sample(rng);
        count
    })
}

pub fn sampled_leak(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let samples = Poisson::new(3.0).unwrap();
    summed(n, |_| samples.sample(rng))
}

/// The periods for which a ramp has been flat: a fifth of the series, and at least four.
fn rest(n: usize) -> f64 {
    (n as f64 / 5.0).max(4.0)
}

pub fn stopped_sampled_leak(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let samples = Poisson::new(3.0).unwrap();
    summed(n, |t| if t < n as f64 - rest(n) { samples.sample(rng) } else { 0.0 })
}

/// The noise is a tenth of what the ramp would have added while it was flat.
pub fn stopped_ramp(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    series(n, |t| t.min((n - 1) as f64 - rest(n)) + 0.1 * rest(n) * normal(rng))
}

/// A cache that fills to between 10 and 1,000 samples.
pub fn sampled_saturating(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let (level, time) = (log_uniform(rng, 10.0, 1000.0), n as f64 * rng.random_range(0.02..0.25));
    summed(n, |t| Poisson::new(level / time * (-t / time).exp() + 1e-9).unwrap().sample(rng))
}

/// Noise that rises by twice its size in each of the last four periods.
pub fn late_wander(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    series(n, |t| normal(rng) + 2.0 * (t - (n - 5) as f64).max(0.0))
}

/// Four to six teeth, whose troughs rise by the height of a tooth in all.
pub fn rising_sawtooth(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let (period, phase) = (n as f64 / rng.random_range(4.0..6.0), rng.random::<f64>());
    series(n, |t| (t / period + phase).fract() + t / n as f64 + 0.02 * normal(rng))
}

pub fn random_amounts(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    summed(n, |_| (0.7 * normal(rng)).exp())
}

/// About 4 to 8 steps whose heights and gaps vary by half, under noise of this size.
pub fn stairs(rng: &mut SmallRng, n: usize, noise: f64) -> Vec<f64> {
    let gap = (n as f64 / rng.random_range(4.5..8.0)).max(2.5);
    let (mut next, mut level) = (1.0 + gap * rng.random::<f64>(), 0.0);
    series(n, |t| {
        if t >= next {
            level += rng.random_range(0.5..1.5);
            next += gap * rng.random_range(0.5..1.5);
        }
        level + noise * normal(rng)
    })
}

/// A leak of five times the range of its noise, through the last half.
pub fn late_leak(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let half = n as f64 / 2.0;
    leak_under(rng, n, |t| (t / half - 1.0).max(0.0))
}

/// A leak of five times the range of its noise, after a warm-up ten times as large.
pub fn leak_after_warm_up(rng: &mut SmallRng, n: usize) -> Vec<f64> {
    let end = rng.random_range(1.0..n as f64 / 3.0);
    leak_under(rng, n, |t| 10.0 * (t / end).min(1.0) + t / n as f64)
}

fn leak_under(rng: &mut SmallRng, n: usize, shape: impl Fn(f64) -> f64) -> Vec<f64> {
    let noise = autocorrelated(rng, n);
    let size = 5.0 * range(&noise);
    series(n, |t| size * shape(t) + noise[t as usize])
}

pub fn range(values: &[f64]) -> f64 {
    let (low, high) = super::super::robust::extremes(values.iter().copied());
    high - low
}

pub fn deviation(values: &[f64]) -> f64 {
    let mean = super::super::robust::mean(values);
    (values.iter().map(|v| (v - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt()
}
