//! ArtifactGenerator.

use super::{KIND, Site, map};
use crate::support::assert_contains;

const GENERATOR: &str = "ArtifactGenerator";
const ARTIFACT: &str = "ExternalArtifact";

/// Makes an artifact of each folder in `apps`.
pub(super) fn generator(name: &str) -> String {
    format!(
        "{{apiVersion: source.extensions.fluxcd.io/v1beta1, kind: {GENERATOR}, metadata: {{name: {name}}}, spec: {{\
           sources: [{{alias: repo, kind: GitRepository, name: repo}}], pathPattern: '@repo/apps/{{app}}', \
           artifacts: [{{name: 'app-{{app}}', originRevision: '@repo', copy: [{{from: '@repo/apps/{{app}}/**', to: '@artifact/', exclude: ['*.md']}}]}}]}}}}"
    )
}

pub(super) fn from(artifact: &str) -> String {
    format!("{{path: ., sourceRef: {{kind: {ARTIFACT}, name: {artifact}}}}}")
}

fn await_commit(site: &Site, name: &str) {
    let revision = site.revision();
    site.until_object(KIND, name, |it| {
        it.is("Ready", "True") && it.status()["lastAppliedOriginRevision"] == revision
    });
}

#[test]
fn each_folder_becomes_an_artifact_and_an_object_moves_between_them_unharmed() {
    let moving = map("moving", "kept");
    let site = Site::new(&[
        ("apps/a/a.yaml", &map("a", "one")),
        ("apps/a/moving.yaml", &moving),
        ("apps/a/notes.md", "x"),
        ("apps/B/b.yaml", &map("b", "one")),
        ("apps/c/c.yaml", &map("c", "one")),
    ]);
    site.apply(&generator("split"));
    let names = ["app-a", "app-b", "app-c"];
    names.iter().for_each(|name| site.sync(name, &from(name)));
    names.iter().for_each(|name| await_commit(&site, name));
    let artifact = site.fetched(ARTIFACT, "app-a");
    assert_eq!(site.paths(&artifact), "a.yaml moving.yaml");
    assert_eq!(site.get(ARTIFACT, "app-b")["metadata"]["labels"]["app"], "b");

    let (uid, untouched) = (site.uid("ConfigMap", "moving"), site.fetched(ARTIFACT, "app-c"));
    site.push(&[("apps/a/moving.yaml", ""), ("apps/B/moving.yaml", &moving)]);
    names[..2].iter().for_each(|name| await_commit(&site, name));
    assert_eq!(site.uid("ConfigMap", "moving"), uid);
    assert_eq!(site.fetched(ARTIFACT, "app-c").revision(), untouched.revision());

    site.delete(ARTIFACT, "app-a");
    site.fetched(ARTIFACT, "app-a");
    site.controller.kill();
    std::fs::remove_dir_all(site.controller.storage()).unwrap();
    site.controller.restart();
    site.push(&[("apps/c/c.yaml", ""), ("apps/a/a.yaml", &map("a", "two"))]);
    await_commit(&site, "app-a");
    site.await_gone(ARTIFACT, "app-c");
    site.delete(GENERATOR, "split");
    site.await_gone(ARTIFACT, "app-a");
    assert_eq!([site.note("a"), site.note("c")], ["two", "one"]);
}

#[test]
fn a_generator_that_fails_or_is_suspended_changes_no_artifact() {
    let site = Site::new(&[("apps/a/a.yaml", &map("a", "one"))]);
    site.apply(&generator("split"));
    site.fetched(GENERATOR, "split");
    let revision = || site.fetched(ARTIFACT, "app-a").revision().to_owned();
    let first = revision();
    site.apply(&generator("rival"));
    site.world.failed(GENERATOR, "rival", "belongs to ArtifactGenerator split");
    site.delete(GENERATOR, "rival");
    site.await_gone(GENERATOR, "rival");

    site.push(&[("apps/a/a.yaml", &map("a", "two")), ("apps/z/only.md", "x")]);
    site.world.failed(GENERATOR, "split", "artifact app-z: cannot copy @repo/apps/z/**");
    assert_eq!(revision(), first);

    site.run("pawl suspend ag split").stdout();
    site.push(&[("apps/z/only.md", "")]);
    assert_contains(&site.run("pawl reconcile ag split").failure(), &["is suspended"]);
    assert_eq!(revision(), first);
    site.run("pawl resume ag split").stdout();
    assert_ne!(revision(), first);
}

#[test]
fn nothing_is_pruned_while_a_siblings_generators_are_behind() {
    let (moving, dropped) = (map("moving", "kept"), map("dropped", "x"));
    let site = Site::new(&[
        ("app/own.yaml", &map("own", "x")),
        ("app/moving.yaml", &moving),
        ("app/dropped.yaml", &dropped),
        ("apps/b/b.yaml", &map("b", "one")),
    ]);
    site.apply(&generator("split"));
    site.apply(&format!(
        "{{apiVersion: source.extensions.fluxcd.io/v1beta1, kind: {GENERATOR}, metadata: {{name: again}}, spec: {{\
           sources: [{{alias: b, kind: {ARTIFACT}, name: app-b}}], artifacts: [{{name: copy, copy: [{{from: '@b/**', to: '@artifact/'}}]}}]}}}}"
    ));
    site.sync("app", "{}");
    site.sync("b", &from("copy"));
    site.synced("app");
    site.fetched(KIND, "b");

    site.push(&[("app/dropped.yaml", "")]);
    site.await_gone("ConfigMap", "dropped");

    let uid = site.uid("ConfigMap", "moving");
    site.push(&[("app/moving.yaml", ""), ("apps/b/moving.yaml", &moving), ("apps/z/only.md", "x")]);
    site.world.failed(GENERATOR, "split", "artifact app-z");
    site.until_object(KIND, "app", |it| {
        it.is("Held", "True") && it.message("Held").contains("moving")
    });
    site.push(&[("apps/z/only.md", "")]);
    site.until_object(KIND, "b", |it| it.status()["inventory"].to_string().contains("moving"));
    site.until_object(KIND, "app", |it| !it.is("Held", "True"));
    assert_eq!(site.uid("ConfigMap", "moving"), uid);
}
