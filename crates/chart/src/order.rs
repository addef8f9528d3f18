//! The order in which Helm installs and uninstalls kinds.

use std::cmp::Ordering;

#[rustfmt::skip]
const INSTALL: &[&str] = &[
    "PriorityClass", "Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange",
    "PodSecurityPolicy", "PodDisruptionBudget", "ServiceAccount", "Secret", "SecretList",
    "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim",
    "CustomResourceDefinition", "ClusterRole", "ClusterRoleList", "ClusterRoleBinding",
    "ClusterRoleBindingList", "Role", "RoleList", "RoleBinding", "RoleBindingList", "Service",
    "DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment",
    "HorizontalPodAutoscaler", "StatefulSet", "Job", "CronJob", "IngressClass", "Ingress",
    "APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration",
];

/// Compares kinds as Helm does for an install. Kinds that it does not know come last, by name.
pub fn install_order(kind_a: &str, kind_b: &str) -> Ordering {
    install_rank(kind_a).cmp(&install_rank(kind_b))
}

fn install_rank(kind: &str) -> (usize, &str) {
    (INSTALL.iter().position(|known| *known == kind).unwrap_or(INSTALL.len()), kind)
}

/// Compares kinds as Helm does for an uninstall. Kinds that it does not know come last, by name.
pub fn uninstall_order(kind_a: &str, kind_b: &str) -> Ordering {
    uninstall_rank(kind_a).cmp(&uninstall_rank(kind_b))
}

/// The reverse of an install, except that Services go right after IngressClasses, before workloads.
fn uninstall_rank(kind: &str) -> (usize, &str) {
    let place = if kind == "Service" { "IngressClass" } else { kind };
    (INSTALL.iter().rev().position(|known| *known == place).unwrap_or(INSTALL.len()), kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uninstall_removes_services_before_workloads_and_unknown_kinds_last() {
        let mut kinds =
            ["Zebra", "Namespace", "CronJob", "Apple", "Service", "Role", "IngressClass", "Pod"];
        kinds.sort_by(|a, b| uninstall_order(a, b));
        assert_eq!(
            kinds,
            ["IngressClass", "Service", "CronJob", "Pod", "Role", "Namespace", "Apple", "Zebra"]
        );
    }
}
