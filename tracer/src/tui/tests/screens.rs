//! What each view looks like.

use insta::assert_snapshot;
use ratatui::style::Color;

use super::{Reply, Rig, sample};
use crate::model::{Ending, Memory, Snapshot, Status};

#[test]
fn every_view_at_two_sizes() {
    let views = [
        ("sites", ""),
        ("processes", "2"),
        ("gpu", "3"),
        ("books", "4"),
        ("flame", "5jjjj"),
        ("stack", "\n"),
        ("help", "?"),
    ];
    for (name, keys) in views {
        for (width, height) in [(80, 24), (200, 50)] {
            let mut rig = Rig::sample();
            rig.reply(Reply::Profile(sample::profile())).keys(keys);
            assert_snapshot!(format!("{name}_{width}x{height}"), rig.draw(width, height));
        }
    }
}

#[test]
fn an_earlier_epoch_of_a_killed_job() {
    let mut snapshot = sample::snapshot();
    snapshot.status = Status::Ended(Ending::OutOfMemory);
    snapshot.host.limit = None;
    snapshot.tracing.losses.frees = 17;
    assert_snapshot!(Rig::new(snapshot).keys("[[[[[ssf ").draw(80, 24));
}

#[test]
fn an_empty_snapshot_is_attaching() {
    Rig::new(Snapshot::default()).shows("attaching...").publish(sample::snapshot()).shows("leak");
}

#[test]
fn a_job_without_a_gpu_is_told_so() {
    let mut snapshot =
        Snapshot { gpus: vec![], gpu_use: vec![], gpu_failures: vec![], ..sample::snapshot() };
    snapshot.rows.retain(|row| row.memory == Memory::Host);
    Rig::new(snapshot).keys("3").shows("No GPU memory seen");
}

#[test]
fn growth_is_by_the_minute_within_the_first_epoch() {
    let mut rig = Rig::new(Snapshot { epochs: sample::epochs(1), ..sample::snapshot() });
    rig.shows("+123 MiB/min").shows("PER MIN").shows("full in 1 h 33 min to 2 h 13 min");
}

#[test]
fn no_color_removes_colour_and_nothing_else() {
    let mut rig = Rig::sample();
    let coloured = rig.draw(80, 24);
    rig.app.colour = false;
    let plain = rig.draw(80, 24);
    let has_colour =
        |cell: &ratatui::buffer::Cell| (cell.fg, cell.bg) != (Color::Reset, Color::Reset);
    assert!(coloured.buffer().content.iter().any(has_colour));
    assert!(!plain.buffer().content.iter().any(has_colour));
    assert_eq!(plain.to_string(), coloured.to_string());
    rig.shows(">! leak").shows(" ! copy-on-write");
}
