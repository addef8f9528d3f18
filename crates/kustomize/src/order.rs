//! The order of a build's objects.

use crate::error::Problem;
use crate::resource::{Gvk, Resource};

const FIRST: [&str; 22] = [
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PodSecurityPolicy",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
    "ConfigMap",
    "Secret",
    "Endpoints",
    "Service",
    "LimitRange",
    "PriorityClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
const LAST: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Order {
    /// By kind, then by namespace and name.
    Legacy,
    /// As they were read.
    Fifo,
}

#[derive(Debug, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SortOptions {
    order: Order,
    legacy_sort_options: Option<Kinds>,
}

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Kinds {
    order_first: Vec<String>,
    order_last: Vec<String>,
}

pub(crate) fn sort(
    resources: &mut [Resource],
    options: Option<&SortOptions>,
    default: Order,
) -> Result<(), Problem> {
    let kinds = options.and_then(|it| it.legacy_sort_options.as_ref());
    match (options.map_or(default, |it| it.order), kinds) {
        (Order::Fifo, None) => {}
        (Order::Fifo, Some(_)) => {
            return Err(Problem::Invalid("legacySortOptions needs `order: legacy`"));
        }
        (Order::Legacy, _) => resources.sort_by_cached_key(|resource| {
            let id = resource.id();
            let (usual, name) = kind_key(id.gvk);
            let rank = kinds.map_or(usual, |it| rank(id.gvk.kind, &it.order_first, &it.order_last));
            let is_core_namespace = id.gvk.kind == "Namespace" && id.gvk.group.is_empty();
            (
                rank,
                !(is_core_namespace && rank != 0),
                name,
                format!("{}|{}", or_last(id.namespace), id.name),
            )
        }),
    }
    Ok(())
}

/// Sorts kinds in the usual order.
pub(crate) fn kind_key(gvk: Gvk<'_>) -> (isize, String) {
    (rank(gvk.kind, &FIRST, &LAST), [gvk.group, gvk.version, gvk.kind].map(or_last).join("_"))
}

fn rank(kind: &str, first: &[impl AsRef<str>], last: &[impl AsRef<str>]) -> isize {
    let late = last.iter().rposition(|it| it.as_ref() == kind).map(|at| at as isize + 1);
    let early = first.iter().rev().position(|it| it.as_ref() == kind).map(|at| -1 - at as isize);
    late.or(early).unwrap_or(0)
}

/// What is missing sorts after every name.
fn or_last(part: &str) -> &str {
    if part.is_empty() { "~" } else { part }
}
