//! HelmCharts that are packaged: from Git, with dependencies, with values files.

use crate::support::http::{Response, basic};
use crate::support::{Git, World, assert_contains};

const FROM_GIT: &str = "chart: ./charts/app, sourceRef: {kind: GitRepository, name: app}";
const CHART_YAML: &str = "charts/app/Chart.yaml";
const TEMPLATE: &str = "charts/app/templates/note.yaml";

fn chart_yaml(version: &str, dependencies: &str) -> String {
    format!("{{apiVersion: v2, name: app, version: {version}, dependencies: [{dependencies}]}}")
}

fn template(note: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {{{{ .Release.Name }}}}}}, data: {{note: '{note}'}}}}"
    )
}

/// The GitRepository `app`, with a chart at 1.0.0 whose note is "first".
fn repository(world: &World) -> Git {
    let git = Git::serve();
    git.commit(&[(CHART_YAML, &chart_yaml("1.0.0", "")), (TEMPLATE, &template("first"))]);
    world.source("GitRepository", "app", &format!("url: '{}'", git.url));
    git
}

/// Commits, and waits until the HelmChart of the release `app` has seen that.
fn push(world: &World, git: &Git, files: &[(&str, &str)]) -> String {
    let commit = git.commit(files);
    world.request("GitRepository", "app", &[]);
    world.request("HelmChart", &format!("{}-app", world.namespace), &[]);
    commit
}

#[test]
fn under_chart_version_only_a_new_version_upgrades_and_an_ignored_edit_is_reported() {
    let world = World::new();
    let git = repository(&world);
    let warnings = || {
        let events = world.list("Event");
        events
            .iter()
            .filter(|it| it["reason"] == "ChartChangeIgnored" && it["type"] == "Warning")
            .count()
    };
    world.release("app", &format!("chart: {{spec: {{{FROM_GIT}}}}}"));
    world.ready("app");

    push(&world, &git, &[("README.md", "unrelated")]);
    push(&world, &git, &[]);
    assert_eq!(warnings(), 0);
    push(&world, &git, &[(TEMPLATE, &template("second"))]);
    push(&world, &git, &[("README.md", "unrelated again")]);
    assert_eq!(warnings(), 1);
    assert_contains(
        &world.run("flux get sources chart").stdout(),
        &["not released without a new version"],
    );
    world.nudge("app");
    assert_eq!([world.history("app"), world.note("app")], ["1 deployed", "first"]);

    git.commit(&[(CHART_YAML, &chart_yaml("1.1.0", ""))]);
    assert_contains(
        &world.run("pawl reconcile hr app --with-source").stderr(),
        &["GitRepository", "app@1.1.0"],
    );
    assert_eq!(world.note("app"), "second");
}

