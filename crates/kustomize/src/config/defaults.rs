//! What kustomize knows of Kubernetes' kinds without being told, gaps included.
//!
//! A kind is written `Kind`, `Kind.group` or `Kind.group/version`, and `*` is any. In a path,
//! `{a,b}` is each of `a` and `b`, and `POD` is the pod spec of the kind.

use std::sync::LazyLock;

use super::{Config, NameReference};
use crate::fields::FieldSpec;

/// Kinds, and a path in them.
type Rows<'a> = &'a [(&'a str, &'a str)];

pub(crate) static DEFAULTS: LazyLock<Config> = LazyLock::new(|| Config {
    name_prefix: found(&[("*", "metadata/name")]),
    name_suffix: found(&[("*", "metadata/name")]),
    namespace: [made(NAMESPACES), found(CONVERSION_NAMESPACE)].concat(),
    common_labels: [made(SELECTORS), found(OPTIONAL_SELECTORS), made(LABELS)].concat(),
    labels: Vec::new(),
    template_labels: made(LABELS),
    common_annotations: made(ANNOTATIONS),
    var_reference: found(VARS),
    images: made(&[(
        "*",
        "spec/{,template/spec/}{containers[]/image,initContainers[]/image,volumes[]/image/reference}",
    )]),
    replicas: made(&[("Deployment ReplicationController ReplicaSet StatefulSet", "spec/replicas")]),
    name_reference: REFERENCES.iter().flat_map(|(kinds, rows)| references(kinds, rows)).collect(),
});

const NAMESPACES: Rows = &[
    ("Namespace", "metadata/name"),
    ("APIService.apiregistration.k8s.io", "spec/service/namespace"),
];

const CONVERSION_NAMESPACE: Rows = &[(
    "CustomResourceDefinition.apiextensions.k8s.io",
    "spec/conversion/webhook/clientConfig/service/namespace",
)];

const LABELS: Rows = &[
    ("*", "metadata/labels"),
    ("Deployment ReplicaSet DaemonSet StatefulSet.apps", "spec/template/metadata/labels"),
    ("ReplicationController./v1 Job.batch", "spec/template/metadata/labels"),
    ("StatefulSet.apps", "spec/volumeClaimTemplates[]/metadata/labels"),
    ("CronJob.batch", "spec/jobTemplate/{,spec/template/}metadata/labels"),
];

const ANNOTATIONS: Rows = &[
    ("*", "metadata/annotations"),
    ("Deployment ReplicaSet DaemonSet StatefulSet", "spec/template/metadata/annotations"),
    ("ReplicationController./v1 Job.batch", "spec/template/metadata/annotations"),
    ("CronJob.batch", "spec/jobTemplate/{,spec/template/}metadata/annotations"),
];

const SELECTORS: Rows = &[
    ("Service./v1 ReplicationController./v1", "spec/selector"),
    ("Deployment ReplicaSet DaemonSet StatefulSet.apps", "spec/selector/matchLabels"),
];

const OPTIONAL_SELECTORS: Rows = &[
    (
        "Deployment.apps StatefulSet.apps",
        "POD/affinity/{podAffinity,podAntiAffinity}/{preferredDuringSchedulingIgnoredDuringExecution/\
         podAffinityTerm,requiredDuringSchedulingIgnoredDuringExecution}/labelSelector/matchLabels",
    ),
    ("Deployment.apps StatefulSet.apps", "POD/topologySpreadConstraints/labelSelector/matchLabels"),
    ("Job.batch PodDisruptionBudget.policy", "spec/selector/matchLabels"),
    ("CronJob.batch", "spec/jobTemplate/spec/selector/matchLabels"),
    ("NetworkPolicy.networking.k8s.io", "spec/{,ingress/from/,egress/to/}podSelector/matchLabels"),
];

const VARS: Rows = &[
    ("*", "metadata/{labels,annotations}"),
    (
        "Pod Deployment ReplicaSet DaemonSet StatefulSet Job CronJob",
        "POD/{containers,initContainers}/{args,command,env/value,volumeMounts/mountPath}",
    ),
    ("Pod Deployment ReplicaSet DaemonSet Job", "POD/volumes/nfs/server"),
    ("CronJob", "spec/jobTemplate/spec/template/volumes/nfs/server"),
    ("StatefulSet", "spec/volumeClaimTemplates/spec/nfs/server"),
    ("PersistentVolume", "spec/nfs/server"),
    ("Deployment", "spec/template/metadata/annotations"),
    ("Ingress", "spec/{rules/host,tls/hosts,tls/secretName}"),
    ("Service", "spec/ports/{port,targetPort}"),
];

const DATA_USERS: &str =
    "Pod./v1 PodTemplate Deployment ReplicaSet DaemonSet StatefulSet Job CronJob";
const WORKLOADS: &str = "Pod Deployment ReplicationController DaemonSet StatefulSet Job CronJob";
const BINDINGS: &str =
    "RoleBinding.rbac.authorization.k8s.io ClusterRoleBinding.rbac.authorization.k8s.io";

const CONFIG_MAP_NAMES: Rows = &[
    (DATA_USERS, "POD/volumes/{,projected/sources/}configMap/name"),
    (
        DATA_USERS,
        "POD/{containers,initContainers}/{env/valueFrom/configMapKeyRef,envFrom/configMapRef}/name",
    ),
    ("Node", "spec/configSource/configMap"),
    ("Role ClusterRole", "rules/resourceNames"),
    ("Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/fastcgi-params-configmap"),
];

