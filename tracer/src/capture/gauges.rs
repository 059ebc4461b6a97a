//! The readings that are too slow for the thread that drains the ring: shared pages and NVML.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    thread,
    time::Duration,
};

use nvml_wrapper::Nvml;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::time::{ClockId, clock_gettime};

use super::nvml;
use crate::{
    model::{GpuReading, ProcessId},
    target::{
        process,
        usage::{self, Overcount, Sharing},
    },
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// A reading is followed by a pause this many times as long as it took.
const REST: u32 = 30;

#[derive(Clone)]
pub struct Watched {
    pub id: ProcessId,
    pub pid: u32,
    pub thread: u32,
    pub uses_cuda: bool,
    /// By their IDs in the initial PID namespace.
    pub cuda_threads: Vec<u32>,
    /// It has not called exec since it was forked from another process of the job.
    pub is_fork: bool,
}

/// What passes between the threads.
#[derive(Default)]
pub struct Board {
    /// Oldest first.
    pub job: Vec<Watched>,
    pub discounts: Option<FxHashMap<ProcessId, Discount>>,
    pub gpus: Option<Vec<GpuReading>>,
}

pub struct Gauges(Arc<Mutex<Board>>);

fn lock(board: &Mutex<Board>) -> MutexGuard<'_, Board> {
    board.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gauges {
    /// The threads end when this is dropped.
    pub fn start() -> std::io::Result<Self> {
        let board = Arc::new(Mutex::new(Board::default()));
        let (for_pages, for_gpus) = (Arc::downgrade(&board), Arc::downgrade(&board));
        thread::Builder::new().name("sharing".into()).spawn(move || {
            repeat(&for_pages, discounts, |board, reading| board.discounts = Some(reading));
        })?;
        thread::Builder::new().name("nvml".into()).spawn(move || {
            if let Ok(library) = Nvml::init() {
                let read = |job: &[Watched]| nvml::read(&library, job);
                repeat(&for_gpus, read, |board, reading| board.gpus = Some(reading));
            }
        })?;
        Ok(Self(board))
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        lock(&self.0)
    }
}

/// Unlike the wall clock, it does not make readings rare on a machine whose cores are all busy.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn repeat<T>(board: &Weak<Mutex<Board>>, read: impl Fn(&[Watched]) -> T, post: fn(&mut Board, T)) {
    while let Some(board) = board.upgrade() {
        let (job, began) = (lock(&board).job.clone(), cpu_time());
        let reading = read(&job);
        post(&mut lock(&board), reading);
        drop(board);
        thread::sleep((cpu_time().saturating_sub(began) * REST).max(SHORTEST_PAUSE));
    }
}

/// What to leave out of a process's figures, so that the job's pages are counted once.
#[derive(Clone, Copy, Default)]
pub struct Discount {
    pub overcount: Overcount,
    /// A worker's shared memory beyond this is taken to be others', until it is measured again.
    pub measured_shared: Option<u64>,
}

impl Discount {
    /// For a worker that began with `inherited` bytes and has not been measured.
    pub fn new_worker(inherited: u64) -> Self {
        Self { overcount: Overcount { anonymous: inherited, shared: 0 }, measured_shared: Some(0) }
    }
}

