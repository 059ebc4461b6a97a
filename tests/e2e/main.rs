//! End-to-end tests: the real binary and real probes, on the jobs in `tests/jobs` and
//! `tests/workloads`. `cargo xtask test` fetches what they need and runs them as root.
#![cfg(test)]

pub mod support;

mod command;
mod containers;
mod epochs;
mod exports;
mod fixture;
mod fuzz;
mod gpu;
mod harness;
mod native;
mod oom;
mod python;
mod smoke;
mod tree;
mod workloads;
