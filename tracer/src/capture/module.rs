//! The executables and libraries that a job has mapped, and where each takes its probes.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
    fs,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::Path,
    rc::Rc,
    sync::Arc,
};

use memcreep_ebpf::{Cookie, flag, shape, slot};

use super::{
    functions::{FUNCTIONS, Function},
    kernel::Point,
};
use crate::{
    model::Probes,
    symbolize::Binary,
    target::{
        cpython::{Interpreter, ObjectAllocator, Unsupported},
        elf::{Elf, Symbol},
        placement,
        process::{self, Mapping},
    },
};

/// Whose malloc a module has.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Allocator {
    Glibc,
    Jemalloc,
    Tcmalloc,
    Mimalloc,
    /// musl, or something unknown.
    Other,
}

impl Allocator {
    pub fn name(self) -> &'static str {
        match self {
            Self::Glibc => "glibc",
            Self::Jemalloc => "jemalloc",
            Self::Tcmalloc => "tcmalloc",
            Self::Mimalloc => "mimalloc",
            Self::Other => "malloc",
        }
    }
}

/// A set of probes that goes in and out together. `None` is those that are always in.
pub type Group = Option<Probes>;

struct Probed {
    function: &'static Function,
    cookie: Cookie,
    symbol: Symbol,
    entry: Point,
    exits: OnceCell<Vec<Point>>,
}

impl Probed {
    fn find_exits(&self, elf: &Elf) -> Vec<Point> {
        let point =
            |flags| move |file_offset| Point { file_offset, cookie: self.cookie.with(flags) };
        let rets = placement::exits(elf, self.symbol).into_iter();
        let mut exits: Vec<_> = rets.map(point(flag::AT_RET | flag::STEPPED)).collect();
        if matches!(self.function.shape, shape::ARRAY | shape::SECOND_ARRAY) {
            let jumps = placement::jumps_to_memset(elf, self.symbol).into_iter();
            exits.extend(jumps.map(point(flag::AT_MEMSET)));
        }
        exits
    }
}

/// A function for each probe that a group has in one module.
#[derive(Default)]
pub struct Plan(Vec<Probed>);

impl Plan {
    fn new(elf: &Elf, flags: u16, find: impl Fn(&Function, &str) -> Option<Symbol>) -> Self {
        let mut found = Vec::new();
        for (number, function) in FUNCTIONS.iter().enumerate() {
            let symbols = function.symbols.iter().filter_map(|name| find(function, name));
            found.extend(symbols.map(|symbol| (function, function.cookie(number), symbol)));
        }
        // One address can have many names. If any of them may throw, it is probed as that one.
        found.sort_by_key(|(function, ..)| (function.needs_result(), !function.may_throw));
        let mut seen = HashSet::new();
        found.retain(|(.., symbol)| seen.insert(symbol.address));
        found.sort_by_key(|(_, cookie, _)| cookie.function());
        let probed = found.into_iter().filter_map(|(function, cookie, symbol)| {
            let (cookie, placed) = (cookie.with(flags), placement::entry(elf, symbol)?);
            let stepped = if placed.emulated { 0 } else { flag::STEPPED };
            let entry = Point { file_offset: placed.file_offset, cookie: cookie.with(stepped) };
            Some(Probed { function, cookie, symbol, entry, exits: OnceCell::new() })
        });
        Self(probed.collect())
    }

