//! Builds kube-apiserver's etcd flags, and finds the resources for which it would ignore an override. No I/O.

use pawl_api::etcd::GroupResource;

use super::layout::Shard;

/// What Kubernetes 1.34 stores, by group.
const STORED: [(&str, &str); 18] = [
    (
        "",
        "configmaps endpoints events limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods podtemplates replicationcontrollers resourcequotas secrets serviceaccounts services",
    ),
    (
        "admissionregistration.k8s.io",
        "mutatingadmissionpolicies mutatingadmissionpolicybindings mutatingwebhookconfigurations validatingadmissionpolicies validatingadmissionpolicybindings validatingwebhookconfigurations",
    ),
    ("apps", "controllerrevisions daemonsets deployments replicasets statefulsets"),
    ("autoscaling", "horizontalpodautoscalers"),
    ("batch", "cronjobs jobs"),
    (
        "certificates.k8s.io",
        "certificatesigningrequests clustertrustbundles podcertificaterequests",
    ),
    ("coordination.k8s.io", "leasecandidates leases"),
    ("discovery.k8s.io", "endpointslices"),
    ("flowcontrol.apiserver.k8s.io", "flowschemas prioritylevelconfigurations"),
    ("internal.apiserver.k8s.io", "storageversions"),
    ("networking.k8s.io", "ingressclasses ingresses ipaddresses networkpolicies servicecidrs"),
    ("node.k8s.io", "runtimeclasses"),
    ("policy", "poddisruptionbudgets"),
    ("rbac.authorization.k8s.io", "clusterrolebindings clusterroles rolebindings roles"),
    (
        "resource.k8s.io",
        "deviceclasses devicetaintrules resourceclaims resourceclaimtemplates resourceslices",
    ),
    ("scheduling.k8s.io", "priorityclasses"),
    (
        "storage.k8s.io",
        "csidrivers csinodes csistoragecapacities storageclasses volumeattachments volumeattributesclasses",
    ),
    ("storagemigration.k8s.io", "storageversionmigrations"),
];

/// For `--etcd-servers-overrides`.
pub(crate) fn overrides(shards: &[Shard]) -> Option<String> {
    let entries = shards.iter().flat_map(|shard| {
        let servers = shard.client_urls().join(";");
        shard.resources.iter().map(move |it| format!("{}/{}#{servers}", it.api_group, it.resource))
    });
    Some(entries.collect::<Vec<_>>().join(",")).filter(|flag| !flag.is_empty())
}

pub(crate) fn ignored(shards: &[Shard]) -> Vec<String> {
    let of = |shard: &Shard| {
        let why = |GroupResource { api_group, resource, .. }: &GroupResource| {
            let stored = STORED.iter().find(|(group, _)| group == api_group);
            let why = match stored.map(|(_, names)| names.split(' ').any(|name| name == resource)) {
                Some(true) => return None,
                None if api_group == "events.k8s.io" && resource == "events" => {
                    if shard
                        .resources
                        .iter()
                        .any(|it| it.api_group.is_empty() && it.resource == "events")
                    {
                        return None;
                    }
                    "both Event APIs are routed as events of the core group"
                }
                Some(false) => "that group is not known to store it",
                None => "custom and aggregated resources cannot be routed",
            };
            Some(format!("{api_group}/{resource} of shard {}: {why}", shard.name))
        };
        shard.resources.iter().filter_map(why).collect::<Vec<_>>()
    };
    shards.iter().flat_map(of).collect()
}
