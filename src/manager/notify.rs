//! Sets up the notify controller, which must hear the other controllers from their first pass on.

use std::sync::Arc;

use pawl_api::notification::Receiver;
use pawl_artifact::Sources;
use pawl_cluster::FieldManager;
use pawl_controller::Triggers;
use pawl_notify::{Notifier, ReceiverController};
use tokio::sync::watch;

use super::process::{Crd, Followed, Process};
use super::{Settings, rivals};

/// Starts the controller of Receivers, and returns the notifier with what it needs to run.
pub(super) async fn prepare(
    process: &mut Process,
    settings: &Settings,
    sources: Arc<Sources>,
    (store, triggers): Followed<Receiver>,
) -> anyhow::Result<(Arc<Notifier>, (Triggers, Triggers))> {
    let is_idle = match settings.events_addr {
        Some(_) => {
            tracing::info!("notify is idle, since --events-addr leaves notifications to Flux");
            watch::channel(true).1
        }
        None => rivals::follow(process, "notification-controller", "notify is idle while Flux's notification-controller runs, which gets pawl's events only with --events-addr").await,
    };
    let (alerts, alert_triggers) =
        process.follow(FieldManager::Notification, Crd::Dispensable).await?;
    let (providers, provider_triggers) =
        process.follow(FieldManager::Notification, Crd::Dispensable).await?;
    let options = settings.options.clone();
    process.tasks.spawn(store.clone().trigger_all_on(is_idle.clone()));
    let receivers =
        ReceiverController { store, cluster: process.cluster.clone(), is_idle: is_idle.clone() };
    let settings = pawl_notify::Settings { options, shard: process.shard.clone(), is_idle };
    let notifier = Notifier::new(alerts, providers, sources, settings, &process.metrics).await;
    process.recorder.set_listener(notifier.clone());
    process.reconcile(receivers, triggers);
    Ok((notifier, (alert_triggers, provider_triggers)))
}
