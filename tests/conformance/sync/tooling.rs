//! The `flux` and `pawl` commands, and the push hook.

use std::io::{Read, Write};

use aws_lc_rs::hmac;

use super::{Site, map};
use crate::support::{World, assert_contains};

#[test]
fn flux_and_pawl_get_reconcile_and_trace() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one"))]);
    site.push(&[("app/release.yaml", &site.manifest("web", "{}").to_string())]);
    site.sync("app", "wait: true");
    site.synced("app");
    for tool in ["flux", "pawl"] {
        site.git.commit(&[("app/a.yaml", &map("a", tool))]);
        assert_contains(
            &site.run(&format!("{tool} reconcile ks app --with-source")).stderr(),
            &[&site.revision()],
        );
        assert_eq!(site.note("a"), tool);
        assert_contains(
            &site.run(&format!("{tool} get ks")).stdout(),
            &["app", "master@sha1:", "True"],
        );
    }
    assert_contains(
        &site.run("flux get all").stdout(),
        &["gitrepository/repo", "helmrelease/web", "kustomization/app"],
    );
    let namespace = &site.namespace;
    let tree = site.run("flux tree ks app").stdout();
    assert_contains(
        &tree,
        &[&format!("HelmRelease/{namespace}/web"), &format!("ConfigMap/{namespace}/web")],
    );
    assert_contains(
        &site.run("flux trace configmap a").stdout(),
        &["Kustomization:", &site.git.url, &site.revision()],
    );

    site.git.commit(&[("app/a.yaml", "{")]);
    assert_contains(&site.run("pawl reconcile ks app --with-source").failure(), &["app/a.yaml"]);
}

#[test]
fn a_signed_push_triggers_its_source() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "sesame\n").unwrap();
    let world = World::with_flags(&[
        "--webhook-addr=127.0.0.1:0",
        "--webhook-secret-file",
        secret.path().to_str().unwrap(),
    ]);
    let site = Site::in_world(world, &[("app/a.yaml", &map("a", "one"))]);
    site.sync("app", "{}");
    site.synced("app");
    let address = site.controller.url("webhook").replace("http://", "");
    let post = |header: &str, body: &str| {
        let (mut stream, mut answer) =
            (std::net::TcpStream::connect(&address).unwrap(), String::new());
        write!(
            stream,
            "POST /hook HTTP/1.0\r\n{header}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer[9..12].to_owned()
    };
    let sign = |body: &str| {
        hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"sesame"), body.as_bytes()))
    };
    let github = format!(r#"{{"repository": {{"clone_url": "{}.git"}}}}"#, site.git.url);
    let gitlab = format!(r#"{{"project": {{"git_http_url": "{}"}}}}"#, site.git.url);
    for (header, body) in [
        (format!("X-Hub-Signature-256: sha256={}", sign(&github)), &github),
        (format!("X-Gitea-Signature: {}", sign(&github)), &github),
        ("X-Gitlab-Token: sesame".to_owned(), &gitlab),
    ] {
        site.git.commit(&[]);
        assert_eq!(post(&header, body), "200", "{header}");
        site.synced("app");
    }
    for header in
        ["X-None: 1", "X-Gitlab-Token: sesam", &format!("X-Gitea-Signature: {}", sign("other"))]
    {
        assert_eq!(post(header, &github), "401", "{header}");
    }
    assert_eq!(post("X-Gitlab-Token: sesame", &gitlab.replace("/app", "/other")), "202");
    assert_eq!(post("X-Gitlab-Token: sesame", "{"), "400");
}

#[test]
fn the_hook_does_not_start_without_a_secret() {
    let (world, empty) = (World::new(), tempfile::NamedTempFile::new().unwrap());
    let command = "pawl controller --health-addr=127.0.0.1:0 --metrics-addr=127.0.0.1:0 --storage-addr=127.0.0.1:0 --webhook-addr=127.0.0.1:0";
    assert_contains(&world.run(command).failure(), &["--webhook-secret-file"]);
    assert_contains(
        &world
            .run(&format!("{command} --webhook-secret-file {}", empty.path().display()))
            .failure(),
        &["is empty"],
    );
}

#[test]
fn build_renders_the_releases_that_a_checkout_leads_to() {
    let site = Site::new(&[]);
    let patch = "patches: [{target: {kind: HelmRelease}, patch: '[{op: add, path: /spec/values/service, value: true}]'}]";
    let repository = format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {{name: charts}}, spec: {{url: '{}'}}}}",
        site.repository.url
    );
    let build = |spec: &str| {
        site.git.commit(&[
            ("cluster/kustomization.yaml", "resources: [apps.yaml]"),
            (
                "cluster/apps.yaml",
                &site.kustomization(
                    "apps",
                    &format!("{{{patch}, postBuild: {{substitute: {{who: you}}}}}}"),
                ),
            ),
            ("apps/source.yaml", &repository),
            ("apps/web.yaml", &site.manifest("web", spec).to_string()),
        ]);
        site.run(&format!(
            "pawl build --render --kubeconfig /dev/null {}/cluster",
            site.git.folder().display()
        ))
    };
    assert_contains(
        &build("values: {note: 'for ${who}'}").stdout(),
        &["kind: HelmRelease", "# Source: objects/templates/service.yaml", "note: for you"],
    );
    for (spec, words) in [
        ("{values: {}, upgrade: {retries: 3}}", "retries"),
        ("{values: {}, timeout: soon}", "/spec/timeout"),
        ("values: {broken: true}", "nil pointer"),
        ("{values: {}, chart: {spec: {version: 9.0.0}}}", "9.0.0"),
    ] {
        assert_contains(&build(spec).failure(), &["HelmRelease/", words]);
    }
    site.git.commit(&[("cluster/apps.yaml", &site.kustomization("typo", "{}"))]);
    let folder = site.git.folder().join("cluster");
    assert_contains(
        &site.run(&format!("pawl build --render {}", folder.display())).failure(),
        &["typo", "no such folder"],
    );
    let reference =
        std::process::Command::new("kustomize").arg("build").arg(&folder).output().unwrap();
    assert_eq!(
        site.run(&format!("pawl build {}", folder.display())).stdout().as_bytes(),
        reference.stdout
    );
}
