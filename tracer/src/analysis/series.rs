//! One quantity over time: a step function that thins its own past.

use super::timeline::Timeline;
use crate::model::Nanos;

/// Keeps sums of many values far from overflow, whatever a damaged file says.
const LARGEST: i64 = 1 << 46;

/// A count from an event, in the range that the analysis can sum.
pub fn bounded(count: u64) -> i64 {
    count.min(LARGEST as u64) as i64
}

/// A change, or the last of several that have been merged.
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub at: Nanos,
    pub bytes: i64,
    pub blocks: i64,
    pub low: i64,
    pub high: i64,
}

/// It is zero until it is first set.
#[derive(Default)]
pub struct Series {
    points: Vec<Point>,
    /// How many points were left by the last thinning.
    thinned: usize,
}

impl Series {
    pub fn set(&mut self, timeline: &Timeline, bytes: i64) {
        self.set_blocks(timeline, bytes, 0);
    }

    pub fn set_blocks(&mut self, timeline: &Timeline, bytes: i64, blocks: i64) {
        let last = self.last();
        if (last.bytes, last.blocks) != (bytes, blocks) {
            self.push(timeline, Point { at: timeline.now, bytes, blocks, low: bytes, high: bytes });
        }
    }

    pub fn push(&mut self, timeline: &Timeline, point: Point) {
        if self.points.is_empty() {
            // Most series never get a second point.
            self.points.reserve_exact(1);
        }
        self.points.push(point);
        if self.points.len() > self.thinned + self.thinned / 4 + 64 {
            let mut share_a_cell = timeline.cells();
            self.points.dedup_by(|later, kept| {
                let is_merged = share_a_cell(kept.at, later.at);
                if is_merged {
                    let (low, high) = (kept.low.min(later.low), kept.high.max(later.high));
                    *kept = Point { low, high, ..*later };
                }
                is_merged
            });
            self.thinned = self.points.len();
            self.points.shrink_to(self.thinned + self.thinned / 4 + 65);
        }
    }

    pub fn last(&self) -> Point {
        self.points.last().copied().unwrap_or_default()
    }

    /// The points up to and including a moment.
    pub fn until(&self, at: Nanos) -> &[Point] {
        &self.points[..self.points.partition_point(|point| point.at <= at)]
    }

    pub fn at(&self, at: Nanos) -> Point {
        self.until(at).last().copied().unwrap_or_default()
    }

    /// For each stretch between two of `bounds`: the value as it began, and its changes.
    pub fn stretches<'a>(
        &'a self,
        bounds: &'a [Nanos],
    ) -> impl Iterator<Item = (i64, &'a [Point])> {
        let mut next = self.until(bounds.first().copied().unwrap_or(0)).len();
        bounds.iter().skip(1).map(move |end| {
            let first = next;
            next += self.points[first..].iter().take_while(|point| point.at <= *end).count();
            (
                first.checked_sub(1).map_or(0, |last| self.points[last].bytes),
                &self.points[first..next],
            )
        })
    }

    /// The least value in each stretch.
    pub fn floors<'a>(&'a self, bounds: &'a [Nanos]) -> impl Iterator<Item = f64> {
        let floor =
            |(first, points): (i64, &[Point])| points.iter().fold(first, |a, p| a.min(p.low));
        self.stretches(bounds).map(move |stretch| floor(stretch) as f64)
    }

    /// The greatest value in each stretch.
    pub fn peaks<'a>(&'a self, bounds: &'a [Nanos]) -> impl Iterator<Item = f64> {
        let peak =
            |(first, points): (i64, &[Point])| points.iter().fold(first, |a, p| a.max(p.high));
        self.stretches(bounds).map(move |stretch| peak(stretch) as f64)
    }

    /// The value that it was above for half of each stretch.
    pub fn medians(&self, bounds: &[Nanos]) -> Vec<f64> {
        let median = |((first, points), span): ((i64, &[Point]), &[Nanos])| {
            let mut held = Vec::with_capacity(points.len() + 1);
            let (mut since, mut value) = (span[0], first);
            for point in points {
                held.push((value, point.at - since));
                (since, value) = (point.at, point.bytes);
            }
            held.push((value, span[1].saturating_sub(since)));
            held.sort_unstable();
            let mut left = span[1].saturating_sub(span[0]) / 2;
            let passes_half = |(_, time): &(i64, Nanos)| {
                left = left.saturating_sub(*time);
                left == 0
            };
            held.into_iter().find(passes_half).map_or(value, |(value, _)| value) as f64
        };
        self.stretches(bounds).zip(bounds.windows(2)).map(median).collect()
    }
}

/// Adds `values` to `sums`, one by one.
pub fn add(sums: &mut [f64], values: impl IntoIterator<Item = f64>) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}
