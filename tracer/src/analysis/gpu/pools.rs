//! Verdicts on a framework's caching allocator, from its own totals.

use crate::{
    analysis::{
        bundle::{Member, known, rise},
        finding::Finding,
        owners::owners,
        seat::PoolSeries,
        series::add,
        trend::{self, Shape},
        view::View,
    },
    model::{Confidence, Device, Kind, Layer, Memory, Probes, StackId, units::size},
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
    let stack = &view.job.lines.get(member.stack).stack;
    let is_named = stack.iter().any(|frame| {
        frame.module.as_deref().is_some_and(|module| module.contains("libc10"))
            || frame.function.contains("Allocator")
    });
    // Where names do not say, the pool's total does: it has grown by all that the driver has.
    let gained = |series: &crate::analysis::series::Series| {
        series.at(view.settled).bytes - series.at(view.periods.start(0)).bytes
    };
    let driver = seat.tracks.iter().filter(|((layer, _), _)| *layer == member.layer);
    let driver: i64 = driver.map(|(_, track)| gained(&track.series)).sum();
    is_named
        || seat.pools.get(&device).is_some_and(|pool| gained(&pool.reserved) >= driver * 9 / 10)
}

/// The least and the most in use in each period in which the pool was seen.
fn in_use(view: &View<'_>, pool: &PoolSeries) -> (Vec<f64>, Vec<f64>) {
    let extremes = |(_, points): (i64, &[crate::analysis::series::Point])| {
        let (low, high) = (points.iter().map(|p| p.low).min(), points.iter().map(|p| p.high).max());
        (low.map_or(f64::NAN, |low| low as f64), high.map_or(f64::NAN, |high| high as f64))
    };
    pool.allocated.stretches(view.bounds()).map(extremes).unzip()
}

/// Whether the framework's own total bears a finding out. If not, the line has only replaced
/// tensors from before the trace.
pub fn confirm(view: &View<'_>, finding: &mut Finding) -> bool {
    let pool = |(seat, _): &(usize, f64)| view.job.seats[*seat].pools.get(&finding.row.device);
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
    pools.into_iter().for_each(|pool| add(&mut floors, in_use(view, pool).0));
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
    let is_gapped =
        |seat: usize| view.job.seats[seat].unbroken(Probes::Tensors, view.settled).is_none();
    for (seat, device, pool) in each_pool(view).filter(|(seat, ..)| is_gapped(*seat)) {
        let floors = in_use(view, pool).0;
        let shape = view.judge(&floors, 1, 0.0, pool.reserved.at(view.settled).bytes as f64);
        let Shape::Growing { slope, .. } = shape else { continue };
        let layer = Layer::Tensor(device);
        let owners = owners(view, layer, &[(seat, 1.0)], view.periods.rate(slope).per_second);
        let row = view.row_of(&pool.allocated, &floors, Memory::Gpu, "tensors");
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
    let lines = driver.by_line(&view.job.lines).into_values().filter(|line| line.rise() > 0.0);
    let spike = |member: &&Member<'_>| {
        let points = member.track.series.until(view.settled);
        points.iter().map(|point| point.high).max().unwrap_or(0)
            - points.last().map_or(0, |point| point.low)
    };
    let by_driver =
        lines.max_by(|a, b| a.rise().total_cmp(&b.rise())).and_then(|line| line.heaviest());
    by_driver.or_else(|| {
        let tensors = sites(&|layer| layer == Layer::Tensor(device));
        tensors
            .members
            .iter()
            .filter(|member| spike(member) > 0)
            .max_by_key(spike)
            .map(|member| member.stack)
    })
}

/// Pools that have grown, or sit idle, with no leak in them.
pub fn findings(view: &View<'_>, tensors: &[Finding]) -> Vec<Finding> {
    let finding = |(seat, device, pool): (usize, Device, &PoolSeries)| {
        let is_here = |other: &&Finding| {
            other.row.device == device && other.seats.iter().any(|(s, _)| *s == seat)
        };
        let kept: f64 = tensors.iter().filter(is_here).map(|other| other.rise).sum();
        let peaks = in_use(view, pool).1;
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
    each_pool(view).filter_map(finding).collect()
}
