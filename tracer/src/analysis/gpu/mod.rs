//! GPU memory: NVML's readings, out-of-memory errors, and verdicts on tensors and pools.

mod devices;
mod failures;
mod pools;

pub use self::{devices::Devices, failures::Failures, pools::too_early};
use super::{blocks, finding::Finding, view::View};
use crate::model::{Layer, Probes};

pub fn findings(view: &View<'_>) -> Vec<Finding> {
    let among = |is_wanted: fn(Layer) -> bool| {
        view.bundle(view.members(is_wanted)).live(view.settled).0 as f64
    };
    let on_devices = among(|layer| matches!(layer, Layer::Driver(_)));
    let mut findings = blocks::findings(view, view.unbroken(Probes::Tensors), on_devices);
    findings.retain_mut(|finding| pools::confirm(view, finding));
    findings.extend(pools::gapped(view));
    findings.extend(pools::findings(view, &findings));
    let mut driver = view.members(|layer| matches!(layer, Layer::Driver(_)));
    driver.retain(|member| !pools::is_a_pools(view, member));
    let mut driver = blocks::findings(view, driver, on_devices);
    driver.retain_mut(|finding| view.job.devices.confirm(view, finding));
    findings.extend(driver);
    findings.extend(blocks::findings(
        view,
        view.members(|layer| layer == Layer::Pinned),
        view.host_bytes(),
    ));
    findings.extend(view.job.devices.unexplained(view, &findings));
    findings
}
