//! `pawl etcd restore --verify`: a pod like a member's, but in no Service, and with a volume of its own.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, DeleteParams, LogParams, PostParams};
use kube::{Resource, ResourceExt};
use pawl_cluster::items;
use serde_json::json;

use super::Found;
use crate::cli::output::{self, one_line, step};

/// Without this label, Azure gives a pod no identity.
const AZURE_IDENTITY: &str = "azure.workload.identity/use";

pub(super) async fn run(found: &Found, timeout: pawl_api::Duration) -> Result<()> {
    let (client, key) = (&found.handle.client, found.shard().key);
    let set = Api::<StatefulSet>::default_namespaced(client.clone()).get_opt(&key.name).await?;
    let mut template = json!(set.with_context(|| format!("StatefulSet {key} does not exist"))?)["spec"]["template"].take();
    let mut spec = template["spec"].take();
    let volumes = [items(&spec["volumes"]), &[json!({ "name": "data", "emptyDir": {} })]].concat();
    let deadline = timeout.get().as_secs().max(1);
    // Drop the affinity and spread constraints that keep members apart: they could leave no node for this pod.
    json_patch::merge(
        &mut spec,
        &json!({ "restartPolicy": "Never", "activeDeadlineSeconds": deadline, "volumes": volumes,
            "affinity": null, "topologySpreadConstraints": null }),
    );
    json_patch::merge(
        &mut spec["containers"][0],
        &json!({ "command": ["/pawl/bin/pawl", "agent", "rehearse"], "readinessProbe": null, "livenessProbe": null }),
    );
    let mut metadata = json!({ "generateName": format!("{}-verify-", key.name), "ownerReferences": [found.etcd.owner_ref(&())] });
    if let Some(value) = template["metadata"]["labels"].get(AZURE_IDENTITY) {
        metadata["labels"] = json!({ AZURE_IDENTITY: value });
    }
    let pods = Api::<Pod>::default_namespaced(client.clone());
    let pod = serde_json::from_value(json!({ "metadata": metadata, "spec": spec }))?;
    let name = pods
        .create(&PostParams::default(), &pod)
        .await
        .context("cannot make a pod for the rehearsal")?
        .name_any();
    step(format_args!("rehearsing in pod {name}"));
    let result = tokio::select! {
        result = follow(&pods, &name) => result,
        () = tokio::time::sleep(timeout.get()) => Err(anyhow!("the rehearsal is not done after {timeout}")),
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    };
    pods.delete(&name, &DeleteParams::default()).await?;
    Ok(output::data(&format!("{}\n", result?))?)
}

/// Shows the pod's log until it ends, and returns the final result line.
async fn follow(pods: &Api<Pod>, name: &str) -> Result<String> {
    let (mut shown, mut problem) = (0, None);
    loop {
        let pod: pawl_cluster::pod::Pod = pawl_base::recast(&pods.get(name).await?)?;
        let log = pods.logs(name, &LogParams::default()).await.unwrap_or_default();
        let mut lines: Vec<_> =
            log.lines().filter(|line| !line.starts_with('{')).map(one_line).collect();
        // Hold back the result line, so that it is not printed as progress too.
        let last = lines
            .pop_if(|line| line.starts_with("Error: ") || line.starts_with("the backup restores"));
        lines.iter().skip(shown).for_each(step);
        shown = shown.max(lines.len());
        match (&*pod.status.phase, last) {
            ("Succeeded", Some(verdict)) => return Ok(verdict),
            ("Failed", Some(error)) => bail!("{}", error.trim_start_matches("Error: ")),
            ("Succeeded" | "Failed", None) => {
                bail!("the pod ended without a verdict: {}", pod.problem().unwrap_or_default())
            }
            _ => {}
        }
        if std::mem::replace(&mut problem, pod.problem()) != problem {
            problem.iter().for_each(|problem| step(one_line(problem)));
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
