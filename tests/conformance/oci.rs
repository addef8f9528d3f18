//! OCIRepository, and HelmRepository of type oci.

use serde_json::{Value, json};

use crate::support::http::{Request, Response, Server, basic};
use crate::support::{Certificates, Registry, Resource, World, assert_contains};

const KIND: &str = "OCIRepository";
const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

fn follow(world: &World, url: &str, spec: &str) {
    world.source(KIND, "app", &format!("url: '{url}', insecure: true, {spec}"));
}

fn fetch(world: &World, url: &str, spec: &str) -> Resource {
    follow(world, url, spec);
    world.fetched(KIND, "app")
}

fn pull_secret(world: &World, name: &str, host: &str, entry: Value) {
    world.secret(name, &[(".dockerconfigjson", json!({ "auths": { host: entry } }).to_string())]);
}

/// Answers with two tags at a time, as larger registries do with more.
fn paged(request: &Request, usual: &dyn Fn(&Request) -> Response) -> Response {
    if !request.path.ends_with("/tags/list") {
        return usual(request);
    }
    let whole = usual(&Request { query: String::new(), ..request.clone() });
    let mut tags: Vec<String> = serde_json::from_value(
        serde_json::from_slice::<Value>(&whole.body).unwrap()["tags"].take(),
    )
    .unwrap();
    tags.sort();
    tags.retain(|tag| request.query.strip_prefix("last=").is_none_or(|last| **tag > *last));
    let page = Response::ok(json!({ "tags": tags[..tags.len().min(2)] }).to_string());
    if tags.len() <= 2 {
        page
    } else {
        page.with("link", &format!(r#"<{}?last={}>; rel="next""#, request.path, tags[1]))
    }
}

#[test]
fn a_tag_a_range_or_a_digest_chooses_the_artifact_and_an_unchanged_one_is_not_pulled() {
    let Some(registry) = Registry::start() else { return };
    let (world, url) = (World::new(), registry.url("app"));
    let tags = ["latest", "1.9.0", "v1.10.0", "2.0.0-rc.1", "3"];
    let digests = tags.map(|tag| registry.push_files(tag, &[("tag", tag), ("docs/a.md", "")]));
    registry.server.intercept(paged);
    for (reference, n) in [
        ("", 0),
        ("tag: 1.9.0", 1),
        ("semver: '>=1', tag: latest", 2),
        ("semver: '>=1.0.0-0'", 3),
        ("semver: '>=1.0.0-0', semverFilter: '^\\d.*\\.0$'", 1),
    ] {
        let source = fetch(&world, &url, &format!("ref: {{{reference}}}"));
        assert_eq!(source.revision(), format!("{}@{}", tags[n], digests[n]), "{reference}");
        assert_eq!(world.files(&source)["tag"], tags[n]);
    }
    let pinned = fetch(
        &world,
        &url,
        &format!("ref: {{digest: '{}', semver: '*'}}, ignore: '*.md'", digests[4]),
    );
    assert_eq!((pinned.revision(), &*world.paths(&pinned)), (&*digests[4], "tag"));
    assert_eq!(
        pinned.status()["artifact"]["metadata"]["org.opencontainers.image.revision"],
        "then"
    );

    fetch(&world, &url, "");
    registry.server.requests();
    world.request(KIND, "app", &[]);
    assert_eq!(
        registry.server.requests().iter().map(|it| &it.method).collect::<Vec<_>>(),
        ["HEAD"]
    );
    registry
        .server
        .intercept(|it, usual| if it.method == "HEAD" { Response::bare(400) } else { usual(it) });
    assert!(world.request(KIND, "app", &[]).is("Ready", "True"));
    assert!(registry.server.requests().iter().all(|it| it.path.ends_with("/manifests/latest")));
    let moved = registry.push_files("latest", &[("tag", "moved")]);
    assert_contains(&world.run("flux reconcile source oci app").stderr(), &[&moved]);

    for (url, spec, words) in [
        (&url, "ref: {tag: gone}", "manifests/gone: the server answered 404"),
        (&url, "ref: {tag: '../../x?y'}", "is not a tag"),
        (&url, "ref: {semver: 9.x}", "no tag in the range 9.x"),
        (&url, "layerSelector: {mediaType: a/b}", "no layer of the type a/b; it has"),
        (&url, "insecure: false", "cannot download https://"),
        (&format!("{url}:latest"), "", "those belong in spec.ref"),
    ] {
        follow(&world, url, spec);
        world.failed(KIND, "app", words);
    }
}

#[test]
fn an_index_of_manifests_and_a_layer_on_another_server_are_followed() {
    let Some(registry) = Registry::start() else { return };
    let (world, address) = (World::new(), registry.server.address());
    let kind = "application/vnd.oci.image";
    let manifests = ["arm64", "amd64"].map(|name| {
        json!({
            "mediaType": format!("{kind}.manifest.v1+json"),
            "digest": registry.push_files(name, &[(name, "")]),
            "platform": { "os": "linux", "architecture": name },
        })
    });
    let index = json!({ "schemaVersion": 2, "manifests": manifests }).to_string();
    let mut put = Request::new("PUT", "/v2/app/manifests/latest", index.as_bytes());
    put.headers.push(("content-type".to_owned(), format!("{kind}.index.v1+json")));
    assert_eq!(put.send(address).unwrap().status, 201);

    let (guarded, store) = (Server::before(address), Server::before(address));
    let (login, elsewhere) = (basic("reader:open-sesame"), store.url.clone());
    guarded.intercept(move |request, usual| match request.header("authorization") {
        found if found != Some(&login) => Response::bare(401).with("www-authenticate", "Basic"),
        _ if request.path.contains("/blobs/") => {
            Response::bare(307).with("location", &format!("{elsewhere}{}", request.path))
        }
        _ => usual(request),
    });
    world.secret("login", &[("username", "reader"), ("password", "open-sesame")]);
    let source =
        fetch(&world, &format!("oci://{}/app", guarded.address()), "secretRef: {name: login}");
    assert_eq!(source.revision(), format!("latest@{}", crate::support::sha256(index.as_bytes())));
    assert_eq!(world.paths(&source), "amd64");
    assert_eq!(
        store.requests().iter().map(|it| it.header("authorization")).collect::<Vec<_>>(),
        [None]
    );
}

#[test]
fn what_does_not_match_its_digest_is_refused() {
    let Some(registry) = Registry::start() else { return };
    let (world, url) = (World::new(), registry.url("app"));
    let digest = registry.push_files("latest", &[("a", "")]);
    for (part, words) in
        [("/blobs/", "a layer with the digest"), ("/manifests/", "a manifest with the digest")]
    {
        registry.server.intercept(move |request, usual| match usual(request) {
            answer if request.path.contains(part) => {
                Response::ok([&answer.body[..], b" "].concat())
            }
            answer => answer,
        });
        follow(&world, &url, &format!("ref: {{digest: '{digest}'}}"));
        assert!(world.failed(KIND, "app", words).status()["artifact"].is_null());
    }
}

#[test]
fn a_release_follows_a_pushed_chart_and_its_digest() {
    let Some(registry) = Registry::start() else { return };
    let (world, url) = (World::new(), registry.url("charts/objects"));
    let digest = registry.push_chart(&world.repository, "1.0.0");
    let copied = fetch(
        &world,
        &url,
        &format!(
            "ref: {{semver: 1.x}}, layerSelector: {{mediaType: {CHART_LAYER}, operation: copy}}"
        ),
    );
    assert_eq!(
        world.artifact(&copied),
        std::fs::read(world.repository.file("objects-1.0.0.tgz")).unwrap()
    );
    world.release("app", "{chart: null, chartRef: {kind: OCIRepository, name: app}}");
    assert_eq!(world.ready("app").status()["history"][0]["ociDigest"], digest);

    // Extracted, the same chart is no reason to upgrade; pushed again under its tag, it is.
    fetch(&world, &url, "ref: {tag: 1.0.0}");
    world
        .repository
        .publish_edited("objects", "1.0.0", |chart| std::fs::write(chart.join("new"), "").unwrap());
    let digest = registry.push_chart(&world.repository, "1.0.0");
    let version = format!("1.0.0+{}", &digest[7..19]);
    assert_contains(&world.run("flux reconcile hr app --with-source").stderr(), &[&version]);
    assert_eq!(world.history("app"), "1 superseded, 2 deployed");

    world.controller.kill();
    assert_contains(&world.run("pawl diff hr app").stderr(), &["No object would change"]);
}

#[test]
fn a_repository_of_type_oci_serves_charts_and_dependencies() {
    let Some(registry) = Registry::start() else { return };
    let (world, certificates) = (World::new(), Certificates::new());
    world.repository.publish("objects", "1.1.0+build.7");
    for version in ["1.0.0", "1.1.0+build.7"] {
        registry.push_chart(&world.repository, version);
    }
    let (guarded, _issuer) = registry.with_tokens(&certificates, "reader:open-sesame");
    let url = format!("oci://{}/charts", guarded.address);
    world.secret("login", &[("username", "reader"), ("password", "open-sesame")]);
    world.fetched("HelmRepository", "charts");
    world.source(
        "HelmRepository",
        "charts",
        &format!("type: oci, url: '{url}', insecure: true, secretRef: {{name: login}}"),
    );
    world.until_object("HelmRepository", "charts", |it| it.status() == &json!({}));

    world.release("app", "{}");
    assert_eq!(world.ready("app").status()["history"][0]["chartVersion"], "1.1.0+build.7");
    world.change("app", "chart: {spec: {version: 1.0.0}}");
    assert_contains(&world.run("pawl reconcile hr app --with-source").stderr(), &["objects@1.0.0"]);
    world.change("app", "chart: {spec: {version: 2.x}}");
    assert_contains(&world.unready("app", "SourceNotReady"), &[r#"no version that matches "2.x""#]);

    let git = crate::support::Git::serve();
    git.commit(&[("Chart.yaml", &format!("{{apiVersion: v2, name: outer, version: 1.0.0, dependencies: [{{name: objects, version: ~1.0, repository: '{url}'}}]}}"))]);
    world.source("GitRepository", "outer", &format!("url: '{}'", git.url));
    world.source("HelmChart", "outer", "chart: ., sourceRef: {kind: GitRepository, name: outer}");
    assert_eq!(
        world.paths(&world.fetched("HelmChart", "outer")),
        "outer/Chart.yaml outer/charts/objects-1.0.0.tgz"
    );
}

#[test]
fn a_password_or_a_refresh_token_buys_a_token() {
    let Some(registry) = Registry::start() else { return };
    let (world, certificates) = (World::new(), Certificates::new());
    registry.push_files("latest", &[("a", "")]);
    let (guarded, issuer) = registry.with_tokens(&certificates, "reader:open-sesame");
    let (host, url) = (&guarded.address, format!("oci://{}/app", guarded.address));
    pull_secret(
        &world,
        "elsewhere",
        "127.0.0.1:1",
        json!({ "username": "reader", "password": "open-sesame" }),
    );
    pull_secret(&world, "wrong", host, json!({ "username": "reader", "password": "sesame-typo" }));
    pull_secret(&world, "right", host, json!({ "auth": basic("reader:open-sesame")[6..] }));
    pull_secret(&world, "refresh", host, json!({ "identitytoken": "reader-open-sesame" }));
    world.secret("broken", &[(".dockerconfigjson", r#"{"auths": "sesame"}"#)]);
    for (secret, words) in [
        ("elsewhere", "no Secret has a login for"),
        ("broken", "not hold a valid Docker configuration"),
        ("wrong", "cannot get a token"),
    ] {
        assert!(issuer.requests().iter().all(|it| it.header("authorization").is_none()));
        follow(&world, &url, &format!("secretRef: {{name: {secret}}}"));
        world.failed(KIND, "app", words);
    }
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: elsewhere}, {name: right}]}");
    for spec in
        ["secretRef: {name: right}", "secretRef: {name: refresh}", "serviceAccountName: puller"]
    {
        assert_eq!(world.paths(&fetch(&world, &url, spec)), "a");
    }
    world.assert_untold(KIND, "sesame");
}

#[test]
fn the_token_is_for_the_name_that_the_registry_asks_for() {
    let Some(registry) = Registry::start() else { return };
    let (world, certificates) = (World::new(), Certificates::new());
    registry.push_files("latest", &[("a", "")]);
    let (guarded, _issuer) = registry.with_tokens(&certificates, "reader:open-sesame");
    let proxy = crate::support::http::Server::before(&guarded.address);
    proxy.intercept(|request, usual| {
        let mut renamed = request.clone();
        renamed.path = request.path.replace("/alias/", "/app/");
        usual(&renamed)
    });
    pull_secret(
        &world,
        "login",
        proxy.address(),
        json!({ "auth": basic("reader:open-sesame")[6..] }),
    );
    let url = format!("oci://{}/alias", proxy.address());
    assert_eq!(world.paths(&fetch(&world, &url, "secretRef: {name: login}")), "a");
}

#[test]
fn a_registry_can_need_certificates_and_a_password_or_a_proxy() {
    let Some(registry) = Registry::start() else { return };
    let (world, certificates) = (World::new(), Certificates::new());
    registry.push_files("latest", &[("a", "")]);
    let guarded = registry.with_password(&certificates, "reader:open-sesame");
    world.secret(
        "certs",
        &["ca.crt", "tls.crt", "tls.key"].map(|name| (name, certificates.read(name))),
    );
    pull_secret(
        &world,
        "login",
        &guarded.address,
        json!({ "username": "reader", "password": "open-sesame" }),
    );
    let url = format!("oci://{}/app", guarded.address);
    follow(&world, &url, "insecure: false");
    world.failed(KIND, "app", "UnknownIssuer");
    for insecure in [false, true] {
        fetch(
            &world,
            &url,
            &format!(
                "insecure: {insecure}, secretRef: {{name: login}}, certSecretRef: {{name: certs}}"
            ),
        );
    }

    let target = registry.server.address().to_owned();
    let proxy = Server::start(None, move |request| match request.header("proxy-authorization") {
        Some(login) if login == basic("me:100%20@sesame") && request.method != "CONNECT" => {
            request.send(&target).unwrap()
        }
        _ => Response::bare(407),
    });
    world.secret(
        "proxy",
        &[("address", &*proxy.url), ("username", "me"), ("password", "100%20@sesame")],
    );
    fetch(&world, &registry.url("app"), "proxySecretRef: {name: proxy}");
    assert!(proxy.requests().iter().any(|it| it.path.contains("/blobs/")));
    world.assert_untold(KIND, "sesame");
}
