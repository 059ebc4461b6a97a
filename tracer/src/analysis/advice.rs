//! What to try next, for each kind of finding.

use super::measured;
use crate::model::{Kind, Language, Memory, Row};

const HOLDER: &str = "The line that allocates need not be the one that holds the reference.";

pub fn advice(kind: Kind, row: &Row) -> String {
    let is_in = |library: &str| {
        let mut modules = row.stack.iter().filter_map(|frame| frame.module.as_deref());
        modules.any(|module| module.contains(library))
    };
    let language = row.blamed_frame().map(|frame| frame.language);
    let step = match kind {
        Kind::Leak if row.stack.is_empty() => {
            return "Trace again with `--heap always` for a minute, as root, and look at the notes for \
                    what could not be probed."
                .to_owned();
        }
        Kind::Leak if row.measured == measured::PROCESSES => {
            return "Close and join each pool, loader or subprocess when it is done, or make it once and \
                    use it again."
                .to_owned();
        }
        Kind::Leak if language == Some(Language::Jit) => {
            "Look for a collection, a cache or an undisposed handle that keeps what this function makes."
        }
        Kind::Leak if language == Some(Language::Native) && !is_in("libc10") => {
            "Find what should free these blocks: a missing free or delete, or a container that is never emptied."
        }
        Kind::Leak if is_in("libc10") || row.measured == measured::TENSORS => {
            "Look for a tensor that outlives its step: a list or a hook that collects them, or a loss \
             that is summed with its graph, where `x.detach()` or `x.item()` would do."
        }
        Kind::Leak => {
            "Look for a list, dict or cache that keeps what this line makes (`functools.lru_cache` \
             on a method keeps `self`), and bound it or empty it."
        }
        Kind::CopyOnWrite => {
            return "Reading a Python object writes its reference count, which copies its page into the \
                    worker. Keep shared data in NumPy or Arrow arrays in place of lists and dicts of \
                    objects, and call `gc.freeze()` before forking."
                .to_owned();
        }
        Kind::Fragmentation => {
            return "Copy small results out of large buffers rather than keeping or shrinking them. Try \
                    `MALLOC_ARENA_MAX=2`, a lower `MALLOC_MMAP_THRESHOLD_`, or jemalloc through `LD_PRELOAD`."
                .to_owned();
        }
        Kind::FirstTouch => {
            return "This line fills memory that another allocated. It stops when that buffer is full: \
                    check that all of it fits, or make it smaller."
                .to_owned();
        }
        Kind::Pool => {
            return "Make the peak smaller (a smaller batch or beam there, `torch.no_grad()` in \
                    validation), empty the cache after it, or try \
                    `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`."
                .to_owned();
        }
        Kind::Plateau => {
            "If that level does not fit, cap the largest batch or sample, or shrink the cache."
        }
        Kind::Step if row.memory == Memory::Gpu => {
            "Nothing to do if it fits. Otherwise make that one peak smaller."
        }
        Kind::Step => "Nothing to do if it fits. Otherwise free it after use.",
    };
    format!("{step} {HOLDER}")
}
