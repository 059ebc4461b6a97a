//! Takes the measurements that make up a tick.

use std::cell::LazyCell;

use super::{
    pump::{Pump, Tracer},
    readings,
    tracee::Tracee,
};
use crate::{
    model::{Ending, Event, Nanos, Probes, SECOND, StackId, Tick, Turnover, Usage, seconds},
    target::{pagemap::Pagemap, process},
};

const SHORTEST_TICK: Nanos = SECOND / 10;
const LONGEST_TICK: Nanos = 2 * SECOND;
const LONGEST_BETWEEN_LEVELS: Nanos = 30 * SECOND;
/// Ticks stay short for this long after a window opens.
const HURRY: Nanos = 2 * SECOND;
pub const FINEST_FAULT_INTERVAL: u32 = 16;
/// The most sampled page faults wanted in a second.
const FAULTS_A_SECOND: f64 = 600.0;
/// The least change in a size class's turnover that is worth recording, in sampling intervals.
const TURNOVER_STEP: i64 = 2;

/// When measurements are due. They thin out as a trace gets old, so that a week stays small.
#[derive(Default)]
pub struct Cadence {
    last_tick: Option<Nanos>,
    last_levels: Nanos,
    hurried_until: Nanos,
    /// The job's memory when levels were last taken.
    bytes_at_levels: u64,
    /// Sampled page faults since the last tick.
    pub faults: u64,
}

/// The time between ticks when nothing calls for haste.
pub fn usual_interval(now: Nanos) -> Nanos {
    (now / 600).clamp(SHORTEST_TICK, LONGEST_TICK)
}

impl Cadence {
    pub fn hurry(&mut self, now: Nanos) {
        self.hurried_until = now + HURRY;
    }

    pub fn is_due(&self, now: Nanos) -> bool {
        let interval = if now < self.hurried_until { SHORTEST_TICK } else { usual_interval(now) };
        self.last_tick.is_none_or(|last| now >= last + interval)
    }

    /// A job that is climbing fast may be about to die, and its last levels are the evidence.
    fn wants_levels(&self, now: Nanos, bytes: u64) -> bool {
        now < self.hurried_until
            || now >= self.last_levels + (now / 600).min(LONGEST_BETWEEN_LEVELS)
            || bytes > self.bytes_at_levels + self.bytes_at_levels / 10
    }
}

impl Tracer {
    pub fn announce(&mut self, stack: StackId, tracee: &Tracee) {
        if let Some(stack) = self.unwinding.stacks.announce(stack, tracee.space.files.as_ref()) {
            self.outbox.stack(stack);
        }
    }

    /// A tick of one process's levels alone.
    pub fn report_levels(&mut self, tracee: &mut Tracee, at: Nanos) {
        let mut tick = Tick { at, ..Tick::default() };
        self.take_levels(tracee, &mut tick);
        self.outbox.event(Event::Tick(tick));
    }

    fn take_levels(&mut self, tracee: &mut Tracee, tick: &mut Tick) {
        let (ledger, first) = (&mut tracee.ledger, tick.levels.len());
        let pagemap = LazyCell::new(|| Pagemap::open(tracee.thread));
        let is_huge = |start| pagemap.as_ref().is_some_and(|pagemap| pagemap.is_huge(start));
        ledger.mappings.measure_pages(&mut ledger.totals, is_huge);
        if let Some((stack, usage)) = tracee.started_by.zip(tracee.usage) {
            ledger.totals.set_process(stack, usage.total());
        }
        ledger.totals.take_changes(tracee.info.id, &mut tick.levels);
        for level in &tick.levels[first..] {
            self.announce(level.site.stack, tracee);
        }
        tick.pools.extend(tracee.gpu.take_changed_pools());
    }

    /// What the sample holds, less what the heap has really gained, is what has been freed of
    /// blocks that the probes never saw.
    fn take_turnover(&mut self, tracee: &mut Tracee, tick: &mut Tick) -> Option<()> {
        tracee.windows.opened_at(Probes::Heap)?;
        let before = tracee.windows.net_at_opening?;
        let net = self.kernel.counters(tracee.info.pid)?.net_bytes;
        let sampled = tracee.ledger.blocks(Probes::Heap).0.footprints();
        let step = i64::from(self.options.sample_bytes).max(4096) * TURNOVER_STEP;
        for (class, reported) in tracee.turnover.iter_mut().enumerate() {
            let bytes = sampled[class].wrapping_sub(net[class].wrapping_sub(before[class]));
            if bytes.abs_diff(*reported) >= step as u64 {
                *reported = bytes;
                tick.turnover.push(Turnover {
                    process: tracee.info.id,
                    size_class: class as u8,
                    bytes,
                });
            }
        }
        Some(())
    }

