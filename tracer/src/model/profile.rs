//! Live memory by stack at one moment, which is what a flame graph draws.

use super::{Memory, Stack};

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// Which job and which moment: `python train.py, epoch 3`.
    pub title: String,
    pub memory: Memory,
    /// Equal stacks may appear more than once.
    pub samples: Vec<Sample>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub stack: Stack,
    pub bytes: u64,
    pub blocks: u64,
}
