//! `pawl status`, `tree` and `get all`, across kinds.

use crate::support::{World, assert_contains, eventually};
use crate::sync::{Site, map};

#[test]
fn status_leads_from_a_kustomization_to_the_pod_and_tree_shows_the_way() {
    let Some(world) = World::with_node() else { return };
    world.publish("web", "1.0.0");
    let values =
        "values: {container: {image: 'localhost/busybox:missing', imagePullPolicy: Never}}";
    let web = world
        .manifest("web", &format!("{{chart: {{spec: {{chart: web}}}}, timeout: 1h, {values}}}"));
    let site = Site::in_world(
        world,
        &[
            ("apps/web.yaml", &web.to_string()),
            ("apps/a.yaml", &map("a", "one")),
            ("later/b.yaml", &map("b", "one")),
        ],
    );
    site.sync("apps", "{wait: true, timeout: 1h}");
    site.sync("later", "dependsOn: [{name: apps}]");
    let status = eventually("the cause", || {
        Some(site.run("pawl status ks later").stdout()).filter(|it| {
            it.lines().any(|it| it.contains("Because:  ") && it.contains("cannot get its image"))
        })
    });
    let steps =
        Vec::from_iter(status.lines().filter_map(|it| it.strip_prefix("Because:")).map(str::trim));
    assert_eq!(
        Vec::from_iter(steps.iter().map(|it| it.split('/').next().unwrap())),
        ["Kustomization", "HelmRelease", "Deployment"],
        "{status}"
    );
    assert_contains(steps[2], &[": pod web-", "localhost/busybox:missing"]);

    let tree = site
        .run("pawl tree gitrepository repo")
        .stdout()
        .replace(&format!("{}/", site.namespace), "");
    assert_contains(
        &tree,
        &[
            "GitRepository/repo\n├── Kustomization/apps  ◎",
            "│   └── HelmRelease/web  ◎",
            "── Deployment/web\n",
            "└── Kustomization/later  ✗",
        ],
    );
    let all = site.run("pawl get all").stdout();
    assert_contains(
        &all,
        &[
            "HelmRelease/web ",
            "Kustomization/later ",
            "GitRepository/repo ",
            "HelmRepository/charts ",
            "HelmChart/",
        ],
    );
}

#[test]
fn status_leads_from_a_release_to_its_broken_source() {
    let world = World::new();
    world.repository.server.require("another");
    world.source("HelmRepository", "locked", &format!("url: '{}'", world.repository.url));
    world.release("app", "chart: {spec: {sourceRef: {name: locked}}}");
    eventually("the source", || {
        let status = world.run("pawl status hr app").stdout();
        status
            .lines()
            .find(|it| {
                it.starts_with("Because:") && it.contains("HelmRepository/") && it.contains("401")
            })
            .map(drop)
    });
}
