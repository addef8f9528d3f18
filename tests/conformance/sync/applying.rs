//! What is written, and what is left alone.

use super::{KIND, Site, map, marked};
use crate::support::{assert_contains, eventually, versions, yaml};

#[test]
fn a_folder_is_applied_followed_and_not_rewritten() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one")), ("app/deep/b.yml", &map("b", "one"))]);
    site.sync("app", "commonMetadata: {labels: {team: shop}}");
    let (status, namespace) = (site.synced("app").status().clone(), &site.namespace);
    let entries = format!(
        "[{{id: {namespace}_a__ConfigMap, v: v1}}, {{id: {namespace}_b__ConfigMap, v: v1}}]"
    );
    assert_eq!(status["inventory"]["entries"], yaml(&entries));
    let metadata = site.get("ConfigMap", "a")["metadata"].clone();
    assert_eq!(
        [&metadata["labels"]["team"], &metadata["labels"]["kustomize.toolkit.fluxcd.io/name"]],
        ["shop", "app"]
    );
    assert_eq!(metadata["managedFields"][0]["manager"], "kustomize-controller");

    let untouched = site.written("ConfigMap", "b");
    site.push(&[("app/a.yaml", &map("a", "two"))]);
    assert_eq!(site.synced("app").status()["history"].as_array().unwrap().len(), 2);
    assert_eq!((site.note("a"), site.written("ConfigMap", "b")), ("two".to_owned(), untouched));
}

#[test]
fn definitions_come_first() {
    let site = Site::new(&[]);
    let name = &site.namespace;
    let versions =
        "[{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]";
    site.push(&[("app/all.yaml", &format!(
        "{{apiVersion: {name}.test/v1, kind: Thing, metadata: {{name: a, namespace: {name}-new}}}}\n---\n\
         {{apiVersion: v1, kind: Namespace, metadata: {{name: {name}-new}}}}\n---\n\
         {{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: things.{name}.test}}, \
           spec: {{group: {name}.test, scope: Namespaced, names: {{kind: Thing, plural: things}}, versions: {versions}}}}}"
    ))]);
    site.sync("app", "{targetNamespace: null, retryInterval: 1h}");
    site.synced("app");
    site.run(&format!("kubectl get things.{name}.test a -n {name}-new")).stdout();
}

#[test]
fn edits_are_undone_unless_the_object_asks_otherwise() {
    let files = [
        map("plain", "git"),
        marked("merged", "git", "ssa: Merge"),
        marked("once", "git", "ssa: IfNotPresent"),
        map("paused", "git"),
        map("partly", "git"),
        marked("never", "git", "ssa: Ignore"),
    ];
    let site = Site::new(&[("app/all.yaml", &files.join("---\n"))]);
    site.sync("app", "ignore: [{target: {name: partly}, paths: [/data/note]}]");
    site.synced("app");
    site.run("kubectl annotate configmap paused kustomize.toolkit.fluxcd.io/reconcile=disabled")
        .stdout();
    let names = ["plain", "merged", "once", "paused", "partly"];
    for name in names {
        site.run(&format!(
            r#"kubectl patch configmap {name} -p {{"data":{{"note":"hand","extra":"x"}}}}"#
        ))
        .stdout();
    }
    site.request(KIND, "app", &[]);
    assert_eq!(names.map(|name| site.note(name)), ["git", "git", "hand", "hand", "hand"]);
    assert_eq!(
        names.map(|name| site.get("ConfigMap", name)["data"]["extra"] == "x"),
        [false, true, true, true, true]
    );
    assert!(!site.exists("ConfigMap", "never"));
}

#[test]
fn a_key_that_leaves_string_data_is_removed() {
    let secret = |data| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {data}}}")
    };
    let site = Site::new(&[("app/s.yaml", &secret("{a: x, b: z}"))]);
    site.sync("app", "{}");
    site.synced("app");
    site.push(&[("app/s.yaml", &secret("{a: x}"))]);
    site.synced("app");
    assert_eq!(site.get("Secret", "s")["data"], yaml("a: eA=="));
}

