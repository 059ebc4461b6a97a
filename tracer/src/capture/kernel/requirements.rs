//! What the probes need of this machine, checked first so that a refusal can name its fix.

use std::{fs, path::Path};

use rustix::thread::{CapabilitySet, capabilities};

use super::btf;

const LOCKDOWN: &str = "/sys/kernel/security/lockdown";
const OLDEST: Version = (5, 15, 0);

pub type Version = (u32, u32, u32);

#[derive(Debug, Eq, PartialEq, thiserror::Error)]
pub enum Unmet {
    #[error(
        "tracing needs {0}, which this process lacks; run memcreep with sudo, or in a container add --privileged"
    )]
    Capability(&'static str),
    #[error(
        "this kernel has no BTF ({}); boot one built with CONFIG_DEBUG_INFO_BTF=y, as the distributions' are",
        btf::PATH
    )]
    Btf,
    #[error(
        "the kernel is in lockdown (confidentiality), which forbids probes to read it; boot with lockdown=integrity"
    )]
    Lockdown,
    #[error("Linux {0}.{1} is too old; memcreep needs 5.15 or later")]
    Kernel(u32, u32),
    #[error(
        "/proc belongs to another PID namespace; mount a new one, as `unshare --mount-proc` does"
    )]
    Proc,
}

pub fn kernel_version() -> Version {
    parse_version(&rustix::system::uname().release().to_string_lossy())
}

fn parse_version(release: &str) -> Version {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse().unwrap_or(0));
    let mut next = || numbers.next().unwrap_or(0);
    (next(), next(), next())
}

/// Whether a return probe makes a system call that a seccomp filter can kill the process for.
pub fn return_probes_trip_seccomp(version: Version) -> bool {
    matches!(version, (6, 11, _) | (6, 12, ..14) | (6, 13, ..3))
}

/// Everything that stands in the way, what sudo cannot mend first.
pub fn unmet() -> Vec<Unmet> {
    let version = kernel_version();
    // Red Hat's 5.14 has the features of much later kernels.
    let is_old = version < OLDEST && (version.0, version.1) != (5, 14);
    let lockdown = fs::read_to_string(LOCKDOWN).unwrap_or_default();
    let ourselves = fs::read_link("/proc/self").ok();
    let faults = [
        is_old.then_some(Unmet::Kernel(version.0, version.1)),
        (!Path::new(btf::PATH).exists()).then_some(Unmet::Btf),
        lockdown.contains("[confidentiality]").then_some(Unmet::Lockdown),
        (ourselves != Some(std::process::id().to_string().into())).then_some(Unmet::Proc),
        capabilities(None).ok().and_then(|sets| missing(sets.effective)).map(Unmet::Capability),
    ];
    faults.into_iter().flatten().collect()
}

fn missing(held: CapabilitySet) -> Option<&'static str> {
    let is_admin = held.contains(CapabilitySet::SYS_ADMIN);
    let bpf = is_admin || held.contains(CapabilitySet::BPF);
    let perfmon = is_admin || held.contains(CapabilitySet::PERFMON);
    match (bpf, perfmon, held.contains(CapabilitySet::SYS_PTRACE)) {
        (false, false, false) => Some("CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE"),
        (false, false, true) => Some("CAP_BPF and CAP_PERFMON"),
        (false, true, _) => Some("CAP_BPF"),
        (true, false, _) => Some("CAP_PERFMON"),
        (true, true, false) => Some("CAP_SYS_PTRACE"),
        (true, true, true) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kernels_without_the_seccomp_fix_avoid_return_probes() {
        let trips = |release| return_probes_trip_seccomp(parse_version(release));
        assert!(["6.11.0-19-generic", "6.12.13", "6.13.2-arch1"].into_iter().all(trips));
        assert!(!["6.8.0-52", "6.12.14+deb13", "6.13.3", "7.3.0"].into_iter().any(trips));
    }
}
