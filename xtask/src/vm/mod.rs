//! Runs end-to-end tests on other kernels. The guest has no network, and sees this machine's files
//! read-only, so the tests find their compiler, jobs and tools where they always do.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    background::Background,
    shell::{command, output, root, run},
    test, tools,
};

/// What the guest runs unless told otherwise. Emulation is slow, so each stands for a kind of probe.
const CORE_TESTS: &[&str] = &[
    "gpu::totals::the_drivers_calls_are_exact",
    "native::safety::quitting_or_killing_memcreep_leaves_no_probe",
    "native::safety::a_forked_child_is_counted_and_then_left_clean",
    "native::totals::every_entry_point_is_exact",
    "native::totals::mappings_are_ranges_and_mallocs_own_count_once",
    "native::totals::threads_that_share_one_cpu_are_exact",
    "oom::the_recording_names_the_leak_and_the_kill",
    "python::the_source_line_is_stored_unless_its_file_has_been_edited_since",
];

/// What it takes to mount 9p, in the order of loading. A kernel may have some built in.
const MODULES: &str = "virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci \
                       netfs fscache 9pnet 9pnet_virtio 9p";

const RESULT: &str = "the tests ended with status ";

struct Kernel {
    version: &'static str,
    package: &'static str,
    preempt: &'static str,
}

const KERNELS: [Kernel; 2] = [
    Kernel { version: "6.1", package: "linux-image-amd64", preempt: "voluntary" },
    Kernel { version: "6.12", package: "linux-image-6.12-amd64", preempt: "full" },
];

#[derive(clap::Args)]
pub struct Options {
    /// Only this kernel
    #[arg(long, value_parser = KERNELS.map(|kernel| kernel.version))]
    kernel: Option<String>,
    /// Use KVM instead of emulation. Inside some virtual machines it opens, and then hangs
    #[arg(long)]
    kvm: bool,
    /// Run the tests whose names contain these, instead of the core tests
    tests: Vec<String>,
}

pub fn test(options: &Options) -> Result<()> {
    tools::apt(&["busybox-static", "qemu-system-x86", "xz-utils"])?;
    test::fetch()?;
    let binary = build_tests()?;
    let tests = test_arguments(&binary, &options.tests)?;
    let is_wanted = |kernel: &&Kernel| options.kernel.as_ref().is_none_or(|v| v == kernel.version);
    let mut failed = Vec::new();
    for kernel in KERNELS.iter().filter(is_wanted) {
        let start = Instant::now();
        if !boot(kernel, &job_script(kernel, &binary, &tests)?, options.kvm)? {
            failed.push(kernel.version);
        }
        println!("Linux {} took {} s", kernel.version, start.elapsed().as_secs());
    }
    ensure!(failed.is_empty(), "tests failed on Linux {}", failed.join(" and "));
    Ok(())
}

/// The path of the end-to-end tests' binary.
fn build_tests() -> Result<PathBuf> {
    let mut cargo = test::cargo_test()?;
    cargo.args(["--workspace", "--test", "e2e", "--no-run"]).stderr(Stdio::inherit());
    let messages = output(cargo.arg("--message-format=json-render-diagnostics"))?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let built = messages.rfind(|message| message["target"]["name"] == "e2e");
    built
        .and_then(|built| built["executable"].as_str().map(PathBuf::from))
        .context("no test binary")
}

/// A name that matches nothing would pass unnoticed, so it is an error.
fn test_arguments<'a>(binary: &Path, names: &'a [String]) -> Result<Vec<&'a str>> {
    let (exact, names) = match names {
        [] => (Some("--exact"), CORE_TESTS.to_vec()),
        _ => (None, names.iter().map(String::as_str).collect()),
    };
    for name in &names {
        let listed = output(command(binary).args(["--list", "--format=terse", name]).args(exact))?;
        ensure!(!listed.is_empty(), "no test is named like {name}");
    }
    Ok(exact.into_iter().chain(names).collect())
}

