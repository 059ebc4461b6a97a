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
    /// A line that is not blamed, though it gained about as much.
    pub rival: Option<StackId>,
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
        let (risers, rival) =
            if layer == Layer::Objects { keeper(view, &risers) } else { (risers, None) };
        for ((stack, gain), share) in
            shares(risers.into_iter().map(|riser| (riser, riser.1)), MINOR)
        {
            let new = Owner { stack, share: 0.0, seats: Vec::new(), gains: (0.0, 0.0), rival };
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

/// The one riser that is believed among Python objects, and its rival.
///
/// CPython's free lists hand the dicts, lists and floats that one line drops to the line that keeps
/// them, so the first seems to gain. That can outweigh any one line of the keeper, whose objects
/// are often built over several. So the function is chosen first, and then its line.
fn keeper(view: &View<'_>, risers: &[(StackId, f64)]) -> (Vec<(StackId, f64)>, Option<StackId>) {
    const CLOSE: f64 = 0.75;
    let lines = &view.job.lines;
    let function = |stack| {
        let frame = &lines.stack(stack)[lines.get(stack).index?];
        Some((&frame.file, &frame.function))
    };
    let in_function = |stack| -> f64 {
        let beside = risers.iter().filter(|(other, _)| function(*other) == function(stack));
        beside.map(|(_, gain)| gain).sum()
    };
    let keeper = risers
        .iter()
        .copied()
        .max_by(|a, b| in_function(a.0).total_cmp(&in_function(b.0)).then(a.1.total_cmp(&b.1)));
    let is_rival = |(other, gain): &&(StackId, f64)| {
        keeper.is_some_and(|(stack, kept)| *other != stack && *gain >= kept * CLOSE)
    };
    let rival = risers.iter().filter(is_rival).max_by(|a, b| a.1.total_cmp(&b.1));
    (Vec::from_iter(keeper), rival.map(|(stack, _)| *stack))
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
