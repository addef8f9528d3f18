//! The controller process: wiring, servers and shutdown.

mod logging;
mod metrics;
mod settings;
mod webhook;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use futures::future::BoxFuture;
use http::StatusCode;
use pawl_api::helm::HelmRelease;
use pawl_api::kustomize::Kustomization;

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::cluster::Cluster;
use crate::runtime::store::{Store, Stored, Triggers};
use crate::runtime::{queue, serve};
use crate::source::artifacts::Artifacts;
use crate::source::{Sources, Stores};
use crate::{release, sync};
pub(crate) use settings::Settings;
use settings::{Address, Controller};

/// Runs until SIGTERM or SIGINT. Stopping needs no care: whatever is under way is resumed from the cluster.
pub(crate) async fn run(client: kube::Client, settings: Settings) -> anyhow::Result<()> {
    // Huge pages make a short command a third faster, and would only make a long-lived process larger.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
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
    let webhook_secret =
        settings.webhook_secret_file.as_deref().map(webhook::Secret::read).transpose()?;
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

    let (stores, source_triggers) = Stores::new(&process.client);
    process.follow_sources(&stores, runs_sources).await?;
    let sources = Arc::new(Sources::new(process.cluster.clone(), stores, artifacts.clone()));
    if let Some(listener) = listener {
        process.tasks.spawn(artifacts.serve(listener));
        process.tasks.spawn(sources.clone().run(source_triggers, metrics.observer()));
    } else {
        drop(source_triggers);
    }
    if let Some(secret) = webhook_secret {
        anyhow::ensure!(runs_sources, "--webhook-addr needs the source controller");
        let listener = listen("webhook", &settings.webhook_addr, 0).await?;
        process.tasks.spawn(webhook::serve(listener, secret, sources.clone()));
    }
    let (mut standstill, concurrent) = (None, settings.concurrent.get());
    if settings.controllers.contains(&Controller::Sync) {
        let (store, triggers) = process.follow::<Kustomization>(sync::MANAGER).await?;
        let syncs = sync::Syncs::new(store, sources.clone(), settings.options.clone());
        standstill = Some(syncs.standstill());
        process.tasks.spawn(queue::run(syncs, triggers, concurrent, metrics.observer()));
    }
    if settings.controllers.contains(&Controller::Release) {
        let (store, triggers) = process.follow::<HelmRelease>(release::MANAGER).await?;
        let releases = release::Releases::new(store, sources, standstill, settings.options);
        process.tasks.spawn(queue::run(releases, triggers, concurrent, metrics.observer()));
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
        let (store, triggers) = Store::new(self.client.clone(), manager);
        self.watch(&store, true).await?.await;
        Ok((store, triggers))
    }

    /// Another source controller need not have every kind, so only our own is made to wait for their CRDs.
    async fn follow_sources(&mut self, stores: &Stores, are_ours: bool) -> anyhow::Result<()> {
        let listings = [
            self.watch(&stores.charts, true).await?,
            self.watch(&stores.repositories, are_ours).await?,
            self.watch(&stores.git, are_ours).await?,
            self.watch(&stores.oci, are_ours).await?,
            self.watch(&stores.buckets, are_ours).await?,
            self.watch(&stores.external, false).await?,
        ];
        futures::future::join_all(listings).await;
        Ok(())
    }

    /// What it returns waits for the first listing, unless the kind is neither served nor needed.
    async fn watch<K: Stored>(
        &mut self,
        store: &Arc<Store<K>>,
        is_needed: bool,
    ) -> anyhow::Result<BoxFuture<'static, ()>> {
        let is_served = match self.cluster.resource(&K::api_version(&()), &K::kind(&())).await {
            Err(crate::cluster::Error::UnknownKind { .. }) => false,
            other => other.map(|_| true)?,
        };
        if is_needed && !is_served {
            // CRDs that were applied a moment ago take a moment to be served.
            let kind = K::kind(&());
            tracing::warn!(
                "waiting for the {kind} CRD; install it with `pawl crds | kubectl apply --server-side -f -`"
            );
        }
        let (followed, namespace, store) = (store.clone(), self.namespace.clone(), store.clone());
        self.tasks.spawn(async move { followed.follow(namespace.as_deref()).await });
        Ok(Box::pin(async move {
            if is_needed || is_served {
                store.listed().await;
            }
        }))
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
