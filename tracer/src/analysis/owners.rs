//! Shares out the growth of a pool of memory among the lines that were seen to gain in windows.

use std::collections::BTreeMap;

use super::{bundle::shares, lines::Line, looks::Look, view::View};
use crate::model::{Layer, StackId};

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

/// Largest first, and empty if the windows do not show who. `seats` share a growth of
/// `per_second`.
pub fn owners(
    view: &View<'_>,
    layer: Layer,
    seats: &[(usize, f64)],
    per_second: f64,
) -> Vec<Owner> {
    let mut by_line = BTreeMap::<Line, Owner>::new();
    for (seat, seat_share) in seats {
        let look = look(view, layer, *seat);
        let pace = per_second * seat_share;
        let mut risers = look.risers(layer);
        // A line that gains far more than the pool does is only replacing what it had.
        risers.retain(|(_, gain)| *gain <= 4.0 * (pace * look.seconds).max(look.pages));
        let least = (pace * look.job_seconds / LEEWAY).max(4.0 * interval(view, layer));
        if risers.iter().map(|(_, gain)| gain).sum::<f64>() < least {
            continue;
        }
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

/// What the windows of a seat's process have shown of a layer.
pub fn look(view: &View<'_>, layer: Layer, seat: usize) -> Look {
    let total = |probes| Look::total(&view.job.seats[seat], probes, view.settled, &view.job.lines);
    layer.probes().map(total).unwrap_or_default()
}

fn interval(view: &View<'_>, layer: Layer) -> f64 {
    view.job.trace.sample_bytes as f64 / if layer == Layer::Objects { 8.0 } else { 1.0 }
}
