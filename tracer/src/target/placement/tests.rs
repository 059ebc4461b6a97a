use std::path::Path;

use super::*;
use crate::target::testing::{compile, disassemble, site_package, system_library, tool};

/// Checks the placements in a spread of the file's functions against objdump. Operator new must
/// have an exit wherever it is defined.
fn check_against_objdump(path: &Path) {
    let elf = Elf::open(path).unwrap();
    let listing = disassemble(path);
    let text = |offset| {
        let found = listing.get(&elf.address_of(offset).unwrap());
        found.unwrap_or_else(|| panic!("{path:?}: {offset:#x} is inside an instruction"))
    };
    let mut functions = elf.find_symbols(|_| true);
    functions.retain(|(_, symbol)| listing.contains_key(&symbol.address));
    let stride = functions.len().div_ceil(1500);
    let mut returns = 0;
    for (index, (name, function)) in functions.iter().enumerate() {
        let is_new = name.starts_with("_Znwm") || name.contains("alloc_cpuEm");
        if index % stride != 0 && !is_new {
            continue;
        }
        let placement = entry(&elf, *function).unwrap();
        let at = text(placement.file_offset);
        if placement.emulated {
            let cheap = ["push", "j", "call", "nop"].iter().any(|start| at.starts_with(start));
            assert!(cheap && !at.contains('*'), "{name}: {at}");
        } else {
            assert_eq!(elf.address_of(placement.file_offset), Some(function.address), "{name}");
        }
        let found = exits(&elf, *function);
        assert!(!is_new || name.contains('.') || !found.is_empty(), "{path:?}: {name} has no exit");
        for &offset in &found {
            assert!(text(offset).split(' ').any(|word| word.starts_with("ret")), "{name}");
        }
        returns += found.len();
    }
    assert!(returns > 0, "{path:?}");
}

#[test]
fn system_libraries_agree_with_objdump() {
    let allocators = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"];
    for name in ["libc.so.6", "libstdc++.so.6"].into_iter().chain(allocators) {
        system_library(name).inspect(|path| check_against_objdump(path));
    }
}

#[test]
fn conda_and_torch_builds_agree_with_objdump() {
    let python = tool("python-3.14/bin/python3.14");
    let runtime = tool("python-3.14/lib/libstdc++.so.6");
    let c10 = site_package("torch/lib/libc10.so");
    [python, c10, runtime].iter().flatten().for_each(|path| check_against_objdump(path));
}

#[test]
fn compiled_programs_agree_with_objdump() {
    let source = r#"
        #include <stdlib.h>
        void spin(volatile int *flag) { while (*flag) {} }
        void *checked(size_t n) { void *p = n ? malloc(n) : 0; if (!p) abort(); return p; }
        int main(int n, char **v) { spin(&n); return !checked(n); }
    "#;
    for flags in ["-O0", "-O2 -fcf-protection", "-O0 -fcf-protection", "-O2 -no-pie -fno-pie"] {
        check_against_objdump(&compile(source, flags).1);
    }
}

#[test]
fn glibc_free_is_probed_on_an_emulated_instruction() {
    let Some(path) = system_library("libc.so.6") else { return };
    let elf = Elf::open(&path).unwrap();
    for (name, debian_12_prologue) in [
        ("free", &[0x48, 0x85, 0xff][..]), // test rdi, rdi
        ("posix_memalign", &[0x80, 0x3d]), // cmp byte [rip + ..], 0
    ] {
        let function = elf.dynamic_symbol(name).unwrap();
        let bytes = elf.bytes(function.address, 16).unwrap();
        let placement = entry(&elf, function).unwrap();
        if bytes.starts_with(debian_12_prologue) {
            let first = body::decode(&bytes, function.address).next().unwrap();
            assert_eq!(elf.address_of(placement.file_offset), Some(first.next_ip()), "{name}");
            assert!(placement.emulated, "{name}");
        }
    }
}

