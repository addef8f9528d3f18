//! Scanning, and choosing a tag.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{LONG_AGO, POLICY, REPOSITORY, SEMVER, Shop};
use crate::support::http::Response;
use crate::support::{World, assert_contains, eventually};
use crate::trust::cosign::{Cosign, Format};

impl Shop {
    /// Since the last call.
    fn listings(&self) -> usize {
        self.registry.server.requests().iter().filter(|it| it.path.ends_with("/tags/list")).count()
    }
}

#[test]
fn one_scan_serves_every_policy_and_fluxs_commands_work() {
    let Some(shop) = Shop::new() else { return };
    let digests = ["1.10.0", "1.9.0", "2.0.0", "main-f-9", "main-a-10", "x.sig"]
        .map(|it| shop.push_image(it, LONG_AGO));
    shop.run("flux reconcile image repository app").stdout();
    let found = shop.fetched(REPOSITORY, "app");
    assert_eq!(found.status()["lastScanResult"]["tagCount"], 6);
    assert_eq!(found.status()["canonicalImageName"], shop.image);
    shop.listings();
    shop.run("flux create image policy minor --image-ref=app --select-semver=1.x --reflect-digest=IfNotPresent").stdout();
    shop.run(r"flux create image policy built --image-ref=app --select-numeric=asc --filter-regex=^main-\w-(?P<n>\d+) --filter-extract=$n").stdout();
    shop.run("flux create image policy first --image-ref=app --select-alpha=desc").stdout();
    assert_eq!(shop.chosen("minor", "1.10.0").status()["latestRef"]["digest"], digests[0]);
    assert!(shop.chosen("built", "main-a-10").status()["latestRef"]["digest"].is_null());
    shop.chosen("first", "1.0.0");
    assert_eq!(shop.listings(), 0);

    shop.scan_with(r"exclusionList: ['^1\.10']");
    assert_contains(
        shop.chosen("minor", "1.9.0").message("Ready"),
        &["resolved to 1.9.0 with digest", "(previously", ":1.10.0@"],
    );
    assert_eq!(shop.listings(), 1);

    let git = shop.git_with_tag("2.0.0");
    shop.run("flux create image update app --git-repo-ref=repo --checkout-branch=master --author-name=Bot --author-email=bot@pawl.test --interval=1h").stdout();
    shop.run("flux reconcile image update app").stdout();
    shop.run("flux reconcile image policy app").stdout();
    assert_eq!(git.file_on("master"), shop.marked("2.0.0"));
    assert_contains(
        &shop.run("flux get images all").stdout(),
        &["imagerepository/app", "main-a-10", "repository up-to-date"],
    );
    assert_contains(&shop.run("pawl get imagepolicy").stdout(), &["minor", "1.9.0"]);
}

