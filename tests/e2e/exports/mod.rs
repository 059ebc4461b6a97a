//! Exports, opened with the programs that they are for.

mod browser;
mod names;

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use self::browser::Browser;
use crate::support::*;

const MIB: u64 = 1 << 20;

/// The format is chosen by `name`.
#[track_caller]
fn export(recording: &Recording, name: &str, args: &[&str]) -> PathBuf {
    let path = recording.path.with_file_name(name);
    output(recording.command("export", args).arg("-o").arg(&path)).success();
    path
}

/// It leaks 8 MiB in each of epochs 0 to 23, beside three sites of up to 32 MiB.
fn leaking(scratch: &Scratch) -> Recording {
    MadeUp { busy_sites: 3, ..MadeUp::node(0, &[8]) }.record(scratch.folder())
}

#[test]
fn go_reads_the_pprof_profile() {
    let (go, scratch) = (need!(program("go")), Scratch::new());
    let recording = leaking(&scratch);
    let top = |profile: PathBuf, options: &[&str]| {
        let mut pprof = Command::new(&go);
        pprof
            .env("GOTOOLCHAIN", "local")
            .env("GOPROXY", "off")
            .env("PPROF_TMPDIR", scratch.folder());
        let top =
            output(pprof.args(["tool", "pprof", "-top", "-lines"]).args(options).arg(profile));
        assert_eq!(top.stderr, "");
        let top = top.success();
        let line = top.lines().find(|line| line.ends_with("keep train.py:7"));
        (line.unwrap_or_else(|| panic!("{top}")).split_whitespace().next().unwrap().to_owned(), top)
    };
    let (bytes, all) = top(export(&recording, "end.pb.gz", &[]), &["-unit=B"]);
    assert_eq!(bytes, format!("{}B", 24 * 8 * MIB));
    let total = recording.folded(&[]).bytes(&[]);
    assert!(
        all.contains("Type: inuse_space") && all.contains(&format!("of {total}B total")),
        "{all}"
    );
    let grown = export(&recording, "diff.pb.gz", &["--diff", "3..5"]);
    assert_eq!(top(grown, &["-inuse_objects"]).0, ((2 * 8 * MIB) >> 16).to_string());
}

#[test]
fn the_speedscope_profile_fits_its_schema() {
    let (python, scratch) = (need!(site_package("jsonschema").and(torch())), Scratch::new());
    let schema = repository().join("tests/fixtures/speedscope/file-format-schema.json");
    let script = "import json, sys, jsonschema\n\
                  jsonschema.validate(*(json.load(open(path)) for path in sys.argv[1:]))";
    let fits = |path: &PathBuf| {
        output(Command::new(&python).args(["-c", script]).args([path, &schema])).status.success()
    };
    let recording = leaking(&scratch);
    assert!(fits(&export(&recording, "empty.json", &["--memory", "gpu"])));
    let path = export(&recording, "end.json", &[]);
    assert!(fits(&path));
    let text = fs::read_to_string(&path).unwrap();
    assert_eq!(Report::parse(&text)["profiles"][0]["endValue"], recording.folded(&[]).bytes(&[]));
    fs::write(&path, text.replace("\"bytes\"", "\"octets\"")).unwrap();
    assert!(!fits(&path));
}

#[test]
fn the_differential_svg_shows_what_grew_in_red() {
    let scratch = Scratch::new();
    let svg = export(&leaking(&scratch), "diff.svg", &["--diff", "3..9"]);
    let found = need!(Browser::find()).ask(
        &svg,
        "const boxes = [...document.querySelectorAll('#frames > g')];
         const red = boxes.filter((box) => /25.,11.,10./.test(box.children[1].getAttribute('fill')));
         return [red.map((box) => box.firstChild.textContent), document.querySelector('#subtitle').textContent];",
    );
    let red = Vec::from_iter(found[0].as_array().unwrap().iter().filter_map(|name| name.as_str()));
    assert_eq!(red.len(), 31, "the leak and its callers: {found:#}");
    assert!(
        red.iter().any(|name| name.starts_with("+48.0 MiB keep (train.py:7) (83,886,080 bytes"))
    );
    assert!(found[1].as_str().unwrap().contains("+48.0 MiB since epoch 3."), "{found}");
}

