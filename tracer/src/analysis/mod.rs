//! Turns events into findings. No I/O and no clock, so a replay equals the live run.

pub mod trend;
