//! Providers that fail, and those that need more than an address.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::{Inbox, RELEASES, text};
use crate::support::http::{Response, Server};
use crate::support::{Certificates, World, assert_contains, eventually};

const BROKEN: &str = "valuesFrom: [{kind: Secret, name: absent}]";

#[test]
fn a_dead_provider_holds_up_no_other_is_reported_and_gets_the_failure_after_a_restart() {
    let (world, dead, hanging) =
        (World::new(), Inbox::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    dead.server.intercept(|request, _| Response {
        body: request.path.clone().into(),
        ..Response::bare(503)
    });
    world.secret("dead", &[("address", format!("\u{FEFF}{}/open-sesame\r\n", dead.server.url))]);
    world.notification("Provider", "dead", "", "type: generic, secretRef: {name: dead}");
    world.notification(
        "Provider",
        "hanging",
        "",
        &format!(
            "type: generic, timeout: 10m, address: 'http://{}'",
            hanging.local_addr().unwrap()
        ),
    );
    ["dead", "hanging"].iter().for_each(|name| world.alert_to(name, "", RELEASES));
    let sound = world.alert("sound", "generic", "", RELEASES);
    world.release("app", BROKEN);
    sound.expect(&["error app ValuesError"]);
    world.await_metric("failing", "dead", |it| it == 1);
    dead.wait_for(2);
    assert_contains(
        &world.warning("Provider", "NotificationDispatchFailed"),
        &["503", "keeps trying"],
    );
    assert_contains(&world.run("pawl notify test dead").failure(), &["503"]);
    world.assert_untold("Provider", "sesame");

    world.await_ledger("sound", true);
    world.controller.kill();
    let tries = dead.bodies().len();
    dead.server.recover();
    world.controller.restart();
    assert_eq!(dead.wait_for(tries + 1)[tries]["reason"], "ValuesError");
    world.run("pawl notify test sound").stdout();
    sound.expect(&["error app ValuesError", "info sound Test"]);
}

#[test]
fn retry_after_is_obeyed_and_a_message_that_is_refused_blocks_no_later_one() {
    let (world, times) = (World::new(), Arc::new(Mutex::new(Vec::new())));
    let (inbox, noted) = (world.alert("chat", "generic", "", RELEASES), times.clone());
    inbox.server.intercept(move |request, usual| {
        let mut times = noted.lock().unwrap();
        times.push(Instant::now());
        match times.len() {
            1 => Response::bare(429).with("retry-after", "3"),
            2 => Response::bare(400),
            _ => usual(request),
        }
    });
    world.release("first", BROKEN);
    inbox.wait_for(1);
    world.release("second", BROKEN);
    inbox.expect(&[
        "error first ValuesError",
        "error first ValuesError",
        "error second ValuesError",
    ]);
    let times = times.lock().unwrap().clone();
    assert!(times[1] - times[0] >= Duration::from_secs(3));
    world.await_metric("dropped_total", "chat", |it| it == 1);

    // Whatever made the service refuse it may be mended now.
    world.patch("Provider", "chat", "spec: {channel: other}");
    assert_eq!(inbox.wait_for(4)[3]["involvedObject"]["name"], "first");
}

#[test]
fn certificates_proxies_and_headers_come_from_secrets_and_an_unbuilt_type_is_named() {
    let (world, tls, proxy) = (World::new(), Certificates::new(), Inbox::new());
    let server = Server::start(Some(&tls), |_| Response::bare(204));
    world.secret("login", &[("token", "key\n"), ("headers", "X-Team: a\r\nX-Count: 3")]);
    world.secret("ca", &[("ca.crt", tls.read("ca.crt"))]);
    let signed =
        format!("type: generic-hmac, address: '{}', secretRef: {{name: login}}", server.url);
    world.notification("Provider", "signed", "", &signed);
    assert_contains(&world.run("pawl notify test signed").failure(), &["certificate"]);
    world.notification("Provider", "signed", "", &format!("{signed}, certSecretRef: {{name: ca}}"));
    world.run("pawl notify test signed").stdout();
    let request = server.requests().remove(0);
    let signature =
        format!("sha256={}", super::receivers::hmac(&tls, "sha256", "key", &request.body));
    assert_eq!(
        ["x-signature", "x-team", "x-count"].map(|it| request.header(it)),
        [&*signature, "a", "3"].map(Some)
    );

    world.secret("proxy", &[("address", &proxy.server.url)]);
    world.notification(
        "Provider",
        "proxied",
        "",
        "type: slack, address: 'http://chat.test/hook', proxySecretRef: {name: proxy}",
    );
    world.run("pawl notify test proxied").stdout();
    assert_eq!(proxy.requests()[0].path, "http://chat.test/hook");
    proxy.server.intercept(|_, _| Response::ok(r#"{"ok": false, "error": "channel_not_found"}"#));
    assert_contains(&world.run("pawl notify test proxied").failure(), &["channel_not_found"]);

    world.notification("Provider", "queue", "", "type: nats, address: 'nats://127.0.0.1:1'");
    assert_contains(
        &world.run("pawl notify test queue").failure(),
        &["does not support the type nats"],
    );
}

#[test]
fn a_github_app_trades_its_key_for_a_token() {
    let (world, keys, forge) = (World::new(), Certificates::new(), Inbox::new());
    for command in ["genrsa -traditional -out app.key 2048", "rsa -in app.key -pubout -out app.pub"]
    {
        assert!(keys.openssl(command).output().unwrap().status.success());
    }
    forge.server.intercept(|_, _| Response::ok(r#"{"token": "granted"}"#));
    let url = &forge.server.url;
    world.secret(
        "app",
        &[
            ("githubAppID", "7"),
            ("githubAppInstallationID", "8"),
            ("githubAppBaseURL", url),
            ("githubAppPrivateKey", &keys.read("app.key")),
        ],
    );
    world.notification(
        "Provider",
        "forge",
        "",
        &format!("type: github, address: '{url}/shop/site.git', secretRef: {{name: app}}"),
    );
    assert_contains(&world.run("pawl notify test forge").failure(), &["--commit"]);
    world.run(&format!("pawl notify test forge --commit {}", "a".repeat(40))).stdout();

    let [grant, status] = &forge.requests()[..] else { panic!("not two requests") };
    assert_eq!(
        (&*grant.path, status.header("authorization")),
        ("/app/installations/8/access_tokens", Some("Bearer granted"))
    );
    assert_eq!(status.path, format!("/api/v3/repos/shop/site/statuses/{}", "a".repeat(40)));
    let (signed, signature) =
        grant.header("authorization").unwrap()["Bearer ".len()..].rsplit_once('.').unwrap();
    std::fs::write(keys.file("signed"), signed).unwrap();
    std::fs::write(keys.file("signature"), URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
    assert!(
        keys.openssl("dgst -sha256 -verify app.pub -signature signature signed")
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[test]
fn on_call_services_are_told_which_incident_has_ended() {
    let world = World::new();
    world.secret("key", &[("token", "key")]);
    let [pagerduty, opsgenie, alertmanager] =
        ["pagerduty", "opsgenie", "alertmanager"].map(|kind| {
            let inbox = Inbox::new();
            world.notification(
                "Provider",
                kind,
                "",
                &format!(
                    "type: {kind}, address: '{}/alerts', channel: route, secretRef: {{name: key}}",
                    inbox.server.url
                ),
            );
            world.alert_to(kind, "", &format!("{RELEASES}, eventSeverity: error"));
            inbox
        });
    world.release("app", BROKEN);
    let fired = alertmanager.wait_for(1).remove(0);
    ["pagerduty", "opsgenie", "alertmanager"].iter().for_each(|it| world.await_ledger(it, true));
    world.controller.restart();
    assert_eq!(alertmanager.wait_for(2)[1][0]["labels"], fired[0]["labels"]);
    world.secret("absent", &[("values.yaml", "{}")]);

    let resolved = eventually("the end", || {
        alertmanager.bodies().into_iter().find(|it| it[0]["status"] == "resolved")
    });
    assert_eq!(resolved[0]["labels"], fired[0]["labels"]);
    let events = pagerduty.wait_for(2);
    assert_eq!([0, 1].map(|at| text(&events[at]["event_action"])), ["trigger", "resolve"]);
    assert_eq!(events[0]["dedup_key"], events[1]["dedup_key"]);
    let alias = text(&opsgenie.wait_for(2)[0]["alias"]).to_owned();
    assert_eq!(opsgenie.requests()[1].path, format!("/alerts/{alias}/close"));
}
