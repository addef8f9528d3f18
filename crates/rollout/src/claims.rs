//! Reports claims that differ from `volumeClaimTemplates`, since no rollout applies such a change to existing claims.

use pawl_cluster::pod::Pod;
use pawl_cluster::{items, text};
use serde_json::Value;

pub(crate) fn differences(set: &Value, pods: &[Pod], claims: &[Value]) -> Vec<String> {
    let mut found = Vec::new();
    for template in items(&set["spec"]["volumeClaimTemplates"]) {
        for pod in pods {
            let name = format!("{}-{}", text(&template["metadata"]["name"]), pod.name());
            let mut used = pod.spec.volumes.iter().flat_map(|it| &it.persistent_volume_claim);
            if !used.any(|it| it.claim_name == name) {
                found.push(format!("pod {} does not use a claim {name}", pod.name()));
            } else if let Some(claim) =
                claims.iter().find(|claim| claim["metadata"]["name"] == name)
            {
                let fields = ["/resources/requests/storage", "/storageClassName", "/accessModes"];
                found.extend(fields.into_iter().filter_map(|field| {
                    let (wanted, present) =
                        (template["spec"].pointer(field)?, claim["spec"].pointer(field)?);
                    (wanted != present).then(|| format!("claim {name} has {present}, not {wanted}"))
                }));
            }
        }
    }
    found
}
