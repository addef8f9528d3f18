//! A change to `volumeClaimTemplates` outdates no pod and reaches no claim that exists, so it is reported.

use serde_json::Value;

use super::pod::Pod;
use crate::cluster::{items, text};

pub(super) fn differences(set: &Value, pods: &[Pod], claims: &[Value]) -> Vec<String> {
    let mut found = Vec::new();
    for template in items(&set["spec"]["volumeClaimTemplates"]) {
        for pod in pods {
            let name = format!("{}-{}", text(&template["metadata"]["name"]), pod.name());
            let is_claim = |volume: &Value| volume["persistentVolumeClaim"]["claimName"] == name;
            if !items(&pod.0["spec"]["volumes"]).iter().any(is_claim) {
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
