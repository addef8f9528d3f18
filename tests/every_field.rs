//! Every field of a HelmRelease's spec is set by some conformance test, which shows it at work or refused by name.
//!
//! Those tests list the fields that they set beside the cluster's kubeconfig. Cargo runs them first.

#![cfg(test)]

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;

fn leaves(schema: &Value, path: &str, found: &mut BTreeSet<String>) {
    match (schema["properties"].as_object(), schema.get("items")) {
        (Some(fields), _) => {
            fields.iter().for_each(|(name, field)| leaves(field, &format!("{path}.{name}"), found))
        }
        (None, Some(items)) => leaves(items, path, found),
        (None, None) => _ = found.insert(path.to_owned()),
    }
}

#[test]
fn every_field_of_the_spec_is_exercised() {
    let (crds, mut unset) = (pawl_api::crds(), BTreeSet::new());
    leaves(
        &crds[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"],
        "spec",
        &mut unset,
    );
    assert!(unset.contains("spec.upgrade.strategy.retryInterval"));
    let kubeconfig = PathBuf::from(
        std::env::var_os("PAWL_TEST_KUBECONFIG").expect("a test cluster: run `make test`"),
    );
    let set = std::fs::read_to_string(kubeconfig.with_file_name("fields"))
        .expect("the conformance tests to have run");
    set.lines().for_each(|path| _ = unset.remove(path));
    assert!(unset.is_empty(), "no test sets {unset:#?}");
}