/// The sum that is left is what proportional set sizes give. But a reading is used for seconds, in
/// which workers come and go. So it is taken off the workers, and the others' figures stay true.
pub fn discounts(job: &[Watched]) -> FxHashMap<ProcessId, Discount> {
    if job.len() < 2 {
        return job.iter().map(|watched| (watched.id, Discount::default())).collect();
    }
    let readings =
        Vec::from_iter(job.iter().filter_map(|it| Some((it, usage::sharing(it.thread)?))));
    let parents: FxHashSet<_> = job.iter().filter_map(|it| process::parent(it.pid)).collect();
    let (mut found, mut anonymous, mut shared) = (Vec::new(), Vec::new(), Vec::new());
    let mut objects = SharedObjects::default();
    for (watched, Sharing { proportional, most }) in readings {
        let Some(resident) = usage::resident(watched.thread) else { continue };
        let is_parent = parents.contains(&watched.pid);
        let inherits = watched.is_fork && watched.id != job[0].id;
        let inherited = if inherits { most.anonymous } else { 0 };
        anonymous.push(Part { is_parent, overcount: proportional.anonymous, most: inherited });
        let (mapped, held) = objects.add(watched.thread, resident.shared);
        let most = most.shared.min(mapped);
        shared.push(Part { is_parent, overcount: proportional.shared, most });
        found.push((watched.id, held, (!is_parent).then_some(resident.shared)));
    }
    let taken = spread(&anonymous).into_iter().zip(spread(&shared));
    let discount = |((id, held, measured_shared), (anonymous, shared)): (_, (_, u64))| {
        let overcount = Overcount { anonymous, shared: shared.max(held) };
        (id, Discount { overcount, measured_shared })
    };
    found.into_iter().zip(taken).map(discount).collect()
}

/// Pieces of shared memory by device and inode, each with the most that its fullest holder can lack.
/// Pages are mapped one by one while they are being counted, so their shares alone are unsteady.
#[derive(Default)]
struct SharedObjects(FxHashMap<(String, u64), u64>);

impl SharedObjects {
    /// The most and the least of a process's `resident` shared memory that those before it hold.
    fn add(&mut self, thread: u32, resident: u64) -> (u64, u64) {
        let mappings = (resident > 0).then(|| process::mappings(thread).ok()).flatten();
        let mut own = FxHashMap::<_, u64>::default();
        for mapping in mappings.into_iter().flatten().filter(usage::is_shared_memory) {
            let size = mapping.range.end - mapping.range.start;
            *own.entry((mapping.device, mapping.inode)).or_default() += size;
        }
        let lacks = own.values().sum::<u64>().saturating_sub(resident);
        let (mut most, mut least) = (0, 0);
        for (object, size) in own {
            if let Some(others_lack) = self.0.get(&object) {
                most += size;
                least += size.saturating_sub(*others_lack);
            }
            self.0.entry(object).and_modify(|least| *least = lacks.min(*least)).or_insert(lacks);
        }
        (most, least.saturating_sub(lacks))
    }
}

/// One kind of memory in one process.
struct Part {
    is_parent: bool,
    overcount: u64,
    most: u64,
}

/// Takes the overcounts' sum off the childless as far as it goes, and the rest off the parents.
fn spread(parts: &[Part]) -> Vec<u64> {
    let mut left: u64 = parts.iter().map(|part| part.overcount).sum();
    let scales = [false, true].map(|parents| {
        let most: u64 = parts.iter().filter(|it| it.is_parent == parents).map(|it| it.most).sum();
        let taken = left.min(most);
        left -= taken;
        taken as f64 / most.max(1) as f64
    });
    let scaled = |part: &Part| part.most as f64 * scales[usize::from(part.is_parent)];
    parts.iter().map(|part| scaled(part).round() as u64).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(parts: &[(bool, u64, u64)]) -> Vec<u64> {
        let part = |&(is_parent, overcount, most)| Part { is_parent, overcount, most };
        spread(&Vec::from_iter(parts.iter().map(part)))
    }

    #[test]
    fn a_parent_s_figure_does_not_depend_on_its_workers() {
        assert_eq!(taken(&[(true, 200, 0), (false, 200, 300), (false, 200, 300)]), [0, 300, 300]);
        // They exited after it was read, one or both.
        assert_eq!(taken(&[(true, 200, 0), (false, 150, 300)]), [0, 300]);
        assert_eq!(taken(&[(false, 200, 0)]), [0]);
    }

    #[test]
    fn a_fork_with_a_worker_of_its_own_keeps_what_it_added() {
        // All three map 300 bytes, and the last two another 100.
        assert_eq!(taken(&[(true, 200, 0), (true, 250, 400), (false, 250, 400)]), [0, 300, 400]);
    }
}
