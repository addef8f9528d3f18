//! CEL expressions that cost too much, or would tell too much.

use serde_json::json;

use crate::support::{World, assert_contains};
use crate::sync::{KIND, Site};

fn checked(world: &World, name: &str, current: &str) {
    let check = json!({ "apiVersion": "v1", "kind": "ConfigMap", "current": current });
    let note = "x".repeat(2000);
    world.release(
        name,
        &json!({ "healthCheckExprs": [check], "values": { "note": note } }).to_string(),
    );
}

#[test]
fn a_costly_expression_is_refused_before_it_runs() {
    let world = World::new();
    checked(
        &world,
        "spins",
        &("[0,1,2,3,4,5,6,7,8,9].all(x, ".repeat(11) + "true" + &")".repeat(11)),
    );
    checked(&world, "doubles", &format!("['x']{}.size() == 1", ".map(s, s + s)".repeat(34)));
    checked(&world, "by-input", "data.note.split('').all(a, data.note.split('').all(b, a == b))");
    checked(&world, "cheap", "data.note.split('').size() == 2000");
    for name in ["spins", "doubles"] {
        assert_contains(
            &world.unready(name, "InvalidCELExpression"),
            &["spec.healthCheckExprs[0].current", "limit of 500000 steps"],
        );
    }
    assert_contains(
        &world.unready("by-input", "InstallFailed"),
        &["/by-input", "limit of 500000 steps"],
    );
    world.ready("cheap");
}

#[test]
fn an_error_quotes_nothing_of_what_was_read() {
    let world = World::new();
    world.release("base", "values: {note: hunter2}");
    world.ready("base");
    world.release(
        "top",
        "dependsOn: [{name: base, readyExpr: 'self.metadata[dep.spec.values.note] == 1'}]",
    );
    let message = world.unready("top", "DependencyNotReady");
    assert_contains(&message, &["a key that it computes does not exist"]);
    assert!(!world.controller.log().contains("hunter2") && !message.contains("hunter2"));
}

#[test]
fn a_ready_expr_reads_no_other_namespace_if_references_to_those_are_off() {
    let site = Site::in_world(World::with_flags(&["--no-cross-namespace-refs"]), &[("app/a", "")]);
    let reads = "dependsOn: [{name: base, namespace: default, readyExpr: 'has(dep.spec.values)'}]";
    site.release("reads", reads);
    site.sync("app", reads);
    for (kind, name) in [("HelmRelease", "reads"), (KIND, "app")] {
        let refused = site.world.failed(kind, name, "readyExpr cannot read 'default/base'");
        assert_eq!(refused.verdict("Stalled"), "True/AccessDenied");
    }
    site.release("waits", "dependsOn: [{name: base, namespace: default}]");
    site.unready("waits", "DependencyNotReady");
    site.release("at-home", "dependsOn: [{name: waits, readyExpr: 'has(dep.spec.dependsOn)'}]");
    site.ready("at-home");
}
