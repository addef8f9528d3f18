//! What differs between the versions of Kubernetes and Helm that the suite runs with.

use std::sync::LazyLock;

use super::{skip, tools, yaml};

pub(crate) fn kubernetes_minor() -> u32 {
    static MINOR: LazyLock<u32> = LazyLock::new(|| {
        let version =
            yaml(&tools::run("kubectl", &["get", "--raw", "/version"], "default").stdout());
        version["minor"].as_str().unwrap().trim_end_matches('+').parse().unwrap()
    });
    *MINOR
}

/// `None`, with the skip recorded, if the cluster has no ValidatingAdmissionPolicy.
pub(crate) fn admission_policies() -> Option<()> {
    if kubernetes_minor() >= 30 { Some(()) } else { skip("Kubernetes 1.30") }
}

/// The field of a Job's spec that keeps it from running, so that the test can end it.
pub(crate) fn manual_job() -> &'static str {
    if kubernetes_minor() >= 32 { "managedBy: pawl.test/manual" } else { "parallelism: 0" }
}

pub(crate) fn helm_applies_server_side() -> bool {
    static IS_3: LazyLock<bool> = LazyLock::new(|| {
        tools::run("helm", &["version", "--short"], "default").stdout().starts_with("v3.")
    });
    !*IS_3
}

/// Lets Helm overwrite pawl's fields, as Helm 3 does unasked.
pub(crate) fn overwriting(command: &str) -> String {
    let flag = if helm_applies_server_side() { " --force-conflicts" } else { "" };
    format!("{command}{flag}")
}
