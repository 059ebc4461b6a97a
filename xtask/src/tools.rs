//! Fetches what the tasks need, once, into a cache folder.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::shell::{as_root, command, find_program, output, run};

/// `MEMCREEP_TEST_TOOLS`, or `memcreep` in the user's cache folder.
pub fn folder() -> Result<PathBuf> {
    let cache = || {
        let home = env::var_os("HOME").map(|home| Path::new(&home).join(".cache"));
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or(home).map(|c| c.join("memcreep"))
    };
    let folder = env::var_os("MEMCREEP_TEST_TOOLS").map(PathBuf::from).or_else(cache);
    let folder = folder.context("set HOME or MEMCREEP_TEST_TOOLS")?;
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

/// Installs those of the Debian packages that are missing.
pub fn apt(packages: &[&str]) -> Result<()> {
    let is_missing = |package: &&&str| {
        let status = output(command("dpkg-query").args(["-W", "-f=${Status}", package]));
        !status.is_ok_and(|status| status.contains("ok installed"))
    };
    let missing: Vec<_> = packages.iter().filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("installing {missing:?}");
    apt_update()?;
    let install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends"];
    let mut apt = as_root("env");
    apt.arg("DEBIAN_FRONTEND=noninteractive").args(install).arg("-oDPkg::Lock::Timeout=600");
    run(apt.args(missing))
}

fn apt_update() -> Result<()> {
    // One unreachable source fails this, though the others may have all that is needed.
    as_root("apt-get").args(["update", "-qq"]).status().context("cannot start apt-get")?;
    Ok(())
}

/// Unpacks the `/usr` of Debian packages, and of those they need that are not installed, as `name`.
pub fn unpacked(name: &str, packages: &[&str]) -> Result<()> {
    let prefix = folder()?.join(name);
    if prefix.exists() {
        return Ok(());
    }
    eprintln!("fetching {packages:?}");
    apt_update()?;
    let simulate = ["install", "--simulate", "--reinstall", "--no-install-recommends"];
    let plan = output(command("apt-get").args(simulate).args(packages))?;
    let wanted = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
    let scratch = tempfile::tempdir_in(folder()?)?;
    output(command("apt-get").arg("download").args(wanted).current_dir(&scratch))?;
    for archive in entries(scratch.path(), "") {
        run(command("dpkg-deb").arg("--extract").arg(archive).arg(scratch.path().join("files")))?;
    }
    Ok(fs::rename(scratch.path().join("files/usr"), prefix)?)
}

/// The files of the kernel packages behind a Debian meta-package, unpacked but not installed.
pub fn kernel_files(meta_package: &str) -> Result<PathBuf> {
    let unpacked = folder()?.join(meta_package);
    if unpacked.exists() {
        return Ok(unpacked);
    }
    eprintln!("fetching {meta_package}");
    apt_update()?;
    let scratch = tempfile::tempdir_in(folder()?)?;
    let files = scratch.path().join("files");
    let mut wanted = vec![meta_package.to_owned()];
    while let Some(package) = wanted.pop() {
        let depends = output(command("apt-cache").args(["depends", &package]))
            .with_context(|| format!("{package} is a package of Debian 12"))?;
        let names = depends.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
        let is_kernel =
            |name: &&str| ["linux-image-", "linux-headers-"].iter().any(|p| name.starts_with(p));
        wanted.extend(names.filter(is_kernel).map(str::to_owned));
        output(command("apt-get").args(["download", &package]).current_dir(&scratch))?;
        let archive = entry(scratch.path(), &format!("{package}_"))?;
        run(command("dpkg-deb").arg("--extract").arg(archive).arg(&files))?;
    }
    fs::rename(files, &unpacked)?;
    Ok(unpacked)
}

/// The entries of `folder` whose names begin with `prefix`.
pub fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    wanted.map(|entry| entry.path()).collect()
}

pub fn entry(folder: &Path, prefix: &str) -> Result<PathBuf> {
    entries(folder, prefix).pop().with_context(|| format!("no {prefix}* in {}", folder.display()))
}

/// A program that installs from conda-forge. Only newer distributions package one.
pub fn conda_installer() -> Result<PathBuf> {
    let find = || ["micromamba", "mamba", "conda"].into_iter().find_map(find_program);
    if find().is_none() && output(command("apt-cache").args(["show", "micromamba"])).is_ok() {
        apt(&["micromamba"])?;
    }
    find().context("install micromamba, mamba or conda to get packages from conda-forge")
}

/// A conda-forge environment in the cache folder that has `packages`, each `NAME` or `NAME=VERSION`.
pub fn conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = folder()?.join(name);
    let records = prefix.join("conda-meta");
    let is_installed = |package: &&str| {
        let record =
            if package.contains('=') { package.replace('=', "-") } else { format!("{package}-") };
        entry(&records, &record).is_ok()
    };
    if !packages.iter().all(is_installed) {
        let mut installer = command(conda_installer()?);
        eprintln!("installing {packages:?}");
        let verb = if records.exists() { "install" } else { "create" };
        let channel = ["--override-channels", "-c", "conda-forge"];
        run(installer.args([verb, "-q", "-y", "-p"]).arg(&prefix).args(channel).args(packages))?;
    }
    Ok(prefix)
}

/// The `bin` folder of the Python environment in the cache folder, once it has `packages`.
pub fn venv(packages: &[&str]) -> Result<PathBuf> {
    let venv = folder()?.join("venv");
    let (bin, list) = (venv.join("bin"), venv.join("installed.txt"));
    if !(bin.join("python").exists() && bin.join("pip").exists()) {
        apt(&["python3-venv"])?;
        run(command("python3").args(["-m", "venv", "--clear"]).arg(&venv))?;
    }
    let installed = fs::read_to_string(&list).unwrap_or_default();
    let is_missing = |package: &&str| !installed.lines().any(|line| line == *package);
    let missing: Vec<_> = packages.iter().copied().filter(is_missing).collect();
    if !missing.is_empty() {
        eprintln!("installing {missing:?}");
        run(command(bin.join("python")).args(["-m", "pip", "install", "-q"]).args(&missing))?;
        fs::write(list, installed + &missing.join("\n") + "\n")?;
    }
    Ok(bin)
}
