//! Receivers. `openssl` makes the signatures.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::text;
use crate::support::http::{Request, Response, Server};
use crate::support::{Certificates, World, assert_contains, sha256};

const CHARTS: &str = "resources: [{kind: HelmRepository, name: charts}]";

pub(super) fn hmac(tools: &Certificates, hash: &str, key: &str, body: &[u8]) -> String {
    std::fs::write(tools.file("body"), body).unwrap();
    hex::encode(
        tools.openssl(&format!("dgst -{hash} -hmac {key} -binary body")).output().unwrap().stdout,
    )
}

impl World {
    fn with_receivers(flags: &[&str]) -> Self {
        let world = Self::with_flags(&[&["--receiver-addr=127.0.0.1:0"], flags].concat());
        world.secret("hook", &[("token", "key")]);
        world
    }

    /// Returns its path.
    fn receiver(&self, name: &str, spec: &str) -> String {
        self.notification("Receiver", name, "", spec);
        text(&self.fetched("Receiver", name).status()["webhookPath"]).to_owned()
    }

    /// Returns the status, and the HelmRepositories that were triggered.
    fn call(&self, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let tokens =
            || {
                Vec::from_iter(self.list("HelmRepository").into_iter().map(|it| {
                    (it["metadata"]["name"].clone(), it["metadata"]["annotations"].clone())
                }))
            };
        let (before, mut request) = (tokens(), Request::new("POST", path, body.as_bytes()));
        request
            .headers
            .extend(headers.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        let status =
            request.send(&self.controller.url("receiver")["http://".len()..]).unwrap().status;
        (
            status,
            Vec::from_iter(
                tokens().iter().filter(|it| !before.contains(it)).map(|(name, _)| text(name)),
            )
            .join(" "),
        )
    }
}

fn triggered() -> (u16, String) {
    (200, "charts".to_owned())
}

fn refused(status: u16) -> (u16, String) {
    (status, String::new())
}

#[test]
fn each_type_takes_its_senders_call_and_no_other() {
    let (world, tools) = (World::with_receivers(&[]), Certificates::new());
    let body = r#"{"context": {"type": "dev.cdevents.change.merged.0.2.0"}, "subject": {}}"#;
    let sign = |hash: &str| hmac(&tools, hash, "key", body.as_bytes());
    for (kind, header, value, event) in [
        ("generic", "", String::new(), ""),
        ("generic-hmac", "x-signature", format!("sha512={}", sign("sha512")), ""),
        ("github", "x-hub-signature-256", format!("sha256={}", sign("sha256")), "x-github-event"),
        ("github", "x-hub-signature", format!("sha1={}", sign("sha1")), "x-github-event"),
        ("bitbucket", "x-hub-signature", format!("sha256={}", sign("sha256")), "x-event-key"),
        ("gitlab", "x-gitlab-token", "key".to_owned(), "x-gitlab-event"),
        ("harbor", "authorization", "key".to_owned(), ""),
        ("nexus", "x-nexus-webhook-signature", sign("sha1"), ""),
        ("cdevents", "", String::new(), "ce-type"),
        ("acr", "", String::new(), ""),
        ("dockerhub", "", String::new(), ""),
        ("quay", "", String::new(), ""),
    ] {
        let path = world.receiver(
            kind,
            &format!("type: {kind}, events: [push], secretRef: {{name: hook}}, {CHARTS}"),
        );
        assert_eq!(
            path,
            sha256(format!("key{kind}{}", world.namespace).as_bytes()).replace("sha256:", "/hook/")
        );
        let call = |value: &str, name: &str, body| {
            world.call(
                &path,
                &Vec::from_iter(
                    [(header, value), (event, name)]
                        .into_iter()
                        .filter(|(name, _)| !name.is_empty()),
                ),
                body,
            )
        };
        assert_eq!(call(&value, "Push", body), triggered(), "{kind}");
        if !header.is_empty() {
            assert_eq!(
                [call("", "push", body), call(&format!("{value}00"), "push", body)],
                [refused(400), refused(400)],
                "{kind}"
            );
        }
        if !event.is_empty() {
            assert_eq!(call(&value, "ping", body), refused(400), "{kind}");
        }
        if !["generic", "gitlab", "harbor"].contains(&kind) {
            assert_eq!(call(&value, "push", "altered"), refused(400), "{kind}");
        }
    }
    let gcr = world.receiver("gcr", &format!("type: gcr, secretRef: {{name: hook}}, {CHARTS}"));
    assert_eq!(
        [world.call(&gcr, &[], body), world.call("/hook/0", &[], body)],
        [refused(400), refused(404)]
    );
}

#[test]
fn labels_and_filters_choose_the_objects_and_bad_settings_are_named() {
    let world = World::with_receivers(&["--no-cross-namespace-refs"]);
    for name in ["a", "b", "c"] {
        world.source("HelmRepository", name, &format!("url: '{}'", world.repository.url));
        world.patch("HelmRepository", name, "metadata: {labels: {team: shop}}");
    }
    let resources = r#"resources: [{kind: HelmRepository, name: '*', matchLabels: {team: shop}, filter: "res.metadata.name != 'c'"}]"#;
    let spec = |more: &str| format!("type: generic, secretRef: {{name: hook}}, {more}");
    let path = world.receiver(
        "some",
        &spec(&format!("{resources}, resourceFilter: 'res.metadata.name in req.names'")),
    );
    assert_eq!(world.call(&path, &[], r#"{"names": ["b", "c", "charts"]}"#), (200, "b".to_owned()));
    assert_eq!(world.call(&path, &[], "{}"), refused(500));

    world.secret("hook", &[("token", "other")]);
    let moved =
        world.until_object("Receiver", "some", |it| it.status()["webhookPath"] != path.as_str());
    assert_eq!(world.call(&path, &[], "{}"), refused(404));
    world.run("pawl suspend receiver some").stdout();
    crate::support::eventually("a refusal", || {
        (world.call(text(&moved.status()["webhookPath"]), &[], "{}") == refused(503)).then_some(())
    });

    let resources = "resources: [{kind: Bucket, name: a, namespace: other}, {kind: HelmRepository, name: '*', matchLabels: {}}]";
    assert_eq!(
        world.call(&world.receiver("far", &spec(resources)), &[], "{}"),
        (500, "a b c charts".to_owned())
    );
    assert_contains(&world.controller.log(), &["cross-namespace"]);

    world.secret("empty", &[("token", "\n")]);
    for (name, spec, words) in [
        (
            "cel",
            spec(&format!("{CHARTS}, resourceFilter: '1 +'")),
            "spec.resourceFilter is not valid CEL",
        ),
        ("empty", format!("type: github, secretRef: {{name: empty}}, {CHARTS}"), "an empty one"),
    ] {
        world.notification("Receiver", name, "", &spec);
        assert!(world.failed("Receiver", name, words).status()["webhookPath"].is_null());
    }
}

#[test]
fn an_oidc_token_must_be_signed_by_its_issuer_and_pass_the_validations() {
    let (world, keys) = (World::with_receivers(&[]), Certificates::new());
    let openssl = |args: &str| keys.openssl(args).output().unwrap().stdout;
    ["own", "other"].iter().for_each(|name| _ = openssl(&format!("genrsa -out {name}.key 2048")));
    let modulus =
        hex::decode(openssl("rsa -in own.key -noout -modulus")["Modulus=".len()..].trim_ascii())
            .unwrap();
    let issuer = Server::start(None, move |request| {
        let url = format!("http://{}", request.header("host").unwrap());
        let key = json!({ "kty": "RSA", "kid": "one", "n": URL_SAFE_NO_PAD.encode(&modulus), "e": "AQAB" });
        Response::ok(
            json!({ "issuer": url, "jwks_uri": format!("{url}/keys"), "keys": [key] }).to_string(),
        )
    });
    let checks = r#"variables: [{name: owner, expression: "claims.repository.split('/')[0]"}], validations: [{expression: "vars.owner == 'shop'", message: not ours}]"#;
    let path = world.receiver("ci", &format!("type: generic-oidc, {CHARTS}, resourceFilter: 'claims.sub == req.who', oidcProviders: [{{issuerURL: '{}', {checks}}}]", issuer.url));
    let call = |key: &str, algorithm: &str, change: Value| {
        let mut claims = json!({ "iss": issuer.url, "aud": "notification-controller", "sub": "me", "exp": 4_000_000_000_u64, "repository": "shop/site" });
        json_patch::merge(&mut claims, &change);
        let signed = [json!({ "alg": algorithm, "kid": "one" }), claims]
            .map(|it| URL_SAFE_NO_PAD.encode(it.to_string()))
            .join(".");
        std::fs::write(keys.file("signed"), &signed).unwrap();
        let signature =
            URL_SAFE_NO_PAD.encode(openssl(&format!("dgst -sha256 -sign {key}.key signed")));
        world.call(
            &path,
            &[("authorization", &format!("Bearer {signed}.{signature}"))],
            r#"{"who": "me"}"#,
        )
    };
    assert_eq!(call("own", "RS256", json!({})), triggered());
    assert_eq!(call("own", "RS256", json!({ "sub": "you" })), refused(200));
    for (key, algorithm) in [("other", "RS256"), ("own", "HS256"), ("own", "none")] {
        assert_eq!(call(key, algorithm, json!({})), refused(400), "{key} {algorithm}");
    }
    for change in [
        json!({ "repository": "else/site" }),
        json!({ "aud": "else" }),
        json!({ "aud": null }),
        json!({ "exp": 1 }),
        json!({ "iss": "http://127.0.0.1:1" }),
    ] {
        assert_eq!(call("own", "RS256", change.clone()), refused(400), "{change}");
    }
    assert_contains(&world.controller.log(), &["not ours"]);
}

#[test]
fn the_flux_command_works_and_the_push_hook_shares_the_server() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "pushed").unwrap();
    let world = World::with_receivers(&["--webhook-secret-file", file.path().to_str().unwrap()]);
    world.run("flux create receiver site --type gitlab --secret-ref hook --resource HelmRepository/charts").stdout();
    world.run("flux reconcile receiver site").stdout();
    let path = text(&world.get("Receiver", "site")["status"]["webhookPath"]).to_owned();
    assert_contains(&world.run("flux get receivers").stdout(), &["True", &path]);
    assert_eq!(world.call(&path, &[("x-gitlab-token", "key")], "{}"), triggered());
    assert_eq!(world.call("/hook", &[("x-gitlab-token", "pushed")], "{}"), refused(202));
}
