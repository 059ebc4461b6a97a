//! Finds the jumps in a series and tells stairs from single steps and high-water marks.

use super::clean::{EPSILON, is_monotone};
use super::curves::Handicaps;
use super::fit::{Fitter, Noise};
use super::robust::{extremes, mean, median};
use super::{Prior, Shape};

/// Under noise, more steps than this are left to be fitted as a line.
const MAX_CUTS: usize = 16;

#[derive(Clone, Copy)]
struct Jump {
    /// The first value at the new level.
    at: usize,
    height: f64,
    /// The number of consecutive changes that it is made of.
    width: usize,
}

/// The shape of a series that never falls and rises only in distinct jumps.
pub fn exact(values: &[f64], prior: Prior) -> Option<Shape> {
    if !is_monotone(values) {
        return None;
    }
    let changes = values.windows(2).zip(1..).map(|(pair, at)| (at, pair[1] - pair[0]));
    let jumps = merge(changes.filter(|(_, height)| *height > EPSILON));
    // A warm-up ramp may come before stairs.
    let distinct = jumps.iter().skip(usize::from(jumps.len() > 3)).all(|jump| jump.width <= 2);
    let moving: usize = jumps.iter().map(|jump| jump.width).sum();
    let crowded = moving > jumps.len() + 1 && 2 * moving > values.len();
    (distinct && !crowded).then(|| classify(&jumps, values[0], values.len(), prior))
}

/// The best reading of a noisy series as levels that rise, with its score in the contest.
pub fn noisy(
    values: &[f64],
    fitter: &Fitter,
    prior: Prior,
    handicaps: Handicaps,
    summed: bool,
) -> Option<(Shape, f64)> {
    let n = values.len();
    let mut borders = vec![0, n];
    let mut cuts = vec![best_cut(values)];
    let mut residuals = values.to_vec();
    let mut best: Option<(Vec<Jump>, f64, f64)> = None;
    for count in 1..=MAX_CUTS.min((n - 1) / 2) {
        let (i, &(cut, _)) = cuts.iter().enumerate().max_by(|a, b| a.1.1.total_cmp(&b.1.1))?;
        if cut == 0 {
            break;
        }
        borders.insert(i + 1, borders[i] + cut);
        let halves = [i, i + 1].map(|i| best_cut(&values[borders[i]..borders[i + 1]]));
        cuts.splice(i..=i, halves);

        let mut levels = Vec::with_capacity(count + 1);
        for ends in borders.windows(2) {
            let level = mean(&values[ends[0]..ends[1]]);
            (ends[0]..ends[1]).for_each(|i| residuals[i] = values[i] - level);
            levels.push(level);
        }
        if !levels.is_sorted() {
            break;
        }
        let noise = if summed { Noise::Summed } else { Noise::Stationary };
        let freedom_of_place = count as f64 * (2.0 * (n as f64 / count as f64).ln() + 1.0);
        let evidence = fitter.evidence_of(&residuals, count, noise) - freedom_of_place;
        if best.as_ref().is_none_or(|best| evidence > best.2) {
            let changes = levels.windows(2).zip(&borders[1..]).map(|(l, &at)| (at, l[1] - l[0]));
            best = Some((merge(changes), levels[0], evidence));
        }
    }
    let (jumps, from, evidence) = best?;
    let risen: f64 = jumps.iter().map(|jump| jump.height).sum();
    if summed {
        // Random amounts have a few large ones among them; those alone are not the shape.
        let own = |jump: &Jump| values[jump.at] - values[jump.at - jump.width];
        if jumps.iter().map(own).sum::<f64>() < 0.85 * (values[n - 1] - values[0]) {
            return None;
        }
    }
    let shape = if risen > 0.0 { classify(&jumps, from, n, prior) } else { Shape::Flat };
    let Prior { threshold, .. } = prior;
    Some(match shape {
        Shape::Growing { slope, since, stairs, .. } if evidence > threshold + 2.0 => {
            let strong = evidence > 2.0 * threshold;
            (Shape::Growing { slope, since, stairs, strong }, evidence - threshold - 4.0)
        }
        Shape::Growing { .. } => return None,
        _ => {
            let shape = if evidence > 0.7 * threshold { shape } else { Shape::Flat };
            let handicap = if jumps.len() <= 2 { handicaps.healthy } else { threshold };
            (shape, evidence - handicap)
        }
    })
}

/// Where two levels fit best, and the sum of squares that this saves; (0, 0) if nowhere.
pub fn best_cut(values: &[f64]) -> (usize, f64) {
    let (n, centre) = (values.len(), mean(values));
    let (mut below, mut best) = (0.0, (0, 0.0));
    for at in 1..n {
        below += centre - values[at - 1];
        let saved = below * below * n as f64 / (at as f64 * (n - at) as f64);
        if saved > best.1 && below.abs() > EPSILON {
            best = (at, saved);
        }
    }
    best
}

/// Joins rises in consecutive periods.
fn merge(rises: impl Iterator<Item = (usize, f64)>) -> Vec<Jump> {
    let mut jumps: Vec<Jump> = Vec::new();
    for (at, height) in rises {
        match jumps.last_mut() {
            Some(last) if last.at + 1 == at => {
                *last = Jump { at, height: last.height + height, width: last.width + 1 };
            }
            _ => jumps.push(Jump { at, height, width: 1 }),
        }
    }
    jumps
}

fn total(jumps: &[Jump]) -> f64 {
    jumps.iter().map(|jump| jump.height).sum()
}

