//! Symbolic links in sources: followed or refused by name, and never dropped.

use std::process::Command;

use crate::support::{Registry, Repository, World, assert_contains};
use crate::sync::{Site, map};

#[test]
fn manifests_that_become_links_stay_and_a_bad_link_prunes_nothing() {
    let (file, inner) = (map("file", "one"), map("inner", "one"));
    let site = Site::new(&[("app/file.yaml", &file), ("app/folder/inner.yaml", &inner)]);
    site.sync("app", "{}");
    site.synced("app");
    let uids = || ["file", "inner"].map(|name| site.uid("ConfigMap", name));
    let before = uids();
    let build = || site.run(&format!("pawl build --render {}/app", site.git.folder().display()));

    site.git.link("app/file.yaml", "../shared/file.yaml");
    site.git.link("app/folder", "../shared/folder");
    // No build reads these.
    site.git.link("elsewhere/gone.yaml", "nothing");
    site.git.link("elsewhere/loop", ".");
    site.git.link("app/README.md", "../../README.md");
    site.push(&[
        ("shared/file.yaml", &map("file", "two")),
        ("shared/folder/inner.yaml", &map("inner", "two")),
    ]);
    site.synced("app");
    assert_eq!([site.note("file"), site.note("inner")], ["two", "two"]);
    assert_contains(&build().stdout(), &["name: file", "name: inner"]);

    let outside = tempfile::tempdir().unwrap();
    for (link, target, why) in [
        ("app/file.yaml", "../shared/gone.yaml", "leads to nothing"),
        ("app/file.yaml", "file.yaml", "leads in a loop"),
        ("app/folder", "../shared/gone", "leads to nothing"),
        ("app/folder", "..", "leads in a loop"),
        ("app/folder", "../..", "leads out of the source"),
        ("app/folder", outside.path().to_str().unwrap(), "leads out of the source"),
    ] {
        site.git.link(link, target);
        site.push(&[]);
        assert_contains(&site.failed("app", "BuildFailed"), &[link, "symbolic link", why]);
        assert_contains(&build().failure(), &[link]);
        site.git.link(link, &link.replace("app", "../shared"));
    }
    assert_eq!(uids(), before);
}

#[test]
fn a_linked_base_is_built_from_where_it_really_is_and_includes_keep_their_links() {
    let library = crate::support::Git::serve();
    library.link("base/more.yaml", "../more.yaml");
    library.commit(&[("more.yaml", &map("more", "included"))]);
    let site = Site::new(&[
        ("app/kustomization.yaml", "resources: [base, ../library/more.yaml]"),
        ("deep/base/kustomization.yaml", "resources: [../a.yaml]"),
        ("deep/a.yaml", &map("a", "deep")),
    ]);
    site.git.link("app/base", "../deep/base");
    site.source("GitRepository", "library", &format!("url: '{}'", library.url));
    site.patch(
        "GitRepository",
        "repo",
        "spec: {include: [{repository: {name: library}, fromPath: base}]}",
    );
    site.push(&[]);
    site.sync("app", "{}");
    site.synced("app");
    assert_eq!([site.note("a"), site.note("more")], ["deep", "included"]);
}

#[test]
fn a_chart_in_git_follows_its_links_and_names_a_bad_one() {
    let site = Site::new(&[]);
    site.git.link("chart/templates/a.yaml", "../../shared/a.yaml");
    site.git.link("chart/README.md", "nothing");
    site.git.link("chart/ignored", "nothing");
    site.push(&[
        ("chart/Chart.yaml", "{apiVersion: v2, name: linked, version: 1.0.0}"),
        ("chart/.helmignore", "ignored"),
        ("shared/a.yaml", &map("a", "shared")),
    ]);
    site.release(
        "app",
        "chart: {spec: {chart: chart, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: repo}}}",
    );
    site.ready("app");
    site.push(&[("shared/a.yaml", "")]);
    site.world.failed(
        "HelmRelease",
        "app",
        "the symbolic link chart/templates/a.yaml leads to nothing",
    );
    assert_eq!([site.history("app"), site.note("a")], ["1 deployed", "shared"]);
}

/// Puts the chart `objects` 2.0.0 into the repository as `tar` packs it, with a link for its ConfigMap's template.
fn publish_with_link(world: &World) {
    world.publish("objects", "2.0.0");
    let folder = tempfile::tempdir().unwrap();
    let tar = |mode| {
        let mut tar = Command::new("tar");
        tar.arg(mode).arg(world.repository.file("objects-2.0.0.tgz")).arg("objects");
        assert!(tar.current_dir(&folder).status().unwrap().success());
    };
    tar("-xzf");
    let template = folder.path().join("objects/templates/configmap.yaml");
    std::fs::rename(&template, folder.path().join("objects/real")).unwrap();
    std::os::unix::fs::symlink("../real", template).unwrap();
    tar("-czf");
    // The digests in the index are those of the archives before.
    Repository::replace_in(&world.repository.file("index.yaml"), "digest:", "was:");
    world.refresh_index();
}

#[test]
fn a_link_in_a_charts_archive_is_followed() {
    let world = World::new();
    publish_with_link(&world);
    world.release("app", "chart: {spec: {version: 2.0.0}}");
    world.ready("app");
    assert_eq!(world.get("ConfigMap", "app")["data"]["version"], "2.0.0");
}

#[test]
fn a_link_in_an_oci_layer_is_followed() {
    let Some(registry) = Registry::start() else { return };
    let world = World::new();
    publish_with_link(&world);
    registry.push_chart(&world.repository, "2.0.0");
    let url = registry.url("charts/objects");
    world.source(
        "OCIRepository",
        "layer",
        &format!("url: '{url}', insecure: true, ref: {{tag: 2.0.0}}"),
    );
    world.release("app", "{chart: null, chartRef: {kind: OCIRepository, name: layer}}");
    world.ready("app");
    assert_eq!(world.note("app"), "first");
}
