//! `pawl approve`.

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::StreamExt;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::{WatchStreamExt, watcher};
use pawl_api::meta::{APPROVED, APPROVED_CHANGE, Condition, ConditionStatus};
use pawl_cluster::Object;
use pawl_cluster::deep_json::AnyDepth;
use pawl_controller::change_control::{self, digest_in};
use pawl_controller::{ConditionType, Options};
use pawl_prune::hold;
use serde_json::json;

use super::connect::Connection;
use super::handle::{self, Handle, Named};
use super::output::{self, Waiting, one_line};
use super::plan::Planner;
use super::reconcile::{self, Answer, Patience};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    object: Named,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten, next_help_heading = "As the controller was started")]
    options: Options,
}

pub(super) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let handle = Handle::new(connection.client().await?, &args.object)?;
    let object = handle.get().await?;
    let held = held(&object).with_context(|| format!("nothing is held for {handle}"))?;
    ensure!(!handle::is_suspended(&object), "{handle} is suspended; `pawl resume` lifts that");
    if change_control::is_of_change(&held) {
        return approve_change(&handle, (object, &held), args).await;
    }
    let lines = hold::lines_in(&held).map(|line| format!("  {}\n", one_line(line)));
    output::data(&format!("{handle} holds these deletions:\n{}", lines.collect::<String>()))?;
    let digest = digest_in(&held).context("no approval releases what is still in use")?;
    output::confirm(args.yes)?;

    // Keep any earlier approval, which the controller may not have acted on yet.
    let earlier = object.annotations().get(APPROVED).map(String::as_str);
    let approved = earlier.into_iter().chain([digest]).collect::<Vec<_>>().join(",");
    handle.patch(json!({ "metadata": { "annotations": { APPROVED: approved } } })).await?;
    output::step(format_args!("approved the change {digest}"));
    let timeout = args.patience.timeout;
    let outcome = tokio::time::timeout(timeout.get(), follow(&handle, digest)).await;
    let message = outcome.map_err(|_| {
        anyhow!("{handle} did not finish within {timeout}; the approval stands, and the controller carries on")
    })??;
    output::success(message);
    Ok(())
}

/// If the inputs change while the plan is being read, the digest is of the earlier ones, and so releases nothing.
async fn approve_change(
    handle: &Handle,
    (object, held): (DynamicObject, &Condition),
    args: Args,
) -> Result<()> {
    let digest = digest_in(held).context("the condition Held names no change")?;
    let message =
        held.message.rsplit_once(". To release it").map_or(&*held.message, |(head, _)| head);
    output::data(&format!("{handle}: {}.\n\n", one_line(message)))?;
    let plan = async {
        Planner::connect(handle.client.clone(), args.options)
            .await?
            .held(Object::new(json!(object))?)
            .await
    };
    match plan.await {
        Ok(plan) => output::data(&plan.text())?,
        // Approving takes only the right to patch the object.
        Err(error) => output::progress(format_args!(
            "! Its plan cannot be shown: {}",
            one_line(&format!("{error:#}"))
        )),
    }
    output::confirm(args.yes)?;
    let approval = json!({ "metadata": { "annotations": { APPROVED_CHANGE: digest } } });
    match reconcile::ask(handle, &[], approval, args.patience).await? {
        Answer::Ready(message) => output::success(message),
        Answer::Held(message, _) => bail!(
            "{handle} now holds another change; run `pawl approve` again to see it. {message}"
        ),
        Answer::NotNeeded => {}
    }
    Ok(())
}

fn held(object: &DynamicObject) -> Option<Condition> {
    ConditionType::Held.find(&handle::conditions(object)).cloned()
}

/// Ends when the approved change is no longer held, and the controller has reported a result.
async fn follow(handle: &Handle, digest: &str) -> Result<String> {
    let config = watcher::Config::default().fields(&format!("metadata.name={}", handle.key.name));
    let mut events = watcher(handle.api(), config).default_backoff().boxed();
    let (waiting, mut shown, mut exists) = (Waiting::default(), String::new(), false);
    while let Some(event) = events.next().await {
        let object = match event {
            Ok(
                watcher::Event::Apply(AnyDepth(object))
                | watcher::Event::InitApply(AnyDepth(object)),
            ) => object,
            Ok(watcher::Event::Delete(_)) => break,
            Ok(watcher::Event::InitDone) if !exists => break,
            _ => continue,
        };
        exists = true;
        let conditions = handle::conditions(&object);
        let Some(ready) = ConditionType::Ready.find(&conditions) else { continue };
        let still_held = held(&object).and_then(|it| digest_in(&it).map(str::to_owned));
        match still_held {
            Some(other) if other != digest => {
                bail!("{handle} now holds another change; run `pawl approve` again to see it")
            }
            None if ready.status == ConditionStatus::True => return Ok(one_line(&ready.message)),
            None if ready.status == ConditionStatus::False => {
                return Ok(format!(
                    "nothing waits for approval, but {handle} is not ready: {}",
                    one_line(&ready.message)
                ));
            }
            // Do not wait for health checks, which can take long and have nothing to do with the deletion.
            None if ConditionType::Healthy
                .find_if(ConditionStatus::Unknown, &conditions)
                .is_some() =>
            {
                return Ok(format!("nothing waits for approval. {}", one_line(&ready.message)));
            }
            _ if ready.status != ConditionStatus::True && shown != ready.message => {
                waiting.show(&ready.message);
                shown.clone_from(&ready.message);
            }
            _ => {}
        }
    }
    Ok(format!("{handle} is deleted"))
}
