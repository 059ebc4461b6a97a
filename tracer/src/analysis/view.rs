//! A job seen over one set of periods: what every kind of verdict starts from.

use super::{
    bundle::{Bundle, Member},
    job::Job,
    periods::Periods,
    seat::Seat,
    series::Point,
    trend,
};
use crate::model::{Layer, Nanos, Probes, SECOND};

pub struct View<'a> {
    pub job: &'a Job,
    pub periods: &'a Periods,
    pub settled: Nanos,
    pub epoch_ends: Vec<Nanos>,
}

impl<'a> View<'a> {
    pub fn new(job: &'a Job, periods: &'a Periods, settled: Nanos) -> Self {
        Self { job, periods, settled, epoch_ends: job.timeline.epoch_ends(settled) }
    }

    pub fn bounds(&self) -> &'a [Nanos] {
        &self.periods.bounds
    }

    pub fn seats(&self) -> impl Iterator<Item = (usize, &'a Seat)> + use<'a> {
        self.job.seats.iter().enumerate()
    }

    /// The sites of layers that are always watched.
    pub fn members(&self, is_wanted: impl Fn(Layer) -> bool + Copy) -> Vec<Member<'a>> {
        self.seats().flat_map(|seat| Member::all_in(seat, 0, is_wanted)).collect()
    }

    /// The sites that these probes report, in the seats where they stayed on.
    pub fn unbroken(&self, probes: Probes) -> Vec<Member<'a>> {
        let sites = |seat: (usize, &'a Seat)| {
            let window = seat.1.unbroken(probes, self.settled)?;
            let is_first =
                seat.1.window_at(probes, window.from - 1).is_none_or(|w| w.born < window.born);
            let since = if is_first { 0 } else { window.from };
            Some(Member::all_in(seat, since, move |layer| layer.probes() == Some(probes)))
        };
        self.seats().filter_map(sites).flatten().collect()
    }

    /// The sites of a layer, in the seats where these probes did not stay on.
    pub fn gapped(&self, probes: Probes, layer: Layer) -> Vec<Member<'a>> {
        let seats = self.seats().filter(|(_, seat)| seat.unbroken(probes, self.settled).is_none());
        seats.flat_map(|seat| Member::all_in(seat, 0, move |other| other == layer)).collect()
    }

    /// Whether a site belongs to an import that has ended. An import grows as steadily as any leak,
    /// but not for epoch after epoch.
    pub fn is_import(&self, member: &Member<'_>) -> bool {
        const LONGEST: Nanos = 120 * SECOND;
        const STRAY_RISES: usize = 4;
        let points = member.track.series.until(self.settled);
        let late_rises = || {
            let began = points.first().map_or(0, |point| point.at);
            let epochs = self.job.timeline.epochs.iter();
            let mut later = epochs.filter(|epoch| epoch.is_the_jobs() && epoch.at > began);
            let over = later.nth(1).map_or(Nanos::MAX, |epoch| epoch.at).min(began + LONGEST);
            let mut high = 0;
            let is_rise = |point: &&Point| {
                let before = high;
                high = point.high.max(before);
                high > before
            };
            points.iter().filter(is_rise).filter(|point| point.at > over).count()
        };
        self.job.lines.get(member.stack).is_import
            && (points.len() <= STRAY_RISES || late_rises() <= STRAY_RISES)
    }

    pub fn bundle(&self, members: Vec<Member<'a>>) -> Bundle<'a> {
        Bundle::new(members, self.bounds())
    }

    /// The same, without the slices of time in which probes held the job back and so hid its
    /// growth. An epoch is the same work however long it takes.
    pub fn at_full_speed(&self, members: Vec<Member<'a>>) -> Bundle<'a> {
        const HELD_BACK: f64 = 0.15;
        let mut bundle = self.bundle(members);
        let seats = bundle.seats();
        let is_held_back = |span: &[Nanos]| {
            seats
                .iter()
                .any(|(seat, _)| self.job.seats[*seat].cost_share(span[0], span[1]) > HELD_BACK)
        };
        let held_back: Vec<_> = self.bounds().windows(2).map(is_held_back).collect();
        let left = held_back.iter().filter(|is_held_back| !**is_held_back).count();
        if !self.periods.are_epochs && left >= 3 * trend::MIN_PERIODS {
            let hidden =
                bundle.floors.iter_mut().zip(held_back).filter(|(_, is_held_back)| *is_held_back);
            hidden.for_each(|(floor, _)| *floor = f64::NAN);
        }
        bundle
    }

    pub fn host_bytes(&self) -> f64 {
        self.job.host.at(self.settled).bytes as f64
    }
}
