//! `pawl diff`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use console::style;
use kube::ResourceExt;
use pawl_api::Key;
use pawl_api::helm::HelmRelease;
use pawl_artifact::{Artifacts, Sources, Stores};
use pawl_base::memory::Memory;
use pawl_cluster::{Cluster, FieldManager};
use pawl_controller::{Options, Recorder, Store};
use pawl_release::ReleaseController;
use similar::TextDiff;

use super::connect::Connection;
use super::handle::{Handle, Named};
use super::output;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    object: Named,
    /// Take the HelmRelease from this file instead of the cluster
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Take the chart from this folder or archive instead of its source
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
    #[command(flatten, next_help_heading = "As the controller was started")]
    options: Options,
}

/// Returns whether anything would change.
pub(super) async fn run(args: Args, connection: &Connection) -> Result<bool> {
    ensure!(args.object.kind.is::<HelmRelease>(), "only a HelmRelease can be compared");
    let client = connection.client().await?;
    let handle = Handle::new(client.clone(), &args.object)?;
    let mut live_values = None;
    let release = match &args.file {
        Some(file) => {
            let mut release = read(file, &handle.key)
                .with_context(|| format!("cannot use {}", file.display()))?;
            // The status tells which release a new name or chart would replace.
            let present = handle.get().await.ok();
            if let Some(present) = present.and_then(|it| it.try_parse::<HelmRelease>().ok()) {
                (release.status, live_values) = (present.status, present.spec.values);
            }
            release
        }
        None => handle.get().await?.try_parse()?,
    };
    let chart = match args.chart {
        Some(path) => Some(pawl_base::blocking(move || super::template::load(&path)).await?),
        None => None,
    };

    let scratch = tempfile::tempdir()?;
    let artifacts = Arc::new(Artifacts::open(scratch.path().to_owned(), String::new())?);
    let (cluster, recorder) = (Cluster::new(client), Recorder::default());
    let (stores, _) = Stores::new(&cluster, &recorder);
    let sources = Sources::new(Memory::unlimited(), cluster.clone(), stores, artifacts);
    let releases = ReleaseController::new(
        Store::new(&cluster, FieldManager::Helm, &recorder).0,
        Arc::new(sources),
        Arc::default(),
        None,
        args.options,
    );
    let changes =
        releases.preview(Arc::new(release), chart, live_values.unwrap_or_default()).await?;
    for change in &changes {
        let side = |text: &str, label: &str| {
            if text.is_empty() {
                "/dev/null".to_owned()
            } else {
                format!("{} ({label})", change.id)
            }
        };
        let diff = TextDiff::from_lines(&change.before, &change.after);
        let (before, after) = (side(&change.before, "live"), side(&change.after, "upgraded"));
        let text = diff.unified_diff().header(&before, &after).to_string();
        output::data(&text.split_terminator('\n').enumerate().map(coloured).collect::<String>())?;
    }
    output::progress(match changes.len() {
        0 => "No object would change.".to_owned(),
        1 => "1 object would change.".to_owned(),
        many => format!("{many} objects would change."),
    });
    Ok(!changes.is_empty())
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
fn read(file: &Path, key: &Key) -> Result<HelmRelease> {
    for document in pawl_yaml::documents(&std::fs::read(file)?) {
        let document = document?;
        let (metadata, namespace) =
            (&document["metadata"], document["metadata"]["namespace"].as_str());
        if document["kind"] == "HelmRelease"
            && metadata["name"] == key.name.as_str()
            && namespace.is_none_or(|it| it == key.namespace)
        {
            let mut release: HelmRelease = serde_json::from_value(document)?;
            release.metadata.namespace = release.namespace().or(Some(key.namespace.clone()));
            return Ok(release);
        }
    }
    Err(anyhow!("it has no HelmRelease {key}"))
}
