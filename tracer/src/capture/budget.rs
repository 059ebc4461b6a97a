//! Decides when a process's costly probes are on. No I/O and no clock.
//!
//! Each set of probes has an account, in seconds of the job's time. It opens with some credit,
//! earns a share of the time that passes, and pays for every hit. A calm job never runs out. A
//! busy one is traced in windows, which are spent when its memory is reaching new highs.

use crate::model::{HeapMode, Probes};

/// What is kept back from the budget for the probes that are always on.
const RESERVE: f64 = 0.25;
/// A shorter window cannot tell a site that grows from one that fluctuates.
const SHORTEST_WINDOW: f64 = 0.6;
/// How long a job that is not growing is left alone before it is checked for having gone calm.
const GLANCE_EVERY: f64 = 60.0;
const GLANCE_COST: f64 = 0.05;
/// How far a process born without credit may go into debt, so that a calm one can start earning.
const OVERDRAFT: f64 = 0.03;
/// Python's object allocator is never worth watching for long.
const LONGEST_OBJECT_WINDOW: f64 = 4.0;
/// The most that the pause between windows grows to as a trace gets old.
const LONGEST_PAUSE: f64 = 600.0;
/// A new high counts for this long.
const HIGH_LASTS: f64 = 2.0;

fn opening_credit(probes: Probes) -> f64 {
    match probes {
        Probes::Heap => 4.0,
        Probes::Objects => 1.5,
        Probes::Tensors => 2.0,
    }
}

/// What a set of probes needs to know at each step.
#[derive(Clone, Copy)]
pub struct Reading {
    /// What its hits have cost since the last step, in seconds.
    pub spent: f64,
    /// The bytes whose growth it would explain. `None` if that is not known while it is off.
    pub level: Option<u64>,
    /// Whether the process has anything for it to probe.
    pub available: bool,
}

#[derive(Clone, Copy, Default)]
struct Account {
    balance: f64,
    /// The balance at which the open window closes.
    stop: f64,
    is_open: bool,
    /// When it last opened or closed.
    since: f64,
    windows: u32,
    spent_in_window: f64,
    /// Seconds of cost for each second open, in the last window.
    cost_rate: f64,
    high: u64,
    high_at: f64,
    /// The high when it last closed.
    explained: u64,
}

pub struct Budget {
    share: f64,
    now: f64,
    accounts: [Account; 3],
    /// The memory of the process when it was first read.
    first_level: Option<u64>,
}

pub const ALL_PROBES: [Probes; 3] = [Probes::Heap, Probes::Objects, Probes::Tensors];

impl Budget {
    /// Workers that are made anew each epoch must not each get credit, or it would never end.
    pub fn new(share: f64, now: f64, has_credit: bool) -> Self {
        let account = |probes| {
            let balance = if has_credit { opening_credit(probes) } else { OVERDRAFT };
            Account { balance, since: now, ..Account::default() }
        };
        Self {
            share: share * (1.0 - RESERVE),
            now,
            accounts: ALL_PROBES.map(account),
            first_level: None,
        }
    }

    /// Starts again with full credit, and takes all growth so far as explained.
    pub fn renew(&mut self) {
        self.first_level = None;
        for (account, probes) in self.accounts.iter_mut().zip(ALL_PROBES) {
            (account.balance, account.stop) = (opening_credit(probes), 0.0);
            (account.windows, account.explained) = (account.is_open.into(), account.high);
        }
    }

    /// Objects are not worth a window while they are a trifle beside what else the process gains.
    fn without_idle_objects(&mut self, [heap, mut objects, tensors]: [Reading; 3]) -> [Reading; 3] {
        const TRIFLE: u64 = 20;
        let level = heap.level.filter(|level| *level > 0);
        self.first_level = self.first_level.or(level);
        let gained =
            level.zip(self.first_level).map_or(0, |(now, first)| now.saturating_sub(first));
        objects.available &= self.accounts[Probes::Objects as usize].is_open
            || objects.level.is_some_and(|arenas| arenas.saturating_mul(TRIFLE) >= gained);
        [heap, objects, tensors]
    }

    /// Which of [`ALL_PROBES`] should be on.
    pub fn step(&mut self, now: f64, mode: HeapMode, readings: [Reading; 3]) -> [bool; 3] {
        let income = (now - std::mem::replace(&mut self.now, now)).max(0.0) * self.share;
        let readings = self.without_idle_objects(readings);
        let is_saving = |index: usize| {
            let (account, reading) = (&self.accounts[index], &readings[index]);
            let is_idle = ALL_PROBES[index] == Probes::Objects && !account.has_grown(reading);
            reading.available && !is_idle && account.balance < opening_credit(ALL_PROBES[index])
        };
        let saving = [0, 1, 2].map(is_saving);
        let each = income / saving.iter().filter(|saving| **saving).count().max(1) as f64;
        [0, 1, 2].map(|index| {
            let (account, probes) = (&mut self.accounts[index], ALL_PROBES[index]);
            let reading = &readings[index];
            account.record(now, reading, if saving[index] { each } else { 0.0 });
            let wanted = match (mode, probes) {
                _ if !reading.available => false,
                (HeapMode::Off, Probes::Heap | Probes::Objects) => false,
                (HeapMode::Always, Probes::Heap | Probes::Tensors) => {
                    account.balance = account.balance.max(0.0);
                    true
                }
                _ if account.is_open => account.may_stay_open(now, probes),
                _ => account.try_to_open(now, probes, reading),
            };
            account.set_open(now, wanted);
            wanted
        })
    }
}

