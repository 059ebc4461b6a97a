//! Which release and kind of build an interpreter is.

use super::Unsupported;
use crate::target::elf::Elf;

/// For the releases without `Py_Version`, newest first: a function that each was the first to export.
const FIRST_EXPORTS: [(u8, &str); 3] =
    [(10, "Py_NewRef"), (9, "PyCMethod_New"), (8, "PyCode_NewWithPosOnlyArgs")];
/// `_PyRuntime` first appeared in this release.
const OLDEST: (u8, u8) = (3, 7);
const RELEASE_CANDIDATE: u8 = 0xc;

pub(super) fn identify(elf: &Elf, path: &str) -> Result<(u8, u8), Unsupported> {
    let stated = elf.dynamic_symbol("Py_Version").and_then(|at| elf.bytes(at.address, 4));
    if let Some(&[release, _micro, minor, major]) = stated.as_deref() {
        let settled = release >> 4 >= RELEASE_CANDIDATE;
        return settled.then_some((major, minor)).ok_or(Unsupported::Prerelease);
    }
    let named = elf.soname().and_then(from_name).or_else(|| from_name(path));
    Ok(named.filter(|&version| version < (3, 11)).unwrap_or_else(|| from_exports(elf)))
}

/// The version in a file name like `libpython3.9.so.1.0`. Folders are not trusted to tell it.
pub(super) fn from_name(path: &str) -> Option<(u8, u8)> {
    let (_, rest) = path.rsplit('/').next()?.split_once("python3.")?;
    Some((3, rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?))
}

pub(super) fn from_exports(elf: &Elf) -> (u8, u8) {
    let newest = FIRST_EXPORTS.iter().find(|(_, name)| elf.dynamic_symbol(name).is_some());
    newest.map_or(OLDEST, |&(minor, _)| (3, minor))
}

/// Refuses the builds whose objects have other headers, by functions that only they export.
pub(super) fn check_build(elf: &Elf) -> Result<(), Unsupported> {
    let exports = |name| elf.dynamic_symbol(name).is_some();
    if exports("_Py_DecRefShared") {
        Err(Unsupported::FreeThreaded)
    } else if exports("_Py_NegativeRefcount") || exports("PyModule_Create2TraceRefs") {
        Err(Unsupported::Debug)
    } else {
        Ok(())
    }
}
