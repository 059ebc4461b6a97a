//! Which of the shapes that `trend` finds are worth a verdict.

use super::{
    bundle::{Bundle, known, range},
    trend::{self, Shape},
    view::View,
};
use crate::model::Layer;

/// Less growth than this is never reported.
pub const LEAST_RISE: f64 = (1 << 20) as f64;
/// Growth that would take over a hundred days to double the job is no alarm.
const SLOWEST_DOUBLING: f64 = 100.0 * 86_400.0;

impl View<'_> {
    /// How large a rise that has stopped must be to deserve a finding.
    pub fn notable(among: f64) -> f64 {
        (among / 100.0).max(4.0 * LEAST_RISE)
    }

    /// The shape of a series, or flat if its rise does not matter beside `among` bytes.
    pub fn judge(&self, series: &[f64], rivals: usize, grain: f64, among: f64) -> Shape {
        let shape = trend::judge(series, rivals, grain);
        let matters = match shape {
            Shape::TooShort | Shape::Flat => true,
            Shape::Growing { slope, since, .. } => {
                slope * (series.len() - since) as f64 >= LEAST_RISE
                    && self.periods.rate(slope).per_second * SLOWEST_DOUBLING >= among
                    && !self.may_be_a_cycle(series, since)
            }
            // Every line rises from nothing in the first period, and a noisy one may seem to level off.
            Shape::Plateau { from, level, settled_at } => {
                let noise = range(series.get(settled_at..).unwrap_or_default());
                settled_at > 1 && level - from >= Self::notable(among).max(noise)
            }
            Shape::Step { at, height, .. } => at > 1 && height >= Self::notable(among),
        };
        if matters { shape } else { Shape::Flat }
    }

    /// For a rise that may or may not go on: a plateau at where it has got to.
    pub fn undecided(&self, series: &[f64], among: f64) -> Shape {
        let floors = known(series);
        let ends = floors
            .first()
            .zip(floors.last())
            .filter(|(from, level)| *level - *from >= Self::notable(among));
        ends.map_or(Shape::Flat, |(&from, &level)| Shape::Plateau {
            from,
            level,
            settled_at: series.len(),
        })
    }

    /// The bytes a second at which a bundle grows, or grew on average. `None` if it did not.
    pub fn pace(&self, bundle: &Bundle<'_>, shape: Shape) -> Option<f64> {
        let slope = match shape {
            Shape::TooShort | Shape::Flat => return None,
            Shape::Growing { slope, .. } => slope,
            _ => bundle.rise() / bundle.floors.len() as f64,
        };
        Some(self.periods.rate(slope).per_second)
    }

    /// A sawtooth of which only a tooth or two has been seen looks like growth.
    fn may_be_a_cycle(&self, series: &[f64], since: usize) -> bool {
        let (before, all) = (known(&series[..since]), known(series));
        let last = all.iter().rev().take(3).fold(f64::MIN, |a, b| a.max(*b));
        let (mut high, mut deepest_fall) = (f64::MIN, 0.0_f64);
        for value in &all {
            high = high.max(*value);
            deepest_fall = deepest_fall.max(high - value);
        }
        let rise = last - all.iter().fold(f64::MAX, |a, b| a.min(*b));
        let has_epochs = self.job.timeline.has_the_jobs_epochs();
        before.iter().any(|earlier| *earlier > last)
            || (has_epochs && !self.periods.are_epochs && deepest_fall > rise / 2.0)
    }

    /// The size of one sample, if the bundle's level is a random count of samples.
    pub fn grain(&self, bundle: &Bundle<'_>) -> f64 {
        /// The finest that pages are ever sampled.
        const PAGES: f64 = 65_536.0;
        let interval = self.job.trace.sample_bytes as f64;
        let (bytes, blocks) = bundle.live(self.settled);
        match bundle.members.first().map(|member| member.layer) {
            Some(Layer::Pages(_)) => PAGES,
            Some(layer)
                if layer.probes().is_some() && (bytes as f64) < interval * blocks as f64 =>
            {
                interval
            }
            _ => 0.0,
        }
    }
}