impl Account {
    fn record(&mut self, now: f64, reading: &Reading, income: f64) {
        self.balance += income - reading.spent;
        self.spent_in_window += reading.spent;
        if let Some(level) = reading.level.filter(|level| *level > self.high) {
            (self.high, self.high_at) = (level, now);
        }
    }

    fn has_grown(&self, reading: &Reading) -> bool {
        let margin = (self.explained / 500).max(1 << 20);
        reading.level.is_none() || self.high > self.explained.saturating_add(margin)
    }

    fn may_stay_open(&self, now: f64, probes: Probes) -> bool {
        self.balance > self.stop
            && (probes != Probes::Objects || now - self.since < LONGEST_OBJECT_WINDOW)
    }

    fn try_to_open(&mut self, now: f64, probes: Probes, reading: &Reading) -> bool {
        let closed_for = now - self.since;
        let is_rising = reading.level.is_none() || now - self.high_at < HIGH_LASTS;
        let is_worth_it = is_rising && self.has_grown(reading);
        let price = (self.cost_rate * SHORTEST_WINDOW).min(opening_credit(probes));
        // Pauses lengthen with the trace, which keeps a long one small. Once the object allocator
        // has been looked at, a second look adds little.
        let pause = match probes {
            Probes::Objects => f64::from(1 << self.windows.min(16)) * 2.0,
            _ => now / 200.0,
        };
        let is_rested = closed_for >= pause.min(LONGEST_PAUSE);
        self.stop = 0.0;
        match (probes, self.windows) {
            (Probes::Objects, 0) => is_worth_it && self.balance >= SHORTEST_WINDOW / 2.0,
            (_, 0) => true,
            _ if !is_rested || self.balance < price => false,
            _ if is_worth_it => true,
            (Probes::Objects, _) => false,
            _ => {
                self.stop = (self.balance - GLANCE_COST).max(0.0);
                closed_for >= GLANCE_EVERY
            }
        }
    }

    fn set_open(&mut self, now: f64, open: bool) {
        if open == self.is_open {
            return;
        }
        if open {
            (self.windows, self.spent_in_window) = (self.windows + 1, 0.0);
        } else {
            self.cost_rate = self.spent_in_window / (now - self.since).max(1e-3);
            self.explained = self.high;
        }
        (self.is_open, self.since) = (open, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: f64 = 0.02;

    /// Runs an hour of a job whose heap probes cost `rate` while on. Returns the share of the time
    /// that they were on and the share that they cost, after the first minute.
    fn hour(rate: f64, growth_per_second: f64, has_credit: bool) -> (f64, f64) {
        let mut budget = Budget::new(0.03, 0.0, has_credit);
        let idle = Reading { spent: 0.0, level: Some(0), available: false };
        let (mut is_open, mut open_for) = (false, 0.0);
        for step in 1..=180_000 {
            let now = f64::from(step) * STEP;
            let spent = if is_open { rate * STEP } else { 0.0 };
            let level = Some((1 << 30) + (growth_per_second * now) as u64);
            let heap = Reading { spent, level, available: true };
            is_open = budget.step(now, HeapMode::Auto, [heap, idle, idle])[0];
            open_for += if is_open && now > 60.0 { STEP } else { 0.0 };
        }
        (open_for / 3540.0, open_for * rate / 3540.0)
    }

    #[test]
    fn a_calm_job_is_traced_without_a_break() {
        assert!(hour(0.02, 0.0, true).0 > 0.999);
        assert!(hour(0.02, 0.0, false).0 > 0.999);
    }

    #[test]
    fn a_busy_job_that_grows_gets_most_of_the_budget_and_no_more() {
        for rate in [0.1, 0.8, 6.0] {
            let cost = hour(rate, 1e6, true).1;
            assert!((0.015..0.03).contains(&cost), "{cost} at {rate}");
        }
    }

    #[test]
    fn renewed_credit_opens_a_window_at_once_and_lasts_as_long_again() {
        let (mut budget, mut now) = (Budget::new(0.03, 0.0, true), 0.0);
        let idle = Reading { spent: 0.0, level: Some(0), available: false };
        let busy = Reading { spent: STEP, level: Some(1 << 30), available: true };
        for _ in 0..2 {
            let began = now;
            while budget.step(now, HeapMode::Auto, [busy, idle, idle])[0] {
                now += STEP;
            }
            assert!((3.9..4.2).contains(&(now - began)), "{}", now - began);
            budget.renew();
        }
    }

    #[test]
    fn a_busy_job_that_is_flat_pays_almost_nothing() {
        assert!(hour(0.8, 0.0, true).1 < 0.002);
    }
}
