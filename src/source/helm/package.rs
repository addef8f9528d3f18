//! A chart's files on their way into an archive. No I/O.

use pawl_api::source::HelmChartSpec;
use pawl_chart::{Chart, Dependency, IgnoreRules, Metadata, Values};
use pawl_semver::{Constraints, Version};
use serde::Deserialize;

use super::pull::NOT_FOUND;
use crate::runtime::digest;
use crate::source::failure::Failure;
use crate::source::files::{self, File, Files};

pub(super) const DEPENDENCY_FAILED: &str = "DependencyBuildError";
const PACKAGE_FAILED: &str = "ChartPackageError";
const VALUES_FAILED: &str = "ValuesFilesError";

pub(super) struct Package {
    /// By their paths in the chart.
    files: Files,
    pub(super) metadata: Metadata,
    /// What is still to be fetched, at the locked versions.
    pub(super) missing: Vec<Dependency>,
    /// Those of `valuesFiles` that were there.
    pub(super) values_files: Vec<String>,
}

impl Package {
    /// The folder or archive at `spec.chart`. `valuesFiles` are paths in the source.
    pub(super) fn in_source(source: &Files, spec: &HelmChartSpec) -> Result<Self, Failure> {
        let nowhere =
            || Failure::stalled(NOT_FOUND, format!("the source has no chart at {:?}", spec.chart));
        let folder = files::clean(&spec.chart).ok_or_else(nowhere)?;
        let mut package = match source.get(&folder) {
            Some(archive) => Self::unpack(&archive.data)?,
            None => {
                let (mut package, chart) =
                    Self::of(chart_folder(source, &folder)?.ok_or_else(nowhere)?)?;
                for dependency in missing(&chart) {
                    let context = format!("dependency {}", dependency.name);
                    package
                        .resolve(dependency, source, &folder)
                        .map_err(|failure| failure.during(context))?;
                }
                package
            }
        };
        package.merge_values(source, spec)?;
        Ok(package)
    }

    /// A chart from a repository. `valuesFiles` are paths in the chart.
    pub(super) fn pulled(archive: &[u8], spec: &HelmChartSpec) -> Result<Self, Failure> {
        let mut package = Self::unpack(archive)?;
        package.merge_values(&package.files.clone(), spec)?;
        Ok(package)
    }

    fn unpack(archive: &[u8]) -> Result<Self, Failure> {
        let (packed, mut files) = (Files::unpack(archive).map_err(invalid)?, Files::default());
        for (path, file) in packed.under("") {
            files
                .insert(path.split_once('/').map_or(path, |(_, rest)| rest), file.clone())
                .map_err(invalid)?;
        }
        Ok(Self::of(files)?.0)
    }

    fn of(files: Files) -> Result<(Self, Chart), Failure> {
        let chart = load(&files)?;
        let metadata = chart.metadata().clone();
        Ok((Self { files, metadata, missing: Vec::new(), values_files: Vec::new() }, chart))
    }

    /// Copies in a dependency that is in the source, and notes any other as missing.
    fn resolve(
        &mut self,
        dependency: Dependency,
        source: &Files,
        folder: &str,
    ) -> Result<(), Failure> {
        let refuse = |why: String| Failure::stalled(DEPENDENCY_FAILED, why);
        let relative = match dependency.repository.split_once("://") {
            Some(("file", path)) => path,
            Some(("http" | "https" | "oci", _)) => {
                self.missing.push(dependency);
                return Ok(());
            }
            None if dependency.repository.is_empty() => {
                return Err(refuse("it is not in charts/, and names no repository".to_owned()));
            }
            _ => {
                return Err(refuse(
                    "its repository must be a file, http, https or oci URL".to_owned(),
                ));
            }
        };
        let nowhere =
            || refuse(format!("the source has no chart at {relative:?}, seen from {folder:?}"));
        let path = files::clean(&format!("{folder}/{relative}")).ok_or_else(nowhere)?;
        let files = chart_folder(source, &path)?.ok_or_else(nowhere)?;
        let Metadata { name, version, .. } = load(&files)?.metadata().clone();
        if !admits(&dependency.version, &version) {
            return Err(refuse(format!(
                "{path} has the version {version}, which is not in {:?}",
                dependency.version
            )));
        }
        files.under("").try_for_each(|(path, file)| {
            self.add(&format!("charts/{name}-{version}/{path}"), file.clone())
        })
    }

