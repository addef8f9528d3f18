//! Patches, in their three spellings.

mod merge;
mod operations;
mod schema;

use serde_json::Value;

use crate::budget::{Budget, Quota};
use crate::error::{Error, Flaw, Locate, Location, Problem};
use crate::node::Node;
use crate::openapi::OpenApi;
use crate::read::{self, Dialect};
use crate::resource::{self, Id, Resource};
use crate::scope::{Purpose, Scope};
use crate::selector::Selector;

/// A strategic-merge patch or a JSON patch, and the objects that it is for.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct Patch {
    patch: String,
    target: Option<Selector>,
}

impl Patch {
    /// A target that matches nothing is no error. An object that is deleted becomes null, so that
    /// the others keep their positions.
    pub fn apply(&self, objects: &mut [Value]) -> Result<(), Error> {
        self.apply_within(objects, None)
    }

    /// The same, with someone to ask for the memory that it adds.
    pub fn apply_within(&self, objects: &mut [Value], quota: Option<Quota>) -> Result<(), Error> {
        let budget = Budget::new(quota);
        resource::on_values(objects, |resources| {
            let content = Content::inline(&self.patch, Spelling::Patches, &budget)?;
            Entry::from(self).apply_content(content, Spelling::Patches, resources, &budget, None)
        })
    }
}

/// A patch in a kustomization.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    path: String,
    #[serde(alias = "jsonOp")]
    patch: String,
    target: Option<Selector>,
    options: Options,
}

#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    allow_name_change: bool,
    allow_kind_change: bool,
}

/// The field that a patch is listed in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    Patches,
    StrategicMerge,
    Json6902,
}

enum Content {
    Merges(Vec<Node>),
    Operations(Vec<operations::Operation>),
}

impl Content {
    fn inline(text: &str, spelling: Spelling, budget: &Budget) -> Result<Self, Problem> {
        if text.trim().is_empty() {
            return Err(Problem::Invalid("the patch is empty"));
        }
        // This takes the last line break from a block of text that ends the patch.
        let text = if spelling == Spelling::Patches { text.trim_end() } else { text };
        Self::parse(text.as_bytes(), budget).map_err(Flaw::inline)
    }

    fn parse(bytes: &[u8], budget: &Budget) -> Result<Self, Flaw> {
        let documents = read::documents(bytes, budget)?;
        if matches!(documents.first().map(|it| &it.body), Some(Node::List(_))) {
            return read::settings(bytes, Dialect::Loose).map(Self::Operations);
        }
        Ok(Self::Merges(read::objects(documents)?.into_iter().map(|it| it.body).collect()))
    }
}

impl From<&Patch> for Entry {
    fn from(Patch { patch, target }: &Patch) -> Self {
        Self { patch: patch.clone(), target: target.clone(), ..Self::default() }
    }
}

impl Entry {
    /// An item of `patchesStrategicMerge`.
    pub(crate) fn path_or_text(item: &str) -> Self {
        match read::is_inline(item) {
            true => Self { patch: item.to_owned(), ..Self::default() },
            false => Self { path: item.to_owned(), ..Self::default() },
        }
    }

    pub(crate) fn apply(
        &self,
        spelling: Spelling,
        resources: &mut Vec<Resource>,
        scope: &Scope<'_>,
        at: &Location,
    ) -> Result<(), Error> {
        let budget = scope.budget();
        let content = match (self.path.as_str(), self.patch.trim()) {
            ("", _) => Content::inline(&self.patch, spelling, budget).at(at)?,
            (path, "") => {
                let file = scope.read(path, Purpose::Secret(path), at)?;
                let content = Content::parse(&file.bytes, budget);
                let content = content.map_err(|flaw| flaw.in_file(&file.path))?;
                if file.was_encrypted {
                    self.decrypt_targets(&content, resources, scope, at)?;
                }
                content
            }
            _ => return Err(Problem::Invalid("a patch cannot have both `path` and `patch`").at(at)),
        };
        self.apply_content(content, spelling, resources, budget, scope.openapi()).at(at)?;
        resources.retain(|resource| !resource.body.is_null());
        Ok(())
    }

