use std::cell::RefCell;
use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use rand::rngs::StdRng;
use rand::{Rng, seq::IndexedRandom};
use serde::Deserialize;

use super::*;
use crate::target::fuzz;
use crate::target::memory::{ProcessMemory, ReadMemory};
use crate::target::testing::{command, compile, pythons};

#[derive(Deserialize)]
struct Facts {
    pid: u32,
    thread_id: u64,
    state: u64,
    keys: Vec<u32>,
    allocator: [u64; 4],
    not_code: Vec<u64>,
    codes: Vec<CodeFacts>,
    caller: (u64, u32),
}

#[derive(Deserialize)]
struct CodeFacts {
    address: u64,
    name: String,
    file: String,
    first_line: u32,
    ranges: Vec<(u32, u32, Option<u32>)>,
}

/// A waiting interpreter, as it sees itself and as we see it.
struct Running {
    child: Child,
    facts: Facts,
    memory: ProcessMemory,
    elf: Elf,
    bias: u64,
    interpreter: Interpreter,
}

impl Running {
    fn start(python: &Path, allocator: &str) -> Self {
        let mut child = command(python)
            .args(["-X", "utf8", "-c", include_str!("describe_self.py")])
            .env("PYTHONMALLOC", allocator)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let facts: Facts = serde_json::from_str(&line).unwrap();
        let maps = fs::read_to_string(format!("/proc/{}/maps", facts.pid)).unwrap();
        let hex = |text| u64::from_str_radix(text, 16).unwrap();
        let mut found = maps.lines().filter_map(|line| {
            let [range, "r-xp", offset, _, _, path] =
                line.split_whitespace().collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let elf = Elf::open(Path::new(path)).ok()?;
            let bias = elf.bias(hex(range.split_once('-')?.0), hex(offset)).unwrap();
            Some((Interpreter::find(&elf, path, bias).unwrap()?, elf, bias))
        });
        let (interpreter, elf, bias) = found.next().unwrap();
        Self { child, memory: ProcessMemory(facts.pid), facts, elf, bias, interpreter }
    }

    fn word(&self, address: u64, offset: u32) -> u64 {
        self.memory.read_u64(address + u64::from(offset)).unwrap()
    }

    fn object_allocator(&self) -> Option<ObjectAllocator> {
        self.interpreter.object_allocator(&self.elf, self.bias, &self.memory)
    }

    fn check_codes(&self) {
        let Self { interpreter, facts, memory, .. } = self;
        for expected in &facts.codes {
            let code = interpreter.read_code(memory, expected.address).unwrap();
            assert_eq!((&code.name, &code.file), (&expected.name, &expected.file));
            assert_eq!(code.first_line, expected.first_line);
            for &(start, end, line) in &expected.ranges {
                for offset in (start..end).step_by(2) {
                    let position = match interpreter.offsets.code_bytecode {
                        Some(bytecode) => bytecode + offset,
                        None if interpreter.version == (3, 10) => offset / 2,
                        None => offset,
                    };
                    assert_eq!(code.line(position), line, "{} at {offset}", code.name);
                }
            }
        }
        for &address in facts.not_code.iter().chain(&[0, u64::MAX]) {
            assert_eq!(interpreter.read_code(memory, address), None);
        }
    }

