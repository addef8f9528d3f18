//! What the CRDs refuse and default, as the API server enforces it.

use crate::support::{World, assert_contains, yaml};

#[test]
fn the_validation_rules_refuse_what_flux_refuses() {
    let world = World::new();
    for (spec, refusal) in [
        ("chart: null", "exactly one of chart and chartRef"),
        ("chartRef: {kind: HelmChart, name: a}", "exactly one of chart and chartRef"),
        (
            "install: {strategy: {name: RemediateOnFailure, retryInterval: 1m}}",
            "retryInterval needs",
        ),
        (
            "upgrade: {strategy: {name: RemediateOnFailure, retryInterval: 1m}}",
            "retryInterval needs",
        ),
        ("kubeConfig: {}", "exactly one of configMapRef and secretRef"),
        (
            "kubeConfig: {secretRef: {name: a}, configMapRef: {name: a}}",
            "exactly one of configMapRef and secretRef",
        ),
        ("interval: 1d", "spec.interval"),
    ] {
        assert_contains(&world.try_apply(&world.manifest("app", spec)).unwrap_err(), &[refusal]);
    }
    let signed_from_git = yaml(
        "{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {name: a}, \
          spec: {chart: a, interval: 1m, verify: {}, sourceRef: {kind: GitRepository, name: a}}}",
    );
    assert_contains(&world.try_apply(&signed_from_git).unwrap_err(), &["verify needs"]);
    let (bucket, git) =
        ("bucketName: a, endpoint: a, suspend: true", "url: 'ssh://a', suspend: true");
    let sts = |provider| {
        format!(
            "{bucket}, sts: {{provider: {provider}, endpoint: 'http://a', secretRef: {{name: a}}}}"
        )
    };
    for (kind, spec, refusal) in [
        ("GitRepository", format!("{git}, serviceAccountName: a"), "serviceAccountName needs"),
        ("Bucket", format!("{bucket}, serviceAccountName: a"), "serviceAccountName needs"),
        ("Bucket", format!("{}, provider: gcp", sts("ldap")), "sts must be"),
        ("Bucket", format!("{}, provider: aws", sts("aws")), "only the sts provider ldap"),
    ] {
        let source = format!(
            "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: {kind}, metadata: {{name: a}}, spec: {{interval: 1h, {spec}}}}}"
        );
        assert_contains(&world.try_apply(&yaml(&source)).unwrap_err(), &[refusal]);
    }
}

#[test]
fn defaults_are_filled_in() {
    let world = World::new();
    let stored = world.try_apply(&world.manifest("app", "uninstall: {}")).unwrap();
    assert_eq!(stored["spec"]["chart"]["spec"]["version"], "*");
    assert_eq!(stored["spec"]["chart"]["spec"]["reconcileStrategy"], "ChartVersion");
    assert_eq!(stored["spec"]["uninstall"]["deletionPropagation"], "background");
    assert_eq!(stored["status"], yaml("observedGeneration: -1"));
}
