//! The controller's build, compared with `flux build kustomization` and `flux envsubst`.

use std::process::Command;

use pawl_kustomize::{
    Decrypt, DecryptError, Entry, Files, Folder, Overlay, Quota, Substitution, SubstitutionMode,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::alone::OBJECTS;
use crate::tree::{Tree, difference, documents, run};

const THING: &str = "apiVersion: a.test/v1\nkind: Thing\nmetadata:\n  name: ";

fn overlay(spec: &Value) -> Overlay {
    let variables = serde_json::from_value(spec["postBuild"]["substitute"].clone()).ok();
    let substitution =
        variables.map(|variables| Substitution { variables, mode: SubstitutionMode::Lenient });
    Overlay { substitution, ..serde_json::from_value(spec.clone()).unwrap() }
}

fn ours(tree: &Tree, spec: &str) -> Result<Vec<Value>, String> {
    let objects =
        overlay(&pawl_yaml::to_json(spec.as_bytes()).unwrap()).build(&tree.0, "./app/", None);
    Ok(objects.map_err(|error| error.to_string())?.into_iter().map(|it| it.value).collect())
}

/// Builds the folder `app`. A dry run asks no cluster.
fn real(tree: &Tree, spec: &str) -> Result<Vec<Value>, String> {
    let folder = tree.on_disk();
    let object = json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
        "metadata": { "name": "a", "namespace": "flux-system" },
        "spec": pawl_yaml::to_json(spec.as_bytes()).unwrap(),
    });
    std::fs::write(folder.path().join("ks.yaml"), object.to_string()).unwrap();
    let arguments = "build kustomization a --dry-run --path app --kustomization-file ks.yaml";
    let mut flux = Command::new("flux");
    flux.args(arguments.split(' ')).current_dir(&folder).env("KUBECONFIG", "none");
    let mut objects = documents(&run(&mut flux)?);
    for metadata in objects.iter_mut().filter_map(|it| it["metadata"].as_object_mut()) {
        let labels = metadata["labels"].as_object_mut().unwrap();
        labels.retain(|key, _| {
            !key.ends_with("fluxcd.io/name") && !key.ends_with("fluxcd.io/namespace")
        });
        if labels.is_empty() {
            metadata.remove("labels");
        }
    }
    Ok(objects)
}

#[track_caller]
fn same(tree: &Tree, spec: &str) {
    let [ours, real] = [ours(tree, spec), real(tree, spec)].map(|objects| {
        let mut texts: Vec<_> = objects.unwrap().iter().map(pawl_yaml::to_string).collect();
        texts.sort();
        texts.join("---\n")
    });
    assert!(ours == real, "{spec}\n{}", difference(&ours, &real));
}

#[test]
fn a_folder_without_a_kustomization_is_scanned() {
    let tree = Tree::new(&format!(
        "\n== app/b.yml\n{THING}b\n== app/a/deep/c.yaml\n{THING}c\n== app/.hidden/d.yaml\n{THING}d
== app/e.json\n{THING}e\n== app/README.md\nwords\n== app/empty.yaml\n
== app/k/kustomization.yaml\n{{resources: [f.yaml], namePrefix: p-}}
== app/k/f.yaml\n{THING}f\n== app/k/unlisted.yaml\n{THING}g"
    ));
    same(&tree, "{targetNamespace: x}");
    let names: Vec<_> =
        ours(&tree, "{}").unwrap().iter().map(|it| it["metadata"]["name"].clone()).collect();
    assert_eq!(names, ["d", "c", "b", "p-f"]);
    same(&Tree::new("\n== app/README.md\nwords"), "{}");
}

#[test]
fn the_spec_is_laid_over_the_kustomization() {
    let tree = Tree::new(&format!(
        "\n== app/kustomization.yaml
{{resources: [a.yaml], namespace: own, namePrefix: own-, images: [{{name: app, newTag: 3}}]}}
== app/a.yaml\n{OBJECTS}
== app/part/kustomization.yaml\n{{kind: Component, commonAnnotations: {{a: b}}}}"
    ));
    for spec in [
        "{targetNamespace: x, namePrefix: p-, nameSuffix: -s}",
        "images: [{name: app, digest: 'sha256:abc'}, {name: app-side, newName: other}]",
        "{components: [part, gone], ignoreMissingComponents: true}",
        "patches: [{target: {kind: Deployment}, patch: '- {op: replace, path: /spec/replicas, value: 2}'}]",
    ] {
        same(&tree, spec);
    }
    let renamed = ours(&tree, "images: [{name: app, newName: other}]").unwrap();
    assert_eq!(renamed[2]["spec"]["containers"][0]["image"], "other:3");
    let missing = ours(&tree, "components: [part, gone]").unwrap_err();
    assert_eq!(missing, "spec.components[1]: cannot read app/gone: it does not exist");
}

