//! Guesses which libraries a program is about to load, so that they can be probed beforehand.
//!
//! A wrong guess costs nothing: the library that is mapped gets its probes a moment later.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::elf::Elf;

/// Programs seldom name the CUDA driver: the runtime, or a language's bindings, load it for them.
const CUDA_DRIVER: &str = "libcuda.so.1";
const SYSTEM_FOLDERS: [&str; 4] =
    ["/usr/lib/wsl/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];

/// The libraries that `program` names itself, and the CUDA driver if there is one.
pub fn expected(program: &Path, library_path: Option<&OsStr>) -> Vec<PathBuf> {
    let program = program.canonicalize().unwrap_or_default();
    let elf = Elf::open(&program).ok();
    let origin = program.parent().unwrap_or(&program).to_string_lossy();
    let own = elf.as_ref().and_then(Elf::search_path).unwrap_or_default();
    let own = own.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
    let lists = library_path.into_iter().chain([own.as_ref()]).filter(|list| !list.is_empty());
    let folders: Vec<_> =
        lists.flat_map(env::split_paths).chain(SYSTEM_FOLDERS.map(Into::into)).collect();
    let find =
        |name: String| folders.iter().map(|folder| folder.join(&name)).find(|at| at.is_file());
    elf.iter().flat_map(Elf::needed).chain([CUDA_DRIVER.to_owned()]).filter_map(find).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::testing::compile;

    #[test]
    fn libraries_are_found_beside_the_program_and_on_the_path() {
        let (_kept, library) = compile("int f;", "-shared -Wl,-soname,libnear.so");
        let flags = format!("-Wl,--no-as-needed,-rpath,$ORIGIN {}", library.display());
        let (folder, program) = compile("int main() {}", &flags);
        let elsewhere = tempfile::tempdir().unwrap();
        let near = folder.path().canonicalize().unwrap().join("libnear.so");
        let driver = elsewhere.path().join(CUDA_DRIVER);
        for copy in [&near, &driver] {
            std::fs::copy(&library, copy).unwrap();
        }
        let found = expected(&program, Some(elsewhere.path().as_ref()));
        assert!(found.contains(&near) && found.contains(&driver), "{found:?}");
    }
}
