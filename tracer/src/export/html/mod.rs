//! One page to attach to a bug. It fetches nothing, and only its flame graphs need a script.

mod chart;
mod findings;
mod flames;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

pub use self::flames::Flames;
use super::text;
use crate::model::{Outlook, Snapshot, units::printable};

/// The whole page stays under this, whatever the trace holds.
const MAX_BYTES: usize = 5_000_000;
/// The most that the findings, and then the text report, may take of it.
const SECTION_BYTES: usize = MAX_BYTES / 8;
/// Longer names and sentences are cut.
const NAME_CHARACTERS: usize = 240;
const PROSE_CHARACTERS: usize = 2000;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub fn write(snapshot: &Snapshot, flames: &Flames, out: &mut dyn Write) -> io::Result<()> {
    let root = snapshot.processes.first();
    let command = name(root.map_or("job", |root| &root.command));
    let mood = match snapshot.outlook {
        Outlook::Growing => "alarm",
        Outlook::Healthy => "good",
        Outlook::TooEarly => "",
    };
    let warning = match snapshot.is_complete() {
        true => "",
        false => {
            "<p class=warning>This trace is incomplete, so figures may be wrong: a lost free \
                  looks like a leak.</p>"
        }
    };
    let page = format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
         <meta http-equiv=Content-Security-Policy content=\"{POLICY}\">\n\
         <meta name=viewport content=\"width=device-width\">\n\
         <title>memcreep: {command}</title>\n<style>\n{style}</style>\n\
         <header><p class=faint><b>memcreep</b> <code>{command}</code></p>\n\
         <h1 class=\"{mood}\">{headline}</h1>{warning}</header>\n\
         <section id=memory><h2>Memory</h2>\n{charts}</section>\n{findings}\n{controls}\
         <section><details><summary>The report as text, with the books and notes</summary>\
         <pre id=text>{report}</pre></details></section>\n",
        style = include_str!("page.css"),
        headline = prose(&snapshot.headline),
        charts = chart::memory(snapshot),
        findings = findings::section(snapshot),
        controls = include_str!("flames.html"),
        report = report(snapshot)?,
    );
    let script = concat!("<script>\n", include_str!("flames.js"), "</script>\n</html>\n");
    let (open, close) = ("<script type=application/json id=data>", "</script>\n");
    let used = page.len() + open.len() + close.len() + script.len();
    let data = flames.to_json(MAX_BYTES.saturating_sub(used + 1));
    out.write_all([&page, open, &data, close, script].concat().as_bytes())
}

fn report(snapshot: &Snapshot) -> io::Result<String> {
    let mut plain = Vec::new();
    text::write(snapshot, &mut plain)?;
    let plain = String::from_utf8_lossy(&plain);
    Ok(within(SECTION_BYTES, plain.lines().map(|line| prose(line) + "\n")).0)
}

/// As many of the pieces as fit, and how many that is.
fn within(bytes: usize, pieces: impl Iterator<Item = String>) -> (String, usize) {
    let (mut text, mut count) = (String::new(), 0);
    for piece in pieces {
        if text.len() + piece.len() > bytes {
            break;
        }
        text += &piece;
        count += 1;
    }
    (text, count)
}

fn name(text: &str) -> String {
    escape(&cut(text, NAME_CHARACTERS))
}

fn prose(text: &str) -> String {
    escape(&cut(text, PROSE_CHARACTERS))
}

fn cut(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

/// For an element's text or an attribute in double quotes.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
