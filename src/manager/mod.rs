//! The controller process: wiring, servers and shutdown.

mod controllers;
mod forward;
mod image;
mod lease;
pub(crate) mod logging;
mod metrics;
mod notify;
mod process;
mod rivals;
mod settings;
mod webhook;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use pawl_api::notification::Receiver;
use pawl_artifact::{Artifacts, Sources, Stores};
use pawl_base::memory::Memory;
use pawl_base::plain;
use pawl_cluster::{Cluster, FieldManager};
use pawl_controller::{Metrics, Recorder};
use prometheus_client::metrics::gauge::Gauge;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::kinds::Controller;
use lease::Election;
use process::{Crd, Followed, Process};

pub(crate) use rivals::refuse_rivals;
pub(crate) use settings::Settings;

/// Time for cancelled tasks to reach their next await and stop, before the Lease is given up.
const TIME_TO_STOP: Duration = Duration::from_millis(250);

/// Runs until SIGTERM or SIGINT. Work in progress is simply dropped, since it is resumed from the cluster's state.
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
    mut settings: Settings,
    election: Option<&Election>,
) -> anyhow::Result<()> {
    settings.options.home = Some(client.default_namespace().to_owned());
    let webhook_secret =
        settings.webhook_secret_file.as_deref().map(webhook::Secret::read).transpose()?;
    let (namespace, _) = settings.scope(client.default_namespace());
    refuse_rivals(&client, &settings, client.default_namespace()).await?;
    let memory = Memory::within(settings.memory_limit.0);
    let metrics = Metrics::new();
    let leader = metrics.register(|registry| metrics::register(registry, memory.clone()));
    let mut process = Process {
        cluster: Cluster::new(client.clone()),
        namespace: namespace.map(str::to_owned),
        shard: settings.watch_label_selector.clone(),
        concurrent: settings.concurrent.get(),
        recorder: Recorder::default(),
        metrics: metrics.clone(),
        memory,
        tasks: JoinSet::new(),
    };
    let ready = Arc::new(AtomicBool::new(false));
    process.serve(listen("health", &settings.health_addr, 9440).await?, probes(ready.clone()));
    process.serve(listen("metrics", &settings.metrics_addr, 8080).await?, metrics::router(metrics));
    if let Some(address) = settings.events_addr.clone() {
        let (recorder, events) = Recorder::forwarding();
        let client = reqwest::Client::builder().build()?;
        process.recorder = recorder;
        process.tasks.spawn(forward::forward(events, client, address));
    }
    let receivers = match settings.controllers.contains(&Controller::Notify) {
        true => Some(process.follow(FieldManager::Notification, Crd::Dispensable).await?),
        false => None,
    };
    let push_hook =
        webhook_secret.map(|it| webhook::router(it, &process.cluster, process.namespace.clone()));
    let hooks = receivers.iter().map(|(store, _)| {
        pawl_notify::router(store.clone(), &process.cluster, settings.options.clone())
    });
    let hooks = hooks.chain(push_hook).fold(Router::new(), Router::merge);
    for (name, address) in settings.hook_addresses() {
        process.serve(listen(name, &Some(address.clone()), 0).await?, hooks.clone());
    }
    let work = work(process, settings, receivers, &ready, leader);
    let Some(election) = election else { return work.await };
    // A standby replica is ready while it waits for the Lease.
    ready.store(true, Ordering::Relaxed);
    let since = election.win().await;
    tokio::select! {
    biased;
    loss = election.keep(since) => Err(loss),
    result = work => result,
    }
}

async fn work(
    mut process: Process,
    settings: Settings,
    receivers: Option<Followed<Receiver>>,
    ready: &AtomicBool,
    leader: Gauge,
) -> anyhow::Result<()> {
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

    let (stores, source_triggers) = Stores::new(&process.cluster, &process.recorder);
    process.follow_sources(&stores, runs_sources).await?;
    let memory = process.memory.clone();
    let sources = Sources::new(memory, process.cluster.clone(), stores, artifacts.clone());
    let sources = Arc::new(sources.with_identities(&settings.options));
    let notifications = match receivers {
        Some(receivers) => {
            Some(notify::prepare(&mut process, &settings, sources.clone(), receivers).await?)
        }
        None => None,
    };
    if let Some(listener) = listener {
        process.serve(listener, artifacts.router());
        process.tasks.spawn(pawl_source::run(
            sources.clone(),
            source_triggers,
            settings.options.clone(),
            &process.metrics,
        ));
    } else {
        drop(source_triggers);
    }
    let deployers = controllers::start(&mut process, settings, sources).await?;
    if let Some((notifier, triggers)) = notifications {
        process.tasks.spawn(notifier.run(triggers, deployers));
    }
    leader.set(1);
    ready.store(true, Ordering::Relaxed);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");

    process.tasks.join_next().await.transpose()?;
    anyhow::bail!("a part of the controller stopped")
}

fn probes(ready: Arc<AtomicBool>) -> Router {
    let readiness = async move || match ready.load(Ordering::Relaxed) {
        true => plain(StatusCode::OK),
        false => plain(StatusCode::SERVICE_UNAVAILABLE),
    };
    Router::new().route("/healthz", get(plain(StatusCode::OK))).route("/readyz", get(readiness))
}

async fn listen(
    server: &str,
    address: &Option<String>,
    default_port: u16,
) -> anyhow::Result<TcpListener> {
    let address = address.clone().unwrap_or_else(|| settings::default_address(default_port));
    let listener = pawl_base::listen(&address).await;
    let listener = listener
        .with_context(|| format!("cannot listen on {address}; choose another --{server}-addr"))?;
    tracing::info!(server, address = %listener.local_addr()?, "listening");
    Ok(listener)
}
