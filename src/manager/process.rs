//! The tasks of the process, and what they share.

use std::sync::Arc;

use futures::future::BoxFuture;
use pawl_artifact::Stores;
use pawl_base::memory::Memory;
use pawl_cluster::{Cluster, FieldManager};
use pawl_controller::{Metrics, Reconciler, Recorder, Shard, Store, Stored, Triggers};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

const TIME_TO_LIST: std::time::Duration = std::time::Duration::from_secs(5);

pub(super) struct Process {
    pub(super) cluster: Cluster,
    /// The namespace to watch; `None` for all.
    pub(super) namespace: Option<String>,
    pub(super) shard: Option<Shard>,
    pub(super) concurrent: usize,
    pub(super) memory: Memory,
    pub(super) metrics: Arc<Metrics>,
    pub(super) recorder: Recorder,
    /// Each task runs for ever. If one ends, the process exits.
    pub(super) tasks: JoinSet<()>,
}

pub(super) type Followed<K> = (Arc<Store<K>>, Triggers);

/// Whether the process can become ready while a kind's CRD is not installed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Crd {
    Required,
    Optional,
    /// Like `Optional`, and the process does not wait long for the listing either.
    Dispensable,
}

impl Crd {
    pub(super) fn required_if(is_required: bool) -> Self {
        if is_required { Self::Required } else { Self::Optional }
    }
}

impl Process {
    pub(super) fn serve(&mut self, listener: TcpListener, router: axum::Router) {
        self.tasks.spawn(pawl_base::serve(listener, router));
    }

    pub(super) fn reconcile(&mut self, reconciler: impl Reconciler, triggers: Triggers) {
        self.tasks.spawn(pawl_controller::run(
            reconciler,
            triggers,
            self.concurrent,
            self.metrics.clone(),
        ));
    }

    /// Returns once all objects of the kind are known.
    pub(super) async fn follow<K: Stored>(
        &mut self,
        manager: FieldManager,
        crd: Crd,
    ) -> anyhow::Result<Followed<K>> {
        let (store, triggers) = Store::new(&self.cluster, manager, &self.recorder);
        self.watch(&store, crd).await?.await;
        Ok((store, triggers))
    }

    /// Watches the source kinds. All their CRDs are required only if pawl runs the source controller, since another
    /// controller may lack some kinds.
    pub(super) async fn follow_sources(
        &mut self,
        stores: &Stores,
        are_ours: bool,
    ) -> anyhow::Result<()> {
        let crd = Crd::required_if(are_ours);
        let listings = [
            self.watch(&stores.charts, Crd::Required).await?,
            self.watch(&stores.repositories, crd).await?,
            self.watch(&stores.git, crd).await?,
            self.watch(&stores.oci, crd).await?,
            self.watch(&stores.buckets, crd).await?,
            self.watch(&stores.external, Crd::Optional).await?,
        ];
        if are_ours {
            self.watch(&stores.generators, Crd::Optional).await?.await;
        }
        futures::future::join_all(listings).await;
        Ok(())
    }

    /// Starts a watch. The returned future waits for the first listing, unless the CRD is optional and missing.
    async fn watch<K: Stored>(
        &mut self,
        store: &Arc<Store<K>>,
        crd: Crd,
    ) -> anyhow::Result<BoxFuture<'static, ()>> {
        let kind = K::kind(&());
        let is_served = match self.cluster.resource(&K::api_version(&()), &kind).await {
            Err(pawl_cluster::Error::UnknownKind { .. }) => false,
            other => other.map(|_| true)?,
        };
        if crd == Crd::Required && !is_served {
            // Only warn: CRDs that were just applied take a moment to be served.
            tracing::warn!(
                "waiting for the {kind} CRD; install it with `pawl crds | kubectl apply --server-side -f -`"
            );
        }
        if crd == Crd::Dispensable && !is_served {
            tracing::info!("the {kind} CRD is not installed, so its controller is idle");
        }
        let (followed, namespace, shard) =
            (store.clone(), self.namespace.clone(), self.shard.clone());
        self.tasks.spawn(async move { followed.follow(namespace.as_deref(), shard).await });
        let store = store.clone();
        Ok(Box::pin(async move {
            match (crd, is_served) {
                (Crd::Required, _) | (Crd::Optional, true) => store.listed().await,
                (Crd::Dispensable, true) => {
                    _ = tokio::time::timeout(TIME_TO_LIST, store.listed()).await
                }
                (_, false) => {}
            }
        }))
    }
}
