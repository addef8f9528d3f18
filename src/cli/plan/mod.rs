//! `pawl plan`.

mod cluster;
mod commits;
mod deletions;
mod earlier;
mod git;
mod rendered;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use kube::core::ObjectMeta;
use pawl_base::redact::Redactor;
use pawl_cluster::{Object, ObjectId};
use pawl_controller::Options;
use pawl_controller::change_control::Restriction;
use pawl_fetch::RemoteBases;
use pawl_plan::{DangerKind, Plan};
use serde::Deserialize;
use serde_json::Value;

use super::catalog::{Checkout, Settings};
use super::connect::Connection;
use super::output;

pub(super) use cluster::Planner;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A cluster's folder in a Git checkout, or a part of it
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Compare with this commit instead of with the cluster
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// The format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// A Kustomization or HelmRelease to leave out, named as in the plan
    #[arg(long, value_name = "KIND/NAMESPACE/NAME")]
    skip: Vec<String>,
    /// A folder in which --base also looks for sources, ConfigMaps and Secrets
    #[arg(long, value_name = "DIR", requires = "base")]
    with: Vec<PathBuf>,
    /// The version for .Capabilities.KubeVersion
    #[arg(long, value_name = "VERSION", requires = "base")]
    kube_version: Option<String>,
    /// More entries for .Capabilities.APIVersions
    #[arg(short, long, value_name = "GROUP/VERSION", value_delimiter = ',', requires = "base")]
    api_versions: Vec<String>,
    #[command(flatten, next_help_heading = "As the controller was started")]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

/// Returns whether anything would change.
pub(super) async fn run(args: Args, connection: &Connection) -> Result<bool> {
    let checkout = checkout_around(&args.folder)?;
    let plan = match &args.base {
        Some(base) => {
            let namespace = connection.namespace.as_deref().unwrap_or("default");
            commits::compare(checkout, base, settings(&args.options, namespace, &args.skip), &args)
                .await?
        }
        None => {
            Planner::connect(connection.client().await?, args.options)
                .await?
                .checkout(checkout, &args.skip)
                .await?
        }
    };
    output::data(&match args.output {
        Format::Text => plan.text(),
        Format::Markdown => plan.markdown(),
        Format::Json => plan.json(),
    })?;
    verdict(&plan)
}

/// Whether anything would change, for a plan that has been printed.
pub(super) fn verdict(plan: &Plan) -> Result<bool> {
    ensure!(!plan.has_failures(), "a part of the change would fail");
    Ok(!plan.is_empty())
}

pub(super) fn checkout_around(folder: &std::path::Path) -> Result<Checkout> {
    let mut checkout = Checkout::around(folder)?;
    checkout.commit = git::clean_head(&checkout.root);
    Ok(checkout)
}

fn settings(options: &Options, namespace: &str, skipped: &[String]) -> Settings {
    Settings {
        gates: options.feature_gates,
        remote_bases: RemoteBases::unless(options.no_remote_bases),
        skipped: skipped.to_vec(),
        default_namespace: namespace.to_owned(),
    }
}

/// Says so if the changes of a HelmRelease or Kustomization would wait.
fn note_hold(plan: &mut Plan, (id, owner): (&ObjectId, &Value), redactor: &Redactor) {
    let restriction = ObjectMeta::deserialize(&owner["metadata"])
        .ok()
        .and_then(|meta| Restriction::of(&meta, Timestamp::now()));
    let message = match restriction {
        _ if owner["spec"]["suspend"] == true => {
            "is suspended, so its changes wait until it is resumed".to_owned()
        }
        Some(restriction) => format!("has a change that {}", restriction.why),
        None => return,
    };
    plan.danger(DangerKind::Held, id, &message, redactor);
}

/// Tells the plan which StatefulSets the RolloutPolicies among `objects` treat as etcd.
fn note_etcds<'a>(plan: &mut Plan, objects: impl Iterator<Item = &'a Object>) {
    for policy in
        objects.filter(|it| it.id.kind == "RolloutPolicy" && it.body()["spec"]["etcd"].is_object())
    {
        let target = policy
            .id
            .key()
            .refer(None, pawl_cluster::text(&policy.body()["spec"]["targetRef"]["name"]));
        plan.mark_as_etcd(&ObjectId::new("apps/v1", "StatefulSet", target));
    }
}
