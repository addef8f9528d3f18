//! Which lists a strategic merge joins item by item. Kustomize knows the kinds of Kubernetes 1.21,
//! and replaces any other list whole.

use crate::node::Node;

pub(super) struct Schema {
    /// For a list that is merged, the fields that identify an item. With none, the item itself does.
    pub(super) keys: Option<&'static [&'static str]>,
    /// Those of a map, or of each item of a list.
    fields: Fields,
}

type Fields = &'static [(&'static str, Schema)];

const fn map(fields: Fields) -> Schema {
    Schema { keys: None, fields }
}

const fn list(keys: &'static [&'static str], fields: Fields) -> Schema {
    Schema { keys: Some(keys), fields }
}

const NAMED: Schema = list(&["name"], &[]);
const METADATA: (&str, Schema) =
    ("metadata", map(&[("finalizers", list(&[], &[])), ("ownerReferences", list(&["uid"], &[]))]));
const CONDITIONS: (&str, Schema) = ("conditions", list(&["type"], &[]));
const STATUS: (&str, Schema) = ("status", map(&[CONDITIONS]));
const ENV: (&str, Schema) = ("env", NAMED);
const MOUNTS: (&str, Schema) = ("volumeMounts", list(&["mountPath"], &[]));
const DEVICES: (&str, Schema) = ("volumeDevices", list(&["devicePath"], &[]));
const CONTAINERS: Schema =
    list(&["name"], &[ENV, MOUNTS, DEVICES, ("ports", list(&["containerPort", "protocol"], &[]))]);
const POD_SPEC: Schema = map(&[
    ("containers", CONTAINERS),
    ("initContainers", CONTAINERS),
    ("ephemeralContainers", list(&["name"], &[ENV, MOUNTS, DEVICES])),
    ("hostAliases", list(&["ip"], &[])),
    ("imagePullSecrets", NAMED),
    ("topologySpreadConstraints", list(&["topologyKey", "whenUnsatisfiable"], &[])),
    ("volumes", NAMED),
]);
const TEMPLATE: (&str, Schema) = ("template", map(&[METADATA, ("spec", POD_SPEC)]));

const POD: Schema = map(&[METADATA, STATUS, ("spec", POD_SPEC)]);
const POD_TEMPLATE: Schema = map(&[METADATA, TEMPLATE]);
const WORKLOAD: Schema = map(&[METADATA, STATUS, ("spec", map(&[TEMPLATE]))]);
const CRON_JOB: Schema = map(&[METADATA, ("spec", map(&[("jobTemplate", WORKLOAD)]))]);
const SERVICE: Schema =
    map(&[METADATA, STATUS, ("spec", map(&[("ports", list(&["port", "protocol"], &[]))]))]);
const ACCOUNT: Schema = map(&[METADATA, ("secrets", NAMED)]);
const NODE: Schema = map(&[METADATA, STATUS, ("spec", map(&[("podCIDRs", list(&[], &[]))]))]);
const CSI_NODE: Schema = map(&[METADATA, ("spec", map(&[("drivers", NAMED)]))]);
const WEBHOOKS: Schema = map(&[METADATA, ("webhooks", NAMED)]);
const OTHER: Schema = map(&[METADATA]);

/// Those under `k8s.io`, each in `v1` and `v1beta1`.
const GROUPS: &str = "apiextensions apiregistration certificates coordination discovery events \
                      networking node rbac.authorization scheduling storage";

impl Schema {
    /// The schema of a map that says what kind it is.
    pub(super) fn of(object: &Node) -> Option<&'static Self> {
        let (api_version, kind) = (object.find("apiVersion")?.text(), object.find("kind")?.text());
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

    pub(super) fn field(&self, name: &str) -> Option<&'static Self> {
        self.fields.iter().find(|(field, _)| *field == name).map(|(_, schema)| schema)
    }
}
