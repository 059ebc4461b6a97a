//! What the keys do, and what passes over the link.

use std::sync::{Arc, mpsc};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tokio::sync::watch;

use super::{Reply, Request, Rig, sample};
use crate::model::{HeapMode, Memory, Snapshot, Status};
use crate::tui::app::View;
use crate::tui::keys::BINDINGS;

fn reversed() -> Snapshot {
    let mut snapshot = sample::snapshot();
    snapshot.rows.reverse();
    snapshot
}

#[test]
fn no_key_is_bound_twice() {
    for &(key, action) in BINDINGS.iter().flat_map(|binding| binding.keys) {
        assert_eq!(key.action(), Some(action));
    }
}

#[test]
fn tab_goes_round_the_views() {
    let mut rig = Rig::sample();
    for view in View::ALL {
        assert_eq!(rig.app.view, view);
        rig.keys("\t");
    }
    assert_eq!(rig.press(KeyCode::BackTab).app.view, View::Flame);
}

#[test]
fn the_selection_follows_its_row() {
    let mut rig = Rig::sample();
    assert_eq!(rig.keys("j").publish(reversed()).selected(), 2);
    assert_eq!(rig.keys("sss").selected(), 2);
    assert_eq!(rig.keys("/vocab\n").selected(), 5);
    assert_eq!(rig.keys("\x1b").selected(), 2);
}

#[test]
fn the_most_urgent_row_is_selected_until_the_user_chooses() {
    assert_eq!(Rig::sample().publish(reversed()).selected(), 6);
}

#[test]
fn an_open_stack_never_turns_into_another_rows() {
    let mut rig = Rig::sample();
    rig.keys("\n").publish(reversed()).shows("history.append");
    let mut without = sample::snapshot();
    without.rows.remove(0);
    rig.publish(without).shows("no longer listed").keys("\x1b").shows("VERDICT");
}

#[test]
fn sorting_uses_the_selected_epoch() {
    let mut rig = Rig::new(reversed());
    assert_eq!(rig.keys("s").order(), [1, 2, 6, 5, 4, 3]);
    assert_eq!(rig.keys("s").order(), [4, 1, 3, 5, 2, 6]);
    assert_eq!(rig.keys("{{{{{{").order(), [4, 5, 1, 3, 6, 2]);
    assert_eq!(rig.keys("s").order(), [2, 6, 4, 1, 5, 3]);
    assert_eq!(rig.keys("s").order(), [6, 5, 4, 3, 2, 1]);
}

#[test]
fn the_filter_searches_every_frame() {
    let matching = |text: &str| Rig::sample().keys("/").keys(text).order();
    assert_eq!(matching("DATA.py"), [2, 6]);
    assert_eq!(matching("train.py:88"), [1]);
    assert_eq!(matching("json.load"), [5]);
    assert_eq!(matching("読み"), [3]);
    assert_eq!(matching("leakx\x08"), [1]);
    assert_eq!(matching("/venv/torch/lib").len(), 6);
    Rig::sample().keys("/nothing\n").shows("No row matches");
}

#[test]
fn letters_typed_into_the_filter_are_not_commands() {
    let mut rig = Rig::sample();
    assert_eq!(rig.keys("/qmeh").asked(), []);
    assert!(!rig.app.quit);
    assert!(rig.press(KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL)).app.quit);
}

#[test]
fn a_pause_holds_the_screen_until_it_ends() {
    let mut rig = Rig::sample();
    assert_eq!(rig.keys(" ").publish(reversed()).shows("PAUSED").order()[0], 1);
    assert_eq!(rig.keys(" ").order()[0], 6);
}

#[test]
fn epochs_stop_at_the_first_and_run_on_into_now() {
    let mut rig = Rig::sample();
    assert_eq!(rig.keys("[").app.epoch, Some(11));
    assert_eq!(rig.keys("]").app.epoch, None);
    assert_eq!(rig.keys(&"[".repeat(20)).app.epoch, Some(0));
    assert_eq!(rig.keys("\x1b").app.epoch, None);
    assert_eq!(rig.keys("4jj").app.epoch, Some(10));
}

#[test]
fn the_selected_epoch_keeps_its_time_when_epochs_are_merged() {
    let mut merged = sample::snapshot();
    merged.epochs = merged.epochs.into_iter().step_by(2).collect();
    assert_eq!(Rig::sample().keys("[[[").publish(merged).app.epoch, Some(4));
}

#[test]
fn export_names_the_selected_rows_memory_and_the_epoch() {
    let export = |memory, epoch| Request::Export { memory, epoch };
    let expected = [
        export(Memory::Host, None),
        export(Memory::Gpu, Some(10)),
        export(Memory::Pinned, Some(10)),
    ];
    assert_eq!(Rig::sample().keys("ejjj[[e3je").asked(), expected);
}

#[test]
fn the_heap_key_cycles_without_waiting_for_a_snapshot() {
    let modes = [HeapMode::Always, HeapMode::Off, HeapMode::Auto].map(Request::HeapMode);
    assert_eq!(Rig::sample().keys("hhh").asked(), modes);
}

#[test]
fn mark_and_heap_need_a_live_trace() {
    let mut rig = Rig::sample();
    assert_eq!(rig.keys("m").asked(), [Request::Mark]);
    rig.app.live = false;
    assert_eq!(rig.keys("m").shows("needs a live trace").keys("h").asked(), []);
    let mut ended = Rig::new(Snapshot { status: Status::Detached, ..sample::snapshot() });
    assert_eq!(ended.keys("mh").shows("has ended").asked(), []);
}

#[test]
fn folding_keeps_the_blamed_frame_even_in_a_library() {
    let mut snapshot = sample::snapshot();
    snapshot.rows[0].blamed = Some(4);
    let mut rig = Rig::new(snapshot);
    rig.keys("\nf").shows("► py  _tensor.py:1083 clone").shows("… 3 library or runtime frames");
}

#[test]
fn a_frame_is_drawn_only_after_a_change() {
    let mut rig = Rig::sample();
    let changed = |rig: &mut Rig| std::mem::take(&mut rig.app.dirty);
    assert!(changed(&mut rig));
    assert!(!changed(rig.wait(60).keys("x")));
    assert!(changed(rig.reply(Reply::Message("Wrote a.svg".to_owned())).shows("Wrote a.svg")));
    assert!(changed(rig.wait(60).shows("q quit")));
    assert!(changed(rig.keys(" ")));
    assert!(!changed(rig.publish(reversed())));
}

#[test]
fn the_last_snapshot_outlives_its_sender() {
    let mut rig = Rig::new(Snapshot::default());
    rig.snapshots.send(Arc::new(sample::snapshot())).unwrap();
    rig.snapshots = watch::channel(Arc::default()).0;
    assert!(!rig.wait(1).shows("log_metrics").app.quit);
}

#[test]
fn the_user_or_the_caller_can_end_it() {
    assert!(Rig::sample().keys("q").app.quit);
    assert!(Rig::sample().reply(Reply::Quit).app.quit);
    let mut rig = Rig::sample();
    rig.replies = mpsc::channel().0;
    assert!(rig.wait(0).app.quit);
}