#[test]
fn a_refused_object_stops_all_until_force_recreates_it() {
    let both = |note| format!("{}---\n{}immutable: true\n", map("a", note), map("z", note));
    let site = Site::new(&[("app/all.yaml", &both("one"))]);
    site.sync("app", "{}");
    site.synced("app");
    site.push(&[("app/all.yaml", &both("two"))]);
    assert_contains(
        &site.failed("app", "ReconciliationFailed"),
        &["app/all.yaml:", "/z", "immutable", "force: true"],
    );
    assert_eq!(site.note("a"), "one");
    site.sync("app", "force: true");
    site.synced("app");
    assert_eq!([site.note("a"), site.note("z")], ["two", "two"]);
}

#[test]
fn one_that_waits_to_recreate_an_object_holds_no_other_up() {
    let fixed = |note| format!("{}immutable: true\n", map("held", note));
    let files = [("app/held.yaml", &*fixed("one")), ("other/free.yaml", &map("free", "one"))];
    let site = Site::in_world(crate::support::World::with_flags(&["--concurrent=1"]), &files);
    site.sync("app", "{force: true, timeout: 1h}");
    site.synced("app");
    site.patch("ConfigMap", "held", "metadata: {finalizers: [pawl.test/held]}");
    site.push(&[("app/held.yaml", &fixed("two"))]);
    eventually("the deletion", || {
        site.get("ConfigMap", "held")["metadata"].get("deletionTimestamp").map(drop)
    });
    site.sync("other", "{}");
    site.synced("other");
    site.patch("ConfigMap", "held", "metadata: {finalizers: null}");
    site.synced("app");
    assert_eq!(site.note("held"), "two");
}

#[test]
fn a_service_account_limits_what_is_applied() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one"))]);
    site.run("kubectl create serviceaccount tenant").stdout();
    site.sync("app", "serviceAccountName: tenant");
    assert_contains(&site.failed("app", "ReconciliationFailed"), &["forbidden", ":tenant"]);
    site.grant("tenant", "configmaps");
    site.synced("app");
}

#[test]
fn what_cannot_be_done_is_named() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one"))]);
    for (spec, reason, words) in [
        ("targetNamespace: null", "BuildFailed", "ConfigMap/a has no namespace"),
        ("path: ../..", "BuildFailed", "outside"),
    ] {
        site.sync("app", spec);
        assert_contains(&site.failed("app", reason), &[words]);
    }
    assert!(!site.exists("ConfigMap", "a"));
}

/// `root` holds the Kustomization `child`, which holds the ConfigMap `a`.
fn parent_and_child(metadata: &str) -> Site {
    let site = Site::new(&[("child/a.yaml", &map("a", "one"))]);
    push_child(&site, metadata);
    site.sync("root", "{}");
    site.synced("root");
    site.synced("child");
    site
}

fn push_child(site: &Site, metadata: &str) {
    let mut child = yaml(&site.kustomization("child", "{}"));
    json_patch::merge(&mut child["metadata"], &yaml(metadata));
    site.push(&[("root/child.yaml", &child.to_string())]);
}

#[test]
fn a_parent_leaves_its_childs_finalizer_alone() {
    let site = parent_and_child("{}");
    site.request(KIND, "root", &[]);
    site.push(&[("root/b.yaml", &map("b", "one"))]);
    site.synced("root");
    let said = eventually("the event", || {
        Some(format!("{:?}", site.list("Event"))).filter(|it| it.contains("/b created"))
    });
    assert!(!said.contains("child configured"), "{said}");
    site.delete(KIND, "child");
    site.await_gone("ConfigMap", "a");
}

