//! Answers of the API server that mean something else than they seem to.

use crate::support::{Proxy, World, assert_contains, eventually};

#[test]
fn an_object_whose_version_is_no_longer_served_is_still_uninstalled() {
    let world = World::new();
    let group = format!("{}.pawl.test", world.namespace);
    let define = |is_old_served: bool| {
        let schema = "schema: {openAPIV3Schema: {type: object}}";
        world.apply(&format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: relics.{group}}}, spec: {{
               group: {group}, scope: Namespaced, names: {{kind: Relic, plural: relics}}, versions: [
                 {{name: v1beta1, served: {is_old_served}, storage: false, {schema}}}, {{name: v1, served: true, storage: true, {schema}}}]}}}}"
        ));
        eventually("discovery to follow", || {
            let served = world.run("kubectl api-versions").stdout();
            (served.contains(&format!("{group}/v1\n"))
                && served.contains(&format!("{group}/v1beta1")) == is_old_served)
                .then_some(())
        });
    };
    let listed = || world.run(&format!("kubectl get --raw /apis/{group}/v1/relics")).stdout();
    define(true);
    world.release(
        "app",
        &format!("values: {{objects: {{old: {{apiVersion: {group}/v1beta1, kind: Relic}}}}}}"),
    );
    world.ready("app");
    define(false);
    assert_contains(&listed(), &[r#""name":"old""#]);
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    assert_contains(&listed(), &[r#""items":[]"#]);
}

#[test]
fn an_object_too_large_for_etcd_fails_its_release() {
    let world = World::new();
    let gate = "{apiVersion: pawl.test/v1, kind: Gate, filling: '{{ repeat 1700000 `x` }}'}";
    world.release("app", &format!("values: {{objects: {{large: {gate}}}}}"));
    assert_contains(world.stalled("app").message("Ready"), &["request is too large"]);
    assert_eq!(world.history("app"), "1 failed");
}

#[test]
fn a_hook_that_ends_and_goes_while_its_watch_is_down_has_succeeded() {
    let proxy = Proxy::start();
    let world = World::with_flags(&[&proxy.flag()]);
    world.release("app", "values: {hooks: {brief: {events: pre-install, job: manual}}}");
    world.waiting("app", "/brief");
    proxy.shut();
    world.finish_job("brief");
    world.delete("Job", "brief");
    world.await_gone("Job", "brief");
    proxy.open();
    world.ready("app");
    assert_eq!(world.history("app"), "1 deployed");
}
