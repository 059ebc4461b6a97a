//! A container that doubles as it fills: its block jumps ever more rarely, as a plateau does, while
//! the pages written in it grow steadily.

use crate::{
    analysis::{finding::Finding, lines::Line, measured, trend::Shape, view::View},
    model::{Kind, Layer, Touch},
};

/// The least factor by which containers grow, less a little.
const FACTOR: f64 = 1.4;
const FEWEST_JUMPS: usize = 2;

/// Turns the verdict on such a block, and the first touches that fill it, into one leak.
pub fn join(view: &View<'_>, findings: &mut Vec<Finding>) {
    while let Some((leak, lines)) = findings.iter().find_map(|block| leak_in(view, block, findings))
    {
        findings.retain(|other| {
            let is_part = other.kind == Kind::FirstTouch || other.row.key == leak.row.key;
            !(is_part && lines.contains(&line_of(other)))
        });
        findings.push(leak);
    }
}

fn line_of(finding: &Finding) -> Line {
    Line::of(finding.row.blamed_frame())
}

fn is_doubling(block: &Finding) -> bool {
    let floors = block.row.floors.windows(2).filter(|pair| pair[0] > 0 && pair[1] != pair[0]);
    let (jumps, others): (Vec<&[u64]>, _) =
        floors.partition(|pair| pair[1] as f64 >= pair[0] as f64 * FACTOR);
    let is_a_block =
        [measured::HEAP, measured::CHUNKS, measured::MAPPINGS].contains(&block.row.measured);
    is_a_block && jumps.len() >= FEWEST_JUMPS && others.len() < jumps.len()
}

/// The leak, and the lines that allocate and fill the block.
fn leak_in(view: &View<'_>, block: &Finding, all: &[Finding]) -> Option<(Finding, Vec<Line>)> {
    if !is_doubling(block) {
        return None;
    }
    let fills_it = |other: &&Finding| {
        other.kind == Kind::FirstTouch
            && other.row.pids == block.row.pids
            && other.row.live_bytes <= block.row.live_bytes
    };
    let lines: Vec<_> = all.iter().filter(fills_it).chain([block]).map(line_of).collect();
    let touches = [Touch::Heap, Touch::Chunk, Touch::Mapping, Touch::Reserved].map(Layer::Pages);
    let mut members = view.members(|layer| touches.contains(&layer));
    members.retain(|member| lines.contains(&view.job.lines.get(member.stack).line));
    let mut pages = view.bundle(members);
    pages.sum_before_flooring();
    let shape = view.judge(&pages.floors, all.len(), view.grain(&pages), view.host_bytes());
    let Shape::Growing { stairs: None, .. } = shape else { return None };
    let mut leak = Finding::of(view, &pages, shape, 1.0)?;
    (leak.row.key, leak.row.stack, leak.row.blamed) =
        (block.row.key, block.row.stack.clone(), block.row.blamed);
    (leak.row.measured, leak.is_verified) = (measured::PAGES, true);
    leak.say("They lie in a block that this line enlarges by a factor whenever it is full, as a vector does.");
    Some((leak, lines))
}
