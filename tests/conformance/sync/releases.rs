//! One commit makes one upgrade.

use super::{KIND, Site, map};
use crate::support::{Registry, Repository};

fn values(note: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a-values}}, data: {{values.yaml: 'note: {note}'}}}}"
    )
}

impl Site {
    fn release_of(&self, chart: &str) -> String {
        self.manifest(
            "app",
            &format!("{{{chart}, valuesFrom: [{{kind: ConfigMap, name: a-values}}]}}"),
        )
        .to_string()
    }

    #[track_caller]
    fn assert_one_upgrade(&self) {
        self.synced("site");
        self.until_object("ConfigMap", "app", |it| {
            it.0["data"]["note"] == "two"
                && it.0["data"]["version"].as_str().unwrap().starts_with("2.0.0")
        });
        self.ready("app");
        assert_eq!(self.history("app"), "1 superseded, 2 deployed");
    }
}

/// They are applied between the values and the release, which gives the release time to go wrong.
fn filler(note: &str) -> String {
    (0..30).map(|index| map(&format!("filler-{index}"), note)).collect::<Vec<_>>().join("---\n")
}

#[test]
fn a_new_version_and_new_values_make_one_upgrade() {
    let site = Site::new(&[]);
    site.publish("objects", "2.0.0");
    let push = |version, note| {
        let release = site.release_of(&format!("chart: {{spec: {{version: {version}}}}}"));
        site.push(&[
            ("site/a.yaml", &values(note)),
            ("site/b.yaml", &filler(note)),
            ("site/c.yaml", &release),
        ]);
    };
    push("1.0.0", "one");
    site.sync("site", "wait: true");
    site.synced("site");
    push("2.0.0", "two");
    site.assert_one_upgrade();
}

#[test]
fn a_chart_and_its_values_in_one_repository_make_one_upgrade() {
    let site = Site::new(&[]);
    let copy = std::process::Command::new("cp")
        .arg("-r")
        .args([Repository::source("objects"), site.git.folder()])
        .status();
    assert!(copy.unwrap().success());
    let release = site.release_of(
        "chart: {spec: {chart: objects, sourceRef: {kind: GitRepository, name: repo}}}",
    );
    let push = |version, note| {
        let chart = format!("{{apiVersion: v2, name: objects, version: {version}}}");
        site.push(&[
            ("objects/Chart.yaml", &chart),
            ("site/a.yaml", &values(note)),
            ("site/b.yaml", &filler(note)),
            ("site/c.yaml", &release),
        ]);
    };
    push("1.0.0", "one");
    site.push(&[("base/a.yaml", &map("base", "x"))]);
    site.sync("base", "{}");
    site.sync("site", "{wait: true, dependsOn: [{name: base}]}");
    site.synced("site");
    site.git.commit(&[("site/bad.yaml", "{")]);
    push("2.0.0", "two");
    site.failed("site", "BuildFailed");
    site.waiting("app", "to finish applying");
    site.push(&[("site/bad.yaml", "")]);
    site.assert_one_upgrade();
}

#[test]
fn a_new_oci_tag_and_new_values_make_one_upgrade() {
    let Some(registry) = Registry::start() else { return };
    let site = Site::new(&[]);
    site.publish("objects", "2.0.0");
    let push = |version, note| {
        registry.push_chart(&site.repository, version);
        let spec = format!(
            "{{url: '{}', insecure: true, interval: 1h, ref: {{tag: {version}}}}}",
            registry.url("charts/objects")
        );
        let source = format!(
            "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {{name: chart}}, spec: {spec}}}"
        );
        let release = site.release_of("chart: null, chartRef: {kind: OCIRepository, name: chart}");
        site.push(&[
            ("site/a.yaml", &values(note)),
            ("site/b.yaml", &filler(note)),
            ("site/c.yaml", &release),
            ("site/d.yaml", &source),
        ]);
    };
    push("1.0.0", "one");
    site.sync("site", "wait: true");
    site.synced("site");
    push("2.0.0", "two");
    site.assert_one_upgrade();
}

#[test]
fn a_version_from_the_parent_and_values_from_the_child_make_one_upgrade() {
    let site = Site::new(&[]);
    site.publish("objects", "2.0.0");
    let push = |version, note| {
        let child = site.kustomization(
            "site",
            &format!("{{wait: true, postBuild: {{substitute: {{version: {version}}}}}}}"),
        );
        let release = site.release_of("chart: {spec: {version: '${version}'}}");
        site.push(&[
            ("root/a.yaml", &filler(note)),
            ("root/b.yaml", &child),
            ("site/a.yaml", &values(note)),
            ("site/c.yaml", &release),
        ]);
    };
    push("1.0.0", "one");
    site.sync("root", "{}");
    site.synced("site");
    push("2.0.0", "two");
    site.assert_one_upgrade();
}

#[test]
fn a_release_holds_still_after_a_half_applied_commit_and_a_restart() {
    let site = Site::new(&[]);
    site.publish("objects", "2.0.0");
    site.allow_one_service();
    let release = |version| site.release_of(&format!("chart: {{spec: {{version: {version}}}}}"));
    site.push(&[("site/a.yaml", &values("one")), ("site/c.yaml", &release("1.0.0"))]);
    site.sync("site", "wait: true");
    site.synced("site");
    let services = ["s1", "s2"].map(|name| format!("{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{clusterIP: None}}}}"));
    site.push(&[
        ("site/a.yaml", &values("two")),
        ("site/b.yaml", &services.join("\n---\n")),
        ("site/c.yaml", &release("2.0.0")),
    ]);
    site.failed("site", "ReconciliationFailed");
    site.controller.restart();
    site.nudge("app");
    site.waiting("app", "to finish applying");
    assert_eq!(site.note("app"), "one");
    site.delete("ResourceQuota", "one");
    site.request(KIND, "site", &[]);
    site.assert_one_upgrade();
}
