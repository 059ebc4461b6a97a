//! Estimates that a few wild values cannot move.

/// Slopes are taken between at most this many points.
const MAX_POINTS: usize = 128;

/// The median of the finite values; 0 when there is none.
pub fn median(values: &[f64]) -> f64 {
    let mut finite: Vec<f64> = values.iter().copied().filter(|value| value.is_finite()).collect();
    quantile(&mut finite, 0.5)
}

/// Interpolates between ranks, and reorders `values`. 0 when it is empty.
pub(super) fn quantile(values: &mut [f64], share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    let rank = share.clamp(0.0, 1.0) * last as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    if rank.fract() == 0.0 {
        return low;
    }
    let high = above.iter().copied().fold(f64::INFINITY, f64::min);
    low + (high - low) * rank.fract()
}

/// The Theil-Sen slope, per period; 0 for under two points.
pub fn slope(series: &[f64]) -> f64 {
    quantile(&mut pair_slopes(&points(series)), 0.5)
}

/// A range that holds the true slope about 90% of the time, and always holds [`slope`].
///
/// This is Sen's interval, widened by the autocorrelation of the residuals.
pub fn slope_range(series: &[f64]) -> (f64, f64) {
    const Z_90: f64 = 1.645;
    let points = points(series);
    let mut slopes = pair_slopes(&points);
    if slopes.is_empty() {
        return (0.0, 0.0);
    }
    let slope = quantile(&mut slopes, 0.5);
    let n = points.len() as f64;
    let mut residuals: Vec<f64> = points.iter().map(|(at, value)| value - slope * at).collect();
    let centre = mean(&residuals);
    residuals.iter_mut().for_each(|residual| *residual -= centre);
    let square: f64 = residuals.iter().map(|residual| residual * residual).sum();
    let lagged: f64 = residuals.windows(2).map(|pair| pair[0] * pair[1]).sum();
    let measured = if square > 0.0 { lagged / square } else { 0.0 };
    // Fitting a line takes about this much autocorrelation out of a short series.
    let rho = (measured + (2.0 + 4.0 * measured) / n).clamp(0.0, 0.97);
    let variance = n * (n - 1.0) * (2.0 * n + 5.0) / 18.0 * (1.0 + rho) / (1.0 - rho);
    let reach = Z_90 * variance.sqrt() / (2.0 * slopes.len() as f64);
    (quantile(&mut slopes, 0.5 - reach), quantile(&mut slopes, 0.5 + reach))
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

/// The lowest and the highest value.
pub(super) fn extremes(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    values.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| {
        (low.min(value), high.max(value))
    })
}

pub(super) fn changes(values: &[f64]) -> Vec<f64> {
    values.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// (period, value), with the medians of blocks standing for a long series.
fn points(series: &[f64]) -> Vec<(f64, f64)> {
    let width = series.len().div_ceil(MAX_POINTS).max(1);
    (series.chunks(width).enumerate())
        .filter(|(_, block)| block.iter().any(|value| value.is_finite()))
        .map(|(i, block)| ((i * width) as f64 + (block.len() - 1) as f64 / 2.0, median(block)))
        .collect()
}

fn pair_slopes(points: &[(f64, f64)]) -> Vec<f64> {
    let mut slopes = Vec::with_capacity(points.len() * points.len() / 2);
    for (i, a) in points.iter().enumerate() {
        slopes.extend(points[i + 1..].iter().map(|b| (b.1 - a.1) / (b.0 - a.0)));
    }
    slopes
}