const SECRET_NAMES: Rows = &[
    (
        DATA_USERS,
        "POD/{volumes/secret/secretName,volumes/projected/sources/secret/name,imagePullSecrets/name}",
    ),
    (
        DATA_USERS,
        "POD/{containers,initContainers}/{env/valueFrom/secretKeyRef,envFrom/secretRef}/name",
    ),
    ("Ingress", "spec/tls/secretName"),
    ("Ingress", r"metadata/annotations/{,nginx.}ingress.kubernetes.io\/auth-secret"),
    ("Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-tls-secret"),
    ("ServiceAccount", "imagePullSecrets/name"),
    ("StorageClass", "parameters/{secretName,adminSecretName,userSecretName,secretRef}"),
    ("Role ClusterRole", "rules/resourceNames"),
    ("Service.serving.knative.dev/v1", "POD/containers/env/valueFrom/secretKeyRef/name"),
    ("PersistentVolume", "spec/azureFile/secretName"),
];

const SERVICE_NAMES: Rows = &[
    ("StatefulSet.apps", "spec/serviceName"),
    ("Ingress", "spec/{,rules/http/paths/}backend/serviceName"),
    ("Ingress", "spec/{defaultBackend,rules/http/paths/backend}/service/name"),
    ("APIService.apiregistration.k8s.io", "spec/service/name"),
    (
        "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
        "webhooks/clientConfig/service",
    ),
    ("MutatingWebhookConfiguration.admissionregistration.k8s.io", "webhooks/clientConfig/service"),
];

const REFERENCES: &[(&str, Rows)] = &[
    ("ConfigMap./v1", CONFIG_MAP_NAMES),
    ("Secret./v1", SECRET_NAMES),
    ("Service./v1", SERVICE_NAMES),
    (
        "Deployment ReplicationController ReplicaSet StatefulSet",
        &[("HorizontalPodAutoscaler", "spec/scaleTargetRef/name")],
    ),
    (
        "Role.rbac.authorization.k8s.io",
        &[("RoleBinding.rbac.authorization.k8s.io", "roleRef/name")],
    ),
    ("ClusterRole.rbac.authorization.k8s.io", &[(BINDINGS, "roleRef/name")]),
    ("ServiceAccount./v1", &[(BINDINGS, "subjects"), (WORKLOADS, "POD/serviceAccountName")]),
    ("PersistentVolumeClaim./v1", &[(WORKLOADS, "POD/volumes/persistentVolumeClaim/claimName")]),
    (
        "PersistentVolume./v1",
        &[("PersistentVolumeClaim", "spec/volumeName"), ("ClusterRole", "rules/resourceNames")],
    ),
    (
        "StorageClass.storage.k8s.io/v1",
        &[
            ("PersistentVolume PersistentVolumeClaim", "spec/storageClassName"),
            ("StatefulSet", "spec/volumeClaimTemplates/spec/storageClassName"),
        ],
    ),
    ("PriorityClass.scheduling.k8s.io/v1", &[(WORKLOADS, "POD/priorityClassName")]),
    (
        "ValidatingAdmissionPolicy.admissionregistration.k8s.io",
        &[("ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io", "spec/policyName")],
    ),
];

fn references(kinds: &str, rows: Rows) -> Vec<NameReference> {
    let reference = |FieldSpec { group, version, kind, .. }| NameReference {
        group,
        version,
        kind,
        field_specs: found(rows),
    };
    kinds.split(' ').map(of_kind).map(reference).collect()
}

/// Specs for fields that are changed only where they exist.
fn found(rows: Rows) -> Vec<FieldSpec> {
    let mut specs = Vec::new();
    for (kinds, path) in rows {
        for spec in kinds.split(' ').map(of_kind) {
            let pod = match spec.kind.as_str() {
                "Pod" => "spec",
                "PodTemplate" => "template/spec",
                "CronJob" => "spec/jobTemplate/spec/template/spec",
                _ => "spec/template/spec",
            };
            let paths = alternatives(&path.replace("POD", pod));
            specs.extend(paths.into_iter().map(|path| FieldSpec { path, ..spec.clone() }));
        }
    }
    specs
}

/// Specs for fields that are made where they are missing.
fn made(rows: Rows) -> Vec<FieldSpec> {
    found(rows).into_iter().map(|spec| FieldSpec { create: true, ..spec }).collect()
}

fn of_kind(text: &str) -> FieldSpec {
    let (kind, rest) = text.split_once('.').unwrap_or((text.trim_matches('*'), ""));
    let (group, version) = rest.split_once('/').unwrap_or((rest, ""));
    FieldSpec {
        kind: kind.into(),
        group: group.into(),
        version: version.into(),
        ..FieldSpec::default()
    }
}

fn alternatives(path: &str) -> Vec<String> {
    let Some((head, (choices, tail))) =
        path.split_once('{').and_then(|(head, rest)| Some((head, rest.split_once('}')?)))
    else {
        return vec![path.to_owned()];
    };
    choices.split(',').flat_map(|choice| alternatives(&format!("{head}{choice}{tail}"))).collect()
}
