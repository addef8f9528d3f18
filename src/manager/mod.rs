//! The controller process: wiring, servers and shutdown.

mod logging;
mod metrics;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use http::StatusCode;
use pawl_api::helm::HelmRelease;
use pawl_api::source::{HelmChart, HelmRepository};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::cluster::Cluster;
use crate::runtime::serve;
use crate::runtime::store::{Store, Stored, Triggers};
use crate::source::Sources;
use crate::source::artifacts::Artifacts;
use crate::{release, source};
pub(crate) use settings::Settings;
use settings::{Address, Controller};

/// Runs until SIGTERM or SIGINT. Stopping needs no care: whatever is under way is resumed from the cluster.
pub(crate) async fn run(client: kube::Client, settings: Settings) -> anyhow::Result<()> {
    logging::init(settings.log_level, settings.log_encoding);
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        result = work(client, settings) => return result,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    Ok(())
}

async fn work(client: kube::Client, settings: Settings) -> anyhow::Result<()> {
    let namespace = (!settings.watch_all_namespaces).then(|| client.default_namespace().to_owned());
    let mut process =
        Process { cluster: Cluster::new(client.clone()), client, namespace, tasks: JoinSet::new() };
    let ready = process.serve_probes(&settings.health_addr).await?;
    let metrics = Arc::new(metrics::Metrics::new());
    process
        .tasks
        .spawn(metrics.clone().serve(listen("metrics", &settings.metrics_addr, 8080).await?));

    let scratch = settings.storage_path.is_none().then(tempfile::tempdir).transpose()?;
    let folder = settings.storage_path.as_deref().or(scratch.as_ref().map(tempfile::TempDir::path));
    let folder = folder.context("no storage folder")?.to_owned();
    let runs_sources = settings.controllers.contains(&Controller::Source);
    let listener = match runs_sources {
        true => Some(listen("storage", &settings.storage_addr, 9090).await?),
        false => None,
    };
    let bound = listener.as_ref().map(TcpListener::local_addr).transpose()?;
    let advertised =
        settings.storage_adv_addr.clone().or(bound.map(settings::reachable)).unwrap_or_default();
    let artifacts = Artifacts::open(folder.clone(), advertised);
    let artifacts = Arc::new(
        artifacts.with_context(|| format!("cannot use {} for storage", folder.display()))?,
    );

    let (charts, chart_triggers) = process.follow::<HelmChart>(source::MANAGER).await?;
    let sources = Arc::new(Sources::new(process.cluster.clone(), charts, artifacts.clone()));
    if let Some(listener) = listener {
        let (repositories, repository_triggers) =
            process.follow::<HelmRepository>(source::MANAGER).await?;
        process.tasks.spawn(artifacts.serve(listener));
        let triggers = (repository_triggers, chart_triggers);
        process.tasks.spawn(sources.clone().run(repositories, triggers, metrics.observer()));
    } else {
        drop(chart_triggers);
    }
    if settings.controllers.contains(&Controller::Release) {
        let (store, triggers) = process.follow::<HelmRelease>(release::MANAGER).await?;
        let releases = release::Releases::new(store, sources, settings.release);
        process.tasks.spawn(crate::runtime::queue::run(
            releases,
            triggers,
            settings.concurrent.get(),
            metrics.observer(),
        ));
    }
    ready.store(true, Ordering::Relaxed);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");

    process.tasks.join_next().await.transpose()?;
    anyhow::bail!("a part of the controller stopped")
}

struct Process {
    client: kube::Client,
    cluster: Cluster,
    /// The only one to watch, if not all.
    namespace: Option<String>,
    /// Each runs for ever.
    tasks: JoinSet<()>,
}

impl Process {
    /// Returns once all objects of the kind are known.
    async fn follow<K: Stored>(
        &mut self,
        manager: &'static str,
    ) -> anyhow::Result<(Arc<Store<K>>, Triggers)> {
        match self.cluster.resource(&K::api_version(&()), &K::kind(&())).await {
            Err(crate::cluster::Error::UnknownKind { .. }) => {
                // CRDs that were applied a moment ago take a moment to be served.
                let kind = K::kind(&());
                tracing::warn!(
                    "waiting for the {kind} CRD; install it with `pawl crds | kubectl apply --server-side -f -`"
                );
            }
            other => drop(other?),
        }
        let (store, triggers) = Store::new(self.client.clone(), manager);
        let (followed, namespace) = (store.clone(), self.namespace.clone());
        self.tasks.spawn(async move { followed.follow(namespace.as_deref()).await });
        store.listed().await;
        Ok((store, triggers))
    }

    async fn serve_probes(&mut self, address: &Option<Address>) -> anyhow::Result<Arc<AtomicBool>> {
        let ready = Arc::new(AtomicBool::new(false));
        let is_ready = ready.clone();
        self.tasks.spawn(serve::serve(listen("health", address, 9440).await?, move |request| {
            std::future::ready(serve::bare(match request.uri().path() {
                "/readyz" if !is_ready.load(Ordering::Relaxed) => StatusCode::SERVICE_UNAVAILABLE,
                "/readyz" | "/healthz" => StatusCode::OK,
                _ => StatusCode::NOT_FOUND,
            }))
        }));
        Ok(ready)
    }
}

async fn listen(
    server: &str,
    address: &Option<Address>,
    default_port: u16,
) -> anyhow::Result<TcpListener> {
    let address = address.clone().unwrap_or_else(|| Address::default_with(default_port)).0;
    let listener = TcpListener::bind(&address).await;
    let listener = listener
        .with_context(|| format!("cannot listen on {address}; choose another --{server}-addr"))?;
    tracing::info!(server, address = %listener.local_addr()?, "listening");
    Ok(listener)
}
