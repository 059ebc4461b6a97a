//! A real job whose names mean something to every format.

use memcreep::model::units::printable;

use super::*;

/// It begins with a word by which the tests find it.
fn hostile(word: &str) -> String {
    format!("{word}<b id=bad>'\"];\n\x1b[2J&lt;]]><!--</script></title>")
}

#[test]
fn names_from_the_job_stay_text() {
    need!(root());
    let scratch = Scratch::new();
    let (function, label) = (hostile("func"), hostile("mark"));
    // Only what follows a path's last slash is shown.
    let file = hostile("file").replace('/', "");
    let mut python = Command::new(need!(system_python()));
    let mut job = Process::spawn(python.arg(job_file("names.py")).args([&function, &file]));
    job.expect_line("ready");
    let trace = scratch.attach(&job, &["--heap", "always"]);
    for _ in 0..14 {
        trace.mark(&label);
        job.send_line("step");
        job.expect_line("done");
    }
    let recording = trace.stop();

    let report = recording.report();
    let blamed = &report.first_finding()["blamed_frame"];
    assert_eq!([&blamed["function"], &blamed["file"]], [&function, &file], "{report:#}");
    assert_eq!(report.epoch_labels().last(), Some(&label.as_str()));
    assert!(report.processes()[0]["command"].as_str().unwrap().contains("<b id=bad>"));

    let (text, folded) = (recording.text(), recording.folded(&[]));
    assert!(text.lines().chain(folded.0.lines()).all(|line| line == printable(line)));
    assert!(text.contains(&format!("{}:2 func<b id=bad>", printable(&file))), "{text}");
    let frame = format!("{} ({}:2)", printable(&function), printable(&file));
    assert!(folded.bytes(&[&frame.replace(';', ":")]) >= 14 << 20, "{folded:?}");

    let browser = need!(Browser::find());
    let look = |name: &str, args: &[&str], queries: &str| {
        let body = format!(
            "const all = (query) => [...document.querySelectorAll(query)];
             const text = (query) => all(query).map((element) => element.textContent).join();
             return [all('#bad, parsererror').length, all('script').length, ...{queries}.map(text)];"
        );
        browser.ask(&export(&recording, name, args), &body)
    };
    let has = |found: &serde_json::Value, text: &str| found.as_str().unwrap().contains(text);
    let page =
        look("report.html", &[], "['title', '.blamed', '#graph button', '#moment', '#text']");
    assert_eq!([&page[0], &page[1]], [0, 3], "{page:#}");
    assert!(has(&page[2], "<b id=bad>") && has(&page[6], "<b id=bad>"), "{page:#}");
    assert!(has(&page[3], &printable(&function)) && has(&page[4], &frame), "{page:#}");
    assert!(has(&page[5], &printable(&label)), "{page:#}");
    for args in [&[][..], &["--diff", "0..2"]] {
        let svg = look("graph.svg", args, "['#title', '#frames title']");
        assert_eq!([&svg[0], &svg[1]], [0, 2], "{svg:#}");
        assert!(!args.is_empty() || has(&svg[3], &frame.replace(';', ":")), "{svg:#}");
    }
}
