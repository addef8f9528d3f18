//! Which release a HelmRelease makes, from which chart, where, and with whose rights.

use crate::support::{Repository, World, assert_contains, kubeconfig, yaml};

#[test]
fn target_and_storage_namespaces_name_and_place_the_release() {
    let world = World::new();
    let (home, target) = (&world.namespace, format!("{}-target", world.namespace));
    world.release("app", &format!("targetNamespace: {target}"));
    assert_contains(&world.unready("app", "InstallFailed"), &[&target, "not found"]);
    world.change("app", "{install: {createNamespace: true}, persistentClient: false}");
    world.ready("app");
    let objects =
        || world.run(&format!("kubectl get configmaps,secrets -n {target} -o name")).stdout();
    assert_contains(&objects(), &[&format!("configmap/{target}-app")]);
    assert_eq!(world.history(&format!("{target}-app")), "1 failed, 2 deployed");

    // Another name or place is another release.
    world.change("app", &format!("{{releaseName: renamed, storageNamespace: {target}}}"));
    assert_eq!(world.ready("app").status()["storageNamespace"], target);
    assert_contains(&objects(), &["configmap/renamed", "secret/sh.helm.release.v1.renamed.v1"]);
    assert!(
        !objects().contains("-app") && world.history(&format!("{target}-app")).is_empty(),
        "in {home}"
    );
}

#[test]
fn a_long_name_is_shortened_as_flux_shortens_it() {
    let (world, name) = (World::new(), "a".repeat(54));
    world.release(&name, "{}");
    let hash = hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, name.as_bytes()));
    assert_eq!(
        world.ready(&name).status()["history"][0]["name"],
        format!("{}-{}", &name[..40], &hash[..12])
    );
}

#[test]
fn a_renamed_chart_is_upgraded_in_place_or_reinstalled_with_a_warning() {
    let world = World::new();
    world.repository.publish_edited("objects", "1.0.0", |chart| {
        Repository::replace_in(&chart.join("Chart.yaml"), "name: objects", "name: renamed")
    });
    world.refresh_index();
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}";
    let no_wait = "install: {disableWait: true}, upgrade: {disableWait: true, chartNameChangeStrategy: InPlaceUpdate}";
    world.release("app", &format!("{{{no_wait}, values: {{objects: {{data: {claim}}}}}}}"));
    world.ready("app");
    let uid = world.uid("PersistentVolumeClaim", "data");
    world.change("app", "chart: {spec: {chart: renamed}}");
    world.ready_at("app", 2);
    assert_eq!(world.uid("PersistentVolumeClaim", "data"), uid);

    world.change(
        "app",
        "{chart: {spec: {chart: objects}}, upgrade: {chartNameChangeStrategy: Reinstall}}",
    );
    world.ready("app");
    assert_eq!(
        world.reasons("app")[2..],
        ["ReleaseTargetChanged", "UninstallSucceeded", "InstallSucceeded"]
    );
}

#[test]
fn the_generated_helmchart_follows_the_template_and_goes_on_a_switch_to_chart_ref() {
    let world = World::new();
    let (generated, source) = (format!("{}-app", world.namespace), "source.toolkit.fluxcd.io/v1");
    let source_ref = format!("{{apiVersion: {source}, namespace: {}}}", world.namespace);
    let spec = format!(
        "{{interval: 2h, reconcileStrategy: Revision, ignoreMissingValuesFiles: true, sourceRef: {source_ref}}}"
    );
    world.release(
        "app",
        &format!("chart: {{metadata: {{labels: {{l: a}}, annotations: {{a: b}}}}, spec: {spec}}}"),
    );
    world.ready("app");
    let chart = world.get("HelmChart", &generated);
    assert_eq!(
        [&chart["metadata"]["labels"]["l"], &chart["metadata"]["annotations"]["a"]],
        ["a", "b"]
    );
    let expected = "{chart: objects, version: '*', interval: 2h0m0s, reconcileStrategy: Revision, ignoreMissingValuesFiles: true, sourceRef: {kind: HelmRepository, name: charts}}";
    assert_eq!(chart["spec"], yaml(expected));
    world.change("app", "chart: {metadata: null}");
    world.ready("app");
    assert!(world.get("HelmChart", &generated)["metadata"]["labels"]["l"].is_null());

    world.change("app", &format!("{{chart: null, chartRef: {{apiVersion: {source}, kind: HelmChart, name: shared, namespace: {}}}}}", world.namespace));
    assert_contains(&world.unready("app", "ArtifactFailed"), &["/shared does not exist"]);
    world.await_gone("HelmChart", &generated);
    world.apply(&format!(
        "{{apiVersion: {source}, kind: HelmChart, metadata: {{name: shared}}, spec: {expected}}}"
    ));
    assert!(world.ready("app").status()["helmChart"].is_null());
    assert_eq!(world.history("app"), "1 deployed");
}