#[test]
fn a_finalizer_that_the_applier_has_come_to_own_stays_too() {
    let site = parent_and_child("{finalizers: [finalizers.fluxcd.io, pawl.test/other]}");
    // Suspended, so that nothing would put a lost finalizer back before it is looked at.
    site.patch(KIND, "child", "spec: {suspend: true}");
    for generation in ["second", "third"] {
        push_child(&site, &format!("labels: {{commit: {generation}}}"));
        site.synced("root");
        let metadata = site.get(KIND, "child")["metadata"].take();
        assert_eq!(metadata["labels"]["commit"], generation);
        assert_eq!(metadata["finalizers"], yaml("[finalizers.fluxcd.io]"));
        let owners = metadata["managedFields"].as_array().unwrap().iter();
        let owners = owners.filter(|it| it.to_string().contains("finalizers.fluxcd.io"));
        assert_eq!(owners.map(|it| &it["operation"]).collect::<Vec<_>>(), ["Apply"]);
    }
}

#[test]
fn a_commit_that_changes_only_finalizers_or_owners_is_applied() {
    let site = Site::new(&[("app/all.yaml", &map("a", "one")), ("app/b.yaml", &map("b", "one"))]);
    site.sync("app", "{}");
    site.synced("app");
    let owners = format!(
        "[{{apiVersion: v1, kind: ConfigMap, name: b, uid: {}}}]",
        site.uid("ConfigMap", "b")
    );
    for (field, value) in [("finalizers", "[pawl.test/a]"), ("ownerReferences", &owners)] {
        for value in [value, "null"] {
            let metadata = format!("  name: a\n  {field}: {value}\n");
            let metadata = if value == "null" { "  name: a\n" } else { &metadata };
            site.push(&[("app/all.yaml", &map("a", "one").replace("  name: a\n", metadata))]);
            site.synced("app");
            assert_eq!(site.get("ConfigMap", "a")["metadata"][field], yaml(value));
        }
    }
}

#[test]
fn a_restart_with_kubectl_is_not_undone() {
    let site = Site::new(&[(
        "app/web.yaml",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0, selector: {matchLabels: {a: b}}, \
          template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: web}]}}}}",
    )]);
    site.sync("app", "{}");
    site.synced("app");
    site.run("kubectl rollout restart deployment/web").stdout();
    let restarted = site.get("Deployment", "web")["spec"].take();
    site.run("kubectl rollout pause deployment/web").stdout();
    site.run("kubectl set env deployment/web BY=hand").stdout();
    site.request(KIND, "app", &[]);
    assert_eq!(site.get("Deployment", "web")["spec"], restarted);
}

/// Makes the same objects by a Kustomization and by a release that corrects drift. NAME is `ks` or `hr`.
fn sync_and_release(site: &Site, object: &str) {
    let named = |name: &str| object.replace("NAME", &format!("{}-{name}", site.namespace));
    site.push(&[("app/object.yaml", &named("ks"))]);
    site.sync("app", "{}");
    let values = format!("{{objects: {{object: {}}}}}", named("hr"));
    site.release("app", &format!("{{driftDetection: {{mode: enabled}}, values: {values}}}"));
    site.synced("app");
    site.ready("app");
}

fn read_both(site: &Site, resource: &str) -> [serde_json::Value; 2] {
    ["ks", "hr"].map(|name| {
        let line = format!("kubectl get {resource} {}-{name} -o json", site.namespace);
        yaml(&site.run(&line).stdout())
    })
}

#[test]
fn the_rules_of_an_aggregated_role_are_never_emptied() {
    let site = Site::new(&[]);
    sync_and_release(
        &site,
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAME}, rules: [], \
          aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}}",
    );
    let filled = eventually("the rules", || {
        Some(read_both(&site, "clusterrole"))
            .filter(|it| it.iter().all(|it| it["rules"].is_array()))
    });
    site.request(KIND, "app", &[]);
    site.request("HelmRelease", "app", &["forceAt"]);
    site.nudge("app");
    assert_eq!(read_both(&site, "clusterrole"), filled);
}

