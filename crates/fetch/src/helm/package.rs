//! Collects a chart's files for packaging, following symbolic links.

use pawl_api::source::HelmChartSpec;
use pawl_base::memory::Meter;
use pawl_base::{ReconcileError, digest};
use pawl_chart::{Chart, Dependency, IgnoreRules, Metadata, Values};
use pawl_semver::{Constraints, Version};
use pawl_yaml::footprint;
use serde::Deserialize;

use super::pull::NOT_FOUND;
use crate::files::{self, ENTRY_BYTES, File, Files, Spool};
use crate::scratch::for_each_chunk;

pub(super) const DEPENDENCY_FAILED: &str = "DependencyBuildError";
const PACKAGE_FAILED: &str = "ChartPackageError";
const VALUES_FAILED: &str = "ValuesFilesError";

pub struct Package {
    /// By their paths in the chart.
    files: Files,
    pub metadata: Metadata,
    /// The dependencies that are still to be downloaded, at their locked versions.
    pub missing: Vec<Dependency>,
    /// The entries of `valuesFiles` that exist.
    pub values_files: Vec<String>,
}

impl Package {
    /// The folder or archive at `spec.chart`. `valuesFiles` are paths in the source.
    pub(crate) fn in_source(
        source: &Files,
        spec: &HelmChartSpec,
        spool: &mut Spool,
    ) -> Result<Self, ReconcileError> {
        let meter = spool.meter;
        let nowhere = || {
            ReconcileError::stalled(
                NOT_FOUND,
                format!("the source has no chart at {:?}", spec.chart),
            )
        };
        let folder = files::clean(&spec.chart).ok_or_else(nowhere)?;
        let mut package = match source.get(&folder).map_err(invalid)? {
            Some(archive) => Self::of(unpack(archive, spool)?, meter)?.0,
            None => {
                let (mut package, chart) =
                    Self::of(chart_folder(source, &folder, meter)?.ok_or_else(nowhere)?, meter)?;
                for dependency in missing(&chart) {
                    let context = format!("dependency {}", dependency.name);
                    package
                        .resolve(dependency, source, &folder, meter)
                        .map_err(|failure| failure.during(context))?;
                }
                package
            }
        };
        package.merge_values(source, spec, meter)?;
        Ok(package)
    }

    /// A chart from a repository. `valuesFiles` are paths in the chart.
    pub fn pulled(
        archive: &File,
        spec: &HelmChartSpec,
        spool: &mut Spool,
    ) -> Result<Self, ReconcileError> {
        let (mut package, _) = Self::of(unpack(archive, spool)?, spool.meter)?;
        package.merge_values(&package.files.clone(), spec, spool.meter)?;
        Ok(package)
    }

    fn of(files: Files, meter: &Meter) -> Result<(Self, Chart), ReconcileError> {
        let chart = load(&files, meter)?;
        let metadata = chart.metadata().clone();
        Ok((Self { files, metadata, missing: Vec::new(), values_files: Vec::new() }, chart))
    }

