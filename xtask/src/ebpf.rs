//! Builds the probes, reproducibly, into the object that is committed and embedded.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::{
    shell::{cargo, command, output, root, run, target},
    tools,
};

const RUST: &str = "1.95.0";
const LINKER: &str = "0.13.0";
const LLVM: &str = "/usr/lib/llvm-22";
const TARGET: &str = "bpfel-unknown-none";

pub fn build(check: bool) -> Result<()> {
    run(&mut probes_cargo("build")?)?;
    let linked = target().join("bpf").join(TARGET).join("bpf/probes");
    let stripped = linked.with_extension("o");
    let strip = Path::new(LLVM).join("bin/llvm-strip");
    run(command(strip).arg("--strip-debug").arg("-o").arg(&stripped).arg(&linked))?;
    let object = fs::read(&stripped)?;
    if check {
        ensure!(
            fs::read(prebuilt("probes.o"))? == object,
            "the committed probes differ from a fresh build: run `cargo xtask build-ebpf`"
        );
        return Ok(());
    }
    fs::write(prebuilt("probes.o"), &object)?;
    fs::write(prebuilt("manifest.txt"), manifest(&object)?)?;
    Ok(())
}

fn prebuilt(name: &str) -> PathBuf {
    root().join("tracer-ebpf/prebuilt").join(name)
}

/// A cargo command, `build` or `clippy`, for the probes.
pub fn probes_cargo(verb: &str) -> Result<Command> {
    let (toolchain, linker) = (toolchain()?, linker()?);
    let home = env::var_os("HOME").map(|home| Path::new(&home).join(".cargo"));
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from).or(home).context("set HOME")?;
    let mut flags = vec![
        "--cfg=bpf_target_arch=\"x86_64\"".to_owned(),
        "-Cdebuginfo=2".to_owned(),
        "-Clink-arg=--btf".to_owned(),
        format!("-Clinker={}", linker.display()),
    ];
    // BTF holds source paths. Of two remappings that match, the later one wins.
    let mut remap = |from: &Path, to: &str| {
        flags.push(format!("--remap-path-prefix={}={to}", from.display()));
    };
    remap(&root(), "memcreep");
    remap(&toolchain.join("lib/rustlib/src/rust"), "rust");
    let mut registries = Vec::from_iter(fs::read_dir(cargo_home.join("registry/src"))?.flatten());
    registries.sort_by_key(fs::DirEntry::path);
    for registry in registries {
        remap(&registry.path(), "crates");
    }
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = [toolchain.join("bin")].into_iter().chain(env::split_paths(&inherited));
    let mut cargo = command(toolchain.join("bin/cargo"));
    cargo
        .env("PATH", env::join_paths(path)?)
        .env("RUSTC", toolchain.join("bin/rustc"))
        // rustup points this at its own compiler, which would bring its own sysroot.
        .env_remove("LD_LIBRARY_PATH")
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("CARGO_TARGET_DIR", target().join("bpf"))
        .args([verb, "--locked", "--package", "memcreep-ebpf", "--features", "probes"])
        .args(["--bin", "probes", "--profile", "bpf", "--target", TARGET, "-Zbuild-std=core"]);
    Ok(cargo)
}

/// A toolchain that has the source of `core`: rustup's if it can, or else conda-forge's.
fn toolchain() -> Result<PathBuf> {
    let name = format!("rust-{RUST}");
    if !tools::folder()?.join(&name).exists() {
        let install = ["toolchain", "install", RUST, "--profile", "minimal", "--no-self-update"];
        if output(command("rustup").args(install).args(["-c", "rust-src,clippy"])).is_ok() {
            let sysroot = ["run", RUST, "rustc", "--print", "sysroot"];
            return Ok(output(command("rustup").args(sysroot))?.into());
        }
    }
    tools::conda(&name, &[&format!("rust={RUST}"), &format!("rust-src={RUST}")])
}

fn linker() -> Result<PathBuf> {
    tools::apt(&["llvm-22-dev", "libpolly-22-dev", "libzstd-dev", "zlib1g-dev"])?;
    let prefix = tools::folder()?.join(format!("bpf-linker-{LINKER}"));
    let linker = prefix.join("bin/bpf-linker");
    if !linker.exists() {
        let path = format!("{LLVM}/bin:{}", env::var("PATH").unwrap_or_default());
        run(cargo()
            .env("LLVM_SYS_221_PREFIX", LLVM)
            .env("PATH", path)
            .env_remove("CARGO_TARGET_DIR")
            .args(["install", "bpf-linker", "--version", LINKER, "--locked"])
            .args(["--no-default-features", "--features", "llvm-22", "--root"])
            .arg(&prefix))?;
    }
    Ok(linker)
}

/// Ties the object to the sources and tools that it was built from.
fn manifest(object: &[u8]) -> Result<String> {
    let package = root().join("tracer-ebpf");
    let mut files = vec![package.join("Cargo.toml")];
    for folder in ["src", "src/probes"] {
        let entries = fs::read_dir(package.join(folder))?.flatten().map(|entry| entry.path());
        files.extend(entries.filter(|path| path.extension().is_some_and(|end| end == "rs")));
    }
    files.sort();
    let mut sources = Sha256::new();
    for file in files {
        sources.update(file.strip_prefix(&package)?.as_os_str().as_encoded_bytes());
        sources.update(fs::read(&file)?);
    }
    let hex = |hash: &[u8]| hash.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let (sources, object) = (hex(&sources.finalize()), hex(&Sha256::digest(object)));
    Ok(format!("sources {sources}\nobject {object}\nrust {RUST}\nbpf-linker {LINKER}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_object_was_built_from_these_sources() {
        let expected = manifest(&fs::read(prebuilt("probes.o")).unwrap()).unwrap();
        let committed = fs::read_to_string(prebuilt("manifest.txt")).unwrap();
        assert_eq!(committed, expected, "run `cargo xtask build-ebpf`");
    }

    #[test]
    fn the_committed_object_names_no_folder_of_the_machine_that_built_it() {
        let object = fs::read(prebuilt("probes.o")).unwrap();
        let strings = object.split(|byte| *byte == 0).map(String::from_utf8_lossy);
        let paths: Vec<_> = strings.filter(|text| text.ends_with(".rs")).collect();
        assert!(!paths.is_empty());
        for path in paths {
            assert!(!path.starts_with('/') && !path.contains("registry/"), "{path}");
        }
    }
}