#[test]
fn an_injected_ca_bundle_outlives_its_empty_placeholder() {
    let (site, kind) = (Site::new(&[]), "validatingwebhookconfiguration");
    sync_and_release(
        &site,
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: NAME}, \
          webhooks: [{name: never.pawl.test, sideEffects: None, admissionReviewVersions: [v1], \
          clientConfig: {caBundle: '', service: {namespace: none, name: none}}}]}",
    );
    let patch = r#"{"webhooks":[{"name":"never.pawl.test","clientConfig":{"caBundle":"Y2E="}}]}"#;
    for name in ["ks", "hr"].map(|name| format!("{}-{name}", site.namespace)) {
        site.run(&format!("kubectl patch {kind} {name} --field-manager=injector -p {patch}"))
            .stdout();
    }
    site.request(KIND, "app", &[]);
    site.request("HelmRelease", "app", &["forceAt"]);
    let bundles =
        read_both(&site, kind).map(|it| it["webhooks"][0]["clientConfig"]["caBundle"].clone());
    assert_eq!(bundles, ["Y2E=", "Y2E="]);
}

#[test]
fn an_object_moves_to_an_api_version_that_has_more_fields() {
    let site = Site::new(&[]);
    let group = format!("{}.test", site.namespace);
    let version = |name: &str, more: &str| {
        let spec = format!(
            "{{type: object, properties: {{port: {{type: string}}, old: {{type: string}}, {more}}}}}"
        );
        format!(
            "{{name: {name}, served: true, storage: {}, schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {spec}}}}}}}}}",
            name == "v1"
        )
    };
    let versions = [version("v1beta1", ""), version("v1", "policy: {type: string, default: deny}")];
    site.apply(&format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: widgets.{group}}}, \
          spec: {{group: {group}, scope: Namespaced, names: {{kind: Widget, plural: widgets}}, versions: [{}]}}}}",
        versions.join(", ")
    ));
    eventually("the CRD", || {
        (site.run(&format!("kubectl get widgets.{group}")).code == Some(0)).then_some(())
    });
    let widget = |version: &str, spec: &str| {
        format!(
            "{{apiVersion: {group}/{version}, kind: Widget, metadata: {{name: NAME}}, spec: {spec}}}"
        )
    };
    sync_and_release(&site, &widget("v1beta1", "{port: web, old: one}"));
    let resource = format!("widgets.{group}");
    for name in ["ks", "hr"] {
        site.run(&format!(
            "kubectl label widgets.v1beta1.{group} {}-{name} --field-manager=operator a=b",
            site.namespace
        ))
        .stdout();
    }

    let (moved, before) = (widget("v1", "{port: admin}"), read_both(&site, &resource));
    let object = moved.replace("NAME", &format!("{}-hr", site.namespace));
    let file = site.repository.file("release.yaml");
    let release = site.manifest("app", &format!("values: {{objects: {{object: {object}}}}}"));
    std::fs::write(&file, release.to_string()).unwrap();
    let diff = site.run(&format!("pawl diff hr app -f {}", file.display()));
    assert_contains(&(diff.out + &diff.err), &["+  port: admin"]);
    assert_eq!(read_both(&site, &resource), before);

    sync_and_release(&site, &moved);
    for widget in read_both(&site, &resource) {
        assert_eq!(widget["spec"], yaml("{port: admin, policy: deny}"));
    }
}

/// A Job that nothing runs, and that may be removed the moment that it ends.
fn job(name: &str) -> String {
    format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{{}, ttlSecondsAfterFinished: 0, \
           template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: none}}]}}}}}}}}",
        versions::manual_job()
    )
}

/// Has two Kustomizations and a release wait for a Job each, which is named after them.
fn awaiting_jobs() -> Site {
    let site = Site::new(&[("all/job.yaml", &job("all")), ("named/job.yaml", &job("named"))]);
    site.sync("all", "{wait: true, retryInterval: 1h}");
    site.sync(
        "named",
        "{healthChecks: [{apiVersion: batch/v1, kind: Job, name: named}], retryInterval: 1h}",
    );
    site.release("app", &format!("values: {{objects: {{app: {}}}}}", job("app")));
    ["all", "named"].iter().for_each(|name| site.checking(name, "Job/"));
    site.waiting("app", "Job/");
    site
}

