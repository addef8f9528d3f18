//! `pawl etcd tidy`.

use anyhow::{Result, anyhow};
use pawl_agent_protocol::Request;
use pawl_cluster::Cluster;
use pawl_etcd_cluster::agents::ask;

use super::{Found, confirm};
use crate::cli::output::{progress, success};

pub(super) async fn run(found: &Found, is_confirmed: bool) -> Result<()> {
    let (shard, cluster) = (found.shard(), Cluster::new(found.handle.client.clone()));
    progress(format_args!(
        "This deletes for good what repairs and restores of {} have set aside.",
        shard.key
    ));
    confirm(is_confirmed)?;
    for pod in (0..found.status().members.len()).map(|ordinal| shard.part(ordinal)) {
        let count: usize = ask(&cluster, &pod, &Request::DiscardAside)
            .await
            .map_err(|why| anyhow!("{}: {why}", pod.name))?;
        success(format_args!("{}: deleted {count} old data folder(s)", pod.name));
    }
    Ok(())
}
