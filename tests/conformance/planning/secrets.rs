//! A plan is posted where more people read it than may read the cluster.

use serde_json::json;

use crate::support::{Bench, World, assert_contains};
use crate::sync::{Site, map};

#[test]
fn no_secret_is_shown_however_it_gets_into_an_object() {
    let site = Site::with_root(&[("apps/README", "-")]);
    site.secret("variables", &[("WORD", "substituted-sesame")]);
    site.secret("values", &[("values.yaml", "hidden: referenced-sesame")]);
    let files = |round: &str| {
        let copies = format!(
            "{{apiVersion: v1, kind: ConfigMap, data: {{copy: '{round} {{{{ .Values.hidden }}}}', coded: '{{{{ print .Values.note `{round}` | b64enc }}}}'}}}}"
        );
        let from = "valuesFrom: [{kind: Secret, name: values}]";
        let inline = format!(
            "values: {{hidden: '${{WORD}}', note: '{round} ${{WORD}}', objects: {{copies: {copies}}}}}"
        );
        [
            site.release_file("inline", &inline),
            site.release_file("referring", &format!("{{{from}, values: {{note: {round}, objects: {{referred: {copies}}}}}}}")),
            format!("{{apiVersion: v1, kind: Secret, metadata: {{name: plain}}, stringData: {{key: {round}-plain-sesame}}}}"),
            format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: direct}}, data: {{key: '{round} ${{WORD}}', open: {round}}}}}"),
        ]
        .join("\n---\n")
    };
    let apps = site
        .kustomization("apps", "postBuild: {substituteFrom: [{kind: Secret, name: variables}]}");
    site.push(&[("root/apps.yaml", &apps), ("apps/all.yaml", &files("earlier"))]);
    ["inline", "referring"].iter().for_each(|name| _ = site.ready(name));
    site.synced("apps");
    site.propose(&[("apps/all.yaml", &files("later"))]);

    let live = site.plan("-o json");
    let changed = ["ConfigMap/copies", "ConfigMap/referred", "ConfigMap/direct", "Secret/plain"];
    assert!(
        changed.iter().all(|it| live.changes().contains(&format!("update {it}"))),
        "{}",
        live.text
    );
    let coded = site.get("ConfigMap", "copies")["data"]["coded"].as_str().unwrap().to_owned();
    for flags in ["-o json", "-o text", "-o markdown", "-o json --base HEAD~1"] {
        let text = site.plan(flags).text;
        assert_contains(&text, &["***", "later"]);
        // The last two are base64 for the start of the new note and of the new Secret.
        for secret in ["sesame", &coded, "bGF0ZXIgc3Vi", "bGF0ZXItcGxh"] {
            assert!(!text.contains(secret), "{secret} is in {text}");
        }
    }
}

#[test]
fn a_secret_stays_hidden_when_it_is_passed_to_a_child_and_when_a_commit_stops_using_it() {
    let site = Site::with_root(&[("apps/README", "-"), ("child/README", "-")]);
    site.secret("variables", &[("WORD", "substituted-sesame")]);
    let files = |word: &str, open: &str| {
        let child = site
            .kustomization("child", &format!("postBuild: {{substitute: {{PASSED: '{word}'}}}}"));
        let release = site.release_file("inline", &format!("values: {{note: '{word}'}}"));
        [child, release, map("direct", &format!("'{word}'")), map("open", open)].join("\n---\n")
    };
    let apps = site
        .kustomization("apps", "postBuild: {substituteFrom: [{kind: Secret, name: variables}]}");
    let passed = |round: &str| map("passed", &format!("'{round} ${{PASSED}}'"));
    site.push(&[
        ("root/apps.yaml", &apps),
        ("apps/all.yaml", &files("${WORD}", "earlier")),
        ("child/a.yaml", &passed("one")),
    ]);
    site.ready("inline");
    ["apps", "child"].iter().for_each(|name| _ = site.synced(name));

    site.propose(&[("child/a.yaml", &passed("two"))]);
    let passing = site.plan("-o text").text;
    assert!(passing.contains("/passed") && !passing.contains("sesame"), "{passing}");
    site.propose(&[
        ("root/apps.yaml", &site.kustomization("apps", "{}")),
        ("apps/all.yaml", &files("plain", "later")),
    ]);
    let dropping = site.plan("-o text").text;
    assert_contains(&dropping, &["/direct", "/inline", "(before)", "earlier -> later"]);
    assert!(!dropping.contains("sesame"), "{dropping}");
}

#[test]
fn a_pull_request_reads_no_file_that_git_does_not_track() {
    let site = Site::with_root(&[]);
    site.git.run("config http.extraheader sesame");
    std::fs::write(site.git.folder().join("credentials"), "sesame").unwrap();
    for file in [".git/config", "credentials"] {
        let reader = format!("configMapGenerator: [{{name: copy, files: [../{file}]}}]");
        std::fs::write(site.git.folder().join("root/kustomization.yaml"), reader).unwrap();
        site.git.run("add root");
        let plan = site.plan("--base HEAD");
        assert!(
            plan.code == 2 && plan.text.contains(file) && !plan.text.contains("sesame"),
            "{}",
            plan.text
        );
    }
}

#[test]
fn a_plan_calls_unknown_what_only_the_controller_can_open_or_reach() {
    let bench = Bench::new();
    bench.run("age-keygen -o key; echo A=1 >a.env");
    let world = World::with_flags(&["--sops-age-secret=shared"]);
    let site = Site::with_root_in(world, &[]);
    site.secret("shared", &[("a.agekey", bench.read("key"))]);
    let cluster = json!({ "provider": "gcp", "cluster": "projects/a/locations/b/clusters/c" });
    site.config_map("cluster", cluster);
    let user = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: user}, imagePullSecrets: [{name: s}]}";
    let overlay =
        "{resources: [user.yaml, release.yaml], secretGenerator: [{name: s, files: [a.env]}]}";
    site.push(&[
        ("root/app.yaml", &site.kustomization("app", "decryption: {provider: sops}")),
        ("app/kustomization.yaml", overlay),
        ("app/user.yaml", user),
        ("app/a.env", &bench.run("sops --encrypt --age $(age-keygen -y key) a.env")),
        (
            "app/release.yaml",
            &site.release_file("app", "kubeConfig: {configMapRef: {name: cluster}}"),
        ),
    ]);
    site.synced("app");
    let plan = site.plan("-o json");
    assert_eq!(
        (plan.code, plan.changes(), plan.notes("failures")),
        (0, [].into(), String::new()),
        "{}",
        plan.text
    );
    assert_contains(
        &plan.notes("unknowns"),
        &["is encrypted", "only the controller has the identity"],
    );
}
