//! The values of `Row::measured` by which one verdict knows another.

pub const HEAP: &str = "heap blocks";
pub const CHUNKS: &str = "large heap blocks";
pub const MAPPINGS: &str = "mappings";
pub const SHARED: &str = "shared memory mappings";
pub const ARENAS: &str = "Python object arenas";
pub const HEAP_PAGES: &str = "resident heap pages";
pub const PAGES: &str = "resident pages";
pub const TENSORS: &str = "tensors";
pub const UNTRACED: &str = "resident memory";
pub const PROCESSES: &str = "child processes";
