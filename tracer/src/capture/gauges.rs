//! The readings that are too slow for the thread that drains the ring: shared pages and NVML.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    thread,
    time::Duration,
};

use nvml_wrapper::Nvml;
use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};

use super::nvml;
use crate::{
    model::{GpuReading, ProcessId},
    target::usage::{self, Overcount},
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
    pub overcounts: Option<FxHashMap<ProcessId, Overcount>>,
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
            repeat(&for_pages, overcounts, |board, reading| board.overcounts = Some(reading));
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

/// How much to take off each process so that the job's pages are counted once.
///
/// The sum is what proportional set sizes give. But the anonymous part is all taken off the
/// forked children, so that a parent's figure does not jump as they come and go.
pub fn overcounts(job: &[Watched]) -> FxHashMap<ProcessId, Overcount> {
    if job.len() < 2 {
        return job.iter().map(|watched| (watched.id, Overcount::default())).collect();
    }
    let read = |watched: &Watched| Some((watched.clone(), usage::overcount(watched.thread)?));
    let readings: Vec<_> = job.iter().filter_map(read).collect();
    let is_child = |watched: &Watched| watched.is_fork && job[0].id != watched.id;
    let sum = |children: bool| -> u64 {
        let chosen = readings.iter().filter(|(watched, _)| is_child(watched) == children);
        chosen.map(|(_, overcount)| overcount.anonymous).sum()
    };
    let (of_children, of_parents) = (sum(true), sum(false));
    let moved = readings.iter().map(|(watched, overcount)| {
        let anonymous = match is_child(watched) {
            _ if of_children == 0 => overcount.anonymous,
            true => {
                let scale = (of_children + of_parents) as f64 / of_children as f64;
                (overcount.anonymous as f64 * scale) as u64
            }
            false => 0,
        };
        (watched.id, Overcount { anonymous, ..*overcount })
    });
    moved.collect()
}
