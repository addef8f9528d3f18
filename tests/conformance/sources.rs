//! HelmRepository and HelmChart.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use crate::support::{Certificates, Repository, Resource, World, assert_contains, sha256};

fn chart(world: &World, name: &str, spec: &str) {
    world.apply(&format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {{name: {name}}}, \
          spec: {{chart: objects, interval: 1h, sourceRef: {{kind: HelmRepository, name: charts}}, {spec}}}}}"
    ));
}

fn when(world: &World, kind: &str, name: &str, ready: &str) -> Resource {
    world.until_object(kind, name, |source| source.is("Ready", ready))
}

#[test]
fn sources_publish_and_serve_their_artifacts_as_flux_does() {
    let world = World::new();
    chart(&world, "mine", "");
    let index = sha256(&std::fs::read(world.repository.file("index.yaml")).unwrap());
    let index_file = format!("index-{}.yaml", &index[7..]);
    for (kind, name, upstream, file, revision) in [
        ("HelmRepository", "charts", "index.yaml", index_file.as_str(), index.as_str()),
        ("HelmChart", "mine", "objects-1.0.0.tgz", "objects-1.0.0.tgz", "1.0.0"),
    ] {
        let (source, bytes) = (
            when(&world, kind, name, "True"),
            std::fs::read(world.repository.file(upstream)).unwrap(),
        );
        let (artifact, path) = (
            &source.status()["artifact"],
            format!("{}/{}/{name}/{file}", kind.to_lowercase(), world.namespace),
        );
        assert_eq!(
            [&artifact["path"], &artifact["revision"], &artifact["digest"]],
            [&path, revision, &sha256(&bytes)]
        );
        assert_eq!(artifact["size"], bytes.len());
        assert_eq!(artifact["url"], format!("{}/{path}", world.controller.url("storage")));
        assert_eq!(world.download(artifact["url"].as_str().unwrap()), (200, bytes));
        assert!(
            source.is("ArtifactInStorage", "True") && source.status()["observedGeneration"] == 1
        );

        if kind == "HelmChart" {
            world.delete(kind, name);
            world.await_gone(kind, name);
            assert_eq!(world.download(artifact["url"].as_str().unwrap()).0, 404);
        }
    }
    for outside in ["../log", "%2e%2e/log", "helmchart/../../log", "helmrepository"] {
        assert_eq!(
            world.download(&format!("{}/{outside}", world.controller.url("storage"))).0,
            404,
            "{outside}"
        );
    }
}

#[test]
fn a_range_picks_the_version_that_helm_picks() {
    let world = World::new();
    for version in ["1.9.0", "1.10.0", "2.0.0-rc.1", "0.3.0"] {
        world.repository.publish("objects", version);
    }
    world.refresh_index();
    for (index, range) in
        ["*", "~1.9", "<1.0.0", ">=1.0.0-0", "1.0.0", ">1.0.0,<1.10.0||0.x"].into_iter().enumerate()
    {
        let shown = world
            .run(&format!(
                "helm show chart objects --repo {} --version {range}",
                world.repository.url
            ))
            .stdout();
        chart(&world, &format!("c{index}"), &format!("version: '{range}'"));
        let ours = when(&world, "HelmChart", &format!("c{index}"), "True");
        assert_eq!(
            ours.status()["artifact"]["revision"],
            crate::support::yaml(&shown)["version"],
            "{range}"
        );
    }
}

#[test]
fn a_failed_fetch_is_tried_again_and_keeps_the_last_artifact() {
    let world = World::new();
    let before = when(&world, "HelmRepository", "charts", "True");
    world.repository.behaviour().failures = 2;
    assert!(
        world.request("HelmRepository", "charts", &[]).is("Ready", "True"),
        "a hiccup is not a failure"
    );

    world.repository.behaviour().failures = usize::MAX;
    let failed = world.request("HelmRepository", "charts", &[]);
    assert_contains(failed.message("Ready"), &["index.yaml", "503"]);
    assert!(failed.is("FetchFailed", "True"));
    assert_eq!(failed.status()["artifact"], before.status()["artifact"]);

    world.repository.behaviour().failures = 0;
    assert_eq!(when(&world, "HelmRepository", "charts", "True").verdict("FetchFailed"), "");
}

