//! The controllers of the sources. Each fetches from upstream, and publishes the result as an artifact.

mod bucket;
mod checks;
mod generator;
mod git_repository;
mod helm_chart;
mod helm_repository;
mod oci_repository;
mod reconciler;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use pawl_api::source::{Bucket, GitRepository, HelmChart, HelmRepository, OciRepository};
use pawl_artifact::{AllTriggers, SourceKind, Sources};
use pawl_controller::{Metrics, Options, Triggers};

use generator::Generator;
use reconciler::{Fetch, SourceReconciler};

/// Concurrent reconciliations per source kind. One that is waiting for a download does not count.
const CONCURRENT: usize = 8;
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// Reconciles all kinds of source for ever. The stores must have been listed.
pub fn run(
    sources: Arc<Sources>,
    triggers: AllTriggers,
    options: Options,
    metrics: &Arc<Metrics>,
) -> BoxFuture<'static, ()> {
    let generator = Generator { sources: sources.clone(), options };
    let tasks = [
        pawl_controller::run(generator, triggers.generators, CONCURRENT, metrics.clone()),
        reconcile::<GitRepository>(&sources, triggers.git, metrics),
        reconcile::<OciRepository>(&sources, triggers.oci, metrics),
        reconcile::<Bucket>(&sources, triggers.buckets, metrics),
        reconcile::<HelmRepository>(&sources, triggers.repositories, metrics),
        reconcile::<HelmChart>(&sources, triggers.charts, metrics),
        sweep(sources).boxed(),
    ];
    join_all(tasks).map(drop).boxed()
}

fn reconcile<K: Fetch>(
    sources: &Arc<Sources>,
    triggers: Triggers,
    metrics: &Arc<Metrics>,
) -> BoxFuture<'static, ()> {
    pawl_controller::run(
        SourceReconciler::<K>::new(sources.clone()),
        triggers,
        CONCURRENT,
        metrics.clone(),
    )
}

/// Periodically removes the artifacts of objects that were deleted without being finalized.
async fn sweep(sources: Arc<Sources>) {
    loop {
        for kind in SourceKind::RECONCILED {
            if let Err(error) =
                sources.artifacts.sweep(kind, |key| sources.stores.has(kind, key)).await
            {
                tracing::warn!(%error, "cannot tidy the storage folder");
            }
        }
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
