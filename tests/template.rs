//! `pawl template` takes Helm's flags and prints what Helm prints.
#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const PAWL: &str = env!("CARGO_BIN_EXE_pawl");

const FILES: &[(&str, &str)] = &[
    ("chart/Chart.yaml", "{apiVersion: v2, name: flags, version: 1.0.0}"),
    ("chart/crds/crd.yaml", "kind: CustomResourceDefinition\n"),
    (
        "chart/templates/shown.yaml",
        "kind: Service\n# {{ toJson .Values }} {{ typeOf .Values.v }} {{ .Release }}\n\
         # {{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.APIVersions.Has \"b/v1\" }}\n\
         ---\nkind: Secret\n\n",
    ),
    (
        "chart/templates/hooks.yaml",
        "kind: Pod\n---\nmetadata: {annotations: {helm.sh/hook: test}}\n\
         ---\nmetadata: {annotations: {helm.sh/hook: pre-install}}\n",
    ),
    ("one.yaml", "{v: 1, m: {a: 1}}"),
    ("two.yaml", "{v: 2, m: {b: 2}}"),
];

fn workspace(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("template").join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    for (name, text) in FILES {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn template(program: &str, folder: &Path, arguments: &str) -> Output {
    Command::new(program)
        .arg("template")
        .args(arguments.split(' '))
        .current_dir(folder)
        .env("KUBECONFIG", folder.join("none"))
        .env_remove("HELM_NAMESPACE")
        .stdin(fs::File::open(folder.join("two.yaml")).unwrap())
        .output()
        .expect("these tests need Helm 4.2 as `helm` on PATH")
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn flags_work_as_in_helm() {
    let folder = workspace("flags");
    for arguments in [
        "./chart",
        "web ./chart -n apps --is-upgrade --kube-version 1.29 -a a/v1,b/v1",
        "web ./chart --include-crds --skip-tests",
        "web ./chart --no-hooks",
        "web ./chart -f two.yaml --values one.yaml",
        "web ./chart -f one.yaml,-",
        "web ./chart --set v=3 --set-json v=4 -f one.yaml",
        r#"web ./chart --set-json {"m":{"c":[3]}} -f one.yaml --set-string v=5 --set v=6"#,
        "web ./chart --set-literal v=a,b\\c --set-file v=one.yaml,w=two.yaml",
        "web ./chart -s templates/shown.yaml -s templates/h*.yaml",
        "web ./chart --include-crds --show-only crds/crd.yaml",
    ] {
        let [ours, helms] = [PAWL, "helm"].map(|p| printed(template(p, &folder, arguments)));
        assert_eq!(ours, helms, "{arguments}");
    }
}

#[test]
fn an_output_folder_is_filled_as_by_helm() {
    let results = [(PAWL, "ours"), ("helm", "helms")].map(|(program, name)| {
        let folder = workspace(name);
        let run = || template(program, &folder, "web ./chart --include-crds --output-dir out");
        // The second run must replace what the first wrote.
        let reports = [printed(run()), printed(run())];
        let files = ["crds/crd.yaml", "templates/shown.yaml", "templates/hooks.yaml"];
        (
            reports,
            files.map(|file| fs::read_to_string(folder.join("out/flags").join(file)).unwrap()),
        )
    });
    assert_eq!(results[0], results[1]);
}

#[test]
fn mistakes_are_named() {
    let folder = workspace("mistakes");
    for (arguments, message) in [
        ("web ./absent", "./absent"),
        ("web one.yaml", "not a valid chart archive"),
        ("web ./chart -f absent.yaml", "cannot read absent.yaml"),
        ("web ./chart --set a.b", "invalid --set a.b"),
        ("web ./chart --set-file a=absent.txt", "cannot read absent.txt"),
        ("web ./chart --kube-version latest", "invalid Kubernetes version"),
        ("web ./chart -s templates/absent.yaml", "could not find template templates/absent.yaml"),
    ] {
        assert!(!template("helm", &folder, arguments).status.success(), "{arguments}");
        let output = template(PAWL, &folder, arguments);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && stderr.contains(message), "{stderr}");
        assert!(output.stdout.is_empty(), "{arguments}");
    }
}
