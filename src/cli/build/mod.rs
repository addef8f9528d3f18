//! `pawl build`.

mod catalog;
mod releases;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pawl_controller::Gates;
use pawl_kustomize::Folder;

use super::output;
use catalog::Catalog;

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
    /// The version for .Capabilities.KubeVersion
    #[arg(long, value_name = "VERSION", requires = "render")]
    kube_version: Option<String>,
    /// More entries for .Capabilities.APIVersions
    #[arg(short, long, value_name = "GROUP/VERSION", value_delimiter = ',', requires = "render")]
    api_versions: Vec<String>,
    /// The controller's feature gates
    #[arg(long, value_name = "NAME=BOOL,...", default_value = "", hide_default_value = true)]
    feature_gates: Gates,
}

pub(super) fn run(args: Args, namespace: Option<&str>) -> Result<()> {
    if !args.render {
        let objects = pawl_kustomize::build(&Folder::unconfined(".")?, text(&args.folder)?)?;
        return Ok(output::data(&pawl_kustomize::print(&objects))?);
    }
    let capabilities =
        super::template::capabilities(args.kube_version.as_deref(), &args.api_versions)?;
    let mut catalog =
        Catalog::new(checkout(&args.folder)?, namespace.unwrap_or("default"), args.feature_gates);
    args.with.iter().try_for_each(|folder| catalog.consult(folder))?;
    catalog.add(&args.folder)?;
    let mut failures = catalog.follow_kustomizations();
    for object in catalog.built() {
        output::data(&format!("---\n{}", pawl_yaml::to_string(object.body())))?;
    }
    failures += super::block_on(|| releases::render_all(&catalog, &capabilities))?;
    ensure!(failures == 0, "{failures} of the objects failed the check");
    Ok(())
}

/// The root of the Git checkout that holds a folder, or else the working folder.
fn checkout(folder: &Path) -> Result<PathBuf> {
    let folder =
        folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
    match folder.ancestors().find(|ancestor| ancestor.join(".git").exists()) {
        Some(root) => Ok(root.to_owned()),
        None => Ok(std::env::current_dir()?),
    }
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))
}
