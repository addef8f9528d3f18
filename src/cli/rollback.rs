//! `pawl rollback`.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use pawl_api::helm::{HelmRelease, StrategyName};
use pawl_api::meta::ConditionStatus::False;
use pawl_api::meta::ROLLBACK;
use pawl_controller::{ConditionType, Options};
use pawl_release::{RetrySummary, RollbackRequest};
use serde::Deserialize;
use serde_json::json;

use super::connect::Connection;
use super::handle::{Handle, Named};
use super::output::{self, one_line};
use super::plan::Planner;
use super::reconcile::{self, Answer, Patience};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    object: Named,
    /// The revision, as `pawl status` lists them [default: the last good one before the newest]
    #[arg(long, value_name = "REVISION")]
    to: Option<u32>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten, next_help_heading = "As the controller was started")]
    options: Options,
}

pub(super) async fn run(args: Args, connection: &Connection) -> Result<()> {
    ensure!(
        args.object.kind.is::<HelmRelease>(),
        "only a HelmRelease has revisions; revert the commit instead"
    );
    let client = connection.client().await?;
    let handle = Handle::new(client.clone(), &args.object)?;
    let object = handle.object().await?;
    let release = HelmRelease::deserialize(object.body())?;
    ensure!(!release.spec.suspend, "{handle} is suspended; `pawl resume` lifts that");
    let follows_commits = object.body()["spec"]["chart"]["spec"]["reconcileStrategy"] == "Revision";
    let (revision, plan) =
        Planner::connect(client, args.options).await?.rollback(object, args.to).await?;
    output::data(&format!(
        "{handle} would be rolled back to revision {revision}.\n\n{}",
        plan.text()
    ))?;
    ensure!(!plan.has_failures(), "the rollback would fail, so nothing was done");
    if RetrySummary::of(&release).strategy == StrategyName::RetryOnFailure {
        output::progress(
            "! Its strategy is RetryOnFailure, which declares it unsafe to roll back: \
             the older version may not read what the newer one has written.",
        );
    }
    if follows_commits {
        output::progress(
            "! Its chart's reconcileStrategy is Revision, so any commit makes a new chart and ends the hold. \
             `pawl suspend` keeps the rollback through those.",
        );
    }
    output::confirm(args.yes)?;

    let request = RollbackRequest { revision, token: Timestamp::now().to_string() };
    let annotate =
        |value: Option<String>| json!({ "metadata": { "annotations": { ROLLBACK: value } } });
    match reconcile::ask(&handle, &[], annotate(Some(request.to_string())), args.patience).await {
        Ok(Answer::Held(message, conditions)) => {
            match ConditionType::Remediated.find(&conditions) {
                Some(outcome) if outcome.status == False => {
                    bail!("{handle}: {}", one_line(&outcome.message))
                }
                _ if is_open(&handle, &request).await? => {
                    bail!("{handle} cannot finish the rollback yet: {message}")
                }
                _ => output::success(format_args!(
                    "{handle} is at revision {revision} again. {message}"
                )),
            }
        }
        Ok(_) => output::success(format_args!(
            "{handle} is at revision {revision} again, which is what its spec says"
        )),
        // A request that stayed would take effect by surprise, once the controller can work again.
        Err(error) if is_open(&handle, &request).await? => {
            handle.patch(annotate(None)).await?;
            return Err(
                error.context("the request is withdrawn, and a rollback that has begun goes on")
            );
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

async fn is_open(handle: &Handle, request: &RollbackRequest) -> Result<bool> {
    Ok(RollbackRequest::of(&handle.get().await?.try_parse()?).as_ref() == Some(request))
}