    /// Copies in a dependency that is in the source, and notes any other as missing.
    fn resolve(
        &mut self,
        dependency: Dependency,
        source: &Files,
        folder: &str,
        meter: &Meter,
    ) -> Result<(), ReconcileError> {
        let refuse = |why: String| ReconcileError::stalled(DEPENDENCY_FAILED, why);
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
        let real = source.resolve(folder).map_err(invalid)?;
        let path = files::clean(&format!("{real}/{relative}")).ok_or_else(nowhere)?;
        let files = chart_folder(source, &path, meter)?.ok_or_else(nowhere)?;
        let Metadata { name, version, .. } = load(&files, meter)?.metadata().clone();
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

    fn merge_values(
        &mut self,
        from: &Files,
        spec: &HelmChartSpec,
        meter: &Meter,
    ) -> Result<(), ReconcileError> {
        let mut merged = Values::default();
        for path in &spec.values_files {
            let refuse = |why: String| {
                ReconcileError::stalled(VALUES_FAILED, format!("the values file {path:?} {why}"))
            };
            let found = files::clean(path).map_or(Ok(None), |path| from.get(&path));
            let Some(file) = found.map_err(|link| refuse(format!("cannot be read: {link}")))?
            else {
                if spec.ignore_missing_values_files {
                    continue;
                }
                return Err(refuse("does not exist".to_owned()));
            };
            let text = file.read(meter).map_err(ReconcileError::storage)?;
            meter.make_room(footprint::of_reading(&text))?;
            // Charge twice, because the merged values are copied once more.
            meter.charge(2 * footprint::of_documents(&text))?;
            merged.merge(
                Values::from_yaml(&text).map_err(|error| refuse(format!("is invalid: {error}")))?,
            );
            self.values_files.push(path.clone());
        }
        if self.values_files.is_empty() {
            return Ok(());
        }
        let merged = merged.to_json();
        meter.charge(footprint::of_writing(&merged))?;
        self.add("values.yaml", File::plain(pawl_yaml::to_string(&merged)))
    }

    pub fn add(&mut self, path: &str, file: File) -> Result<(), ReconcileError> {
        self.files.insert(path, file).map_err(invalid)
    }

    /// Changes with the name or content of any file.
    pub fn digest(&self) -> Result<String, ReconcileError> {
        let mut hasher = digest::Hasher::default();
        for (path, file) in self.files.under("") {
            hasher.update(format!("{path}\0{}\0", file.size()).as_bytes());
            for_each_chunk(file.reader(), |chunk| hasher.update(chunk))
                .map_err(ReconcileError::storage)?;
        }
        Ok(hasher.finish())
    }

    /// The files of the archive, in which the chart has this version.
    pub fn finish(mut self, version: &str) -> Result<Files, ReconcileError> {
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

fn invalid(error: impl std::fmt::Display) -> ReconcileError {
    ReconcileError::stalled(PACKAGE_FAILED, format!("not a valid chart: {error}"))
}

/// The chart in an archive. Only its size stays charged.
pub fn load_archive(archive: &File, spool: &mut Spool) -> Result<Chart, ReconcileError> {
    let meter = spool.meter;
    let bytes = archive.read(meter).map_err(ReconcileError::storage)?;
    let chart = match Chart::from_archive_within(&bytes, meter.for_charts()) {
        Err(pawl_chart::Error::Link(_)) => load(&unpack(archive, spool)?, meter)?,
        other => other.map_err(invalid)?,
    };
    meter.set_charged(chart.size())?;
    Ok(chart)
}

/// Loads a chart, then releases its charge on the meter. The caller must drop the chart or charge for it.
fn load(files: &Files, meter: &Meter) -> Result<Chart, ReconcileError> {
    let before = meter.charged();
    let texts = files.under("").map(|(path, file)| Ok((path, file.read(meter)?)));
    let texts = texts.collect::<Result<Vec<_>, _>>().map_err(ReconcileError::storage)?;
    let texts = texts.iter().map(|(path, text)| (*path, &text[..]));
    let chart = Chart::from_files(texts, Some(meter.for_charts())).map_err(invalid)?;
    meter.set_charged(before)?;
    Ok(chart)
}

/// The files of an archive, without the folder that they are all in.
fn unpack(archive: &File, spool: &mut Spool) -> Result<Files, ReconcileError> {
    let packed = Files::unpack(archive.reader(), spool).map_err(invalid)?;
    gather(&packed, "", spool.meter, |path| {
        Some(path.split_once('/').map_or(path, |(_, rest)| rest))
    })
}

/// The files of a chart folder, except those that `.helmignore` excludes. `None` if there is no Chart.yaml.
fn chart_folder(
    source: &Files,
    folder: &str,
    meter: &Meter,
) -> Result<Option<Files>, ReconcileError> {
    let named = |name| source.get(&files::join(folder, name)).map_err(invalid);
    if named("Chart.yaml")?.is_none() {
        return Ok(None);
    }
    let rules = named(".helmignore")?.map(|file| file.read(meter)).transpose();
    let rules = rules.map_err(ReconcileError::storage)?.unwrap_or_default();
    let rules = IgnoreRules::parse(&String::from_utf8_lossy(&rules)).map_err(invalid)?;
    gather(source, folder, meter, |path| Some(path).filter(|path| !rules.ignores_file(path)))
        .map(Some)
}

/// The files in a folder, under the names that `name_in_chart` gives them.
fn gather(
    source: &Files,
    folder: &str,
    meter: &Meter,
    name_in_chart: impl Fn(&str) -> Option<&str>,
) -> Result<Files, ReconcileError> {
    let mut files = Files::default();
    let walked = source.walk(folder, |path, file| match (name_in_chart(path), file) {
        (None, _) => Ok(()),
        (Some(name), Err(_)) if is_documentation(name) => Ok(()),
        (Some(name), file) => {
            meter.charge(ENTRY_BYTES + name.len())?;
            files.insert(name, file?.clone())
        }
    });
    walked.map(|()| files).map_err(invalid)
}

/// A broken link is tolerated only for documentation. A template might read any other file, and would get nothing.
fn is_documentation(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.ends_with(".md") || name.starts_with("LICENSE")
}

/// The declared dependencies that are not in charts/, pinned to the lock file's version if that is still in range.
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
