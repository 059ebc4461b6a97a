use std::mem::offset_of;

use rand::Rng;

use super::*;
use crate::target::cpython::Interpreter;
use crate::target::testing::{command, compile, output, system_library};
use crate::target::{fuzz, placement};

const SOURCE: &str = r#"
#include <stdlib.h>
char greeting[6] = "hello";
long _PyRuntime[400] = {1}, Py_Version = 0x030b02f0;
__attribute__((noinline)) static int hidden(int n) { if (n == 7) abort(); return n * rand(); }
int _PyEval_EvalFrameDefault(int n) { return hidden(n + 1); }
int exported(int n) { return n ? _PyEval_EvalFrameDefault(n) : hidden(n); }
int main(int n, char **v) { return exported(n); }
"#;
const LIBRARY: &str = "-O2 -shared -fPIC -Wl,-soname,libfixture.so.1";

#[test]
fn exports_agree_with_nm() {
    let Some(path) = system_library("libc.so.6") else { return };
    let elf = Elf::open(&path).unwrap();
    let all = elf.find_symbols(|_| true);
    let listing = output(command("nm").args(["-D", "-S", "--defined-only"]).arg(&path));
    let mut checked = 0;
    for line in listing.lines() {
        let [address, size, kind, name] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        let Some((name, _version)) = name.split_once("@@") else { continue };
        let hex = |text| u64::from_str_radix(text, 16).unwrap();
        let symbol = Symbol { address: hex(address), size: hex(size) };
        match kind {
            "i" => assert_eq!(elf.dynamic_symbol(name), None, "{name}"),
            "T" | "W" => {
                assert_eq!(elf.dynamic_symbol(name), Some(symbol), "{name}");
                assert!(all.contains(&(name.to_owned(), symbol)), "{name}");
                checked += 1;
            }
            _ => {}
        }
    }
    assert!(checked > 1000);
    assert_eq!(elf.soname(), Some("libc.so.6"));
}

#[test]
fn both_hash_styles_find_only_definitions() {
    for style in ["gnu", "sysv"] {
        let (_folder, path) = compile(SOURCE, &format!("{LIBRARY} -Wl,--hash-style={style}"));
        let elf = Elf::open(&path).unwrap();
        let greeting = elf.dynamic_symbol("greeting").unwrap();
        assert_eq!(elf.bytes(greeting.address, 6).unwrap(), b"hello\0");
        assert_eq!(
            elf.address_of(elf.file_offset(greeting.address).unwrap()),
            Some(greeting.address)
        );
        for name in ["rand", "hidden", "absent", ""] {
            assert_eq!(elf.dynamic_symbol(name), None, "{name}");
        }
        let found = elf.find_symbols(|name| ["exported", "hidden", "rand"].contains(&name));
        assert_eq!(found.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["exported", "hidden"]);
    }
}

#[test]
fn only_programs_without_libraries_are_static() {
    let builds = [
        ("-static", true),
        ("-static-pie", true),
        ("-no-pie", false),
        ("-shared -fPIC -nostdlib", false),
    ];
    for (flags, expected) in builds {
        let (_folder, path) = compile(SOURCE, flags);
        let elf = Elf::open(&path).unwrap();
        assert_eq!(elf.is_static(), expected, "{flags}");
        let (_, main) = elf.find_symbols(|name| name == "main")[0];
        assert_eq!(elf.function_at(main.address + 1), Some(main), "{flags}");
    }
}

/// rustc links the test program with lld, whose segments share file pages.
#[test]
fn the_bias_matches_the_loader() {
    let here = the_bias_matches_the_loader as *const () as u64;
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let hex = |text| u64::from_str_radix(text, 16).unwrap();
    let mapping = maps.lines().find_map(|line| {
        let fields: Vec<_> = line.split([' ', '-']).filter(|field| !field.is_empty()).collect();
        let offset = line.split(' ').nth(2)?;
        (hex(fields[0])..hex(fields[1])).contains(&here).then(|| (hex(fields[0]), hex(offset)))
    });
    let (start, offset) = mapping.unwrap();
    let elf = Elf::open(Path::new("/proc/self/exe")).unwrap();
    let bias = elf.bias(start, offset).unwrap();
    let found = elf.find_symbols(|name| name.contains("the_bias_matches_the_loader"));
    assert!(found.iter().any(|(_, symbol)| symbol.address + bias == here));
}

