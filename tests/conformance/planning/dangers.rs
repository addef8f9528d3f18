//! Each danger that a plan names is one that the controller then meets.

use super::set;
use crate::deleting::{CLAIM, claim, having, with};
use crate::support::assert_contains;
use crate::sync::{KIND, Site};

fn workload(kind: &str, name: &str, label: &str, image: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: {label}}}}}, \
          template: {{metadata: {{labels: {{app: {label}}}}}, spec: {{nodeSelector: {{none: here}}, containers: [{{name: main, image: {image}}}]}}}}}}}}"
    )
}

#[test]
fn data_that_would_go_is_named_with_its_hold() {
    let site = Site::with_root(&[("root/own.yaml", &claim("own"))]);
    let free = with(&claim("free"), "metadata: {annotations: {pawl.dev/delete-data: allow}}");
    site.push(&[
        ("root/db.yaml", &site.release_file("db", &having(&format!("data: {CLAIM}")))),
        ("root/plain.yaml", &site.release_file("plain", "{}")),
        ("root/free.yaml", &free),
    ]);
    ["db", "plain"].iter().for_each(|name| _ = site.ready(name));
    site.synced("root");
    site.propose(&[
        ("root/own.yaml", ""),
        ("root/db.yaml", ""),
        ("root/plain.yaml", ""),
        ("root/free.yaml", ""),
    ]);
    let [live, offline] = site.plans();
    let of_kind = |plan: &super::Planned, kind: &str| {
        Vec::from_iter(
            plan.dangers().iter().filter_map(|it| it.strip_prefix(kind)).map(str::to_owned),
        )
        .join("")
    };
    assert_eq!(of_kind(&live, "held"), " HelmRelease/db PersistentVolumeClaim/own");
    assert_eq!(
        of_kind(&live, "storedData"),
        " HelmRelease/db PersistentVolumeClaim/free PersistentVolumeClaim/own"
    );
    assert_eq!(
        of_kind(&live, "deletion"),
        " ConfigMap/plain HelmRelease/plain PersistentVolumeClaim/free"
    );
    assert_eq!(
        of_kind(&offline, "storedData"),
        " PersistentVolumeClaim/data PersistentVolumeClaim/free PersistentVolumeClaim/own"
    );
    assert_contains(
        &offline.notes("dangers"),
        &["free may hold stored data, which pawl.dev/delete-data lets go"],
    );

    site.push(&[]);
    assert_contains(
        &site.held(KIND, "root", "DataWouldBeDeleted"),
        &["/db would take", "/own is stored data"],
    );
    site.await_gone("ConfigMap", "plain");
    site.await_gone("PersistentVolumeClaim", "free");
}

#[test]
fn restarts_immutable_fields_crds_and_etcd_are_named() {
    let site = Site::with_root(&[]);
    let crd = |served: bool| {
        let version = |name, served| {
            format!(
                "{{name: {name}, served: {served}, storage: {}, schema: {{openAPIV3Schema: {{type: object}}}}}}",
                name == "v2"
            )
        };
        format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: things.{0}.pawl.test}}, spec: {{\
              group: {0}.pawl.test, scope: Namespaced, names: {{kind: Thing, plural: things}}, versions: [{1}, {2}]}}}}",
            site.namespace,
            version("v1", served),
            version("v2", true)
        )
    };
    let policy = "{apiVersion: pawl.dev/v1alpha1, kind: RolloutPolicy, metadata: {name: db}, spec: {targetRef: {kind: StatefulSet, name: db}, etcd: {}}}";
    let forced = |label| {
        with(
            &workload("Deployment", "forced", label, "a"),
            "metadata: {annotations: {kustomize.toolkit.fluxcd.io/force: enabled}}",
        )
    };
    let files = |image, label, served| {
        [
            workload("Deployment", "web", "web", image),
            workload("StatefulSet", "db", "db", image),
            forced(label),
            crd(served),
            policy.to_owned(),
        ]
        .join("\n---\n")
    };
    site.push(&[
        ("root/all.yaml", &files("a", "one", true)),
        ("root/fixed.yaml", &workload("Deployment", "fixed", "one", "a")),
    ]);
    site.synced("root");
    site.propose(&[("root/all.yaml", &files("b", "two", false))]);
    let crd_change =
        format!("crdChange CustomResourceDefinition/things.{}.pawl.test", site.namespace);
    let expected = set([
        "restart Deployment/web",
        "etcdRollout StatefulSet/db",
        "immutableField Deployment/forced",
        "restart Deployment/forced",
        &crd_change,
    ]);
    for plan in site.plans() {
        assert_eq!((plan.code, &plan.dangers()), (1, &expected));
        assert_contains(&plan.notes("dangers"), &["no longer serves v1"]);
    }
    assert_contains(
        &site.plan("-o text").text,
        &["spec.template.spec.containers[name=main].image: a -> b", "! replace Deployment/"],
    );

    site.propose(&[("root/fixed.yaml", &workload("Deployment", "fixed", "two", "a"))]);
    let [live, offline] = site.plans();
    assert!(
        [&live, &offline].iter().all(|it| it.dangers().contains("immutableField Deployment/fixed"))
    );
    assert_eq!(live.code, 2);
    site.push(&[]);
    assert_contains(&site.failed("root", "ReconciliationFailed"), &["/fixed", "immutable"]);
}

#[test]
fn with_no_cluster_it_tells_clusters_apart_and_sees_a_reinstall_and_a_bad_source() {
    let site = Site::with_root(&[]);
    site.publish("web", "1.0.0");
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}";
    let remote = |name: &str| {
        site.kustomization(name, &format!("kubeConfig: {{secretRef: {{name: {name}}}}}"))
    };
    site.propose(&[
        ("root/remote.yaml", &format!("{}\n---\n{}", remote("eu"), remote("us"))),
        ("root/app.yaml", &site.release_file("app", "{}")),
        ("eu/README", "-"),
        ("eu/data.yaml", claim),
        ("us/data.yaml", claim),
    ]);
    let source = "{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: bad}, spec: {urll: x}}";
    site.propose(&[
        ("eu/data.yaml", ""),
        ("root/app.yaml", &site.release_file("app", "chart: {spec: {chart: web}}")),
        ("root/bad.yaml", source),
    ]);
    let plan = site.plan("-o json --base HEAD~1");
    let expected = set(["storedData PersistentVolumeClaim/data", "deletion HelmRelease/app"]);
    assert!(plan.dangers().is_superset(&expected), "{}", plan.text);
    assert_contains(&plan.notes("failures"), &["HelmRepository/bad", "url"]);
}
