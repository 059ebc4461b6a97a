//! Adds up the profiles of many recordings, one recording at a time.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Merged;
use crate::analysis::{Analysis, Moment};
use crate::model::{Frame, Memory, Profile, Sample, Stack};

/// Each distinct stack is kept once, however many recordings and moments have it.
pub struct ProfileSum<'a> {
    merged: &'a Merged,
    wanted: Vec<Sum>,
    numbers: FxHashMap<Stack, u32>,
    stacks: Vec<Stack>,
}

struct Sum {
    memory: Memory,
    moment: Moment,
    title: String,
    /// Bytes and blocks, by the number of the stack.
    held: FxHashMap<u32, [u64; 2]>,
}

impl<'a> ProfileSum<'a> {
    pub fn new(merged: &'a Merged, wanted: &[(Memory, Moment)]) -> Self {
        let sum = |&(memory, moment)| Sum {
            memory,
            moment,
            title: String::new(),
            held: FxHashMap::default(),
        };
        let (numbers, stacks) = Default::default();
        Self { merged, wanted: wanted.iter().map(sum).collect(), numbers, stacks }
    }

    /// `node` is the recording's place among those that were merged.
    pub fn add(&mut self, node: usize, analysis: &Analysis) {
        // Hashing a stack's text is slow. While the analysis lives, its address names it as well.
        let mut by_address = FxHashMap::<*const [Arc<Frame>], u32>::default();
        for sum in &mut self.wanted {
            if node == self.merged.lead {
                sum.title = analysis.title(sum.memory, sum.moment);
            }
            let profile = analysis.profile(sum.memory, self.merged.moment_in(node, sum.moment));
            for Sample { stack, bytes, blocks } in profile.samples {
                let number = by_address.entry(Arc::as_ptr(&stack)).or_insert_with(|| {
                    *self.numbers.entry(Arc::clone(&stack)).or_insert_with(|| {
                        self.stacks.push(stack);
                        self.stacks.len() as u32 - 1
                    })
                });
                let held = sum.held.entry(*number).or_default();
                *held = [held[0].saturating_add(bytes), held[1].saturating_add(blocks)];
            }
        }
    }

    /// In the order in which they were wanted. Equal stacks share one allocation.
    pub fn finish(self) -> impl Iterator<Item = Profile> + use<> {
        let (stacks, count) = (self.stacks, self.merged.clocks.len());
        self.wanted.into_iter().map(move |Sum { memory, moment, title, held }| {
            let mut held = Vec::from_iter(held);
            held.sort_unstable();
            let sample = |(number, [bytes, blocks]): (u32, [u64; 2])| Sample {
                stack: Arc::clone(&stacks[number as usize]),
                bytes,
                blocks,
            };
            let title = match (count, moment) {
                (1, _) => title,
                (_, Moment::Peak) => format!("{title} of each of {count} recordings"),
                _ => format!("{title}, over {count} recordings"),
            };
            Profile { title, memory, samples: held.into_iter().map(sample).collect() }
        })
    }
}