    pub fn for_objects(elf: &Elf, allocator: &ObjectAllocator) -> Self {
        Self::new(elf, 0, |function, _| match (function.slot, function.shape) {
            (slot::OBJECTS, shape::SECOND_FREE) => Some(allocator.free),
            (slot::OBJECTS, shape::SECOND_RESIZE) => Some(allocator.realloc),
            (slot::OBJECTS, shape::SECOND_SIZE) => Some(allocator.malloc),
            (slot::OBJECTS, shape::SECOND_ARRAY) => Some(allocator.calloc),
            _ => None,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, address: u64) -> bool {
        self.0.iter().any(|probed| probed.symbol.range().contains(&address))
    }

    /// The instructions to probe, and the functions to give a return probe. Where a return probe
    /// is not safe, each `ret` instruction is probed instead.
    pub fn points(&self, elf: &Elf, return_probes: bool) -> (Vec<Point>, Vec<Point>) {
        let (mut exits, mut entries, mut returns) = (Vec::<Point>::new(), Vec::new(), Vec::new());
        for probed in &self.0 {
            if probed.function.needs_result() && (probed.function.may_throw || !return_probes) {
                exits.extend(probed.exits.get_or_init(|| probed.find_exits(elf)));
            } else if probed.function.needs_result() {
                returns.push(probed.entry);
            }
            entries.push(probed.entry);
        }
        exits.sort_by_key(|point| point.file_offset);
        exits.dedup_by_key(|point| point.file_offset);
        exits.extend(entries);
        (exits, returns)
    }
}

pub struct Module {
    pub id: u32,
    pub binary: Arc<Binary>,
    pub allocator: Option<Allocator>,
    /// As if it were loaded at its link-time addresses.
    pub interpreter: Result<Option<Interpreter>, Unsupported>,
    pub heap: Plan,
    pub tensors: Plan,
    /// The CUDA calls, and PyTorch's out-of-memory hook.
    pub always: Plan,
    pub is_cuda_driver: bool,
}

impl Module {
    fn new(id: u32, elf: Elf, path: String) -> Self {
        let file_name = path.rsplit('/').next().unwrap_or_default();
        let name = elf.soname().unwrap_or(file_name);
        // The symbol table is slow to search, and is needed only where nothing is exported.
        let hidden: HashMap<_, _> = if elf.is_static() || file_name.contains("xla_cuda") {
            let names = FUNCTIONS.iter().flat_map(|function| function.symbols);
            let names: HashSet<_> = names.chain(MARKS.iter().map(|(mark, _)| mark)).collect();
            elf.find_symbols(|name| names.contains(&name)).into_iter().collect()
        } else {
            HashMap::new()
        };
        let find = |name: &str| elf.dynamic_symbol(name).or_else(|| hidden.get(name).copied());
        // Before 2.33, glibc's loader has a malloc of its own, which it uses only at start-up.
        let has_malloc =
            find("malloc").and(find("free")).is_some() && !name.starts_with("ld-linux");
        let marked = MARKS.iter().find_map(|(mark, allocator)| find(mark).and(Some(*allocator)));
        let allocator = has_malloc.then(|| marked.unwrap_or(Allocator::Other));
        let is_glibc = allocator == Some(Allocator::Glibc);
        let header = if is_glibc { flag::GLIBC_HEADER } else { 0 };
        let heap = Plan::new(&elf, header, |function, symbol| {
            // Beside glibc, `new` and `delete` are libstdc++'s, and go through malloc and free.
            let wanted = has_malloc && function.slot == slot::HEAP;
            (wanted && !(is_glibc && function.may_throw)).then(|| find(symbol))?
        });
        let tensors = Plan::new(&elf, 0, |function, symbol| {
            let wanted = function.slot == slot::TENSORS && function.shape != shape::TENSOR_FAILURE;
            wanted.then(|| find(symbol))?
        });
        // Frameworks export stubs under CUDA's names, so its libraries are known by their own.
        let is_cuda_driver = name.starts_with("libcuda.so");
        let always = Plan::new(&elf, 0, |function, symbol| match function.slot {
            slot::CUDA_DRIVER if is_cuda_driver => find(symbol),
            slot::CUDA_RUNTIME if name.starts_with("libcudart") => find(symbol),
            _ => (function.shape == shape::TENSOR_FAILURE).then(|| find(symbol))?,
        });
        let interpreter = Interpreter::find(&elf, &path, 0);
        let is_library = elf.soname().is_some() || name.starts_with("ld-");
        let is_runtime = (has_malloc && is_library) || !matches!(interpreter, Ok(None));
        let binary = Arc::new(Binary { elf, path, is_runtime });
        Self { id, binary, allocator, interpreter, heap, tensors, always, is_cuda_driver }
    }

    /// A path to the very file that is mapped, even if it has been deleted or replaced.
    pub fn probe_path(&self) -> String {
        format!("/proc/self/fd/{}", self.binary.elf.file().as_raw_fd())
    }
}

/// A symbol that gives each allocator away.
const MARKS: [(&str, Allocator); 5] = [
    ("mallctl", Allocator::Jemalloc),
    ("tc_malloc", Allocator::Tcmalloc),
    ("mi_malloc", Allocator::Mimalloc),
    ("gnu_get_libc_version", Allocator::Glibc),
    ("_int_malloc", Allocator::Glibc),
];

/// Every module seen so far. Each keeps its file open, so its inode number is not reused.
#[derive(Default)]
pub struct Modules {
    known: HashMap<(u64, u64), Rc<Module>>,
    by_mapping: HashMap<(String, u64, String), Rc<Module>>,
}

impl Modules {
    pub fn mapped(&mut self, pid: u32, mapping: &Mapping) -> Option<Rc<Module>> {
        let key = (mapping.device.clone(), mapping.inode, mapping.path.clone());
        if let Some(module) = self.by_mapping.get(&key) {
            return Some(Rc::clone(module));
        }
        let range = &mapping.range;
        let exact = format!("/proc/{pid}/map_files/{:x}-{:x}", range.start, range.end);
        // `map_files` needs CAP_SYS_ADMIN, and the range may be out of date. Either way the name
        // is trusted only if it leads to the same inode. An overlay can show another number, so
        // `map_files` is also trusted where it names the same path.
        let is_same =
            |path: &Path| fs::metadata(path).is_ok_and(|file| file.ino() == mapping.inode);
        let names_it = |link: std::path::PathBuf| link.to_string_lossy().starts_with(&mapping.path);
        let by_name = process::path_in(pid, &mapping.path);
        let exact = Path::new(&exact);
        let path = if is_same(exact) || (exact.exists() && fs::read_link(exact).is_ok_and(names_it))
        {
            exact
        } else {
            Some(by_name.as_path()).filter(|path| is_same(path))?
        };
        let module = self.open(path, &mapping.path)?;
        self.by_mapping.insert(key, Rc::clone(&module));
        Some(module)
    }

    /// `name` is what the job calls the file.
    pub fn open(&mut self, path: &Path, name: &str) -> Option<Rc<Module>> {
        let elf = Elf::open(path).ok()?;
        let file = elf.file().metadata().ok()?;
        let id = self.known.len() as u32;
        let open = || Rc::new(Module::new(id, elf, name.to_owned()));
        Some(Rc::clone(self.known.entry((file.dev(), file.ino())).or_insert_with(open)))
    }
}