    /// Walks from the thread's state to the caller of the waiting function, as the probes do.
    fn check_frames(&self) {
        let Self { interpreter, facts, memory, .. } = self;
        let offsets = interpreter.offsets;
        assert!(facts.keys.contains(&(self.word(interpreter.key_address, 0) as u32)));
        assert_eq!(self.word(facts.state, offsets.thread_id), facts.thread_id);
        let top = self.word(facts.state, offsets.top_frame);
        let top = offsets.top_frame_inner.map_or(top, |inner| self.word(top, inner));
        let frame = self.word(top, offsets.frame_caller);
        let code = self.word(frame, offsets.frame_code) & !3;
        let base = if interpreter.position_is_pointer { code } else { 0 };
        let position = (self.word(frame, offsets.frame_position) - base) as u32;
        let line = interpreter.read_code(memory, code).unwrap().line(position);
        assert_eq!((code, line.unwrap()), facts.caller);
        if let Some(entry) = offsets.frame_entry {
            let (outermost, least) = match interpreter.version {
                (3, 11) => (frame, 1),
                _ => (self.word(frame, offsets.frame_caller), 3),
            };
            assert!(self.word(outermost, entry) as u8 >= least);
            assert!((self.word(top, entry) as u8) < least);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Waiting closes the child's input, which ends it.
        self.child.wait().unwrap();
    }
}

#[test]
fn every_release_reads_as_it_describes_itself() {
    for minor in 8..=14 {
        for python in pythons(minor) {
            let running = Running::start(&python, "pymalloc");
            let found = running.object_allocator();
            println!("checking {python:?}");
            assert_eq!(running.interpreter.version, (3, minor));
            assert_eq!(version::from_exports(&running.elf), (3, minor.min(10)));
            running.check_codes();
            running.check_frames();
            let ObjectAllocator { malloc, calloc, realloc, free, .. } = found.unwrap();
            let addresses = [malloc, calloc, realloc, free].map(|at| at.address + running.bias);
            assert_eq!(addresses, running.facts.allocator);
        }
    }
}

#[test]
fn other_allocators_are_not_taken_for_the_object_allocator() {
    for python in (8..=14).flat_map(pythons) {
        for allocator in ["malloc", "debug"] {
            let found = Running::start(&python, allocator).object_allocator();
            assert_eq!(found, None, "{python:?} {allocator}");
        }
    }
}

#[test]
fn unknown_builds_are_refused() {
    let find = |runtime: &str, extra: &str| {
        let source = format!("long _PyRuntime[400] = {{{runtime}}}; void {EVAL}() {{}} {extra}");
        let elf = Elf::open(&compile(&source, "-shared -fPIC").1).unwrap();
        Interpreter::find(&elf, "/envs/python3.8/bin/python", 0).map(|found| found.unwrap().version)
    };
    let release = |hex: &str| format!("long Py_Version = 0x{hex};");
    let cookie = u64::from_le_bytes(*b"xdebugpy");
    assert_eq!(find("1", "void PyCMethod_New() {}"), Ok((3, 9)));
    assert_eq!(find("1", ""), Err(Unsupported::Version(3, 7)));
    assert_eq!(find("1", &release("030f00f0")), Err(Unsupported::Version(3, 15)));
    assert_eq!(find("1", &release("030c00a1")), Err(Unsupported::Prerelease));
    assert_eq!(find("1", "int Py_NewRef = 1, _Py_NegativeRefcount = 1;"), Err(Unsupported::Debug));
    let thirteen = release("030d00f0");
    assert_eq!(find(&format!("{cookie}, 0, 1"), &thirteen), Err(Unsupported::FreeThreaded));
    assert_eq!(find(&format!("{cookie}"), &thirteen), Err(Unsupported::Layout(3, 13)));
    assert_eq!(version::from_name("/lib/libpython3.10.so.1.0"), Some((3, 10)));
}

/// Real memory with some reads replaced by noise, so that the damage gets past the first check.
struct Noisy<'a>(ProcessMemory, RefCell<&'a mut StdRng>);

impl ReadMemory for Noisy<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> io::Result<()> {
        assert!(into.len() <= 4 << 20, "a length from the process was trusted");
        let mut random = self.1.borrow_mut();
        match random.random_range(0..32) {
            0 => into.fill(0xff),
            1 | 2 => random.fill(into),
            3 if into.len() == 8 => {
                into.copy_from_slice(&(1_u64 << random.random_range(0..64)).to_le_bytes());
            }
            _ => return self.0.read(address, into),
        }
        Ok(())
    }
}

#[test]
fn fuzzed_memory_never_panics() {
    let pythons = [8, 10, 14].into_iter().flat_map(pythons);
    let pythons = Vec::from_iter(pythons.map(|python| Running::start(&python, "pymalloc")));
    let mut survivors = 0;
    fuzz::rounds(600, |random| {
        let Some(running) = pythons.choose(random) else { return };
        let codes = Vec::from_iter(running.facts.codes.choose_multiple(random, 25));
        let (python, memory) = (&running.interpreter, Noisy(running.memory, RefCell::new(random)));
        for code in codes.iter().filter_map(|code| python.read_code(&memory, code.address)) {
            let positions = (0..600).step_by(37).chain([u32::MAX, 1 << 31, u32::MAX >> 1]);
            survivors += positions.filter_map(|position| code.line(position)).count();
        }
        python.object_allocator(&running.elf, running.bias, &memory);
    });
    assert!(survivors > 0 || pythons.is_empty());
}