#[test]
fn under_revision_every_commit_upgrades_and_an_outage_or_a_broken_commit_changes_nothing() {
    let world = World::new();
    let git = repository(&world);
    world.release("app", &format!("chart: {{spec: {{{FROM_GIT}, reconcileStrategy: Revision}}}}"));
    world.ready("app");
    let commit = push(&world, &git, &[("README.md", "unrelated")]);
    assert_eq!(
        world.ready_at("app", 2).status()["history"][0]["chartVersion"],
        format!("1.0.0+{}", &commit[..12])
    );

    git.server.intercept(|_, _| Response::bare(404));
    assert!(world.request("GitRepository", "app", &[]).is("Ready", "False"));
    world.change("app", "values: {unused: true}");
    world.ready_at("app", 3);
    git.server.recover();

    push(&world, &git, &[(CHART_YAML, "name: app\nversion: [")]);
    assert_contains(&world.unready("app", "SourceNotReady"), &["Chart.yaml", "line"]);
    git.run("rm -q -r charts");
    push(&world, &git, &[]);
    world.until("app", |it| it.message("Ready").contains(r#"no chart at "./charts/app""#));
    assert_eq!(world.history("app"), "1 superseded, 2 superseded, 3 deployed");
}

#[test]
fn new_values_wait_for_the_chart_that_the_source_is_now_asked_for() {
    let world = World::new();
    let git = repository(&world);
    world.release("app", &format!("chart: {{spec: {{{FROM_GIT}}}}}"));
    world.ready("app");
    world.patch("GitRepository", "app", "spec: {ref: {tag: next}}");
    world.failed("GitRepository", "app", "no tag");
    world.change("app", "values: {note: second}");
    assert_contains(&world.unready("app", "SourceNotReady"), &[r#"no tag "next""#]);

    git.commit(&[
        (CHART_YAML, &chart_yaml("2.0.0", "")),
        (TEMPLATE, &template("{{ .Values.note }}")),
    ]);
    git.run("tag next");
    world.ready("app");
    assert_eq!([world.history("app"), world.note("app")], ["1 superseded, 2 deployed", "second"]);
}

#[test]
fn dependencies_come_from_the_source_or_their_repository_at_the_locked_version() {
    let world = World::new();
    let (git, url) = (repository(&world), &world.repository.url);
    world.repository.publish("objects", "1.1.0");
    let dependencies = format!(
        "{{name: lib, version: 0.x, repository: 'file://../lib'}}, {{name: objects, version: 1.x, repository: '{url}/', alias: extra}}"
    );
    git.commit(&[
        (CHART_YAML, &chart_yaml("1.0.0", &dependencies)),
        (
            "charts/app/Chart.lock",
            &format!("dependencies: [{{name: objects, version: 1.0.0, repository: '{url}/'}}]"),
        ),
        ("charts/app/.helmignore", "drafts/"),
        ("charts/app/drafts/a.txt", ""),
        (TEMPLATE, &template(r#"{{ include "lib.word" . }}"#).replace("}}},", "}}-own},")),
        ("charts/lib/Chart.yaml", "{apiVersion: v2, name: lib, version: 0.3.0, type: library}"),
        ("charts/lib/templates/_word.tpl", r#"{{ define "lib.word" }}shared{{ end }}"#),
    ]);
    world.repository.server.require(&basic("reader:open-sesame"));
    world.request("GitRepository", "app", &[]);
    world.source("HelmChart", "built", FROM_GIT);
    assert_contains(
        world.failed("HelmChart", "built", "dependency objects").message("Ready"),
        &["401"],
    );

    world.secret("login", &[("username", "reader"), ("password", "open-sesame")]);
    world.patch("HelmRepository", "charts", "spec: {secretRef: {name: login}}");
    let built = world.request("HelmChart", "built", &[]);
    assert!(!world.paths(&built).contains("drafts"));
    world.release("app", "{chart: null, chartRef: {kind: HelmChart, name: built}}");
    world.ready("app");
    assert_eq!(world.note("app-own"), "shared");
    assert_eq!(world.get("ConfigMap", "app")["data"]["version"], "1.0.0");

    let archive = world.repository.file("built.tgz");
    std::fs::write(&archive, world.artifact(&built)).unwrap();
    assert_contains(
        &world.run(&format!("helm template x {}", archive.display())).stdout(),
        &["shared", "charts/extra/"],
    );

    // What was built can itself be committed.
    std::fs::copy(&archive, git.folder().join("packed.tgz")).unwrap();
    git.commit(&[]);
    world.request("GitRepository", "app", &[]);
    world.source("HelmChart", "packed", &format!("{FROM_GIT}, chart: packed.tgz"));
    assert_eq!(world.files(&world.fetched("HelmChart", "packed")), world.files(&built));

    for (dependency, words) in [
        ("{name: lib, version: 1.x, repository: 'file://../lib'}", "has the version 0.3.0"),
        ("{name: lib, version: 0.x, repository: 'file://../../../lib'}", "the source has no chart"),
        (
            "{name: lib, version: 0.x, repository: '@stable'}",
            "must be a file, http, https or oci URL",
        ),
    ] {
        git.commit(&[(CHART_YAML, &chart_yaml("1.0.1", dependency))]);
        world.request("GitRepository", "app", &[]);
        world.failed("HelmChart", "built", words);
    }
}

#[test]
fn values_files_replace_the_defaults_and_put_the_generation_into_the_version() {
    let world = World::new();
    world.repository.publish_edited("objects", "1.1.0", |chart| {
        std::fs::write(chart.join("prod.yaml"), "note: production").unwrap();
    });
    world.refresh_index();
    world.release("pulled", "chart: {spec: {valuesFiles: [values.yaml, ./prod.yaml]}}");
    assert_eq!(world.ready("pulled").status()["history"][0]["chartVersion"], "1.1.0+1");
    assert_eq!(world.note("pulled"), "production");

    let git = repository(&world);
    git.commit(&[
        (TEMPLATE, &template("{{ toJson .Values }}")),
        ("charts/app/values.yaml", "dropped: true"),
        ("env/a.yaml", "m: {a: 1, b: 1}"),
        ("env/b.yaml", "\u{FEFF}m:\r\n  b: 2\r\n"),
    ]);
    world.request("GitRepository", "app", &[]);
    world.release(
        "app",
        &format!(
            "chart: {{spec: {{{FROM_GIT}, valuesFiles: [env/a.yaml, gone.yaml, env/b.yaml]}}}}"
        ),
    );
    assert_contains(&world.unready("app", "SourceNotReady"), &[r#""gone.yaml" does not exist"#]);
    world.change("app", "chart: {spec: {ignoreMissingValuesFiles: true}}");
    assert_eq!(world.ready("app").status()["history"][0]["chartVersion"], "1.0.0+2");
    assert_eq!(world.note("app"), r#"{"m":{"a":1,"b":2}}"#);
    let chart = world.fetched("HelmChart", &format!("{}-app", world.namespace));
    assert_eq!(
        chart.status()["observedValuesFiles"],
        serde_json::json!(["env/a.yaml", "env/b.yaml"])
    );
}
