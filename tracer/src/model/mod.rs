//! The values that the other modules exchange. No I/O, and no import from the rest of memcreep.
//!
//! Every type reachable from [`Event`] is part of the recording format, which stores fields and
//! variants by position: append variants, and change nothing else without a new format version.

mod event;
mod finding;
mod frame;
mod node;
mod profile;
mod site;
mod snapshot;
mod tick;
pub mod units;

pub use event::*;
pub use finding::*;
pub use frame::*;
pub use node::*;
pub use profile::*;
pub use site::*;
pub use snapshot::*;
pub use tick::*;

/// Nanoseconds since the trace began.
pub type Nanos = u64;

/// One second, in [`Nanos`].
pub const SECOND: Nanos = 1_000_000_000;

/// A time in [`Nanos`] as seconds.
pub fn seconds(time: Nanos) -> f64 {
    time as f64 / SECOND as f64
}
