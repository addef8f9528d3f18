//! `pawl get`.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use clap::builder::PossibleValue;
use futures::{StreamExt, TryStreamExt};
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ListParams};
use kube::runtime::{WatchStreamExt, watcher};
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
    kind: Selection,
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

#[derive(Clone, Copy)]
enum Selection {
    All,
    One(Kind),
}

impl clap::ValueEnum for Selection {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Selection>> =
            LazyLock::new(|| Kind::all().map(Selection::One).chain([Selection::All]).collect());
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::All => Some(PossibleValue::new("all").help("All of these")),
            Self::One(kind) => kind.to_possible_value(),
        }
    }
}

impl Args {
    fn is_of_releases(&self) -> bool {
        matches!(self.kind, Selection::One(kind) if kind.is::<HelmRelease>())
    }
}

pub(super) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let client = connection.client().await?;
    let namespace = client.default_namespace().to_owned();
    args.name.iter().chain([&namespace]).try_for_each(|name| handle::check_name(name))?;
    let place = if args.all_namespaces {
        "any namespace".to_owned()
    } else {
        format!("the namespace {namespace}")
    };
    let (kinds, what) = match args.kind {
        Selection::All => (Kind::all().collect(), "object of pawl's".to_owned()),
        Selection::One(kind) => (vec![kind], kind.resource().kind),
    };
    let fields = args.name.as_ref().map(|name| format!("metadata.name={name}")).unwrap_or_default();
    let (mut apis, mut objects) = (Vec::new(), Vec::new());
    for resource in kinds.iter().map(|kind| kind.resource()) {
        let api: Api<AnyDepth> = match args.all_namespaces {
            true => Api::all_with(client.clone(), &resource),
            false => Api::namespaced_with(client.clone(), &namespace, &resource),
        };
        match api.list(&ListParams::default().fields(&fields)).await {
            Ok(listed) => objects.extend(listed.into_iter().map(|AnyDepth(object)| object)),
            // A cluster with Flux's CRDs need not have pawl's own.
            Err(kube::Error::Api(status)) if status.is_not_found() && kinds.len() > 1 => continue,
            Err(error) => return Err(handle::explain(&resource, error)),
        }
        apis.push(api);
    }
    objects.iter_mut().for_each(|object| object.metadata.managed_fields = None);

    let mut table = Table::default();
    let mut rows: Vec<_> = objects.iter().map(|object| row(&args, object)).collect();
    match (args.output, &args.name, objects.as_slice()) {
        (_, Some(name), []) if !args.watch => {
            bail!("there is no {what} {name} in {place}")
        }
        (None, _, []) if !args.watch => {
            output::progress(format_args!("There is no {what} in {place}."))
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
        objects.iter().map(ResourceExt::uid).zip(rows.drain(..)).collect();
    let follow =
        |api| watcher(api, watcher::Config::default().fields(&fields)).applied_objects().boxed();
    let mut changes = futures::stream::select_all(apis.into_iter().map(follow));
    while let Some(AnyDepth(mut object)) = changes.try_next().await? {
        object.metadata.managed_fields = None;
        let row = row(&args, &object);
        match args.output {
            Some(Format::Json) => output::data(&Format::Json.text(&json!(object)))?,
            Some(Format::Yaml) => {
                output::data(&format!("---\n{}", Format::Yaml.text(&json!(object))))?
            }
            None if shown.insert(object.uid(), row.clone()).as_ref() == Some(&row) => {}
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
        if args.is_of_releases() { &["STRATEGY", "FAILURES", "NEXT RETRY"] } else { &[] };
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
    let (ready, message) = match (handle::as_static(object), ConditionType::Ready.find(&conditions))
    {
        (Some(what), _) => ("True".to_owned(), format!("{what} needs no reconciliation")),
        (None, Some(ready)) => (ready.status.to_string(), ready.message.clone()),
        (None, None) => ("Unknown".to_owned(), "waiting for the controller".to_owned()),
    };
    let mut cells = vec![
        object.namespace().unwrap_or_default(),
        match (args.kind, &object.types) {
            (Selection::All, Some(types)) => format!("{}/{}", types.kind, object.name_any()),
            _ => object.name_any(),
        },
        abbreviated(revision).to_owned(),
        if handle::is_suspended(object) { "True" } else { "False" }.to_owned(),
        ready,
    ];
    if args.is_of_releases() {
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
