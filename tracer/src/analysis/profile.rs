//! Live memory by stack at one moment.

use std::sync::Arc;

use super::{job::Job, seat::Seat};
use crate::model::{
    Layer, Memory, Nanos, Probes, Profile, Sample, Status, Touch, seconds, units::duration,
};

/// When to take a profile.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Moment {
    /// The last moment before the job began to shut down.
    Settled,
    /// The end of the epoch at this index.
    Epoch(usize),
    Peak,
    At(Nanos),
}

/// The time of a moment, and the title of its profile.
pub fn locate(job: &Job, memory: Memory, moment: Moment) -> (Nanos, String) {
    let (timeline, settled) = (&job.timeline, job.settled_at());
    let (at, when) = match moment {
        Moment::Epoch(index) if index < timeline.epochs.len() => {
            let next = timeline.epochs.get(index + 1);
            let end = next.map_or(settled.max(timeline.epochs[index].at), |next| next.at);
            (end, timeline.epochs[index].label())
        }
        Moment::Peak => (timeline.peak_at(memory), "at the peak".to_owned()),
        Moment::At(at) => (at, format!("after {}", duration(seconds(at)))),
        _ if job.status() == Status::Open => (settled, "latest".to_owned()),
        _ => (settled, "at the end".to_owned()),
    };
    let command = job.processes.root().map_or("job", |root| &root.info.command);
    (at, format!("{command}, {when}"))
}

pub fn profile(job: &Job, memory: Memory, moment: Moment) -> Profile {
    let (at, title) = locate(job, memory, moment);
    let mut samples = Vec::new();
    for seat in &job.seats {
        let is_shown = shown_layers(seat, at);
        let tracks = seat
            .tracks
            .iter()
            .filter(|((layer, _), _)| layer.memory() == memory && is_shown(*layer));
        let mut live: Vec<_> = tracks.map(|(key, track)| (*key, track.series.at(at))).collect();
        live.retain(|(_, point)| point.bytes > 0);
        live.sort_by_key(|(key, _)| *key);
        samples.extend(live.into_iter().map(|((layer, stack), point)| Sample {
            stack: Arc::clone(match layer {
                Layer::Pages(_) => job.lines.as_writer(stack),
                _ => job.lines.stack(stack),
            }),
            bytes: point.bytes as u64,
            blocks: point.blocks as u64,
        }));
    }
    Profile { title, memory, samples }
}

/// The layers that together hold each of a seat's bytes once.
///
/// A window that has only just opened knows little of what is live. The allocator's pages, by the
/// stack that first wrote to them, then stand in for its blocks.
pub fn shown_layers(seat: &Seat, at: Nanos) -> impl Fn(Layer) -> bool {
    let sees_heap = seat.unbroken(Probes::Heap, at).is_some();
    let holds = |layer: &Layer, stack| {
        seat.tracks.get(&(*layer, stack)).is_some_and(|t| t.series.at(at).bytes > 0)
    };
    let tensors = seat
        .tracks
        .keys()
        .filter(|(layer, stack)| matches!(layer, Layer::Tensor(_)) && holds(layer, *stack));
    let mut devices: Vec<_> = tensors.map(|(layer, _)| *layer).collect();
    devices.sort_unstable();
    devices.dedup();
    move |layer| match layer {
        Layer::Heap => sees_heap,
        Layer::Chunk | Layer::Pages(Touch::Heap) => !sees_heap,
        Layer::Driver(None) => devices.is_empty(),
        Layer::Driver(device) => {
            !devices.iter().any(|on| [Layer::Tensor(device), Layer::Tensor(None)].contains(on))
        }
        Layer::Tensor(_) | Layer::Pinned => true,
        _ => layer.adds_up(),
    }
}
