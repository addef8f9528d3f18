//! `pawl plan --base` has no cluster to take credentials from.

use std::process::Command;

use super::{plan_in, set};
use crate::support::http::{Response, basic};
use crate::support::{Git, Registry, Repository, assert_contains};

/// A checkout whose last commit changes the values of a release from this HelmRepository.
fn checkout(repository: &str) -> Git {
    let git = Git::serve();
    for note in ["first", "second"] {
        let source = format!(
            "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {{name: charts}}, spec: {{{repository}, secretRef: {{name: login}}}}}}"
        );
        let release = |name: &str, chart: &str, note: &str| {
            format!(
                "{{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {{name: {name}}}, spec: {{interval: 1h, values: {{note: {note}}}, \
                  chart: {{spec: {{chart: {chart}, version: 1.0.0, sourceRef: {{kind: HelmRepository, name: charts}}}}}}}}}}"
            )
        };
        git.commit(&[(
            "all.yaml",
            &[source, release("app", "objects", note), release("untouched", "unavailable", "same")]
                .join("\n---\n"),
        )]);
    }
    git
}

fn helm(home: &std::path::Path, line: &str) {
    let mut helm = Command::new("helm");
    helm.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home);
    let output = helm.args(line.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn helms_login_opens_a_repository_and_a_chart_is_downloaded_once() {
    let (repository, home) = (Repository::serve(), tempfile::tempdir().unwrap());
    repository.publish("objects", "1.0.0");
    repository.behaviour().authorization = Some(basic("me:sesame"));
    let git = checkout(&format!("url: '{}'", repository.url));
    let plan = || plan_in(&git.folder(), home.path(), "--base HEAD~1 -o json");
    assert_contains(&plan().notes("unknowns"), &["HelmRelease/app cannot be rendered", "401"]);

    helm(
        home.path(),
        &format!("repo add private {} --username me --password sesame", repository.url),
    );
    let requests = || {
        repository.behaviour().requests.clear();
        assert_eq!(plan().changes(), set(["update HelmRelease/app", "update ConfigMap/app"]));
        Vec::from_iter(repository.behaviour().requests.drain(..).map(|(path, _)| path))
    };
    assert_eq!(requests(), ["/index.yaml", "/objects-1.0.0.tgz"]);
    assert_eq!(requests(), ["/index.yaml"]);
    for file in home.path().join(".cache/pawl/downloads").read_dir().unwrap() {
        std::fs::write(file.unwrap().path(), "damaged").unwrap();
    }
    assert_eq!(requests(), ["/index.yaml", "/objects-1.0.0.tgz"]);
}

#[test]
fn a_registry_takes_the_login_of_helm_or_of_docker() {
    let Some(registry) = Registry::start() else { return };
    let (repository, home) = (Repository::serve(), tempfile::tempdir().unwrap());
    repository.publish("objects", "1.0.0");
    registry.push_chart(&repository, "1.0.0");
    registry.server.intercept(|request, usual| {
        match request.header("authorization") == Some(&basic("me:sesame")) {
            true => usual(request),
            false => Response::bare(401).with("www-authenticate", "Basic realm=\"test\""),
        }
    });
    let git = checkout(&format!("type: oci, insecure: true, url: '{}'", registry.url("charts")));
    let is_rendered = || {
        plan_in(&git.folder(), home.path(), "--base HEAD~1 -o json")
            .changes()
            .contains("update ConfigMap/app")
    };
    assert!(!is_rendered());
    helm(
        home.path(),
        &format!(
            "registry login {} --plain-http --username me --password sesame",
            registry.server.address()
        ),
    );
    assert!(is_rendered());

    std::fs::rename(home.path().join(".config/helm/registry"), home.path().join(".docker"))
        .unwrap();
    registry.server.requests();
    assert!(is_rendered());
    assert!(!registry.server.requests().iter().any(|it| it.path.contains("/blobs/")));
}
