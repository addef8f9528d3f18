//! Merges `valuesFrom` and `values` exactly as Flux does, so that taking a release over changes no value.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use pawl_api::Key;
use pawl_api::helm::{HelmRelease, ValuesKind, ValuesSource};
use pawl_base::memory::{Memory, Meter, Reserved};
use pawl_base::{Data, ReconcileError};
use pawl_chart::{SetKind, Values};
use pawl_cluster::{Cluster, Resource};
use pawl_controller::Subscriptions;
use pawl_yaml::footprint;
use serde_json::Value;

const REASON: &str = "ValuesError";
/// A pass holds this many copies of the values: with secrets, without them, in the render and in the revision.
const COPIES: usize = 4;

pub(crate) struct Composed {
    pub(crate) values: Values,
    /// The values as they would be without any Secret.
    pub(crate) public: Value,
    pub(super) warnings: Vec<String>,
}

/// The ConfigMaps and Secrets of `valuesFrom`, by kind and name. `None` is for one that does not exist.
pub type ValuesObjects = HashMap<(ValuesKind, String), Option<Data>>;

pub(super) async fn compose(
    (cluster, memory): (&Cluster, &Memory),
    release: &Arc<HelmRelease>,
    mut objects: ValuesObjects,
    subscriptions: &mut Subscriptions,
) -> Result<Reserved<Composed>, ReconcileError> {
    let own = Key::of(&**release);
    for source in &release.spec.values_from {
        let (kind, key) = (source.kind, own.refer(None, &source.name));
        // An object that `valuesFrom` names twice is read once, so that both entries see the same version.
        if let Entry::Vacant(unread) = objects.entry((kind, source.name.clone())) {
            let resource = Resource::of_values(kind);
            subscriptions.add(|waker| cluster.subscribe(&resource, key.clone(), waker));
            let object = cluster.data(kind, &key).await;
            unread.insert(object.map_err(|error| {
                ReconcileError::transient(REASON, format!("cannot read {kind} {key}: {error}"))
            })?);
        }
    }
    let release = release.clone();
    memory.run(&own.namespace, move |meter| merge(&release, &objects, meter)).await?.transpose()
}

pub(crate) fn merge(
    release: &HelmRelease,
    objects: &ValuesObjects,
    meter: &Meter,
) -> Result<Composed, ReconcileError> {
    let charge = |bytes: usize| {
        meter
            .charge(COPIES * bytes)
            .map_err(|refused| ReconcileError::blocked(REASON, refused.to_string()))
    };
    charge(release.spec.values.as_ref().map_or(0, footprint::of_value))?;
    let mut merger = Merger::new(release.spec.values.as_ref())?;
    let mut public = merger.clone();
    for source in &release.spec.values_from {
        let (kind, key) = (source.kind, Key::of(release).refer(None, &source.name));
        let name = source.values_key.as_deref().unwrap_or("values.yaml");
        let refuse = |why: &str| {
            ReconcileError::blocked(
                REASON,
                format!("cannot take values from key {name} of {kind} {key}: {why}"),
            )
        };
        let object = objects.get(&(kind, source.name.clone())).and_then(Option::as_ref);
        let content = match object.and_then(|data| data.get(name)) {
            Some(content) => content,
            None if source.optional => continue,
            None if object.is_none() => return Err(refuse(&format!("the {kind} does not exist"))),
            None => return Err(refuse("there is no such key")),
        };
        charge(
            source
                .target_path
                .as_ref()
                .map_or_else(|| footprint::of_documents(content), |_| content.len()),
        )?;
        merger.add(source, content).map_err(|why| refuse(&why))?;
        if kind == ValuesKind::ConfigMap {
            // A value that cannot be merged without the Secrets is left out of `public`, and so counts as secret.
            _ = public.add(source, content);
        }
    }
    let warnings = std::mem::take(&mut merger.warnings);
    Ok(Composed { values: merger.finish(), public: public.finish().to_json(), warnings })
}

