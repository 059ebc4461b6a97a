//! Growth in small Python objects, which malloc sees only as whole arenas.

use crate::{
    analysis::{
        bundle::{Bundle, Member},
        finding::Finding,
        owners::{Owner, owners},
        trend::{self, Shape},
        view::View,
    },
    model::{Confidence, Language, Layer, Origin, Probes, StackId},
};

pub fn findings(view: &View<'_>) -> Vec<Finding> {
    let mut members = view.members(|layer| layer == Layer::Arena);
    members.retain(|member| !view.is_import(member));
    let mut arenas = view.at_full_speed(members);
    // An arena that empties is given back whoever mapped it.
    arenas.sum_before_flooring();
    let shape = view.judge(&arenas.floors, 1, 0.0, view.host_bytes());
    let Some(per_second) = view.pace(&arenas, shape) else { return Vec::new() };
    let owners = owners(view, Layer::Objects, &arenas.seats(), (shape, per_second));
    if owners.is_empty() {
        return Vec::from_iter(guess(view, &arenas, shape));
    }
    let finding = |owner: Owner| {
        let mut finding = Finding::of(view, &arenas, shape, owner.share)?;
        view.blame(&mut finding.row, Some(owner.stack));
        finding.move_to(view, owner.seats);
        finding.say(
            "That is measured in Python's object arenas. While its object allocator was probed, this \
             line's objects were the ones that stayed.",
        );
        if let Some(rival) = owner.rival {
            let rival = view.job.lines.holder(rival, 0).label();
            let why = format!("So did about as many of those from {rival}, so look there too.");
            finding.doubt(Confidence::Medium, &why);
        }
        Some(finding)
    };
    owners.into_iter().filter_map(finding).collect()
}

fn guess(view: &View<'_>, arenas: &Bundle<'_>, shape: Shape) -> Option<Finding> {
    let mut finding = Finding::of(view, arenas, shape, 1.0)?;
    match container(view, arenas) {
        Some(stack) => {
            view.blame(&mut finding.row, Some(stack));
            finding.doubt(
                Confidence::Medium,
                "The objects themselves were not probed, so the line is a guess: it enlarges a \
                 container in step with the arenas.",
            );
        }
        None => finding.doubt(
            Confidence::Low,
            "The objects themselves were not probed, so the line is a guess: a new arena is mapped \
             by whoever runs out of room, who is often innocent.",
        ),
    }
    Some(finding)
}

/// Objects that are kept are kept in something: a list's or a dict's table, which is a heap block
/// that the interpreter itself enlarges.
fn container(view: &View<'_>, arenas: &Bundle<'_>) -> Option<StackId> {
    /// A pointer to each object comes to at least this share of the objects.
    const LEAST_SHARE: f64 = 1.0 / 300.0;
    let seats = arenas.seats();
    let is_the_interpreters = |member: &Member<'_>| {
        let stack = view.job.lines.stack(member.stack);
        let mut inner = stack.iter().rev().take_while(|frame| frame.language != Language::Python);
        seats.iter().any(|(seat, _)| *seat == member.seat)
            && inner.all(|frame| frame.origin == Origin::Runtime)
    };
    let mut members = view.unbroken(Probes::Heap);
    members.extend(view.gapped(Probes::Heap, Layer::Chunk));
    members.retain(is_the_interpreters);
    let lines = view.bundle(members).by_line(&view.job.lines).into_values();
    let keeps_step = |line: &Bundle<'_>| {
        let (early, late) = line.floors.split_at(line.floors.len() / 2);
        line.rise() >= arenas.rise() * LEAST_SHARE
            && trend::median(late) > trend::median(early)
            && trend::slope_range(&line.floors).0 >= 0.0
    };
    lines.filter(keeps_step).max_by(|a, b| a.rise().total_cmp(&b.rise()))?.heaviest()
}
