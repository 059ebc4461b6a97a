//! The results, as Markdown.

use std::{collections::BTreeMap, fs, thread};

use anyhow::Result;

use super::{
    Tracer, Workload, name,
    trial::{Cost, Trial},
};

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
        "| Workload | Tracer | Steps a second | Slowdown | memcreep's CPU, % of a core \
         | Its peak RSS, MB | Lost events | Verdict |\n|---|---|---|---|---|---|---|---|\n",
    );
    for (&(workload, tracer), trials) in results {
        let untraced = results.get(&(workload, Tracer::Untraced)).into_iter().flatten();
        let slowdowns = untraced.zip(trials).map(|(untraced, trial)| untraced.speed / trial.speed);
        let costs = Vec::from_iter(trials.iter().filter_map(|trial| trial.memcreep.as_ref()));
        let cells = [
            name(&workload),
            name(&tracer),
            spread(trials.iter().map(|trial| trial.speed), 1),
            spread(slowdowns.filter(|_| tracer != Tracer::Untraced), 2),
            spread(costs.iter().map(|cost| cost.cores * 100.0), 1),
            spread(costs.iter().map(|cost| cost.peak_bytes / 1e6), 0),
            spread(costs.iter().map(|cost| cost.lost_events as f64), 0),
            verdict(workload, &costs),
        ];
        table += &format!("| {} |\n", cells.join(" | "));
    }
    table
}

fn verdict(workload: Workload, costs: &[&Cost]) -> String {
    if costs.is_empty() {
        return String::new();
    }
    let expected = if workload == Workload::MlpLeak { "leak named first" } else { "no alarm" };
    let right = costs.iter().filter(|cost| cost.is_right).count();
    format!("{expected} in {right} of {}", costs.len())
}

/// The median, and the range if there is one.
fn spread(values: impl Iterator<Item = f64>, decimals: usize) -> String {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let (Some(least), Some(most)) = (values.first(), values.last()) else { return String::new() };
    let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
    let [least, median, most] = [*least, median, *most].map(|value| format!("{value:.decimals$}"));
    if least == most { median } else { format!("{median} ({least} to {most})") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_run_is_compared_with_the_untraced_run_of_its_round() {
        let cost = |is_right| Cost { cores: 0.05, peak_bytes: 2e8, lost_events: 0, is_right };
        let untraced = [100.0, 50.0].map(|speed| Trial { speed, memcreep: None });
        let traced = [(50.0, true), (50.0, false)];
        let traced =
            traced.map(|(speed, is_right)| Trial { speed, memcreep: Some(cost(is_right)) });
        let results = Results::from([
            ((Workload::MlpLeak, Tracer::Untraced), untraced.into()),
            ((Workload::MlpLeak, Tracer::Auto), traced.into()),
        ]);
        let table = markdown(&results);
        let rows = [
            "| mlp-leak | untraced | 75.0 (50.0 to 100.0) |  |  |  |  |  |",
            "| mlp-leak | auto | 50.0 | 1.50 (1.00 to 2.00) | 5.0 | 200 | 0 | leak named first in 1 of 2 |",
        ];
        assert_eq!(Vec::from_iter(table.lines().skip(2)), rows);
    }
}
