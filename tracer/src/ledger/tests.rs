//! The ledger against models that are too naive to be wrong.

use std::collections::BTreeMap;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;
use crate::model::{Layer, ProcessId, SECOND, StackId, Touch};

const PAGE: u64 = 4096;
const BASE: u64 = 1 << 30;

/// Follows a ledger only through the changes that it reports, as a recording does.
#[derive(Default)]
struct Follower(BTreeMap<(Layer, u32), (u64, u64)>);

impl Follower {
    fn catch_up(&mut self, totals: &mut Totals) -> BTreeMap<(Layer, u32), (u64, u64)> {
        let mut levels = Vec::new();
        totals.take_changes(ProcessId(0), &mut levels);
        for level in levels {
            self.0.insert((level.site.layer, level.site.stack.0), (level.bytes, level.blocks));
        }
        self.0.retain(|_, level| *level != (0, 0));
        self.0.clone()
    }
}

fn block(size: u64, interval: u32, stack: u32) -> Block {
    Block { size, interval, overhead: 0, layer: Layer::Heap, stack: StackId(stack) }
}

#[derive(Clone, Debug)]
enum HeapStep {
    Allocate { address: u64, size: u64, stack: u32 },
    Free(u64),
    BeginResize { thread: u32, address: u64 },
    EndResize { thread: u32, is_gone: bool },
}

fn heap_step() -> impl Strategy<Value = HeapStep> {
    prop_oneof![
        3 => (0..16u64, 0..5000u64, 0..4u32)
            .prop_map(|(address, size, stack)| HeapStep::Allocate { address, size, stack }),
        2 => (0..16u64).prop_map(HeapStep::Free),
        1 => (0..3u32, 0..16u64).prop_map(|(thread, address)| HeapStep::BeginResize { thread, address }),
        1 => (0..3u32, any::<bool>()).prop_map(|(thread, is_gone)| HeapStep::EndResize { thread, is_gone }),
    ]
}

#[derive(Clone, Debug)]
enum MapStep {
    Map { at: u64, pages: u64, stack: u32 },
    Unmap { at: u64, pages: u64 },
    Remap { at: u64, pages: u64, to: Option<(u64, u64)>, stack: u32 },
}

