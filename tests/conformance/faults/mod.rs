//! Whichever write goes wrong, and however, a run ends as the undisturbed one does.

mod holds;
mod scenarios;
mod trial;

use std::process::Command;
use std::time::Duration;

use scenarios::{ALL, Scenario};
use serde_json::Value;
use trial::Trial;

use crate::support::Fault;

const TRIALS_AT_ONCE: usize = 6;

/// A fault, and the number of the write that it strikes.
type Point = (Fault, usize);

/// The number of writes, and the outcome.
fn undisturbed(scenario: &'static Scenario) -> (usize, Value) {
    let trial = Trial::prepare(scenario);
    trial.begin(None);
    trial.await_end();
    let (writes, outcome) = (trial.proxy.tally().writes, trial.outcome_after_another_pass());
    for (pointer, expected) in scenario.ends_with {
        let found = outcome.pointer(pointer).unwrap_or(&Value::Null);
        assert_eq!(
            *found,
            crate::support::yaml(expected),
            "{}: {pointer} of {outcome:#}",
            scenario.name
        );
    }
    (writes, outcome)
}

fn together<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Runs a trial for each point. Returns how many faults struck, and what came out differently.
fn round(scenario: &'static Scenario, points: &[Point], expected: &Value) -> (usize, Vec<String>) {
    let prepare = |some| together(some, |point: &Point| (*point, Trial::prepare(scenario)));
    let trials: Vec<_> = points.chunks(TRIALS_AT_ONCE).flat_map(prepare).collect();
    together(&trials, |(point, trial)| trial.begin(Some(*point)));
    if points.iter().any(|(fault, _)| *fault == Fault::Restart) {
        together(&trials, |(_, trial)| trial.await_hold());
        trials.iter().for_each(|(_, trial)| trial.proxy.shut());
        let mut restart = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/cluster"));
        restart.arg("restart").arg(std::env::var_os("PAWL_CLUSTER_STATE").unwrap());
        let mut restart = restart.spawn().unwrap();
        // From here on the controllers meet the real server, as it is down and as it starts.
        std::thread::sleep(Duration::from_secs(1));
        trials.iter().for_each(|(_, trial)| trial.proxy.open());
        assert!(restart.wait().unwrap().success());
    }
    let verdicts = together(&trials, |((fault, write), trial)| {
        let difference = json_patch::diff(expected, &trial.finish());
        let log = || trial.world.controller.log();
        let (name, is_same) = (scenario.name, difference.is_empty());
        (!is_same).then(|| format!("{name}, {fault:?} at write {write}: {difference}\n{}", log()))
    });
    let struck = trials.iter().map(|(_, trial)| trial.proxy.tally().faults).sum();
    (struck, verdicts.into_iter().flatten().collect())
}

/// Three kinds of fault for each scenario, in turn, each at a write that the seed picks.
#[test]
fn a_sample_of_faults_changes_no_outcome() {
    let seed = std::env::var("PAWL_TEST_SEED").unwrap_or_default();
    let mut faults = Fault::SHARING.into_iter().cycle();
    for scenario in ALL {
        let (writes, expected) = undisturbed(scenario);
        let pick = |fault| {
            let digest =
                crate::support::sha256(format!("{seed} {} {fault:?}", scenario.name).as_bytes());
            (fault, 1 + usize::from_str_radix(&digest[digest.len() - 4..], 16).unwrap() % writes)
        };
        let points: Vec<Point> = faults.by_ref().take(3).map(pick).collect();
        let (struck, differences) = round(scenario, &points, &expected);
        assert!(struck > 0 && differences.is_empty(), "{}", differences.join("\n"));
    }
}

/// `PAWL_TEST_FAULTS` narrows it to the rounds whose title holds one of its comma-separated parts.
#[test]
#[ignore = "too long for CI, and restarts the API server: make chaos"]
fn no_fault_at_any_write_changes_an_outcome() {
    let wanted = std::env::var("PAWL_TEST_FAULTS").unwrap_or_default();
    let faults = Fault::SHARING.map(|it| if it == Fault::Outage { Fault::Restart } else { it });
    let (mut planned, mut points_in_all, mut failures) = (0, 0, 0);
    for scenario in ALL {
        let reference = std::cell::LazyCell::new(|| undisturbed(scenario));
        for fault in faults {
            let title = format!("{} {fault:?}", scenario.name);
            if !wanted.split(',').any(|part| title.contains(part)) {
                continue;
            }
            let points: Vec<Point> = (1..=reference.0).map(|write| (fault, write)).collect();
            planned += points.len();
            let at_once = if fault == Fault::Restart { points.len() } else { 2 * TRIALS_AT_ONCE };
            let (mut struck, mut failed) = (0, 0);
            for (count, differences) in
                points.chunks(at_once).map(|it| round(scenario, it, &reference.1))
            {
                differences.iter().for_each(|difference| eprintln!("DIFFERENT: {difference}"));
                (struck, failed) = (struck + count, failed + differences.len());
            }
            eprintln!("{title}: {struck} points, {failed} different");
            (points_in_all, failures) = (points_in_all + struck, failures + failed);
        }
    }
    eprintln!("{points_in_all} fault points in all");
    assert_eq!(failures, 0, "runs ended differently");
    // A run may need a write or two fewer than the undisturbed one, and so end before its fault.
    assert!(points_in_all * 10 > planned * 9, "only {points_in_all} of {planned} faults struck");
}
