//! Host and GPU memory over time.

use ratatui::style::{Color, Style};
use ratatui::symbols::Marker;
use ratatui::widgets::canvas::{self, Canvas};

use super::pane::Pane;
use super::theme;
use crate::model::{Ending, Gauge, Snapshot, Status, seconds, units};
use crate::tui::app::App;

/// The widths of the sizes on the left and of the names on the right.
const SIZES: usize = 9;
const NAMES: usize = 7;

struct Series<'a> {
    name: String,
    history: &'a [(f64, u64)],
    style: Style,
}

/// What the plot spans: seconds from zero, and bytes from `low` to `high`.
struct Scale {
    seconds: f64,
    low: f64,
    high: f64,
    /// The host's limit, when showing it does not flatten the lines.
    limit: Option<u64>,
    columns: usize,
    rows: usize,
}

impl Scale {
    fn new(snapshot: &Snapshot, series: &[Series], columns: usize, rows: usize) -> Option<Self> {
        let points = series.iter().flat_map(|series| series.history);
        let least = points.clone().map(|point| point.1).min()? as f64;
        let most = points.clone().map(|point| point.1).max()? as f64;
        let times = points.map(|point| point.0).chain([snapshot.seconds]);
        let seconds = times.filter(|time| time.is_finite()).fold(0.1, f64::max);
        let limit = snapshot.host.limit.map(|limit| limit.bytes);
        let limit = limit.filter(|&limit| limit as f64 <= 2.0 * most);
        // The margin keeps a flat line's noise from filling the plot.
        let margin = ((most - least) / 20.0).max(most / 50.0).max(1.0);
        let low = (limit.map_or(least, |limit| least.min(limit as f64)) - margin).max(0.0);
        let high = limit.map_or(most + margin, |limit| most.max(limit as f64).max(1.0));
        Some(Self { seconds, low, high, limit, columns, rows })
    }

    fn column(&self, seconds: f64) -> usize {
        ((seconds / self.seconds * self.columns as f64) as usize).min(self.columns - 1)
    }

    fn row(&self, bytes: u64) -> usize {
        let down = (self.high - bytes as f64) / (self.high - self.low);
        ((down * self.rows as f64) as usize).min(self.rows - 1)
    }
}

pub fn draw(mut pane: Pane, app: &App) {
    let snapshot = &app.snapshot;
    if pane.width() < SIZES + NAMES + 8 || pane.height() < 3 {
        return;
    }
    let host = Series {
        name: "host".to_owned(),
        history: shown(&snapshot.host, snapshot),
        style: theme::HOST,
    };
    // Beside the sum of many hosts, one GPU would be a flat line.
    let gpus = snapshot.gpus.iter().filter(|gpu| gpu.host.is_none()).filter_map(|gpu| {
        let name = format!("GPU{}", gpu.index);
        Some(Series { name, history: shown(gpu.job.as_ref()?, snapshot), style: theme::GPU })
    });
    let series: Vec<Series> = [host].into_iter().chain(gpus).collect();
    let (columns, rows) = (pane.width() - SIZES - NAMES, pane.height() - 1);
    let Some(scale) = Scale::new(snapshot, &series, columns, rows) else {
        return pane.line("No memory readings yet.");
    };
    let epoch = app.epoch.and_then(|at| snapshot.epochs.get(at));
    let cursor = epoch.map(|epoch| scale.column(epoch.end_seconds));
    draw_axis(pane.bottom(1), snapshot, &scale, cursor);
    draw_sizes(pane.left(SIZES), &scale);
    draw_plot(pane.left(columns), &series, &scale, cursor);
    draw_names(pane, &series, &scale);
}

/// An orderly shutdown is left out: its fall to zero would flatten all that came before.
fn shown<'a>(gauge: &'a Gauge, snapshot: &Snapshot) -> &'a [(f64, u64)] {
    let has_exited = matches!(snapshot.status, Status::Ended(Ending::Exited(_)));
    let is_shown = |point: &(f64, u64)| !has_exited || point.0 <= seconds(snapshot.settled_at);
    &gauge.history[..gauge.history.partition_point(is_shown)]
}

