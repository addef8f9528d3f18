//! A tenant's Kustomization, and its sources.

use super::{KIND, Site, map};
use crate::support::{Repository, World, assert_contains, yaml};

#[test]
fn the_flags_for_tenants_cover_applying_health_checks_and_references() {
    let flags = ["--default-service-account=tenant", "--no-cross-namespace-refs"];
    let site = Site::in_world(World::with_flags(&flags), &[("app/a.yaml", &map("a", "one"))]);
    site.sync("app", "{}");
    assert_contains(&site.failed("app", "ReconciliationFailed"), &["forbidden", ":tenant"]);
    site.grant("tenant", "configmaps");
    site.synced("app");

    let foreign = "{apiVersion: v1, kind: ConfigMap, namespace: default, name: kube-root-ca.crt}";
    site.sync("app", &format!("{{timeout: 2s, healthChecks: [{foreign}]}}"));
    let refused = site.until_object(KIND, "app", |it| it.is("Ready", "False"));
    assert_contains(refused.message("Ready"), &["forbidden", ":tenant", "kube-root-ca.crt"]);

    site.sync("app", "sourceRef: {namespace: default}");
    let refused = site.until_object(KIND, "app", |it| it.is("Stalled", "True"));
    assert_eq!(refused.verdict("Stalled"), "True/AccessDenied");
}

#[test]
fn no_source_leads_to_a_file_of_the_controllers() {
    let site = Site::new(&[("a", "")]);
    let own = format!("file://{}", site.git.folder().display());
    for kind in ["GitRepository", "HelmRepository", "OCIRepository"] {
        let source = format!(
            "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: {kind}, metadata: {{name: a}}, spec: {{interval: 1h, url: '{own}'}}}}"
        );
        assert_contains(&site.try_apply(&yaml(&source)).unwrap_err(), &["spec.url"]);
    }

    site.git.run(&format!("-c protocol.file.allow=always submodule add -q {own} inner"));
    site.git.commit(&[]);
    site.patch("GitRepository", "repo", "spec: {recurseSubmodules: true}");
    site.world.failed("GitRepository", "repo", "does not fetch from file: URLs");

    let archive = site.repository.file("objects-1.0.0.tgz");
    let link = format!("- file://{}", archive.display());
    Repository::replace_in(&site.repository.file("index.yaml"), "- objects-1.0.0.tgz", &link);
    site.refresh_index();
    site.source(
        "HelmChart",
        "a",
        "chart: objects, sourceRef: {kind: HelmRepository, name: charts}",
    );
    site.world.failed("HelmChart", "a", "points to a file: URL");
}
