//! Sequences that must not cost a release its data, leak a secret, or leave it stuck.

use crate::support::{Repository, World, assert_contains, eventually, gate};

fn with_second_chart() -> World {
    let world = World::new();
    world.repository.publish_edited("objects", "1.0.0", |chart| {
        Repository::replace_in(&chart.join("Chart.yaml"), "name: objects", "name: other");
    });
    world.refresh_index();
    world
}

#[test]
fn rolling_back_to_an_adopted_chart_of_another_name_is_no_rename() {
    let world = with_second_chart();
    world
        .run(&format!("helm install app {}", world.repository.file("other-1.0.0.tgz").display()))
        .stdout();
    let uid = world.uid("ConfigMap", "app");
    world.forbid("services");
    world.release("app", "{upgrade: {remediation: {retries: 1}}, values: {service: true}}");
    world.stalled("app");
    world.change("app", "values: {service: false}");
    world.ready("app");
    assert_eq!(world.uid("ConfigMap", "app"), uid);
}

#[test]
fn tests_that_are_switched_on_later_cannot_undo_the_install() {
    let world = World::new();
    let strategies =
        "install: {remediation: {retries: 3}}, upgrade: {strategy: {name: RetryOnFailure}}";
    world.release(
        "app",
        &format!("{{{strategies}, values: {{hooks: {{t: {{events: test, job: fail}}}}}}}}"),
    );
    world.ready("app");
    let uid = world.uid("ConfigMap", "app");
    world.change("app", "test: {enable: true}");
    world.retrying("app", 1);
    assert_eq!(
        (world.uid("ConfigMap", "app"), world.history("app")),
        (uid, "1 deployed".to_owned())
    );
}

#[test]
fn a_secret_that_the_api_server_quotes_in_json_is_masked() {
    let world = World::new();
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: 'note: Tr0ub4dor&3xyz'}}");
    let pod = "{spec: {restartPolicy: Never, containers: [{name: a, image: one, args: ['{{ .Values.note }}']}]}}";
    let job =
        format!("{{apiVersion: batch/v1, kind: Job, spec: {{completions: 0, template: {pod}}}}}");
    let spec = format!(
        "{{valuesFrom: [{{kind: Secret, name: values}}], values: {{objects: {{j: {job}}}}}}}"
    );
    world.release("app", &spec);
    world.ready("app");
    world.release("app", &spec.replace("image: one", "image: two"));
    let message = world.unready("app", "UpgradeFailed");
    assert_contains(&message, &["spec.template", "immutable"]);
    assert!(!(message + &world.controller.log()).contains("Tr0ub4dor"));
}

#[test]
fn a_successor_waits_for_an_uninstall_that_has_begun() {
    let world = World::new();
    let spec = "{releaseName: app, values: {hooks: {bye: {events: pre-delete, job: manual}}}}";
    world.release("old", spec);
    world.ready("old");
    world.delete("HelmRelease", "old");
    eventually("the hook", || world.find("Job", "bye"));
    world.release("new", spec);
    world.waiting("new", "to let go of the release");
    world.finish_job("bye");
    world.await_gone("HelmRelease", "old");
    world.ready("new");
    assert_eq!([world.history("app"), world.note("app")], ["1 deployed", "first"]);
}

#[test]
fn a_rename_in_one_step_keeps_the_release() {
    let world = World::new();
    world.release("old", "releaseName: app");
    world.ready("old");
    let uid = world.uid("ConfigMap", "app");
    world.controller.kill();
    world.release("new", "releaseName: app");
    world.delete("HelmRelease", "old");
    world.controller.restart();
    world.await_gone("HelmRelease", "old");
    world.ready("new");
    assert_eq!(world.uid("ConfigMap", "app"), uid);
}

