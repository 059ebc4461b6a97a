//! Growth of an allocator's heap that no line's live blocks account for.

use super::pages::{lead, still_growing};
use crate::{
    analysis::{
        bundle::{Bundle, rise},
        finding::{Finding, scaled},
        judge::LEAST_RISE,
        measured,
        owners::{Owner, looks, owners},
        series::add,
        trend::{self, Shape},
        view::View,
    },
    model::{Confidence, HeapMode, Kind, Layer, Memory, Probes, Touch, units::size},
};

const PAGES: Layer = Layer::Pages(Touch::Heap);
/// The most by which sampled pages are taken to be wrong, as a factor.
pub const SAMPLING_ERROR: f64 = 1.6;

/// Where the heap probes did not stay on: pages say how much, and windows say who.
pub fn gapped(view: &View<'_>) -> Vec<Finding> {
    let mut members = view.gapped(Probes::Heap, PAGES);
    members.retain(|member| !view.is_import(member));
    let heap = view.at_full_speed(members);
    let shape = view.judge(&heap.floors, 1, view.grain(&heap), view.host_bytes());
    let shape = match corrected(view, &heap, shape) {
        // A job does less in some slices of time than in others, which can bend a line a little.
        bent @ Shape::Plateau { .. } if !view.periods.are_epochs => {
            still_growing(&heap.floors, 0.6, false).unwrap_or(bent)
        }
        shape => shape,
    };
    let Some(per_second) = view.pace(&heap, shape) else { return Vec::new() };
    let owners = owners(view, Layer::Heap, &heap.seats(), (shape, per_second));
    if owners.is_empty() {
        return Vec::from_iter(unowned(view, &heap, shape));
    }
    let finding = |owner: Owner| {
        // Pages are live bytes and slack together. A heap grows in bursts and fills its holes in
        // between, so only windows that saw a fair part of its growth can tell the two apart.
        let (blocks, pages) = owner.gains;
        let enough = (heap.rise() * owner.share * 0.15).max(2.0 * LEAST_RISE);
        let live =
            if pages >= enough && blocks < 0.8 * pages { (blocks / pages).max(0.25) } else { 1.0 };
        let mut finding = Finding::of(view, &heap, shape, owner.share * live)?;
        finding.slack = finding.slope * (1.0 / live - 1.0);
        view.blame(&mut finding.row, Some(owner.stack));
        finding.move_to(view, owner.seats);
        finding.say(
            "That is measured in heap pages, since the heap probes were on only in windows. In those \
             windows this line's live blocks rose steadily.",
        );
        Some(finding)
    };
    owners.into_iter().filter_map(finding).collect()
}

/// Sampled pages drift from the truth as a heap is trimmed and grows again. The books' remainder
/// holds that error, so the two together give a better slope.
fn corrected(view: &View<'_>, heap: &Bundle<'_>, shape: Shape) -> Shape {
    let Shape::Growing { slope, since, stairs: None, .. } = shape else { return shape };
    let mut exact = view.job.accounts.remainder.medians(view.bounds());
    add(&mut exact, heap.floors.iter().copied());
    let ratio = trend::slope(&exact[since..]) / slope;
    scaled(shape, ratio.clamp(1.0 / SAMPLING_ERROR, SAMPLING_ERROR))
}

/// The heap grows, and no line did while the probes were on.
fn unowned(view: &View<'_>, heap: &Bundle<'_>, shape: Shape) -> Option<Finding> {
    /// A heap that follows the highest peak so far rises in stairs too, but seldom in this many.
    const MANY_STAIRS: usize = 5;
    if let Shape::Growing { strong: false, stairs, .. } = shape
        && stairs.is_none_or(|count| count < MANY_STAIRS)
    {
        return by_faults(view, heap, view.undecided(&heap.floors, view.host_bytes()));
    }
    let mut finding = by_faults(view, heap, shape)?;
    let best = |(seat, _)| looks(view, Layer::Heap, seat, shape).next().unwrap_or_default();
    let looks = Vec::from_iter(heap.seats().into_iter().map(best));
    let pages: f64 = looks.iter().map(|look| look.pages).sum();
    let live: f64 = looks.iter().map(|look| look.net()).sum();
    if finding.alarm
        && pages >= 2.0 * LEAST_RISE
        && live.abs() < pages / 4.0
        && looks.iter().all(|look| look.knows_turnover())
    {
        finding.kind = Kind::Fragmentation;
        finding.say(&format!(
            "While the probes were on the heap gained {} and its live blocks did not.",
            size(pages as u64)
        ));
    }
    Some(finding)
}

fn by_faults(view: &View<'_>, heap: &Bundle<'_>, shape: Shape) -> Option<Finding> {
    let mut finding = Finding::of(view, heap, shape, 1.0)?;
    view.blame(&mut finding.row, lead(view, heap));
    let why = match view.job.heap_mode {
        HeapMode::Off => "The heap probes are off",
        _ => "The growth fell outside the windows in which the heap probes were on",
    };
    let lead = "so this line is a lead from page faults: it was the first to write to the new pages, \
                and may not own them.";
    finding.doubt(Confidence::Low, &format!("{why}, {lead}"));
    Some(finding)
}

/// The allocator holds more and more beyond its live blocks.
pub fn fragmentation(view: &View<'_>, others: &[Finding]) -> Option<Finding> {
    let slack = &view.job.accounts.slack;
    let medians = slack.medians(view.bounds());
    let shape = view.judge(&medians, 1, 0.0, view.host_bytes());
    let Shape::Growing { .. } = shape else { return None };
    let row = view.row_of(slack, &medians, Memory::Host, "allocator slack");
    let mut finding = Finding::new(view, row, &medians, shape)?;
    let mut members = view.members(|layer| layer == PAGES);
    members.retain(|member| {
        view.job.seats[member.seat].unbroken(Probes::Heap, view.settled).is_some()
    });
    let heap = view.bundle(members);
    // Blocks that are kept pin the free space between them. That slack is part of their cost.
    let kept: f64 = others
        .iter()
        .filter(|other| other.row.measured == measured::HEAP)
        .map(|other| other.rise)
        .sum();
    let is_real =
        finding.rise >= View::notable(view.host_bytes()) && heap.rise() >= rise(&medians) / 2.0;
    if !is_real || kept >= finding.rise / 3.0 {
        return None;
    }
    finding.kind = Kind::Fragmentation;
    view.blame(&mut finding.row, lead(view, &heap));
    finding.move_to(view, heap.seats());
    finding.say(
        "It is memory that the allocator holds beyond its live blocks, which do not grow: it can \
         neither reuse the holes between them nor give them back. This line is where the heap is extended.",
    );
    Some(finding)
}
