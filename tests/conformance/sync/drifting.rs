//! `pawl.dev/drift: warn`.

use super::{KIND, Site, map};
use crate::support::assert_contains;

#[test]
fn drift_is_reported_and_left_until_a_commit_changes_the_manifests() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one")), ("app/b.yaml", &map("b", "one"))]);
    site.sync("app", "{}");
    site.synced("app");
    site.annotate(KIND, "app", "pawl.dev/drift: warn");
    assert_eq!(site.request(KIND, "app", &[]).verdict("Drifted"), "False/NoDriftDetected");

    site.patch("ConfigMap", "a", "data: {note: edited}");
    site.delete("ConfigMap", "b");
    site.controller.restart();
    site.push(&[("other.txt", "x")]);
    site.synced("app");
    let drifted = site.request(KIND, "app", &[]);
    assert_eq!(
        [drifted.verdict("Drifted"), drifted.verdict("Ready")],
        ["True/DriftDetected", "True/ReconciliationSucceeded"]
    );
    assert_contains(drifted.message("Drifted"), &["/a differs", "/b is missing"]);
    assert!(site.note("a") == "edited" && !site.exists("ConfigMap", "b"));

    site.push(&[("app/b.yaml", &map("b", "two"))]);
    assert_eq!(site.synced("app").verdict("Drifted"), "False/NoDriftDetected");
    assert_eq!([site.note("a"), site.note("b")], ["one", "two"]);

    site.patch("ConfigMap", "a", "data: {note: edited}");
    site.annotate(KIND, "app", "pawl.dev/drift: null");
    assert!(site.request(KIND, "app", &[]).condition("Drifted").is_null());
    assert_eq!(site.note("a"), "one");
}
