//! Splitting, hooks and order.

use pawl_chart::{HookDeletePolicy, HookEvent};

use crate::fixture::{Fixture, assert_contains};

#[test]
fn documents_are_split_as_in_helm() {
    let outputs = [
        "\n\n---\na: 1  \n\n---   \n\n  b: 2\n\n\n",
        "---\n---\na: 1\n---\n---\n---\n# comment\n--- # more\nb: 2",
        "a: 1\r\n---\r\nb: 2\r\n---c: 3\n",
        "a: |\n  x\n  ---\n...\n",
        "k:\n  a: 1\n---\n\u{a0}b: 1",
        " \n\t\n",
    ];
    let files = outputs.iter().enumerate();
    files
        .fold(Fixture::new(), |f, (n, text)| f.file(&format!("templates/{n}"), text))
        .assert_renders_as_helm("");
}

#[test]
fn kinds_are_ordered_as_in_helm() {
    let kinds = "Zebra ValidatingWebhookConfiguration MutatingWebhookConfiguration APIService Ingress \
        IngressClass CronJob Job StatefulSet HorizontalPodAutoscaler Deployment ReplicaSet \
        ReplicationController Pod DaemonSet Service RoleBindingList RoleBinding RoleList Role Apple \
        ClusterRoleBindingList ClusterRoleBinding ClusterRoleList ClusterRole CustomResourceDefinition \
        PersistentVolumeClaim PersistentVolume StorageClass ConfigMap SecretList Secret ServiceAccount \
        PodDisruptionBudget PodSecurityPolicy LimitRange ResourceQuota NetworkPolicy Namespace \
        PriorityClass ~";
    let all: String = kinds.split(' ').map(|kind| format!("kind: {kind}\n---\n")).collect();
    Fixture::template(&all)
        .file("templates/a/z.yaml", "Kind: Pod\nn: 1\n---\nkind: Pod\nn: 0")
        .file("templates/a.yaml", "kind: Pod")
        .assert_renders_as_helm("");
}

fn hook(kind: &str, annotations: &str) -> String {
    format!("kind: {kind}\nmetadata: {{name: 7, annotations: {{{annotations}}}}}\n---\n")
}

#[test]
fn hooks_are_set_apart() {
    let source = [
        hook(
            "Job",
            "helm.sh/hook: 'Pre-Install, test-success', helm.sh/hook-weight: -5, \
            helm.sh/hook-delete-policy: 'hook-failed,never', helm.sh/hook-output-log-policy: hook-failed",
        ),
        hook("Secret", "helm.sh/hook: post-delete, helm.sh/hook-weight: heavy"),
        hook("Pod", "helm.sh/hook: 'pre-install,crd-install'"),
        hook("Role", "helm.sh/hook-weight: 1"),
    ];
    let fixture = Fixture::template(&source.concat());
    fixture.assert_renders_as_helm("");
    let hooks = fixture.render("").unwrap().hooks;
    let [secret, job] = &hooks[..] else { panic!("{hooks:?}") };
    assert_eq!((secret.weight, job.weight, &*job.name), (0, -5, "7"));
    assert_eq!(job.events, [HookEvent::PreInstall, HookEvent::Test]);
    assert_eq!(job.delete_policies, [HookDeletePolicy::HookFailed]);
    assert_eq!(job.output_log_policies, ["hook-failed"]);
    assert_eq!(format!("{} {}", job.events[0], job.delete_policies[0]), "pre-install hook-failed");
}

#[test]
fn output_that_is_not_a_manifest_is_refused() {
    let cases = [
        ("a: 1\n---\nb: 1\nc: d: e", "t.yaml: line 4: mapping values"),
        ("just text", "each document must be a map"),
        ("kind: [a]", "kind must be a string"),
        ("metadata: {annotations: [a]}", "annotations must be a map"),
        ("metadata: {annotations: {a: {b: c}}}", "the annotation a must be a string"),
        (r#"a: {{ trunc 1 "é" }}"#, "utf-8"),
    ];
    for (source, message) in cases {
        Fixture::template(source).assert_refused_as_by_helm("", message);
    }
}

#[test]
fn only_the_top_notes_are_kept_but_all_run() {
    let fixture = Fixture::new()
        .file("templates/NOTES.txt", "Hello: {{ .Release.Name }}: !")
        .chart("charts/a/", "", "")
        .file(
            "charts/a/templates/NOTES.txt",
            r#"{{ if .Values.bad }}{{ fail "bad" }}{{ end }}: :"#,
        );
    fixture.assert_renders_as_helm("");
    assert_eq!(fixture.render("").unwrap().notes, "Hello: demo: !");
    assert_contains(&fixture.error("a: {bad: true}"), "top/charts/a/templates/NOTES.txt:1:");
}
