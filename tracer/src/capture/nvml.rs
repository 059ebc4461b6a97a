//! NVML's figures for the GPUs that the job is on.

use nvml_wrapper::{Nvml, enums::device::UsedGpuMemory, error::NvmlError};

use super::gauges::Watched;
use crate::{model::GpuReading, target::process};

/// A process as NVML lists it: an ID, and its bytes if they are known.
type User = (u32, Option<u64>);

/// The number of GPUs and the driver's version, or why there are none.
pub fn describe() -> Result<(u32, String), NvmlError> {
    let nvml = Nvml::init()?;
    Ok((nvml.device_count()?, nvml.sys_driver_version().unwrap_or_default()))
}

pub fn read(nvml: &Nvml, job: &[Watched]) -> Vec<GpuReading> {
    let devices = (0..nvml.device_count().unwrap_or(0)).filter_map(|index| device(nvml, index));
    let (mut readings, users): (Vec<_>, Vec<_>) = devices.unzip();
    let listed: Vec<_> = users.iter().flatten().map(|(id, _)| *id).collect();
    for watched in job {
        let Some(id) = identify(watched, job, &listed) else { continue };
        for (reading, users) in readings.iter_mut().zip(&users) {
            let user = users.iter().find(|(user, _)| *user == id);
            reading.processes.extend(user.map(|(_, bytes)| (watched.id, *bytes)));
        }
    }
    readings
}

fn device(nvml: &Nvml, index: u32) -> Option<(GpuReading, Vec<User>)> {
    let device = nvml.device_by_index(index).ok()?;
    let users = device.running_compute_processes().unwrap_or_default();
    let users = users.into_iter().map(|user| match user.used_gpu_memory {
        // Some drivers give 0 to a container when they cannot tell.
        UsedGpuMemory::Used(0) | UsedGpuMemory::Unavailable => (user.pid, None),
        UsedGpuMemory::Used(bytes) => (user.pid, Some(bytes)),
    });
    let memory = device.memory_info().ok();
    let reading = GpuReading {
        index,
        uuid: device.uuid().unwrap_or_default(),
        name: device.name().unwrap_or_default(),
        capacity: memory.as_ref().map(|memory| memory.used.saturating_add(memory.free)),
        used: memory.map(|memory| memory.used),
        processes: Vec::new(),
    };
    Some((reading, users.collect()))
}

/// The ID under which NVML lists a process.
///
/// Drivers differ in which namespace's PID they give, and some give a thread's. Any of those can
/// also be a stranger's, so they are tried only for a process that has CUDA loaded and no match.
/// From inside a container, only the probes can tell the IDs that the host uses.
fn identify(watched: &Watched, job: &[Watched], listed: &[u32]) -> Option<u32> {
    if listed.is_empty() {
        return None;
    }
    let is_listed = |id: &u32| listed.contains(id);
    let is_free = |id: &u32| job.iter().all(|other| other.pid != *id);
    let alias = || {
        let ids = watched.cuda_threads.iter().copied();
        let ids = ids.chain(process::namespace_pids(watched.thread));
        ids.chain(process::threads(watched.pid)).filter(is_free).find(is_listed)
    };
    Some(watched.pid).filter(is_listed).or_else(|| watched.uses_cuda.then(alias)?)
}
