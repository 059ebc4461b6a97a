//! Measures false alarms and missed leaks.

use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::super::{Shape, judge};
use super::generate::{self, Generator, HEALTHY, deviation, range};

/// The handicaps are tuned on seed 1. Tune on that, and measure on this.
const SEED: u64 = 2;
/// The sites of a small job.
const FEW: usize = 9;

fn rng(n: usize, stream: u64) -> SmallRng {
    SmallRng::seed_from_u64(SEED << 40 | stream << 20 | n as u64)
}

fn grows(series: &[f64], rivals: usize, grain: f64) -> bool {
    matches!(judge(series, rivals, grain), Shape::Growing { .. })
}

/// The number of healthy jobs that raise an alarm, and the alarms by kind of site.
fn false_alarms(n: usize, jobs: usize, sites: usize) -> (usize, [usize; HEALTHY.len()]) {
    let mut rng = rng(n, sites as u64);
    let (mut alarmed, mut by_kind) = (0, [0; HEALTHY.len()]);
    for job in 0..jobs {
        let mut any = false;
        for kind in (job * sites..(job + 1) * sites).map(|site| site % HEALTHY.len()) {
            if grows(&HEALTHY[kind].1(&mut rng, n), sites, 0.0) {
                by_kind[kind] += 1;
                any = true;
            }
        }
        alarmed += usize::from(any);
    }
    (alarmed, by_kind)
}

/// The percentage found of steady leaks that end at five times the `noise` of a healthy site.
fn found(n: usize, trials: usize, rivals: usize, noise: fn(&[f64]) -> f64) -> f64 {
    let mut rng = rng(n, 2);
    let is_found = |trial: &usize| {
        let healthy = HEALTHY[trial % HEALTHY.len()].1(&mut rng, n);
        let slope = 5.0 * noise(&healthy) / (n - 1) as f64;
        grows(&generate::series(n, |t| healthy[t as usize] + slope * t), rivals, 0.0)
    };
    100.0 * (0..trials).filter(is_found).count() as f64 / trials as f64
}

/// The percentage of a generator's series whose shape is `counted`.
fn share(make: Generator, n: usize, trials: usize, counted: impl Fn(&[f64]) -> bool) -> f64 {
    let mut rng = rng(n, 3);
    100.0 * (0..trials).filter(|_| counted(&make(&mut rng, n))).count() as f64 / trials as f64
}

fn settles(series: &[f64], rivals: usize) -> bool {
    matches!(judge(series, rivals, 0.0), Shape::Plateau { .. } | Shape::Step { .. })
}

#[test]
fn healthy_jobs_of_a_thousand_sites_stay_quiet() {
    let plan = [(10, 60), (20, 30), (64, 15), (1000, 4), (10_000, 1)];
    let jobs: usize = plan.iter().map(|(_, jobs)| jobs).sum();
    let alarmed: usize = plan.iter().map(|&(n, jobs)| false_alarms(n, jobs, 1000).0).sum();
    assert!(alarmed * 100 < jobs, "{alarmed} of {jobs} jobs");
}

#[test]
fn healthy_jobs_of_a_few_sites_stay_quiet() {
    for n in [6, 8, 10, 20, 64] {
        let (alarmed, _) = false_alarms(n, 1000, FEW);
        assert!(alarmed < 10, "{alarmed} of 1000 jobs of {n} periods");
    }
}

#[test]
fn a_leak_of_five_times_the_noise_is_found() {
    for n in [32, 64, 1000, 10_000] {
        let found = found(n, 300, 1000, range);
        assert!(found >= 95.0, "{found}% at {n} periods");
    }
}

#[test]
fn noise_is_seldom_a_plateau_or_a_step() {
    for n in [10, 32, 200] {
        for (name, make) in &HEALTHY[..3] {
            let share = share(*make, n, 1000, |series| settles(series, 1000));
            assert!(share < 1.0, "{share}% of {name} at {n} periods");
        }
    }
}

