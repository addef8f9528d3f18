//! Which lists a strategic merge joins item by item. Kustomize knows the kinds of Kubernetes 1.21,
//! and replaces any other list whole.

use crate::node::Node;
use crate::openapi::{Definition, OpenApi};
use crate::resource::Gvk;

#[derive(Clone, Copy)]
pub(super) enum Schema<'a> {
    BuiltIn(&'static BuiltIn),
    Given(Definition<'a>),
}

impl<'a> Schema<'a> {
    /// The schema of a map that says what kind it is.
    pub(super) fn of(object: &Node, openapi: Option<&'a OpenApi>) -> Option<Self> {
        let (api_version, kind) = (object.find("apiVersion")?.text(), object.find("kind")?.text());
        let given = openapi.and_then(|it| it.definition(Gvk::new(api_version, kind)));
        let built_in = BuiltIn::of(api_version, kind)
            .filter(|_| !openapi.is_some_and(|it| it.replaces_built_in));
        given.map(Self::Given).or(built_in.map(Self::BuiltIn))
    }

    /// For a list that is merged, the fields that identify an item. With none, the item itself does.
    pub(super) fn keys(self) -> Option<Vec<&'a str>> {
        match self {
            Self::BuiltIn(schema) => schema.keys.map(<[_]>::to_vec),
            Self::Given(definition) => definition.keys(),
        }
    }

    pub(super) fn field(self, name: &str) -> Option<Self> {
        match self {
            Self::BuiltIn(schema) => schema.field(name).map(Self::BuiltIn),
            Self::Given(definition) => definition.field(name).map(Self::Given),
        }
    }
}

pub(super) struct BuiltIn {
    keys: Option<&'static [&'static str]>,
    /// Those of a map, or of each item of a list.
    fields: Fields,
}

type Fields = &'static [(&'static str, BuiltIn)];

const fn map(fields: Fields) -> BuiltIn {
    BuiltIn { keys: None, fields }
}

const fn list(keys: &'static [&'static str], fields: Fields) -> BuiltIn {
    BuiltIn { keys: Some(keys), fields }
}

const NAMED: BuiltIn = list(&["name"], &[]);
const METADATA: (&str, BuiltIn) =
    ("metadata", map(&[("finalizers", list(&[], &[])), ("ownerReferences", list(&["uid"], &[]))]));
const CONDITIONS: (&str, BuiltIn) = ("conditions", list(&["type"], &[]));
const STATUS: (&str, BuiltIn) = ("status", map(&[CONDITIONS]));
const ENV: (&str, BuiltIn) = ("env", NAMED);
const MOUNTS: (&str, BuiltIn) = ("volumeMounts", list(&["mountPath"], &[]));
const DEVICES: (&str, BuiltIn) = ("volumeDevices", list(&["devicePath"], &[]));
const CONTAINERS: BuiltIn =
    list(&["name"], &[ENV, MOUNTS, DEVICES, ("ports", list(&["containerPort", "protocol"], &[]))]);
const POD_SPEC: BuiltIn = map(&[
    ("containers", CONTAINERS),
    ("initContainers", CONTAINERS),
    ("ephemeralContainers", list(&["name"], &[ENV, MOUNTS, DEVICES])),
    ("hostAliases", list(&["ip"], &[])),
    ("imagePullSecrets", NAMED),
    ("topologySpreadConstraints", list(&["topologyKey", "whenUnsatisfiable"], &[])),
    ("volumes", NAMED),
]);
const TEMPLATE: (&str, BuiltIn) = ("template", map(&[METADATA, ("spec", POD_SPEC)]));

const POD: BuiltIn = map(&[METADATA, STATUS, ("spec", POD_SPEC)]);
const POD_TEMPLATE: BuiltIn = map(&[METADATA, TEMPLATE]);
const WORKLOAD: BuiltIn = map(&[METADATA, STATUS, ("spec", map(&[TEMPLATE]))]);
const CRON_JOB: BuiltIn = map(&[METADATA, ("spec", map(&[("jobTemplate", WORKLOAD)]))]);
const SERVICE: BuiltIn =
    map(&[METADATA, STATUS, ("spec", map(&[("ports", list(&["port", "protocol"], &[]))]))]);
const ACCOUNT: BuiltIn = map(&[METADATA, ("secrets", NAMED)]);
const NODE: BuiltIn = map(&[METADATA, STATUS, ("spec", map(&[("podCIDRs", list(&[], &[]))]))]);
const CSI_NODE: BuiltIn = map(&[METADATA, ("spec", map(&[("drivers", NAMED)]))]);
const WEBHOOKS: BuiltIn = map(&[METADATA, ("webhooks", NAMED)]);
const OTHER: BuiltIn = map(&[METADATA]);

/// Those under `k8s.io`, each in `v1` and `v1beta1`.
const GROUPS: &str = "apiextensions apiregistration certificates coordination discovery events \
                      networking node rbac.authorization scheduling storage";

impl BuiltIn {
    fn of(api_version: &str, kind: &str) -> Option<&'static Self> {
        let group =
            [".k8s.io/v1", ".k8s.io/v1beta1"].iter().find_map(|it| api_version.strip_suffix(it));
        Some(match (group.unwrap_or(api_version), kind) {
            ("v1", "Pod") => &POD,
            ("v1", "PodTemplate") => &POD_TEMPLATE,
            ("v1", "Service") => &SERVICE,
            ("v1", "ServiceAccount") => &ACCOUNT,
            ("v1", "Node") => &NODE,
            ("v1", "ReplicationController")
            | ("batch/v1", "Job")
            | ("apps/v1", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") => &WORKLOAD,
            ("batch/v1" | "batch/v1beta1", "CronJob") => &CRON_JOB,
            ("storage", "CSINode") => &CSI_NODE,
            ("admissionregistration", _) if kind.ends_with("WebhookConfiguration") => &WEBHOOKS,
            ("v1" | "apps/v1" | "policy/v1" | "policy/v1beta1" | "autoscaling/v1", _)
            | ("autoscaling/v2beta1" | "autoscaling/v2beta2", _)
            | ("extensions/v1beta1", "Ingress") => &OTHER,
            (group, _) if GROUPS.split(' ').any(|known| known == group) => &OTHER,
            _ => return None,
        })
    }

    fn field(&self, name: &str) -> Option<&'static Self> {
        self.fields.iter().find(|(field, _)| *field == name).map(|(_, schema)| schema)
    }
}
