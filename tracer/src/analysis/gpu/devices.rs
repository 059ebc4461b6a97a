//! What NVML says of each GPU, and the allocations that failed.

use std::collections::BTreeMap;

use crate::{
    analysis::{
        finding::Finding,
        gauge::gauge,
        lines::Lines,
        processes::Process,
        profile::shown_layers,
        seat::Seat,
        series::{Series, bounded},
        timeline::Timeline,
        trend::{self, Shape},
        view::View,
    },
    model::{
        Confidence, Device, Gpu, GpuFailure, GpuFailureReport, GpuReading, GpuUse, Layer, Limit,
        LimitSource, Memory, Nanos, ProcessId, seconds,
    },
};

const FAILURES_KEPT: usize = 16;
const HOLDERS_SHOWN: usize = 8;
const MOST_GPUS: usize = 256;

struct Card {
    reading: GpuReading,
    /// The job's memory on it, once NVML has given any.
    job: Option<Series>,
    /// What each process that is or was on it holds.
    by_process: BTreeMap<ProcessId, Series>,
}

#[derive(Default)]
pub struct Devices {
    cards: BTreeMap<u32, Card>,
    /// Each with whether it was the framework that gave up.
    failures: Vec<(ProcessId, bool, GpuFailureReport)>,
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

    pub fn fail(&mut self, failure: &GpuFailure, process: &Process, seat: &Seat, lines: &Lines) {
        // A framework gives up only after the driver has refused it, and that is the same error.
        self.recover(failure.process);
        let (is_shown, device) = (shown_layers(seat, Nanos::MAX), failure.device);
        let is_here = |layer| match layer {
            Layer::Driver(on) | Layer::Tensor(on) => {
                on == device || on.is_none() || device.is_none()
            }
            _ => false,
        };
        let mut by_line = BTreeMap::new();
        for ((_, stack), track) in
            seat.tracks.iter().filter(|((l, _), _)| is_here(*l) && is_shown(*l))
        {
            let bytes = track.series.last().bytes;
            let (sum, heaviest) =
                by_line.entry(lines.get(*stack).line).or_insert((0, (bytes, *stack)));
            (*sum, *heaviest) = (*sum + bytes, (bytes, *stack).max(*heaviest));
        }
        let mut holders: Vec<_> = by_line.into_values().filter(|(bytes, _)| *bytes > 0).collect();
        holders.sort_unstable_by(|a, b| b.cmp(a));
        let holders = holders.into_iter().take(HOLDERS_SHOWN);
        let driver = seat.sum(Layer::Driver(device));
        let card = self.card_of(
            failure.process,
            driver.max(failure.reserved.map_or(0, bounded)),
            Nanos::MAX,
        );
        let report = GpuFailureReport {
            seconds: seconds(failure.at),
            pid: process.info.pid,
            device,
            requested_bytes: failure.requested,
            allocated_bytes: failure.allocated,
            reserved_bytes: failure.reserved,
            free_bytes: card
                .and_then(|card| Some(card.reading.capacity?.saturating_sub(card.reading.used?))),
            asked_by: lines.holder(failure.stack, failure.requested),
            holders: holders.map(|(bytes, (_, stack))| lines.holder(stack, bytes as u64)).collect(),
        };
        self.failures.push((failure.process, failure.allocated.is_some(), report));
        self.failures.drain(..self.failures.len().saturating_sub(FAILURES_KEPT));
    }

    pub fn recover(&mut self, process: ProcessId) {
        let last = self.failures.iter().rposition(|(id, ..)| *id == process);
        if let Some(index) = last.filter(|index| !self.failures[*index].1) {
            self.failures.remove(index);
        }
    }

    pub fn failures(&self) -> Vec<GpuFailureReport> {
        self.failures.iter().map(|(.., report)| report.clone()).collect()
    }

    /// The GPU on which a process holds these driver bytes. NVML numbers GPUs differently from
    /// CUDA, so among several it is the one whose figure fits best.
    fn card_of(&self, process: ProcessId, driver: i64, at: Nanos) -> Option<&Card> {
        let held = |card: &Card| {
            Some(card.by_process.get(&process)?.at(at).bytes).filter(|bytes| *bytes > 0)
        };
        let cards = self.cards.values().filter_map(|card| Some((held(card)?, card)));
        cards
            .min_by_key(|(bytes, _)| (*bytes < driver, bytes.abs_diff(driver)))
            .map(|(_, card)| card)
    }

    /// What the job may grow to on the GPU of a seat's device, and what it holds there.
    pub fn room(&self, view: &View<'_>, seat: usize, device: Device) -> Option<(f64, f64)> {
        let card = self.card_in(view, seat, device)?;
        Some((card.limit()?.bytes as f64, card.job.as_ref()?.at(view.settled).bytes as f64))
    }

    fn card_in(&self, view: &View<'_>, seat: usize, device: Device) -> Option<&Card> {
        let process = view.job.processes.in_seat(seat, view.settled)?;
        self.card_of(process.info.id, driver_bytes(view, seat, device), view.settled)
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
            let seat = &view.job.seats[process.seat];
            let of_layer = |(layer, _): &(Layer, _)| match layer {
                Layer::Driver(device) | Layer::Tensor(device) => Some(*device),
                _ => None,
            };
            let mut devices: Vec<_> =
                seat.tracks.keys().filter_map(of_layer).chain(seat.pools.keys().copied()).collect();
            devices.sort_unstable();
            devices.dedup();
            if devices.is_empty() && self.card_in(view, process.seat, None).is_some() {
                devices.push(None);
            }
            uses.extend(devices.into_iter().map(|device| {
                let driver = driver_bytes(view, process.seat, device);
                let card = self.card_in(view, process.seat, device);
                let nvml = card
                    .and_then(|card| card.by_process.get(&process.info.id))
                    .map(|s| s.at(view.settled).bytes);
                let pool = seat.pools.get(&device);
                GpuUse {
                    pid: process.info.pid,
                    device,
                    nvml_bytes: nvml.map(|bytes| bytes as u64),
                    driver_bytes: driver as u64,
                    context_and_earlier_bytes: nvml.map(|bytes| (bytes - driver).max(0) as u64),
                    reserved_bytes: pool.map(|pool| pool.reserved.at(view.settled).bytes as u64),
                    allocated_bytes: pool.map(|pool| pool.allocated.at(view.settled).bytes as u64),
                }
            }));
        }
        uses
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
            finding.move_to(
                view,
                crate::analysis::bundle::shares(seats.map(|process| (process.seat, 1.0)), 0.0),
            );
            finding.row.key ^= u64::from(card.reading.index);
            finding.doubt(Confidence::Low, "No stack accounts for it, so it may not be a leak.");
            Some(finding)
        };
        self.cards.values().filter_map(finding).collect()
    }
}

impl Card {
    /// Its capacity, less what others hold on it.
    fn limit(&self) -> Option<Limit> {
        let ours = self.job.as_ref()?.last().bytes as u64;
        let others = self.reading.used.unwrap_or(0).saturating_sub(ours);
        Some(Limit {
            bytes: self.reading.capacity?.saturating_sub(others),
            source: LimitSource::Gpu,
        })
    }
}

fn driver_bytes(view: &View<'_>, seat: usize, device: Device) -> i64 {
    let tracks = view.job.seats[seat]
        .tracks
        .iter()
        .filter(|((layer, _), _)| *layer == Layer::Driver(device));
    tracks.map(|(_, track)| track.series.at(view.settled).bytes).sum()
}
