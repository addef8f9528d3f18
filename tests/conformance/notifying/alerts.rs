//! Which messages an Alert sends, and what they say.

use serde_json::json;

use super::{FAILING, Inbox, RELEASES, RETRY, text};
use crate::support::{World, assert_contains, eventually};
use crate::sync::{Site, map};

#[test]
fn one_message_tells_of_a_failure_and_one_of_its_end_whatever_the_retries_and_restarts() {
    let world = World::new();
    let all = world.alert(
        "all",
        "generic",
        "",
        &format!("{RELEASES}, eventMetadata: {{env: test}}, summary: Shop"),
    );
    let errors = world.alert("errors", "generic", "", &format!("{RELEASES}, eventSeverity: error"));
    world.forbid("services");
    world.release("app", RETRY);
    world.ready("app");
    world.change("app", FAILING);
    world.retrying("app", 3);
    ["all", "errors"].iter().for_each(|it| world.await_ledger(it, true));
    world.controller.restart();
    world.retrying("app", 6);
    world.allow("services");
    world.ready("app");
    world.change("app", "values: {note: third}");

    let upgraded = "info app UpgradeSucceeded";
    let sent =
        all.expect(&["info app InstallSucceeded", "error app UpgradeFailed", upgraded, upgraded]);
    assert_contains(
        text(&sent[1]["message"]),
        &[
            "exceeded quota",
            "\nStrategy: RetryOnFailure",
            "\nNext: attempt 1 failed; next attempt at",
        ],
    );
    assert_eq!(text(&sent[2]["message"]).split(": ").next(), Some("Resolved"));
    let metadata = &sent[1]["metadata"];
    assert_eq!(
        json!([metadata["env"], metadata["summary"], metadata["revision"], metadata["token"]]),
        json!(["test", "Shop", "1.0.0", null])
    );
    assert_eq!(sent[1]["reportingController"], "helm-controller");
    errors.expect(&["error app UpgradeFailed", upgraded]);
    world.await_ledger("errors", false);
}

#[test]
fn a_failure_names_its_pod_its_image_its_commit_and_the_remedy() {
    let Some(world) = World::with_node() else { return };
    world.publish("web", "1.0.0");
    let inbox = world.alert("chat", "generic", "", &format!("{RELEASES}, eventSeverity: error"));
    let values =
        "values: {container: {image: 'localhost/busybox:missing', imagePullPolicy: Never}}";
    let web = world
        .manifest("web", &format!("{{chart: {{spec: {{chart: web}}}}, timeout: 40s, {values}}}"));
    let site = Site::in_world(world, &[("apps/web.yaml", &web.to_string())]);
    site.sync("apps", "{}");
    let sent = inbox.expect(&["error web InstallFailed"]);
    let commit = format!("\nCommit: {}", site.revision());
    assert_contains(
        text(&sent[0]["message"]),
        &["pod web-", "localhost/busybox:missing", &commit, "RemediateOnFailure", "\nNext: "],
    );
    site.push(&[("apps/web.yaml", "# none")]);
    inbox.expect(&["error web InstallFailed", "info web Deleted"]);
}

#[test]
fn rollbacks_are_one_failure_a_new_attempt_is_another_and_a_hold_is_announced() {
    let world = World::new();
    world.forbid("services");
    let inbox =
        world.alert("chat", "generic", "", &format!("{RELEASES}, exclusionList: [install]"));
    world.release("app", "upgrade: {remediation: {retries: 2}}");
    world.ready("app");
    world.change("app", FAILING);
    world.stalled("app");
    world.change("app", "values: {note: third}");
    world.stalled("app");
    // One write, since the annotation alone would hold the stalled change, and that is a message too.
    let fix = json!({
        "metadata": { "annotations": { "pawl.dev/approval": "required" } },
        "spec": { "values": { "note": "fixed", "service": false } },
    });
    world.patch("HelmRelease", "app", &fix.to_string());
    let failed = "error app UpgradeFailed";
    let sent = inbox.expect(&[failed, failed, "error app ApprovalRequired"]);
    assert_contains(
        text(&sent[0]["message"]),
        &["exceeded quota", "RemediateOnFailure", "rollback"],
    );
    assert_contains(text(&sent[2]["message"]), &["pawl approve hr app"]);
    world.run("pawl approve hr app -y").stdout();
    inbox.expect(&[
        failed,
        failed,
        "error app ApprovalRequired",
        "info app HoldEnded",
        "info app UpgradeSucceeded",
    ]);
}

#[test]
fn sources_filters_and_suspension_choose_the_messages() {
    let world = World::with_flags(&["--no-cross-namespace-refs"]);
    let alert = |name, spec: &str| world.alert(name, "generic", "", spec);
    let named = alert(
        "named",
        "eventSources: [{kind: HelmRelease, name: last}, {kind: HelmRelease, name: '*', namespace: other}]",
    );
    assert_contains(&world.warning("Alert", "InvalidConfig"), &["cross-namespace"]);
    let labelled =
        alert("labelled", "eventSources: [{kind: HelmRelease, name: '*', matchLabels: {team: a}}]");
    let included = alert("included", &format!("{RELEASES}, inclusionList: ['(?i)/LAST\\.', '(']"));
    let excluded = alert("excluded", &format!("{RELEASES}, exclusionList: [/first]"));
    let suspended = alert("suspended", &format!("{RELEASES}, suspend: true"));
    let policies = world.alert(
        "policies",
        "generic",
        "pawl.dev/event-sources: 'RolloutPolicy/*'",
        "eventSources: []",
    );
    world.release("first", "{}");
    world.ready("first");
    let mut last = world.manifest("last", "{}");
    last["metadata"]["labels"] = json!({ "team": "a" });
    world.apply(&last.to_string());
    [named, labelled, included, excluded]
        .iter()
        .for_each(|it| _ = it.expect(&["info last InstallSucceeded"]));

    world.apply("{apiVersion: pawl.dev/v1alpha1, kind: RolloutPolicy, metadata: {name: db}, spec: {targetRef: {kind: StatefulSet, name: db}, etcd: {}}}");
    policies.expect(&["error db TargetNotFound"]);
    world.release("broken", "valuesFrom: [{kind: Secret, name: absent}]");
    world.unready("broken", "ValuesError");
    assert!(suspended.bodies().is_empty());
    world.run("pawl resume alert suspended").stdout();
    suspended.expect(&["error broken ValuesError"]);
}

