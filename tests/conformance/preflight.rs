//! An upgrade that can never succeed is stopped before it changes anything.

use crate::support::{World, assert_contains, versions};

const POD: &str = "{metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: 'localhost/busybox:test'}]}}";

fn stateful_set(size: &str) -> String {
    let claim = format!(
        "{{metadata: {{name: data}}, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}}}"
    );
    let spec = format!(
        "{{replicas: 0, selector: {{matchLabels: {{a: b}}}}, template: {POD}, volumeClaimTemplates: [{claim}]}}"
    );
    format!("db: {{apiVersion: apps/v1, kind: StatefulSet, spec: {spec}}}")
}

fn job(image: &str) -> String {
    format!(
        "task: {{apiVersion: batch/v1, kind: Job, spec: {{completions: 0, template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: '{image}'}}]}}}}}}}}"
    )
}

#[test]
fn an_immutable_field_is_named_and_recreation_is_opt_in() {
    let world = World::new();
    for (release, kind, name, before, after, field) in [
        (
            "set",
            "StatefulSet",
            "db",
            stateful_set("1Mi"),
            stateful_set("2Mi"),
            "spec.volumeClaimTemplates changed",
        ),
        ("job", "Job", "task", job("localhost/a"), job("localhost/b"), "spec.template"),
    ] {
        world.release(
            release,
            &format!(
                "{{upgrade: {{remediation: {{retries: 3}}}}, values: {{objects: {{{before}}}}}}}"
            ),
        );
        world.ready(release);
        let uid = world.uid(kind, name);
        world.change(release, &format!("values: {{note: second, objects: {{{after}}}}}"));
        assert_contains(
            &world.unready(release, "UpgradeFailed"),
            &[&format!("{kind}/{}/{name}", world.namespace), field, "pawl.dev/recreate"],
        );
        world.until(release, |it| it.status()["failures"].as_i64() >= Some(3));
        assert_eq!([world.history(release), world.note(release)], ["1 deployed", "first"]);
        assert_eq!(world.reasons(release), ["InstallSucceeded", "UpgradeFailed"]);

        world.patch(
            "HelmRelease",
            release,
            "metadata: {annotations: {pawl.dev/recreate: enabled}}",
        );
        world.ready_at(release, 2);
        assert_ne!(world.uid(kind, name), uid);
    }
}

#[test]
fn a_recreated_stateful_set_keeps_its_pods_and_claims() {
    let Some(world) = World::with_node() else { return };
    let running = |size| {
        stateful_set(size)
            .replace("replicas: 0", "replicas: 1")
            .replace("name: main,", "name: main, command: [sleep, inf],")
    };
    world.annotated_release(
        "app",
        "pawl.dev/recreate: enabled",
        &format!("values: {{objects: {{{}}}}}", running("1Mi")),
    );
    world.ready("app");
    let uids = || {
        [("StatefulSet", "db"), ("Pod", "db-0"), ("PersistentVolumeClaim", "data-db-0")]
            .map(|(kind, name)| world.uid(kind, name))
    };
    let before = uids();
    world.change("app", &format!("values: {{objects: {{{}}}}}", running("2Mi")));
    world.ready_at("app", 2);
    assert_ne!(uids()[0], before[0]);
    assert_eq!(uids()[1..], before[1..]);
}

#[test]
fn a_claim_is_never_recreated_nor_an_object_whose_replacement_is_invalid() {
    let world = World::new();
    let claim = "data: {apiVersion: v1, kind: PersistentVolumeClaim, spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}";
    for (release, object, change) in [
        ("claim", claim.to_owned(), "data: {spec: {storageClassName: other}}".to_owned()),
        ("job", job("localhost/a"), job("localhost/b").replace("name: main", "name: Not_Valid")),
    ] {
        let spec = format!("{{install: {{disableWait: true}}, values: {{objects: {{{object}}}}}}}");
        world.annotated_release(release, "pawl.dev/recreate: enabled", &spec);
        world.ready(release);
        world.change(release, &format!("values: {{objects: {{{change}}}}}"));
        assert_contains(&world.unready(release, "UpgradeFailed"), &["Nothing was changed"]);
    }
    assert!(world.exists("PersistentVolumeClaim", "data") && world.exists("Job", "task"));
}

#[test]
fn under_retry_a_schema_error_is_checked_again_at_the_interval() {
    let world = World::new();
    world.release("app", "upgrade: {strategy: {name: RetryOnFailure, retryInterval: 1s}}");
    world.ready("app");
    world.change(
        "app",
        "values: {note: second, objects: {typo: {apiVersion: v1, kind: Secret, dta: {}}}}",
    );
    assert_contains(world.retrying("app", 3).message("Ready"), &["dry run", ".dta"]);
    assert_eq!([world.history("app"), world.note("app")], ["1 deployed", "first"]);
}

#[test]
fn it_only_warns_when_a_hook_or_a_crd_of_the_same_upgrade_may_fix_it() {
    let world = World::new();
    world.release(
        "hooked",
        &format!(
            "values: {{hooks: {{clear: {{events: pre-upgrade, job: manual}}}}, objects: {{{}}}}}",
            job("localhost/a")
        ),
    );
    world.ready("hooked");
    world.change("hooked", &format!("values: {{objects: {{{}}}}}", job("localhost/b")));
    assert_contains(&world.event("hooked", "DryRunFailed"), &["/task"]);
    world.delete("Job", "task");
    world.finish_job("clear");
    world.ready_at("hooked", 2);

    let group = format!("{}.pawl.test", world.namespace);
    let objects = |field: &str| {
        let schema = format!("{{type: object, properties: {{{field}: {{type: string}}}}}}");
        let versions = format!(
            "[{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {schema}}}}}]"
        );
        let spec = format!(
            "{{group: {group}, scope: Namespaced, names: {{kind: Thing, plural: things}}, versions: {versions}}}"
        );
        format!(
            "values: {{objects: {{things.{group}: {{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {spec}}}, it: {{apiVersion: {group}/v1, kind: Thing, {field}: x}}}}}}"
        )
    };
    world.release("typed", &objects("old"));
    world.ready("typed");
    world.release("typed", &objects("new"));
    world.ready_at("typed", 2);
    assert_contains(&world.event("typed", "DryRunFailed"), &[".new"]);
}

#[test]
fn an_admission_policys_refusal_gets_a_real_attempt() {
    let Some(()) = versions::admission_policies() else { return };
    let world = World::new();
    world.release("app", "{}");
    world.ready("app");
    let name = &world.namespace;
    world.apply(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {{name: {name}}}, spec: {{
           matchConstraints: {{resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [configmaps]}}]}},
           validations: [{{expression: \"object.data.note != 'banned'\", message: no such notes}}]}}}}
---
{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {{name: {name}}}, spec: {{
           policyName: {name}, validationActions: [Deny], matchResources: {{namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}}}}}}}"
    ));
    let probe = crate::support::yaml(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: probe}, data: {note: banned}}",
    );
    crate::support::eventually("the policy to bite", || world.try_apply(&probe).err());
    world.change("app", "values: {note: banned}");
    assert_contains(world.stalled("app").message("Ready"), &["no such notes"]);
    assert_eq!(world.history("app"), "1 deployed, 2 failed");
}
