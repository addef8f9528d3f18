//! `openapi`: a schema that says how lists are merged, and which kinds have no namespace.

use std::collections::HashMap;

use serde_json::Value;

use crate::budget::Budget;
use crate::error::Problem;
use crate::resource::Gvk;

const GVK: &str = "x-kubernetes-group-version-kind";
/// A `$ref` may lead to another, and so in a circle.
const MOST_REFERENCES: usize = 16;

/// The field of a kustomization.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Setting {
    pub(crate) path: String,
    /// Of Kubernetes. Kustomize has only one built in.
    pub(crate) version: String,
}

/// An OpenAPI 2 document.
pub(crate) struct OpenApi {
    document: Value,
    /// The name of the definition of each group, version and kind.
    definitions: HashMap<[String; 3], String>,
    is_namespaced: HashMap<[String; 3], bool>,
    /// The schema of the root kustomization takes the place of the built-in one. That of a base adds to it.
    pub(crate) replaces_built_in: bool,
}

/// A part of an [`OpenApi`].
#[derive(Clone, Copy)]
pub(crate) struct Definition<'a> {
    document: &'a Value,
    schema: &'a Value,
}

impl OpenApi {
    pub(crate) fn parse(
        bytes: &[u8],
        replaces_built_in: bool,
        budget: &Budget,
    ) -> Result<Self, Problem> {
        budget.spend(pawl_yaml::footprint::of_documents(bytes))?;
        let document = pawl_yaml::to_json(bytes).map_err(Problem::Yaml)?;
        if !document.is_object() {
            return Err(Problem::Invalid("it is not an OpenAPI document"));
        }
        let key = |gvk: &Value| {
            ["group", "version", "kind"].map(|it| gvk[it].as_str().unwrap_or_default().to_owned())
        };
        let entries = |name| document[name].as_object().into_iter().flatten();
        let (mut definitions, mut is_namespaced) = (HashMap::new(), HashMap::new());
        for (name, definition) in entries("definitions") {
            let kinds = definition[GVK].as_array().into_iter().flatten();
            definitions.extend(kinds.map(|gvk| (key(gvk), name.clone())));
        }
        for (path, methods) in entries("paths") {
            *is_namespaced.entry(key(&methods["get"][GVK])).or_default() |=
                path.contains("namespaces/{namespace}");
        }
        Ok(Self { document, definitions, is_namespaced, replaces_built_in })
    }

    pub(crate) fn is_cluster_scoped(&self, gvk: Gvk<'_>) -> bool {
        self.is_namespaced.get(&key(gvk)) == Some(&false)
    }

    pub(crate) fn definition(&self, gvk: Gvk<'_>) -> Option<Definition<'_>> {
        let schema = &self.document["definitions"][self.definitions.get(&key(gvk))?];
        Some(Definition { document: &self.document, schema })
    }
}

fn key(Gvk { group, version, kind }: Gvk<'_>) -> [String; 3] {
    [group, version, kind].map(str::to_owned)
}

impl<'a> Definition<'a> {
    /// For a list that is merged, the fields that identify an item.
    pub(crate) fn keys(self) -> Option<Vec<&'a str>> {
        let strategy = self.schema["x-kubernetes-patch-strategy"].as_str()?;
        let keys = match self.schema["x-kubernetes-list-map-keys"].as_array() {
            Some(keys) => keys.iter().filter_map(Value::as_str).collect(),
            None => Vec::from_iter(self.schema["x-kubernetes-patch-merge-key"].as_str()),
        };
        strategy.split(',').any(|it| it == "merge").then_some(keys)
    }

    /// A field of a map, or of each item of a list.
    pub(crate) fn field(self, name: &str) -> Option<Self> {
        let map = self.schema.get("items").map_or(Some(self), |items| self.follow(items))?.schema;
        self.follow(map["properties"].get(name).or(map.get("additionalProperties"))?)
    }

    fn follow(self, mut schema: &'a Value) -> Option<Self> {
        for _ in 0..MOST_REFERENCES {
            let Some(reference) = schema["$ref"].as_str() else {
                return Some(Self { schema, ..self });
            };
            schema = self.document.pointer(reference.strip_prefix('#')?)?;
        }
        None
    }
}
