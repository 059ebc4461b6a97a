//! What NVML says of each GPU, and which of a process's devices each one is.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use crate::{
    analysis::{
        bundle::shares,
        finding::Finding,
        gauge::gauge,
        processes::Process,
        seat::Seat,
        series::{Series, bounded},
        timeline::Timeline,
        trend::{self, Shape},
        view::View,
    },
    model::{
        Confidence, Device, Gpu, GpuReading, GpuUse, Layer, Limit, LimitSource, Memory, Nanos,
        ProcessId, SECOND,
    },
};

const MOST_GPUS: usize = 256;

pub struct Card {
    reading: GpuReading,
    /// The job's memory on it, once NVML has given any.
    job: Option<Series>,
    /// What each process that is or was on it holds.
    by_process: BTreeMap<ProcessId, Series>,
}

#[derive(Default)]
pub struct Devices {
    cards: BTreeMap<u32, Card>,
}

impl Devices {
    pub fn read(&mut self, timeline: &Timeline, reading: &GpuReading) {
        if self.cards.len() >= MOST_GPUS && !self.cards.contains_key(&reading.index) {
            return;
        }
        let new = || Card { reading: reading.clone(), job: None, by_process: BTreeMap::new() };
        let card = self.cards.entry(reading.index).or_insert_with(new);
        card.reading = reading.clone();
        let held =
            || reading.processes.iter().filter_map(|(id, bytes)| Some((*id, bounded((*bytes)?))));
        for (id, series) in &mut card.by_process {
            if !held().any(|(other, _)| other == *id) {
                series.set(timeline, 0);
            }
        }
        held().for_each(|(id, bytes)| card.by_process.entry(id).or_default().set(timeline, bytes));
        if card.job.is_some() || held().next().is_some() {
            card.job.get_or_insert_default().set(timeline, held().map(|(_, bytes)| bytes).sum());
        }
    }

    /// The devices that a process has used, each with its GPU, and then its other GPUs.
    ///
    /// NVML numbers GPUs differently from CUDA, so they are paired in order of what they hold.
    fn pairs(&self, process: &Process, seat: &Seat, at: Nanos) -> Vec<(Device, Option<&Card>)> {
        let is_used = |device: Device, series: &Series| {
            let last = series.at(at);
            last.bytes > 0 || (device.is_some() && last.at > process.info.at)
        };
        let blocks = seat.tracks.iter().filter_map(|((layer, _), track)| match layer {
            Layer::Driver(device) | Layer::Tensor(device) => Some((*device, &track.series)),
            _ => None,
        });
        let all = blocks.chain(seat.pools.iter().map(|(device, pool)| (*device, &pool.reserved)));
        let devices =
            all.filter(|(device, series)| is_used(*device, series)).map(|(device, _)| device);
        let mut devices = Vec::from_iter(BTreeSet::from_iter(devices));
        let held = |card: &Card| card.held_by(process.info.id, at);
        let mut cards: Vec<_> = self.cards.values().filter(|card| held(card).is_some()).collect();
        cards.sort_by_key(|card| Reverse(held(card)));
        // With no GPU to spare, the unknown device is one of the others.
        let is_short = devices.len() > cards.len();
        devices.sort_by_cached_key(|device| {
            let reserved = seat.pools.get(device).map_or(0, |pool| pool.reserved.at(at).bytes);
            (is_short && device.is_none(), Reverse(driver_bytes(seat, *device, at).max(reserved)))
        });
        let pair = |index| (devices.get(index).copied().flatten(), cards.get(index).copied());
        (0..devices.len().max(cards.len())).map(pair).collect()
    }

    pub fn card_of(
        &self,
        process: &Process,
        seat: &Seat,
        device: Device,
        at: Nanos,
    ) -> Option<&Card> {
        let mut pairs = self.pairs(process, seat, at);
        pairs.retain(|(_, card)| card.is_some());
        match pairs[..] {
            [(on, card)] if on.is_none() || device.is_none() => card,
            _ => pairs.into_iter().find(|(on, _)| *on == device)?.1,
        }
    }

    /// What the job may grow to on the GPU of a seat's device, and what it holds there.
    pub fn room(&self, view: &View<'_>, seat: usize, device: Device) -> Option<(f64, f64)> {
        let card = self.card_in(view, seat, device)?;
        Some((card.limit()?.bytes as f64, card.job.as_ref()?.at(view.settled).bytes as f64))
    }

    fn card_in(&self, view: &View<'_>, seat: usize, device: Device) -> Option<&Card> {
        let process = view.job.processes.in_seat(seat, view.settled)?;
        self.card_of(process, &view.job.seats[seat], device, view.settled)
    }

    pub fn gpus(&self, view: &View<'_>, findings: &[Finding]) -> Vec<Gpu> {
        let gpu = |card: &Card| {
            let is_here = |finding: &Finding, seat| {
                self.card_in(view, seat, finding.row.device)
                    .is_some_and(|on| std::ptr::eq(on, card))
            };
            let slope_here = |finding: &Finding| -> f64 {
                let here = finding.seats.iter().filter(|(seat, _)| is_here(finding, *seat));
                here.map(|(_, share)| share * finding.slope).sum()
            };
            let slope =
                findings.iter().filter(|f| f.row.memory == Memory::Gpu).map(slope_here).sum();
            let reading = &card.reading;
            Gpu {
                host: None,
                index: reading.index,
                uuid: reading.uuid.clone(),
                name: reading.name.clone(),
                job: card.job.as_ref().map(|job| gauge(view, job, card.limit(), slope)),
                used_bytes: reading.used,
                capacity_bytes: reading.capacity,
            }
        };
        self.cards.values().map(gpu).collect()
    }

