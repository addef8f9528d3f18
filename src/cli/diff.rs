//! `pawl diff`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use console::style;
use pawl_api::helm::HelmRelease;
use pawl_api::kustomize::Kustomization;
use pawl_base::redact::Redactor;
use pawl_cluster::difference;
use pawl_controller::Options;
use pawl_plan::{Outlook, Preview, Transition};
use pawl_release::Proposal;
use pawl_release::offline::ChartSource;
use serde_json::Value;
use similar::TextDiff;

use super::connect::Connection;
use super::handle::{Handle, Named};
use super::output;
use super::plan::{self, Planner};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    object: Named,
    /// Take the object from this file instead of the cluster
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Take the chart from this folder or archive instead of its source
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
    /// Build a Kustomization from this folder instead of from its path in its source
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,
    #[command(flatten, next_help_heading = "As the controller was started")]
    options: Options,
}

/// Returns whether anything would change.
pub(super) async fn run(args: Args, connection: &Connection) -> Result<bool> {
    let (kind, is_release) = (args.object.kind, args.object.kind.is::<HelmRelease>());
    ensure!(args.chart.is_none() || is_release, "--chart is for a HelmRelease");
    ensure!(args.path.is_none() || kind.is::<Kustomization>(), "--path is for a Kustomization");
    let client = connection.client().await?;
    let (handle, planner) =
        (Handle::new(client.clone(), &args.object)?, Planner::connect(client, args.options).await?);
    let file = args
        .file
        .as_ref()
        .map(|file| read(file, &handle).with_context(|| format!("cannot use {}", file.display())));
    let file = file.transpose()?;
    if is_release {
        return print(planner.upgrade(proposal(&handle, file, args.chart).await?).await?);
    }
    let plan = match file {
        _ if kind.is::<Kustomization>() => {
            let mut ks = handle.object().await?.into_body();
            file.inspect(|file| ks["spec"] = file["spec"].clone());
            planner
                .kustomization(ks, args.path.as_deref().map(plan::checkout_around).transpose()?)
                .await?
        }
        Some(file) => planner.manifest(file).await?,
        None => bail!(
            "a {} applies no manifests; -f compares the object itself with a file",
            handle.resource.kind
        ),
    };
    output::data(&plan.text())?;
    plan::verdict(&plan)
}

async fn proposal(
    handle: &Handle,
    file: Option<Value>,
    chart: Option<PathBuf>,
) -> Result<Proposal> {
    let mut proposal = match file {
        Some(file) => {
            let mut release: HelmRelease =
                serde_json::from_value(file).context("cannot use the file")?;
            // The status tells which release a new name or chart would replace.
            let present = handle.get().await.ok().and_then(|it| it.try_parse::<HelmRelease>().ok());
            let (status, values) =
                present.map(|it| (it.status, it.spec.values)).unwrap_or_default();
            release.status = status;
            Proposal { live_values: values.unwrap_or_default(), ..Proposal::of(release) }
        }
        None => Proposal::of(handle.get().await?.try_parse()?),
    };
    if let Some(path) = chart {
        let chart = pawl_base::blocking(move || super::template::load(&path)).await?;
        proposal.chart = Some((ChartSource::local(&chart), Arc::new(chart)));
    }
    Ok(proposal)
}

/// As a unified diff of each object's YAML.
fn print(Preview { transitions, dropped, redactor, .. }: Preview) -> Result<bool> {
    let mut states = Vec::new();
    for Transition { id, before, after, outlook } in transitions {
        if let Outlook::Refused { message, .. } = outlook {
            bail!(redactor.redact(&message));
        }
        states.push((id, [before, after]));
    }
    states.extend(dropped.into_iter().map(|(id, live)| (id, [live, Value::Null])));
    let mut count = 0;
    for (id, states) in states {
        let [mut before, mut after] = states.map(|it| difference::without_server_fields(&it));
        if before != after {
            pawl_plan::mask(&id, &mut before, &mut after, [&redactor; 2]);
            output::data(&unified(id, [before, after], &redactor))?;
            count += 1;
        }
    }
    output::progress(match count {
        0 => "No object would change.".to_owned(),
        1 => "1 object would change.".to_owned(),
        many => format!("{many} objects would change."),
    });
    Ok(count > 0)
}

fn unified(mut id: pawl_cluster::ObjectId, states: [Value; 2], redactor: &Redactor) -> String {
    if redactor.is_secret(&id.name) {
        id.name = redactor.redact(&id.name);
    }
    let [before, after] =
        states.map(|it| if it.is_null() { String::new() } else { pawl_yaml::to_string(&it) });
    let side = |text: &str, label| {
        if text.is_empty() { "/dev/null".to_owned() } else { format!("{id} ({label})") }
    };
    let diff = TextDiff::from_lines(&before, &after);
    let text =
        diff.unified_diff().header(&side(&before, "live"), &side(&after, "upgraded")).to_string();
    text.split_terminator('\n').enumerate().map(coloured).collect()
}

fn coloured((number, line): (usize, &str)) -> String {
    let styled = match line.as_bytes().first() {
        _ if number < 2 => style(line).bold(),
        Some(b'+') => style(line).green(),
        Some(b'-') => style(line).red(),
        Some(b'@') => style(line).cyan(),
        _ => style(line),
    };
    format!("{styled}\n")
}

/// The file may hold other objects too, and may leave the namespace to a Kustomization.
fn read(file: &Path, Handle { resource, key, .. }: &Handle) -> Result<Value> {
    for document in pawl_yaml::documents(&std::fs::read(file)?) {
        let mut document = document?;
        let metadata = &document["metadata"];
        if document["kind"] == resource.kind
            && metadata["name"] == key.name
            && metadata["namespace"].as_str().is_none_or(|it| it == key.namespace)
        {
            document["metadata"]["namespace"] = key.namespace.clone().into();
            return Ok(document);
        }
    }
    Err(anyhow!("it has no {} {key}", resource.kind))
}