    fn decrypt_targets(
        &self,
        content: &Content,
        resources: &mut [Resource],
        scope: &Scope<'_>,
        at: &Location,
    ) -> Result<(), Error> {
        let matcher = self.target.as_ref().map(Selector::matcher).transpose().at(at)?;
        let is_target = |resource: &Resource| match (&matcher, content) {
            (Some(matcher), _) => matcher.selects(resource),
            (None, Content::Merges(patches)) => {
                patches.iter().any(|it| resource.answers_to(Id::of(it)))
            }
            (None, Content::Operations(_)) => false,
        };
        resources.iter_mut().filter(|it| is_target(it)).try_for_each(|it| scope.decrypt(it))
    }

    fn apply_content(
        &self,
        content: Content,
        spelling: Spelling,
        resources: &mut [Resource],
        budget: &Budget,
        openapi: Option<&OpenApi>,
    ) -> Result<(), Problem> {
        let matcher = self.target.as_ref().map(Selector::matcher).transpose()?;
        match (content, matcher) {
            (Content::Merges(_), _) if spelling == Spelling::Json6902 => {
                Err(Problem::Invalid("patchesJson6902 takes a list of operations"))
            }
            (Content::Operations(_), None) => Err(Problem::Invalid("a JSON patch needs a target")),
            (Content::Operations(operations), Some(matcher)) => {
                resources.iter_mut().filter(|it| matcher.selects(it)).try_for_each(|resource| {
                    if spelling == Spelling::Patches {
                        resource.remember_id();
                    }
                    operations::apply(&operations, resource, budget)
                })
            }
            (Content::Merges(patches), Some(_)) if patches.len() > 1 => {
                Err(Problem::Invalid("a patch with a target must be one document"))
            }
            (Content::Merges(patches), matcher) => patches.into_iter().try_for_each(|mut patch| {
                if matcher.is_some() || spelling == Spelling::StrategicMerge {
                    // Here kustomize reads these as strings, so that null is the word "null".
                    patch.field("metadata").stringify("labels");
                    patch.field("metadata").stringify("annotations");
                }
                let Some(matcher) = &matcher else {
                    let id = Id::of(&patch);
                    let position = resource::only(resources, id, |it| it.answers_to(id))?;
                    return self.merge(&patch, &mut resources[position], budget, openapi);
                };
                let mut chosen = resources.iter_mut().filter(|it| matcher.selects(it));
                chosen.try_for_each(|resource| self.merge(&patch, resource, budget, openapi))
            }),
        }
    }

    /// Unless its options say so, a patch does not change which object it is.
    fn merge(
        &self,
        patch: &Node,
        into: &mut Resource,
        budget: &Budget,
        openapi: Option<&OpenApi>,
    ) -> Result<(), Problem> {
        let Options { allow_name_change, allow_kind_change } = self.options;
        budget.place(patch, 0)?;
        if allow_name_change || allow_kind_change {
            into.remember_id();
        }
        let title = into.id().to_string();
        let [api_version, kind] = ["apiVersion", "kind"].map(|key| into.body.get(key).clone());
        let [name, namespace] = ["name", "namespace"].map(|key| into.metadata().get(key).clone());
        into.body = merge::object(std::mem::take(&mut into.body), patch, openapi)
            .map_err(|it| it.about(title))?;
        if into.body.is_null() {
            return Ok(());
        }
        restore(&mut into.body, "apiVersion", api_version);
        restore(into.metadata(), "namespace", namespace);
        if !allow_kind_change {
            restore(&mut into.body, "kind", kind);
        }
        if !allow_name_change {
            restore(into.metadata(), "name", name);
        }
        Ok(())
    }
}

fn restore(map: &mut Node, key: &str, old: Node) {
    if old.text().is_empty() {
        map.remove(key);
    } else {
        *map.field(key) = old;
    }
}
