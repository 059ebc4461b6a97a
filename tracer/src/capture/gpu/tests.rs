//! The probes on NVIDIA's and PyTorch's own libraries. With no GPU every call fails, which leaves
//! no mark on a recording, so this reads the probes' records.

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::Stdio,
    sync::mpsc,
};

use memcreep_ebpf::{Settings, kind, shape};
use zerocopy::FromZeros;

use crate::{
    capture::{
        functions::FUNCTIONS,
        kernel::{Diagnostics, Kernel, Target, records},
        module::Modules,
    },
    target::testing::{self, root, site_package, tool},
};

fn libraries() -> Option<[PathBuf; 3]> {
    Some([
        tool("cuda-compat/cuda-compat/libcuda.so.1")?,
        site_package("nvidia/cu13/lib/libcudart.so.13")?,
        site_package("torch/lib/libc10.so")?,
    ])
}

/// The symbols whose call was not reported, with its arguments and its status.
fn silent_symbols(return_probes: bool) -> Option<Vec<&'static str>> {
    root()?;
    let libraries = libraries()?;
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/gpu/jobs/call_each.py");
    let mut command = testing::command("python3");
    command.arg(script).args(&libraries).env("CUDA_VISIBLE_DEVICES", "");
    let mut job = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(job.stdout.take().unwrap()).lines().map(Result::unwrap);
    let pid: u32 = lines.next().unwrap().parse().unwrap();

    let settings = Settings {
        ring_bytes: 1 << 22,
        sample_bytes: 1,
        fault_interval: u32::MAX,
        ..Settings::new_zeroed()
    };
    let (mut kernel, mut ring) = Kernel::load(settings, Diagnostics(mpsc::channel().0)).unwrap();
    kernel.add_member(pid).unwrap();
    let (mut modules, mut attachments) = (Modules::default(), Vec::new());
    for library in &libraries {
        let module = modules.open(library, &library.to_string_lossy()).unwrap();
        for plan in [&module.always, &module.tensors] {
            let (entries, returns) = plan.points(&module.binary.elf, return_probes);
            let target = Target { path: module.probe_path(), pid, thread: pid, entries, returns };
            let (done, result) = mpsc::channel();
            attachments.push(
                kernel.uprobes.attach(target, move |result| done.send(result).unwrap()).unwrap(),
            );
            result.recv().unwrap().unwrap();
        }
    }

    let mut silent = Vec::new();
    for (number, function) in FUNCTIONS.iter().enumerate() {
        let (kind, symbols) = match function.shape {
            shape::CUDA => (kind::CUDA_RETURNED, function.symbols),
            // The other names are those of PyTorch 1.
            shape::TENSOR_USAGE => (kind::TENSOR, &function.symbols[..1]),
            shape::TENSOR_FAILURE => (kind::TENSOR_FAILED, &function.symbols[..1]),
            _ => continue,
        };
        for symbol in symbols {
            writeln!(job.stdin.as_ref().unwrap(), "{symbol}").unwrap();
            let answer = lines.next().unwrap_or_else(|| panic!("the job died in {symbol}"));
            let (first, status) = answer.split_once(' ').unwrap();
            let (first, status): (u64, u64) = (first.parse().unwrap(), status.parse().unwrap());
            assert!(kind != kind::CUDA_RETURNED || status != 0, "{symbol} succeeded");
            let mut reports = 0;
            while let Some(bytes) = ring.next() {
                let record = records::split(&bytes).unwrap().0;
                let is_this_call =
                    (record.kind, record.function, record.values[0]) == (kind, number as u8, first);
                reports += u32::from(
                    is_this_call && (kind != kind::CUDA_RETURNED || record.values[5] == status),
                );
            }
            silent.extend((reports != 1).then_some(*symbol));
        }
    }
    job.stdin = None;
    assert!(job.wait().unwrap().success());
    Some(silent)
}

#[test]
fn every_probe_fires_once_in_the_real_libraries() {
    for return_probes in [true, false] {
        let Some(silent) = silent_symbols(return_probes) else { return };
        assert!(silent.is_empty(), "{silent:?}, with return probes: {return_probes}");
    }
}
