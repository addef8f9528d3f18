//! How much pawl asks of the API server.

use crate::support::{Proxy, World, eventually};

const OBJECTS: usize = 2;

/// The proxy's tally is of that install alone, which took one pass.
fn install_from_a_fetched_chart() -> (Proxy, World) {
    let proxy = Proxy::start();
    let world = World::with_flags(&[&proxy.flag()]);
    world.source(
        "HelmChart",
        "shared",
        "chart: objects, sourceRef: {kind: HelmRepository, name: charts}",
    );
    world.fetched("HelmChart", "shared");
    for name in ["warm-up", "app"] {
        proxy.arm(|_| None);
        world.release(
            name,
            "{chart: null, chartRef: {kind: HelmChart, name: shared}, values: {service: true}}",
        );
        world.ready(name);
        eventually("its pass to end", || (world.controller.passes(name) > 0).then_some(()));
    }
    (proxy, world)
}

#[test]
fn an_install_stays_within_its_budget_of_requests() {
    let (proxy, _world) = install_from_a_fetched_chart();
    let mut tally = proxy.tally();
    assert!((OBJECTS..=OBJECTS + 8).contains(&tally.writes), "{}", tally.writes);
    // The third is discovery, which takes more whenever another test adds a CRD.
    tally.reads.retain(|it| it.contains("/namespaces/") && !it.contains("watch=true"));
    assert!(tally.reads.len() <= OBJECTS + 2, "{:?}", tally.reads);
}

#[test]
fn watches_that_cannot_be_resumed_are_listed_again_and_cause_no_pass() {
    let (proxy, world) = install_from_a_fetched_chart();
    proxy.arm(|_| None);
    proxy.forget_positions();
    for resource in ["helmreleases", "helmcharts", "helmrepositories", "secrets"] {
        eventually(&format!("{resource} to be listed and watched"), || {
            let reads = proxy.tally().reads;
            let own = reads.iter().filter(|it| it.contains(&format!("/{resource}?")));
            let mut after_list = own.skip_while(|it| it.contains("watch=true"));
            after_list.any(|it| it.contains("watch=true")).then_some(())
        });
    }
    assert_eq!((proxy.tally().writes, world.controller.passes("app")), (0, 1));
    world.change("app", "values: {note: second}");
    world.ready_at("app", 2);
}
