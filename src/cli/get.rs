//! `pawl get`.

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt};
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ListParams};
use kube::runtime::{WatchStreamExt, watcher};
use pawl_api::Key;
use pawl_api::helm::HelmRelease;
use pawl_cluster::deep_json::AnyDepth;
use pawl_controller::ConditionType;
use serde_json::json;

use super::connect::Connection;
use super::table::Table;
use super::{handle, output};
use crate::kinds::Kind;

#[derive(clap::Args)]
pub(super) struct Args {
    #[arg(ignore_case = true)]
    kind: Kind,
    /// Only the object with this name
    name: Option<String>,
    /// Look in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Keep running, and print each change
    #[arg(short, long)]
    watch: bool,
    /// Print whole objects instead of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
}

pub(super) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let (client, resource) = (connection.client().await?, args.kind.resource());
    let namespace = client.default_namespace().to_owned();
    args.name.iter().chain([&namespace]).try_for_each(|name| handle::check_name(name))?;
    let (api, place): (Api<AnyDepth>, _) = match args.all_namespaces {
        true => (Api::all_with(client, &resource), "any namespace".to_owned()),
        false => (
            Api::namespaced_with(client, &namespace, &resource),
            format!("the namespace {namespace}"),
        ),
    };
    let fields = args.name.as_ref().map(|name| format!("metadata.name={name}")).unwrap_or_default();
    let listed = api.list(&ListParams::default().fields(&fields)).await;
    let listed = listed.map_err(|error| handle::explain(&resource, error))?;
    let mut objects: Vec<_> = listed.into_iter().map(|AnyDepth(object)| object).collect();
    objects.iter_mut().for_each(|object| object.metadata.managed_fields = None);

    let mut table = Table::default();
    let mut rows: Vec<_> = objects.iter().map(|object| row(&args, object)).collect();
    match (args.output, &args.name, objects.as_slice()) {
        (_, Some(name), []) if !args.watch => {
            bail!("there is no {} {name} in {place}", resource.kind)
        }
        (None, _, []) if !args.watch => {
            output::progress(format_args!("There is no {} in {place}.", resource.kind))
        }
        (None, ..) => output::data(&table.format(&[&[header(&args)], &rows[..]].concat()))?,
        (Some(_), ..) if args.watch => {}
        (Some(format), Some(_), [object]) => output::data(&format.text(&json!(object)))?,
        (Some(format), ..) => output::data(
            &format.text(&json!({ "apiVersion": "v1", "kind": "List", "items": objects })),
        )?,
    }
    if !args.watch {
        return Ok(());
    }

    let mut shown: std::collections::HashMap<_, _> =
        objects.iter().map(Key::of).zip(rows.drain(..)).collect();
    let mut changes =
        watcher(api, watcher::Config::default().fields(&fields)).applied_objects().boxed();
    while let Some(AnyDepth(mut object)) = changes.try_next().await? {
        object.metadata.managed_fields = None;
        let row = row(&args, &object);
        match args.output {
            Some(Format::Json) => output::data(&Format::Json.text(&json!(object)))?,
            Some(Format::Yaml) => {
                output::data(&format!("---\n{}", Format::Yaml.text(&json!(object))))?
            }
            None if shown.insert(Key::of(&object), row.clone()).as_ref() == Some(&row) => {}
            None => output::data(&table.format(&[row]))?,
        }
    }
    Ok(())
}

impl Format {
    fn text(self, value: &serde_json::Value) -> String {
        match self {
            Self::Json => format!("{value:#}\n"),
            Self::Yaml => pawl_yaml::to_string(value),
        }
    }
}

fn header(args: &Args) -> Vec<String> {
    let of_release: &[&str] =
        if args.kind.is::<HelmRelease>() { &["STRATEGY", "FAILURES", "NEXT RETRY"] } else { &[] };
    let columns =
        [&["NAMESPACE", "NAME", "REVISION", "SUSPENDED", "READY"], of_release, &["MESSAGE"]]
            .concat();
    columns.into_iter().skip(usize::from(!args.all_namespaces)).map(str::to_owned).collect()
}

fn row(args: &Args, object: &DynamicObject) -> Vec<String> {
    let (status, conditions) = (&object.data["status"], handle::conditions(object));
    let revisions = [
        &status["history"][0]["chartVersion"],
        &status["lastAppliedRevision"],
        &status["lastAttemptedRevision"],
        &status["artifact"]["revision"],
    ];
    let revision = revisions.into_iter().find_map(serde_json::Value::as_str).unwrap_or("-");
    let (ready, message) = match ConditionType::Ready.find(&conditions) {
        _ if handle::is_static(object) => {
            ("True".to_owned(), "an OCI repository needs no reconciliation".to_owned())
        }
        Some(ready) => (ready.status.to_string(), ready.message.clone()),
        None => ("Unknown".to_owned(), "waiting for the controller".to_owned()),
    };
    let mut cells = vec![
        object.namespace().unwrap_or_default(),
        object.name_any(),
        abbreviated(revision).to_owned(),
        if handle::is_suspended(object) { "True" } else { "False" }.to_owned(),
        ready,
    ];
    if args.kind.is::<HelmRelease>() {
        let summary = object
            .clone()
            .try_parse::<HelmRelease>()
            .map(|parsed| pawl_release::RetrySummary::of(&parsed));
        cells.extend(summary.map_or_else(
            |_| ["-", "-", "-"].map(str::to_owned),
            |summary| {
                [summary.strategy.to_string(), summary.failures.to_string(), summary.next_retry]
            },
        ));
    }
    let names_hold =
        ConditionType::Held.find(&conditions).is_none_or(|it| message.contains(&it.message));
    cells.push(if names_hold {
        message
    } else {
        pawl_controller::with_hold(&message, &conditions)
    });
    cells.split_off(usize::from(!args.all_namespaces))
}

/// A digest's first eight digits are enough to tell it from the last one.
fn abbreviated(revision: &str) -> &str {
    let hash = ["sha256:", "sha1:"].iter().find_map(|name| Some(revision.find(name)? + name.len()));
    hash.and_then(|start| revision.get(..start + 8)).unwrap_or(revision)
}
