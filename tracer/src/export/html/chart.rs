//! Bytes over time, as inline SVG.

use super::{cut, escape, name};
use crate::export::text::phrases;
use crate::model::units::{duration, size};
use crate::model::{Gauge, Row, Snapshot, on_host, seconds};

const MAX_GPUS: usize = 8;
/// Room for the sizes on the left, the epochs above and the times below.
const LEFT: f64 = 64.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 22.0;
const EPOCH_LABEL_CHARACTERS: usize = 16;
/// About the width of a character of a label.
const CHARACTER: f64 = 6.5;

/// A chart of the host's memory, and one for each GPU.
pub fn memory(snapshot: &Snapshot) -> String {
    let host = match snapshot.nodes.len() {
        0 => "Host".to_owned(),
        count => format!("Host, the sum of {count} recordings"),
    };
    let mut html = gauge(snapshot, &host, &snapshot.host, 240.0);
    let gpus =
        Vec::from_iter(snapshot.gpus.iter().filter_map(|gpu| Some((gpu, gpu.job.as_ref()?))));
    for (gpu, job) in gpus.iter().take(MAX_GPUS) {
        html += &gauge(snapshot, &format!("GPU {}", on_host(&gpu.host, gpu.index)), job, 150.0);
    }
    if gpus.len() > MAX_GPUS {
        html += &format!("<p class=faint>{} more GPUs are not drawn.</p>", gpus.len() - MAX_GPUS);
    }
    html
}

fn gauge(snapshot: &Snapshot, title: &str, gauge: &Gauge, height: f64) -> String {
    let mut facts = vec![phrases::level(gauge)];
    facts.extend(phrases::rate(gauge.rate));
    facts.extend(gauge.forecast.map(|forecast| phrases::full_in(snapshot, forecast)));
    // A limit far above the curve would flatten it.
    let limit = gauge.limit.map(|limit| limit.bytes).filter(|limit| limit / 4 <= gauge.peak_bytes);
    let svg = Plot::new(snapshot, (1120.0, height), &gauge.history, limit).draw(snapshot);
    let (title, facts) = (name(title), escape(&facts.join("; ")));
    format!("<figure><figcaption><b>{title}</b> {facts}</figcaption>{svg}</figure>\n")
}

/// A line's live bytes at the end of each epoch, or its floors if there are too few epochs.
pub fn curve(snapshot: &Snapshot, row: &Row) -> String {
    let ends =
        snapshot.epochs.iter().map(|epoch| epoch.end_seconds.min(seconds(snapshot.settled_at)));
    let mut points = Vec::from_iter(ends.zip(row.bytes_by_epoch.iter().copied()));
    let by_floors = points.len() < 4 && row.floors.len() > points.len();
    let caption = match &row.shares[..] {
        _ if !by_floors => "Live bytes at the end of each epoch".to_owned(),
        [first, _, ..] => {
            format!("The floor in each period that was judged, on {}", name(&first.host))
        }
        _ => "The floor in each period that was judged".to_owned(),
    };
    if by_floors {
        let step = snapshot.seconds / (row.floors.len() - 1).max(1) as f64;
        points = (0..).map(|index| f64::from(index) * step).zip(row.floors.clone()).collect();
    }
    let plot = Plot::new(snapshot, (460.0, 190.0), &points, None);
    let svg = if by_floors { plot.svg("") } else { plot.draw(snapshot) };
    format!("<figure>{svg}<figcaption class=faint>{caption}</figcaption></figure>")
}

struct Plot<'a> {
    width: f64,
    height: f64,
    seconds: f64,
    /// The bytes between two of the four grid lines.
    step: f64,
    points: &'a [(f64, u64)],
    limit: Option<u64>,
}