#[test]
fn what_cannot_be_read_is_never_taken_for_nothing() {
    let tree = Tree::new("\n== app/values.yaml\nreplicas: 1");
    assert!(real(&tree, "{}").is_err());
    assert!(
        ours(&tree, "{}")
            .unwrap_err()
            .starts_with("app/values.yaml:1: this is no Kubernetes object")
    );
    assert!(Overlay::default().build(&tree.0, "gone", None).unwrap_err().is_missing_folder());
}

#[test]
fn a_scan_follows_links_within_the_source_and_refuses_others_that_may_hold_manifests() {
    let build = |link: &str, target: &str| {
        let tree = Tree::new(&format!("\n== app/own/a.yaml\n{THING}a\n== shared/b.yaml\n{THING}b"));
        let folder = tree.on_disk();
        std::os::unix::fs::symlink(target, folder.path().join("app").join(link)).unwrap();
        let built = Overlay::default().build(&Folder::confined(&folder).unwrap(), "/app", None);
        built.map(|objects| objects.len()).map_err(|error| error.to_string())
    };
    assert_eq!(build("b.yaml", "../shared/b.yaml"), Ok(2));
    assert_eq!(build("more", "../shared"), Ok(2));
    assert_eq!(build("again", "own"), Ok(1));
    assert_eq!(build("README.md", "gone"), Ok(1));
    for (link, target, why) in [
        ("a.yaml", "gone", "it does not exist"),
        ("more", "../gone", "it does not exist"),
        ("more", "../..", "it is outside the source"),
        ("loop", ".", "it is a symbolic link that leads in a loop"),
        ("own/loop", "../..", "it is a symbolic link that leads in a loop"),
    ] {
        assert_eq!(build(link, target), Err(format!("app: cannot read app/{link}: {why}")));
    }
}

#[test]
fn a_build_ends_when_its_quota_says_no() {
    struct Rationed(Folder, usize);
    impl Files for Rationed {
        fn entry(&self, path: &str) -> std::io::Result<Entry> {
            self.0.entry(path)
        }
        fn read(&self, path: &str) -> std::io::Result<Vec<u8>> {
            self.0.read(path)
        }
        fn list(&self, path: &str) -> std::io::Result<Vec<String>> {
            self.0.list(path)
        }
        fn quota(&self) -> Option<Quota> {
            let most = self.1;
            Some(std::rc::Rc::new(move |bytes| bytes <= most))
        }
    }
    let maps = "{a: 1},".repeat(1000);
    let folder = Tree::new(&format!("\n== app/a.yaml\n{THING}a\nspec: [{maps}]")).on_disk();
    let build = |most| {
        Overlay::default().build(&Rationed(Folder::confined(&folder).unwrap(), most), "app", None)
    };
    assert_eq!(build(1 << 20).unwrap().len(), 1);
    assert!(build(500_000).unwrap_err().to_string().ends_with("there is no memory for it"));
}

const VARIABLES: &str = r#"postBuild: {substitute: {path: /usr/Lib/a.tar.gz, count: "3", flag: "yes", empty: "", lines: "a\nb", quote: '"', word: élan}}"#;

fn with_values(values: &[&str]) -> Tree {
    Tree::new(&format!("\n== app/a.yaml\n{THING}a\nspec: {}", json!(values)))
}

