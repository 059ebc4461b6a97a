//! Tells the user's own code from what they installed.

use std::path::Path;

use super::Binary;
use crate::{model::Origin, target::files::Files};

const PACKAGE_FOLDERS: [&str; 3] = ["/site-packages/", "/dist-packages/", "/node_modules/"];
const SYSTEM_FOLDERS: [&str; 9] = [
    "/usr/lib",
    "/usr/bin/",
    "/usr/share/",
    "/usr/local/cuda",
    "/lib/",
    "/lib64/",
    "/bin/",
    "/nix/store/",
    "/opt/intel/",
];
/// Libraries that others allocate through, by the start of their file names.
const RUNTIME_LIBRARIES: [&str; 18] = [
    "ld-",
    "libc.so",
    "libc-",
    "libpthread",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "libffi",
    "libcuda.so",
    "libcudart",
    "libc10",
    "libcoreclr",
    "libclrjit",
    "libhostfxr",
    "libhostpolicy",
    "libSystem.",
    "libjvm.",
    "libnode.",
];
/// Functions that are a runtime's even when linked or inlined into the user's binary.
const RUNTIME_FUNCTIONS: [&str; 14] = [
    "std::",
    "__gnu_cxx::",
    "core::",
    "alloc::",
    "<alloc::",
    "<core::",
    "<std::",
    "operator new",
    "_int_",
    "__libc_",
    "__mem",
    "__rust_",
    "__cudart",
    "_start",
];
const RUNTIME_NAMES: [&str; 14] = [
    "malloc",
    "calloc",
    "realloc",
    "sysmalloc",
    "sysmalloc_mmap",
    "strdup",
    "mmap",
    "mmap64",
    "__mmap",
    "mremap",
    "brk",
    "sbrk",
    "memset",
    "memcpy",
];

fn is_package(path: &str) -> bool {
    PACKAGE_FOLDERS.iter().any(|folder| path.contains(folder))
}

/// Whether the path goes through a `lib/python3.N` folder.
fn is_standard_library(path: &str) -> bool {
    let mut folders = path.split('/');
    let after = path.split('/').skip(1);
    folders.by_ref().zip(after).any(|(a, b)| a.starts_with("lib") && b.starts_with("python3."))
}

pub(super) fn of_python(file: &str) -> Origin {
    if file.starts_with("<frozen ") {
        Origin::Runtime
    } else if is_package(file) || file == "<string>" || file.starts_with("<eval_with_key>") {
        // Generated code, such as a dataclass's `__init__`, is no line that the user can open.
        Origin::Library
    } else if is_standard_library(file) {
        Origin::Runtime
    } else {
        Origin::User
    }
}

pub(super) fn of_binary(binary: &Binary, files: Option<&Files>) -> Origin {
    let path = binary.path.as_str();
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_in_conda = || {
        let mut prefixes = Path::new(path).ancestors().skip(2).filter_map(Path::to_str);
        files.is_some_and(|files| prefixes.any(|at| files.exists(&format!("{at}/conda-meta"))))
    };
    if binary.is_runtime || RUNTIME_LIBRARIES.iter().any(|start| name.starts_with(start)) {
        Origin::Runtime
    } else if is_package(path) {
        Origin::Library
    } else if is_standard_library(path) || ["dotnet", "java", "node"].contains(&name) {
        Origin::Runtime
    } else if SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) || is_in_conda() {
        Origin::Library
    } else {
        Origin::User
    }
}

pub(super) fn of_native(binary: Origin, function: &str, file: Option<&str>) -> Origin {
    let is_header = |file: &str| file.contains("/include/c++/") || file.starts_with("/usr/include");
    let is_runtime = RUNTIME_FUNCTIONS.iter().any(|start| function.starts_with(start))
        || RUNTIME_NAMES.contains(&function)
        || file.is_some_and(|file| is_header(file) || file.starts_with("/rustc/"));
    match binary {
        _ if is_runtime => Origin::Runtime,
        Origin::User if file.is_some_and(is_package) => Origin::Library,
        origin => origin,
    }
}

/// By the names that Node and .NET write to their perf maps.
pub(super) fn of_jit(name: &str) -> Origin {
    let runtimes = ["node:", "Builtin:", "BytecodeHandler:", "[System.", "[Microsoft.", "stub<"];
    if runtimes.iter().any(|mark| name.contains(mark)) || name.contains("IL_STUB") {
        Origin::Runtime
    } else if is_package(name) || name.starts_with("py::") {
        Origin::Library
    } else {
        Origin::User
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn python_files_are_told_apart_by_their_folders() {
        for (file, origin) in [
            ("train.py", Origin::User),
            ("/home/a/python3.11-notes/train.py", Origin::User),
            ("/v/lib/python3.11/site-packages/torch/nn/linear.py", Origin::Library),
            ("/usr/lib/python3/dist-packages/yaml/x.py", Origin::Library),
            ("/usr/lib64/python3.9/copy.py", Origin::Runtime),
            ("<frozen importlib._bootstrap>", Origin::Runtime),
        ] {
            assert_eq!(of_python(file), origin, "{file}");
        }
    }

    #[test]
    fn the_standard_library_inlined_into_user_code_is_not_user_code() {
        let header = Some("/usr/include/c++/12/bits/stl_vector.h");
        assert_eq!(of_native(Origin::User, "push_back", header), Origin::Runtime);
        assert_eq!(of_native(Origin::User, "std::vector<int>::resize", None), Origin::Runtime);
        assert_eq!(of_native(Origin::User, "Buffer::grow", Some("loader.cc")), Origin::User);
    }
}