#[test]
fn users_text_stays_text_in_a_template_too_and_secrets_are_masked() {
    let world = World::new();
    let template = "pawl.dev/template: '{{name}} is {{#if recovered}}well{{else}}ill{{/if}}: {{message}} ({{metadata.owner}})'";
    let slack = world.alert("slack", "slack", template, RELEASES);
    let broken = world.alert("broken", "generic", "pawl.dev/template: '{{#if}'", RELEASES);
    assert_contains(
        &world.warning("Alert", "InvalidConfig"),
        &["pawl.dev/template cannot be used"],
    );
    world.secret("values", &[("values.yaml", "hidden: open-sesame")]);
    let failing = "{apiVersion: v1, kind: ConfigMap, metadata: {labels: {a: '{{ .Values.hidden }} <!channel> @here'}}}";
    let spec = format!(
        "{{valuesFrom: [{{kind: Secret, name: values}}], values: {{objects: {{bad: {failing}}}}}}}"
    );
    world.annotated_release(
        "app",
        "event.toolkit.fluxcd.io/owner: '<!here> <http://a.test|b> @channel'",
        &spec,
    );
    let (sent, plain) = (slack.wait_for(1).remove(0), broken.wait_for(1).remove(0));
    assert_contains(
        text(&sent["attachments"][0]["text"]),
        &["app is ill: Helm install failed", "(&lt;!here&gt; &lt;http"],
    );
    for forbidden in ["sesame", "<", "@here", "@channel"] {
        assert!(!sent.to_string().contains(forbidden), "{forbidden} is in {sent}");
    }
    assert!(
        text(&plain["message"]).starts_with("Helm install failed")
            && !plain.to_string().contains("sesame"),
        "{plain}"
    );
}

#[test]
fn nothing_is_sent_while_fluxs_controller_runs_and_its_finalizer_does_not_outlast_it() {
    let world = World::new();
    let inbox = world.alert("chat", "generic", "", RELEASES);
    world.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: notification-controller, labels: {app.kubernetes.io/part-of: flux}}, \
          spec: {paused: true, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: localhost/none}]}}}}",
    );
    eventually("the notice", || world.controller.log().contains("notify is idle").then_some(()));
    world.release("broken", "valuesFrom: [{kind: Secret, name: absent}]");
    world.unready("broken", "ValuesError");
    assert_contains(
        &world.run("pawl notify test chat").failure(),
        &["leaves notifications to Flux"],
    );
    assert!(inbox.bodies().is_empty());
    world.patch("Deployment", "notification-controller", "spec: {replicas: 0}");
    inbox.expect(&["error broken ValuesError"]);

    world.patch("Provider", "chat", "metadata: {finalizers: [finalizers.fluxcd.io]}");
    world.delete("Provider", "chat");
    world.await_gone("Provider", "chat");
}

#[test]
fn the_flux_command_makes_and_lists_alerts() {
    let (world, inbox) = (World::new(), Inbox::new());
    world
        .run(&format!(
            "flux create alert-provider chat --type generic --address {}",
            inbox.server.url
        ))
        .stdout();
    world.run("flux create alert all --provider-ref chat --event-source HelmRelease/* --event-severity error").stdout();
    assert_contains(&world.run("flux get alerts").stdout(), &["all", "True"]);
    assert_contains(&world.run("pawl get all").stdout(), &["Alert/all", "Provider/chat"]);
    world.release("broken", "valuesFrom: [{kind: Secret, name: absent}]");
    inbox.expect(&["error broken ValuesError"]);
}

#[test]
fn a_kustomization_that_breaks_in_another_way_is_announced_again_but_not_for_a_commit_elsewhere() {
    let site = Site::new(&[("apps/a.yaml", &map("A", "one"))]);
    let inbox = site.alert(
        "chat",
        "generic",
        "",
        "eventSources: [{kind: Kustomization, name: apps}], eventSeverity: error",
    );
    site.sync("apps", "{}");
    inbox.wait_for(1);
    for (file, text, reason) in [
        ("README", "a", "ReconciliationFailed"),
        ("apps/a.yaml", "kind: [", "BuildFailed"),
        ("README", "b", "BuildFailed"),
    ] {
        site.push(&[(file, text)]);
        site.failed("apps", reason);
    }
    site.push(&[("apps/a.yaml", &map("a", "one"))]);
    inbox.expect(&[
        "error apps ReconciliationFailed",
        "error apps BuildFailed",
        "info apps ReconciliationSucceeded",
    ]);
}