#[test]
fn an_interrupted_first_install_goes_when_the_release_is_renamed() {
    let world = World::new();
    world.release("app", &format!("values: {{objects: {{door: {}}}}}", gate(false)));
    world.waiting("app", "Gate");
    world.controller.kill();
    world.change("app", "{releaseName: other, values: null}");
    world.controller.restart();
    world.ready("app");
    assert_eq!([world.history("app"), world.history("other")], ["", "1 deployed"]);
    assert!(!world.exists("Gate", "door"));
}

#[test]
fn a_hook_that_has_ended_runs_again_whatever_its_policy() {
    let world = World::new();
    world.release("app", "values: {hooks: {h: {events: 'pre-install,pre-upgrade', job: fail, delete: hook-succeeded}}}");
    world.stalled("app");
    world.change("app", "values: {hooks: {h: {job: succeed, delete: hook-failed}}}");
    world.ready("app");
    let uid = world.uid("Job", "h");
    world.request("HelmRelease", "app", &["forceAt"]);
    assert_ne!(world.uid("Job", "h"), uid);
}

#[test]
fn preserved_values_are_those_of_the_last_good_revision() {
    let world = World::new();
    world.forbid("services");
    world.release("app", "{upgrade: {preserveValues: true}, values: {note: kept}}");
    world.ready("app");
    world.change("app", "values: {note: null, service: true}");
    world.stalled("app");
    world.change("app", "values: null");
    world.ready("app");
    assert_eq!(world.note("app"), "kept");
}

#[test]
fn ready_says_when_an_abandoned_rollout_is_still_live() {
    let world = World::new();
    world.release("app", "{}");
    world.ready("app");
    world.change("app", &format!("values: {{objects: {{door: {}}}}}", gate(false)));
    world.waiting("app", "Gate");
    world.change("app", "values: {broken: true}");
    assert_contains(
        &world.unready("app", "UpgradeFailed"),
        &["nil pointer", "as revision 2 left them"],
    );
}

#[test]
fn a_stateful_set_is_not_recreated_with_a_selector_that_misses_its_pods() {
    let world = World::new();
    let pod = "{metadata: {labels: {app: one}}, spec: {containers: [{name: a, image: none}]}}";
    let set = format!(
        "{{apiVersion: apps/v1, kind: StatefulSet, spec: {{replicas: 0, selector: {{matchLabels: {{app: one}}}}, template: {pod}}}}}"
    );
    let release = |set: &str| {
        world.annotated_release(
            "app",
            "pawl.dev/recreate: enabled",
            &format!("values: {{objects: {{s: {set}}}}}"),
        )
    };
    release(&set);
    world.ready("app");
    let uid = world.uid("StatefulSet", "s");
    release(&set.replace("app: one", "app: two"));
    assert_contains(
        &world.unready("app", "UpgradeFailed"),
        &["spec.selector", "Nothing was changed"],
    );
    assert_eq!(world.uid("StatefulSet", "s"), uid);
}

#[test]
fn diff_shows_a_reinstall_and_a_field_that_only_helm_owns() {
    let world = with_second_chart();
    let chart = world.repository.file("objects-1.0.0.tgz");
    let map = "objects.m.apiVersion=v1,objects.m.kind=ConfigMap,objects.m.data.a=kept,objects.m.data.b=dropped";
    world.run(&format!("helm install app {} --set {map}", chart.display())).stdout();
    let spec =
        "values: {objects: {m: {apiVersion: v1, kind: ConfigMap, data: {a: kept, b: dropped}}}}";
    world.release("app", spec);
    world.ready("app");
    let diff = |spec: &str| {
        let file = world.repository.file("proposed.yaml");
        std::fs::write(&file, world.manifest("app", spec).to_string()).unwrap();
        let ran = world.run(&format!("pawl diff hr app -f {}", file.display()));
        assert_eq!(ran.code, Some(1), "{}", ran.err);
        ran.out
    };
    assert_contains(&diff(&spec.replace(", b: dropped", "")), &["-  b: dropped"]);
    assert_contains(
        &diff(&format!("{{chart: {{spec: {{chart: other}}}}, {spec}}}")),
        &["+++ /dev/null", "--- /dev/null"],
    );
}
