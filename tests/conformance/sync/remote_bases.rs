//! Bases and files that a kustomization names by URL.

use std::process::Command;

use super::{KIND, Site, map};
use crate::support::http::{Response, Server};
use crate::support::{Git, World, assert_contains};

/// Its folder `web` is at `one` under the tag v1, and at `two` on its default branch.
fn library() -> (Git, String) {
    let git = Git::serve();
    git.commit(&[
        ("web/kustomization.yaml", "{resources: [../shared, a.yaml], namePrefix: lib-}"),
        ("web/a.yaml", &map("a", "one")),
        ("shared/kustomization.yaml", "configMapGenerator: [{name: b, files: [logo.png], options: {disableNameSuffixHash: true}}]"),
        ("shared/logo.png", "not ignored"),
        ("nosy/kustomization.yaml", "resources: [../../app/own.yaml]"),
    ]);
    git.run("tag v1");
    git.commit(&[("web/a.yaml", &map("a", "two"))]);
    let url = format!("{}/.git", git.url);
    (git, url)
}

#[test]
fn a_base_and_a_file_are_fetched_as_kustomize_does_and_an_outage_prunes_nothing() {
    let ((git, url), server) =
        (library(), Server::start(None, |_| Response::ok(map("file", "served"))));
    let site = Site::new(&[]);
    let folder = site.git.folder().join("app");
    let first = git.run("rev-parse v1");
    for (query, note) in
        [("?ref=v1", "one"), ("", "two"), (&format!("?ref={first}"), "one"), ("?ref=master", "two")]
    {
        let resources =
            format!("resources: ['{url}//web{query}', '{}/some/where/file.yaml']", server.url);
        site.push(&[(
            "app/kustomization.yaml",
            &format!("{resources}\nbuildMetadata: [originAnnotations]"),
        )]);
        site.sync("app", "{}");
        site.synced("app");
        assert_eq!([site.note("lib-a"), site.note("file")], [note, "served"]);
        let real = Command::new("kustomize").arg("build").arg(&folder).output().unwrap();
        assert_eq!(
            site.run(&format!("pawl build {}", folder.display())).stdout(),
            String::from_utf8(real.stdout).unwrap()
        );
    }
    for (answer, words) in [(404, "404"), (200, "holds no objects")] {
        server.intercept(move |_, _| Response::bare(answer));
        assert_contains(site.request(KIND, "app", &[]).message("Ready"), &["file.yaml", words]);
        assert!(site.exists("ConfigMap", "file"));
    }
}

#[test]
fn a_base_stays_in_its_repository_and_a_flag_forbids_all() {
    let (git, url) = library();
    let files = [
        ("app/kustomization.yaml", &*format!("resources: ['{url}//nosy']")),
        ("app/own.yaml", &map("own", "x")),
    ];
    let closed = Site::in_world(World::with_flags(&["--no-remote-bases"]), &files);
    closed.sync("app", "{}");
    assert_contains(&closed.failed("app", "BuildFailed"), &["--no-remote-bases"]);
    assert!(git.server.requests().is_empty());
    let open = Site::new(&files);
    open.sync("app", "{}");
    assert_contains(
        &open.failed("app", "BuildFailed"),
        &["//nosy/kustomization.yaml:1", "outside the source"],
    );
}

#[test]
fn an_object_moves_between_bases_without_a_local_commit() {
    let (git, moving) = (Git::serve(), map("moving", "kept"));
    git.commit(&[
        ("a/kustomization.yaml", "resources: [first.yaml, moving.yaml]"),
        ("a/first.yaml", &map("first", "x")),
        ("a/moving.yaml", &moving),
        ("b/kustomization.yaml", "resources: []"),
    ]);
    let base = |name| format!("resources: ['{}/.git//{name}']", git.url);
    let site =
        Site::new(&[("a/kustomization.yaml", &base("a")), ("b/kustomization.yaml", &base("b"))]);
    for name in ["a", "b"] {
        site.sync(name, "{}");
        site.synced(name);
    }
    git.commit(&[("a/kustomization.yaml", "resources: [moving.yaml]")]);
    site.request(KIND, "a", &[]);
    site.await_gone("ConfigMap", "first");

    let uid = site.uid("ConfigMap", "moving");
    git.commit(&[
        ("a/kustomization.yaml", "resources: []"),
        ("b/kustomization.yaml", "resources: [moving.yaml]"),
        ("b/moving.yaml", &moving),
    ]);
    site.request(KIND, "a", &[]);
    site.request(KIND, "b", &[]);
    assert_eq!(site.uid("ConfigMap", "moving"), uid);
}
