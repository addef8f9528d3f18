//! Bucket.

use crate::support::http::{Request, Response};
use crate::support::{S3, World, assert_contains};

const KIND: &str = "Bucket";

fn follow(world: &World, store: &S3, spec: &str) {
    let endpoint = store.server.address();
    world.source(KIND, "app", &format!("endpoint: '{endpoint}', insecure: true, bucketName: config, secretRef: {{name: keys}}, {spec}"));
}

#[test]
fn objects_become_files_and_a_chart_and_only_changes_are_downloaded() {
    let Some(store) = S3::start() else { return };
    let world = World::new();
    let note = |note| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: app}}, data: {{note: {note}}}}}"
        )
    };
    for (key, text) in [
        (".sourceignore", "*.md"),
        ("a b+c&ü=%2F?.png", "odd"),
        ("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("chart/README.md", ""),
        ("chart/templates/note.yaml", &note("first")),
    ] {
        store.set(key, Some(text));
    }
    world.secret("keys", &S3::KEYS);
    follow(&world, &store, "");
    let first = world.fetched(KIND, "app");
    assert_eq!(world.paths(&first), "a b+c&ü=%2F?.png chart/Chart.yaml chart/templates/note.yaml");
    assert_eq!(world.files(&first)["a b+c&ü=%2F?.png"], "odd");
    store.server.requests();
    assert_eq!(world.request(KIND, "app", &[]).status()["artifact"], first.status()["artifact"]);
    assert_eq!(
        store.server.requests().iter().map(|it| &it.path).collect::<Vec<_>>(),
        ["/config/", "/config/.sourceignore"]
    );

    world.release("app", "chart: {spec: {chart: chart, reconcileStrategy: Revision, sourceRef: {kind: Bucket, name: app}}}");
    assert_eq!(
        world.ready("app").status()["history"][0]["chartVersion"],
        format!("1.0.0+{}", &first.revision()[7..19])
    );
    store.set("chart/templates/note.yaml", Some(&note("second")));
    store.set("a b+c&ü=%2F?.png", None);
    world.run("flux reconcile source bucket app").stdout();
    world.ready_at("app", 2);
    assert_eq!(world.note("app"), "second");
    assert_eq!(
        world.paths(&world.fetched(KIND, "app")),
        "chart/Chart.yaml chart/templates/note.yaml"
    );

    follow(&world, &store, "provider: aws, region: eu-west-1, prefix: chart/, ignore: Chart.yaml");
    assert_eq!(world.paths(&world.fetched(KIND, "app")), "chart/templates/note.yaml");
}

#[test]
fn a_long_listing_is_read_to_its_end_in_the_region_that_the_store_names() {
    let Some(store) = S3::start() else { return };
    let world = World::new();
    // One more than fits on a page. Empty objects are cheap to store.
    for n in 0..=1000 {
        store.set(&format!("a+b/{n:04}"), Some(""));
    }
    store.server.intercept(|request: &Request, usual| match request.header("authorization") {
        Some(signature) if signature.contains("/eu-north-1/") => usual(request),
        _ => Response::bare(301).with("x-amz-bucket-region", "eu-north-1"),
    });
    world.secret("keys", &S3::KEYS);
    follow(&world, &store, r#"ignore: "*\n!0000\n!1000""#);
    assert_eq!(world.paths(&world.fetched(KIND, "app")), "a+b/0000 a+b/1000");
    assert!(store.server.requests().iter().any(|it| it.query.contains("continuation-token")));

    store.server.recover();
    world.secret("wrong", &[S3::KEYS[0], ("secretkey", "sesame-typo")]);
    world.secret("half", &S3::KEYS[..1]);
    for (spec, words) in [
        ("secretRef: {name: wrong}", "(SignatureDoesNotMatch)"),
        ("secretRef: {name: half}", "has no key secretkey"),
        ("bucketName: other", "(NoSuchBucket)"),
        ("bucketName: 'config/../other'", "spec.bucketName is not a valid name"),
        (&format!("endpoint: '{}'", store.server.url), "with no scheme or path"),
    ] {
        follow(&world, &store, spec);
        world.failed(KIND, "app", words);
    }
    follow(&world, &store, "prefix: a");
    world.patch(KIND, "app", "spec: {secretRef: null}");
    assert_contains(world.failed(KIND, "app", "AccessDenied").message("Ready"), &["403"]);
    world.assert_untold(KIND, "sesame");
    world.assert_untold(KIND, S3::KEYS[0].1);
}
