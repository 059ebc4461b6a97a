//! What the profile formats share: merging, subtracting and numbering stacks.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Frame, Profile, Sample, Stack};

/// Stands in for an empty stack, whose bytes a viewer would otherwise drop.
pub const NO_STACK: &str = "[no stack]";

/// The stacks that hold more in `after` than in `before`, each with what it gained.
pub fn growth(before: &Profile, after: &Profile) -> Profile {
    let earlier = merged(before);
    let earlier: FxHashMap<_, _> = earlier.iter().map(|sample| (&sample.stack, sample)).collect();
    let mut samples = merged(after);
    samples.retain_mut(|sample| {
        if let Some(earlier) = earlier.get(&sample.stack) {
            sample.bytes = sample.bytes.saturating_sub(earlier.bytes);
            sample.blocks = sample.blocks.saturating_sub(earlier.blocks);
        }
        sample.bytes > 0
    });
    let title = format!("growth from {} to {}", before.title, after.title);
    Profile { title, memory: after.memory, samples }
}

/// One sample for each stack that holds anything, in order of first appearance. No stack is empty.
pub fn merged(profile: &Profile) -> Vec<Sample> {
    let no_stack: Stack = Arc::new([Arc::new(Frame::marker(NO_STACK))]);
    let mut places = FxHashMap::default();
    let mut samples = Vec::new();
    for sample in profile.samples.iter().filter(|sample| sample.bytes > 0) {
        let stack = if sample.stack.is_empty() { &no_stack } else { &sample.stack };
        let place = *places.entry(stack).or_insert_with(|| {
            samples.push(Sample { stack: stack.clone(), bytes: 0, blocks: 0 });
            samples.len() - 1
        });
        let total = &mut samples[place];
        total.bytes = total.bytes.saturating_add(sample.bytes);
        total.blocks = total.blocks.saturating_add(sample.blocks);
    }
    samples
}

/// Numbers distinct values from zero.
pub struct Table<T> {
    numbers: FxHashMap<T, usize>,
    pub values: Vec<T>,
}

impl<T: Copy + Eq + Hash> Table<T> {
    pub fn new() -> Self {
        Self { numbers: FxHashMap::default(), values: Vec::new() }
    }

    pub fn number(&mut self, value: T) -> usize {
        *self.numbers.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::flat;
    use super::*;

    #[test]
    fn growth_merges_equal_stacks_and_keeps_those_that_grew() {
        let before = flat(&[("grew", 5), ("same", 7), ("grew", 5), ("shrank", 9), ("gone", 1)]);
        let after = flat(&[("grew", 8), ("shrank", 2), ("same", 7), ("grew", 8), ("new", 3)]);
        let growth = growth(&before, &after);
        let samples = growth.samples.iter();
        let found: Vec<_> = samples.map(|s| (&*s.stack[0].function, s.bytes, s.blocks)).collect();
        assert_eq!(found, [("grew", 6, 0), ("new", 3, 1)]);
    }
}
