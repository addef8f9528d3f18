//! `pawl build`.

mod fields;
mod releases;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use pawl_controller::Gates;
use pawl_fetch::{Fetcher, RemoteBases};
use pawl_kustomize::{Folder, WithRemotes};

use super::catalog::{self, Catalog, Checkout, Settings, Upstream, text};
use super::output;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder with the kustomization.yaml
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Also follow the Kustomizations, check each HelmRelease, and render its chart
    #[arg(long)]
    render: bool,
    /// A folder in which --render also looks for sources, ConfigMaps and Secrets
    #[arg(long, value_name = "DIR", requires = "render")]
    with: Vec<PathBuf>,
    /// An object that --render leaves unchecked, named as in its messages
    #[arg(long, value_name = "KIND/NAMESPACE/NAME", requires = "render")]
    skip: Vec<String>,
    /// The version for .Capabilities.KubeVersion
    #[arg(long, value_name = "VERSION", requires = "render")]
    kube_version: Option<String>,
    /// More entries for .Capabilities.APIVersions
    #[arg(short, long, value_name = "GROUP/VERSION", value_delimiter = ',', requires = "render")]
    api_versions: Vec<String>,
    /// Refuse a kustomization.yaml that names a base or a file by URL
    #[arg(long)]
    no_remote_bases: bool,
    /// The controller's feature gates
    #[arg(long, value_name = "NAME=BOOL,...", default_value = "", hide_default_value = true)]
    feature_gates: Gates,
}

pub(super) async fn run(args: Args, namespace: Option<&str>) -> Result<()> {
    if args.render {
        return render(&args, namespace.unwrap_or("default")).await;
    }
    let (files, folder) = (Folder::unconfined(".")?, text(&args.folder)?.to_owned());
    let fetcher = Fetcher::standalone();
    let printed =
        fetcher.with_remotes("", RemoteBases::unless(args.no_remote_bases), move |remotes, _| {
            pawl_kustomize::build(&WithRemotes(&files, remotes), &folder)
                .map(|it| pawl_kustomize::print(&it))
        });
    Ok(output::data(&printed.await?.value?)?)
}

async fn render(args: &Args, namespace: &str) -> Result<()> {
    let capabilities =
        super::template::capabilities(args.kube_version.as_deref(), &args.api_versions)?;
    let settings = Settings {
        gates: args.feature_gates,
        remote_bases: RemoteBases::unless(args.no_remote_bases),
        skipped: args.skip.clone(),
        default_namespace: namespace.to_owned(),
    };
    let mut catalog =
        Catalog::new(Some(Checkout::around(&args.folder)?), settings, Upstream::standalone());
    for folder in &args.with {
        catalog.consult(folder).await?;
    }
    catalog.add(&args.folder).await?;
    let mut failures = 0;
    while let Some((ks, built)) = catalog.follow_next().await {
        print_warnings(&catalog);
        failures += count_failure(&ks, &built);
        built.iter().for_each(|_| output::progress(format_args!("✔ {}", ks.id)));
    }
    for object in catalog.built() {
        output::data(&format!("---\n{}", pawl_yaml::to_string(object.body())))?;
    }
    failures += fields::check_all(&catalog, args.kube_version.as_deref());
    for (source, error) in catalog::check_sources(&catalog).await {
        failures += count_failure::<()>(source, &Err(error));
    }
    failures += releases::render_all(&catalog, &capabilities).await;
    ensure!(failures == 0, "{failures} of the objects failed the check");
    Ok(())
}

/// Says why an object has failed, and counts it.
fn count_failure<T>(object: &pawl_cluster::Object, result: &Result<T>) -> usize {
    let error = result.as_ref().err();
    error
        .inspect(|error| output::progress(format_args!("✗ {}: {error:#}", object.id)))
        .iter()
        .count()
}

fn print_warnings(catalog: &Catalog) {
    catalog
        .take_warnings()
        .iter()
        .for_each(|(id, message)| output::progress(format_args!("! {id} {message}")));
}