fn classify(jumps: &[Jump], from: f64, len: usize, prior: Prior) -> Shape {
    if let Some(shape) = growing(jumps, len, prior) {
        return shape;
    }
    // A rise after the first value is the attach; one in the last period has yet to stay.
    let stayed = |jump: &&Jump| jump.at > 1 && jump.at + 1 < len;
    let mut tall: Vec<Jump> = jumps.iter().filter(stayed).copied().collect();
    tall.sort_by(|a, b| b.height.total_cmp(&a.height));
    let Some(&tallest) = tall.first() else { return Shape::Flat };
    let height = total(&tall);
    if tall.len() <= 2 && tall.iter().all(|jump| jump.width <= 2) {
        return Shape::Step { at: tallest.at, height, count: tall.len() };
    }
    let mut left = total(jumps);
    let settled = jumps.iter().find(|jump| {
        left -= jump.height;
        left < 0.05 * height
    });
    let settled_at = settled.map_or(len - 1, |jump| jump.at);
    Shape::Plateau { from, level: from + total(jumps), settled_at }
}

/// Stairs that are still being climbed: all of the jumps, or those after a warm-up.
fn growing(jumps: &[Jump], len: usize, prior: Prior) -> Option<Shape> {
    let heights: Vec<f64> = jumps.iter().map(|jump| jump.height).collect();
    let usual = median(&heights);
    let warm_up = jumps.iter().take_while(|jump| jump.height > 3.0 * usual).count();
    let (after, later) = (&jumps[warm_up..], &jumps[jumps.len().saturating_sub(3)..]);
    let stairs = if warm_up == 0 && keeps_pace(jumps, len) {
        jumps
    } else if (is_many_alike(after) || is_regular(after)) && keeps_pace(after, len) {
        after
    } else if prior.grain == 0.0 && is_regular(later) && keeps_pace(later, len) {
        let longest = (3..=jumps.len().min(64)).map(|count| &jumps[jumps.len() - count..]);
        longest.take_while(|stairs| is_regular(stairs)).last()?
    } else {
        return None;
    };
    let (first, last) = (stairs.first()?, stairs.last()?);
    let count = stairs.len();
    let gap = (last.at - first.at) as f64 / (count - 1) as f64;
    let height = mean_height(if doubles(stairs) { &stairs[1..] } else { stairs });
    prior.resolves(total(stairs)).then_some(Shape::Growing {
        slope: height / gap,
        since: first.at - first.width,
        stairs: (height > 3.0 * prior.grain).then_some(count),
        strong: count >= 6,
    })
}

fn mean_height(jumps: &[Jump]) -> f64 {
    total(jumps) / jumps.len() as f64
}

fn gaps(jumps: &[Jump]) -> impl Iterator<Item = f64> {
    jumps.windows(2).map(|pair| (pair[1].at - pair[0].at) as f64)
}

/// Whether heights and gaps are too even to be records.
fn is_regular(jumps: &[Jump]) -> bool {
    let (low, high) = extremes(jumps.iter().map(|jump| jump.height));
    let (short, long) = extremes(gaps(jumps));
    jumps.len() >= 3 && high < 1.3 * low && long < 1.6 * short
}

/// Whether the jumps are too many, or too alike in height, to be records that keep pace by chance.
fn is_many_alike(jumps: &[Jump]) -> bool {
    let count = jumps.len();
    count >= 30 || (count >= 8 && effective_count(jumps) > 0.8 * count as f64)
}

/// The number of jumps, in which tiny ones count for little.
fn effective_count(jumps: &[Jump]) -> f64 {
    total(jumps).powi(2) / jumps.iter().map(|jump| jump.height * jump.height).sum::<f64>()
}

/// Whether the last jumps grow by a steady factor, as a vector's capacity does.
fn doubles(jumps: &[Jump]) -> bool {
    let [.., a, b, c] = jumps else { return false };
    let (first, second) = (b.height / a.height, c.height / b.height);
    // The first few doublings come in consecutive periods, and are seen as one jump.
    let merged = a.width > 1 && first > 1.0 && second > 1.9;
    (1.1..2.3).contains(&second) && (merged || (first / second - 1.0).abs() < 0.15)
}

/// Whether the next jump is not overdue, and the later jumps add bytes about as fast as the earlier.
fn keeps_pace(jumps: &[Jump], len: usize) -> bool {
    let [first, second, ..] = jumps else { return false };
    let [.., _, before, last] = jumps else { return false };
    let count = jumps.len();
    let tail = (len - 1 - last.at) as f64;
    if doubles(jumps) {
        let gap = (last.at - before.at) as f64;
        let earlier = (before.at - jumps[count - 3].at) as f64;
        if gap <= 2.0 * earlier + 2.0 && tail <= 2.0 * gap + 1.0 {
            return true;
        }
    }
    let gap = (last.at - first.at) as f64 / (count - 1) as f64;
    let longest = if count >= 8 { extremes(gaps(&jumps[count / 2..])).1 } else { 0.0 };
    let (early, late) = jumps.split_at(count / 2);
    let middle = early[early.len() - 1].at;
    let early_time = middle - first.at + first.at.max(second.at - first.at).min(gap as usize + 1);
    let late_time = (last.at - middle) as f64 + (tail - gap).max(0.0);
    let pace = (total(late) / late_time) / (total(early) / early_time as f64);
    let alike = effective_count(jumps) > (0.7 * count.min(7) as f64).max(2.4);
    tail <= (2.0 * gap).max(1.25 * longest) && pace > 0.45 && alike
}
