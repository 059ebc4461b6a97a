//! Fetches what building the probes and running the tests need, once, into a cache folder.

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
    run(as_root("apt-get").args(["update", "-qq"]))?;
    let install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends"];
    run(as_root("env").arg("DEBIAN_FRONTEND=noninteractive").args(install).args(missing))
}

/// A conda-forge environment in the cache folder, made if it is not there.
pub fn conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = folder()?.join(name);
    if !prefix.join("conda-meta/history").exists() {
        let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(find_program);
        let installer = installer.with_context(|| format!("{name} needs micromamba or conda"))?;
        eprintln!("installing {packages:?}");
        let channel = ["--override-channels", "-c", "conda-forge"];
        let mut create = command(installer);
        run(create.args(["create", "-q", "-y", "-p"]).arg(&prefix).args(channel).args(packages))?;
    }
    Ok(prefix)
}
