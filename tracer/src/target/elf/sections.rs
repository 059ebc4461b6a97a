//! Sections, and the function bounds that the unwind sections record.

use std::fmt;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, UnwindSection};
use object::LittleEndian as Le;
use object::elf::{self, SectionHeader64};

use super::{Elf, Symbol, name_at};

type Fetch = Box<dyn FnOnce() -> Vec<u8> + Send>;

/// A section's bytes. They are read when first dereferenced, and the file stays open until then.
/// Whatever the file has lost by that time reads as zeros.
#[derive(Clone)]
pub struct SectionData {
    len: usize,
    bytes: Arc<LazyLock<Vec<u8>, Fetch>>,
}

impl SectionData {
    /// The section's size, without reading it.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl Default for SectionData {
    fn default() -> Self {
        Self { len: 0, bytes: Arc::new(LazyLock::new(Box::new(Vec::new))) }
    }
}

impl Deref for SectionData {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for SectionData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SectionData").field("len", &self.len).finish_non_exhaustive()
    }
}

#[derive(Debug, Default)]
pub(super) struct Table {
    pub(super) headers: Vec<SectionHeader64<Le>>,
    names: Vec<u8>,
}

/// The unwind sections, kept so that every user shares one copy.
#[derive(Debug)]
pub(super) struct Unwind {
    index: Option<(u64, SectionData)>,
    frames: Option<(u64, SectionData)>,
}

impl Elf {
    /// The address and contents of a section. `.eh_frame` and `.eh_frame_hdr` are found without
    /// section headers too; `.eh_frame` then runs to the end of its segment.
    pub fn section(&self, name: &str) -> Option<(u64, SectionData)> {
        match name {
            ".eh_frame" => self.unwind().frames.clone(),
            ".eh_frame_hdr" => self.unwind().index.clone(),
            _ => self.named_section(name),
        }
    }

    /// The function, or split-off part of one, that `.eh_frame` says holds `address`.
    pub fn function_at(&self, address: u64) -> Option<Symbol> {
        let Unwind { index, frames } = self.unwind();
        let (frames_address, frames) = frames.as_ref()?;
        let frames = EhFrame::new(frames, gimli::LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(*frames_address);
        let entry = if let Some((index_address, index)) = index {
            let bases = bases.set_eh_frame_hdr(*index_address);
            let index = EhFrameHdr::new(index, gimli::LittleEndian).parse(&bases, 8).ok()?;
            let pointer = index.table()?.lookup(address, &bases).ok()?.direct().ok()?;
            let offset = gimli::EhFrameOffset(pointer.checked_sub(*frames_address)? as usize);
            frames.fde_from_offset(&bases, offset, EhFrame::cie_from_offset).ok()?
        } else {
            frames.fde_for_address(&bases, address, EhFrame::cie_from_offset).ok()?
        };
        let function = Symbol { address: entry.initial_address(), size: entry.len() };
        function.range().contains(&address).then_some(function)
    }

    pub(super) fn section_table(&self) -> &Table {
        self.sections.get_or_init(|| self.read_section_table().unwrap_or_default())
    }

    fn read_section_table(&self) -> Option<Table> {
        let headers: Vec<SectionHeader64<Le>> =
            self.read_array(self.header.e_shoff.get(Le), self.header.e_shnum.get(Le).into())?;
        let names = headers.get(usize::from(self.header.e_shstrndx.get(Le)))?;
        let names = self.read(names.sh_offset.get(Le), names.sh_size.get(Le))?;
        Some(Table { headers, names })
    }

    fn named_section(&self, name: &str) -> Option<(u64, SectionData)> {
        let Table { headers, names } = self.section_table();
        let header = headers.iter().find(|header| {
            header.sh_type.get(Le) != elf::SHT_NOBITS
                && name_at(names, header.sh_name.get(Le)) == Some(name)
        })?;
        let data = self.defer(header.sh_offset.get(Le), header.sh_size.get(Le))?;
        Some((header.sh_addr.get(Le), data))
    }

    fn unwind(&self) -> &Unwind {
        self.unwind.get_or_init(|| {
            let index = self.named_section(".eh_frame_hdr").or_else(|| {
                let segment = self.segment(elf::PT_GNU_EH_FRAME)?;
                Some((segment.address, self.defer(segment.offset, segment.size)?))
            });
            let frames = self.named_section(".eh_frame").or_else(|| {
                let (address, index) = index.as_ref()?;
                let bases = BaseAddresses::default().set_eh_frame_hdr(*address);
                let index = EhFrameHdr::new(index, gimli::LittleEndian).parse(&bases, 8).ok()?;
                let start = index.eh_frame_ptr().direct().ok()?;
                Some((start, self.defer(self.file_offset(start)?, self.room_at(start)?)?))
            });
            let index = index.filter(|(address, data)| self.is_sound_index(*address, data.len()));
            Unwind { index, frames }
        })
    }

    /// Whether `.eh_frame_hdr` has the encodings that linkers use, and as many entries as it
    /// claims. gimli's search multiplies by that count unchecked.
    fn is_sound_index(&self, address: u64, len: usize) -> bool {
        let Some([1, 0x1b, 0x03, 0x3b, _, _, _, _, count @ ..]) =
            self.element::<[u8; 12]>(address, 0)
        else {
            return false;
        };
        12 + 8 * u64::from(u32::from_le_bytes(count)) <= len as u64
    }

    fn defer(&self, offset: u64, size: u64) -> Option<SectionData> {
        let len = self.readable(offset, size)?;
        let file = Arc::clone(&self.file);
        let fetch: Fetch = Box::new(move || {
            let mut bytes = vec![0; len];
            if let Err(error) = file.read_exact_at(&mut bytes, offset) {
                log::debug!("cannot read the ELF section at offset {offset:#x}: {error}");
            }
            bytes
        });
        Some(SectionData { len, bytes: Arc::new(LazyLock::new(fetch)) })
    }
}
