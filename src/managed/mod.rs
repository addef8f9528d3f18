//! EtcdCluster: each shard is a HelmRelease with a RolloutPolicy, and its members take their orders from here.

pub(crate) mod agents;
mod backup;
mod certificates;
mod chart;
mod checks;
mod decide;
mod deploy;
mod features;
pub(crate) mod layout;
mod manifests;
mod memory;
mod metrics;
mod owned;
mod pass;
pub(crate) mod record;
mod rehearsals;
mod repeats;
mod report;
mod routing;
mod settings;
mod storage;
mod survey;
mod tend;
mod version;

use std::sync::Arc;

use kube::{Resource as _, ResourceExt};
use pawl_api::etcd::{CLUSTER_LABEL, DeletionPolicy, EtcdCluster};
use pawl_api::helm::Propagation;
use serde_json::Value;

use crate::cluster::{
    self, Access, Cluster, Credentials, Detail, FieldManager, ObjectId, Resource, text,
};
use crate::runtime::Key;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::options::Options;
use crate::runtime::queue::{Next, Reconciler, Turn};
use crate::runtime::store::{Store, is_held};
use crate::source::Sources;
pub(crate) use metrics::Metrics;
pub(crate) use report::{HEALTHY, RESTORE_FAILED};

pub(crate) const MANAGER: &str = FieldManager::Pawl.name();

/// What all clusters share.
pub(crate) struct Clusters {
    store: Arc<Store<EtcdCluster>>,
    sources: Arc<Sources>,
    access: Access,
    /// For a cluster that has none yet.
    agent_image: Option<String>,
    cluster_domain: String,
    memories: memory::Memories,
}

impl Clusters {
    pub(crate) fn new(
        store: Arc<Store<EtcdCluster>>,
        sources: Arc<Sources>,
        options: &Options,
        agent_image: Option<String>,
        cluster_domain: String,
    ) -> Self {
        let access = Access::new(sources.cluster.as_manager(FieldManager::Pawl), options);
        Self {
            store,
            sources,
            access,
            agent_image,
            cluster_domain,
            memories: memory::Memories::default(),
        }
    }

    async fn connect(&self, etcd: &EtcdCluster) -> Result<Cluster, Obstacle> {
        self.access.connect(&credentials(etcd)).await
    }

    /// Kubernetes collects what the object owns. It owns neither the claims nor the CA.
    async fn finalize(&self, etcd: &EtcdCluster) -> Result<(), Obstacle> {
        let is_orphaning = etcd.finalizers().iter().any(|name| name == "orphan");
        if etcd.spec.deletion_policy == Some(DeletionPolicy::Delete)
            && !is_orphaning
            && self.access.lost(&credentials(etcd)).await?.is_none()
        {
            let (cluster, key) = (self.connect(etcd).await?, Key::of(etcd));
            let selector = format!("{CLUSTER_LABEL}={}", key.name);
            for claim in cluster
                .list::<Value>(&Resource::CLAIMS, &key.namespace, &selector, Detail::Metadata)
                .await?
            {
                let id = ObjectId::new(
                    "v1",
                    "PersistentVolumeClaim",
                    key.refer(None, text(&claim["metadata"]["name"])),
                );
                cluster
                    .delete(&id, claim["metadata"]["uid"].as_str(), Propagation::Background)
                    .await?;
            }
            certificates::delete_authority(&owned::Owner { etcd, cluster }).await?;
        }
        self.memories.forget(etcd);
        self.sources.withdraw(&chart::key(etcd)).await;
        Ok(self.store.let_go(etcd).await?)
    }
}

fn credentials(etcd: &EtcdCluster) -> Credentials<'_> {
    Credentials {
        owner: Key::of(etcd),
        kube_config: None,
        service_account: etcd.spec.service_account_name.as_deref(),
    }
}

impl Reconciler for Clusters {
    type Kind = EtcdCluster;

    fn store(&self) -> &Store<EtcdCluster> {
        &self.store
    }

    async fn reconcile(
        &self,
        etcd: Arc<EtcdCluster>,
        turn: &mut Turn,
    ) -> Result<Next, cluster::Error> {
        let mut report = report::Report::new(&etcd);
        let (etcd, result) = if etcd.meta().deletion_timestamp.is_some() {
            match is_held(&*etcd) {
                true => match self.finalize(&etcd).await {
                    Ok(()) => return Ok(Next::WhenWoken),
                    Err(obstacle) => (etcd, Err(obstacle)),
                },
                false => return Ok(Next::WhenWoken),
            }
        } else if etcd.spec.suspend {
            if let Some(status) = report::suspended(&etcd) {
                self.store.publish(&etcd, etcd.status.as_ref(), &status, Vec::new()).await?;
            }
            return Ok(Next::WhenWoken);
        } else {
            let etcd = self.store.hold(etcd).await?;
            let result = pass::converge(self, &etcd, turn, &mut report).await;
            (etcd, result)
        };
        let next = result.unwrap_or_else(|obstacle| {
            report.obstructed(obstacle);
            Next::BackoffUpTo(pass::BETWEEN_CHECKS)
        });
        let (status, notices) = report.conclude();
        self.store.publish(&etcd, etcd.status.as_ref(), &status, notices).await?;
        Ok(next)
    }
}

/// The image of the pod that this process runs in, if it does.
pub(crate) async fn own_image(cluster: &Cluster) -> Option<String> {
    let pod = cluster.own_pod().await.ok()??;
    let mut containers = cluster::items(&pod["spec"]["containers"]).iter();
    let own =
        containers.clone().find(|container| container["name"] == "manager").or(containers.next())?;
    own["image"].as_str().map(str::to_owned)
}
