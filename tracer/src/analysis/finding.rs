//! A verdict on its way to the report, and the words for it.

use super::{
    advice::advice,
    bundle::{Bundle, known},
    trend::Shape,
    view::View,
};
use crate::model::{
    Confidence, Kind, Row, Verdict, seconds,
    units::{duration, size},
};

/// In fewer seconds than this, a rise that has stopped may only have paused.
const GLIMPSE: f64 = 30.0;

pub struct Finding {
    /// Its verdict is filled in last.
    pub row: Row,
    pub kind: Kind,
    pub alarm: bool,
    pub confidence: Confidence,
    pub evidence: String,
    pub shape: Shape,
    /// Bytes per period, while it grows.
    pub slope: f64,
    /// The allocator slack that grows with it, where the books cannot show that.
    pub slack: f64,
    /// The share of its growth that becomes resident.
    pub resident: f64,
    /// The most that it can still grow, if it has a bound.
    pub bound: Option<f64>,
    /// How much it has grown.
    pub rise: f64,
    /// Each seat's share of the growth.
    pub seats: Vec<(usize, f64)>,
    /// Whether it is known not to be new blocks taking the place of ones that were never seen.
    pub is_verified: bool,
    /// It is no leak so far, but has not been seen to stop either.
    pub is_undecided: bool,
}

impl Finding {
    /// A leak, a plateau or a step, by the shape of `series`. `None` if it is none of them.
    pub fn new(view: &View<'_>, row: Row, series: &[f64], shape: Shape) -> Option<Self> {
        let periods = view.periods;
        let bytes = |bytes: f64| size(bytes.max(0.0) as u64);
        let last = known(series).last().copied().unwrap_or(0.0);
        let (kind, slope, rise, confidence, evidence) = match shape {
            Shape::TooShort | Shape::Flat => return None,
            Shape::Growing { slope, since, stairs, strong } => {
                let count = series.len() - since;
                let rise = slope * count as f64;
                let span = seconds(periods.start(series.len()) - periods.start(since));
                let over = match periods.are_epochs {
                    true => format!("{:.0} epochs", span / periods.epoch_seconds),
                    false => duration(span),
                };
                let how = stairs.map_or("steadily".to_owned(), |steps| format!("in {steps} steps"));
                let mut evidence = format!(
                    "Its floor rose {how}, by about {} over {over}, and shows no sign of levelling off.",
                    bytes(rise)
                );
                let has_epochs = view.job.timeline.has_the_jobs_epochs();
                let is_brief = !periods.are_epochs && (has_epochs || span < 600.0);
                if is_brief {
                    evidence += " That is a short look: a warm-up, a cache that is still filling or \
                                 a list that is emptied at the end of an epoch would look the same.";
                }
                let confidence =
                    if strong && !is_brief { Confidence::High } else { Confidence::Medium };
                (Kind::Leak, slope, rise, confidence, evidence)
            }
            Shape::Plateau { from, level, settled_at } => {
                let (level, shown) = (level.max(last), bytes(level.max(last)));
                let (end, confidence) = if has_not_slowed(series) {
                    let now = bytes(last);
                    (
                        format!(
                            "is still rising, at {now}: it is too early to tell whether it will level off"
                        ),
                        Confidence::Low,
                    )
                } else if settled_at + 1 < series.len() {
                    (
                        format!("levelled off at about {shown} {}", view.when(settled_at)),
                        Confidence::High,
                    )
                } else {
                    (format!("is slowing, to level off at about {shown}"), Confidence::Medium)
                };
                let evidence = format!("Its floor grew from {} and {end}.", bytes(from));
                (Kind::Plateau, 0.0, level.min(last) - from, confidence, evidence)
            }
            Shape::Step { at, height, count } => {
                let (by, when) = (bytes(height), view.when(at));
                let jumps = match count {
                    1 => format!("once, by {by}, {when}"),
                    _ => format!("twice, by {by} in all, most of all {when}"),
                };
                let (end, confidence) = match may_jump_again(series, height / count as f64) {
                    true => {
                        ("may go on: it is too early to tell a step from a leak", Confidence::Low)
                    }
                    false => ("has stayed there", Confidence::High),
                };
                (Kind::Step, 0.0, height, confidence, format!("It jumped {jumps}, and {end}."))
            }
        };
        let (alarm, seats, is_verified) = (kind == Kind::Leak, Vec::new(), false);
        let is_glimpse =
            !periods.are_epochs && periods.seconds_each * (series.len() as f64) < GLIMPSE;
        let is_undecided = !alarm && (is_glimpse || confidence == Confidence::Low);
        let confidence = if is_glimpse { confidence.min(Confidence::Medium) } else { confidence };
        Some(Self {
            row,
            kind,
            alarm,
            confidence,
            evidence,
            shape,
            slope,
            slack: 0.0,
            resident: 1.0,
            bound: None,
            rise,
            seats,
            is_verified,
            is_undecided,
        })
    }

