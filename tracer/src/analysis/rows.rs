//! Turns bundles and series into the rows of a snapshot.

use std::sync::Arc;

use super::{
    bundle::{Bundle, known},
    measured,
    series::Series,
    view::View,
};
use crate::model::{
    Device, Layer, Memory, Nanos, Rate, Row, StackId, Touch, seconds, units::duration,
};

const FLOORS_SHOWN: usize = 64;

impl View<'_> {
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
            ..empty_row(layer.memory(), device_of(layer), measured_in(layer))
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
        let lines = &self.job.lines;
        let salt = row
            .measured
            .bytes()
            .fold(row.device.map_or(0, |device| u64::from(device) + 1), |salt, byte| {
                salt.wrapping_mul(31).wrapping_add(byte.into())
            });
        row.key = stack.map_or(0, |stack| lines.get(stack).line.0) ^ salt;
        row.stack = stack.map(|stack| Arc::clone(lines.stack(stack))).unwrap_or_default();
        row.blamed = stack.and_then(|stack| lines.get(stack).index);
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
            _ => format!("{} into the trace", duration(seconds(at))),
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

fn measured_in(layer: Layer) -> &'static str {
    match layer {
        Layer::Heap => measured::HEAP,
        Layer::Mapping => measured::MAPPINGS,
        Layer::Shared => measured::SHARED,
        Layer::Arena => measured::ARENAS,
        Layer::Objects => "Python objects",
        Layer::Chunk => measured::CHUNKS,
        Layer::Pages(Touch::Heap) => measured::HEAP_PAGES,
        Layer::Pages(Touch::Unshared) => "un-shared pages",
        Layer::Pages(_) => measured::PAGES,
        Layer::Driver(_) => "driver blocks",
        Layer::Tensor(_) => measured::TENSORS,
        Layer::Pinned => "pinned blocks",
        Layer::Process => measured::PROCESSES,
    }
}
