use serde_json::{Value, json};

use super::super::fixtures::*;
use super::*;
use crate::model::{Epoch, Profile, Row, Sample};

fn flames_of(profiles: &[Profile]) -> Flames {
    let mut flames = Flames::new(&vec!["epoch"; profiles.len()], 0, None);
    profiles.iter().for_each(|profile| flames.add(profile));
    flames
}

fn tree(flames: &Flames, room: usize) -> Value {
    let json = flames.to_json(room);
    assert!(json.len() <= room);
    serde_json::from_str::<Value>(&json).unwrap()[1].take()
}

#[test]
fn moments_share_their_frames_and_list_only_what_changed() {
    let moments = [flat(&[("a", 5), ("b", 7)]), flat(&[("b", 7), ("a", 3), ("a", 3)]), flat(&[])];
    let tree = tree(&flames_of(&moments), 1000);
    assert_eq!(tree["names"], json!([["a", "native"], ["b", "native"]]));
    assert_eq!(tree["changes"], json!([[1, 5, 2, 7], [1, 6], [1, 0, 2, 0]]));
    assert_eq!(tree["thinnest"], Value::Null);
}

#[test]
fn thin_frames_are_folded_into_their_callers_and_no_byte_is_lost() {
    let under_main = |name: &str, bytes| sample(vec![native("main"), native(name)], bytes);
    let mut profile = flat(&[]);
    profile.samples.extend((0..1000).map(|number| under_main(&number.to_string(), 10)));
    profile.samples.push(under_main("wide", 4000));
    let tree = tree(&flames_of(&[profile]), 1000);
    assert_eq!(tree["names"], json!([["main", "native"], ["wide", "native"]]));
    assert_eq!(tree["changes"], json!([[1, 10_000, 2, 4000]]));
    assert_eq!(tree["thinnest"], 16);
}

#[test]
fn names_add_no_markup() {
    let markup = |name: &str| {
        let mut flames = Flames::new(&[name], 0, None);
        flames.add(&hostile_profile());
        let page = written(|out| write(&merged(snapshot_naming(name)), &flames, out));
        assert_inert(&page);
        ["<script", "</script", "<!--", "</title", "<div", "<svg"]
            .map(|tag| page.matches(tag).count())
    };
    assert_eq!(markup("tame")[..4], [2, 2, 0, 1]);
    for name in HOSTILE {
        assert_eq!(markup(name), markup("tame"), "{name}");
    }
}

#[test]
fn the_page_keeps_to_its_size_whatever_the_trace_holds() {
    let long = "\"<".repeat(130);
    let mut snapshot = snapshot_naming(&long);
    let epoch = |at: u32| Epoch { start_seconds: at.into(), ..snapshot.epochs[0].clone() };
    snapshot.epochs = (0..512).map(epoch).collect();
    let deep = stack(Vec::from_iter((0..600).map(|line| user(&long, line))));
    snapshot.rows = vec![Row { stack: deep.clone(), ..snapshot.rows[0].clone() }; 200];
    snapshot.notes = vec![long.repeat(10); 200];
    let moment = |at: u64| {
        let mut profile = flat(&[]);
        let own = |site| sample(vec![native(&format!("{at} {site} {long}"))], 1 + at * site);
        profile.samples.extend((0..10).map(own));
        profile.samples.push(Sample { stack: deep.clone(), bytes: 1 << 20, blocks: 1 });
        profile
    };
    let page =
        written(|out| write(&snapshot, &flames_of(&Vec::from_iter((0..512).map(moment))), out));
    assert!((MAX_BYTES / 4..MAX_BYTES).contains(&page.len()), "{}", page.len());
    assert!(page.contains("more are left out") && !page.contains("\"thinnest\":null"));
}
