//! One test per shape that has a known verdict.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::super::{MIN_PERIODS, Shape, judge, median, slope, slope_range};
use super::generate::{self, HEALTHY, normal, series};

const LENGTHS: [usize; 5] = [19, 30, 64, 150, 10_000];
const RIVALS: [usize; 2] = [1, 1000];

/// The verdicts on a shape over `0.0..1.0`, at several lengths and numbers of rivals.
fn verdicts(shape: impl Fn(f64) -> f64) -> Vec<(f64, Shape)> {
    let at = |n: usize| {
        let values = series(n, |t| shape(t / n as f64));
        RIVALS.map(|rivals| (n as f64, judge(&values, rivals, 0.0)))
    };
    LENGTHS.into_iter().flat_map(at).collect()
}

fn near(value: f64, wanted: f64, share: f64) -> bool {
    (value - wanted).abs() <= share * wanted.abs()
}

fn grows_at(shape: Shape, wanted: f64, share: f64) -> bool {
    matches!(shape, Shape::Growing { slope, .. } if near(slope, wanted, share))
}

#[track_caller]
fn assert_grows(shape: impl Fn(f64) -> f64, end_slope: f64, share: f64) {
    for (n, verdict) in verdicts(shape) {
        assert!(grows_at(verdict, end_slope / n, share), "{n} periods: {verdict:?}");
    }
}

#[track_caller]
fn assert_levels(shape: impl Fn(f64) -> f64, wanted: f64, share: f64) {
    for (n, verdict) in verdicts(shape) {
        let levels = matches!(verdict, Shape::Plateau { level, .. } if near(level, wanted, share));
        assert!(levels, "{n} periods: {verdict:?}");
    }
}

fn jumps(n: usize, jumps: &[(usize, f64)]) -> Vec<f64> {
    series(n, |t| jumps.iter().filter(|jump| jump.0 <= t as usize).map(|jump| jump.1).sum())
}

#[test]
fn a_clean_leak_shows_in_the_fewest_periods() {
    assert_eq!(judge(&series(MIN_PERIODS - 1, |t| t), 1, 0.0), Shape::TooShort);
    for rivals in RIVALS {
        assert!(grows_at(judge(&series(MIN_PERIODS, |t| 3.0 * t), rivals, 0.0), 3.0, 1e-9));
    }
    assert!(grows_at(judge(&[0.0, 510.0, 520.0, 530.0, 540.0, 550.0], 5, 0.0), 10.0, 1e-9));
    let rough = [100.0, 111.0, 119.0, 131.0, 140.0, 152.0, 160.0, 171.0];
    assert!(grows_at(judge(&rough, 5, 0.0), 10.0, 0.05));
}

#[test]
fn growth_has_its_recent_slope() {
    assert_grows(|u| u, 1.0, 1e-6);
    assert_grows(|u| (u - 0.6).max(0.0), 1.0, 0.05);
    assert_grows(|u| u * u, 2.0, 0.2);
    assert_grows(|u| (3.0 * u).exp(), 60.0, 0.4);
    assert_grows(|u| u - u * u / 4.0, 0.5, 0.35);
}

#[test]
fn a_warm_up_does_not_hide_a_leak() {
    assert_grows(|u| u + if u > 0.2 { 100.0 } else { 0.0 }, 1.0, 0.05);
    assert_grows(|u| u + 100.0 * u.min(0.3), 1.0, 0.05);
    assert_grows(|u| u - 20.0 * (-u / 0.05).exp(), 1.0, 0.2);
    assert_grows(|u| u + if u < 0.15 { 50.0 } else { 0.0 }, 1.0, 0.05);
}

#[test]
fn outliers_do_not_hide_a_leak() {
    for n in [12, 19, 64, 500] {
        for dip in 0..n {
            let mut values = series(n, |t| 1e4 + t);
            (values[0], values[dip]) = (0.0, 0.0);
            let verdict = judge(&values, 1000, 0.0);
            assert!(grows_at(verdict, 1.0, 0.05), "dip at {dip} of {n}: {verdict:?}");
        }
    }
}

#[test]
fn stairs_grow_by_their_height_over_their_gap() {
    let mut rng = SmallRng::seed_from_u64(1);
    for (n, gap, noise) in [(19, 3.0, 0.0), (19, 3.0, 0.03), (40, 9.0, 0.1), (900, 200.0, 0.5)] {
        for phase in [0.0, 1.0, 2.0] {
            let values = series(n, |t| ((t + phase) / gap).floor() + noise * normal(&mut rng));
            let verdict = judge(&values, 1000, 0.0);
            assert!(grows_at(verdict, 1.0 / gap, 0.15), "{n} periods: {verdict:?}");
            assert!(matches!(verdict, Shape::Growing { stairs: Some(4..=6), .. }), "{verdict:?}");
        }
    }
}

