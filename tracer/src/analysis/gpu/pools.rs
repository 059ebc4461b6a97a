//! Verdicts on a framework's caching allocator, from its own totals.

use crate::{
    analysis::{
        bundle::{Bundle, Member, known, rise},
        finding::Finding,
        lines::Line,
        measured,
        owners::owners,
        seat::PoolSeries,
        series::{Point, Series, add},
        trend::{self, MIN_PERIODS, Shape},
        view::View,
    },
    model::{Confidence, Device, Kind, Layer, Memory, Nanos, Probes, StackId, units::size},
};

/// A pool is mostly idle when its usual peak is under this share of it.
const IDLE: f64 = 0.5;
/// The share of a GPU from which an idle pool is an alarm.
const NEARLY_FULL: f64 = 0.9;

/// Whether a driver block was taken by a framework's allocator for its pool.
pub fn is_a_pools(view: &View<'_>, member: &Member<'_>) -> bool {
    let Layer::Driver(device) = member.layer else { return false };
    let seat = &view.job.seats[member.seat];
    if !seat.has_framework(device) {
        return false;
    }
    let stack = view.job.lines.stack(member.stack);
    let is_named = stack.iter().any(|frame| {
        frame.module.as_deref().is_some_and(|module| module.contains("libc10"))
            || frame.function.contains("Allocator")
    });
    // Where names do not say, the pool's total does: it has grown by all that the driver has.
    let gained =
        |series: &Series| series.at(view.settled).bytes - series.at(view.periods.start(0)).bytes;
    let driver = seat.tracks.iter().filter(|((layer, _), _)| *layer == member.layer);
    let driver: i64 = driver.map(|(_, track)| gained(&track.series)).sum();
    is_named
        || seat.pools.get(&device).is_some_and(|pool| gained(&pool.reserved) >= driver * 9 / 10)
}

/// The least and the most in use in each period in which the pool was seen.
fn in_use(view: &View<'_>, seat: usize, pool: &PoolSeries) -> (Vec<f64>, Vec<f64>) {
    let extremes = |((_, points), span): ((i64, &[Point]), &[Nanos])| {
        // While the probes are on, no news means no change.
        let unchanged = || {
            let window = view.job.seats[seat].window_at(Probes::Tensors, span[0])?;
            let last =
                pool.allocated.until(span[0]).last().filter(|last| last.at >= window.from)?;
            window.to.is_none_or(|to| to >= span[1]).then_some((last.bytes, last.bytes))
        };
        let (low, high) = (points.iter().map(|p| p.low).min(), points.iter().map(|p| p.high).max());
        low.zip(high)
            .or_else(unchanged)
            .map_or((f64::NAN, f64::NAN), |(low, high)| (low as f64, high as f64))
    };
    pool.allocated.stretches(view.bounds()).zip(view.bounds().windows(2)).map(extremes).unzip()
}

fn is_gapped(view: &View<'_>, seat: usize) -> bool {
    view.job.seats[seat].unbroken(Probes::Tensors, view.settled).is_none()
}

fn is_hardly_seen(view: &View<'_>, seat: usize, pool: &PoolSeries) -> bool {
    is_gapped(view, seat) && known(&in_use(view, seat, pool).0).len() < MIN_PERIODS
}

/// What to tell the user while a pool has been probed too little to say whether it hides a leak.
pub fn too_early(view: &View<'_>) -> Option<String> {
    let is_unjudged = |(seat, _, pool): (usize, Device, &PoolSeries)| {
        pool.reserved.at(view.settled).bytes > 0 && is_hardly_seen(view, seat, pool)
    };
    each_pool(view).any(is_unjudged).then(|| {
        "Tensors have been probed for too short a time to tell whether they grow. Trace for longer, \
         or with `--heap always`."
            .to_owned()
    })
}

/// Whether the framework's own total bears a finding out. If not, the line has only replaced
/// tensors from before the trace.
pub fn confirm(view: &View<'_>, finding: &mut Finding) -> bool {
    let pool = |(seat, _): &(usize, f64)| {
        Some((*seat, view.job.seats[*seat].pools.get(&finding.row.device)?))
    };
    let pools: Vec<_> = finding.seats.iter().filter_map(pool).collect();
    if finding.is_verified {
        return true;
    }
    if pools.is_empty() {
        let why = "This allocator gives no total, so the line may be replacing blocks from before the trace.";
        finding.doubt(Confidence::Low, why);
        return true;
    }
    let mut floors = vec![0.0; view.periods.count()];
    pools.into_iter().for_each(|(seat, pool)| add(&mut floors, in_use(view, seat, pool).0));
    match finding.shape {
        Shape::Growing { slope, since, .. } => trend::slope_range(&floors[since..]).1 > slope / 2.0,
        _ => rise(&floors) > finding.rise / 3.0,
    }
}

fn each_pool<'a>(view: &View<'a>) -> impl Iterator<Item = (usize, Device, &'a PoolSeries)> {
    view.seats().flat_map(|(index, seat)| {
        seat.pools.iter().map(move |(device, pool)| (index, *device, pool))
    })
}