fn map_step() -> impl Strategy<Value = MapStep> {
    let range = || (0..40u64, 1..12u64);
    prop_oneof![
        (range(), 0..4u32).prop_map(|((at, pages), stack)| MapStep::Map { at, pages, stack }),
        range().prop_map(|(at, pages)| MapStep::Unmap { at, pages }),
        (range(), proptest::option::of(range()), 0..4u32)
            .prop_map(|((at, pages), to, stack)| MapStep::Remap { at, pages, to, stack }),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn blocks_agree_with_a_list(steps in proptest::collection::vec(heap_step(), 0..200)) {
        let (mut blocks, mut totals, mut follower) = <(Blocks, Totals, Follower)>::default();
        // (address, size, stack, the thread that is resizing it)
        let mut list: Vec<(u64, u64, u32, Option<u32>)> = Vec::new();
        let (mut entered, mut forgotten) = (0, 0);
        for step in steps {
            match step {
                HeapStep::Allocate { address, size, stack } => {
                    blocks.allocate(&mut totals, address, block(size, 1, stack));
                    list.retain(|b| b.0 != address || b.3.is_some());
                    list.push((address, size, stack, None));
                    entered += 1;
                }
                HeapStep::Free(address) => {
                    let before = list.len();
                    list.retain(|b| b.0 != address || b.3.is_some());
                    prop_assert_eq!(blocks.free(&mut totals, address), list.len() < before);
                }
                HeapStep::BeginResize { thread, address } => {
                    blocks.begin_resize(&mut totals, thread, address);
                    list.retain(|b| b.3 != Some(thread));
                    let old = list.iter_mut().find(|b| b.0 == address && b.3.is_none());
                    old.into_iter().for_each(|b| b.3 = Some(thread));
                }
                HeapStep::EndResize { thread, is_gone } => {
                    blocks.end_resize(&mut totals, thread, is_gone);
                    let Some(index) = list.iter().position(|b| b.3 == Some(thread)) else { continue };
                    let (address, size, stack, _) = list.remove(index);
                    if !is_gone {
                        list.retain(|b| b.0 != address || b.3.is_some());
                        list.push((address, size, stack, None));
                    }
                }
            }
            let mut expected: BTreeMap<_, (u64, u64)> = BTreeMap::new();
            for (_, size, stack, _) in &list {
                let level = expected.entry((Layer::Heap, *stack)).or_default();
                *level = (level.0 + size, level.1 + 1);
            }
            prop_assert_eq!(follower.catch_up(&mut totals), expected);
            forgotten += blocks.take_forgotten().count();
            prop_assert_eq!(entered - forgotten, list.len());
        }
    }

    #[test]
    fn mappings_agree_with_a_table_of_pages(steps in proptest::collection::vec(map_step(), 0..100)) {
        let (mut mappings, mut totals, mut follower) = <(Mappings, Totals, Follower)>::default();
        // For each page, the stack that mapped it and in which step.
        let mut table: Vec<Option<(u32, usize)>> = vec![None; 64];
        let bytes = |at: u64, pages: u64| (BASE + at * PAGE, pages * PAGE - 100);
        for (number, step) in steps.into_iter().enumerate() {
            let mut fill = |at: u64, pages: u64, with| table[at as usize..][..pages as usize].fill(with);
            match step {
                MapStep::Map { at, pages, stack } => {
                    mappings.map(&mut totals, bytes(at, pages), Region::Mapping, Some((StackId(stack), 0)));
                    fill(at, pages, Some((stack, number)));
                }
                MapStep::Unmap { at, pages } => {
                    mappings.unmap(&mut totals, bytes(at, pages).0, bytes(at, pages).1);
                    fill(at, pages, None);
                }
                MapStep::Remap { at, pages, to, stack } => {
                    mappings.begin_remap(&mut totals, 1, bytes(at, pages).0, bytes(at, pages).1);
                    let new = to.map(|(at, pages)| bytes(at, pages));
                    mappings.end_remap(&mut totals, 1, new, false, (Region::Mapping, (StackId(stack), 0)));
                    if let Some((new_at, new_pages)) = to {
                        fill(at, pages, None);
                        fill(new_at, new_pages, Some((stack, number)));
                    }
                }
            }
            let mut expected: BTreeMap<_, (u64, u64)> = BTreeMap::new();
            for run in table.chunk_by(|a, b| a == b) {
                if let Some((stack, _)) = run[0] {
                    let level = expected.entry((Layer::Mapping, stack)).or_default();
                    *level = (level.0 + run.len() as u64 * PAGE, level.1 + 1);
                }
            }
            prop_assert_eq!(follower.catch_up(&mut totals), expected);
        }
    }
}

#[test]
fn a_small_sampled_block_stands_for_an_interval_and_a_large_one_for_itself() {
    let (mut blocks, mut totals, mut follower) = <(Blocks, Totals, Follower)>::default();
    blocks.allocate(&mut totals, 1, block(100, 1000, 1));
    blocks.allocate(&mut totals, 2, block(5000, 1000, 2));
    let levels = follower.catch_up(&mut totals);
    assert_eq!(levels[&(Layer::Heap, 1)], (1000, 10));
    assert_eq!(levels[&(Layer::Heap, 2)], (5000, 1));
}

#[test]
fn pages_follow_their_mapping_and_go_with_it() {
    let (mut mappings, mut totals, mut follower) = <(Mappings, Totals, Follower)>::default();
    let (origin, layer) = ((StackId(1), 0), (Layer::Pages(Touch::Reserved), 2));
    mappings.map(&mut totals, (BASE, 4 << 20), Region::Chunk, Some(origin));
    assert_eq!(mappings.touch_at(BASE, false, SECOND), Some(Touch::Chunk));
    assert_eq!(mappings.touch_at(BASE, false, 9 * SECOND), Some(Touch::Reserved));
    mappings.fault(&mut totals, BASE + 5, Touch::Reserved, StackId(2), 8);
    mappings.fault(&mut totals, BASE + (3 << 20), Touch::Reserved, StackId(2), 1);
    mappings.measure_pages(&mut totals, |start| start == BASE + (2 << 20));
    assert_eq!(follower.catch_up(&mut totals)[&layer].0, 8 * PAGE + (2 << 20));

    mappings.begin_remap(&mut totals, 1, BASE, 4 << 20);
    mappings.end_remap(&mut totals, 1, Some((2 * BASE, 1 << 20)), false, (Region::Mapping, origin));
    mappings.unmap(&mut totals, BASE, 4 << 20);
    assert_eq!(follower.catch_up(&mut totals)[&layer].0, 8 * PAGE);
    mappings.discard(&mut totals, 2 * BASE, PAGE);
    assert_eq!(Vec::from_iter(follower.catch_up(&mut totals)), [((Layer::Chunk, 1), (1 << 20, 1))]);
}

#[test]
fn a_child_does_not_count_what_it_inherits() {
    let mut parent = Ledger::default();
    parent.mappings.map(&mut parent.totals, (BASE, PAGE), Region::Mapping, Some((StackId(1), 0)));
    let mut child = parent.fork();
    assert_eq!(child.mappings.touch_at(BASE, true, 0), Some(Touch::Unshared));
    child.mappings.unmap(&mut child.totals, BASE, PAGE);
    assert!(Follower::default().catch_up(&mut child.totals).is_empty());
    assert_eq!(Follower::default().catch_up(&mut parent.totals).len(), 1);
}
