//! A commit's status.

use super::{Inbox, text};
use crate::support::{assert_contains, gate, keep_looking};
use crate::sync::{Site, map};

impl Inbox {
    /// Waits until the newest commit has had just these states, and returns the last description.
    #[track_caller]
    fn expect_states(&self, site: &Site, wanted: &[&str]) -> String {
        let commit = site.git.run("rev-parse HEAD");
        let sent = keep_looking(|| {
            let all = self.requests().into_iter().zip(self.bodies());
            let sent = Vec::from_iter(
                all.filter(|(it, _)| it.path.ends_with(&commit)).map(|(_, body)| body),
            );
            if sent.len() >= wanted.len() {
                Ok(sent)
            } else {
                Err(format!("{wanted:?} after {sent:?}"))
            }
        });
        assert_eq!(Vec::from_iter(sent.iter().map(|it| text(&it["state"]))), wanted, "{sent:?}");
        assert_eq!(sent[0]["context"], "test/root");
        text(&sent[sent.len() - 1]["description"]).to_owned()
    }
}

#[test]
fn a_commit_is_green_only_when_the_releases_that_it_changed_are_ready() {
    let (site, forge) = (Site::new(&[("README", "")]), Inbox::new());
    let values = |text: &str| {
        serde_json::json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "values" }, "data": { "values.yaml": text } }).to_string()
    };
    let release = site
        .manifest("app", "{timeout: 1h, valuesFrom: [{kind: ConfigMap, name: values}]}")
        .to_string();
    site.forbid("services");
    site.secret("forge", &[("token", "key")]);
    let name = r#"commitStatusExpr: "event.metadata.env + '/' + event.involvedObject.name""#;
    site.notification(
        "Provider",
        "forge",
        "",
        &format!(
            "type: gitea, address: '{}/shop/site', secretRef: {{name: forge}}, {name}",
            forge.server.url
        ),
    );
    site.alert_to(
        "forge",
        "",
        "eventSources: [{kind: Kustomization, name: root}], eventMetadata: {env: test}",
    );
    site.push(&[
        ("root/apps.yaml", &site.kustomization("apps", "{}")),
        ("apps/app.yaml", &release),
        ("apps/values.yaml", &values("{}")),
    ]);
    site.sync("root", "{}");
    forge.expect_states(&site, &["pending", "success"]);
    assert!(site.read("app").is("Ready", "True"));

    // Neither Kustomization waits, and the release's spec stays as it is.
    site.push(&[("apps/values.yaml", &values(&format!("objects: {{door: {}}}", gate(false))))]);
    site.synced("root");
    site.waiting("app", "Gate");
    site.await_metric("waiting", "forge", |it| it == 0);
    forge.expect_states(&site, &["pending"]);
    site.open_until("door", "app", |it| it.is("Ready", "True"));
    forge.expect_states(&site, &["pending", "success"]);

    site.push(&[("apps/values.yaml", &values("service: true"))]);
    assert_eq!(
        forge.expect_states(&site, &["pending", "failure"]),
        "HelmRelease/app: upgrade failed"
    );
    site.stalled("app");
    site.push(&[("apps/other.yaml", &map("other", "one"))]);
    forge.expect_states(&site, &["pending", "success"]);

    // This is meant to mend the release, and does not.
    site.push(&[(
        "apps/app.yaml",
        &release.replace("1.0.0", "9.0.0").replace(r#""chart":"objects""#, r#""chart":"absent""#),
    )]);
    assert_contains(&forge.expect_states(&site, &["pending", "failure"]), &["HelmRelease/app"]);

    site.push(&[("root/bad.yaml", "kind: [")]);
    assert_eq!(forge.expect_states(&site, &["pending", "failure"]), "build failed");
}