#[test]
fn stairs_end_when_the_next_step_is_overdue() {
    let steps = [(4, 10.0), (8, 14.0), (14, 9.0)];
    assert!(grows_at(judge(&jumps(22, &steps), 1000, 0.0), 11.0 / 5.0, 1e-6));
    assert!(matches!(judge(&jumps(30, &steps), 1000, 0.0), Shape::Plateau { settled_at: 14, .. }));
    let after_warm_up = jumps(24, &[(2, 500.0), (8, 5.0), (14, 5.0), (20, 5.0)]);
    assert!(grows_at(judge(&after_warm_up, 1000, 0.0), 5.0 / 6.0, 1e-6));
}

#[test]
fn many_uneven_steps_after_a_warm_up_grow() {
    let mut rng = SmallRng::seed_from_u64(6);
    let mut grows = |_: &usize| {
        let values = generate::summed(400, |t| match t as usize {
            0..10 => 50.0,
            t if t % 8 == 0 => normal(&mut rng).abs(),
            _ => 0.0,
        });
        matches!(judge(&values, 1000, 0.0), Shape::Growing { .. })
    };
    assert!((0..100).filter(&mut grows).count() >= 95);
    let samples =
        generate::summed(400, |t| if t < 10.0 { 50.0 } else { f64::from(t % 9.0 == 0.0) });
    assert!(grows_at(judge(&samples, 1000, 1.0), 1.0 / 9.0, 0.1));
}

#[test]
fn a_vector_that_doubles_grows() {
    for n in (12..70).chain([500, 1023, 1025, 10_000]) {
        for rate in [1.0, 700.0] {
            let values = series(n, |t| (rate * (t + 1.0)).log2().ceil().exp2());
            let verdict = judge(&values, 1000, 0.0);
            assert!(matches!(verdict, Shape::Growing { .. }), "{n} periods, {rate}: {verdict:?}");
        }
    }
}

#[test]
fn a_sawtooth_grows_only_when_its_troughs_rise() {
    for (n, period) in [(24, 4.0), (40, 8.0), (200, 37.0), (5000, 700.0)] {
        let values = series(n, |t| t % period + 0.2 * t);
        let verdict = judge(&values, 1000, 0.0);
        assert!(grows_at(verdict, 0.2, 0.2), "{n} periods: {verdict:?}");
    }
    for n in [12, 20, 64, 130] {
        for (period, phase) in (2..=n / 2).flat_map(|p| (0..p).map(move |phase| (p, phase))) {
            let verdict = judge(&series(n, |t| (t + phase as f64) % period as f64), 1, 0.0);
            assert!(!matches!(verdict, Shape::Growing { .. }), "{n} {period} {phase}: {verdict:?}");
        }
    }
}

#[test]
fn what_levels_off_is_a_plateau() {
    assert_levels(|u| u.min(0.25), 0.25, 0.02);
    assert_levels(|u| u.min(0.78), 0.78, 0.02);
    assert_levels(|u| u.clamp(0.3, 0.7), 0.7, 0.02);
    for time in [0.07, 0.15, 0.22, 0.3, 0.42] {
        assert_levels(|u| 1.0 - (-u / time).exp(), 1.0, 0.06);
    }
    assert_levels(f64::sqrt, 1.3, 0.25);
    assert_levels(|u| u / (u + 0.15), 0.95, 0.1);
    let records = jumps(40, &[(2, 50.0), (4, 20.0), (7, 9.0), (19, 2.0), (33, 1.0)]);
    assert!(matches!(judge(&records, 1, 0.0), Shape::Plateau { level: 82.0, .. }));
}

#[test]
fn a_sampled_ramp_that_stopped_is_a_plateau() {
    let counts = [0, 5, 9, 16, 20, 26, 30, 36, 40, 46, 50, 51, 50, 51, 51];
    let verdict = judge(&counts.map(|count| f64::from(count) * 4096.0), 100, 4096.0);
    assert!(matches!(verdict, Shape::Plateau { settled_at: 9..=11, .. }), "{verdict:?}");
}

