//! A HelmRelease that gets another name in Git, or whose release does.

use super::{CLAIM, DATA, MAP, PVC, claim, having, with};
use crate::support::{World, assert_contains};
use crate::sync::{KIND, Site};

/// Its name is fixed, and its selector has the release's name.
fn workload(kind: &str) -> String {
    let labels = "{release: '{{ .Release.Name }}'}";
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, spec: {{replicas: 0, selector: {{matchLabels: {labels}}}, \
          template: {{metadata: {{labels: {labels}}}, spec: {{containers: [{{name: a, image: none}}]}}}}}}}}"
    )
}

impl Site {
    fn with_old(spec: &str) -> Self {
        let site = Self::syncing(&[("a/x", "x")], &["a"]);
        site.commit_release("old", spec);
        site.ready("old");
        site
    }

    fn commit_release(&self, name: &str, spec: &str) {
        self.push(&[("a/app.yaml", &self.helm_release(name, spec))]);
    }
}

#[test]
fn the_old_one_stays_until_the_new_one_can_be_installed() {
    let spec = having(&format!("fixed: {MAP}"));
    let site = Site::with_old(&spec);
    let uid = site.living("ConfigMap", "fixed");
    for (name, mistake) in [
        ("nowhere", "targetNamespace: typo"),
        ("broken", "values: {broken: true}"),
        ("adopting", "{releaseName: old, chart: {spec: {chart: typo}}}"),
    ] {
        site.commit_release(name, &with(&spec, mistake));
        site.synced("a");
        assert_contains(
            &site.held(KIND, "a", "PruneDeferred"),
            &["/old may have been renamed to", name],
        );
        site.living("HelmRelease", "old");
    }
    site.commit_release("new", &spec);
    site.ready("new");
    site.await_gone("HelmRelease", "old");
    assert_eq!(site.living("ConfigMap", "fixed"), uid);
}

#[test]
fn a_workload_whose_selector_has_the_old_name_is_made_again() {
    let spec = having(&format!("web: {}, db: {}", workload("Deployment"), workload("StatefulSet")));
    let site = Site::with_old(&spec);
    site.commit_release("new", &spec);
    site.ready_at("new", 1);
    site.await_gone("HelmRelease", "old");
    for (kind, name) in [("Deployment", "web"), ("StatefulSet", "db")] {
        assert_eq!(site.get(kind, name)["spec"]["selector"]["matchLabels"]["release"], "new");
    }
}

#[test]
fn the_new_one_waits_for_the_port_of_one_that_is_held() {
    let own = "metadata: {name: '{{ .Release.Name }}'}";
    let service = "{apiVersion: v1, kind: Service, spec: {type: NodePort, ports: [{port: 80, nodePort: 30011}]}}";
    let spec = having(&format!("data: {}, web: {}", with(CLAIM, own), with(service, own)));
    let site = Site::with_old(&spec);
    site.commit_release("new", &spec);
    site.held(KIND, "a", DATA);
    site.until_object("HelmRelease", "new", |it| {
        it.message("Ready").contains("/old to be uninstalled")
    });
    site.run("pawl approve ks a -y").stdout();
    site.ready_at("new", 1);
}

#[test]
fn a_new_release_name_is_held_first_if_a_stateful_set_must_go_with_its_claims() {
    let world = World::new();
    let template = claim("data");
    let storage = format!(
        "spec: {{persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete}}, volumeClaimTemplates: [{template}]}}"
    );
    world.apply(&claim("data-db-0"));
    world.release("app", &having(&format!("db: {}", with(&workload("StatefulSet"), &storage))));
    world.ready("app");
    world.change("app", "releaseName: other");
    assert_contains(&world.held("HelmRelease", "app", DATA), &["/data-db-0 with it"]);
    assert_eq!(world.history("app"), "1 deployed");
    world.living(PVC, "data-db-0");
    world.run("pawl approve hr app -y").stdout();
    world.await_gone("ConfigMap", "app");
    world.ready("app");
}

#[test]
fn a_release_is_uninstalled_if_its_heir_is_removed_before_it_could_take_over() {
    let site = Site::with_old("{}");
    site.commit_release("new", "{releaseName: old, chart: {spec: {chart: typo}}}");
    site.held(KIND, "a", "PruneDeferred");
    site.push(&[("a/app.yaml", "")]);
    site.await_gone("ConfigMap", "old");
}
