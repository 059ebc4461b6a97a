//! Sites taken together, with the sum of their floors.

use std::{collections::BTreeMap, hash::Hash};

use rustc_hash::FxHashMap;

use super::{
    lines::{Line, Lines},
    seat::{Seat, Track},
    series::add,
    trend,
};
use crate::model::{Layer, Nanos, StackId};

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub seat: usize,
    pub layer: Layer,
    pub stack: StackId,
    pub track: &'a Track,
    /// What it held before this moment belongs to an earlier window, and is not to be judged.
    pub since: Nanos,
}

impl<'a> Member<'a> {
    /// A seat's sites in the layers that `is_wanted` is true of.
    pub fn all_in(
        (index, seat): (usize, &'a Seat),
        since: Nanos,
        is_wanted: impl Fn(Layer) -> bool,
    ) -> impl Iterator<Item = Self> {
        let tracks = seat.tracks.iter().filter(move |((layer, _), _)| is_wanted(*layer));
        tracks.map(move |(&(layer, stack), track)| Self { seat: index, layer, stack, track, since })
    }
}

#[derive(Clone)]
pub struct Bundle<'a> {
    pub members: Vec<Member<'a>>,
    pub bounds: &'a [Nanos],
    /// One for each stretch between two of `bounds`. Not a number where it is not known.
    pub floors: Vec<f64>,
}

impl<'a> Bundle<'a> {
    pub fn new(members: impl IntoIterator<Item = Member<'a>>, bounds: &'a [Nanos]) -> Self {
        let members = Vec::from_iter(members);
        let mut floors = vec![0.0; bounds.len().saturating_sub(1)];
        members.iter().for_each(|member| add(&mut floors, member.track.series.floors(bounds)));
        let since = members.iter().map(|member| member.since).max().unwrap_or(0);
        let unknown = floors.iter_mut().zip(bounds).take_while(|(_, start)| **start < since);
        unknown.for_each(|(floor, _)| *floor = f64::NAN);
        Self { members, bounds, floors }
    }

    /// A bundle for each key, in the order of the keys.
    pub fn group<K: Ord + Hash + Copy>(
        members: impl IntoIterator<Item = Member<'a>>,
        bounds: &'a [Nanos],
        key: impl Fn(&Member<'a>) -> K,
    ) -> BTreeMap<K, Self> {
        let mut groups = FxHashMap::<K, Vec<_>>::default();
        members.into_iter().for_each(|member| groups.entry(key(&member)).or_default().push(member));
        groups.into_iter().map(|(key, members)| (key, Self::new(members, bounds))).collect()
    }

    pub fn split<K: Ord + Hash + Copy>(&self, key: impl Fn(&Member<'a>) -> K) -> BTreeMap<K, Self> {
        Self::group(self.members.iter().copied(), self.bounds, key)
    }

    pub fn by_line(&self, lines: &Lines) -> BTreeMap<Line, Self> {
        self.split(|member| lines.get(member.stack).line)
    }

    /// Bytes and blocks at a moment.
    pub fn live(&self, at: Nanos) -> (i64, i64) {
        let points = self.members.iter().map(|member| member.track.series.at(at));
        points.fold((0, 0), |sum, point| (sum.0 + point.bytes, sum.1 + point.blocks))
    }

    /// Bytes and blocks at each of these moments, which are in order.
    pub fn history(&self, moments: &[Nanos]) -> Vec<(i64, i64)> {
        let mut changes = vec![(0, 0); moments.len()];
        for member in &self.members {
            let (mut index, mut last) = (0, (0, 0));
            for point in member.track.series.until(moments.last().copied().unwrap_or(0)) {
                index += moments[index..].partition_point(|moment| *moment < point.at);
                let Some(change) = changes.get_mut(index) else { break };
                *change = (change.0 + point.bytes - last.0, change.1 + point.blocks - last.1);
                last = (point.bytes, point.blocks);
            }
        }
        let sum = |sum: &mut (i64, i64), change: (i64, i64)| {
            *sum = (sum.0 + change.0, sum.1 + change.1);
            Some(*sum)
        };
        changes.into_iter().scan((0, 0), sum).collect()
    }

    /// For memory that moves from one site to another, in which only the sum has a floor. It is
    /// the lesser of the sums at each period's two ends.
    pub fn sum_before_flooring(&mut self) {
        let sums = self.history(self.bounds);
        let known =
            self.floors.iter_mut().zip(sums.windows(2)).filter(|(floor, _)| floor.is_finite());
        known.for_each(|(floor, ends)| *floor = ends[0].0.min(ends[1].0) as f64);
    }

    pub fn size_classes(&self) -> u64 {
        self.members.iter().fold(0, |classes, member| classes | member.track.size_classes)
    }

    pub fn rise(&self) -> f64 {
        rise(&self.floors)
    }

    /// The stack that has risen most or, if none has, the one that holds most at the end.
    pub fn heaviest(&self) -> Option<StackId> {
        let end = self.bounds.last().copied().unwrap_or(Nanos::MAX);
        let weigh = |(stack, part): (StackId, Self)| {
            ((part.rise().max(0.0) as i64, part.live(end).0), stack)
        };
        self.split(|member| member.stack).into_iter().map(weigh).max().map(|(_, stack)| stack)
    }

    /// The share of the rise that is in each seat, for those that have a real part in it.
    pub fn seats(&self) -> Vec<(usize, f64)> {
        let end = self.bounds.last().copied().unwrap_or(Nanos::MAX);
        let parts = self.split(|member| member.seat);
        let by_rise = shares(parts.iter().map(|(seat, part)| (*seat, part.rise())), 0.2);
        match by_rise.is_empty() {
            true => shares(parts.iter().map(|(seat, part)| (*seat, part.live(end).0 as f64)), 0.0),
            false => by_rise,
        }
    }
}

/// The values that are known, in order.
pub fn known(series: &[f64]) -> Vec<f64> {
    series.iter().copied().filter(|value| value.is_finite()).collect()
}

/// From the least of the known values to the greatest.
pub fn range(series: &[f64]) -> f64 {
    let extremes = |(low, high): (f64, f64), value: &f64| (low.min(*value), high.max(*value));
    let (low, high) = series.iter().fold((f64::MAX, f64::MIN), extremes);
    (high - low).max(0.0)
}

/// From the start of a series to its end, neither of which is left to one value.
pub fn rise(series: &[f64]) -> f64 {
    let series = known(series);
    // The first floor is from before most of what a site holds was seen.
    let series = &series[usize::from(series.len() >= trend::MIN_PERIODS)..];
    let few = (series.len() / 6).clamp(1, 5).min(series.len());
    trend::median(&series[series.len() - few..]) - trend::median(&series[..few])
}

/// The positive weights that are at least `least` of the largest, as shares that add up to one.
/// Largest first.
pub fn shares<K>(weights: impl IntoIterator<Item = (K, f64)>, least: f64) -> Vec<(K, f64)> {
    let mut weights: Vec<_> = weights.into_iter().filter(|(_, weight)| *weight > 0.0).collect();
    weights.sort_by(|a, b| b.1.total_cmp(&a.1));
    let largest = weights.first().map_or(0.0, |(_, weight)| *weight);
    weights.retain(|(_, weight)| *weight >= largest * least);
    let sum: f64 = weights.iter().map(|(_, weight)| weight).sum();
    weights.iter_mut().for_each(|(_, weight)| *weight /= sum);
    weights
}