/// Where the tensor probes did not stay on: the total says how much, and windows say who.
pub fn gapped(view: &View<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (seat, device, pool) in each_pool(view).filter(|(seat, ..)| is_gapped(view, *seat)) {
        let floors = in_use(view, seat, pool).0;
        let shape = view.judge(&floors, 1, 0.0, pool.reserved.at(view.settled).bytes as f64);
        let Shape::Growing { slope, .. } = shape else { continue };
        let layer = Layer::Tensor(device);
        let growth = (shape, view.periods.rate(slope).per_second);
        let owners = owners(view, layer, &[(seat, 1.0)], growth);
        let row = view.row_of(&pool.allocated, &floors, Memory::Gpu, measured::TENSORS);
        let Some(mut finding) = Finding::new(view, row, &floors, shape) else { continue };
        finding.row.device = device;
        finding.move_to(view, vec![(seat, 1.0)]);
        match owners.first() {
            Some(owner) => {
                view.blame(&mut finding.row, Some(owner.stack));
                finding.say("That is the framework's own total. While its blocks were probed, this line's rose most.");
            }
            None => {
                view.blame(&mut finding.row, extender(view, seat, device));
                let why = "The growth fell between the windows in which tensors were probed, so the line is a \
                           guess: it is where the pool was extended.";
                finding.doubt(Confidence::Low, why);
            }
        }
        findings.push(finding);
    }
    findings
}

/// The stack that made the pool take most from the driver or, if that was not seen, the one whose
/// tensors peaked highest above their floor.
fn extender(view: &View<'_>, seat: usize, device: Device) -> Option<StackId> {
    let sites = |is_wanted: &dyn Fn(Layer) -> bool| {
        view.bundle(Member::all_in((seat, &view.job.seats[seat]), 0, is_wanted).collect())
    };
    let driver = sites(&|layer| [Layer::Driver(device), Layer::Driver(None)].contains(&layer));
    let driver = driver.by_line(&view.job.lines);
    let tensors = sites(&|layer| layer == Layer::Tensor(device));
    let by_rise = || {
        let risen = driver.values().filter(|line| line.rise() > 0.0);
        risen.max_by(|a, b| a.rise().total_cmp(&b.rise()))?.heaviest()
    };
    // A pool that was filled at once: the line that took most and has not kept it.
    let by_spare = || {
        let kept = tensors.by_line(&view.job.lines);
        let spare = |(line, blocks): &(&Line, &Bundle<'_>)| {
            blocks.live(view.settled).0
                - kept.get(*line).map_or(0, |kept| kept.live(view.settled).0)
        };
        driver.iter().filter(|line| spare(line) > 0).max_by_key(spare)?.1.heaviest()
    };
    let by_spike = || {
        let spike = |member: &&Member<'_>| {
            let points = member.track.series.until(view.settled);
            points.iter().map(|point| point.high).max().unwrap_or(0)
                - points.last().map_or(0, |point| point.low)
        };
        Some(tensors.members.iter().filter(|member| spike(member) > 0).max_by_key(spike)?.stack)
    };
    by_rise().or_else(by_spare).or_else(by_spike)
}

/// Pools that have grown, or sit idle, with no leak in them.
pub fn findings(view: &View<'_>, tensors: &[Finding]) -> Vec<Finding> {
    let finding = |(seat, device, pool): (usize, Device, &PoolSeries)| {
        let is_here = |other: &&Finding| {
            other.row.device == device && other.seats.iter().any(|(s, _)| *s == seat)
        };
        let kept: f64 = tensors.iter().filter(is_here).map(|other| other.rise).sum();
        let peaks = known(&in_use(view, seat, pool).1);
        let mut sizes: Vec<_> = pool.reserved.floors(view.bounds()).collect();
        // It reads as nothing until it is first seen.
        sizes.iter_mut().take_while(|size| **size == 0.0).for_each(|size| *size = f64::NAN);
        let (first, reserved) =
            (*known(&sizes).first()?, pool.reserved.at(view.settled).bytes as f64);
        let shape = match view.judge(&sizes, 1, 0.0, reserved) {
            Shape::TooShort => return None,
            // What is in use does not grow, so the pool can only be following its largest peak.
            Shape::Growing { .. } => {
                Shape::Plateau { from: first, level: reserved, settled_at: sizes.len() }
            }
            shape => shape,
        };
        let usual = trend::median(&peaks[peaks.len() / 2..]);
        let is_idle = usual < reserved * IDLE && reserved - usual >= 16.0 * View::notable(0.0);
        let mut row = view.row_of(&pool.reserved, &sizes, Memory::Gpu, "reserved by the pool");
        row.device = device;
        view.blame(&mut row, extender(view, seat, device));
        let idle = Shape::Step { at: 0, height: reserved - usual, count: 1 };
        let judged = if shape == Shape::Flat && is_idle { idle } else { shape };
        let mut finding = Finding::new(view, row, &sizes, judged)?;
        if kept > finding.rise / 2.0 || (kept > 0.0 && shape == Shape::Flat) {
            return None;
        }
        finding.move_to(view, vec![(seat, 1.0)]);
        let (usual, reserved) = (size(usual as u64), size(reserved as u64));
        if is_idle {
            let room = view.job.devices.room(view, seat, device);
            (finding.kind, finding.alarm) =
                (Kind::Pool, room.is_some_and(|(limit, held)| held > limit * NEARLY_FULL));
            let history = if shape == Shape::Flat { "" } else { &finding.evidence };
            finding.evidence = format!(
                "The pool holds {reserved}, and at most about {usual} of it is usually in use. It keeps what \
                 its highest peak needed. {history}"
            )
            .trim_end()
            .to_owned();
        } else {
            finding.say(&format!("No tensors are kept: the pool follows the largest peak so far. A usual one is {usual}."));
        }
        Some(finding)
    };
    each_pool(view)
        .filter(|(seat, _, pool)| !is_hardly_seen(view, *seat, pool))
        .filter_map(finding)
        .collect()
}