#[test]
fn a_job_that_completes_and_is_removed_at_once_is_a_success() {
    let site = awaiting_jobs();
    // The controller sees the Jobs only once they are gone.
    site.controller.signal("STOP");
    for name in ["all", "named", "app"] {
        site.finish_job(name);
        site.run(&format!("kubectl delete job {name} --ignore-not-found")).stdout();
    }
    site.controller.signal("CONT");
    ["all", "named"].iter().for_each(|name| drop(site.synced(name)));
    site.ready("app");
    assert_eq!(site.history("app"), "1 deployed");
}

#[test]
fn a_job_that_vanishes_before_it_completes_is_a_failure() {
    let failure = "{startTime: '2020-01-01T00:00:00Z', conditions: [{type: FailureTarget, status: 'True'}, \
                   {type: Failed, status: 'True', reason: BackoffLimitExceeded}]}";
    for (status, words) in [(None, "deleted before"), (Some(failure), "BackoffLimitExceeded")] {
        let site = awaiting_jobs();
        site.controller.signal("STOP");
        for name in ["all", "named", "app"] {
            status.inspect(|status| site.patch_status("Job", name, status));
            site.run(&format!("kubectl delete job {name} --ignore-not-found")).stdout();
        }
        site.controller.signal("CONT");
        for name in ["all", "named"] {
            assert_contains(&site.failed(name, "HealthCheckFailed"), &[words]);
        }
        assert_contains(&site.unready("app", "InstallFailed"), &[words]);
    }
}

#[test]
fn a_vanished_job_is_a_failure_for_an_account_that_cannot_watch_it() {
    let site = Site::new(&[("app/job.yaml", &job("app"))]);
    site.grant("tenant", "jobs");
    site.patch(
        "Role",
        "tenant",
        "rules: [{apiGroups: [batch], resources: [jobs], verbs: [get, create, patch]}]",
    );
    eventually("the rights to narrow", || {
        let line = format!(
            "kubectl auth can-i watch jobs --as system:serviceaccount:{}:tenant",
            site.namespace
        );
        (site.run(&line).code == Some(1)).then_some(())
    });
    site.sync("app", "{wait: true, serviceAccountName: tenant, retryInterval: 1h}");
    site.checking("app", "Job/");
    site.delete("Job", "app");
    assert_contains(&site.failed("app", "HealthCheckFailed"), &["deleted before"]);
}

#[test]
fn force_deletes_a_service_only_if_it_can_be_made_again() {
    let service = |port: &str, more: &str| {
        format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{ports: [{{port: 80, {port}}}], {more}}}}}"
        )
    };
    let site = Site::new(&[(
        "app/web.yaml",
        &service("name: http", "type: LoadBalancer, loadBalancerClass: one"),
    )]);
    site.sync("app", "force: true");
    site.synced("app");
    let (live, uid) = (site.get("Service", "web")["spec"].clone(), site.uid("Service", "web"));
    let pinned = |name: &str, class: &str| {
        service(
            &format!("name: {name}, nodePort: {}", live["ports"][0]["nodePort"]),
            &format!(
                "type: LoadBalancer, loadBalancerClass: {class}, clusterIP: {}",
                live["clusterIP"]
            ),
        )
    };
    for (mistake, class) in [("No_Name", "one"), ("Nor_This", "two")] {
        site.push(&[("app/web.yaml", &pinned(mistake, class))]);
        site.world.failed(KIND, "app", mistake);
        assert_eq!(site.uid("Service", "web"), uid);
    }
    site.push(&[("app/web.yaml", &pinned("http", "two"))]);
    site.synced("app");
    assert_ne!(site.uid("Service", "web"), uid);
    assert_eq!(site.get("Service", "web")["spec"]["clusterIP"], live["clusterIP"]);
}
