//! `pawl reconcile`.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use futures::StreamExt;
use jiff::Timestamp;
use kube::api::DynamicObject;
use kube::runtime::{WatchStreamExt, watcher};
use pawl_api::helm::HelmRelease;
use pawl_api::meta::{Condition, ConditionStatus, FORCE_AT, REQUESTED_AT, RESET_AT};
use pawl_cluster::deep_json::AnyDepth;
use pawl_controller::ConditionType;
use pawl_release::chart_object;
use serde_json::json;

use super::connect::Connection;
use super::handle::{self, Handle, Named};
use super::installations::check_running;
use super::output::{self, Waiting, one_line};

/// A running controller answers within this time. After it, the command checks that one is running.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    object: Named,
    /// First reconcile the sources that it comes from
    #[arg(long)]
    with_source: bool,
    /// Install or upgrade the release even if it is in sync or out of retries
    #[arg(long)]
    force: bool,
    /// Set the release's failure counters to zero
    #[arg(long)]
    reset: bool,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Patience {
    /// How long to wait for each object
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    pub(super) timeout: pawl_api::Duration,
}

pub(super) async fn run(args: Args, connection: &Connection) -> Result<()> {
    ensure!(
        args.object.kind.is::<HelmRelease>() || !(args.force || args.reset),
        "--force and --reset are for a HelmRelease"
    );
    let mut chain = vec![Handle::new(connection.client().await?, &args.object)?];
    while let Some(handle) = chain.last() {
        let object = handle.get().await?;
        ensure!(!handle::is_suspended(&object), "{handle} is suspended; `pawl resume` lifts that");
        match source_of(handle, object)?.filter(|_| args.with_source) {
            Some(source) => chain.push(source),
            None => break,
        }
    }
    for source in chain[1..].iter().rev() {
        request(source, &[], json!({}), args.patience).await?;
    }
    let extras = [args.force.then_some(FORCE_AT), args.reset.then_some(RESET_AT)];
    request(&chain[0], &extras.into_iter().flatten().collect::<Vec<_>>(), json!({}), args.patience)
        .await
}

pub(super) fn source_of(handle: &Handle, object: DynamicObject) -> Result<Option<Handle>> {
    let reference = &object.data["spec"]["sourceRef"];
    let source = match (
        handle.resource.kind.as_str(),
        reference["kind"].as_str().zip(reference["name"].as_str()),
    ) {
        ("HelmChart" | "Kustomization", Some((kind, name))) => {
            Some((kind.to_owned(), handle.key.refer(reference["namespace"].as_str(), name)))
        }
        ("HelmRelease", _) => chart_object(&object.try_parse::<HelmRelease>()?)
            .map(|(kind, key)| (kind.to_string(), key)),
        _ => None,
    };
    // Skip an ExternalArtifact, whose publisher does not handle reconcile requests.
    source
        .filter(|(kind, _)| kind != "ExternalArtifact")
        .map(|(kind, key)| handle.source(&kind, key))
        .transpose()
}

/// Asks for a reconciliation, along with the merge patch `change`, and follows it to its outcome.
pub(super) async fn request(
    handle: &Handle,
    extras: &[&str],
    change: serde_json::Value,
    patience: Patience,
) -> Result<()> {
    match ask(handle, extras, change, patience).await? {
        Answer::Ready(message) => output::success(message),
        Answer::Held(message, _) => bail!("{handle}: {message}"),
        Answer::NotNeeded => {}
    }
    Ok(())
}

/// What the controller has made of a request, unless it has failed.
pub(super) enum Answer {
    Ready(String),
    /// With the hold's message, and all conditions.
    Held(String, Vec<Condition>),
    NotNeeded,
}

pub(super) async fn ask(
    handle: &Handle,
    extras: &[&str],
    mut change: serde_json::Value,
    patience: Patience,
) -> Result<Answer> {
    let token = Timestamp::now().to_string();
    for name in extras.iter().chain(&[REQUESTED_AT]) {
        change["metadata"]["annotations"][name] = json!(token);
    }
    let requested = handle.patch(change).await?;
    if handle::as_static(&requested).is_some() {
        return Ok(Answer::NotNeeded);
    }
    output::step(format_args!("reconciling {handle}"));
    let timeout = patience.timeout;
    let outcome = tokio::time::timeout(timeout.get(), follow(handle, &requested)).await;
    outcome.map_err(|_| {
        anyhow!("{handle} did not finish within {timeout}; the controller carries on")
    })?
}

async fn follow(handle: &Handle, requested: &DynamicObject) -> Result<Answer> {
    let config = watcher::Config::default().fields(&format!("metadata.name={}", handle.key.name));
    let mut events = watcher(handle.api(), config).default_backoff().boxed();
    let handled = |object: &DynamicObject| object.data["status"]["lastHandledReconcileAt"].clone();
    let (mut shown, mut has_answered, mut has_warned) = (activity(requested), false, false);
    let waiting = Waiting::default();
    loop {
        let object = match tokio::time::timeout(SUSPICIOUS_SILENCE, events.next()).await {
            Ok(Some(Ok(
                watcher::Event::Apply(AnyDepth(object))
                | watcher::Event::InitApply(AnyDepth(object)),
            ))) => object,
            Ok(Some(Ok(watcher::Event::Delete(_))) | None) => bail!("{handle} was deleted"),
            Err(_) if !has_answered && !std::mem::replace(&mut has_warned, true) => {
                check_running(&handle.client, &handle.key.namespace).await?;
                waiting.show("no answer yet; is `pawl controller` running?");
                shown = None;
                continue;
            }
            _ => continue,
        };
        has_answered |= object.data["status"] != requested.data["status"];
        // Someone may have made a later request, and that one answers ours too.
        let present = object
            .metadata
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.get(REQUESTED_AT));
        let ours = requested
            .metadata
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.get(REQUESTED_AT));
        let is_handled =
            [present, ours].into_iter().flatten().any(|token| handled(&object) == token.as_str());
        let conditions = handle::conditions(&object);
        if let Some(held) = pawl_controller::blocking_hold(&conditions).filter(|_| is_handled) {
            return Ok(Answer::Held(one_line(&held.message), conditions));
        }
        match ConditionType::Ready.find(&conditions).filter(|_| is_handled) {
            Some(ready) if ready.status == ConditionStatus::False => {
                let outlook = ConditionType::Retrying
                    .find(&conditions)
                    .or(ConditionType::Stalled.find(&conditions));
                let outlook = outlook.filter(|outlook| outlook.message != ready.message);
                let outlook = outlook
                    .map(|outlook| format!("\n{}", one_line(&outlook.message)))
                    .unwrap_or_default();
                bail!("{handle}: {}{outlook}", one_line(&ready.message));
            }
            Some(ready)
                if ready.status == ConditionStatus::True
                    && !ConditionType::Reconciling.is_true(&conditions) =>
            {
                return Ok(Answer::Ready(one_line(&ready.message)));
            }
            _ => {}
        }
        if let Some(now) = activity(&object).filter(|now| Some(now) != shown.as_ref()) {
            waiting.show(&now);
            shown = Some(now);
        }
    }
}

fn activity(object: &DynamicObject) -> Option<String> {
    ConditionType::Reconciling
        .find(&handle::conditions(object))
        .map(|reconciling| reconciling.message.clone())
}
