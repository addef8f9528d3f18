//! `pawl plan`, against the cluster and against another commit.

mod dangers;
mod logins;
mod random;
mod secrets;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Repository, World, assert_contains, kubeconfig};
use crate::sync::{Site, map};

/// What `pawl plan` has printed.
struct Planned {
    code: i32,
    text: String,
}

impl Planned {
    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("{}", self.text))
    }

    /// Such as "update ConfigMap/a".
    fn changes(&self) -> BTreeSet<String> {
        self.list("changes", |it| format!("{} {}", text(&it["action"]), name(it)))
    }

    /// Such as "restart Deployment/web".
    fn dangers(&self) -> BTreeSet<String> {
        self.list("dangers", |it| format!("{} {}", text(&it["kind"]), name(it)))
    }

    fn notes(&self, list: &str) -> String {
        Vec::from_iter(self.list(list, |it| format!("{} {}", name(it), text(&it["message"]))))
            .join("\n")
    }

    fn list(&self, list: &str, line: impl Fn(&Value) -> String) -> BTreeSet<String> {
        self.json()[list].as_array().unwrap().iter().map(line).collect()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn name(entry: &Value) -> String {
    format!("{}/{}", text(&entry["object"]["kind"]), text(&entry["object"]["name"]))
}

fn set<const N: usize>(lines: [&str; N]) -> BTreeSet<String> {
    lines.map(str::to_owned).into()
}

/// With `home` for the user's logins and cache. With --base, there is no kubeconfig.
fn plan_in(folder: &Path, home: &Path, flags: &str) -> Planned {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pawl"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home);
    command.envs((!flags.contains("--base")).then(|| ("KUBECONFIG", kubeconfig())));
    let output = command.current_dir(folder).arg("plan").args(flags.split(' ')).output().unwrap();
    let text =
        String::from_utf8(if output.stdout.is_empty() { output.stderr } else { output.stdout })
            .unwrap();
    Planned { code: output.status.code().unwrap(), text }
}

impl Site {
    /// The Kustomization `root` applies the folder of that name, which has itself and the sources.
    fn with_root(files: &[(&str, &str)]) -> Self {
        Self::with_root_in(World::new(), files)
    }

    fn with_root_in(world: World, files: &[(&str, &str)]) -> Self {
        let site = Self::in_world(world, &[("README", "")]);
        let source = |kind: &str, name: &str, url: &str| {
            json!({ "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": kind, "metadata": { "name": name, "namespace": site.namespace },
                "spec": { "url": url, "interval": "1h" } })
        };
        let sources = [
            source("GitRepository", "repo", &site.git.url),
            source("HelmRepository", "charts", &site.repository.url),
        ];
        let root = crate::deleting::with(
            &site.kustomization("root", "{}"),
            &format!("metadata: {{namespace: {}}}", site.namespace),
        );
        site.git.run(&format!("remote add origin {}", site.git.url));
        site.push(
            &[
                &[(
                    "root/sync.yaml",
                    &*format!("{root}\n---\n{}\n---\n{}", sources[0], sources[1]),
                )],
                files,
            ]
            .concat(),
        );
        site.apply(&root);
        site.synced("root");
        site
    }

    fn plan(&self, flags: &str) -> Planned {
        plan_in(
            &self.git.folder(),
            tempfile::tempdir().unwrap().path(),
            &format!("root -n {} {flags}", self.namespace),
        )
    }

    /// Of the last commit, which the controller has not fetched: against the cluster, and against the commit before.
    fn plans(&self) -> [Planned; 2] {
        ["-o json", "-o json --base HEAD~1"].map(|flags| self.plan(flags))
    }

    /// Commits, and leaves the source as it is. An empty text removes the file.
    fn propose(&self, files: &[(&str, &str)]) {
        let (removed, written): (Vec<_>, Vec<_>) =
            files.iter().partition(|(_, text)| text.is_empty());
        removed.iter().for_each(|(path, _)| _ = self.git.run(&format!("rm -q {path}")));
        self.git.commit(&written);
    }

    fn release_file(&self, name: &str, spec: &str) -> String {
        self.manifest(name, spec).to_string()
    }
}

#[test]
fn a_plan_leads_from_a_commit_to_the_fields_of_a_charts_objects_and_changes_nothing() {
    let site =
        Site::with_root(&[("root/a.yaml", &map("a", "one")), ("root/b.yaml", &map("b", "one"))]);
    let stamped = "{apiVersion: v1, kind: ConfigMap, metadata: {labels: {helm.sh/chart: 'objects-{{ .Chart.Version }}'}}}";
    let drawn = "{apiVersion: v1, kind: ConfigMap, data: {fixed: same, token: '{{ randAlpha 20 }}', at: 't{{ now | unixEpoch }}'}}";
    let release = |version: &str, note: &str| {
        let values = format!(
            "{{note: {note}, objects: {{stamped: {stamped}, drawn: {drawn}}}, hooks: {{migrate: {{events: pre-upgrade}}}}}}"
        );
        site.release_file(
            "app",
            &format!("{{chart: {{spec: {{version: {version}}}}}, values: {values}}}"),
        )
    };
    site.publish("objects", "2.0.0");
    site.push(&[("root/app.yaml", &release("1.0.0", "first"))]);
    site.ready("app");
    site.synced("root");
    for flags in ["-o text", "-o text --base HEAD"] {
        let unchanged = site.plan(flags);
        assert_eq!((unchanged.code, &*unchanged.text), (0, "No object would change.\n"));
    }

    site.propose(&[
        ("root/app.yaml", &release("2.0.0", "second")),
        ("root/b.yaml", ""),
        ("root/c.yaml", &map("c", "new")),
    ]);
    let written = || ["a", "b", "app", "drawn"].map(|name| site.written("ConfigMap", name));
    let before = written();
    for plan in site.plans() {
        let updated = ["HelmRelease/app", "ConfigMap/app", "ConfigMap/stamped", "ConfigMap/drawn"]
            .map(|it| format!("update {it}"));
        let expected = updated.into_iter().chain(set(["delete ConfigMap/b", "create ConfigMap/c"]));
        assert_eq!((plan.code, plan.changes()), (1, expected.collect()));
        assert_eq!(plan.dangers(), set(["deletion ConfigMap/b", "hook HelmRelease/app"]));
        assert_eq!(
            plan.json()["summary"],
            json!({ "create": 1, "update": 4, "replace": 0, "delete": 1, "held": 0 })
        );
    }
    for flags in ["-o text", "-o markdown --base HEAD~1"] {
        let text = site.plan(flags).text;
        assert_contains(
            &text,
            &[
                "data.note: first -> second",
                "data.version: 1.0.0 -> 2.0.0",
                "1 object only in its chart-version labels",
            ],
        );
        assert!(
            text.matches("-> (random)").count() == 2
                && !text.contains("stamped\n")
                && !text.contains("fixed"),
            "{text}"
        );
    }
    assert_eq!((written(), site.history("app")), (before, "1 deployed".to_owned()));
}

#[test]
fn what_fails_or_cannot_be_known_is_said_and_deletes_nothing() {
    let site = Site::with_root(&[("apps/a.yaml", &map("a", "one"))]);
    site.push(&[("root/apps.yaml", &site.kustomization("apps", "{}"))]);
    site.synced("apps");
    let future = "{apiVersion: later.pawl.test/v1, kind: Later, metadata: {name: soon}}";
    let needy = site.release_file("needy", "valuesFrom: [{kind: Secret, name: absent}]");
    site.propose(&[("root/later.yaml", future), ("root/needy.yaml", &needy)]);
    let [live, offline] = site.plans();
    assert_eq!(
        (live.code, live.changes()),
        (1, set(["create HelmRelease/needy", "create Later/soon"]))
    );
    assert_contains(
        &live.notes("unknowns"),
        &["Later/soon its CRD is not there yet", "needy cannot be worked out without Secret"],
    );
    assert_contains(&offline.notes("unknowns"), &["HelmRelease/needy is rendered without Secret"]);

    site.propose(&[
        ("apps/a.yaml", "a: ["),
        ("root/needy.yaml", &site.release_file("needy", "values: {broken: true}")),
    ]);
    for plan in site.plans() {
        assert_eq!(plan.code, 2);
        assert_contains(
            &plan.notes("failures"),
            &[
                "Kustomization/apps fails",
                "apps/a.yaml",
                "HelmRelease/needy fails",
                "configmap.yaml",
            ],
        );
        assert!(!plan.changes().iter().any(|it| it.starts_with("delete")), "{}", plan.text);
    }
    assert_contains(&site.plan("--base nowhere").text, &["has no commit \"nowhere\""]);
    site.git.run("remote set-url origin http://127.0.0.1:1/another");
    assert_contains(
        &site.plan("-o text").text,
        &["no Kustomization in the cluster applies ./root"],
    );
}

#[test]
fn diff_compares_one_kustomization_with_its_source_or_a_folder_and_any_kind_with_a_file() {
    let site = Site::with_root(&[("root/a.yaml", &map("a", "one"))]);
    assert_eq!(site.run("pawl diff ks root").stdout(), "No object would change.\n");
    site.patch("ConfigMap", "a", "data: {note: edited}");
    site.propose(&[("root/a.yaml", &map("a", "two"))]);
    assert_contains(&site.run("pawl diff ks root").out, &["data.note: edited -> one"]);
    let folder = site.git.folder().join("root");
    let local = site.run(&format!("pawl diff ks root --path {}", folder.display()));
    assert!(
        local.code == Some(1) && local.out.contains("data.note: edited -> two"),
        "{}{}",
        local.out,
        local.err
    );

    let file = folder.join("sync.yaml");
    let compare = format!("pawl diff gitrepository repo -f {}", file.display());
    assert_eq!(site.run(&compare).stdout(), "No object would change.\n");
    Repository::replace_in(&file, "\"1h\"", "\"2h\"");
    assert_contains(&site.run(&compare).out, &["spec.interval: 1h -> 2h"]);
}
