//! Names from symbol tables and DWARF.

use std::os::fd::AsRawFd;

use blazesym::symbolize::{
    CodeInfo, Input, Symbolized, Symbolizer,
    source::{Elf, Source},
};
use rustc_hash::FxHashMap;

use super::{Binary, origin};
use crate::{
    model::{Frame, Language, Origin},
    target::files::Files,
};

/// Template arguments can make a name longer than any screen.
const LONGEST_NAME: usize = 400;

pub(super) struct Names {
    symbolizer: Symbolizer,
    origins: FxHashMap<String, Origin>,
}

impl Default for Names {
    fn default() -> Self {
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).build();
        Self { symbolizer, origins: FxHashMap::default() }
    }
}

impl Names {
    pub fn frames(&mut self, binary: &Binary, address: u64, files: Option<&Files>) -> Vec<Frame> {
        let origins = self.origins.entry(binary.path.clone());
        let module_origin = *origins.or_insert_with(|| origin::of_binary(binary, files));
        let frame = |function: &str, code: Option<&CodeInfo<'_>>| {
            let file = code.map(|code| code.to_path().to_string_lossy().into_owned());
            let function = shorten(function);
            Frame {
                origin: origin::of_native(module_origin, &function, file.as_deref()),
                function,
                file,
                line: code.and_then(|code| code.line).filter(|line| *line != 0),
                module: Some(binary.path.clone()),
                language: Language::Native,
                source: None,
            }
        };
        // The descriptor names the very file that the job mapped, and stays open as long as we do.
        let path = format!("/proc/self/fd/{}", binary.elf.file().as_raw_fd());
        // Damaged or mismatched debug data is an error, which still leaves the symbol table.
        let symbol = [true, false].into_iter().find_map(|debug_syms| {
            let source = Source::Elf(Elf { debug_syms, ..Elf::new(&path) });
            self.symbolizer.symbolize_single(&source, Input::VirtOffset(address)).ok()
        });
        match symbol {
            // A symbol with no size matches everything after it, in a stripped file wrongly.
            // DWARF gives none for a function that is split in two, but vouches for the address.
            Some(Symbolized::Sym(symbol))
                if symbol.size.is_some_and(|size| size > 0)
                    || symbol.code_info.is_some()
                    || binary.elf.function_at(address).is_none_or(|f| f.address == symbol.addr) =>
            {
                let inlined = symbol.inlined.iter().map(|f| frame(&f.name, f.code_info.as_ref()));
                let mut frames = vec![frame(&symbol.name, symbol.code_info.as_deref())];
                for inner in inlined {
                    // A part that the compiler split off a function is that function, inlined.
                    frames.pop_if(|outer| outer.function == inner.function);
                    frames.push(inner);
                }
                frames
            }
            _ => {
                let start = binary.elf.function_at(address).map_or(address, |f| f.address);
                let name = binary.path.rsplit('/').next().unwrap_or_default();
                vec![frame(&format!("{name}+{start:#x}"), None)]
            }
        }
    }
}

/// A name without its parameters, or the suffix that the compiler gave a copy of the function.
fn shorten(name: &str) -> String {
    // glibc's debug data knows its functions by their internal aliases.
    let name = name.strip_prefix("__GI_").unwrap_or(name);
    let name = name.split(" [clone ").next().unwrap_or(name);
    let suffixes = [".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", "@"];
    let end = suffixes.iter().filter_map(|suffix| name.find(suffix)).filter(|at| *at > 0).min();
    let name = &name[..end.unwrap_or(name.len())];
    let unqualified = name.trim_end_matches(['&', ' ']).trim_end_matches(" const");
    let mut depth = 0;
    let parameters = unqualified.char_indices().rev().find(|(_, character)| {
        depth += i32::from(*character == ')') - i32::from(*character == '(');
        depth <= 0
    });
    let name = match parameters {
        Some((at, '(')) if at > 0 && !name[..at].ends_with("operator") => &name[..at],
        _ => name,
    };
    match name.char_indices().nth(LONGEST_NAME) {
        Some((at, _)) => format!("{}…", &name[..at]),
        None => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::shorten;

    #[test]
    fn parameters_and_clone_suffixes_are_dropped() {
        for (name, short) in [
            ("c10::alloc_cpu(unsigned long)", "c10::alloc_cpu"),
            ("A::f(void (*)(int)) const &", "A::f"),
            ("(anonymous namespace)::g<int>(int) [clone .cold]", "(anonymous namespace)::g<int>"),
            ("F::operator()(int)", "F::operator()"),
            ("operator()", "operator()"),
            ("copy.constprop.0", "copy"),
            ("__GI___mremap", "__mremap"),
            ("main", "main"),
        ] {
            assert_eq!(shorten(name), short);
        }
    }
}
