//! Generators and transformers with `apiVersion: builtin`: the usual steps, with settings of their own.

use serde::de::DeserializeOwned;

use crate::Image;
use crate::error::{Error, Locate, Problem};
use crate::fields::FieldSpec;
use crate::generator::{self, Generator};
use crate::patch::{self, Spelling};
use crate::provenance::Origin;
use crate::read::{self, Dialect};
use crate::resource::Resource;
use crate::scope::Scope;
use crate::transform::labels::{self, Pairs};
use crate::transform::names::{self, End};
use crate::transform::namespace::{Move, Subjects};
use crate::transform::replacement::Replacement;
use crate::transform::replicas::Replicas;

/// The settings of every transformer but the two that are a [`patch::Entry`].
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    field_specs: Vec<FieldSpec>,
    labels: Pairs,
    annotations: Pairs,
    prefix: String,
    suffix: String,
    unset_only: bool,
    set_role_binding_subjects: Subjects,
    image_tag: Image,
    replica: Replicas,
    replacements: Vec<Replacement>,
    paths: Vec<String>,
    patches: Option<String>,
}

pub(crate) fn generate(
    plugin: &Resource,
    all: &mut Vec<Resource>,
    scope: &Scope<'_>,
) -> Result<(), Error> {
    let kind = match builtin_kind(plugin)? {
        "ConfigMapGenerator" => generator::Kind::ConfigMap,
        "SecretGenerator" => generator::Kind::Secret,
        _ => return Err(refusal(plugin)),
    };
    let (mut generator, id): (Generator, _) = (settings(plugin)?, plugin.id());
    for (own, default) in [(&mut generator.name, id.name), (&mut generator.namespace, id.namespace)]
    {
        if own.is_empty() {
            default.clone_into(own);
        }
    }
    generator.run(
        kind,
        &generator::Options::default(),
        all,
        scope,
        (&plugin.source, &Origin::of_plugin(plugin)),
    )
}

pub(crate) fn transform(
    plugin: &Resource,
    all: &mut Vec<Resource>,
    scope: &Scope<'_>,
) -> Result<(), Error> {
    let (kind, at, budget) = (builtin_kind(plugin)?, &plugin.source, scope.budget());
    let given: Settings = settings(plugin)?;
    let specs = given.field_specs.as_slice();
    let mut patch = |entry: patch::Entry, spelling| entry.apply(spelling, all, scope, at);
    match kind {
        "PatchTransformer" => patch(settings(plugin)?, Spelling::Patches),
        "PatchJson6902Transformer" => patch(settings(plugin)?, Spelling::Json6902),
        "PatchStrategicMergeTransformer" => {
            given.paths.iter().chain(&given.patches).try_for_each(|item| {
                patch(patch::Entry::path_or_text(item), Spelling::StrategicMerge)
            })
        }
        "LabelTransformer" => labels::add(&given.labels, specs, all, budget).at(at),
        "AnnotationsTransformer" => labels::add(&given.annotations, specs, all, budget).at(at),
        "PrefixTransformer" | "SuffixTransformer" | "PrefixSuffixTransformer" => {
            let ends =
                [("Prefix", End::Prefix, &given.prefix), ("Suffix", End::Suffix, &given.suffix)];
            let mut ends = ends.into_iter().filter(|(word, ..)| kind.contains(word));
            ends.try_for_each(|(_, end, text)| names::add(end, text, specs, all, budget)).at(at)
        }
        "NamespaceTransformer" => {
            let (namespace, subjects) = (plugin.id().namespace, given.set_role_binding_subjects);
            Move {
                namespace,
                specs,
                unset_only: given.unset_only,
                subjects,
                openapi: scope.openapi(),
            }
            .transform(all, budget)
            .at(at)
        }
        "ImageTagTransformer" => given.image_tag.transform(specs, all, budget).at(at),
        "ReplicaCountTransformer" => given.replica.transform(specs, all).at(at),
        "ReplacementTransformer" => {
            given.replacements.iter().try_for_each(|it| it.apply(all, scope, at))
        }
        _ => Err(refusal(plugin)),
    }
}

fn builtin_kind(plugin: &Resource) -> Result<&str, Error> {
    let is_builtin = plugin.body.get("apiVersion").text() == "builtin";
    if is_builtin { Ok(plugin.id().gvk.kind) } else { Err(refusal(plugin)) }
}

fn refusal(plugin: &Resource) -> Error {
    let (api_version, kind) = (plugin.body.get("apiVersion").text(), plugin.id().gvk.kind);
    Problem::Unsupported(format!("the plugin {kind} ({api_version})")).at(&plugin.source)
}

/// An overlay may have changed the settings, so they are read from the object and not from its file.
fn settings<T: DeserializeOwned + Default>(plugin: &Resource) -> Result<T, Error> {
    let text = pawl_yaml::to_string(&plugin.body.to_json());
    read::settings(text.as_bytes(), Dialect::Loose).map_err(|flaw| flaw.problem.at(&plugin.source))
}