fn draw_sizes(mut pane: Pane, scale: &Scale) {
    let last = scale.rows - 1;
    for row in 0..=last {
        let share = match row {
            0 => Some(1.0),
            _ if row == last => Some(0.0),
            _ if row == last / 2 && last >= 6 => Some(1.0 - (row as f64 + 0.5) / scale.rows as f64),
            _ => None,
        };
        let size = share.map(|share| scale.low + share * (scale.high - scale.low));
        let size = size.map(|bytes| units::size(bytes as u64)).unwrap_or_default();
        pane.put(0, row, &format!("{size:>8}│"), theme::FAINT);
    }
}

fn draw_plot(mut pane: Pane, series: &[Series], scale: &Scale, cursor: Option<usize>) {
    if let Some(limit) = scale.limit {
        pane.put(0, scale.row(limit), &"╌".repeat(scale.columns), theme::ALARM);
    }
    if let Some(column) = cursor {
        for row in 0..scale.rows {
            pane.put(column, row, "│", theme::NOTICE);
        }
    }
    let canvas = Canvas::default().marker(Marker::Braille);
    let canvas = canvas.x_bounds([0.0, scale.seconds]).y_bounds([scale.low, scale.high]);
    pane.widget(canvas.paint(|context| {
        // The host comes last, so that it keeps its colour where lines cross.
        for series in series.iter().rev() {
            let colour = series.style.fg.unwrap_or(Color::Reset);
            let mut last = None;
            for &(x, bytes) in series.history.iter().filter(|point| point.0.is_finite()) {
                let (x, y) = (x.max(0.0), bytes as f64);
                let (from_x, from_y) = last.replace((x, y)).unwrap_or((x, y));
                context.draw(&canvas::Line::new(from_x, from_y, x, y, colour));
            }
        }
    }));
}

/// Names each line at its end, or on the nearest free row.
fn draw_names(mut pane: Pane, series: &[Series], scale: &Scale) {
    let ends = series
        .iter()
        .filter_map(|series| Some((series.name.as_str(), series.history.last()?.1, series.style)));
    let limit = scale.limit.map(|limit| ("limit", limit, theme::ALARM));
    let mut free: Vec<usize> = (0..scale.rows).collect();
    for (name, bytes, style) in limit.into_iter().chain(ends) {
        let distance = |row: usize| row.abs_diff(scale.row(bytes));
        let nearest = (0..free.len()).min_by_key(|&at| distance(free[at]));
        if let Some(at) = nearest.filter(|&at| distance(free[at]) <= 1) {
            pane.put(1, free.remove(at), name, style);
        }
    }
}

fn draw_axis(mut pane: Pane, snapshot: &Snapshot, scale: &Scale, cursor: Option<usize>) {
    let mut heavy = vec![false; scale.columns];
    if snapshot.tracing.heap_share < 0.995 {
        for &(from, to) in &snapshot.tracing.heap_windows {
            let traced = heavy.get_mut(scale.column(from)..=scale.column(to));
            traced.into_iter().for_each(|traced| traced.fill(true));
        }
    }
    let mut axis: Vec<char> = heavy.iter().map(|&heavy| if heavy { '━' } else { '─' }).collect();
    // Where epochs are too many to tell apart, every so many is marked.
    let stride = (snapshot.epochs.len() * 3).div_ceil(scale.columns).max(1);
    for epoch in snapshot.epochs.iter().step_by(stride).skip(1) {
        let column = scale.column(epoch.start_seconds);
        axis[column] = if heavy[column] { '┷' } else { '┴' };
    }
    let axis: String = axis.into_iter().collect();
    let end = pane.put(SIZES - 1, 0, &format!("└{axis}"), theme::FAINT);
    pane.put(end + 1, 0, &short_duration(scale.seconds), theme::FAINT);
    if let Some(column) = cursor {
        pane.put(SIZES + column, 0, "▲", theme::NOTICE);
    }
}

/// One unit, to fit beside the axis.
fn short_duration(seconds: f64) -> String {
    match seconds / 3600.0 {
        hours if hours < 1.0 => units::duration(seconds),
        hours if hours < 48.0 => format!("{hours:.1} h"),
        hours => format!("{:.1} d", hours / 24.0),
    }
}