#[test]
#[ignore = "prints the first table of docs/statistics.md"]
fn table_of_jobs() {
    let plan = [(10, 300), (12, 300), (16, 300), (20, 300), (24, 300), (32, 200), (64, 200)];
    for (n, jobs) in plan.into_iter().chain([(200, 100), (1000, 100), (10_000, 20)]) {
        let (alarmed, by_kind) = false_alarms(n, jobs, 1000);
        let few = false_alarms(n, 10 * jobs, FEW).0 as f64 * 10.0 / jobs as f64;
        let [a, b, c, d] =
            [(1000, range as fn(&[f64]) -> f64), (1000, deviation), (FEW, range), (FEW, deviation)]
                .map(|(rivals, noise)| found(n, 1200, rivals, noise));
        println!(
            "| {n} | {alarmed} of {jobs} | {a:.1} | {b:.1} | {few:.2} | {c:.1} | {d:.1} | {by_kind:?}"
        );
    }
}

#[test]
#[ignore = "prints the second table of docs/statistics.md"]
fn table_of_shapes() {
    let shapes: [(&str, Generator, f64); 18] = [
        ("Sum of random amounts", generate::random_amounts, 0.0),
        ("Sampled leak, 3 a period", generate::sampled_leak, 1.0),
        ("Irregular stairs", |rng, n| generate::stairs(rng, n, 0.0), 0.0),
        ("Irregular stairs under noise", |rng, n| generate::stairs(rng, n, 0.15), 0.0),
        ("Rising sawtooth", generate::rising_sawtooth, 0.0),
        ("Leak in the last half", generate::late_leak, 0.0),
        ("Leak after a warm-up", generate::leak_after_warm_up, 0.0),
        ("Healthy: AR(1) at 0.8", |rng, n| generate::ar(rng, n, 0.8), 0.0),
        ("Healthy: sampled, steady", generate::sampled_steady, 1.0),
        ("Healthy: on and off", generate::on_and_off, 0.0),
        ("Healthy: one step", generate::one_step, 0.0),
        ("Healthy: ramp, then flat under noise", generate::stopped_ramp, 0.0),
        ("Healthy: sampled ramp, then flat", generate::stopped_sampled_leak, 1.0),
        ("Healthy: sampled, saturating", generate::sampled_saturating, 1.0),
        ("Healthy: wander at the end", generate::late_wander, 0.0),
        ("Healthy: square root", generate::root, 0.0),
        ("Healthy: 1 high-water mark", |rng, n| generate::high_water(rng, n, 1), 0.0),
        ("Healthy: 20 high-water marks", |rng, n| generate::high_water(rng, n, 20), 0.0),
    ];
    for (name, make, grain) in shapes {
        let cells = [10, 20, 32, 64, 500].map(|n| {
            let [many, few] = [1000, FEW].map(|r| share(make, n, 1000, |s| grows(s, r, grain)));
            format!("{many:.1} / {few:.1}")
        });
        println!("| {name} | {} |", cells.join(" | "));
    }
}

#[test]
#[ignore = "prints the time that a verdict takes"]
fn table_of_times() {
    let kinds: [(&str, Generator); 4] = [
        ("constant", |_, n| vec![1.0; n]),
        ("noise", generate::white),
        ("leak", generate::random_amounts),
        ("saturating", HEALTHY[5].1),
    ];
    for (n, (name, make)) in [64, 10_000].into_iter().flat_map(|n| kinds.map(|kind| (n, kind))) {
        let mut rng = rng(n, 4);
        let all: Vec<Vec<f64>> = (0..200).map(|_| make(&mut rng, n)).collect();
        let start = std::time::Instant::now();
        let growing = all.iter().filter(|series| grows(series, 1000, 0.0)).count();
        println!("{n} periods, {name}: {:?} each, {growing} growing", start.elapsed() / 200);
    }
}
