//! The controller process: wiring, servers and shutdown.

mod controllers;
mod forward;
mod lease;
pub(crate) mod logging;
mod metrics;
mod rivals;
mod settings;
mod vitals;
mod webhook;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use futures::future::BoxFuture;
use http::StatusCode;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::cluster::Cluster;
use crate::release;
use crate::runtime::events;
use crate::runtime::memory::Memory;
use crate::runtime::shard::Shard;
use crate::runtime::store::{Store, Stored, Triggers};
use crate::runtime::{queue, serve};
use crate::source::artifacts::Artifacts;
use crate::source::{Sources, Stores};
use lease::Election;
pub(crate) use rivals::refuse_rivals;
use settings::Address;
pub(crate) use settings::{Controller, Settings};

/// Tasks stop at their next await, which for one that is running is a moment away.
const TIME_TO_STOP: Duration = Duration::from_millis(250);

/// Runs until SIGTERM or SIGINT. Stopping needs no care: whatever is under way is resumed from the cluster.
pub(crate) async fn run(client: kube::Client, settings: Settings) -> anyhow::Result<()> {
    logging::init(settings.log_level, settings.log_encoding);
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shard = settings.watch_label_selector.as_ref().map(|shard| format!("-{}", shard.id));
    let name = format!("pawl{}", shard.unwrap_or_default());
    let election = settings.enable_leader_election.then(|| Election::new(client.clone(), name));
    tokio::select! {
    result = serve(client, settings, election.as_ref()) => return result,
    _ = terminate.recv() => {}
    _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    if let Some(election) = election {
        tokio::time::sleep(TIME_TO_STOP).await;
        election.resign().await.context("cannot give up the Lease")?;
    }
    Ok(())
}

/// What every replica does. Losing the Lease ends the process, and with it all writes.
async fn serve(
    client: kube::Client,
    settings: Settings,
    election: Option<&Election>,
) -> anyhow::Result<()> {
    let webhook_secret =
        settings.webhook_secret_file.as_deref().map(webhook::Secret::read).transpose()?;
    let (namespace, _) = settings.scope(client.default_namespace());
    refuse_rivals(&client, &settings, client.default_namespace()).await?;
    let memory = Memory::within(settings.memory_limit.0);
    let mut process = Process {
        cluster: Cluster::new(client.clone()),
        namespace: namespace.map(str::to_owned),
        shard: settings.watch_label_selector.clone(),
        concurrent: settings.concurrent.get(),
        metrics: Arc::new(metrics::Metrics::new(memory.clone())),
        memory,
        tasks: JoinSet::new(),
        client,
    };
    let ready = process.serve_probes(&settings.health_addr).await?;
    process.tasks.spawn(
        process.metrics.clone().serve(listen("metrics", &settings.metrics_addr, 8080).await?),
    );
    if let Some(secret) = webhook_secret {
        let listener = listen("webhook", &settings.webhook_addr, 0).await?;
        process.tasks.spawn(webhook::serve(
            listener,
            secret,
            process.client.clone(),
            process.namespace.clone(),
        ));
    }
    if let Some(address) = settings.events_addr.clone() {
        process.tasks.spawn(forward::forward(
            events::forwarded(),
            reqwest::Client::builder().build()?,
            address,
        ));
    }
    let Some(election) = election else { return work(process, settings, &ready).await };
    // A replica that stands by is as ready as it can be.
    ready.store(true, Ordering::Relaxed);
    let since = election.win().await;
    tokio::select! {
    biased;
    loss = election.keep(since) => Err(loss),
    result = work(process, settings, &ready) => result,
    }
}

async fn work(mut process: Process, settings: Settings, ready: &AtomicBool) -> anyhow::Result<()> {
    let metrics = process.metrics.clone();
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
    let memory = process.memory.clone();
    let sources =
        Arc::new(Sources::within(memory, process.cluster.clone(), stores, artifacts.clone()));
    if let Some(listener) = listener {
        process.tasks.spawn(artifacts.serve(listener));
        process.tasks.spawn(sources.clone().run(source_triggers, metrics.observer()));
    } else {
        drop(source_triggers);
    }
    controllers::start(&mut process, settings, sources).await?;
    metrics.leader.set(1);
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
    shard: Option<Shard>,
    concurrent: usize,
    memory: Memory,
    metrics: Arc<metrics::Metrics>,
    /// Each runs for ever.
    tasks: JoinSet<()>,
}

impl Process {
    fn reconcile(&mut self, reconciler: impl queue::Reconciler, triggers: Triggers) {
        let observer = self.metrics.observer();
        self.tasks.spawn(queue::run(reconciler, triggers, self.concurrent, observer));
    }

    /// Returns once all objects of the kind are known.
    async fn follow<K: Stored + serde::Serialize>(
        &mut self,
        manager: &'static str,
    ) -> anyhow::Result<(Arc<Store<K>>, Triggers)> {
        let (store, triggers) = Store::new(self.client.clone(), manager);
        self.watch(&store, true).await?.await;
        Ok((store, triggers))
    }

    async fn index_revisions(&mut self) -> Arc<release::Index> {
        let index = Arc::<release::Index>::default();
        let (own, client, namespace) = (index.clone(), self.client.clone(), self.namespace.clone());
        self.tasks.spawn(async move { own.follow(&client, namespace.as_deref()).await });
        index.tried().await;
        index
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
    async fn watch<K: Stored + serde::Serialize>(
        &mut self,
        store: &Arc<Store<K>>,
        is_needed: bool,
    ) -> anyhow::Result<BoxFuture<'static, ()>> {
        let is_served = match self.cluster.resource(&K::api_version(&()), &K::kind(&())).await {
            Err(crate::cluster::Error::UnknownKind { .. }) => false,
            other => other.map(|_| true)?,
        };
        if is_needed {
            self.metrics.vitals.add(store);
        }
        if is_needed && !is_served {
            // CRDs that were applied a moment ago take a moment to be served.
            let kind = K::kind(&());
            tracing::warn!(
                "waiting for the {kind} CRD; install it with `pawl crds | kubectl apply --server-side -f -`"
            );
        }
        let (followed, namespace, store) = (store.clone(), self.namespace.clone(), store.clone());
        let shard = self.shard.clone();
        self.tasks.spawn(async move { followed.follow(namespace.as_deref(), shard).await });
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