#[test]
fn section_headers_are_optional() {
    let (_folder, path) = compile(SOURCE, LIBRARY);
    let (address, frames) = Elf::open(&path).unwrap().section(".eh_frame").unwrap();
    let frames = frames.to_vec();
    let mut bytes = fs::read(&path).unwrap();
    bytes[offset_of!(FileHeader64<Le>, e_shnum)..][..4].fill(0);
    fs::write(&path, bytes).unwrap();
    let elf = Elf::open(&path).unwrap();
    assert!(elf.section(".text").is_none());
    let found = elf.section(".eh_frame").unwrap();
    assert!(found.0 == address && found.1.starts_with(&frames));
    let exported = elf.dynamic_symbol("exported").unwrap();
    assert_eq!(elf.function_at(exported.address), Some(exported));
}

#[test]
fn a_file_cut_short_reads_as_missing() {
    let (_folder, path) = compile(SOURCE, LIBRARY);
    let elf = Elf::open(&path).unwrap();
    let (address, text) = elf.section(".text").unwrap();
    File::create(&path).unwrap();
    assert_eq!(*text, vec![0; text.len()]);
    assert_eq!((elf.bytes(address, 1), elf.dynamic_symbol("exported")), (None, None));
}

#[test]
fn other_kinds_of_file_are_refused() {
    let (folder, _) = compile(SOURCE, LIBRARY);
    let pipe = folder.path().join("pipe");
    output(command("mkfifo").arg(&pipe));
    for path in [&pipe, folder.path(), &folder.path().join("fixture.c")] {
        assert_eq!(Elf::open(path).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}

#[test]
fn tables_past_the_limit_are_not_read_even_if_the_file_is_that_long() {
    let (_folder, path) = compile(SOURCE, LIBRARY);
    let (elf, file) = (Elf::open(&path).unwrap(), File::options().write(true).open(&path).unwrap());
    let (size, each) = (48 * MAX_READ_BYTES, size_of::<elf::SectionHeader64<Le>>() as u64);
    let field = elf.header.e_shoff.get(Le) + offset_of!(elf::SectionHeader64<Le>, sh_size) as u64;
    let (names, count) = (elf.header.e_shstrndx.get(Le), elf.header.e_shnum.get(Le));
    for section in (0..count).filter(|&section| section != names) {
        file.write_all_at(&size.to_le_bytes(), field + u64::from(section) * each).unwrap();
    }
    file.set_len(2 * size).unwrap();
    let elf = Elf::open(&path).unwrap();
    assert!(elf.section(".text").is_none() && elf.find_symbols(|name| name == "hidden").is_empty());
    assert!(elf.dynamic_symbol("exported").is_some());
}

#[test]
fn fuzzed_files_never_panic() {
    let builds = ["gnu", "sysv"].map(|style| {
        let flags = format!("{LIBRARY} -Wl,--hash-style={style},-z,noseparate-code,-z,norelro");
        fs::read(compile(SOURCE, &flags).1).unwrap()
    });
    let (file, mut placed) = (tempfile::NamedTempFile::new().unwrap(), 0);
    fuzz::rounds(4000, |random| {
        let mut bytes = builds[random.random_range(0..builds.len())].clone();
        for _ in 0..random.random_range(1..40) {
            let width = 1 << random.random_range(0..4);
            let at = random.random_range(0..bytes.len() / width) * width;
            let value = [0, 0xff, random.random()][random.random_range(0..3)];
            bytes[at..at + width].fill(value);
        }
        file.as_file().write_all_at(&bytes, 0).unwrap();
        file.as_file().set_len(bytes.len() as u64).unwrap();
        let Ok(elf) = Elf::open(file.path()) else { return };
        let _ = (elf.is_static(), elf.bias(random.random(), 0), elf.address_of(random.random()));
        let _ = (Interpreter::find(&elf, "python", u64::MAX), elf.dynamic_symbol("exported"));
        let _ = (elf.needed().count(), elf.search_path(), elf.import_at(random.random()));
        for (_, symbol) in elf.find_symbols(|_| true) {
            placed += placement::entry(&elf, symbol).iter().count();
            placed += placement::exits(&elf, symbol).len();
        }
    });
    assert!(placed > 0);
}
