//! `values.schema.json`.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use jsonschema::{PatternOptions, Retrieve, Uri, Validator};
use pawl_gotemplate::{Map, Str, Value};
use serde_json::Value as Json;

use crate::chart::get_or_try_init;
use crate::limits::{MAX_REMOTE_SCHEMAS, MAX_YAML_NODES};
use crate::tree::Tree;
use crate::values::convert::to_json;
use crate::{Error, Host, Limit};

const MAX_VIOLATIONS_SHOWN: usize = 20;

pub(crate) struct Schema {
    source: Str,
    validator: OnceLock<Validator>,
}

impl Schema {
    pub(crate) fn new(source: Str) -> Self {
        Self { source, validator: OnceLock::new() }
    }

    pub(crate) fn source(&self) -> &[u8] {
        &self.source
    }
}

/// Checks the values of a chart and of each subchart against their own schemas.
pub(crate) fn validate(tree: &Tree<'_>, values: &Map, host: &dyn Host) -> Result<(), Error> {
    let mut violations = Vec::new();
    collect_violations(tree, values, host, &mut violations)?;
    violations.truncate(MAX_VIOLATIONS_SHOWN);
    if violations.is_empty() { Ok(()) } else { Err(Error::Violations(violations)) }
}

fn collect_violations(
    tree: &Tree<'_>,
    values: &Map,
    host: &dyn Host,
    violations: &mut Vec<String>,
) -> Result<(), Error> {
    if let Some(schema) = &tree.chart.schema {
        let validator =
            get_or_try_init(&schema.validator, || compile(&schema.source, tree.name(), host))?;
        let json = to_json(&values.clone().into());
        if !validator.is_valid(&json) {
            violations.extend(validator.iter_errors(&json).take(MAX_VIOLATIONS_SHOWN).map(
                |error| {
                    format!("{}: at '{}': {}", tree.name(), error.instance_path(), error.masked())
                },
            ));
        }
    }
    for child in &tree.children {
        if let Some(Value::Map(values)) = values.get(child.name()) {
            collect_violations(child, &values, host, violations)?;
        }
    }
    Ok(())
}

/// The compiler cannot borrow the host, so it runs again for each round of documents that it misses.
fn compile(source: &[u8], chart: &str, host: &dyn Host) -> Result<Validator, Error> {
    let unusable = |problem: String| Error::Schema { chart: chart.to_owned(), problem };
    let mut nodes_left = MAX_YAML_NODES;
    let schema = parse(source, &mut nodes_left).map_err(unusable)?;
    let documents = Documents::default();
    loop {
        let result = jsonschema::options()
            .with_base_uri("file:///values.schema.json")
            .with_pattern_options(PatternOptions::regex())
            .with_retriever(documents.clone())
            .build(&schema);
        let mut shelf = documents.0.lock().unwrap_or_else(PoisonError::into_inner);
        if shelf.wanted.is_empty() {
            return result.map_err(|error| {
                unusable(format!("at '{}': {}", error.instance_path(), error.masked()))
            });
        }
        if shelf.fetched.len() + shelf.wanted.len() > MAX_REMOTE_SCHEMAS {
            return Err(Limit::RemoteSchemas.into());
        }
        while let Some(url) = shelf.wanted.pop_first() {
            match host.fetch_schema(&url).and_then(|bytes| parse(&bytes, &mut nodes_left)) {
                Ok(document) => shelf.fetched.insert(url, document),
                Err(problem) => {
                    return Err(Error::RemoteSchema { chart: chart.to_owned(), url, problem });
                }
            };
        }
    }
}

fn parse(source: &[u8], nodes_left: &mut usize) -> Result<Json, String> {
    let nodes = memchr::memchr3_iter(b'{', b'[', b',', source).count();
    *nodes_left = nodes_left.checked_sub(nodes).ok_or_else(|| Limit::ValueCount.to_string())?;
    let mut document: Json = serde_json::from_slice(source).map_err(|error| error.to_string())?;
    // This address stands for the latest draft, which is also the default.
    let is_latest =
        |draft: &str| draft.trim_end_matches('#').ends_with("://json-schema.org/schema");
    if let Json::Object(keywords) = &mut document {
        keywords.retain(|keyword, value| {
            keyword != "$schema" || !value.as_str().is_some_and(is_latest)
        });
    }
    Ok(document)
}

#[derive(Clone, Default)]
struct Documents(Arc<Mutex<Shelf>>);

#[derive(Default)]
struct Shelf {
    fetched: HashMap<String, Json>,
    wanted: BTreeSet<String>,
}

impl Retrieve for Documents {
    fn retrieve(
        &self,
        uri: &Uri<String>,
    ) -> Result<Json, Box<dyn std::error::Error + Send + Sync>> {
        const ANYTHING: Json = Json::Bool(true);
        match uri.scheme().as_str() {
            "http" | "https" => {
                let mut shelf = self.0.lock().unwrap_or_else(PoisonError::into_inner);
                Ok(shelf.fetched.get(uri.as_str()).cloned().unwrap_or_else(|| {
                    shelf.wanted.insert(uri.as_str().to_owned());
                    ANYTHING
                }))
            }
            "urn" => Ok(ANYTHING),
            _ => Err("a schema may refer only to itself and to http and https addresses".into()),
        }
    }
}