#[test]
fn expressions() {
    let values = r"${count} ${flag} ${quote}${count}${quote} ${gone} ${lines} $count $$count $${count} $$${count} a$ a}
        ${gone:=a} ${empty:-a} ${gone=a} ${count:=a} ${count:+a} ${gone:?a} ${gone:=} ${gone:=a${count}${gone:-$$b}}
        ${#word} ${word^} ${word^^} ${path,,} ${path,} ${path:5} ${path:5:3} ${path:99} ${path:a} ${path:${count}:99}
        ${path#*/} ${path##*/} ${path%.*} ${path%%.*} ${path#/[a-z]??} ${path#[^/]} ${path%[a-z]} ${path#*} ${path#[}
        ${path/a/b} ${path//a/b} ${path//\//-} ${path/.gz/} ${path/#\/usr/x} ${path/%gz/x} ${path/%gz/} ${path/a/${count}}";
    same(&with_values(&values.split_whitespace().collect::<Vec<_>>()), VARIABLES);
}

#[test]
fn malformed_expressions() {
    for value in ["${", "${}", "${a", "${a-b}", "${a.b}", "${a:=b", "${path/a}", "${path#}"] {
        let tree = with_values(&[value]);
        assert!(real(&tree, VARIABLES).is_err(), "{value}");
        assert!(
            ours(&tree, VARIABLES).unwrap_err().starts_with("app/a.yaml:1: Thing/a: "),
            "{value}"
        );
    }
    let nested = with_values(&[&"${a:=".repeat(10_000)]);
    assert!(ours(&nested, VARIABLES).unwrap_err().contains("32 nested substitutions"));
    let error = ours(&with_values(&[]), "postBuild: {substitute: {a-b: c}}").unwrap_err();
    assert!(error.starts_with("spec.postBuild: the variable \"a-b\" must be named"), "{error}");
}

#[test]
fn an_object_can_opt_out() {
    for map in ["labels", "annotations"] {
        let object =
            format!("{THING}a\n  {map}: {{kustomize.toolkit.fluxcd.io/substitute: disabled}}");
        same(&Tree::new(&format!("\n== app/a.yaml\n{object}\nspec: ${{count}} ${{")), VARIABLES);
    }
}

#[test]
fn strict_substitution() {
    let variables = [("empty".to_owned(), String::new())].into();
    let substitution = Some(Substitution { variables, mode: SubstitutionMode::Strict });
    let overlay = Overlay { substitution, ..Overlay::default() };
    let build = |value| overlay.build(&with_values(&[value]).0, "app", None);
    assert_eq!(build("a${empty}${gone:=b}").unwrap()[0].value["spec"], json!(["ab"]));
    let error = build("${gone}").unwrap_err().to_string();
    assert_eq!(
        error,
        "app/a.yaml:1: Thing/a: the variable \"gone\" is not set (set it, give it a default, or write `$${` for the text itself)"
    );
}

#[test]
fn without_variables_expressions_are_only_checked() {
    let substitution =
        Some(Substitution { mode: SubstitutionMode::CheckOnly, ..Substitution::default() });
    let overlay = Overlay { substitution, ..Overlay::default() };
    let kept = ["${a:=b}", "$${a}", "${not valid}"];
    assert_eq!(
        overlay.build(&with_values(&kept).0, "app", None).unwrap()[0].value["spec"],
        json!(kept)
    );
    let error = overlay.build(&with_values(&["${gone}"]).0, "app", None).unwrap_err();
    assert!(error.to_string().contains("\"gone\" is not set"), "{error}");
}

/// An object of this kind, with `value` substituted into `stringData`.
fn substituted(kind: &str, fields: &str, value: &str) -> Value {
    let tree = Tree::new(&format!(
        "\n== app/a.yaml\napiVersion: v1\nkind: {kind}\nmetadata: {{name: a}}\nstringData: {fields}"
    ));
    let spec = json!({ "postBuild": { "substitute": { "v": value } } });
    overlay(&spec).build(&tree.0, "app", None).unwrap()[0].value["stringData"].take()
}

#[test]
fn a_value_gets_its_type_as_in_flux() {
    let variables = json!({
        "list": "[a, 1]", "map": "{a: b}", "quoted": "'a #b'", "tagged": "!!str 1", "null": "~", "mode": "0644",
        "pair": "a: b", "empty": "",
    });
    let object = "spec: {list: '${list}', map: '${map}', quoted: '${quoted}', tagged: '${tagged}', none: '${null}', \
                  mode: '${mode}', items: ['${pair}'], 'key-${mode}': 'a ${empty}', text: 'a: ${mode}', block: \"${list}\\n\"}";
    let tree = Tree::new(&format!("\n== app/a.yaml\n{THING}a\n{object}"));
    same(&tree, &json!({ "postBuild": { "substitute": variables } }).to_string());
}

#[test]
fn a_value_is_never_taken_for_a_comment_an_anchor_or_a_tag() {
    for value in [
        "#a", "&a", "!a", "*a", "a #b", "1 #b", "&a 1", "a: b", "|", ">-", "[a", "\"a", "@a",
        "- a", " a ", "a'b\\n",
    ] {
        let fields = r#"{whole: "${v}", quoted: "x: ${v}", block: "x\n${v}\n"}"#;
        let expected = json!({ "whole": value, "quoted": format!("x: {value}"), "block": format!("x\n{value}\n") });
        assert_eq!(substituted("Thing", fields, value), expected);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(45), failure_persistence: None, ..Config::default() })]

    /// A value between quotes asks for what is between them, as in Flux.
    #[test]
    fn any_password_arrives_whole_in_a_secret(password in r"[!#-&(-~é][ -~é\t]{0,8}|null|~|0[0-9]{3}|1e3|true") {
        let expected = json!({ "a": password, "b": format!("x{password}") });
        prop_assert_eq!(substituted("Secret", r#"{a: "${v}", b: "x${v}"}"#, &password), expected);
    }
}

#[test]
fn a_file_is_read_or_refused_however_its_name_is_spelled() {
    for name in ["a.YAML", "a.Yml", "a.yaml ", "a.yaml.", "Kustomization.yaml"] {
        let tree = Tree::new("").with(&format!("app/{name}"), format!("{THING}a"));
        assert_eq!(ours(&tree, "{}").unwrap().len(), 1, "{name}");
    }
    for name in
        ["Kustomization.YAML", "kustomization.Yml", "kustomization", "base/KUSTOMIZATION.yaml"]
    {
        for text in [
            "resources: [a.json]",
            "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}",
            "",
        ] {
            let error = ours(&Tree::new("").with(&format!("app/{name}"), text), "{}").unwrap_err();
            assert!(error.contains(&format!("app/{name} is not read")), "{error}");
        }
    }
}

#[test]
fn a_kustomization_must_say_that_it_has_no_resources() {
    let build = |text: &str| ours(&Tree::new("").with("app/kustomization.yaml", text), "{}");
    let generator = "configMapGenerator: [{name: a}]";
    for rest in ["", "namespace: a", generator] {
        let error = build(&format!("resources:\n# - a.yaml\n{rest}")).unwrap_err();
        assert!(
            error.starts_with("app/kustomization.yaml:1: ") && error.contains("`resources: []`"),
            "{error}"
        );
        assert!(build(&format!("resources: []\n{rest}")).is_ok());
    }
    assert!(
        build("# resources: [a.yaml]\nnamespace: a").unwrap_err().contains("lists no resources")
    );
    assert_eq!(build(generator).unwrap().len(), 1);
}

#[test]
fn a_value_that_flux_cannot_parse_is_text() {
    let tree = with_values(&["${quote}a"]);
    assert!(real(&tree, VARIABLES).is_err());
    assert_eq!(ours(&tree, VARIABLES).unwrap()[0]["spec"], json!(["\"a"]));
}

#[test]
fn substitution_cannot_make_two_objects_one() {
    let tree = Tree::new(&format!("\n== app/a.yaml\n{THING}a${{empty}}\n---\n{THING}a"));
    assert_eq!(
        ours(&tree, VARIABLES).unwrap_err(),
        "app/a.yaml:6: Thing/a is already defined at app/a.yaml:1"
    );
}

/// Puts the name that it was given in place of `SEALED`.
struct Unsealer;

impl Decrypt for Unsealer {
    fn file(&self, name: &str, content: Vec<u8>) -> Result<Vec<u8>, DecryptError> {
        Ok(String::from_utf8(content)?.replace("SEALED", name).into())
    }

    fn env_file(&self, path: &str, content: Vec<u8>) -> Result<Vec<u8>, DecryptError> {
        self.file(&format!("env {path}"), content)
    }

    fn object(&self, object: &mut Value) -> Result<(), DecryptError> {
        object["opened"] = json!("${count}");
        Ok(())
    }
}

#[test]
fn secrets_and_patches_are_decrypted_before_substitution() {
    let tree = Tree::new(
        "configMapGenerator: [{name: a, files: [file]}]
secretGenerator: [{name: a, files: [key.json=file], envs: [file]}]
patches: [{path: patch.yaml, target: {kind: Secret}}]
== file\nA=SEALED\n== patch.yaml\n- {op: add, path: /patched, value: SEALED}",
    );
    let overlay = overlay(&pawl_yaml::to_json(VARIABLES.as_bytes()).unwrap());
    let objects = overlay.build(&tree.0, "", Some(&Unsealer)).unwrap();
    let (config_map, secret) = (&objects[0].value, &objects[1].value);
    assert_eq!(config_map["data"]["file"], "A=SEALED\n");
    // "env file" and "A=key.json\n"
    assert_eq!(secret["data"], json!({ "A": "ZW52IGZpbGU=", "key.json": "QT1rZXkuanNvbgo=" }));
    assert_eq!((&secret["patched"], &secret["opened"]), (&json!("patch.yaml"), &json!(3)));

    let error = overlay.build(&tree.with("patch.yaml", [0xFF]).0, "", Some(&Unsealer)).unwrap_err();
    assert!(error.to_string().starts_with("patch.yaml: cannot decrypt: "), "{error}");
}
