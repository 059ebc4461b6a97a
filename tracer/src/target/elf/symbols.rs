//! Symbols: by hash, by a pass over the tables, and by the slot that the loader fills with one.

use std::ops::Range;

use object::elf::{self, GnuHashHeader, HashHeader, Rela64, Sym64};
use object::{LittleEndian as Le, U16, U32};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Elf, MAX_NAME_BYTES, name_at};

/// Real hash chains have a handful of links; a damaged one may be a loop.
const MAX_CHAIN: usize = 4096;
const SYMBOL_BYTES: u64 = size_of::<Sym64<Le>>() as u64;
const RELOCATION_BYTES: u64 = size_of::<Rela64<Le>>() as u64;

/// A function or variable, at its link-time address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol {
    pub address: u64,
    pub size: u64,
}

impl Symbol {
    pub fn range(self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
}

/// A symbol that the file reaches through its global offset table.
#[derive(Clone, Debug)]
pub struct Import {
    pub name: String,
    /// The file's own definition, which another module may override.
    pub definition: Option<Symbol>,
}

/// A GNU hash table, past its Bloom filter.
struct GnuTable {
    bucket_count: u64,
    first_symbol: u64,
    buckets: u64,
}

impl Elf {
    /// The exported definition of `name`, in its default version if it has one. An IFUNC gives
    /// `None`, because its address is that of the resolver.
    pub fn dynamic_symbol(&self, name: &str) -> Option<Symbol> {
        let mut older = None;
        for index in self.gnu_chain(name).or_else(|| self.sysv_chain(name))? {
            let entry = self.dynamic_entry(index)?;
            if entry.st_shndx.get(Le) == elf::SHN_UNDEF
                || self.dynamic_string(entry.st_name.get(Le).into()).as_deref() != Some(name)
            {
                continue;
            }
            let version =
                self.tag(elf::DT_VERSYM).and_then(|at| self.element::<U16<Le>>(at, index));
            if version.is_none_or(|version| version.get(Le) & elf::VERSYM_HIDDEN == 0) {
                return definition(&entry);
            }
            older = older.or(definition(&entry));
        }
        older
    }

    /// Every definition in `.dynsym` and `.symtab` whose name, less any version, is wanted.
    /// This reads both tables whole.
    pub fn find_symbols(&self, wanted: impl Fn(&str) -> bool) -> Vec<(String, Symbol)> {
        let mut found = Vec::new();
        let mut seen = FxHashSet::default();
        for (entries, strings) in self.symbol_tables() {
            let Some(strings) = self.read(strings.start, strings.end - strings.start) else {
                continue;
            };
            for entry in &entries {
                let Some(symbol) = definition(entry) else { continue };
                let Some(name) = name_at(&strings, entry.st_name.get(Le)) else { continue };
                let name = name.split_once('@').map_or(name, |(name, _version)| name);
                if wanted(name) && seen.insert((name.to_owned(), symbol.address)) {
                    found.push((name.to_owned(), symbol));
                }
            }
        }
        found
    }

    /// The function symbol that covers `address`. This is slow: try [`Self::function_at`] first.
    pub fn function_symbol_at(&self, address: u64) -> Option<Symbol> {
        self.symbol_tables()
            .flat_map(|(entries, _)| entries)
            .filter(|entry| entry.st_type() == elf::STT_FUNC)
            .filter_map(|entry| definition(&entry))
            .find(|symbol| symbol.range().contains(&address))
    }

    /// The symbol whose address the loader stores at `slot`.
    pub fn import_at(&self, slot: u64) -> Option<Import> {
        let index = *self.slots.get_or_init(|| self.read_slots()).get(&slot)?;
        let entry = self.dynamic_entry(index.into())?;
        let name = self.dynamic_string(entry.st_name.get(Le).into())?;
        Some(Import { name, definition: definition(&entry) })
    }

    pub(super) fn dynamic_string(&self, offset: u64) -> Option<String> {
        let address = self.tag(elf::DT_STRTAB)?.checked_add(offset)?;
        name_at(&self.bytes_up_to(address, MAX_NAME_BYTES)?, 0).map(str::to_owned)
    }

    fn dynamic_entry(&self, index: u64) -> Option<Sym64<Le>> {
        self.element(self.tag(elf::DT_SYMTAB)?, index)
    }

    fn word(&self, address: u64, index: u64) -> Option<u32> {
        self.element::<U32<Le>>(address, index).map(|word| word.get(Le))
    }

    fn gnu_table(&self) -> Option<GnuTable> {
        let address = self.tag(elf::DT_GNU_HASH)?;
        let header: GnuHashHeader<Le> = self.element(address, 0)?;
        let filter_end = size_of_val(&header) as u64 + 8 * u64::from(header.bloom_count.get(Le));
        Some(GnuTable {
            bucket_count: header.bucket_count.get(Le).into(),
            first_symbol: header.symbol_base.get(Le).into(),
            buckets: address.checked_add(filter_end)?,
        })
    }

