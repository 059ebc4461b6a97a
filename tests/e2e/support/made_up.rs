//! Recordings of jobs that would take a cluster, or a week, to run.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use memcreep::model::*;
use memcreep::recording::Writer;

use super::Recording;

const MIB: u64 = 1 << 20;
const TICKS_PER_EPOCH: u64 = 4;
/// What each rank holds before it leaks.
const BASE: u64 = 500 * MIB;
/// How many frames each busy site has of its own, under those that all share.
const OWN_FRAMES: u32 = 3;
const SHARED_FRAMES: u32 = 30;

/// One node: a launcher, PID 100, whose ranks have the PIDs after it and leak at `train.py:7 keep`.
#[derive(Clone)]
pub struct MadeUp {
    pub host: String,
    pub number: u32,
    /// What each rank leaks in an epoch, in MiB.
    pub leaks: Vec<u64>,
    /// The job's epochs that were traced. Epoch 0 began at the same time of day on every node.
    pub epochs: Range<u64>,
    pub epoch_seconds: u64,
    /// If not, a timer begins an epoch for every three of the job's.
    pub prints_epochs: bool,
    pub limit: u64,
    /// Whether the leaks are on a GPU for each rank, whose capacity is then `limit` too.
    pub on_gpu: bool,
    /// How many other stacks the first rank has, each of which changes in every epoch.
    pub busy_sites: u32,
}

impl MadeUp {
    pub fn node(number: u32, leaks: &[u64]) -> Self {
        Self {
            host: format!("node{number}"),
            number,
            leaks: leaks.to_vec(),
            epochs: 0..24,
            epoch_seconds: 10,
            prints_epochs: true,
            limit: 64 << 30,
            on_gpu: false,
            busy_sites: 0,
        }
    }

    pub fn record(&self, folder: &Path) -> Recording {
        record(&folder.join(format!("{}.mcr", self.host)), self.events())
    }

    pub fn events(&self) -> impl Iterator<Item = Event> {
        let length = self.epoch_seconds * SECOND;
        let begin = Event::Begin(TraceInfo {
            host: self.host.clone(),
            started_unix_seconds: 1_700_000_000 + self.epochs.start * self.epoch_seconds,
            sample_bytes: 1,
            timer_epoch: 3 * length,
            ..TraceInfo::default()
        });
        let start = Event::Epoch { at: 0, label: "start".into(), source: EpochSource::Start };
        let limit = Event::Limit(Limit { bytes: self.limit, source: LimitSource::Cgroup });
        let epochs = self.epochs.clone().zip(0..).flat_map(move |(number, passed)| {
            let (at, label) = (passed * length, |number| format!("epoch {number}"));
            let epoch = match self.prints_epochs {
                true => Some((label(number), EpochSource::Output)),
                false => (passed % 3 == 0).then(|| (label(passed / 3), EpochSource::Timer)),
            };
            let epoch = epoch.map(|(label, source)| Event::Epoch { at, label, source });
            let ticks = (1..=TICKS_PER_EPOCH).map(move |tick| {
                let at = at + tick * length / TICKS_PER_EPOCH - SECOND / 10;
                Event::Tick(self.tick(at, passed * TICKS_PER_EPOCH + tick))
            });
            epoch.into_iter().chain(ticks)
        });
        let end = Event::End { at: (self.epochs.end - self.epochs.start) * length };
        let names = self.processes().chain(self.stacks());
        [begin, start, limit].into_iter().chain(names).chain(epochs).chain([end])
    }

    fn processes(&self) -> impl Iterator<Item = Event> {
        let count = self.leaks.len() as u32;
        (0..=count).flat_map(move |index| {
            let (parent, rank, command) = match index {
                0 => (1, self.number, "torchrun train.py"),
                _ => (100, self.number * count + index - 1, "python train.py"),
            };
            let (id, pid, command) = (ProcessId(index), 100 + index, command.into());
            [
                Event::Process(ProcessInfo { id, at: 0, pid, parent, command, rank: Some(rank) }),
                Event::Window { at: 0, process: id, probes: Probes::Heap, open: true },
            ]
        })
    }

    /// Stack 0 is the leak's.
    fn stacks(&self) -> impl Iterator<Item = Event> {
        let frames = (0..=SHARED_FRAMES + self.busy_sites * OWN_FRAMES).map(|id| {
            let function = if id == 0 { "keep".into() } else { format!("function_{id}") };
            let (file, line, language) = (Some("train.py".into()), Some(7 + id), Language::Python);
            let frame =
                Frame { file, line, language, origin: Origin::User, ..Frame::marker(function) };
            Event::Frame { id: FrameId(id), frame }
        });
        frames.chain((0..=self.busy_sites).map(|site| {
            let last = SHARED_FRAMES + site * OWN_FRAMES;
            let own = if site == 0 { 0..=0 } else { last + 1 - OWN_FRAMES..=last };
            let frames = (1..=SHARED_FRAMES).chain(own).map(FrameId).collect();
            Event::Stack { id: StackId(site), frames }
        }))
    }

    fn tick(&self, at: Nanos, ticks: u64) -> Tick {
        let level = |process, layer, stack, bytes| Level {
            site: Site { process, layer, stack: StackId(stack) },
            bytes,
            blocks: 1 + (bytes >> 16),
            size_classes: 1,
        };
        let mut tick = Tick { at, ..Tick::default() };
        for (process, leak) in (1..).map(ProcessId).zip(&self.leaks) {
            let leaked = leak * MIB * ticks / TICKS_PER_EPOCH;
            let (index, held) = (process.0 - 1, Some(BASE + leaked));
            let (layer, anonymous) = match self.on_gpu {
                true => (Layer::Driver(Some(index as u8)), BASE),
                false => (Layer::Heap, BASE + leaked),
            };
            let writable = BASE + anonymous;
            tick.levels.push(level(process, layer, 0, leaked));
            tick.gpus.extend(self.on_gpu.then(|| GpuReading {
                index,
                uuid: format!("GPU-{}-{index}", self.number),
                name: "Test GPU".into(),
                capacity: Some(self.limit),
                used: held,
                processes: vec![(process, held)],
            }));
            tick.usage.push(Usage {
                process,
                anonymous,
                inherited: 0,
                shared: 0,
                files: 0,
                writable,
                cost: 0,
            });
        }
        let busy = (1..=self.busy_sites).filter(|_| ticks % TICKS_PER_EPOCH == 1);
        tick.levels.extend(busy.map(|site| {
            let noise = crc32fast::hash(&(ticks * u64::from(site)).to_le_bytes()) % 4096;
            level(ProcessId(1), Layer::Heap, site, 32 * MIB / u64::from(site) + u64::from(noise))
        }));
        tick
    }
}

pub fn record(path: &Path, events: impl IntoIterator<Item = Event>) -> Recording {
    let mut writer = Writer::new(File::create(path).unwrap()).unwrap();
    events.into_iter().for_each(|event| writer.push(&event).unwrap());
    writer.flush().unwrap();
    Recording { path: path.to_owned() }
}
