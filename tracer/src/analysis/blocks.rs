//! Verdicts on lines whose every block is seen from its allocation to its free.

use super::{
    bundle::{Bundle, Member, range},
    finding::{Finding, scaled},
    judge::LEAST_RISE,
    series::add,
    trend::{self, Shape},
    view::View,
};
use crate::model::{Kind, Layer};

/// A line whose rise is this much made of replacing unseen blocks is not growing.
const MOSTLY: f64 = 0.65;
/// How many of a line's stacks are tried alone when the line as a whole does not grow.
const STACKS_TRIED: usize = 3;

/// The findings among these sites. `among` is the size of the memory that they are part of.
pub fn findings<'a>(view: &View<'a>, members: Vec<Member<'a>>, among: f64) -> Vec<Finding> {
    let lines = &view.job.lines;
    let members = members.into_iter().filter(|member| !view.is_import(member));
    let key = |member: &Member<'_>| (member.layer, lines.get(member.stack).line);
    let mut all = Vec::from_iter(Bundle::group(members, view.bounds(), key).into_values());
    all.retain(|bundle| range(&bundle.floors) >= LEAST_RISE / 2.0);
    let judged: Vec<_> = all.iter().map(|line| judge(view, line, all.len(), among)).collect();
    let finding = |(bundle, shape): &(Bundle<'_>, Shape)| {
        let replaced = replaced(view, bundle, *shape, &judged);
        let kept = 1.0 - replaced.filter(|share| *share > 0.2).unwrap_or(0.0);
        let shape = Some(scaled(*shape, kept)).filter(|_| kept > 1.0 - MOSTLY)?;
        let mut finding = Finding::of(view, bundle, shape, 1.0)?;
        finding.is_verified = replaced.is_some() || view.job.trace.from_start;
        describe_blocks(view, bundle, &mut finding);
        Some(finding)
    };
    judged.iter().filter(|(_, shape)| gain(*shape).is_some()).filter_map(finding).collect()
}

fn gain(shape: Shape) -> Option<f64> {
    match shape {
        Shape::Growing { slope, .. } => Some(slope),
        Shape::Plateau { from, level, .. } => Some(level - from),
        Shape::Step { height, .. } => Some(height),
        Shape::TooShort | Shape::Flat => None,
    }
}

/// A line's shape or, where one caller's leak is lost in the others' noise, that stack's.
fn judge<'a>(view: &View<'_>, line: &Bundle<'a>, rivals: usize, among: f64) -> (Bundle<'a>, Shape) {
    let shape = view.judge(&line.floors, rivals, view.grain(line), among);
    if let Shape::Growing { stairs, strong, since, .. } = shape {
        // A few buffers that follow the largest sample so far rise in stairs too.
        let blocks = |period| line.live(view.periods.start(period)).1;
        let last = line.floors.len();
        if stairs.is_some() && !strong && blocks(last) <= blocks(since + 1) {
            return (line.clone(), view.undecided(&line.floors, among));
        }
        return (line.clone(), shape);
    }
    let mut stacks = Vec::from_iter(line.split(|member| member.stack).into_values());
    let rivals = rivals + stacks.len();
    stacks.retain(|stack| stack.members.len() < line.members.len() && stack.rise() >= LEAST_RISE);
    stacks.sort_by(|a, b| b.rise().total_cmp(&a.rise()));
    let grows_alone = |stack: Bundle<'a>| {
        let shape = view.judge(&stack.floors, rivals, view.grain(&stack), among);
        let Shape::Growing { slope, strong: true, .. } = shape else { return None };
        // Blocks may only be moving from the line's other stacks to this one.
        (trend::slope_range(&line.floors).1 > slope / 2.0).then_some((stack, shape))
    };
    stacks
        .into_iter()
        .take(STACKS_TRIED)
        .find_map(grows_alone)
        .unwrap_or_else(|| (line.clone(), shape))
}

/// The share of a line's rise that only took the place of blocks from before its window. `None`
/// where the allocator does not show it.
fn replaced(
    view: &View<'_>,
    line: &Bundle<'_>,
    shape: Shape,
    all: &[(Bundle<'_>, Shape)],
) -> Option<f64> {
    let classes = Some(line.size_classes()).filter(|classes| *classes != 0)?;
    let mut seats: Vec<_> = line.members.iter().map(|member| member.seat).collect();
    seats.sort_unstable();
    seats.dedup();
    let turnover = || {
        let all = seats.iter().flat_map(|seat| &view.job.seats[*seat].turnover);
        all.filter(|(class, _)| classes >> **class & 1 != 0).map(|(_, series)| series)
    };
    let shares_blocks = |(other, _): &&(Bundle<'_>, Shape)| {
        other.size_classes() & classes != 0 && other.members.iter().any(|m| seats.contains(&m.seat))
    };
    let rivals = all.iter().filter(shares_blocks);
    let (freed, gained) = if let Shape::Growing { since, .. } = shape {
        let mut freed = vec![0.0; line.floors.len()];
        turnover().for_each(|series| add(&mut freed, series.medians(view.bounds())));
        let growing = rivals.filter(|(_, shape)| matches!(shape, Shape::Growing { .. }));
        (trend::slope(&freed[since..]), growing.filter_map(|(_, shape)| gain(*shape)).sum())
    } else {
        let first = line.floors.iter().position(|floor| floor.is_finite()).unwrap_or(0);
        let (from, to) = (view.periods.start(first), view.periods.start(line.floors.len()));
        let freed: i64 = turnover().map(|series| series.at(to).bytes - series.at(from).bytes).sum();
        let mut sums = (freed as f64, 0.0);
        for (other, shape) in rivals {
            let rise = (other.live(to).0 - other.live(from).0) as f64;
            // A line that does not grow has first claim on what was replaced.
            sums = if gain(*shape).is_some() {
                (sums.0, sums.1 + rise)
            } else {
                (sums.0 - rise, sums.1)
            };
        }
        sums
    };
    Some(if gained > 0.0 { (freed / gained).clamp(0.0, 1.0) } else { 0.0 })
}

/// Says whether the blocks became more, or larger.
fn describe_blocks(view: &View<'_>, line: &Bundle<'_>, finding: &mut Finding) {
    let is_pages = line.members.iter().any(|member| matches!(member.layer, Layer::Pages(_)));
    if finding.kind == Kind::Step || is_pages {
        return;
    }
    let first = line.floors.iter().position(|floor| *floor > 0.0).unwrap_or(0);
    let (before, after) = (line.live(view.periods.start(first)), line.live(view.settled));
    let more = after.1 as f64 / before.1.max(1) as f64;
    let larger = after.0 as f64 / before.0.max(1) as f64 / more;
    finding.say(&match more >= larger {
        true => format!("Its blocks became more, from {} to {}.", before.1, after.1),
        false => format!(
            "Its blocks became larger rather than more: {} then, {} now.",
            before.1, after.1
        ),
    });
}