    /// The index and hash of each symbol in the chain that begins with symbol `first`.
    fn gnu_links(&self, table: &GnuTable, first: u32) -> Vec<(u64, u32)> {
        let mut links = Vec::new();
        for index in (u64::from(first)..).take(if first == 0 { 0 } else { MAX_CHAIN }) {
            let Some(link) = index.checked_sub(table.first_symbol) else { break };
            let Some(hash) = self.word(table.buckets, table.bucket_count + link) else { break };
            links.push((index, hash));
            if hash & 1 != 0 {
                break;
            }
        }
        links
    }

    fn gnu_chain(&self, name: &str) -> Option<Vec<u64>> {
        let table = self.gnu_table()?;
        let hash = elf::gnu_hash(name.as_bytes());
        let first = self.word(table.buckets, u64::from(hash).checked_rem(table.bucket_count)?)?;
        let links = self.gnu_links(&table, first).into_iter();
        Some(links.filter(|(_, other)| other | 1 == hash | 1).map(|(index, _)| index).collect())
    }

    fn sysv_chain(&self, name: &str) -> Option<Vec<u64>> {
        let address = self.tag(elf::DT_HASH)?;
        let header: HashHeader<Le> = self.element(address, 0)?;
        let buckets = address.checked_add(size_of_val(&header) as u64)?;
        let bucket_count = u64::from(header.bucket_count.get(Le));
        let link = |at| self.word(buckets, at).filter(|&index| index != 0).map(u64::from);
        let first = link(u64::from(elf::hash(name.as_bytes())).checked_rem(bucket_count)?);
        let chain = std::iter::successors(first, |index| link(bucket_count + index));
        Some(chain.take(MAX_CHAIN).collect())
    }

    /// The entries of `.dynsym` and of `.symtab`, each with the file range of its names.
    fn symbol_tables(&self) -> impl Iterator<Item = (Vec<Sym64<Le>>, Range<u64>)> {
        [Self::dynamic_table, Self::static_table].into_iter().filter_map(|read| read(self))
    }

    fn dynamic_table(&self) -> Option<(Vec<Sym64<Le>>, Range<u64>)> {
        // Only the hash tables tell how many symbols there are.
        let count = if let Some(table) = self.gnu_table() {
            let buckets: Vec<U32<Le>> = self.array(table.buckets, table.bucket_count)?;
            let last_chain = buckets.iter().map(|first| first.get(Le)).max()?;
            self.gnu_links(&table, last_chain).last()?.0 + 1
        } else {
            self.element::<HashHeader<Le>>(self.tag(elf::DT_HASH)?, 0)?.chain_count.get(Le).into()
        };
        let strings = self.file_offset(self.tag(elf::DT_STRTAB)?)?;
        let strings = strings..strings.checked_add(self.tag(elf::DT_STRSZ)?)?;
        Some((self.array(self.tag(elf::DT_SYMTAB)?, count)?, strings))
    }

    fn static_table(&self) -> Option<(Vec<Sym64<Le>>, Range<u64>)> {
        let headers = &self.section_table().headers;
        let table = headers.iter().find(|header| header.sh_type.get(Le) == elf::SHT_SYMTAB)?;
        let strings = headers.get(table.sh_link.get(Le) as usize)?;
        let start = strings.sh_offset.get(Le);
        let strings = start..start.checked_add(strings.sh_size.get(Le))?;
        let count = table.sh_size.get(Le) / SYMBOL_BYTES;
        Some((self.read_array(table.sh_offset.get(Le), count)?, strings))
    }

    fn read_slots(&self) -> FxHashMap<u64, u32> {
        [(elf::DT_JMPREL, elf::DT_PLTRELSZ), (elf::DT_RELA, elf::DT_RELASZ)]
            .into_iter()
            .filter_map(|(start, size)| {
                self.array::<Rela64<Le>>(self.tag(start)?, self.tag(size)? / RELOCATION_BYTES)
            })
            .flatten()
            .filter(|entry| {
                matches!(entry.r_type(Le, false), elf::R_X86_64_JUMP_SLOT | elf::R_X86_64_GLOB_DAT)
            })
            .map(|entry| (entry.r_offset.get(Le), entry.r_sym(Le, false)))
            .collect()
    }
}

/// The symbol, if its value is the address of something in this file.
fn definition(entry: &Sym64<Le>) -> Option<Symbol> {
    let placed = !matches!(entry.st_shndx.get(Le), elf::SHN_UNDEF | elf::SHN_ABS | elf::SHN_COMMON);
    (placed && matches!(entry.st_type(), elf::STT_FUNC | elf::STT_OBJECT | elf::STT_NOTYPE))
        .then(|| Symbol { address: entry.st_value.get(Le), size: entry.st_size.get(Le) })
}
