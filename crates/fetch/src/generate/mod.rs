//! Works out the artifacts of an ArtifactGenerator from the files of its sources. It touches no network.

mod copy;
mod pattern;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pawl_api::generator::{ArtifactGeneratorSpec, GeneratedArtifact};
use pawl_base::ReconcileError;
use pawl_base::memory::Reserved;
use regex::Regex;

use crate::{Fetcher, Files};

const FAILED: &str = "BuildFailed";
const MOST_ARTIFACTS: usize = 5000;

/// The files of each source, by its alias.
pub type Inputs = BTreeMap<String, Arc<Reserved<Files>>>;

/// An artifact to make, with the captures of `pathPattern` filled in.
#[derive(Clone)]
pub struct Recipe {
    pub artifact: GeneratedArtifact,
    /// The captures, in lower case.
    pub labels: BTreeMap<String, String>,
}

fn invalid(message: impl std::fmt::Display) -> ReconcileError {
    ReconcileError::stalled("ValidationFailed", message)
}

/// Checks what the CRD's schema cannot.
pub fn check(spec: &ArtifactGeneratorSpec) -> Result<(), ReconcileError> {
    let mut aliases = BTreeSet::new();
    if let Some(twice) = spec.sources.iter().find(|it| !aliases.insert(&*it.alias)) {
        return Err(invalid(format!("two sources have the alias {}", twice.alias)));
    } else if spec.artifacts.is_empty() || spec.artifacts.iter().any(|it| it.copy.is_empty()) {
        return Err(invalid("it needs spec.artifacts, each with something to copy"));
    }
    let uses = spec.artifacts.iter().flat_map(|it| {
        it.copy.iter().map(|step| &step.from).chain(&it.revision).chain(&it.origin_revision)
    });
    let unknown =
        uses.chain(&spec.path_pattern).map(|it| split(it).0).find(|it| !aliases.contains(it));
    unknown.map_or(Ok(()), |alias| Err(invalid(format!("no source has the alias {alias}"))))
}

/// The alias and the path of `@ALIAS/PATH`.
pub fn split(reference: &str) -> (&str, &str) {
    let reference = reference.trim_start_matches('@');
    reference.split_once('/').unwrap_or((reference, ""))
}

/// Every artifact that the generator stands for. No two have the same name.
pub fn recipes(
    spec: &ArtifactGeneratorSpec,
    inputs: &Inputs,
) -> Result<Vec<Recipe>, ReconcileError> {
    let matches = match spec.path_pattern.as_deref() {
        Some(pattern) => captures(pattern, inputs)?,
        None => vec![BTreeMap::new()],
    };
    if matches.len() * spec.artifacts.len() > MOST_ARTIFACTS {
        return Err(invalid(format!(
            "it would make more than the limit of {MOST_ARTIFACTS} artifacts"
        )));
    }
    let (mut recipes, mut names) = (Vec::new(), BTreeSet::new());
    for (found, template) in
        matches.iter().flat_map(|it| spec.artifacts.iter().map(move |one| (it, one)))
    {
        let labels =
            found.iter().map(|(name, value)| (name.clone(), value.to_lowercase())).collect();
        let mut artifact = template.clone();
        artifact.name = fill(&template.name, &labels)?;
        for step in artifact.copy.iter_mut().filter(|_| spec.path_pattern.is_some()) {
            (step.from, step.to) = (fill(&step.from, found)?, fill(&step.to, found)?);
        }
        let name = &artifact.name;
        if !name.split('.').all(|part| is_word(part, "-")) || name.len() > 253 {
            return Err(invalid(format!("{name:?} cannot be the name of an ExternalArtifact")));
        } else if !names.insert(name.clone()) {
            return Err(invalid(format!("two artifacts would have the name {name}")));
        }
        recipes.push(Recipe { artifact, labels });
    }
    Ok(recipes)
}

/// Lower-case letters and digits, with any of `inner` between them.
fn is_word(text: &str, inner: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || inner.contains(c))
}

/// What `{NAME}` stands for in each folder that matches the pattern.
fn captures(
    pattern: &str,
    inputs: &Inputs,
) -> Result<Vec<BTreeMap<String, String>>, ReconcileError> {
    let (alias, path) = split(pattern);
    let expression = regex::escape(path).replace(r"\{", "(?<").replace(r"\}", ">[^/]+)");
    let matcher = Regex::new(&format!("^{expression}$")).map_err(|_| {
        invalid("spec.pathPattern needs captures such as {app}, each with a name of its own")
    })?;
    let (depth, mut folders) = (path.split('/').count(), BTreeSet::new());
    for (file, _) in inputs.get(alias).into_iter().flat_map(|files| files.under("")) {
        folders.extend(file.match_indices('/').nth(depth - 1).map(|(end, _)| &file[..end]));
    }
    let read = |found: regex::Captures<'_>| {
        let names = matcher.capture_names().flatten();
        names
            .map(|name| match &found[name] {
                value if value.len() <= 63 && is_word(&value.to_lowercase(), "-_.") => {
                    Ok((name.to_owned(), value.to_owned()))
                }
                value => Err(invalid(format!(
                    "spec.pathPattern captures {value:?}, which cannot be the value of a label"
                ))),
            })
            .collect()
    };
    folders.into_iter().filter_map(|folder| matcher.captures(folder)).map(read).collect()
}

fn fill(template: &str, values: &BTreeMap<String, String>) -> Result<String, ReconcileError> {
    let put = |text: String, (name, value): (&String, &String)| {
        text.replace(&format!("{{{name}}}"), value)
    };
    let filled = values.iter().fold(template.to_owned(), put);
    match filled.contains(['{', '}']) {
        true => {
            Err(invalid(format!("{template:?} uses a capture that spec.pathPattern does not have")))
        }
        false => Ok(filled),
    }
}

impl Fetcher {
    /// The files of one artifact.
    pub async fn generate(
        &self,
        namespace: &str,
        artifact: &GeneratedArtifact,
        inputs: &Inputs,
    ) -> Result<Reserved<Files>, ReconcileError> {
        let (artifact, inputs) = (artifact.clone(), inputs.clone());
        let made = self.with_spool(namespace, move |spool| {
            let mut files = Files::default();
            for step in &artifact.copy {
                let failed = |error: copy::Error| {
                    let message =
                        format!("artifact {}: cannot copy {}: {error}", artifact.name, step.from);
                    ReconcileError::blocked(FAILED, message)
                };
                let source = inputs.get(split(&step.from).0).ok_or(copy::Error::NoMatch);
                source
                    .and_then(|source| copy::run(step, source, &mut files, spool))
                    .map_err(failed)?;
            }
            Ok(files)
        });
        made.await?.transpose()
    }
}
