//! The results, as Markdown.

use std::{collections::BTreeMap, fs, thread};

use anyhow::Result;

use super::{Tracer, Workload, methods::Trial, name, traced::Cost};

/// Each pair's trials, in the order of the rounds.
type Results = BTreeMap<(Workload, Tracer), Vec<Trial>>;

pub fn machine(rounds: u32, seconds: u32) -> Result<String> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or("an unknown processor", |(_, model)| model);
    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let (cores, release) = (thread::available_parallelism()?, release.trim());
    Ok(format!(
        "Median (least to most) of {rounds} rounds of {seconds} s, on {cores} cores of {model}, \
         Linux {release}."
    ))
}

pub fn markdown(results: &Results) -> String {
    let mut table = String::from(
        "| Workload | Tracer | Steps a second | Slowdown | By memcreep's estimate \
         | Its CPU, % of a core | Its peak RSS, MB | Lost events | Verdict |\n\
         |---|---|---|---|---|---|---|---|---|\n",
    );
    for (&(workload, tracer), trials) in results {
        let untraced = results.get(&(workload, Tracer::Untraced)).filter(|_| tracer.is_costly());
        let slowdown = |(round, trial): (usize, &Trial)| {
            trial.slowdown.or_else(|| Some(untraced?.get(round)?.speed / trial.speed))
        };
        let decimals = if tracer.is_costly() { 2 } else { 3 };
        let costs = Vec::from_iter(trials.iter().filter_map(|trial| trial.memcreep.as_ref()));
        let cells = [
            name(&workload),
            name(&tracer),
            spread(trials.iter().map(|trial| trial.speed), 1),
            spread(trials.iter().enumerate().filter_map(slowdown), decimals),
            spread(costs.iter().map(|cost| cost.estimate), decimals),
            spread(costs.iter().map(|cost| cost.cores * 100.0), 1),
            spread(costs.iter().map(|cost| cost.peak_bytes / 1e6), 0),
            spread(costs.iter().map(|cost| cost.lost_events as f64), 0),
            verdict(workload, &costs),
        ];
        table += &format!("| {} |\n", cells.join(" | "));
    }
    table
}

/// How long the first screen, and its first named stack, took in each round.
pub fn waits(rounds: &[[f64; 2]]) -> String {
    let [screen, stacks] = [0, 1].map(|wait| spread(rounds.iter().map(|round| round[wait]), 2));
    match rounds {
        [] => String::new(),
        _ => format!(
            "\nSeconds from attaching to the screen: {screen}; to a named stack: {stacks}.\n"
        ),
    }
}

fn verdict(workload: Workload, costs: &[&Cost]) -> String {
    if costs.is_empty() {
        return String::new();
    }
    let expected = if workload == Workload::MlpLeak { "leak named first" } else { "no alarm" };
    let right = costs.iter().filter(|cost| cost.is_right).count();
    format!("{expected} in {right} of {}", costs.len())
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    Some(values[values.len().checked_sub(1)? / 2].midpoint(values[values.len() / 2]))
}

/// The median, and the range if there is one.
fn spread(values: impl Iterator<Item = f64>, decimals: usize) -> String {
    let values = Vec::from_iter(values);
    let Some(median) = median(&values) else { return String::new() };
    let [least, most] = [f64::min, f64::max].map(|pick| values.iter().copied().fold(median, pick));
    let [least, median, most] = [least, median, most].map(|value| format!("{value:.decimals$}"));
    if least == most { median } else { format!("{median} ({least} to {most})") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_compared_with_its_twin_or_else_with_the_untraced_run_of_its_round() {
        let trial = |speed, slowdown| Trial { speed, slowdown, memcreep: None };
        let traced = |is_right| {
            let cost =
                Cost { cores: 0.05, peak_bytes: 2e8, lost_events: 0, estimate: 1.02, is_right };
            Trial { memcreep: Some(cost), ..trial(50.0, Some(1.01)) }
        };
        let results = Results::from([
            ((Workload::Mlp, Tracer::Untraced), vec![trial(100.0, None), trial(50.0, None)]),
            ((Workload::Mlp, Tracer::Auto), vec![traced(true), traced(false)]),
            ((Workload::Mlp, Tracer::Bcc), vec![trial(50.0, None), trial(50.0, None)]),
        ]);
        let table = markdown(&results);
        let rows = [
            "| mlp | untraced | 75.0 (50.0 to 100.0) |  |  |  |  |  |  |",
            "| mlp | auto | 50.0 | 1.010 | 1.020 | 5.0 | 200 | 0 | no alarm in 1 of 2 |",
            "| mlp | bcc | 50.0 | 1.50 (1.00 to 2.00) |  |  |  |  |  |",
        ];
        assert_eq!(Vec::from_iter(table.lines().skip(2)), rows);
    }
}