#[test]
fn an_unchanged_chart_is_not_downloaded_again_but_a_lost_one_is() {
    let world = World::new();
    chart(&world, "mine", "");
    when(&world, "HelmChart", "mine", "True");
    let downloads = || {
        world
            .repository
            .behaviour()
            .requests
            .iter()
            .filter(|(path, _)| path.ends_with(".tgz"))
            .count()
    };
    world.publish("web", "1.0.0");
    world.request("HelmChart", "mine", &[]);
    assert_eq!(downloads(), 1);

    std::fs::remove_dir_all(world.controller.storage()).unwrap();
    let chart = world.request("HelmChart", "mine", &[]);
    assert_eq!(world.download(chart.status()["artifact"]["url"].as_str().unwrap()).0, 200);
    assert_eq!(downloads(), 2);
}

#[test]
fn credentials_go_to_another_server_only_with_pass_credentials() {
    let (world, mirror) = (World::new(), Repository::serve());
    let header = format!("Basic {}", BASE64.encode("reader:open-sesame"));
    std::fs::copy(world.repository.file("objects-1.0.0.tgz"), mirror.file("objects-1.0.0.tgz"))
        .unwrap();
    Repository::replace_in(
        &world.repository.file("index.yaml"),
        "- objects-1.0.0.tgz",
        &format!("- {}/objects-1.0.0.tgz", mirror.url),
    );
    world.repository.behaviour().authorization = Some(header.clone());
    assert_contains(world.request("HelmRepository", "charts", &[]).message("Ready"), &["401"]);

    world.patch("HelmRepository", "charts", "spec: {secretRef: {name: login}}");
    assert_eq!(
        when(&world, "HelmRepository", "charts", "False").verdict("Ready"),
        "False/AuthenticationFailed"
    );
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: reader, password: open-sesame}}");
    when(&world, "HelmRepository", "charts", "True");
    chart(&world, "first", "");
    when(&world, "HelmChart", "first", "True");

    world.patch("HelmRepository", "charts", "spec: {passCredentials: true}");
    when(&world, "HelmRepository", "charts", "True");
    chart(&world, "second", "");
    when(&world, "HelmChart", "second", "True");
    let sent: Vec<_> = mirror
        .behaviour()
        .requests
        .iter()
        .map(|(_, authorization)| authorization.clone())
        .collect();
    assert_eq!(sent, [None, Some(header)]);
    assert!(!world.controller.log().contains("open-sesame"));
}

#[test]
fn https_needs_a_trusted_certificate_and_can_present_one() {
    let (world, certificates) = (World::new(), Certificates::new());
    std::fs::copy(world.repository.file("index.yaml"), certificates.file("index.yaml")).unwrap();
    let server = crate::support::Process::listening(
        certificates.openssl(
            "s_server -WWW -accept 127.0.0.1:0 -cert tls.crt -key tls.key -CAfile ca.crt -Verify 1",
        ),
        "ACCEPT ",
    );
    world.patch(
        "HelmRepository",
        "charts",
        &format!("spec: {{url: 'https://{}'}}", server.address),
    );
    assert_contains(
        when(&world, "HelmRepository", "charts", "False").message("Ready"),
        &["UnknownIssuer"],
    );

    world.secret(
        "certs",
        &["ca.crt", "tls.crt", "tls.key"].map(|name| (name, certificates.read(name))),
    );
    world.patch("HelmRepository", "charts", "spec: {certSecretRef: {name: certs}}");
    when(&world, "HelmRepository", "charts", "True");
}

#[test]
fn what_is_not_supported_is_refused_by_name_and_gets_no_artifact() {
    let world = World::new();
    let url = &world.repository.url;
    let (index, registry) =
        (format!("url: '{url}/app'"), format!("url: '{}/app'", url.replace("http", "oci")));
    let chart = "chart: objects, sourceRef: {kind: HelmRepository, name: charts}".to_owned();
    for (index, (kind, base, extra, field)) in [
        ("HelmChart", &chart, "verify: {provider: notation}", "notation"),
        ("OCIRepository", &registry, "verify: {provider: notation}", "notation"),
        ("HelmRepository", &index, "accessFrom: {namespaceSelectors: []}", "spec.accessFrom"),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("s{index}");
        world.source(kind, &name, &format!("{base}, {extra}"));
        let refused = when(&world, kind, &name, "False");
        assert_contains(refused.message("Stalled"), &["does not support", field]);
        assert!(refused.status()["artifact"].is_null());
    }
    assert!(world.repository.server.requests().iter().all(|it| it.path == "/index.yaml"));

    world.source("HelmChart", "later", &chart);
    world.fetched("HelmChart", "later");
    world.patch("HelmChart", "later", "spec: {verify: {provider: cosign}}");
    assert!(when(&world, "HelmChart", "later", "False").status()["artifact"].is_null());
}