/// Builds a library with one function for each name and its code.
fn assemble(functions: &[(&str, &str)], unwind: bool, flags: &str) -> Elf {
    let (open, close) = if unwind { (".cfi_startproc", ".cfi_endproc") } else { ("", "") };
    let define = |(name, code): &(&str, &str)| {
        let head = format!(".text; .globl {name}; .type {name}, @function; {name}: {open}");
        format!("asm(\"{head}; .L{name}: {code}; {close}; .size {name}, . - {name}\");\n")
    };
    let source: String = functions.iter().map(define).collect();
    Elf::open(&compile(&source, &format!("-shared {flags}")).1).unwrap()
}

#[test]
fn only_a_harmless_prologue_is_skipped() {
    let cases = [
        ("pushes", "push %r12; pop %r12; ret", 0, true),
        ("cet", "endbr64; push %rbx; pop %rbx; ret", 4, true),
        ("tests", "test %rdi, %rdi; je 1f; nop; 1: ret", 3, true),
        ("scratch", "mov (%rdi), %rax; jmp abort@PLT", 3, true),
        ("argument", "mov %rdi, %rsi; push %rbx; pop %rbx; ret", 0, false),
        ("saved", "xor %ebx, %ebx; nop; ret", 0, false),
        ("stack", "sub $8, %rsp; call abort@PLT", 0, false),
        ("stores", "movq $0, (%rdi); nop; ret", 0, false),
        ("prefixed", "endbr64; .byte 0x2e; je 1f; 1: ret", 0, false),
        ("to_start", "1: cmpl $0, (%rdi); jne 1b; ret", 0, false),
        ("to_middle", "endbr64; 1: cmpl $0, (%rdi); jne 1b; ret", 0, false),
        ("to_probe", "endbr64; 1: nop; dec %edi; jne 1b; ret", 0, false),
        ("table", "endbr64; nop; jmp *%rdi", 0, false),
        ("from_cold", "endbr64; .Lback: cmpl $0, (%rdi); jne .Lcold; ret", 0, false),
        ("cold", "jmp .Lback", 0, true),
    ];
    let elf = assemble(&cases.map(|(name, code, ..)| (name, code)), true, "");
    for (name, _, skipped, emulated) in cases {
        let function = elf.dynamic_symbol(name).unwrap();
        let file_offset = elf.file_offset(function.address + skipped).unwrap();
        assert_eq!(entry(&elf, function), Some(Placement { file_offset, emulated }), "{name}");
    }
    assert_eq!(entry(&elf, Symbol { address: 0, size: 8 }), None);
}

#[test]
fn exits_follow_jumps_and_stay_out_of_data() {
    let cases: [(_, _, &[(&str, u64)]); _] = [
        ("leaf", "nop; ret", &[("leaf", 1)]),
        ("two", "je 1f; ret; 1: ret; ret", &[("two", 2), ("two", 3)]),
        ("tail", "jne .Lleaf; ret", &[("leaf", 1), ("tail", 2)]),
        ("by_stub", "jmp leaf@PLT", &[("leaf", 1)]),
        ("by_slot", "jmp *two@GOTPCREL(%rip)", &[("two", 2), ("two", 3)]),
        ("calls", "call .Lleaf; ret", &[("calls", 5)]),
        ("foreign", "jmp malloc@PLT", &[]),
        ("dies", "call abort@PLT", &[]),
        ("data_after_abort", "call abort@PLT; .byte 0xc3", &[]),
        ("data_after_dies", "call .Ldies; .byte 0xc3", &[]),
        ("overlaps", "jmp 1f + 1; 1: mov $0xc3, %eax", &[]),
    ];
    for (unwind, flags) in [(true, ""), (true, "-Wl,-z,ibtplt,-z,now"), (false, "")] {
        let elf = assemble(&cases.map(|(name, code, _)| (name, code)), unwind, flags);
        let function = |name| elf.dynamic_symbol(name).unwrap();
        for (name, _, expected) in cases {
            let offset = |&(name, at)| elf.file_offset(function(name).address + at).unwrap();
            let expected: Vec<u64> = expected.iter().map(offset).collect();
            assert_eq!(exits(&elf, function(name)), expected, "{name} {flags}");
        }
    }
}
