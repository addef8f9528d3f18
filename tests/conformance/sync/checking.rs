//! What `pawl build --render` follows, and what it says of the rest.

use std::process::Command;

use super::generating::{from, generator};
use super::{Site, map};
use crate::support::{Git, assert_contains};

fn repository(name: &str, url: &str, branch: &str) -> String {
    format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {{name: {name}}}, \
           spec: {{interval: 1h, url: '{url}', ref: {{branch: {branch}}}}}}}"
    )
}

fn render(site: &Site, more: &str) -> crate::support::Ran {
    site.run(
        format!("pawl build --render {}/cluster {more}", site.git.folder().display()).trim_end(),
    )
}

#[test]
fn a_generated_artifact_is_followed_and_one_that_is_not_fails() {
    let site = Site::new(&[]);
    site.git.commit(&[
        ("apps/a/a.yaml", &map("a", "generated")),
        ("cluster/a.yaml", &site.kustomization("a", &from("app-a"))),
        ("cluster/split.yaml", &generator("split")),
    ]);
    assert_contains(&render(&site, "").stdout(), &["note: generated"]);
    site.git.commit(&[("cluster/b.yaml", &site.kustomization("b", &from("other")))]);
    assert_contains(&render(&site, "").failure(), &["✗ Kustomization/b", "no ArtifactGenerator"]);
    render(&site, "--skip Kustomization/b").stdout();
    assert_contains(
        &render(&site, "--skip Kustomization/b").err,
        &["! GitRepository", "taken to be the checkout"],
    );
    site.git.commit(&[("cluster/b.yaml", ""), ("apps/z/only.md", "x")]);
    assert_contains(&render(&site, "").failure(), &["✗ ArtifactGenerator/split", "app-z"]);
}

#[test]
fn only_the_branch_of_the_checkout_is_read_from_it() {
    let (site, server) = (Site::new(&[]), Git::serve());
    server.commit(&[("app/a.yaml", &map("a", "on-the-server"))]);
    server.run("branch stable");
    site.git.run(&format!("remote add origin {}", server.url));
    site.git.run("checkout -q -b proposal");
    let with_branches = |home: Option<&str>, branch: &str| {
        let own = home.map(|it| {
            format!(
                "{}\n---\n{}",
                repository("repo", &server.url, it),
                site.kustomization("cluster", "{}")
            )
        });
        site.git.commit(&[
            ("app/a.yaml", &map("a", "in-the-checkout")),
            ("cluster/own.yaml", &own.unwrap_or_default()),
            ("cluster/other.yaml", &repository("other", &server.url, branch)),
            ("cluster/app.yaml", &site.kustomization("app", "sourceRef: {name: other}")),
        ]);
        render(&site, "").stdout()
    };
    assert_contains(&with_branches(None, "master"), &["in-the-checkout"]);
    assert_contains(&with_branches(None, "stable"), &["on-the-server"]);
    assert_contains(&with_branches(Some("stable"), "stable"), &["in-the-checkout"]);
    assert_contains(&with_branches(Some("stable"), "master"), &["on-the-server"]);
}

#[test]
fn an_encrypted_release_is_rendered_with_placeholders() {
    let site = Site::new(&[]);
    let charts = format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {{name: charts}}, spec: {{url: '{}'}}}}",
        site.repository.url
    );
    let release = site.manifest("web", "values: {note: sesame, service: true}").to_string();
    site.git.commit(&[("cluster/charts.yaml", &charts), ("cluster/web.yaml", &release)]);
    let key = String::from_utf8(Command::new("age-keygen").output().unwrap().stdout).unwrap();
    let recipient = key.split_whitespace().find(|word| word.starts_with("age1")).unwrap();
    let mut sops = Command::new("sops");
    sops.args(["encrypt", "--in-place", "--encrypted-regex=^values$", "--age", recipient]);
    assert!(sops.arg(site.git.folder().join("cluster/web.yaml")).status().unwrap().success());
    let ran = render(&site, "");
    assert_contains(&ran.err, &["! HelmRelease/", "placeholders"]);
    assert_contains(&ran.stdout(), &["note: encrypted"]);
    site.git.commit(&[("cluster/charts.yaml", "")]);
    assert_contains(&render(&site, "").failure(), &["✗ HelmRelease/", "not among the objects"]);
}

#[test]
fn the_checkout_is_read_as_its_artifact_would_be() {
    let (site, library) = (Site::new(&[]), Git::serve());
    library.commit(&[("b.yaml", &map("b", "included"))]);
    site.git.run("remote add origin https://git.test/own");
    let own = |more: &str| {
        repository("repo", "https://git.test/own", "master")
            .replace("interval:", &format!("{more}, interval:"))
    };
    site.git.commit(&[
        (".sourceignore", "notes.yaml"),
        (".gitignore", "built/"),
        ("app/a.yaml", &map("a", "own")),
        ("app/notes.yaml", "not: a manifest"),
        ("app/built/junk.yaml", "not: a manifest"),
        ("cluster/app.yaml", &site.kustomization("app", "{}")),
        ("cluster/library.yaml", &repository("library", &library.url, "master")),
        ("cluster/repo.yaml", &own("include: [{repository: {name: library}, toPath: app/more}]")),
    ]);
    assert_contains(&render(&site, "").stdout(), &["note: own", "note: included"]);
    site.git.commit(&[("cluster/repo.yaml", &own("ignore: /app"))]);
    assert_contains(&render(&site, "").failure(), &["✗ Kustomization/app"]);
    let old = repository("library", &library.url, "master").replace("/v1,", "/v1beta2,");
    site.git.commit(&[("cluster/repo.yaml", &own("timeout: 1m")), ("cluster/library.yaml", &old)]);
    assert_contains(&render(&site, "").failure(), &["✗ GitRepository/library", "apiVersion"]);
}
