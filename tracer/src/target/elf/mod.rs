//! An x86-64 ELF file that a traced process has mapped.
//!
//! The file belongs to someone else and may be rewritten or cut short at any moment, so it is read
//! piece by piece with `pread`: touching a mapping past the file's new end would raise SIGBUS.
//! Every address here is a link-time virtual address.

mod sections;
mod symbols;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64};
use object::{LittleEndian as Le, Pod};
use rustc_hash::FxHashMap;

pub use sections::SectionData;
pub use symbols::{Import, Symbol};

const PAGE_BYTES: u64 = 4096;
/// The most that is read in one piece. A sparse file can claim any size at no cost to its owner.
const MAX_READ_BYTES: u64 = 1 << 30;
const MAX_DYNAMIC_ENTRIES: u64 = 4096;

/// An open executable or shared library.
#[derive(Debug)]
pub struct Elf {
    file: Arc<File>,
    file_bytes: u64,
    header: FileHeader64<Le>,
    segments: Vec<Segment>,
    dynamic: Vec<Dyn64<Le>>,
    soname: Option<String>,
    sections: OnceLock<sections::Table>,
    unwind: OnceLock<sections::Unwind>,
    /// The index of the dynamic symbol that fills each slot of the global offset table.
    slots: OnceLock<FxHashMap<u64, u32>>,
}

/// The part of a segment that the file backs.
#[derive(Clone, Copy, Debug)]
struct Segment {
    kind: u32,
    executable: bool,
    address: u64,
    offset: u64,
    size: u64,
}

impl Segment {
    /// `None` if the segment wraps around, so that sums inside one cannot overflow.
    fn new(header: &ProgramHeader64<Le>) -> Option<Self> {
        let (address, offset) = (header.p_vaddr.get(Le), header.p_offset.get(Le));
        let size = header.p_filesz.get(Le);
        address.max(offset).checked_add(size)?;
        let executable = header.p_flags.get(Le) & elf::PF_X != 0;
        Some(Self { kind: header.p_type.get(Le), executable, address, offset, size })
    }
}

impl Elf {
    /// Reads the headers and nothing else. `path` is used as given, since a link under
    /// `/proc/PID/map_files` resolves to a name that may belong to another file.
    pub fn open(path: &Path) -> io::Result<Self> {
        // Merely opening a device can have an effect, so the kind is checked first as well.
        regular_file_bytes(&fs::metadata(path)?)?;
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(path)?;
        let file_bytes = regular_file_bytes(&file.metadata()?)?;
        let header = read_header(&file).ok_or_else(|| invalid("not an x86-64 ELF program"))?;
        let mut this = Self {
            file: Arc::new(file),
            file_bytes,
            header,
            segments: Vec::new(),
            dynamic: Vec::new(),
            soname: None,
            sections: OnceLock::new(),
            unwind: OnceLock::new(),
            slots: OnceLock::new(),
        };
        let headers = this
            .read_array(header.e_phoff.get(Le), header.e_phnum.get(Le).into())
            .ok_or_else(|| invalid("the ELF program headers are cut short"))?;
        this.segments = headers.iter().filter_map(Segment::new).collect();
        this.dynamic = this.read_dynamic().unwrap_or_default();
        this.soname = this.tag(elf::DT_SONAME).and_then(|name| this.dynamic_string(name));
        Ok(this)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn soname(&self) -> Option<&str> {
        self.soname.as_deref()
    }

    /// The libraries that it names.
    pub fn needed(&self) -> impl Iterator<Item = String> {
        let entries = self.dynamic.iter().filter(|entry| entry.d_tag.get(Le) == elf::DT_NEEDED);
        entries.filter_map(|entry| self.dynamic_string(entry.d_val.get(Le)))
    }

    /// Its own list of folders to find them in.
    pub fn search_path(&self) -> Option<String> {
        self.dynamic_string(self.tag(elf::DT_RUNPATH).or_else(|| self.tag(elf::DT_RPATH))?)
    }

    /// Whether this is a program that loads no libraries, position-independent or not.
    pub fn is_static(&self) -> bool {
        let is_program = self.header.e_type.get(Le) == elf::ET_EXEC
            || self.tag(elf::DT_FLAGS_1).is_some_and(|flags| flags & u64::from(elf::DF_1_PIE) != 0);
        is_program && self.segment(elf::PT_INTERP).is_none() && self.tag(elf::DT_NEEDED).is_none()
    }

    /// Where in the file the byte at `address` is stored.
    pub fn file_offset(&self, address: u64) -> Option<u64> {
        self.load_at(address).map(|load| load.offset + (address - load.address))
    }

    /// The address of the byte stored at `file_offset`.
    #[cfg(test)]
    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        self.loads()
            .find(|load| (load.offset..load.offset + load.size).contains(&file_offset))
            .map(|load| load.address + (file_offset - load.offset))
    }

