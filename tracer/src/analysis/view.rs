//! A job seen over one set of periods: what every kind of verdict starts from.

use std::sync::Arc;

use super::{
    bundle::{Bundle, Member, known, range},
    job::Job,
    periods::Periods,
    seat::Seat,
    series::Series,
    trend::{self, Shape},
};
use crate::model::{Device, Layer, Memory, Nanos, Probes, Rate, Row, StackId, Touch};

/// Less growth than this is never reported.
pub const LEAST_RISE: f64 = (1 << 20) as f64;
/// Growth that would take over a hundred days to double the job is no alarm.
const SLOWEST_DOUBLING: f64 = 100.0 * 86_400.0;
const FLOORS_SHOWN: usize = 64;

pub struct View<'a> {
    pub job: &'a Job,
    pub periods: &'a Periods,
    pub settled: Nanos,
    epoch_ends: Vec<Nanos>,
}

impl<'a> View<'a> {
    pub fn new(job: &'a Job, periods: &'a Periods, settled: Nanos) -> Self {
        Self { job, periods, settled, epoch_ends: job.timeline.epoch_ends(settled) }
    }

    pub fn bounds(&self) -> &'a [Nanos] {
        &self.periods.bounds
    }

    pub fn seats(&self) -> impl Iterator<Item = (usize, &'a Seat)> + use<'a> {
        self.job.seats.iter().enumerate()
    }

    /// The sites of layers that are always watched.
    pub fn members(&self, is_wanted: impl Fn(Layer) -> bool + Copy) -> Vec<Member<'a>> {
        self.seats().flat_map(|seat| Member::all_in(seat, 0, is_wanted)).collect()
    }

    /// The sites that these probes report, in the seats where they stayed on.
    pub fn unbroken(&self, probes: Probes) -> Vec<Member<'a>> {
        let sites = |seat: (usize, &'a Seat)| {
            let window = seat.1.unbroken(probes, self.settled)?;
            let is_first =
                seat.1.window_at(probes, window.from - 1).is_none_or(|w| w.born < window.born);
            let since = if is_first { 0 } else { window.from };
            Some(Member::all_in(seat, since, move |layer| layer.probes() == Some(probes)))
        };
        self.seats().filter_map(sites).flatten().collect()
    }

    /// The sites of a layer, in the seats where these probes did not stay on.
    pub fn gapped(&self, probes: Probes, layer: Layer) -> Vec<Member<'a>> {
        let seats = self.seats().filter(|(_, seat)| seat.unbroken(probes, self.settled).is_none());
        seats.flat_map(|seat| Member::all_in(seat, 0, move |other| other == layer)).collect()
    }

    pub fn bundle(&self, members: Vec<Member<'a>>) -> Bundle<'a> {
        Bundle::new(members, self.bounds())
    }

    /// The same, without the slices of time in which probes held the job back and so hid its
    /// growth. An epoch is the same work however long it takes.
    pub fn at_full_speed(&self, members: Vec<Member<'a>>) -> Bundle<'a> {
        const HELD_BACK: f64 = 0.15;
        let mut bundle = self.bundle(members);
        let seats = bundle.seats();
        let is_held_back = |span: &[Nanos]| {
            seats
                .iter()
                .any(|(seat, _)| self.job.seats[*seat].cost_share(span[0], span[1]) > HELD_BACK)
        };
        let held_back: Vec<_> = self.bounds().windows(2).map(is_held_back).collect();
        let left = held_back.iter().filter(|is_held_back| !**is_held_back).count();
        if !self.periods.are_epochs && left >= 3 * trend::MIN_PERIODS {
            let hidden =
                bundle.floors.iter_mut().zip(held_back).filter(|(_, is_held_back)| *is_held_back);
            hidden.for_each(|(floor, _)| *floor = f64::NAN);
        }
        bundle
    }

    pub fn host_bytes(&self) -> f64 {
        self.job.host.at(self.settled).bytes as f64
    }

    /// How large a rise that has stopped must be to deserve a finding.
    pub fn notable(among: f64) -> f64 {
        (among / 100.0).max(4.0 * LEAST_RISE)
    }

    /// The shape of a series, or flat if its rise does not matter beside `among` bytes.
    pub fn judge(&self, series: &[f64], rivals: usize, grain: f64, among: f64) -> Shape {
        let shape = trend::judge(series, rivals, grain);
        let matters = match shape {
            Shape::TooShort | Shape::Flat => true,
            Shape::Growing { slope, since, .. } => {
                slope * (series.len() - since) as f64 >= LEAST_RISE
                    && self.periods.rate(slope).per_second * SLOWEST_DOUBLING >= among
                    && !self.may_be_a_cycle(series, since)
            }
            // Every line rises from nothing in the first period, and a noisy one may seem to level off.
            Shape::Plateau { from, level, settled_at } => {
                let noise = range(series.get(settled_at..).unwrap_or_default());
                settled_at > 1 && level - from >= Self::notable(among).max(noise)
            }
            Shape::Step { at, height, .. } => at > 1 && height >= Self::notable(among),
        };
        if matters { shape } else { Shape::Flat }
    }

    /// For a rise that may or may not go on: a plateau at where it has got to.
    pub fn undecided(&self, series: &[f64], among: f64) -> Shape {
        let floors = known(series);
        let ends = floors
            .first()
            .zip(floors.last())
            .filter(|(from, level)| *level - *from >= Self::notable(among));
        ends.map_or(Shape::Flat, |(&from, &level)| Shape::Plateau {
            from,
            level,
            settled_at: series.len(),
        })
    }

    /// The bytes a second at which a bundle grows, or grew on average. `None` if it did not.
    pub fn pace(&self, bundle: &Bundle<'_>, shape: Shape) -> Option<f64> {
        let slope = match shape {
            Shape::TooShort | Shape::Flat => return None,
            Shape::Growing { slope, .. } => slope,
            _ => bundle.rise() / bundle.floors.len() as f64,
        };
        Some(self.periods.rate(slope).per_second)
    }

    /// A sawtooth of which only a tooth or two has been seen looks like growth.
    fn may_be_a_cycle(&self, series: &[f64], since: usize) -> bool {
        let (before, all) = (known(&series[..since]), known(series));
        let last = all.iter().rev().take(3).fold(f64::MIN, |a, b| a.max(*b));
        let (mut high, mut deepest_fall) = (f64::MIN, 0.0_f64);
        for value in &all {
            high = high.max(*value);
            deepest_fall = deepest_fall.max(high - value);
        }
        let rise = last - all.iter().fold(f64::MAX, |a, b| a.min(*b));
        let has_epochs = self.job.timeline.epochs.iter().any(|epoch| epoch.is_the_jobs());
        before.iter().any(|earlier| *earlier > last)
            || (has_epochs && !self.periods.are_epochs && deepest_fall > rise / 2.0)
    }

    /// The size of one sample, if the bundle's level is a random count of samples.
    pub fn grain(&self, bundle: &Bundle<'_>) -> f64 {
        /// The finest that pages are ever sampled.
        const PAGES: f64 = 65_536.0;
        let interval = self.job.trace.sample_bytes as f64;
        let (bytes, blocks) = bundle.live(self.settled);
        match bundle.members.first().map(|member| member.layer) {
            Some(Layer::Pages(_)) => PAGES,
            Some(layer)
                if layer.probes().is_some() && (bytes as f64) < interval * blocks as f64 =>
            {
                interval
            }
            _ => 0.0,
        }
    }

    /// A row with no verdict, for `share` of a bundle, under its heaviest stack.
    pub fn row(&self, bundle: &Bundle<'_>, share: f64) -> Row {
        let scale = |count: i64| (count.max(0) as f64 * share).round() as u64;
        let (bytes, blocks) = bundle.live(self.settled);
        let history = bundle.history(&self.epoch_ends);
        let layer = bundle.members.first().map_or(Layer::Heap, |member| member.layer);
        let mut row = Row {
            live_bytes: scale(bytes),
            live_blocks: scale(blocks),
            bytes_by_epoch: history.iter().map(|(bytes, _)| scale(*bytes)).collect(),
            blocks_by_epoch: history.iter().map(|(_, blocks)| scale(*blocks)).collect(),
            floors: shown(&bundle.floors, share),
            pids: self.pids(&bundle.seats()),
            ..empty_row(layer.memory(), device_of(layer), measured(layer))
        };
        self.blame(&mut row, bundle.heaviest());
        row
    }

    /// A row with no verdict and no stack, for something that is not counted by site.
    pub fn row_of(
        &self,
        series: &Series,
        judged: &[f64],
        memory: Memory,
        measured: &'static str,
    ) -> Row {
        let bytes = |at: &Nanos| series.at(*at).bytes.max(0) as u64;
        let mut row = Row {
            live_bytes: bytes(&self.settled),
            bytes_by_epoch: self.epoch_ends.iter().map(bytes).collect(),
            blocks_by_epoch: vec![0; self.epoch_ends.len()],
            floors: shown(judged, 1.0),
            ..empty_row(memory, None, measured)
        };
        self.blame(&mut row, None);
        row
    }

    /// Puts a row under a stack's line.
    pub fn blame(&self, row: &mut Row, stack: Option<StackId>) {
        let blamed = stack.map(|stack| self.job.lines.get(stack).clone()).unwrap_or_default();
        let salt = row
            .measured
            .bytes()
            .fold(row.device.map_or(0, |device| u64::from(device) + 1), |salt, byte| {
                salt.wrapping_mul(31).wrapping_add(byte.into())
            });
        (row.key, row.stack, row.blamed) = (blamed.line.0 ^ salt, blamed.stack, blamed.index);
    }

    pub fn pids(&self, seats: &[(usize, f64)]) -> Vec<u32> {
        let processes = &self.job.processes;
        let pid = |(seat, _): &(usize, f64)| Some(processes.in_seat(*seat, self.settled)?.info.pid);
        let mut pids: Vec<_> = seats.iter().filter_map(pid).collect();
        pids.sort_unstable();
        pids
    }

    /// `in epoch 8`, or `42 s into the trace`, for a change that first shows in a period's floor.
    pub fn when(&self, period: usize) -> String {
        let at = self.periods.start(period.saturating_sub(1));
        let timeline = &self.job.timeline;
        match timeline.epoch_at(at).map(|index| &timeline.epochs[index]) {
            Some(epoch) if epoch.is_the_jobs() => format!("in {}", epoch.label()),
            _ => format!(
                "{} into the trace",
                crate::model::units::duration(crate::model::seconds(at))
            ),
        }
    }
}

fn empty_row(memory: Memory, device: Device, measured: &'static str) -> Row {
    Row {
        key: 0,
        verdict: None,
        memory,
        device,
        measured,
        pids: Vec::new(),
        shares: Vec::new(),
        live_bytes: 0,
        live_blocks: 0,
        rate: Rate::default(),
        bytes_by_epoch: Vec::new(),
        blocks_by_epoch: Vec::new(),
        floors: Vec::new(),
        stack: Arc::from([]),
        blamed: None,
    }
}

fn shown(floors: &[f64], share: f64) -> Vec<u64> {
    let floors = known(floors);
    floors[floors.len().saturating_sub(FLOORS_SHOWN)..].iter().map(|f| (f * share) as u64).collect()
}

fn device_of(layer: Layer) -> Device {
    match layer {
        Layer::Driver(device) | Layer::Tensor(device) => device,
        _ => None,
    }
}

fn measured(layer: Layer) -> &'static str {
    match layer {
        Layer::Heap => "heap blocks",
        Layer::Mapping => "mappings",
        Layer::Shared => "shared memory mappings",
        Layer::Arena => "Python object arenas",
        Layer::Objects => "Python objects",
        Layer::Chunk => "large heap blocks",
        Layer::Pages(Touch::Heap) => "resident heap pages",
        Layer::Pages(Touch::Unshared) => "un-shared pages",
        Layer::Pages(_) => "resident pages",
        Layer::Driver(_) => "driver blocks",
        Layer::Tensor(_) => "tensors",
        Layer::Pinned => "pinned blocks",
    }
}