fn job_script(kernel: &Kernel, binary: &Path, tests: &[&str]) -> Result<String> {
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let path = |path: &Path| quote(&path.to_string_lossy());
    let passed_on = ["CI", "HOME", "PYENV_ROOT"].into_iter();
    let passed_on = passed_on.filter_map(|name| Some(format!("{name}={}", env::var(name).ok()?)));
    let passed_on = Vec::from_iter(passed_on.map(|pair| quote(&pair))).join(" ");
    let tests = Vec::from_iter(tests.iter().map(|name| quote(name))).join(" ");
    let (tools, package, binary) =
        (path(&tools::folder()?), path(&root().join("tracer")), path(binary));
    let Kernel { version, preempt, .. } = kernel;
    Ok(format!(
        "export PATH=/usr/bin:/usr/sbin TMPDIR=/run/tmp MEMCREEP_TEST_VM=1 {passed_on}
         export MEMCREEP_TEST_TOOLS={tools} CARGO_MANIFEST_DIR={package}
         uname -r | grep '^{version}\\.' && dmesg | grep 'Dynamic Preempt: {preempt}' &&
             cd {package} && {binary} --include-ignored --color=never {tests}
         echo \"{RESULT}$?\"
         /run/busybox poweroff -f"
    ))
}

/// Whether the script reported success.
fn boot(kernel: &Kernel, script: &str, kvm: bool) -> Result<bool> {
    let files = tools::kernel_files(kernel.package)?;
    let scratch = tempfile::tempdir()?;
    let initramfs = initramfs(&files, script, scratch.path())?;
    let mut qemu = command("qemu-system-x86_64");
    // A newer processor, the kernel's mitigations and its wiping of memory all slow emulation down.
    // With a thread for each processor, QEMU can run a breakpoint that the kernel has already
    // patched out of itself, as it does when a tracepoint is switched on, and the guest panics.
    let [accelerator, processor] =
        if kvm { ["kvm", "host"] } else { ["tcg,thread=single", "Nehalem"] };
    let options = "console=ttyS0 loglevel=3 panic=-1 oops=panic mitigations=off init_on_alloc=0";
    let share = "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap";
    qemu.args([
        "-accel",
        accelerator,
        "-cpu",
        processor,
        "-smp",
        "2",
        "-m",
        "3G",
        "-virtfs",
        share,
    ])
    .args(["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"])
    .arg("-kernel")
    .arg(tools::entry(&files.join("boot"), "vmlinuz-")?)
    .arg("-initrd")
    .arg(initramfs)
    .arg("-append")
    .arg(format!("{options} preempt={}", kernel.preempt));
    Background::spawn(&mut qemu)?.expect(|line| {
        println!("{line}");
        line.strip_prefix(RESULT).map(|status| status == "0")
    })
}

fn initramfs(kernel_files: &Path, script: &str, scratch: &Path) -> Result<PathBuf> {
    let tree = scratch.join("tree");
    fs::create_dir_all(tree.join("modules"))?;
    fs::copy("/bin/busybox", tree.join("busybox"))?;
    fs::write(tree.join("job.sh"), script)?;
    fs::write(tree.join("init"), include_str!("init.sh"))?;
    fs::set_permissions(tree.join("init"), fs::Permissions::from_mode(0o755))?;
    for (index, name) in MODULES.split_whitespace().enumerate() {
        let found =
            output(command("find").arg(kernel_files).args(["-name", &format!("{name}.ko*")]))?;
        if !found.is_empty() {
            let module = fs::File::create(tree.join(format!("modules/{index:02}-{name}.ko")))?;
            // With --force, a module that is not compressed is copied as it is.
            run(command("xz")
                .args(["--decompress", "--stdout", "--force", &found])
                .stdout(module))?;
        }
    }
    let pack = "find . | ./busybox cpio -o -H newc > ../initramfs";
    output(command("sh").args(["-c", pack]).current_dir(tree))?;
    Ok(scratch.join("initramfs"))
}
