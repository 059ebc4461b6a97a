//! The flame graph: its tree, its keys, and how often it asks for a profile.

use crossterm::event::KeyCode;

use super::{Reply, Request, Rig, sample};
use crate::model::{Memory, Sample};
use crate::tui::tree::{ROOT, Tree};

fn profile(memory: Memory, epoch: Option<usize>) -> Request {
    Request::Profile { memory, epoch }
}

fn in_graph() -> Rig {
    let mut rig = Rig::sample();
    rig.keys("5").reply(Reply::Profile(sample::profile()));
    rig
}

/// The functions of the zoomed and of the selected node.
fn place(rig: &Rig) -> [&str; 2] {
    let graph = rig.app.graph.as_ref().unwrap();
    [graph.zoom, graph.selected].map(|node| graph.tree.frame(node).function.as_str())
}

#[test]
fn equal_stacks_merge_and_children_tile_their_parent() {
    let mut profile = sample::profile();
    let once = Tree::new(&profile, false);
    profile.samples.extend(sample::profile().samples);
    let tree = Tree::new(&profile, false);
    assert_eq!(tree.nodes.len(), once.nodes.len());
    assert_eq!(
        tree.nodes[ROOT].bytes,
        profile.samples.iter().map(|sample| sample.bytes).sum::<u64>()
    );
    for (at, node) in tree.nodes.iter().enumerate() {
        let mut end = node.start;
        for &child in tree.children(at) {
            assert_eq!((tree.nodes[child].parent, tree.nodes[child].start), (at, end));
            end += tree.nodes[child].bytes;
        }
        assert!(end <= node.start + node.bytes);
    }
    assert_eq!(Tree::new(&profile, true).nodes[ROOT].bytes, tree.nodes[ROOT].bytes);
}

#[test]
fn arrows_move_and_enter_and_backspace_zoom() {
    let mut rig = in_graph();
    assert_eq!(place(rig.keys("jjj\nj←")), ["main", "log_metrics"]);
    assert_eq!(place(rig.keys("j→→k\n")), ["load", "load"]);
    assert_eq!(place(rig.keys("k→")), ["load", "load"]);
    assert_eq!(place(rig.keys("\x08")), ["main", "load"]);
    assert_eq!(place(rig.keys("\x08\x08").press(KeyCode::End)), ["all", "posix_memalign"]);
}

#[test]
fn the_users_place_survives_a_new_profile_and_folding() {
    let mut rig = in_graph();
    rig.keys("jjj\nj→→");
    let mut grown = sample::profile();
    grown.samples[3].bytes <<= 8;
    assert_eq!(place(rig.reply(Reply::Profile(grown))), ["main", "load"]);
    assert_eq!(place(rig.keys("f")), ["main", "load"]);
    assert_eq!(place(rig.keys("f")), ["main", "load"]);
    let mut gone = sample::profile();
    gone.samples.pop();
    assert_eq!(place(rig.reply(Reply::Profile(gone))), ["main", "main"]);
}

#[test]
fn a_deep_selection_scrolls_into_sight() {
    let frame = |depth| sample::python("deep.py", depth, "recurse", None);
    let mut deep = sample::profile();
    deep.samples = vec![Sample { stack: (1..=500).map(frame).collect(), bytes: 1, blocks: 1 }];
    let mut rig = in_graph();
    rig.reply(Reply::Profile(deep)).press(KeyCode::End).shows("►deep.py:500");
    rig.press(KeyCode::Home).shows("►all");
}

#[test]
fn a_live_graph_of_now_refreshes_at_most_every_two_seconds() {
    let mut rig = in_graph();
    assert_eq!(rig.asked(), [profile(Memory::Host, None)]);
    assert_eq!(rig.publish(sample::snapshot()).wait(1).asked(), []);
    assert_eq!(rig.wait(1).asked(), [profile(Memory::Host, None)]);
    assert_eq!(rig.wait(9).asked(), [], "nothing is new");
    assert_eq!(rig.keys("[").asked(), [profile(Memory::Host, Some(11))]);
    assert_eq!(rig.publish(sample::snapshot()).wait(9).asked(), []);
    assert_eq!(rig.keys("1]").publish(sample::snapshot()).wait(9).asked(), []);
    rig.app.live = false;
    assert_eq!(rig.keys("5").asked().len(), 1);
    assert_eq!(rig.publish(sample::snapshot()).wait(9).asked(), []);
}

#[test]
fn a_held_key_asks_once_for_each_answer() {
    let mut rig = in_graph();
    rig.asked();
    assert_eq!(rig.keys("[[[[g").shows("Waiting").asked(), [profile(Memory::Host, Some(11))]);
    rig.reply(Reply::Profile(sample::profile()));
    assert_eq!(rig.asked(), [profile(Memory::Gpu, Some(8))]);
}