    fn merge_values(&mut self, from: &Files, spec: &HelmChartSpec) -> Result<(), Failure> {
        let mut merged = Values::default();
        for path in &spec.values_files {
            let refuse = |why: String| {
                Failure::stalled(VALUES_FAILED, format!("the values file {path:?} {why}"))
            };
            let Some(file) = files::clean(path).and_then(|path| from.get(&path)) else {
                if spec.ignore_missing_values_files {
                    continue;
                }
                return Err(refuse("does not exist".to_owned()));
            };
            merged.merge(
                Values::from_yaml(&file.data)
                    .map_err(|error| refuse(format!("is invalid: {error}")))?,
            );
            self.values_files.push(path.clone());
        }
        if self.values_files.is_empty() {
            return Ok(());
        }
        self.add("values.yaml", File::plain(pawl_yaml::to_string(&merged.to_json())))
    }

    pub(super) fn add(&mut self, path: &str, file: File) -> Result<(), Failure> {
        self.files.insert(path, file).map_err(invalid)
    }

    /// Changes with the name or content of any file.
    pub(super) fn digest(&self) -> String {
        let mut hasher = digest::Hasher::new();
        for (path, file) in self.files.under("") {
            hasher.update(format!("{path}\0{}\0", file.data.len()).as_bytes());
            hasher.update(&file.data);
        }
        hasher.finish()
    }

    /// The files of the archive, in which the chart has this version.
    pub(super) fn finish(mut self, version: &str) -> Result<Files, Failure> {
        if version != self.metadata.version {
            version.clone_into(&mut self.metadata.version);
            self.add(
                "Chart.yaml",
                File::plain(pawl_yaml::to_string(&serde_json::json!(self.metadata))),
            )?;
        }
        let mut archive = Files::default();
        for (path, file) in self.files.under("") {
            archive
                .insert(&format!("{}/{path}", self.metadata.name), file.clone())
                .map_err(invalid)?;
        }
        Ok(archive)
    }
}

fn invalid(error: impl std::fmt::Display) -> Failure {
    Failure::stalled(PACKAGE_FAILED, format!("not a valid chart: {error}"))
}

fn load(files: &Files) -> Result<Chart, Failure> {
    Chart::from_files(files.under("").map(|(path, file)| (path, &file.data[..]))).map_err(invalid)
}

/// Without what its `.helmignore` names. `None` if it has no Chart.yaml.
fn chart_folder(source: &Files, folder: &str) -> Result<Option<Files>, Failure> {
    let named = |name| source.get(format!("{folder}/{name}").trim_start_matches('/'));
    if named("Chart.yaml").is_none() {
        return Ok(None);
    }
    let rules = String::from_utf8_lossy(named(".helmignore").map_or(&[], |file| &file.data));
    let (rules, mut files) = (IgnoreRules::parse(&rules).map_err(invalid)?, Files::default());
    for (path, file) in source.under(folder).filter(|(path, _)| !rules.ignores_file(path)) {
        files.insert(path, file.clone()).map_err(invalid)?;
    }
    Ok(Some(files))
}

/// The declared dependencies that are not in charts/. A lock counts where it still fits the declaration.
fn missing(chart: &Chart) -> Vec<Dependency> {
    let locked =
        chart.lock().and_then(|lock| Vec::<Dependency>::deserialize(&lock["dependencies"]).ok());
    let is_there =
        |wanted: &&Dependency| chart.subcharts().iter().any(|it| it.metadata().name == wanted.name);
    let pin = |wanted: &Dependency| {
        let fits = |it: &&Dependency| {
            (&it.name, &it.repository) == (&wanted.name, &wanted.repository)
                && admits(&wanted.version, &it.version)
        };
        let is_local = wanted.repository.starts_with("file:");
        locked.iter().flatten().find(fits).filter(|_| !is_local).unwrap_or(wanted).clone()
    };
    chart.metadata().dependencies.iter().filter(|it| !is_there(it)).map(pin).collect()
}

fn admits(range: &str, version: &str) -> bool {
    let parsed = Constraints::parse(range).ok().zip(Version::parse(version).ok());
    range.is_empty() || parsed.is_some_and(|(range, version)| range.matches(&version))
}