impl<'a> Plot<'a> {
    fn new(
        snapshot: &Snapshot,
        area: (f64, f64),
        points: &'a [(f64, u64)],
        limit: Option<u64>,
    ) -> Self {
        let most = points.iter().map(|point| point.1).chain(limit).max().unwrap_or(0).max(4) as f64;
        let unit = 1024_f64.powf((most / 4.0).log(1024.0).floor());
        let tens = unit * 10_f64.powf((most / 4.0 / unit).log10().floor());
        let steps = [1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0].map(|step| step * tens);
        let step = steps.into_iter().find(|step| 4.0 * step >= most).unwrap_or(10.0 * tens);
        Self {
            width: area.0,
            height: area.1,
            seconds: snapshot.seconds.max(1e-3),
            step,
            points,
            limit,
        }
    }

    fn x(&self, seconds: f64) -> f64 {
        (LEFT + (seconds / self.seconds).clamp(0.0, 1.0) * (self.width - LEFT - 1.0)).round()
    }

    fn y(&self, bytes: f64) -> f64 {
        let bottom = self.height - BOTTOM;
        ((bottom - bytes / (4.0 * self.step) * (bottom - TOP)) * 10.0).round() / 10.0
    }

    /// With the epochs and the times.
    fn draw(&self, snapshot: &Snapshot) -> String {
        let (mut marks, mut lines) = (String::new(), String::new());
        let (mut line_room, mut label_room) = (0.0, 0.0);
        for epoch in &snapshot.epochs {
            let (x, label) =
                (self.x(epoch.start_seconds), cut(&epoch.label, EPOCH_LABEL_CHARACTERS));
            let end = x + label.chars().count() as f64 * CHARACTER;
            let is_named = x >= label_room && end < self.width;
            if is_named {
                marks += &format!("<text x=\"{}\" y=\"12\">{}</text>", x + 3.0, escape(&label));
                label_room = end + 2.0 * CHARACTER;
            }
            if is_named || x >= line_room {
                lines += &format!("M{x} {}V{}", if is_named { 3.0 } else { TOP }, self.y(0.0));
                line_room = x + 8.0;
            }
        }
        for (quarter, anchor) in (0..).zip(["start", "middle", "middle", "middle", "end"]) {
            let seconds = self.seconds * f64::from(quarter) / 4.0;
            let (x, y, time) = (self.x(seconds), self.height - 6.0, duration(seconds));
            marks += &format!("<text x=\"{x}\" y=\"{y}\" text-anchor={anchor}>{time}</text>");
        }
        self.svg(&format!("<path class=grid d=\"{lines}\"/>{marks}"))
    }

    fn svg(&self, marks: &str) -> String {
        let Self { width, height, .. } = self;
        let mut svg = format!("<svg viewBox=\"0 0 {width} {height}\" role=img>{marks}");
        let level = |class: &str, bytes: f64| {
            format!("<path class={class} d=\"M{LEFT} {}H{width}\"/>", self.y(bytes))
        };
        for bytes in (0..=4).map(|line| f64::from(line) * self.step) {
            let (x, y, label) = (LEFT - 6.0, self.y(bytes) + 4.0, size(bytes as u64));
            svg += &level("grid", bytes);
            svg += &format!("<text x=\"{x}\" y=\"{y:.0}\" text-anchor=end>{label}</text>");
        }
        // Readings that fall in one column are drawn as their highest.
        let columns = self.points.chunk_by(|a, b| self.x(a.0) == self.x(b.0));
        let path = String::from_iter(columns.map(|column| {
            let bytes = column.iter().map(|point| point.1).max().unwrap_or(0);
            format!("{},{} ", self.x(column[0].0), self.y(bytes as f64))
        }));
        if let Some((first, last)) = self.points.first().zip(self.points.last()) {
            let (left, right, base) = (self.x(first.0), self.x(last.0), self.y(0.0));
            svg += &format!("<polygon points=\"{left},{base} {path}{right},{base}\"/>");
            svg += &format!("<polyline points=\"{path}\"/>");
        }
        svg.extend(self.limit.map(|bytes| level("limit", bytes as f64)));
        svg + "</svg>"
    }
}
