//! The EtcdCluster controller. It runs each shard as a HelmRelease with a RolloutPolicy, and directs the members'
//! agents.

pub mod agents;
mod backup;
mod certificates;
mod chart;
mod checks;
mod decide;
mod deploy;
mod features;
pub mod layout;
mod manifests;
mod memory;
mod metrics;
mod owned;
mod pass;
pub mod record;
mod rehearsals;
mod repeats;
mod report;
mod routing;
mod settings;
mod shard_pass;
mod storage;
mod survey;
mod version;

use std::sync::Arc;

use kube::ResourceExt;
use pawl_api::etcd::{CLUSTER_LABEL, DeletionPolicy, EtcdCluster};
use pawl_api::helm::Propagation;
use pawl_api::{Key, Reconciled};
use pawl_artifact::Sources;
use pawl_base::ReconcileError;
use pawl_cluster::{Access, Cluster, Credentials, Detail, FieldManager, ObjectId, Resource, text};
use pawl_controller::{Cleanup, Context, Options, Reconciler, Repeat, Requeue, Store};
use serde_json::Value;

use metrics::ShardMetrics;
use report::Report;

pub use report::{HEALTHY, RESTORE_FAILED};

/// What all clusters share.
pub struct EtcdController {
    store: Arc<Store<EtcdCluster>>,
    sources: Arc<Sources>,
    access: Access,
    /// The agent image for a cluster that has none yet.
    agent_image: Option<String>,
    cluster_domain: String,
    memories: memory::ShardStates,
}

impl EtcdController {
    pub fn new(
        store: Arc<Store<EtcdCluster>>,
        sources: Arc<Sources>,
        options: &Options,
        metrics: &pawl_controller::Metrics,
        agent_image: Option<String>,
        cluster_domain: String,
    ) -> Self {
        let access = options.access(sources.cluster.as_manager(FieldManager::Pawl));
        metrics.register(|registry| {
            registry.register_collector(Box::new(ShardMetrics(store.clone())))
        });
        Self {
            store,
            sources,
            access,
            agent_image,
            cluster_domain,
            memories: memory::ShardStates::default(),
        }
    }

    async fn connect(&self, etcd: &EtcdCluster) -> Result<Cluster, ReconcileError> {
        self.access.connect(&Credentials::of(etcd)).await
    }

    /// Deletes the claims and the CA under `deletionPolicy: Delete`. Garbage collection deletes everything else.
    async fn clean_up(&self, etcd: &EtcdCluster) -> Result<(), ReconcileError> {
        let is_orphaning = etcd.finalizers().iter().any(|name| name == "orphan");
        // A cluster that was suspended from the start has made nothing. Claims with its name are an earlier cluster's.
        let has_run = !etcd.conditions().is_empty();
        if has_run
            && etcd.spec.deletion_policy == Some(DeletionPolicy::Delete)
            && !is_orphaning
            && self.access.missing_credential(&Credentials::of(etcd)).await?.is_none()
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
        Ok(())
    }
}

impl Reconciler for EtcdController {
    type Kind = EtcdCluster;

    const REPEAT_EVENTS: Repeat = Repeat::OnNewReason;

    fn store(&self) -> &Arc<Store<EtcdCluster>> {
        &self.store
    }

    async fn reconcile(
        &self,
        context: Context<'_, EtcdCluster>,
    ) -> Result<Requeue, ReconcileError> {
        let Context { object, report, slot, subscriptions, .. } = context;
        let mut report = Report::new(report);
        let result = pass::converge(self, object, slot, subscriptions, &mut report).await;
        let requeue = result.unwrap_or_else(|error| {
            let requeue = Self::retry(object, &error);
            report.add_failure(error);
            requeue
        });
        report.conclude();
        Ok(requeue)
    }

    async fn finalize(&self, context: Context<'_, EtcdCluster>) -> Result<Cleanup, ReconcileError> {
        report::withdraw_assurances(
            context.report,
            "The cluster is being deleted, so pawl does not check its backup",
        );
        self.clean_up(context.object).await.map(|()| Cleanup::Done)
    }

    /// Caps the backoff, since the members must be checked regularly whatever the error.
    fn retry(_: &EtcdCluster, _: &ReconcileError) -> Requeue {
        Requeue::BackoffUpTo(pass::BETWEEN_CHECKS)
    }

    async fn while_suspended(&self, Context { report, .. }: Context<'_, EtcdCluster>) {
        report::withdraw_assurances(
            report,
            "The cluster is suspended, so pawl does not check its backup",
        );
    }
}

/// The image of the pod that this process runs in, if it does.
pub async fn own_image(cluster: &Cluster) -> Option<String> {
    let pod = cluster.own_pod().await.ok()??;
    let mut containers = pawl_cluster::items(&pod["spec"]["containers"]).iter();
    let own =
        containers.clone().find(|container| container["name"] == "manager").or(containers.next())?;
    own["image"].as_str().map(str::to_owned)
}