/// Stands in for another source controller, which publishes a chart from the test's repository.
fn publish_artifact(world: &World, kind: &str, revision: &str, digest: Option<&str>) {
    let bytes = std::fs::read(world.repository.file("objects-1.0.0.tgz")).unwrap();
    let real = format!(
        "sha256:{}",
        hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &bytes))
    );
    let (url, digest) = (&world.repository.url, digest.unwrap_or(&real));
    let artifact = format!(
        "{{path: a/b, url: '{url}/objects-1.0.0.tgz', revision: '{revision}', digest: '{digest}', lastUpdateTime: '2030-01-01T00:00:00Z'}}"
    );
    let spec =
        if kind == "OCIRepository" { "url: 'oci://127.0.0.1/elsewhere', interval: 1h" } else { "" };
    world.apply(&format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: {kind}, metadata: {{name: chart}}, spec: {{{spec}}}}}"
    ));
    let observed = if spec.is_empty() { "" } else { "observedGeneration: 1" };
    world.patch_status(kind, "chart", &format!("{{artifact: {artifact}, {observed}}}"));
}

#[test]
fn an_oci_charts_version_tracks_its_digest_unless_that_is_off() {
    let revision = |tag: &str, digit: &str| format!("{tag}@sha256:{}", digit.repeat(64));
    let reference = "chart: null, chartRef: {kind: OCIRepository, name: chart}";
    let labelled = "values: {objects: {s: {apiVersion: v1, kind: Secret, metadata: {labels: {version: '{{ .Chart.Version }}'}}}}}";
    let world = World::with_flags(&["--controllers=release"]);
    publish_artifact(&world, "OCIRepository", &revision("1.0.0", "a"), None);
    world.release("app", &format!("{{{reference}}}"));
    assert_eq!(world.ready("app").status()["history"][0]["ociDigest"], revision("", "a")[1..]);
    publish_artifact(&world, "OCIRepository", &revision("latest", "b"), None);
    world.ready_at("app", 2);
    assert_eq!(world.get("ConfigMap", "app")["data"]["version"], "1.0.0+bbbbbbbbbbbb");
    world.change("app", labelled);
    assert_contains(
        &world.unready("app", "UpgradeFailed"),
        &["+digest suffix", "DisableChartDigestTracking"],
    );
    publish_artifact(&world, "OCIRepository", &revision("2.0.0", "c"), None);
    assert_contains(&world.unready("app", "ChartMutateError"), &["2.0.0", "1.0.0"]);

    let world = World::with_flags(&[
        "--controllers=release",
        "--feature-gates=DisableChartDigestTracking=true",
    ]);
    publish_artifact(&world, "OCIRepository", &revision("1.0.0", "a"), None);
    world.release("app", &format!("{{{reference}, {labelled}}}"));
    world.ready("app");
}

#[test]
fn another_controllers_artifact_is_verified() {
    let world = World::with_flags(&["--controllers=release"]);
    publish_artifact(&world, "ExternalArtifact", "1", Some("sha256:00"));
    world.release("app", "{chart: null, chartRef: {kind: ExternalArtifact, name: chart}}");
    assert_contains(&world.unready("app", "ArtifactFailed"), &["but its source says sha256:00"]);
    publish_artifact(&world, "ExternalArtifact", "1", None);
    world.ready("app");
}

#[test]
fn a_service_account_limits_applying_and_lookup() {
    let world =
        World::with_flags(&["--default-service-account=tenant", "--no-cross-namespace-refs"]);
    world.run("kubectl create serviceaccount tenant").stdout();
    world.release("app", "{}");
    assert_contains(
        &world.unready("app", "StateError"),
        &[&format!("system:serviceaccount:{}:tenant", world.namespace), "forbidden"],
    );
    world.grant("tenant", "secrets, configmaps");
    world.ready("app");

    world.release("applies", "{serviceAccountName: tenant, values: {service: true}}");
    world.release("looks", "values: {objects: {a: {b: '{{ lookup `v1` `ConfigMap` `kube-system` `kube-root-ca.crt` }}'}}}");
    world.release("refers", "chart: {spec: {sourceRef: {namespace: default}}}");
    assert_contains(&world.unready("applies", "InstallFailed"), &["Service/", "forbidden"]);
    assert_contains(&world.unready("looks", "InstallFailed"), &["kube-system", "forbidden"]);
    assert_eq!(world.stalled("refers").verdict("Stalled"), "True/AccessDenied");

    // Without the account nothing could be uninstalled, and the HelmRelease would never go.
    world.delete("ServiceAccount", "tenant");
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    assert_eq!(world.history("app"), "1 deployed");
}

#[test]
fn a_kubeconfig_secret_sends_the_release_through_its_own_credentials() {
    let world = World::new();
    world.run("kubectl create serviceaccount remote").stdout();
    let mut config = yaml(&std::fs::read_to_string(kubeconfig()).unwrap());
    let store = |config: &serde_json::Value| {
        let secret = serde_json::json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "remote" }, "stringData": { "config": config.to_string() } });
        world.try_apply(&secret).unwrap();
    };
    world.release("app", "kubeConfig: {secretRef: {name: remote, key: config}}");
    config["users"][0]["user"] =
        yaml(&format!("token: {}", world.run("kubectl create token remote").stdout()));
    store(&config);
    assert_contains(
        world.request("HelmRelease", "app", &[]).message("Ready"),
        &[":remote", "forbidden"],
    );
    world.grant("remote", "secrets, configmaps");
    world.ready("app");
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let world = World::new();
    world.release("signed", "chart: {spec: {verify: {provider: notation, secretRef: {name: a}}}}");
    assert_contains(
        world.until("signed", |it| it.is("Ready", "False")).message("Ready"),
        &["does not support", "notation"],
    );
}
