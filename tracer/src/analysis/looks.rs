//! Who grew while probes that cannot stay on were on.
//!
//! Frees are not seen between windows, so a window can never show that memory leaks. It can show
//! who owns growth that the layers which are always on have established.

use std::collections::BTreeMap;

use super::{
    bundle::{Bundle, Member},
    lines::{Line, Lines},
    seat::Seat,
};
use crate::model::{Layer, Nanos, Probes, SECOND, StackId, Touch, seconds};

pub const LOOKS_KEPT: usize = 16;
const SHORTEST_SLICE: Nanos = SECOND / 6;
const MOST_GAINS: usize = 64;

/// How a line's floor moved from one slice of a window to the next.
#[derive(Clone, Copy)]
pub struct Gain {
    pub stack: StackId,
    pub rises: f64,
    pub falls: f64,
    /// In how many slices it rose.
    pub steps: usize,
    size_classes: u64,
}

impl Gain {
    pub fn net(&self) -> f64 {
        self.rises - self.falls
    }
}

/// One window, or the sum of several.
#[derive(Clone, Default)]
pub struct Look {
    /// When the window opened and closed. It means nothing in a sum.
    span: (Nanos, Nanos),
    /// The time over which the gains were made.
    pub seconds: f64,
    /// The part of it that was left to the job by the probes.
    pub job_seconds: f64,
    pub gains: BTreeMap<(Layer, Line), Gain>,
    /// The gain in resident heap pages over the same time.
    pub pages: f64,
    /// By size class, the bytes freed of blocks from before the window.
    turnover: BTreeMap<u8, f64>,
}

impl Look {
    /// The first quarter is left out: in it every site rises, as it replaces blocks never seen.
    pub fn take(seat: &Seat, probes: Probes, (from, to): (Nanos, Nanos), lines: &Lines) -> Self {
        let start = from + (to - from) / 4;
        let slices = ((to - start) / SHORTEST_SLICE).min(8);
        if slices < 2 {
            return Self::default();
        }
        let width = (to - start) / slices;
        let bounds: Vec<_> = (0..=slices).map(|slice| start + width * slice).collect();
        let members = Member::all_in((0, seat), 0, |layer| layer.probes() == Some(probes));
        let members = members.filter(|member| member.track.series.last().at > from + 1);
        let key = |member: &Member<'_>| (member.layer, lines.get(member.stack).line);
        let groups = Bundle::group(members, &bounds, key).into_iter();
        let mut gains: Vec<_> =
            groups.filter_map(|(key, line)| Some((key, gain(&line)?))).collect();
        gains.sort_by(|a, b| (b.1.rises + b.1.falls).total_cmp(&(a.1.rises + a.1.falls)));
        gains.truncate(MOST_GAINS);
        let change = |floors: &[f64]| floors[floors.len() - 1] - floors[0];
        let pages = Member::all_in((0, seat), 0, |layer| layer == Layer::Pages(Touch::Heap));
        let turnover = seat.turnover.iter().filter(|_| probes == Probes::Heap);
        let watched = seconds(width * (slices - 1));
        Self {
            span: (from, to),
            seconds: watched,
            job_seconds: watched * (1.0 - seat.cost_share(start, to)).max(0.15),
            gains: gains.into_iter().collect(),
            pages: change(&Bundle::new(pages, &bounds).floors),
            turnover: turnover.map(|(class, t)| (*class, change(&t.medians(&bounds)))).collect(),
        }
    }

    /// All that is known of a seat's process by a moment, from the windows whose spans count.
    pub fn total(
        seat: &Seat,
        (probes, at): (Probes, Nanos),
        lines: &Lines,
        counts: impl Fn((Nanos, Nanos)) -> bool,
    ) -> Self {
        let open = seat.window_at(probes, at).filter(|window| window.to.is_none());
        let open = open.map(|window| (window.from, at)).filter(|span| counts(*span));
        let mut total =
            open.map_or_else(Self::default, |span| Self::take(seat, probes, span, lines));
        for look in seat.looks[probes as usize].iter().filter(|look| counts(look.span)) {
            total.job_seconds += look.job_seconds;
            (total.seconds, total.pages) = (total.seconds + look.seconds, total.pages + look.pages);
            look.turnover
                .iter()
                .for_each(|(class, bytes)| *total.turnover.entry(*class).or_default() += bytes);
            for (key, gain) in &look.gains {
                let add = |sum: &mut Gain| {
                    sum.stack = if gain.net() > sum.net() { gain.stack } else { sum.stack };
                    (sum.rises, sum.falls) = (sum.rises + gain.rises, sum.falls + gain.falls);
                    sum.steps += gain.steps;
                    sum.size_classes |= gain.size_classes;
                };
                total.gains.entry(*key).and_modify(add).or_insert(*gain);
            }
        }
        total
    }

    /// The gain of all lines, less what merely replaced earlier blocks.
    pub fn net(&self) -> f64 {
        self.gains.values().map(Gain::net).sum::<f64>() - self.turnover.values().sum::<f64>()
    }

    /// Whether frees of blocks from before a window could be counted.
    pub fn knows_turnover(&self) -> bool {
        self.gains.values().any(|gain| gain.size_classes != 0)
    }

    /// The stacks of the lines in a layer that rose steadily, each with the bytes that it gained.
    pub fn risers(&self, layer: Layer) -> Vec<(StackId, f64)> {
        let in_layer = || self.gains.iter().filter(|((l, _), _)| *l == layer).map(|(_, gain)| gain);
        let kept = |gain: &Gain| {
            let in_class = |(class, _): &(&u8, &f64)| gain.size_classes >> **class & 1 != 0;
            let replaced: f64 = self.turnover.iter().filter(in_class).map(|(_, bytes)| bytes).sum();
            let rivals = in_layer().filter(|other| other.size_classes & gain.size_classes != 0);
            let all: f64 = rivals.map(|other| other.net().max(0.0)).sum();
            let share = if all > 0.0 { (replaced / all).clamp(0.0, 1.0) } else { 0.0 };
            (share < 0.7).then_some((gain.stack, gain.net() * (1.0 - share)))
        };
        let is_steady = |gain: &&Gain| gain.steps >= 2 && gain.falls <= gain.rises / 4.0;
        in_layer().filter(is_steady).filter_map(kept).collect()
    }
}

fn gain(line: &Bundle<'_>) -> Option<Gain> {
    let moves = || line.floors.windows(2).map(|pair| pair[1] - pair[0]);
    let rises: f64 = moves().map(|change| change.max(0.0)).sum();
    let falls: f64 = moves().map(|change| -change.min(0.0)).sum();
    let stack = (rises + falls > 0.0).then(|| line.heaviest())??;
    let steps = moves().filter(|change| *change > 0.0).count();
    Some(Gain { stack, rises, falls, steps, size_classes: line.size_classes() })
}