    /// The same, for `share` of a bundle.
    pub fn of(view: &View<'_>, bundle: &Bundle<'_>, shape: Shape, share: f64) -> Option<Self> {
        if matches!(shape, Shape::TooShort | Shape::Flat) {
            return None;
        }
        let floors: Vec<_> = bundle.floors.iter().map(|floor| floor * share).collect();
        let finding = Self::new(view, view.row(bundle, share), &floors, scaled(shape, share))?;
        Some(Self { seats: bundle.seats(), ..finding })
    }

    pub fn say(&mut self, sentence: &str) {
        self.evidence = format!("{} {sentence}", self.evidence);
    }

    pub fn doubt(&mut self, at_most: Confidence, why: &str) {
        self.confidence = self.confidence.min(at_most);
        self.say(why);
    }

    pub fn move_to(&mut self, view: &View<'_>, seats: Vec<(usize, f64)>) {
        self.row.pids = view.pids(&seats);
        self.seats = seats;
    }

    /// How much more a plateau has to grow.
    pub fn still_to_come(&self) -> f64 {
        match self.shape {
            Shape::Plateau { from, level, .. } => (level - from - self.rise).max(0.0),
            _ => 0.0,
        }
    }

    /// Takes in another kind of memory that leaks at the same line.
    pub fn absorb(&mut self, other: &Self) {
        let (row, theirs) = (&mut self.row, &other.row);
        row.live_bytes += theirs.live_bytes;
        row.bytes_by_epoch.iter_mut().zip(&theirs.bytes_by_epoch).for_each(|(a, b)| *a += b);
        row.floors.iter_mut().rev().zip(theirs.floors.iter().rev()).for_each(|(a, b)| *a += b);
        row.pids.extend(&theirs.pids);
        row.pids.sort_unstable();
        row.pids.dedup();
        let (ours, slope) = (self.slope, self.slope + other.slope);
        self.seats.iter_mut().for_each(|(_, share)| *share *= ours / slope);
        self.seats
            .extend(other.seats.iter().map(|(seat, share)| (*seat, share * other.slope / slope)));
        self.resident = (self.resident * ours + other.resident * other.slope) / slope;
        (self.slope, self.slack, self.rise) =
            (slope, self.slack + other.slack, self.rise + other.rise);
        self.say(&format!(
            "The same line has gained {} of {}.",
            size(other.rise as u64),
            theirs.measured
        ));
    }

    pub fn into_row(self, view: &View<'_>) -> Row {
        let Self { kind, alarm, confidence, evidence, .. } = self;
        let advice = advice(kind, &self.row);
        let verdict = Some(Verdict { kind, alarm, confidence, evidence, advice });
        Row { verdict, rate: view.periods.rate(self.slope), ..self.row }
    }
}

/// Whether the last third of a series has gained at least half of its share of the whole.
fn has_not_slowed(series: &[f64]) -> bool {
    let series = known(series);
    let gain = |first: usize| {
        series.last().zip(series.get(first)).map_or(0.0, |(last, first)| last - first)
    };
    gain(series.len().saturating_sub(1) * 2 / 3) > gain(0) / 6.0 && gain(0) > 0.0
}

/// Whether there have been two jumps of about this height, and a third is not overdue.
fn may_jump_again(series: &[f64], height: f64) -> bool {
    let is_jump = |at: &usize| series[*at] - series[at - 1] > height / 2.0;
    let mut jumps = (2..series.len()).rev().filter(is_jump);
    let last_two = jumps.next().zip(jumps.next());
    last_two.is_some_and(|(last, before)| series.len() - 1 - last < 2 * (last - before))
}

pub fn scaled(shape: Shape, by: f64) -> Shape {
    match shape {
        Shape::Growing { slope, since, stairs, strong } => {
            Shape::Growing { slope: slope * by, since, stairs, strong }
        }
        Shape::Plateau { from, level, settled_at } => {
            Shape::Plateau { from: from * by, level: level * by, settled_at }
        }
        Shape::Step { at, height, count } => Shape::Step { at, height: height * by, count },
        Shape::TooShort | Shape::Flat => shape,
    }
}
