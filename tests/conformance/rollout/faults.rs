//! An etcd rollout keeps its order and its quorum whichever write goes wrong.

use super::etcd::{Etcd, Login};
use crate::support::{Fault, Proxy, eventually};

/// A rollout takes long, so each has a fault at every so many writes. This many cover them all.
const STRIDE: usize = 4;

#[test]
fn lost_answers_change_nothing_in_a_rollout() {
    let seed = std::env::var("PAWL_TEST_SEED").unwrap_or_default();
    roll_with([(Fault::LostAnswer, seed.bytes().map(usize::from).sum::<usize>() % STRIDE)]);
}

/// `PAWL_TEST_FAULTS` narrows it to the faults whose name holds one of its comma-separated parts.
#[test]
#[ignore = "too long for CI: make chaos"]
fn no_fault_changes_the_order_of_a_rollout_or_costs_its_quorum() {
    let wanted = std::env::var("PAWL_TEST_FAULTS").unwrap_or_default();
    let is_wanted =
        |fault: &Fault| wanted.split(',').any(|part| format!("{fault:?}").contains(part));
    let faults = Fault::SHARING.into_iter().filter(is_wanted);
    roll_with(faults.flat_map(|fault| (0..STRIDE).map(move |offset| (fault, offset))));
}

/// One rollout for each fault and offset within the stride.
fn roll_with(rounds: impl IntoIterator<Item = (Fault, usize)>) {
    let Some(etcd) = Etcd::install("3.5", 3, Login::Plain) else { return };
    let proxy = Proxy::start();
    etcd.controller.kill();
    // They repeat their writes at each start, and would use up every stride.
    let _others = etcd.another_controller(&["--controllers=source,release"]);
    let controller = etcd.another_controller(&["--controllers=rollout", &proxy.flag()]);
    for (fault, offset) in rounds {
        let note = format!("{fault:?} {offset}");
        let revision = etcd.read("db").status()["history"][0]["version"].as_u64().unwrap() + 1;
        etcd.lead_from(2);
        proxy.arm(move |write| (write % STRIDE == offset).then_some(fault));
        let deleted = etcd.observe(None, |trace| {
            etcd.set(&format!("note: '{note}'"));
            for count in 1..=3 {
                eventually("another pod to be replaced", || {
                    proxy.tend(&controller);
                    (trace.deleted(&etcd).len() >= count).then_some(())
                });
            }
            etcd.until("db", |release| {
                proxy.tend(&controller);
                release.is("Ready", "True")
            });
            etcd.await_note(&note);
        });
        let (tally, release) = (proxy.tally(), etcd.read("db"));
        proxy.arm(|_| None);
        proxy.tend(&controller);
        assert_eq!((deleted, tally.hasty), (vec![1, 0, 2], 0), "{note}: {}", controller.log());
        assert_eq!(release.status()["history"][0]["version"], revision);
        assert!(release.status()["failures"].is_null() && tally.faults > 0);
        etcd.policy_says("db", "True/UpToDate", "");
        eprintln!("etcd {note}: {} points in {} writes", tally.faults, tally.writes);
    }
}
