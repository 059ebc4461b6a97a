//! Three ways to measure one workload under one tracer.
//!
//! On a shared machine two runs of one job differ by far more than 3%, so a small slowdown is
//! measured against something that has the same luck.

use std::{
    fs,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

use super::{
    Tracer, Workload,
    jobs::{Job, Jobs},
    table::median,
    traced::{Cost, Traced},
};

/// From the moment that a tracer is in place to the start of the measurement.
const WARM_UP: Duration = Duration::from_secs(1);
/// How long twins keep their processors, and how long a turn is.
const TURN: Duration = Duration::from_millis(200);

pub struct Trial {
    /// Steps a second.
    pub speed: f64,
    /// `None` if it is to be compared with the untraced run of its round.
    pub slowdown: Option<f64>,
    pub memcreep: Option<Cost>,
}

pub struct Bench {
    pub memcreep: PathBuf,
    pub jobs: Jobs,
    pub length: Duration,
}

impl Bench {
    pub fn measure(&self, workload: Workload, tracer: Tracer) -> Result<Trial> {
        match tracer {
            Tracer::Twin | Tracer::Auto | Tracer::Off => self.beside_a_twin(workload, tracer),
            Tracer::Outside => self.in_turns(workload),
            _ => self.alone(workload, tracer),
        }
    }

    /// With the machine to itself, since some tracers keep a second processor busy.
    fn alone(&self, workload: Workload, tracer: Tracer) -> Result<Trial> {
        let scratch = tempfile::tempdir()?;
        let mut job = self.jobs.start_under(workload, tracer, scratch.path())?;
        let _bcc = (tracer == Tracer::Bcc).then(|| self.jobs.bcc(job.pid())).transpose()?;
        let attach = || Traced::attach(&self.memcreep, job.pid(), "always");
        let traced = (tracer == Tracer::Always).then(attach).transpose()?;
        thread::sleep(WARM_UP);
        let (speed, memcreep) = under(traced, || speed_over(&mut job, self.length))?;
        Ok(Trial { speed, slowdown: None, memcreep })
    }

    /// Two copies run side by side, and one is traced. What one gains on the other before that,
    /// from where its memory happens to lie, is taken out.
    fn beside_a_twin(&self, workload: Workload, tracer: Tracer) -> Result<Trial> {
        let mut twins = [self.jobs.start(workload)?, self.jobs.start(workload)?];
        let before = race(&mut twins, self.length)?;
        let attach = |heap| Traced::attach(&self.memcreep, twins[0].pid(), heap);
        let (traced, length) = match tracer {
            Tracer::Off => (Some(attach("off")?), self.length),
            Tracer::Auto => {
                let mut traced = attach("auto")?;
                traced.wait_out_the_credit()?;
                // A job that grows gets a window about twice a minute.
                let is_leaking = workload == Workload::MlpLeak;
                if is_leaking {
                    traced.wait_for_the_leak()?;
                }
                (Some(traced), self.length * if is_leaking { 12 } else { 3 })
            }
            _ => (None, self.length),
        };
        thread::sleep(WARM_UP);
        let ([speed, twin], memcreep) = under(traced, || race(&mut twins, length))?;
        Ok(Trial { speed, slowdown: Some(twin / speed * before[0] / before[1]), memcreep })
    }

    /// Tracepoints run in every process, so a twin would pay for them too. memcreep comes and goes
    /// instead, and each stay is compared with the moments before and after it.
    fn in_turns(&self, workload: Workload) -> Result<Trial> {
        let (mut job, other) = (self.jobs.start(workload)?, self.jobs.idler()?);
        let (mut speeds, mut slowdowns) = (Vec::new(), Vec::new());
        let mut before = speed_over(&mut job, TURN)?;
        for _ in 0..self.length.div_duration_f64(2 * TURN) as u32 {
            let traced = Traced::attach(&self.memcreep, other.pid(), "always")?;
            let (speed, _) = traced.during(|| speed_over(&mut job, TURN))?;
            let after = speed_over(&mut job, TURN)?;
            speeds.push(speed);
            slowdowns.push(std::mem::replace(&mut before, after).midpoint(after) / speed);
        }
        let speed = median(&speeds).unwrap_or_default();
        Ok(Trial { speed, slowdown: median(&slowdowns), memcreep: None })
    }
}

fn under<T>(
    traced: Option<Traced>,
    measure: impl FnOnce() -> Result<T>,
) -> Result<(T, Option<Cost>)> {
    match traced {
        Some(traced) => traced.during(measure).map(|(measured, cost)| (measured, Some(cost))),
        None => Ok((measure()?, None)),
    }
}

fn speed_over(job: &mut Job, length: Duration) -> Result<f64> {
    job.lap()?;
    thread::sleep(length);
    job.lap()
}

/// The speeds of two jobs that each have half of the processors, and keep changing places.
fn race(twins: &mut [Job; 2], length: Duration) -> Result<[f64; 2]> {
    let all = sched_getaffinity(None)?;
    let processors = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|cpu| all.is_set(*cpu)));
    ensure!(processors.len() >= 2, "the benchmark needs two processors");
    let mut halves = [CpuSet::new(); 2];
    for pair in processors.chunks_exact(2) {
        halves.iter_mut().zip(pair).for_each(|(half, cpu)| half.set(*cpu));
    }
    let lap = |twins: &mut [Job; 2]| {
        twins.iter_mut().try_for_each(Job::ask)?;
        anyhow::Ok([twins[0].answer()?, twins[1].answer()?])
    };
    lap(twins)?;
    let start = Instant::now();
    while start.elapsed() < length {
        twins.iter().zip(&halves).try_for_each(|(twin, half)| confine(twin, half))?;
        thread::sleep(TURN);
        halves.reverse();
    }
    let speeds = lap(twins)?;
    twins.iter().try_for_each(|twin| confine(twin, &all))?;
    Ok(speeds)
}

fn confine(job: &Job, processors: &CpuSet) -> Result<()> {
    for thread in fs::read_dir(format!("/proc/{}/task", job.pid()))? {
        let thread = thread?.file_name().to_string_lossy().parse()?;
        sched_setaffinity(Pid::from_raw(thread), processors)?;
    }
    Ok(())
}
