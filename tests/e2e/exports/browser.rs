//! Headless Chromium, on local files.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update --dump-dom";

pub struct Browser(PathBuf);

impl Browser {
    pub fn find() -> Option<Self> {
        program("chromium").map(Self)
    }

    /// What the body of a JavaScript function returns, once a page or an SVG has loaded.
    #[track_caller]
    pub fn ask(&self, file: &Path, body: &str) -> Value {
        let script = format!(
            "<script>//<![CDATA[
             addEventListener('load', () => {{
               let answer;
               try {{ answer = JSON.stringify((() => {{ {body} }})()); }} catch (error) {{ answer = error.stack; }}
               const bytes = new TextEncoder().encode(answer);
               document.documentElement.setAttribute('data-answer', bytes.join(','));
             }});
             //]]></script>"
        );
        let mut page = fs::read_to_string(file).unwrap();
        page.insert_str(page.rfind("</").unwrap(), &script);
        let scratch = Scratch::new();
        let copy = scratch.folder().join(file.file_name().unwrap());
        fs::write(&copy, page).unwrap();

        let mut chromium = Command::new(&self.0);
        chromium.args(FLAGS.split_whitespace()).env("TMPDIR", scratch.folder());
        chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        chromium.arg(format!("--user-data-dir={}", scratch.path("profile").display()));
        let dom = output(chromium.arg(format!("file://{}", copy.display()))).success();
        let answer = dom.split("data-answer=\"").nth(1).and_then(|rest| rest.split('"').next());
        let bytes = answer.expect("the page did not load").split(',').map(|n| n.parse().unwrap());
        let answer = String::from_utf8(bytes.collect()).unwrap();
        serde_json::from_str(&answer).unwrap_or_else(|_| panic!("{answer}"))
    }
}
