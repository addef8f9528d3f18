//! Finds the fields of built-in kinds that Kubernetes does not know. In a cluster, they would be left out.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    admissionregistration, apps, autoscaling, batch, core, networking, policy, rbac, scheduling,
    storage,
};
use pawl_cluster::Object;
use serde_json::Value;

use super::count_failure;
use crate::cli::catalog::Catalog;

/// The minor version of Kubernetes whose schemas k8s-openapi is built with.
const MINOR: u32 = 34;

type Make = fn() -> schemars::Schema;

macro_rules! kinds {
    ($($group:ident::$version:ident::{$($kind:ident),*};)*) => {
        [$($(kind::<$group::$version::$kind>(),)*)*]
    };
}

fn kind<K: k8s_openapi::Resource + schemars::JsonSchema>() -> ((&'static str, &'static str), Make) {
    ((K::API_VERSION, K::KIND), || schemars::schema_for!(K))
}

/// Returns how many objects have such a field.
pub(super) fn check_all(catalog: &Catalog, kube_version: Option<&str>) -> usize {
    // A later version may know more fields.
    if kube_version
        .and_then(|it| it.split('.').nth(1)?.parse::<u32>().ok())
        .is_some_and(|it| it > MINOR)
    {
        return 0;
    }
    let kinds = HashMap::from(kinds! {
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration};
        apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
        autoscaling::v2::{HorizontalPodAutoscaler};
        batch::v1::{CronJob, Job};
        core::v1::{ConfigMap, Endpoints, LimitRange, Namespace, PersistentVolume, PersistentVolumeClaim, Pod};
        core::v1::{ResourceQuota, Secret, Service, ServiceAccount};
        networking::v1::{Ingress, IngressClass, NetworkPolicy};
        policy::v1::{PodDisruptionBudget};
        rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
        scheduling::v1::{PriorityClass};
        storage::v1::{CSIDriver, StorageClass};
    });
    let (mut schemas, mut failures) = (HashMap::new(), 0);
    for object in catalog.built().iter().filter(|it| !catalog.is_skipped(it)) {
        if let Some((kind, make)) =
            kinds.get_key_value(&(&*object.id.api_version, &*object.id.kind))
        {
            failures += count_failure(
                object,
                &check(object, schemas.entry(*kind).or_insert_with(make).as_value()),
            );
        }
    }
    failures
}

fn check(object: &Object, schema: &Value) -> Result<()> {
    let mut unknown = Vec::new();
    find_unknown(object.body(), (schema, schema), "", &mut unknown);
    unknown.retain(|path| path != ".sops" && !path.starts_with(".status"));
    let place = object.origin.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
    ensure!(unknown.is_empty(), "Kubernetes 1.{MINOR} has no field {}{place}", unknown.join(", "));
    Ok(())
}

fn find_unknown(
    value: &Value,
    (schema, root): (&Value, &Value),
    path: &str,
    unknown: &mut Vec<String>,
) {
    let target = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
    let schema = target.unwrap_or(schema);
    match (value, schema["properties"].as_object()) {
        (Value::Object(fields), Some(known)) => {
            for (name, field) in fields {
                match known.get(name) {
                    Some(inner) => {
                        find_unknown(field, (inner, root), &format!("{path}.{name}"), unknown)
                    }
                    None => unknown.push(format!("{path}.{name}")),
                }
            }
        }
        (Value::Array(items), _) => {
            for (index, item) in items.iter().enumerate() {
                find_unknown(item, (&schema["items"], root), &format!("{path}[{index}]"), unknown);
            }
        }
        _ => {}
    }
}
