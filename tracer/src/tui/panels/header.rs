//! The top of the screen: which job, how well it is seen, the verdict, and the tabs.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::pane::{Pane, labelled};
use super::{WIDE, theme};
use crate::model::{Ending, Gauge, Gpu, Outlook, Snapshot, Status, on_host, units};
use crate::tui::app::{App, View};
use crate::tui::text::{self, Per};

pub fn draw(pane: &mut Pane, app: &App) {
    let snapshot = &app.snapshot;
    let most = if pane.height() >= 18 { 2 } else { 1 };
    draw_job(pane.top(1), snapshot);
    let (mark, style) = match snapshot.outlook {
        Outlook::Growing => ("! ", theme::ALARM),
        Outlook::Healthy => ("", theme::GOOD),
        Outlook::TooEarly => ("", theme::PLAIN),
    };
    pane.lines(labelled(mark, &snapshot.headline, style, pane.width(), most));
    pane.lines(flow(gauges(snapshot, pane.width()), pane.width(), most));
    draw_tabs(pane, app);
}

pub fn draw_attaching(mut pane: Pane, snapshot: &Snapshot) {
    pane.line(vec![Span::styled("memcreep  ", theme::STRONG), Span::raw("attaching...")]);
    for note in snapshot.notes.iter().take(pane.height()) {
        pane.paragraph(note, theme::NOTICE, 3);
    }
}

/// The command gives way to the figures on its right.
fn draw_job(mut pane: Pane, snapshot: &Snapshot) {
    let tracing = &snapshot.tracing;
    let wide = pane.width() >= WIDE;
    let gap = if wide { "    " } else { "  " };
    let (mode, share) = (text::heap_mode(tracing.heap_mode), text::percent(tracing.heap_share));
    let mut figures = Vec::new();
    let mut add =
        |figure: String, style| figures.push(Span::styled(gap.to_owned() + &figure, style));
    if let Some(epoch) = snapshot.epochs.last() {
        add(text::clip(&epoch.label, if wide { 24 } else { 11 }), theme::PLAIN);
    }
    if wide {
        add(units::duration(snapshot.seconds), theme::PLAIN);
    }
    let heap =
        if wide { format!("heap {mode}, traced {share}") } else { format!("heap {mode} {share}") };
    if snapshot.trace.has_probes() {
        add(heap, theme::PLAIN);
        add(format!("cost {}", text::percent(tracing.cost)), theme::PLAIN);
    } else {
        add("no probes".to_owned(), theme::NOTICE);
    }
    let damage = if tracing.damaged { ", damaged" } else { "" };
    let (mark, style) =
        if snapshot.is_complete() { ("", theme::PLAIN) } else { ("!", theme::ALARM) };
    add(format!("lost {}{damage}{mark}", tracing.losses.lost()), style);

    let mut job = Vec::from_iter(wide.then(|| Span::styled("memcreep    ", theme::STRONG)));
    if let Some((root, others)) = snapshot.processes.split_first() {
        // Once the job is over, those that it had at the end are more use than none.
        let over = root.ending.is_some();
        let current = others.iter().filter(|other| other.is_current());
        let workers = current.filter(|other| over || other.ending.is_none()).count();
        let mut tail = format!(" ({})", root.pid);
        if workers > 0 {
            tail += &format!(" +{}", units::count(workers as u64, "worker"));
        }
        let used = job.iter().chain(&figures).map(Span::width).sum::<usize>() + tail.len();
        let command = text::command(&root.command, pane.width().saturating_sub(used).max(8));
        job.extend([Span::styled(command, theme::STRONG), Span::raw(tail)]);
    }
    pane.line([job, figures].concat());
}

