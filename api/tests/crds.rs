//! The generated CRDs: that `config/crd` is current, and that they admit all that Flux's do.

#![cfg(test)]

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

#[test]
fn the_generated_files_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../config/crd");
    let expected: BTreeMap<String, String> = pawl_api::crds()
        .iter()
        .map(|crd| {
            let text =
                format!("# Generated from api/ by `make crds`.\n{}", pawl_yaml::to_string(crd));
            (format!("{}.yaml", crd["metadata"]["name"].as_str().unwrap()), text)
        })
        .collect();
    if std::env::var_os("PAWL_UPDATE_CRDS").is_some() {
        std::fs::create_dir_all(&folder).unwrap();
        for (name, text) in &expected {
            std::fs::write(folder.join(name), text).unwrap();
        }
    }
    let found: BTreeMap<String, String> = std::fs::read_dir(&folder)
        .unwrap()
        .map(Result::unwrap)
        .map(|file| {
            (file.file_name().into_string().unwrap(), std::fs::read_to_string(file.path()).unwrap())
        })
        .collect();
    assert!(found == expected, "config/crd is stale: run `make crds`");
}

#[test]
fn the_schemas_are_a_superset_of_those_that_flux_installs() {
    let output = Command::new("flux")
        .args(["install", "--export", "--components-extra"])
        .arg("source-watcher,image-reflector-controller,image-automation-controller")
        .output()
        .expect("flux on PATH: use `make test`");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let installed: Vec<Value> = pawl_yaml::documents(&output.stdout).map(Result::unwrap).collect();

    let mut additions = Vec::new();
    for ours in pawl_api::crds().into_iter().filter(|crd| crd["spec"]["group"] != "pawl.dev") {
        let theirs = installed
            .iter()
            .find(|crd| crd["metadata"]["name"] == ours["metadata"]["name"])
            .unwrap();
        for name in ["kind", "plural", "singular", "shortNames"] {
            assert_eq!(ours["spec"]["names"][name], theirs["spec"]["names"][name]);
        }
        assert_eq!(ours["spec"]["scope"], theirs["spec"]["scope"]);
        // Flux 2.8 still has deprecated versions of the notification and image kinds, which 2.9 has dropped.
        let versions = theirs["spec"]["versions"].as_array().unwrap().iter();
        let [theirs] = Vec::from_iter(versions.filter(|it| it["deprecated"] != true))[..] else {
            panic!("{} has several versions", ours["metadata"]["name"])
        };
        let kind = ours["spec"]["names"]["kind"].as_str().unwrap();
        let (ours, theirs) = (&ours["spec"]["versions"][0], theirs);
        for part in ["name", "subresources", "additionalPrinterColumns"] {
            assert_eq!(ours[part], theirs[part], "{kind}: {part}");
        }
        compare(
            kind,
            &ours["schema"]["openAPIV3Schema"],
            &theirs["schema"]["openAPIV3Schema"],
            &mut additions,
        );
    }
    assert_eq!(
        additions,
        [
            "HelmRelease.spec.healthCheckExprs[].kind is optional",
            "HelmRelease.spec.postRenderStrategy",
            "HelmRelease.spec.upgrade.chartNameChangeStrategy",
            "HelmRelease.spec.valuesFrom[].literal",
            "GitRepository.spec.provider can be aws",
            "OCIRepository.spec.verify.trustedRootSecretRef",
            "ArtifactGenerator.spec.artifacts[].name has no pattern",
            "ArtifactGenerator.spec.commonMetadata",
            "ArtifactGenerator.spec.pathPattern",
            "Kustomization.spec.buildMetadata",
            "Kustomization.spec.healthCheckExprs[].kind is optional",
            "Kustomization.spec.ignore",
            "Kustomization.spec.postBuild.substituteStrategy",
            "Alert.spec.eventSources[].kind can be EtcdCluster",
            "Alert.spec.eventSources[].kind can be Receiver",
            "Alert.spec.eventSources[].kind can be RolloutPolicy",
            "Receiver.spec has rules",
            "Receiver.spec.secretRef is optional",
            "Receiver.spec.oidcProviders",
            "Receiver.spec.resources[].filter",
            "Receiver.spec.resources[].kind can be EtcdCluster",
            "Receiver.spec.resources[].kind can be Receiver",
            "Receiver.spec.resources[].kind can be RolloutPolicy",
            "Receiver.spec.type can be generic-oidc",
            "ImageUpdateAutomation.spec.git.commit.signingKey.type",
        ],
        "the additions are those of Flux 2.9, and three more kinds that can be selected"
    );
}

fn compare(path: &str, ours: &Value, theirs: &Value, additions: &mut Vec<String>) {
    let exact = ["type", "default", "minLength", "maxLength", "nullable"];
    for key in exact.into_iter().chain(["x-kubernetes-preserve-unknown-fields"]) {
        assert_eq!(ours[key], theirs[key], "{path}: {key}");
    }
    match ours["pattern"].is_null() && !theirs["pattern"].is_null() {
        true => additions.push(format!("{path} has no pattern")),
        false => assert_eq!(ours["pattern"], theirs["pattern"], "{path}: pattern"),
    }
    assert_eq!(ours["minimum"].as_f64(), theirs["minimum"].as_f64(), "{path}: minimum");
    let (we_offer, they_offer) = (sorted(&ours["enum"]), sorted(&theirs["enum"]));
    for choice in &they_offer {
        assert!(we_offer.contains(choice), "{path} cannot be {choice}");
    }
    let added = we_offer.iter().filter(|choice| !they_offer.contains(choice));
    additions.extend(added.map(|choice| format!("{path} can be {choice}")));
    if !theirs["format"].is_null() {
        assert_eq!(ours["format"], theirs["format"], "{path}: format");
    }
    // What the rules refuse is shown against the API server, in the conformance tests.
    let rules = "x-kubernetes-validations";
    assert!(!ours[rules].is_null() || theirs[rules].is_null(), "{path} has no rules");
    additions.extend(
        (!ours[rules].is_null() && theirs[rules].is_null()).then(|| format!("{path} has rules")),
    );

    let (we_require, they_require) = (sorted(&ours["required"]), sorted(&theirs["required"]));
    for field in &we_require {
        assert!(they_require.contains(field), "{path}.{field} is optional in Flux");
    }
    let relaxed = they_require.iter().filter(|field| !we_require.contains(field));
    additions.extend(relaxed.map(|field| format!("{path}.{field} is optional")));

    for (key, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if !(ours[key].is_null() && theirs[key].is_null()) {
            compare(&format!("{path}{suffix}"), &ours[key], &theirs[key], additions);
        }
    }
    for field in theirs["properties"].as_object().into_iter().flat_map(|fields| fields.keys()) {
        assert!(ours["properties"].get(field).is_some(), "{path}.{field} is missing");
    }
    for (field, schema) in ours["properties"].as_object().into_iter().flatten() {
        match theirs["properties"].get(field) {
            Some(theirs) => compare(&format!("{path}.{field}"), schema, theirs, additions),
            None => additions.push(format!("{path}.{field}")),
        }
    }
}

fn sorted(list: &Value) -> Vec<&str> {
    let mut items: Vec<&str> =
        list.as_array().into_iter().flatten().map(|item| item.as_str().unwrap()).collect();
    items.sort_unstable();
    items
}
