//! NVML's figures for the GPUs that the job is on.

use nvml_wrapper::{Nvml, enums::device::UsedGpuMemory, error::NvmlError};

use super::gauges::Watched;
use crate::{model::GpuReading, target::process};

/// The number of GPUs and the driver's version, or why there are none.
pub fn describe() -> Result<(u32, String), NvmlError> {
    let nvml = Nvml::init()?;
    Ok((nvml.device_count()?, nvml.sys_driver_version().unwrap_or_default()))
}

pub fn read(nvml: &Nvml, job: &[Watched]) -> Vec<GpuReading> {
    let read = |index| {
        let device = nvml.device_by_index(index).ok()?;
        let users = device.running_compute_processes().unwrap_or_default();
        let bytes_of = |id: u32| {
            Some(match users.iter().find(|user| user.pid == id)?.used_gpu_memory {
                // Some drivers give 0 to a container when they cannot tell.
                UsedGpuMemory::Used(bytes) => Some(bytes).filter(|bytes| *bytes > 0),
                UsedGpuMemory::Unavailable => None,
            })
        };
        // Drivers differ in which namespace's PID they give, and some give a thread's. Those can
        // be a stranger's, so they are tried only for a process that uses CUDA and has no match.
        let by_alias = |watched: &Watched| {
            let aliases = process::namespace_pids(watched.thread).into_iter();
            let mut aliases = aliases.chain(process::threads(watched.pid));
            aliases.find_map(|id| bytes_of(id).filter(|_| job.iter().all(|other| other.pid != id)))
        };
        let processes = job.iter().filter_map(|watched| {
            let alias = || (watched.uses_cuda && !users.is_empty()).then(|| by_alias(watched))?;
            Some((watched.id, bytes_of(watched.pid).or_else(alias)?))
        });
        let memory = device.memory_info().ok();
        Some(GpuReading {
            index,
            uuid: device.uuid().unwrap_or_default(),
            name: device.name().unwrap_or_default(),
            capacity: memory.as_ref().map(|memory| memory.used.saturating_add(memory.free)),
            used: memory.map(|memory| memory.used),
            processes: processes.collect(),
        })
    };
    (0..nvml.device_count().unwrap_or(0)).filter_map(read).collect()
}