/// Phrases about the host and then each GPU, the troubled ones first.
fn gauges(snapshot: &Snapshot, width: usize) -> Vec<Span<'static>> {
    let gauge = |name: &str, of, style| gauge(name, of, style, snapshot, width >= WIDE);
    let mut phrases = gauge(
        if snapshot.nodes.is_empty() { "HOST" } else { "ALL HOSTS" },
        &snapshot.host,
        theme::HOST,
    );
    if !snapshot.gpu_failures.is_empty() {
        let errors = units::count(snapshot.gpu_failures.len() as u64, "GPU OOM error");
        phrases.push(Span::styled(errors, theme::ALARM));
    }
    let mut gpus: Vec<&Gpu> = snapshot.gpus.iter().collect();
    gpus.sort_by_key(|gpu| gpu.job.as_ref().is_none_or(|job| job.rate.per_second <= 0.0));
    for gpu in gpus {
        let name = on_host(&gpu.host, format!("GPU{}", gpu.index));
        match &gpu.job {
            Some(job) => phrases.extend(gauge(&name, job, theme::GPU)),
            None => phrases.push(Span::styled(format!("{name} unknown"), theme::GPU)),
        }
    }
    phrases
}

fn gauge(
    name: &str,
    gauge: &Gauge,
    style: Style,
    snapshot: &Snapshot,
    wide: bool,
) -> Vec<Span<'static>> {
    let per = Per::of(snapshot);
    let mut amount = format!("{name} {}", units::size(gauge.bytes));
    if let Some(limit) = gauge.limit {
        amount += &format!(" of {}", units::size(limit.bytes));
    }
    match per.rate(gauge.rate) {
        Some(rate) => amount += &format!(", {rate}"),
        None if snapshot.outlook != Outlook::TooEarly => amount += ", steady",
        None => {}
    }
    // On a narrow screen the time alone fits beside the amount.
    let forecast = text::forecast(gauge, snapshot, if wide { per } else { Per::Minute });
    let forecast = forecast.map(|forecast| Span::styled(forecast, theme::ALARM));
    [Span::styled(amount, style)].into_iter().chain(forecast).collect()
}

/// Sets phrases on at most `most` lines. Only the last line cuts one.
fn flow(phrases: Vec<Span<'static>>, width: usize, most: usize) -> Vec<Line<'static>> {
    let mut lines: Vec<Line> = Vec::new();
    for phrase in phrases {
        let full = lines.len() == most;
        match lines.last_mut() {
            Some(line) if full || line.width() + 3 + phrase.width() <= width => {
                line.push_span(Span::styled(format!("   {}", phrase.content), phrase.style));
            }
            _ => lines.push(phrase.into()),
        }
    }
    lines
}

/// The tabs, and whatever makes the screen differ from the job as it is now.
fn draw_tabs(pane: &mut Pane, app: &App) {
    let mut spans = Vec::from(View::ALL.map(|view| match view == app.view {
        true => Span::styled(format!("[{}]", view.name()), theme::STRONG.reversed()),
        false => Span::raw(format!(" {} ", view.name())),
    }));
    let epoch = app.epoch.and_then(|at| app.snapshot.epochs.get(at));
    let badges = [
        status(app),
        app.paused.then(|| ("PAUSED".to_owned(), theme::NOTICE)),
        epoch.map(|epoch| (format!("at {}", text::clip(&epoch.label, 30)), theme::NOTICE)),
    ];
    for (badge, style) in badges.into_iter().flatten() {
        spans.extend([Span::raw(" "), Span::styled(format!(" {badge} "), style.reversed())]);
    }
    pane.rule(spans, "");
}

fn status(app: &App) -> Option<(String, Style)> {
    Some(match app.snapshot.status {
        Status::Open if app.live => return None,
        Status::Open => ("recording".to_owned(), theme::PLAIN),
        Status::Detached => ("detached".to_owned(), theme::PLAIN),
        Status::Ended(Ending::OutOfMemory) => ("OOM-KILLED".to_owned(), theme::ALARM),
        Status::Ended(Ending::Exited(0) | Ending::Unknown) => ("ended".to_owned(), theme::PLAIN),
        Status::Ended(ending) => (format!("ended: {}", text::ending(ending)), theme::NOTICE),
    })
}