#[derive(Clone, Default)]
struct Merger {
    merged: Values,
    inline: Values,
    warnings: Vec<String>,
}

impl Merger {
    fn new(inline: Option<&Value>) -> Result<Self, ReconcileError> {
        match inline {
            None | Some(Value::Null) => Ok(Self::default()),
            Some(Value::Object(fields)) => {
                Ok(Self { inline: Values::from_json(fields.clone()), ..Self::default() })
            }
            Some(_) => Err(ReconcileError::stalled(REASON, "spec.values must be a map".to_owned())),
        }
    }

    /// Errors quote no part of `content`.
    fn add(&mut self, source: &ValuesSource, content: &[u8]) -> Result<(), String> {
        let Some(path) = &source.target_path else {
            let values = Values::from_yaml(content).map_err(|error| error.to_string())?;
            self.merged.merge(values);
            return Ok(());
        };
        let text = std::str::from_utf8(content).map_err(|_| "it is not UTF-8".to_owned())?;
        let (value, kind) = assignment(text, source.literal);
        let set = |values: &mut Values| {
            values.set(&format!("{path}={value}"), kind).map_err(|_| match source.literal {
                true => format!("the targetPath {path} does not fit the values that are already there"),
                false => format!(
                    "it cannot be set at {path} as --set would, where commas, braces and backslashes have a meaning; \
                     to take it as one string, add `literal: true`"
                ),
            })
        };
        let clash = clash(path, &self.merged.to_json(), &self.inline.to_json());
        self.merged.merge(self.inline.clone());
        set(&mut self.merged)?;
        match clash {
            Some(Winner::TargetPath) => set(&mut self.inline)?,
            Some(Winner::Inline) => self.warnings.push(format!(
                "spec.values overrides the valuesFrom entry with the targetPath {path}, as it does in Flux; remove one of them"
            )),
            None => {}
        }
        Ok(())
    }

    fn finish(mut self) -> Values {
        self.merged.merge(self.inline);
        self.merged
    }
}

/// The right-hand side of a `--set`, and whether it is typed or always a string.
fn assignment(text: &str, literal: bool) -> (String, SetKind) {
    let is_quoted =
        ['"', '\''].into_iter().any(|quote| text.starts_with(quote) && text.ends_with(quote));
    if literal {
        let escaped =
            text.chars().flat_map(|c| r"\,[]{}".contains(c).then_some('\\').into_iter().chain([c]));
        (escaped.collect(), SetKind::String)
    } else if is_quoted {
        (text.trim_matches(['"', '\'']).to_owned(), SetKind::String)
    } else {
        (text.to_owned(), SetKind::Typed)
    }
}

enum Winner {
    TargetPath,
    Inline,
}

/// Who wins where a targetPath meets the inline values.
///
/// Flux merges the inline values in before each targetPath and again at the end. The targetPath survives
/// only where that first merge shared, instead of copied, the inline map or list that it writes into.
fn clash(path: &str, mut merged: &Value, mut inline: &Value) -> Option<Winner> {
    let mut segments = path_segments(path).into_iter().peekable();
    while let Some((key, index)) = segments.next() {
        (merged, inline) = (&merged[&key], inline.get(&key)?);
        match (inline, index) {
            (Value::Array(items), Some(index)) if index < items.len() => {
                return Some(Winner::TargetPath);
            }
            (Value::Object(_), None) if segments.peek().is_some() && !merged.is_object() => {
                return Some(Winner::TargetPath);
            }
            (Value::Object(_), None) if segments.peek().is_some() => {}
            _ => return Some(Winner::Inline),
        }
    }
    None
}

/// The keys of a `--set` path, each with its first index.
fn path_segments(path: &str) -> Vec<(String, Option<usize>)> {
    let hidden = path.replace(r"\.", "\0");
    let segments = hidden.split('.').map(|segment| {
        let (key, indexes) = segment.split_once('[').unwrap_or((segment, ""));
        (key.replace('\0', "."), indexes.split(']').next().and_then(|index| index.parse().ok()))
    });
    segments.collect()
}
