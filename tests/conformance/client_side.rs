//! What client-side apply accepts, and server-side apply alone would not.

use crate::support::{World, yaml};

const CLIENT_SIDE: &str = "install: {serverSideApply: false, disableWait: true}, upgrade: {serverSideApply: disabled, disableWait: true}";

fn deployment(strategy: &str, env: &str) -> String {
    let pod = format!(
        "{{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: a, image: none, env: {env}}}]}}}}"
    );
    let spec =
        format!("{{replicas: 0, {strategy} selector: {{matchLabels: {{a: b}}}}, template: {pod}}}");
    format!("{{apiVersion: apps/v1, kind: Deployment, spec: {spec}}}")
}

#[test]
fn a_deployment_can_leave_and_regain_its_default_strategy() {
    let world = World::new();
    for (strategy, expected) in
        [("", "RollingUpdate"), ("strategy: {type: Recreate},", "Recreate"), ("", "RollingUpdate")]
    {
        world.release(
            "app",
            &format!(
                "{{{CLIENT_SIDE}, values: {{objects: {{d: {}}}}}}}",
                deployment(strategy, "[]")
            ),
        );
        world.ready("app");
        assert_eq!(world.get("Deployment", "d")["spec"]["strategy"]["type"], expected);
    }
}

#[test]
fn the_last_of_two_variables_wins_and_one_of_a_failed_attempt_goes() {
    let world = World::new();
    let variables =
        || world.get("Deployment", "d")["spec"]["template"]["spec"]["containers"][0]["env"].clone();
    let release = |env, hooks| {
        let values = format!("{{hooks: {hooks}, objects: {{d: {}}}}}", deployment("", env));
        world.release("app", &format!("{{{CLIENT_SIDE}, values: {values}}}"));
    };
    release("[{name: A, value: one}, {name: A, value: two}]", "{}");
    world.ready("app");
    assert_eq!(variables(), yaml("[{name: A, value: two}]"));
    release(
        "[{name: A, value: two}, {name: B, value: added}]",
        "{h: {events: post-upgrade, job: fail}}",
    );
    world.stalled("app");
    assert_eq!(variables()[1]["name"], "B");
    release("[{name: A, value: two}]", "{}");
    world.ready("app");
    assert_eq!(variables(), yaml("[{name: A, value: two}]"));
}