#[test]
fn one_or_two_jumps_are_a_step() {
    let step = |at, height, count| Shape::Step { at, height, count };
    assert_eq!(judge(&jumps(12, &[(5, 8.0)]), 1000, 0.0), step(5, 8.0, 1));
    assert_eq!(judge(&jumps(12, &[(5, 4.0), (6, 4.0)]), 1000, 0.0), step(6, 8.0, 1));
    assert_eq!(judge(&jumps(12, &[(4, 6.0), (8, 2.0)]), 1000, 0.0), step(4, 8.0, 2));
    let mut rng = SmallRng::seed_from_u64(2);
    for (n, wanted) in [(20, 8), (64, 50), (3000, 1234)] {
        let values = series(n, |t| f64::from(t as usize >= wanted) + 0.05 * normal(&mut rng));
        let verdict = judge(&values, 1000, 0.0);
        let is_step = matches!(verdict, Shape::Step { at, height, count: 1 }
            if at == wanted && near(height, 1.0, 0.1));
        assert!(is_step, "{n} periods: {verdict:?}");
    }
}

#[test]
fn what_has_no_upward_trend_is_flat() {
    let wander = [5.0, 6.0, 4.0, 5.0, 3.0, 5.0, 6.0, 4.0, 5.0, 4.0, 6.0, 8.0, 10.0, 12.0];
    let attach = [0.0, 90.0, 91.0, 89.0, 90.0, 92.0, 90.0, 89.0, 91.0, 90.0];
    let few_samples = series(6, |t| t * 4096.0);
    for values in [&[7.0; 20][..], &series(20, |t| -t), &jumps(20, &[(1, 9.0)]), &wander, &attach] {
        assert_eq!(judge(values, 1, 0.0), Shape::Flat, "{values:?}");
    }
    assert_eq!(judge(&few_samples, 1, 4096.0), Shape::Flat);
}

#[test]
fn scale_and_offset_change_nothing() {
    let mut rng = SmallRng::seed_from_u64(3);
    for (trial, n) in (0..600).zip([9, 30, 64, 300, 17].into_iter().cycle()) {
        let healthy = HEALTHY[trial % HEALTHY.len()].1(&mut rng, n);
        let leak = f64::from(trial % 7 < 3) * 5.0 * generate::range(&healthy) / n as f64;
        let values = series(n, |t| (1e6 * (healthy[t as usize] + leak * t)).round());
        let moved: Vec<f64> = values.iter().map(|value| value * 1024.0 + 1e12).collect();
        match (judge(&values, 50, 0.0), judge(&moved, 50, 0.0)) {
            (Shape::Growing { slope, .. }, b) => assert!(grows_at(b, slope * 1024.0, 1e-6)),
            (a, b) => assert_eq!(std::mem::discriminant(&a), std::mem::discriminant(&b)),
        }
    }
}

#[test]
fn estimates_ignore_wild_values() {
    assert_eq!(
        [median(&[]), median(&[3.0, f64::NAN, 1.0]), median(&[9e9, 1.0, 2.0])],
        [0.0, 2.0, 2.0]
    );
    assert_eq!([slope(&[]), slope(&[4.0]), slope(&[0.0, 2.0, 900.0, 6.0, 8.0])], [0.0, 0.0, 2.0]);
    assert_eq!(slope_range(&series(10_000, |t| 3.0 * t)), (3.0, 3.0));
}

#[test]
fn the_range_of_a_slope_holds_it_about_nine_times_in_ten() {
    let mut rng = SmallRng::seed_from_u64(4);
    for n in [10, 30, 500] {
        let holds = |_: &usize| {
            let noise = generate::autocorrelated(&mut rng, n);
            let (low, high) = slope_range(&series(n, |t| t + noise[t as usize]));
            (low..=high).contains(&1.0)
        };
        let held = (0..400).filter(holds).count();
        assert!((320..=388).contains(&held), "{held} of 400 at {n} periods");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_input_gives_a_verdict_inside_the_series(
        amounts in prop::collection::vec(prop_oneof![
            20 => Just(0.0), 20 => -0.3..2.0, 1 => prop::num::f64::ANY], 0..90),
        rivals in prop_oneof![0..20_usize, any::<usize>()],
        grain in prop_oneof![Just(0.0), prop::num::f64::ANY],
    ) {
        let sums = generate::summed(amounts.len(), |t| amounts[t as usize]);
        for values in [sums, amounts] {
            slope_range(&values);
            match judge(&values, rivals, grain) {
                Shape::TooShort | Shape::Flat => {}
                Shape::Growing { slope: size, since: at, .. }
                | Shape::Step { height: size, at, .. } => prop_assert!(size > 0.0 && at < values.len()),
                Shape::Plateau { from, level, settled_at } => {
                    prop_assert!(level >= from && settled_at < values.len());
                }
            }
        }
    }
}
