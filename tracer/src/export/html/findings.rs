//! A card for each finding: the verdict, its curve and its stack.

use super::{SECTION_BYTES, chart, name, prose, within};
use crate::export::text::phrases;
use crate::model::{
    Frame, Origin, Row, Snapshot, Verdict,
    units::{size, without_templates},
};

const MAX_PLACES: usize = 8;
/// Of a deeper stack, those around the blamed frame are shown.
const MAX_FRAMES: usize = 160;
/// These show what was allocated, whoever's code they are.
const INNERMOST: usize = 3;

pub fn section(snapshot: &Snapshot) -> String {
    let cards =
        snapshot.rows.iter().filter_map(|row| Some(card(snapshot, row, row.verdict.as_ref()?)));
    let (cards, shown) = within(SECTION_BYTES, cards);
    let more = match (shown, snapshot.findings().count() - shown) {
        (0, 0) => return String::new(),
        (_, 0) => String::new(),
        (_, more) => {
            format!("<p>{more} more are left out. <code>report --json</code> has all.</p>")
        }
    };
    format!("<section id=findings><h2>Findings</h2>\n{cards}{more}</section>")
}

fn card(snapshot: &Snapshot, row: &Row, verdict: &Verdict) -> String {
    let mut places = Vec::from_iter(row.shares.iter().take(MAX_PLACES).map(|share| share.place()));
    match row.shares.len() {
        0 if !row.pids.is_empty() => places.push(format!("PID {}", phrases::pids(&row.pids))),
        0..=MAX_PLACES => {}
        count => places.push(format!("and {} more", count - MAX_PLACES)),
    }
    let mut live = format!("{} of {} memory", size(row.live_bytes), row.memory.in_prose());
    live.extend(row.device.map(|_| format!(" on {}", phrases::device(row.device))));
    let facts = [
        ("Rate", phrases::rate(row.rate).unwrap_or_else(|| "not growing now".to_owned())),
        ("Live", format!("{live} ({})", row.measured)),
        ("Where", places.join("; ")),
        ("Confidence", verdict.confidence.name().to_owned()),
        ("Evidence", verdict.evidence.clone()),
        ("Advice", verdict.advice.clone()),
    ];
    let facts = facts.iter().filter(|(_, fact)| !fact.is_empty());
    format!(
        "<article class=\"{class}\"><h3><span class=kind>{kind}{alarm}</span> <code>{line}</code></h3>\
         <div class=beside><dl>{facts}</dl>{curve}</div>{stack}</article>\n",
        class = if verdict.alarm { "alarm" } else { "" },
        kind = verdict.kind.name(),
        alarm = if verdict.alarm { ", alarm" } else { "" },
        line = name(&row.label()),
        facts = String::from_iter(
            facts.map(|(term, fact)| format!("<dt>{term}<dd>{}", with_code(&prose(fact))))
        ),
        curve = chart::curve(snapshot, row),
        stack = stack(row),
    )
}

/// Sets what lies between two backticks as code.
fn with_code(html: &str) -> String {
    let count = html.split('`').count();
    String::from_iter(html.split('`').enumerate().map(|(index, part)| match index % 2 {
        0 => part.to_owned(),
        _ if index + 1 == count => format!("`{part}"),
        _ => format!("<code>{part}</code>"),
    }))
}

/// Outermost frame first, with runs of other people's frames folded.
fn stack(row: &Row) -> String {
    let depth = row.stack.len();
    let first = depth.saturating_sub(MAX_FRAMES).min(row.blamed.unwrap_or(depth));
    let shown = Vec::from_iter((first..depth).take(MAX_FRAMES));
    let is_kept = |index: usize| {
        row.stack[index].origin == Origin::User
            || row.blamed == Some(index)
            || index + INNERMOST >= depth
    };
    let mut html = String::new();
    for run in shown.chunk_by(|&outer, &inner| !is_kept(outer) && !is_kept(inner)) {
        let frames = run.iter().map(|&index| frame(&row.stack[index], row.blamed == Some(index)));
        html += &match (run.len(), String::from_iter(frames)) {
            (1, frame) => frame,
            (count, frames) => {
                format!("<details><summary>{count} frames</summary>{frames}</details>")
            }
        };
    }
    if depth > shown.len() {
        html += &format!("<div class=faint>{} frames are left out</div>", depth - shown.len());
    }
    if depth == 0 { html } else { format!("<div class=stack>{html}</div>") }
}

fn frame(frame: &Frame, is_blamed: bool) -> String {
    let class = match frame.origin {
        _ if is_blamed => "blamed",
        Origin::User => "own",
        _ => "faint",
    };
    let source = frame.source.as_deref().filter(|_| is_blamed);
    let source = source.map(|line| format!("<pre>{}</pre>", name(&line.trim().replace('\t', " "))));
    format!(
        "<div class={class}>{}{}</div>",
        name(&without_templates(&frame.label())),
        source.unwrap_or_default()
    )
}