    pub fn uses(&self, view: &View<'_>) -> Vec<GpuUse> {
        let mut uses = Vec::new();
        for process in view.job.processes.iter().filter(|process| process.is_alive_at(view.settled))
        {
            let (seat, at) = (&view.job.seats[process.seat], view.settled);
            let pairs = self.pairs(process, seat, at);
            let (first, mut has_unknown) = (uses.len(), false);
            for (device, card) in pairs {
                // Blocks on an unknown device are shown once, however many GPUs they may be on.
                let is_shown = device.is_some() || !std::mem::replace(&mut has_unknown, true);
                let driver = if is_shown { driver_bytes(seat, device, at) } else { 0 };
                let pool = seat.pools.get(&device).filter(|_| is_shown);
                let nvml = card.and_then(|card| card.held_by(process.info.id, at));
                uses.push(GpuUse {
                    host: None,
                    pid: process.info.pid,
                    device,
                    nvml_bytes: nvml.map(|bytes| bytes as u64),
                    driver_bytes: driver as u64,
                    context_and_earlier_bytes: nvml.map(|bytes| (bytes - driver).max(0) as u64),
                    reserved_bytes: pool.map(|pool| pool.reserved.at(at).bytes as u64),
                    allocated_bytes: pool.map(|pool| pool.allocated.at(at).bytes as u64),
                });
            }
            uses[first..].sort_by_key(|gpu| (gpu.device.is_none(), gpu.device));
        }
        uses
    }

    /// Whether NVML bears out a finding on driver blocks. If not, the line has only replaced
    /// blocks from before the trace.
    pub fn confirm(&self, view: &View<'_>, finding: &mut Finding) -> bool {
        let gain = |(seat, _): &(usize, f64)| {
            let process = view.job.processes.in_seat(*seat, view.settled)?.info.id;
            let series = self.card_in(view, *seat, finding.row.device)?.by_process.get(&process)?;
            let points = series.until(view.settled);
            Some((points.last()?.bytes - points.iter().map(|point| point.low).min()?) as f64)
        };
        let gained: Option<f64> = finding.seats.iter().map(gain).sum();
        if finding.is_verified || gained.is_some_and(|gained| gained > finding.rise / 3.0) {
            return true;
        }
        // NVML does not see a pool fill up, nor managed memory that is on the host.
        let is_unseen = finding.row.stack.last().is_some_and(|call| {
            call.function.ends_with("Async") || call.function.ends_with("Managed")
        });
        let why =
            "NVML does not confirm it, so the line may be replacing blocks from before the trace.";
        finding.doubt(if gained.is_some() { Confidence::Low } else { Confidence::Medium }, why);
        is_unseen || gained.is_none()
    }

    /// GPUs on which the job grows with no finding to say where.
    pub fn unexplained(&self, view: &View<'_>, findings: &[Finding]) -> Vec<Finding> {
        let explained: f64 =
            findings.iter().filter(|f| f.row.memory == Memory::Gpu).map(|f| f.rise).sum();
        let finding = |card: &Card| {
            let job = card.job.as_ref()?;
            let floors: Vec<_> = job.floors(view.bounds()).collect();
            let shape = view.judge(&floors, self.cards.len(), 0.0, trend::median(&floors));
            let Shape::Growing { strong: true, .. } = shape else { return None };
            let row = view.row_of(job, &floors, Memory::Gpu, "GPU memory by NVML");
            let mut finding =
                Finding::new(view, row, &floors, shape).filter(|f| explained < f.rise / 4.0)?;
            let seats = card.by_process.keys().filter_map(|id| view.job.processes.get(*id));
            finding.move_to(view, shares(seats.map(|process| (process.seat, 1.0)), 0.0));
            finding.row.key ^= u64::from(card.reading.index);
            finding.doubt(Confidence::Low, "No stack accounts for it, so it may not be a leak.");
            Some(finding)
        };
        self.cards.values().filter_map(finding).collect()
    }
}

impl Card {
    fn held_by(&self, process: ProcessId, at: Nanos) -> Option<i64> {
        Some(self.by_process.get(&process)?.at(at).bytes).filter(|bytes| *bytes > 0)
    }

    /// The latest moment at which the probes and NVML had both caught up with a process, and what
    /// it held then. A reading that was taken in the middle of a change is soon replaced.
    pub fn calm_reading(&self, process: ProcessId, now: Nanos) -> Option<(Nanos, i64)> {
        // Levels are taken less often as a trace gets old.
        let lag = now / 300;
        let points = self.by_process.get(&process)?.until(now);
        let ends = points.iter().skip(1).map(|point| point.at).chain([now]);
        let readings = points.iter().zip(ends).map(|(point, end)| (point, end - point.at));
        let (point, stood) = readings
            .filter(|(point, _)| point.bytes > 0)
            .max_by_key(|(_, stood)| (*stood).min(SECOND + 2 * lag))?;
        Some((point.at + lag.min(stood / 2), point.bytes))
    }

    /// Its capacity, less what others hold on it.
    pub fn limit(&self) -> Option<Limit> {
        let ours = self.job.as_ref()?.last().bytes as u64;
        let others = self.reading.used.unwrap_or(0).saturating_sub(ours);
        Some(Limit {
            bytes: self.reading.capacity?.saturating_sub(others),
            source: LimitSource::Gpu,
        })
    }
}

pub fn driver_bytes(seat: &Seat, device: Device, at: Nanos) -> i64 {
    let tracks = seat.tracks.iter().filter(|((layer, _), _)| *layer == Layer::Driver(device));
    tracks.map(|(_, track)| track.series.at(at).bytes).sum()
}
