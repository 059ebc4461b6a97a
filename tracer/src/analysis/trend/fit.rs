//! Least squares under autocorrelated noise, and the evidence that a fit gives.

use super::robust::mean;

/// The AR(1) coefficients that are tried. The last one is a random walk.
const RHOS: [f64; 5] = [0.0, 0.35, 0.6, 0.8, 0.999];

/// The noise that a model may have around it.
#[derive(Clone, Copy)]
pub enum Noise {
    /// It keeps returning to its level.
    Stationary,
    /// It adds up, as random amounts that are never freed do.
    Summed,
    Either,
}

impl Noise {
    fn rhos(self) -> std::ops::Range<usize> {
        let walk = RHOS.len() - 1;
        match self {
            Self::Stationary => 0..walk,
            Self::Summed => walk..RHOS.len(),
            Self::Either => 0..RHOS.len(),
        }
    }
}

/// The three sums that give the inner product of two whitened series for any coefficient.
#[derive(Clone, Copy)]
struct Product {
    levels: f64,
    changes: f64,
    ends: f64,
}

impl Product {
    fn of(a: &[f64], b: &[f64]) -> Self {
        let mut last = (a[0], b[0]);
        let (mut levels, mut changes) = (0.0, 0.0);
        for i in 0..a.len().min(b.len()) {
            levels += a[i] * b[i];
            changes += (a[i] - last.0) * (b[i] - last.1);
            last = (a[i], b[i]);
        }
        Self { levels, changes, ends: a[0] * b[0] + last.0 * last.1 }
    }

    /// The product of `a` and a series of ones.
    fn with_ones(a: &[f64]) -> Self {
        Self { levels: a.iter().sum(), changes: 0.0, ends: a[0] + a[a.len() - 1] }
    }

    fn at(self, rho: f64) -> f64 {
        (1.0 - rho) * ((1.0 - rho) * self.levels + rho * self.ends) + rho * self.changes
    }
}

/// The best `offset + scale * curve`.
#[derive(Clone, Copy, Default)]
pub struct Fit {
    pub offset: f64,
    pub scale: f64,
    /// About twice the logarithm of how much better this explains the values than noise alone.
    pub evidence: f64,
}

/// Fits curves to one series, which must not be empty.
pub struct Fitter<'a> {
    values: &'a [f64],
    ones: Product,
    sum: Product,
    square: Product,
    /// Makes sums of squares comparable between coefficients: the restricted likelihood's
    /// determinant, per degree of freedom.
    weights: [f64; RHOS.len()],
    /// No fit is believed to be closer than this.
    floor: f64,
    /// The misfit of a constant.
    baseline: f64,
}

impl<'a> Fitter<'a> {
    pub fn new(values: &'a [f64], grain: f64) -> Self {
        let n = values.len() as f64;
        let centre = mean(values);
        let spread: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
        let mut fitter = Self {
            values,
            ones: Product { levels: n, changes: 0.0, ends: 2.0 },
            sum: Product::with_ones(values),
            square: Product::of(values, values),
            weights: RHOS
                .map(|rho| (((1.0 - rho) * n + 2.0 * rho) / (1.0 + rho)).powf(1.0 / (n - 1.0))),
            floor: (n * grain * grain / 4.0).max(spread * 1e-8).max(1e-20),
            baseline: 0.0,
        };
        fitter.baseline = fitter.misfit(values, Noise::Stationary);
        fitter
    }

    /// The best fit in which `curve` counts upwards, if there is one.
    pub fn fit(&self, curve: &[f64], noise: Noise) -> Option<Fit> {
        let sum = Product::with_ones(curve);
        let (square, cross) = (Product::of(curve, curve), Product::of(curve, self.values));
        let mut best = None;
        let mut least = f64::INFINITY;
        for i in noise.rhos() {
            let rho = RHOS[i];
            let (n, x, y) = (self.ones.at(rho), sum.at(rho), self.sum.at(rho));
            let (xx, xy) = (square.at(rho) - x * x / n, cross.at(rho) - x * y / n);
            if xx <= 1e-12 * square.levels || xy <= 0.0 {
                continue;
            }
            let scale = xy / xx;
            let left = self.square.at(rho) - y * y / n - scale * xy;
            let misfit = left.max(self.floor) * self.weights[i];
            if misfit < least {
                least = misfit;
                best = Some(((y - scale * x) / n, scale));
            }
        }
        best.map(|(offset, scale)| Fit { offset, scale, evidence: self.evidence(least, 1) })
    }

    /// The evidence for a model with this many free parameters besides its offset.
    pub fn evidence_of(&self, residuals: &[f64], parameters: usize, noise: Noise) -> f64 {
        self.evidence(self.misfit(residuals, noise), parameters)
    }

    fn misfit(&self, residuals: &[f64], noise: Noise) -> f64 {
        let (sum, square) = (Product::with_ones(residuals), Product::of(residuals, residuals));
        let at = |i: usize| {
            let left = square.at(RHOS[i]) - sum.at(RHOS[i]).powi(2) / self.ones.at(RHOS[i]);
            left.max(self.floor) * self.weights[i]
        };
        noise.rhos().map(at).fold(f64::INFINITY, f64::min)
    }

    /// Chance shrinks a misfit to a share `r` with a probability near `r^(freedom / 2)`.
    fn evidence(&self, misfit: f64, parameters: usize) -> f64 {
        let freedom = self.values.len().saturating_sub(1 + parameters);
        freedom as f64 * (self.baseline / misfit).ln()
    }
}

/// Where two separate lines fit best, among the given starts of the second one, and the sum of
/// squares that they leave.
pub fn best_break(values: &[f64], starts: std::ops::Range<usize>) -> Option<(usize, f64)> {
    starts
        .map(|at| (at, off_line(&values[..at]) + off_line(&values[at..])))
        .min_by(|a, b| a.1.total_cmp(&b.1))
}

/// The sum of squares around the least-squares line.
pub fn off_line(values: &[f64]) -> f64 {
    let n = values.len() as f64;
    if n < 3.0 {
        return 0.0;
    }
    let centre = mean(values);
    let (mut square, mut cross) = (0.0, 0.0);
    for (i, value) in values.iter().enumerate() {
        square += (value - centre) * (value - centre);
        cross += (value - centre) * (i as f64 - (n - 1.0) / 2.0);
    }
    (square - cross * cross * 12.0 / (n * (n * n - 1.0))).max(0.0)
}