#[test]
fn a_failed_or_partial_scan_moves_no_tag_backwards_but_a_deleted_tag_is_given_up() {
    let Some(shop) = Shop::new() else { return };
    shop.push_image("2.0.0", LONG_AGO);
    shop.policy("app", "", SEMVER);
    shop.scan();
    shop.chosen("app", "2.0.0");
    let first_page = || Response::ok(r#"{"tags": ["1.0.0"]}"#);
    shop.registry.server.intercept(move |request, usual| match &*request.query {
        "n=1000" => first_page().with("link", "<?last=1.0.0>; rel=\"next\""),
        "last=1.0.0" => Response::bare(403),
        _ => usual(request),
    });
    assert_eq!(shop.choice().status()["latestRef"]["tag"], "2.0.0");
    shop.failed(REPOSITORY, "app", "403");

    shop.registry.server.intercept(|request, usual| match request.path.ends_with("/2.0.0") {
        true => Response::bare(404),
        false => usual(request),
    });
    shop.scan();
    shop.policy("app", "", &format!("{SEMVER}, digestReflectionPolicy: Always, interval: 1h"));
    assert_eq!(shop.failed(POLICY, "app", "has no manifest").status()["latestRef"]["tag"], "2.0.0");
    shop.policy("app", "", SEMVER);

    for (is_deleted, expected) in [(false, "2.0.0"), (true, "1.0.0")] {
        shop.registry.server.intercept(move |request, usual| match &*request.path {
            "/v2/app/tags/list" => first_page(),
            "/v2/app/manifests/2.0.0" if is_deleted => Response::bare(404),
            _ => usual(request),
        });
        assert_eq!(shop.choice().status()["latestRef"]["tag"], expected);
    }
}

#[test]
fn a_restart_keeps_the_choice_and_a_registry_that_asks_for_a_pause_gets_it() {
    let Some(shop) = Shop::new() else { return };
    shop.policy("app", "", SEMVER);
    let before = shop.chosen("app", "1.0.0");
    shop.controller.restart();
    // A new policy cannot wait for the repository's turn.
    shop.policy("new", "", SEMVER);
    shop.chosen("new", "1.0.0");
    assert_eq!(shop.get(POLICY, "app")["status"], *before.status());

    shop.registry.server.intercept(|_, _| Response::bare(429).with("retry-after", "3000"));
    assert_contains(shop.scan().message("Ready"), &["429"]);
    shop.registry.server.requests();
    shop.put(
        REPOSITORY,
        "other",
        "",
        &format!("image: '{}2', interval: 1s, insecure: true", shop.image),
    );
    shop.failed(REPOSITORY, "other", "429");
    shop.scan();
    assert!(shop.registry.server.requests().is_empty());
}

#[test]
fn a_tag_waits_until_it_is_old_enough() {
    let Some(shop) = Shop::new() else { return };
    let ago = |hours| (Timestamp::now() - SignedDuration::from_hours(hours)).to_string();
    shop.push_image("1.1.0", &ago(80));
    shop.push_image("1.2.0", &ago(70));
    shop.push_image("1.3.0", "1970-01-01T00:00:00Z");
    shop.scan();
    shop.policy("app", "pawl.dev/min-age: 72h", SEMVER);
    assert_contains(
        shop.chosen("app", "1.1.0").message("Ready"),
        &["the tag 1.3.0 is too young until"],
    );
    shop.policy("app", "pawl.dev/min-age: 3 days", SEMVER);
    shop.failed(POLICY, "app", "is not a duration such as 72h");
    // Its age counts from when it was first seen, and no scan is needed when the time has come.
    shop.listings();
    shop.policy("app", "pawl.dev/min-age: 3s", SEMVER);
    shop.chosen("app", "1.3.0");
    assert_eq!(shop.listings(), 0);
    shop.policy("app", "pawl.dev/min-age: 72h", SEMVER);
    shop.controller.restart();
    assert_eq!(shop.choice().status()["latestRef"]["tag"], "1.3.0");
}

#[test]
fn only_a_signed_image_is_chosen_and_a_tag_that_moves_to_an_unsigned_one_keeps_its_digest() {
    let Some(shop) = Shop::new() else { return };
    let cosign = Cosign::new(&shop);
    let moving = "policy: {alphabetical: {}}, digestReflectionPolicy: Always, interval: 1h";
    shop.policy("app", "", moving);
    shop.chosen("app", "1.0.0");
    shop.policy("app", "pawl.dev/verify-secret: keys", moving);
    assert!(shop.failed(POLICY, "app", "the signature is missing").status()["latestRef"].is_null());
    for (format, tag) in Format::ALL.into_iter().zip(["2.0.0", "3.0.0"]) {
        let digest = shop.push_image(tag, LONG_AGO);
        cosign.sign(format, "good", &shop.registry, &format!("app@{digest}"));
        let expected = json!({ "name": shop.image, "tag": tag, "digest": digest });
        assert_eq!(shop.choice().status()["latestRef"], expected);
        let moved = shop.push_image(tag, "2021-01-01T00:00:00Z");
        cosign.sign(format, "other", &shop.registry, &format!("app@{moved}"));
        let policy = shop.choice();
        assert_eq!(policy.status()["latestRef"], expected);
        assert_contains(policy.message("Ready"), &["is passed over", "another key"]);
    }
}

#[test]
fn another_namespace_needs_access_and_a_bad_name_is_explained() {
    let Some(shop) = Shop::in_world(World::with_flags(&["--no-cross-namespace-refs"])) else {
        return;
    };
    shop.put(
        POLICY,
        "app",
        "",
        &format!("imageRepositoryRef: {{name: app, namespace: default}}, {SEMVER}"),
    );
    shop.failed(POLICY, "app", "cross-namespace references are off");
    shop.automate("", "sourceRef: {namespace: default}");
    shop.failed(super::AUTOMATION, "app", "cross-namespace references are off");
    for image in ["https://a.test/app", "a.test/app:1", "me:sesame@a.test/app"] {
        shop.put(REPOSITORY, "bad", "", &format!("image: '{image}', interval: 1h"));
        shop.failed(REPOSITORY, "bad", "without a scheme");
    }
    shop.assert_untold(REPOSITORY, "sesame");
}

#[test]
fn nothing_is_scanned_while_fluxs_controller_runs() {
    let world = World::new();
    world.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: image-reflector-controller, labels: {app.kubernetes.io/part-of: flux}}, \
          spec: {paused: true, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: localhost/none}]}}}}",
    );
    eventually("the notice", || world.controller.log().contains("are left to Flux").then_some(()));
    let Some(shop) = Shop::in_world(world) else { return };
    shop.policy("app", "", SEMVER);
    shop.until_object(POLICY, "app", |it| it.0["metadata"]["finalizers"].is_array());
    assert_eq!(shop.listings(), 0);
    shop.patch("Deployment", "image-reflector-controller", "spec: {replicas: 0}");
    shop.chosen("app", "1.0.0");
}

#[test]
fn a_linked_list_ends_with_its_last_page_even_if_that_is_full() {
    let Some(shop) = Shop::new() else { return };
    let page =
        |major| json!({ "tags": Vec::from_iter((0..1000).map(|it| format!("{major}.{it}.0"))) });
    shop.registry.server.intercept(move |request, _| match &*request.query {
        "n=1000" => Response::ok(page(1).to_string()).with("link", "<?token=a>; rel=\"next\""),
        "token=a" => Response::ok(page(2).to_string()),
        _ => Response::bare(400),
    });
    shop.policy("app", "", SEMVER);
    assert_eq!(shop.choice().status()["latestRef"]["tag"], "2.999.0");
}
