//! The packages: a wheel and a tarball that hold one binary, which runs on glibc 2.28.
//!
//! The binary is linked against an old glibc rather than statically, because it must load NVML.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{
    shell::{cargo, command, root, run, target},
    test, tools,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const GLIBC: &str = "2.28";

pub fn dist(check: bool) -> Result<()> {
    let dist = target().join("dist");
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    let scratch = tempfile::tempdir()?;
    let wheel = wheel(&dist)?;
    let from_wheel = install_wheel(&wheel, &scratch.path().join("wheel"))?;
    let tarball = tarball(&from_wheel, &dist, scratch.path())?;
    println!("{}\n{}", wheel.display(), tarball.display());
    if check {
        finds_a_leak(&from_wheel)?;
        passes(&from_wheel, "gpu::nvml::")?;
        finds_a_leak(&install_tarball(&tarball, &scratch.path().join("tarball"))?)?;
        finds_a_leak(&install_crates(&scratch.path().join("crates"))?)?;
        finds_a_leak(&install_from_git(&scratch.path().join("git"))?)?;
    }
    Ok(())
}

/// An environment with the old glibc, and a libgcc that runs on it.
fn old_system() -> Result<(PathBuf, PathBuf)> {
    let packages = [&format!("sysroot_linux-64={GLIBC}"), "libgcc"];
    let prefix = tools::conda(&format!("glibc-{GLIBC}"), &packages)?;
    Ok((prefix.join("x86_64-conda-linux-gnu/sysroot"), prefix.join("lib")))
}

/// maturin refuses a binary that needs a newer glibc than the wheel's tag names.
fn wheel(dist: &Path) -> Result<PathBuf> {
    let (sysroot, libgcc) = old_system()?;
    let (sysroot, libgcc) = (sysroot.display(), libgcc.display());
    let link = [format!("--sysroot={sysroot}"), format!("-B{sysroot}/usr/lib64/")];
    let search = [format!("{sysroot}/usr/lib64"), format!("{sysroot}/lib64"), libgcc.to_string()];
    let tag = format!("manylinux_{}", GLIBC.replace('.', "_"));
    run(command(tools::venv(&["maturin==1.16.0"])?.join("maturin"))
        .args(["build", "--release", "--locked", "--auditwheel=check", "--compatibility", &tag])
        .arg("--out")
        .arg(dist)
        .arg("--")
        .args(link.map(|arg| format!("-Clink-arg={arg}")))
        .args(search.map(|folder| format!("-Clink-arg=-L{folder}"))))?;
    tools::entry(dist, "memcreep-")
}

fn tarball(binary: &Path, dist: &Path, scratch: &Path) -> Result<PathBuf> {
    let name = format!("memcreep-{VERSION}-x86_64-linux");
    let tree = scratch.join(&name);
    let documents = tree.join("share/doc/memcreep");
    fs::create_dir_all(tree.join("bin"))?;
    fs::create_dir_all(&documents)?;
    fs::copy(binary, tree.join("bin/memcreep"))?;
    run(command(binary).arg("generate").arg(tree.join("share")))?;
    run(command("cp")
        .args(["-r", "README.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"])
        .arg(documents))?;
    let tarball = dist.join(format!("{name}.tar.gz"));
    let mut tar = command("tar");
    tar.args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-czf"]).arg(&tarball);
    run(tar.arg("-C").arg(scratch).arg(name))?;
    Ok(tarball)
}

fn install_wheel(wheel: &Path, prefix: &Path) -> Result<PathBuf> {
    run(command("python3").args(["-m", "venv"]).arg(prefix))?;
    run(command(prefix.join("bin/pip")).args(["install", "-q", "--no-index"]).arg(wheel))?;
    Ok(prefix.join("bin/memcreep"))
}

fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    run(command("tar").args(["--strip-components=1", "-xzf"]).arg(archive).arg("-C").arg(folder))
}

/// A script that runs the tarball's binary on the old glibc.
fn install_tarball(tarball: &Path, prefix: &Path) -> Result<PathBuf> {
    unpack(tarball, prefix)?;
    let (sysroot, libgcc) = old_system()?;
    let script = prefix.join("on-old-glibc");
    let (sysroot, libgcc, prefix) = (sysroot.display(), libgcc.display(), prefix.display());
    let loader = format!("'{sysroot}/lib64/ld-linux-x86-64.so.2'");
    let libraries = format!("--library-path '{sysroot}/lib64:{libgcc}'");
    fs::write(
        &script,
        format!("#!/bin/sh\nexec {loader} {libraries} '{prefix}/bin/memcreep' \"$@\"\n"),
    )?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    Ok(script)
}

/// Installs from the two crates as they would be published.
fn install_crates(prefix: &Path) -> Result<PathBuf> {
    let packages = ["--package=memcreep-ebpf", "--package=memcreep"];
    run(cargo().args(["package", "--locked", "--no-verify", "--allow-dirty"]).args(packages))?;
    for name in ["memcreep-ebpf", "memcreep"] {
        unpack(&target().join(format!("package/{name}-{VERSION}.crate")), &prefix.join(name))?;
    }
    let patch = format!("patch.crates-io.memcreep-ebpf.path={:?}", prefix.join("memcreep-ebpf"));
    let mut install = cargo_install(prefix)?;
    // A published crate has no profile. The workspace's lets it reuse the compiled dependencies.
    install
        .env("CARGO_PROFILE_RELEASE_LTO", "thin")
        .env("CARGO_PROFILE_RELEASE_STRIP", "debuginfo");
    run(install.args(["--path", "memcreep", "--config", &patch]))?;
    Ok(prefix.join("bin/memcreep"))
}

/// Installs the commit that is checked out.
fn install_from_git(prefix: &Path) -> Result<PathBuf> {
    let url = format!("file://{}", root().display());
    run(cargo_install(prefix)?.args(["--git", &url, "memcreep"]))?;
    Ok(prefix.join("bin/memcreep"))
}

fn cargo_install(prefix: &Path) -> Result<Command> {
    fs::create_dir_all(prefix)?;
    let mut cargo = cargo();
    cargo.current_dir(prefix).args(["install", "--locked", "--root"]).arg(prefix);
    cargo.arg("--target-dir").arg(target());
    Ok(cargo)
}

fn finds_a_leak(binary: &Path) -> Result<()> {
    passes(binary, "smoke::")
}

fn passes(binary: &Path, tests: &str) -> Result<()> {
    println!("checking {}", binary.display());
    let mut cargo = test::cargo_test()?;
    // With CI set, the test cannot pass by skipping.
    cargo.env("MEMCREEP_TEST_BINARY", binary).env("CI", "true");
    run(cargo.args(["--workspace", "--test", "e2e", tests]))
}