    /// Returns false if the process cannot be read.
    fn take_usage(&mut self, tracee: &mut Tracee, tick: &mut Tick) -> bool {
        let usage = readings::usage(tracee.info.id, tracee.thread, &mut tracee.discount);
        let Some(usage) = usage else { return false };
        self.tell_caveats(tracee, tick.at);
        let usage = Usage { cost: tracee.cost as Nanos, ..usage };
        // The root's is always sent, and marks this as a tick in which usage was read.
        if tracee.usage.replace(usage) != Some(usage) || tick.usage.is_empty() {
            tick.usage.push(usage);
        }
        true
    }

    /// Samples faults as finely as their rate allows.
    fn pace_faults(&mut self, elapsed: Nanos) {
        let rate =
            std::mem::take(&mut self.cadence.faults) as f64 / seconds(elapsed.max(SHORTEST_TICK));
        let old = self.kernel.settings.fault_interval;
        let new = match rate / FAULTS_A_SECOND {
            2.0.. => old.saturating_mul(2).min(1 << 14),
            ..0.5 => (old / 2).max(FINEST_FAULT_INTERVAL),
            _ => old,
        };
        if new != old {
            self.kernel.settings.fault_interval = new;
            let _ = self.kernel.apply_settings();
        }
    }
}

impl Pump {
    /// Every process's levels as the ledger has them, which may be a moment in the past.
    pub fn report_levels(&mut self, at: Nanos) {
        let mut tick = Tick { at, ..Tick::default() };
        self.tracees.values_mut().for_each(|tracee| self.tracer.take_levels(tracee, &mut tick));
        self.tracer.outbox.event(Event::Tick(tick));
    }

    /// Measures the job as it is now. The ring should have just been drained.
    pub fn tick(&mut self, with_levels: bool) {
        let now = self.tracer.now();
        let mut tick = Tick { at: now, ..Tick::default() };
        let (discounts, gpus) = {
            let mut board = self.gauges.board();
            (board.discounts.take().unwrap_or_default(), board.gpus.take())
        };
        let mut unreadable = Vec::new();
        for tracee in self.tracees.values_mut() {
            tracee.discount = discounts.get(&tracee.info.id).copied().or(tracee.discount);
            if !self.tracer.take_usage(tracee, &mut tick) {
                unreadable.push(tracee.info.pid);
            }
        }
        let bytes = self.tracees.values().filter_map(|tracee| Some(tracee.usage?.total())).sum();
        if with_levels || self.tracer.cadence.wants_levels(now, bytes) {
            for tracee in self.tracees.values_mut() {
                self.tracer.take_turnover(tracee, &mut tick);
                self.tracer.take_levels(tracee, &mut tick);
            }
            (self.tracer.cadence.last_levels, self.tracer.cadence.bytes_at_levels) = (now, bytes);
        }
        tick.gpus = self.gpus.changes(gpus.unwrap_or_default());
        let mut losses = self.tracer.kernel.losses();
        losses.unknown_frees = self.tracer.unknown_frees;
        tick.losses = (std::mem::replace(&mut self.losses, losses) != losses).then_some(losses);
        self.tracer.outbox.event(Event::Tick(tick));
        let last = self.tracer.cadence.last_tick.replace(now).unwrap_or(0);
        self.tracer.pace_faults(now - last);
        if let Some(limit) = self.limit.change(now, bytes) {
            self.tracer.outbox.event(Event::Limit(limit));
        }
        unreadable.into_iter().for_each(|pid| self.look_for(pid, now));
    }

    /// The thread through which a process was watched has gone.
    fn look_for(&mut self, pid: u32, now: Nanos) {
        let Some(tracee) = self.tracees.get_mut(&pid) else { return };
        if let Some(thread) = process::live_thread(pid).filter(|thread| *thread != tracee.thread) {
            (tracee.thread, tracee.missing_since) = (thread, None);
            self.tracer.reattach(tracee, now);
            self.post_job();
        } else if process::start_time(pid).is_none()
            && now - *tracee.missing_since.get_or_insert(now) > SECOND
        {
            // Its exit was lost, or came before it was a member.
            self.tracer.kernel.remove_member(pid);
            self.exit(pid, Ending::Unknown, now);
        }
    }
}
