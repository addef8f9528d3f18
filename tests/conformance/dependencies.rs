//! `dependsOn`. The intervals are an hour, so only events can move these.

use crate::support::{World, assert_contains, gate};

#[test]
fn a_chain_starts_link_by_link() {
    let world = World::new();
    for index in (1..5).rev() {
        world.release(
            &format!("r{index}"),
            &format!("dependsOn: [{{name: r{}, namespace: {}}}]", index - 1, world.namespace),
        );
    }
    assert_contains(&world.unready("r1", "DependencyNotReady"), &["/r0' does not exist"]);
    world.release("r0", &format!("values: {{objects: {{door: {}}}}}", gate(false)));
    world.waiting("r0", "Gate");
    world.until("r1", |release| release.message("Ready").contains("/r0' is not ready"));
    assert!(!world.exists("ConfigMap", "r1"));
    world.open_until("door", "r4", |release| release.is("Ready", "True"));
    let written = [0, 1, 2, 3, 4].map(|index| world.written("ConfigMap", &format!("r{index}")));
    assert!(written.is_sorted(), "{written:?}");
}

#[test]
fn a_cycle_is_reported_and_can_still_be_deleted() {
    let world = World::new();
    let names = ["a", "b", "c"];
    for (index, name) in names.iter().enumerate() {
        world.release(name, &format!("dependsOn: [{{name: {}}}]", names[(index + 1) % 3]));
    }
    let cycle = ["a", "b", "c", "a"].map(|name| format!("{}/{name}", world.namespace)).join(" -> ");
    world.until("a", |release| release.message("Ready").contains(&cycle));
    names.iter().for_each(|name| world.delete("HelmRelease", name));
    names.iter().for_each(|name| world.await_gone("HelmRelease", name));
}

#[test]
fn releases_deleted_together_go_in_reverse_order() {
    let world = World::new();
    world.release("base", "{}");
    world.release(
        "top",
        "{dependsOn: [{name: base}], values: {hooks: {bye: {events: pre-delete, job: manual}}}}",
    );
    world.ready("top");
    // Both are deleted before the controller looks, however slow this machine is.
    world.controller.kill();
    world.delete("HelmRelease", "base");
    world.delete("HelmRelease", "top");
    world.controller.restart();
    world.waiting("base", "/top, which depends on this one");
    assert_eq!(world.history("base"), "1 deployed");
    world.finish_job("bye");
    world.await_gone("HelmRelease", "base");
    assert!(!world.exists("HelmRelease", "top"));
}

#[test]
fn a_dependent_that_stays_does_not_block_a_deletion() {
    let world = World::new();
    world.release("base", "{}");
    world.release("top", "dependsOn: [{name: base}]");
    world.ready("top");
    world.delete("HelmRelease", "base");
    world.await_gone("HelmRelease", "base");
    assert_eq!(world.history("top"), "1 deployed");
}

#[test]
fn a_ready_expr_replaces_the_test_for_ready() {
    let world = World::new();
    world.release("base", "values: {broken: true, note: first}");
    world.release("top", "{dependsOn: [{name: base, readyExpr: 'dep.spec.values.note == self.spec.values.note'}], values: {note: second}}");
    world.release("typo", "dependsOn: [{name: base, readyExpr: 'dep.spec ==' }]");
    assert_contains(&world.unready("top", "DependencyNotReady"), &["readyExpr is false"]);
    assert_eq!(world.stalled("typo").verdict("Stalled"), "True/InvalidCELExpression");
    world.change("base", "values: {note: second}");
    world.ready("top");
}