#[test]
fn the_page_shows_the_verdict_and_zooms_into_any_epoch() {
    let scratch = Scratch::new();
    let recording = leaking(&scratch);
    let found = need!(Browser::find()).ask(
        &export(&recording, "report.html", &["--epoch", "4"]),
        "const all = (query) => [...document.querySelectorAll(query)];
         const box = (name) => all('#graph button').find((box) => box.textContent.startsWith(name));
         const look = () => [+box('keep').dataset.bytes, box('keep').offsetWidth == box('all').offsetWidth, !!box('function_31')];
         const choose = (id, label) => {
           const select = document.getElementById(id);
           select.selectedIndex = [...select.options].findIndex((option) => option.text == label);
           select.dispatchEvent(new Event('input', { bubbles: true }));
         };
         const steps = [() => {}, () => box('keep').click(), () => choose('moment', 'epoch 9'),
                        () => box('all').click(), () => choose('since', 'epoch 7')];
         return {
           looks: steps.map((step) => (step(), look())),
           text: all('h1, h3, .blamed').map((element) => element.textContent),
           curves: all('polyline').map((curve) => curve.getBBox().height > 20),
           hasEpochs: all('#memory text').some((label) => label.textContent.startsWith('epoch')),
           fetched: all('[src], [href]').length + performance.getEntriesByType('resource').length,
         };",
    );
    let look = |epochs: u64, is_zoomed: bool| json!([epochs * 8 * MIB, is_zoomed, !is_zoomed]);
    let looks = found["looks"].as_array().unwrap();
    assert_eq!(looks[..4], [look(5, false), look(5, true), look(10, true), look(10, false)]);
    assert_eq!(looks[4][0], 2 * 8 * MIB);
    let headline = &recording.report()["headline"];
    assert_eq!(found["text"], json!([headline, "leak, alarm train.py:7 keep", "train.py:7 keep"]));
    assert_eq!(
        json!([found["curves"], found["hasEpochs"], found["fetched"]]),
        json!([[true, true], true, 0])
    );
}

#[test]
fn the_page_switches_between_host_and_gpu_memory() {
    let scratch = Scratch::new();
    let job = MadeUp { on_gpu: true, busy_sites: 3, ..MadeUp::node(0, &[8]) };
    let recording = job.record(scratch.folder());
    let found = need!(Browser::find()).ask(
        &export(&recording, "report.html", &[]),
        "const select = document.getElementById('kind');
         return [...select.options].map((_, index) => {
           select.selectedIndex = index;
           select.dispatchEvent(new Event('input', { bubbles: true }));
           return +document.querySelector('#graph button').dataset.bytes;
         });",
    );
    let total = |memory| recording.folded(&["--memory", memory]).bytes(&[]);
    assert_eq!(found, json!([total("host"), total("gpu")]));
}

#[test]
fn the_page_of_a_week_is_under_five_megabytes_and_says_what_it_left_out() {
    let scratch = Scratch::new();
    let week =
        MadeUp { epochs: 0..504, epoch_seconds: 1200, busy_sites: 1500, ..MadeUp::node(0, &[8]) };
    let recording = week.record(scratch.folder());
    let page = export(&recording, "week.html", &[]);
    assert!(fs::metadata(&page).unwrap().len() < 5_000_000);
    let found = need!(Browser::find()).ask(
        &page,
        "const one = (query) => document.querySelector(query);
         return [one('#moment').length, +one('#graph button').dataset.bytes, one('#folded').textContent];",
    );
    assert_eq!([&found[0], &found[1]], [1 + 504 + 2, recording.folded(&[]).bytes(&[])]);
    assert!(found[2].as_str().unwrap().contains("frames that never hold"), "{found}");
}
