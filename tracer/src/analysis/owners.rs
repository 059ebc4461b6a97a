//! Shares out the growth of a pool of memory among the lines that were seen to gain in windows.

use std::collections::BTreeMap;

use super::{bundle::shares, lines::Line, looks::Look, trend::Shape, view::View};
use crate::model::{Layer, Nanos, SECOND, StackId};

/// How much less than their share of the growth the windows may show. The cost of the probes is
/// only an estimate, and growth is uneven.
const LEEWAY: f64 = 8.0;
/// A line with under this share of the largest gain is within what sampling, and free lists that
/// hand one line's blocks to another, can make up.
const MINOR: f64 = 0.3;

pub struct Owner {
    pub stack: StackId,
    pub share: f64,
    pub seats: Vec<(usize, f64)>,
    /// What it gained in the windows, and its share of what the heap's pages gained meanwhile.
    pub gains: (f64, f64),
}

/// Largest first, and empty if the windows do not show who. `seats` share a growth of this shape,
/// at `per_second`.
pub fn owners(
    view: &View<'_>,
    layer: Layer,
    seats: &[(usize, f64)],
    (shape, per_second): (Shape, f64),
) -> Vec<Owner> {
    let mut by_line = BTreeMap::<Line, Owner>::new();
    for (seat, seat_share) in seats {
        let with_risers = |look: Look| {
            let risers = risers(view, layer, &look, per_second * seat_share)?;
            Some((look, risers))
        };
        let Some((look, risers)) = looks(view, layer, *seat, shape).find_map(with_risers) else {
            continue;
        };
        // CPython's free lists are the worst of them, so there only the largest is believed.
        let minor = if layer == Layer::Objects { 1.0 } else { MINOR };
        for ((stack, gain), share) in
            shares(risers.into_iter().map(|riser| (riser, riser.1)), minor)
        {
            let new = Owner { stack, share: 0.0, seats: Vec::new(), gains: (0.0, 0.0) };
            let owner = by_line.entry(view.job.lines.get(stack).line).or_insert(new);
            owner.share += share * seat_share;
            owner.gains = (owner.gains.0 + gain, owner.gains.1 + look.pages * share);
            owner.seats.push((*seat, share * seat_share));
        }
    }
    let weighed = by_line.into_values().map(|owner| {
        let weight = owner.share;
        (owner, weight)
    });
    let finish =
        |(owner, share): (Owner, f64)| Owner { share, seats: shares(owner.seats, 0.0), ..owner };
    shares(weighed, MINOR).into_iter().map(finish).collect()
}

/// The lines that gained about as much as a pool that grows at `pace`, if any did.
fn risers(view: &View<'_>, layer: Layer, look: &Look, pace: f64) -> Option<Vec<(StackId, f64)>> {
    let mut risers = look.risers(layer);
    // A line that gains far more than the pool does is only replacing what it had.
    risers.retain(|(stack, gain)| {
        *gain <= 4.0 * (pace * look.seconds).max(look.pages)
            && !view.job.lines.get(*stack).is_import
    });
    let least = (pace * look.job_seconds / LEEWAY).max(4.0 * interval(view, layer));
    (risers.iter().map(|(_, gain)| gain).sum::<f64>() >= least).then_some(risers)
}

/// What a seat's windows have shown of a growth: first those that opened during it, and then with
/// those that only reach it. Any other has seen something else grow, such as the job's start-up.
pub fn looks<'a>(
    view: &'a View<'_>,
    layer: Layer,
    seat: usize,
    shape: Shape,
) -> impl Iterator<Item = Look> + 'a {
    /// A window holds a job back, so growth can seem to begin only after it.
    const HELD_BACK: Nanos = 3 * SECOND;
    let start = |period| view.periods.start(period);
    let (first, to) = match shape {
        Shape::Growing { since, .. } => (since, Nanos::MAX),
        Shape::Step { at, .. } => (at.saturating_sub(2), start(at + 1)),
        Shape::Plateau { settled_at, .. } => (0, start(settled_at + 1)),
        Shape::TooShort | Shape::Flat => (0, Nanos::MAX),
    };
    let is_older_than_the_trace = first == 0 && !view.job.trace.from_start;
    let from = if is_older_than_the_trace { 0 } else { start(first) };
    let (seat, lines) = (&view.job.seats[seat], &view.job.lines);
    [true, false].into_iter().filter(move |is_strict| *is_strict || from > 0).filter_map(
        move |is_strict| {
            let counts = |(opened, closed): (Nanos, Nanos)| {
                opened < to && if is_strict { opened >= from } else { closed + HELD_BACK > from }
            };
            let look = Look::total(seat, (layer.probes()?, view.settled), lines, counts);
            (look.seconds > 0.0).then_some(look)
        },
    )
}

fn interval(view: &View<'_>, layer: Layer) -> f64 {
    view.job.trace.sample_bytes as f64 / if layer == Layer::Objects { 8.0 } else { 1.0 }
}