    /// Whether `address` lies in an executable segment.
    pub fn is_code(&self, address: u64) -> bool {
        self.load_at(address).is_some_and(|load| load.executable)
    }

    /// What to add (wrapping) to a link-time address to get the run-time one, given an executable
    /// mapping of this file.
    pub fn bias(&self, mapping_start: u64, mapping_file_offset: u64) -> Option<u64> {
        // A mapping begins on a page boundary, which in lld's layout is still inside the segment
        // before. Hence only executable segments count, and the last that covers the page wins.
        let load = self.loads().rfind(|load| {
            let first_page = load.offset - load.offset % PAGE_BYTES;
            load.executable && (first_page..load.offset + load.size).contains(&mapping_file_offset)
        })?;
        let linked_at = load.address.wrapping_sub(load.offset).wrapping_add(mapping_file_offset);
        Some(mapping_start.wrapping_sub(linked_at))
    }

    /// The file's `len` bytes at `address`, if one segment holds them all.
    pub fn bytes(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        self.array(address, len as u64)
    }

    /// Like [`Self::bytes`], but stops at the segment's end.
    pub fn bytes_up_to(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        self.array(address, self.room_at(address)?.min(len as u64))
    }

    fn loads(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    fn load_at(&self, address: u64) -> Option<&Segment> {
        self.loads().find(|load| (load.address..load.address + load.size).contains(&address))
    }

    /// The bytes from `address` to the end of its segment.
    fn room_at(&self, address: u64) -> Option<u64> {
        self.load_at(address).map(|load| load.address + load.size - address)
    }

    fn segment(&self, kind: u32) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    fn read_dynamic(&self) -> Option<Vec<Dyn64<Le>>> {
        let segment = self.segment(elf::PT_DYNAMIC)?;
        let count = (segment.size / size_of::<Dyn64<Le>>() as u64).min(MAX_DYNAMIC_ENTRIES);
        let entries: Vec<Dyn64<Le>> = self.read_array(segment.offset, count)?;
        Some(entries.into_iter().take_while(|entry| entry.d_tag.get(Le) != elf::DT_NULL).collect())
    }

    fn tag(&self, tag: i64) -> Option<u64> {
        let entry = self.dynamic.iter().find(|entry| entry.d_tag.get(Le) == tag)?;
        Some(entry.d_val.get(Le))
    }

    /// Element `index` of the array at `address`.
    fn element<T: Pod>(&self, address: u64, index: u64) -> Option<T> {
        self.array(address.checked_add(index.checked_mul(size_of::<T>() as u64)?)?, 1)?.pop()
    }

    fn array<T: Pod>(&self, address: u64, count: u64) -> Option<Vec<T>> {
        if count.checked_mul(size_of::<T>() as u64)? > self.room_at(address)? {
            return None;
        }
        self.read_array(self.file_offset(address)?, count)
    }

    fn read_array<T: Pod>(&self, offset: u64, count: u64) -> Option<Vec<T>> {
        let bytes = self.read(offset, count.checked_mul(size_of::<T>() as u64)?)?;
        Some(object::pod::slice_from_all_bytes(&bytes).ok()?.to_vec())
    }

    fn read(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.readable(offset, size)?];
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        Some(bytes)
    }

    /// `size`, if that much may be read at `offset`.
    fn readable(&self, offset: u64, size: u64) -> Option<usize> {
        (size <= MAX_READ_BYTES && offset.checked_add(size)? <= self.file_bytes)
            .then_some(size as usize)
    }
}

fn regular_file_bytes(metadata: &fs::Metadata) -> io::Result<u64> {
    metadata.is_file().then_some(metadata.len()).ok_or_else(|| invalid("not a regular file"))
}

fn read_header(file: &File) -> Option<FileHeader64<Le>> {
    let mut bytes = [0; size_of::<FileHeader64<Le>>()];
    file.read_exact_at(&mut bytes, 0).ok()?;
    let (header, _) = object::pod::from_bytes::<FileHeader64<Le>>(&bytes).ok()?;
    let supported = header.e_ident.magic == elf::ELFMAG
        && header.e_ident.class == elf::ELFCLASS64
        && header.e_ident.data == elf::ELFDATA2LSB
        && header.e_machine.get(Le) == elf::EM_X86_64
        && matches!(header.e_type.get(Le), elf::ET_EXEC | elf::ET_DYN)
        && usize::from(header.e_phentsize.get(Le)) == size_of::<ProgramHeader64<Le>>();
    supported.then_some(*header)
}

fn invalid(reason: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

/// The longest symbol or section name that is recognised.
const MAX_NAME_BYTES: usize = 4096;

/// The name at `offset` in a string table.
fn name_at(strings: &[u8], offset: u32) -> Option<&str> {
    let rest = strings.get(offset as usize..)?;
    let rest = rest.get(..MAX_NAME_BYTES).unwrap_or(rest);
    std::ffi::CStr::from_bytes_until_nul(rest).ok()?.to_str().ok()
}
