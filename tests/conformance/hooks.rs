//! Hooks: their events, their order, and when their objects are deleted.

use crate::support::{World, assert_contains};

#[test]
fn hooks_run_around_the_objects_by_weight_then_name_and_a_job_is_awaited() {
    let world = World::new();
    let hooks = "{
        z: {events: pre-install, weight: -1}, a: {events: pre-install}, b: {events: pre-install},
        job: {events: pre-install, weight: 1, job: manual}, after: {events: post-install}}";
    world
        .release("app", &format!("{{install: {{disableWait: true}}, values: {{hooks: {hooks}}}}}"));
    world.waiting("app", "/job");
    assert!(!world.exists("ConfigMap", "app"));
    world.finish_job("job");
    world.ready("app");
    let order = ["z", "a", "b", "app", "after"].map(|name| world.written("ConfigMap", name));
    assert!(order.is_sorted(), "{order:?}");
}

#[test]
fn each_event_runs_its_own_hooks() {
    let world = World::new();
    let events = ["install", "upgrade", "rollback", "delete"]
        .map(|action| [format!("pre-{action}"), format!("post-{action}")]);
    let hooks: Vec<String> =
        events.iter().flatten().map(|event| format!("{event}: {{events: {event}}}")).collect();
    let ran = || {
        events
            .iter()
            .flatten()
            .filter(|event| world.exists("ConfigMap", event))
            .cloned()
            .collect::<Vec<_>>()
            .join(" ")
    };
    world.forbid("services");
    world.release("app", &format!("{{upgrade: {{remediation: {{remediateLastFailure: true}}}}, values: {{hooks: {{{}}}}}}}", hooks.join(", ")));
    world.ready("app");
    assert_eq!(ran(), "pre-install post-install");

    world.change("app", "values: {service: true}");
    world.stalled("app");
    assert_eq!(ran(), "pre-install post-install pre-upgrade pre-rollback post-rollback");

    world.change("app", "values: {service: false, note: second}");
    world.ready("app");
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    assert_eq!(ran(), events.concat().join(" "));
}

#[test]
fn a_failed_hook_stops_the_rest_and_delete_policies_apply() {
    let world = World::new();
    let hooks = "{
        stays: {events: pre-install, weight: 1},
        goes: {events: pre-install, weight: 2, delete: hook-succeeded},
        bad: {events: pre-install, weight: 3, job: fail, delete: hook-failed},
        never: {events: pre-install, weight: 4}}";
    world.release("app", &format!("values: {{hooks: {hooks}}}"));
    assert_contains(
        &world.unready("app", "InstallFailed"),
        &["pre-install hook Job/bad failed", "DeadlineExceeded"],
    );
    assert_eq!(
        ["stays", "goes", "never", "app"].map(|name| world.exists("ConfigMap", name)),
        [true, false, false, false]
    );
    assert!(!world.exists("Job", "bad"));
}

#[test]
fn by_default_a_hooks_old_object_is_replaced() {
    let world = World::new();
    world.release(
        "app",
        "values: {hooks: {job: {events: 'post-install,post-upgrade', job: succeed}}}",
    );
    world.ready("app");
    let first = world.uid("Job", "job");
    world.change("app", "values: {note: second}");
    world.ready_at("app", 2);
    assert_ne!(world.uid("Job", "job"), first);
}

#[test]
fn the_result_of_a_job_that_is_deleted_as_it_ends_is_still_seen() {
    let world = World::new();
    world.release(
        "good",
        "{timeout: 30m, values: {hooks: {good: {events: post-install, job: succeed, ttl: 0}}}}",
    );
    world.release(
        "bad",
        "{timeout: 30m, values: {hooks: {bad: {events: post-install, job: fail, ttl: 0}}}}",
    );
    world.ready("good");
    assert_contains(&world.unready("bad", "InstallFailed"), &["DeadlineExceeded"]);
    world.await_gone("Job", "good");
}
