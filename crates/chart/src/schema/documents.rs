//! A schema with the documents that it refers to.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use pawl_gotemplate::{Budget, Str, Value, json};

use super::keywords::{Draft, Shape};
use super::{Problem, uri};
use crate::limits::{MAX_PATH_BYTES, MAX_REMOTE_SCHEMAS};
use crate::{Host, Limit};

const ROOT_URL: &str = "file:///values.schema.json";

/// A schema, with the address and the draft that are in force inside it.
#[derive(Clone)]
pub(super) struct Schema {
    pub(super) value: Value,
    pub(super) base: Rc<str>,
    pub(super) draft: Draft,
}

impl Schema {
    /// A schema inside this one.
    pub(super) fn inner(&self, value: &Value) -> Self {
        let mut inner = Self { value: value.clone(), ..self.clone() };
        if let Some(id) = inner.id() {
            inner.base = uri::join(&self.base, uri::split_fragment(&id.to_str_lossy()).0).into();
            inner.draft = inner.declared_draft().unwrap_or(self.draft);
        }
        inner
    }

    pub(super) fn get(&self, keyword: &str) -> Option<Value> {
        self.value.as_map()?.get(keyword)
    }

    pub(super) fn text(&self, keyword: &str) -> Option<Str> {
        self.get(keyword)?.as_str().cloned()
    }

    /// Before draft 2019-09, `$ref` hides the keywords beside it.
    pub(super) fn is_only_reference(&self) -> bool {
        self.draft < Draft::V2019 && self.get("$ref").is_some()
    }

    fn id(&self) -> Option<Str> {
        let id = self.text(if self.draft == Draft::V4 { "id" } else { "$id" });
        id.filter(|_| !self.is_only_reference())
    }

    fn declared_draft(&self) -> Option<Draft> {
        Draft::at(&self.text("$schema")?.to_str_lossy())
    }
}

pub(super) struct Documents {
    pub(super) root: Schema,
    /// By address, with a fragment for anchors.
    named: HashMap<String, Schema>,
    fetched: usize,
}

impl Documents {
    /// Fetches whatever the schema can reach, and refuses one that is malformed.
    pub(super) fn load(source: &Str, host: &dyn Host, budget: &Budget) -> Result<Self, Problem> {
        let root = parse(ROOT_URL, source, budget)?;
        let mut documents = Self { root: root.clone(), named: HashMap::new(), fetched: 0 };
        let mut references = documents.add(ROOT_URL, root, budget)?;
        let mut followed = HashSet::new();
        while let Some(reference) = references.pop() {
            if !followed.insert(reference.clone()) {
                continue;
            }
            let (url, _) = uri::split_fragment(&reference);
            if !documents.named.contains_key(url) {
                let document = documents.fetch(url, host, budget)?;
                references.extend(documents.add(url, document, budget)?);
            }
            let target = documents.find(&reference)?;
            references.extend(documents.survey(target, budget)?);
        }
        Ok(documents)
    }

    fn fetch(&mut self, url: &str, host: &dyn Host, budget: &Budget) -> Result<Schema, Problem> {
        self.fetched += 1;
        if self.fetched > MAX_REMOTE_SCHEMAS {
            return Err(Problem::Limit(Limit::RemoteSchemas));
        }
        match url.split(':').next() {
            _ if Draft::at(url).is_some() => parse(url, &"true".into(), budget),
            Some("urn") => parse(url, &"true".into(), budget),
            Some("http" | "https") => match host.fetch_schema(url) {
                Ok(bytes) => parse(url, &bytes.into(), budget),
                Err(error) => {
                    Err(Problem::Remote { url: url.to_owned(), problem: error.to_string() })
                }
            },
            _ => Err(Problem::Unusable(format!(
                "it refers to {url}, but may refer only to itself and to http and https addresses"
            ))),
        }
    }

    fn add(
        &mut self,
        url: &str,
        document: Schema,
        budget: &Budget,
    ) -> Result<Vec<String>, Problem> {
        self.named.insert(url.to_owned(), document.clone());
        self.survey(document, budget)
    }

    /// Checks the form of a schema and notes the names in it. Gives the references that apply.
    fn survey(&mut self, schema: Schema, budget: &Budget) -> Result<Vec<String>, Problem> {
        let mut references = Vec::new();
        let mut pending = vec![(schema, true)];
        while let Some((schema, applies)) = pending.pop() {
            let keywords = match &schema.value {
                Value::Map(keywords) => keywords,
                Value::Bool(_) => continue,
                _ => {
                    return Err(Problem::Unusable(
                        "a schema must be an object or a boolean".to_owned(),
                    ));
                }
            };
            if schema.base.len() > MAX_PATH_BYTES {
                return Err(Problem::Limit(Limit::PathLength));
            }
            budget.step(keywords.len() as u64)?;
            for (keyword, value) in keywords.read().iter() {
                if keyword.starts_with(b"$") || keyword == "id" {
                    // Each copy of an address is kept outside the budget's own count.
                    budget.reserve((self.named.len() + references.len()) * 2 * MAX_PATH_BYTES)?;
                    self.note_name(&schema, keyword, value);
                }
                let Some(shape) = schema.draft.shape_of(keyword) else { continue };
                if !shape.fits(value) {
                    return Err(Problem::Unusable(format!(
                        "the value of a keyword {keyword:?} is not valid"
                    )));
                }
                if applies && matches!(&**keyword, b"$ref" | b"$dynamicRef") {
                    references.push(absolute(&schema, value));
                }
                shape.for_each_schema(value, |inner| {
                    let applies =
                        applies && shape != Shape::Definitions && !schema.is_only_reference();
                    pending.push((schema.inner(inner), applies));
                });
            }
        }
        Ok(references)
    }

    fn note_name(&mut self, schema: &Schema, keyword: &[u8], value: &Value) {
        let name = match (keyword, value) {
            (b"$anchor" | b"$dynamicAnchor", Value::String(anchor)) => {
                format!("{}#{anchor}", schema.base)
            }
            (b"$id" | b"id", Value::String(id)) if schema.id().as_ref() == Some(id) => {
                absolute(schema, &fragment_of(id))
            }
            _ => return,
        };
        self.named.entry(name).or_insert_with(|| schema.clone());
    }

    /// The schema at an absolute address.
    pub(super) fn find(&self, reference: &str) -> Result<Schema, Problem> {
        let (url, fragment) = uri::split_fragment(reference);
        let step = |schema: Schema, key: &String| match &schema.value {
            Value::List(items) => Some(schema.inner(items.get(key.parse::<usize>().ok()?)?)),
            _ => Some(schema.inner(&schema.get(key)?)),
        };
        let found = if fragment.starts_with('/') {
            self.named
                .get(url)
                .and_then(|start| uri::pointer_keys(fragment).iter().try_fold(start.clone(), step))
        } else {
            self.named.get(reference).cloned()
        };
        found.ok_or_else(|| {
            Problem::Unusable(format!("{} is not defined", reference.trim_start_matches(ROOT_URL)))
        })
    }
}

/// The address that the value of a `$ref` in `schema` stands for.
pub(super) fn absolute(schema: &Schema, reference: &Value) -> String {
    let reference = reference.as_str().map(Str::to_str_lossy).unwrap_or_default();
    match uri::split_fragment(&reference) {
        (url, "") => uri::join(&schema.base, url),
        (url, fragment) => format!("{}#{fragment}", uri::join(&schema.base, url)),
    }
}

fn fragment_of(id: &Str) -> Value {
    id.slice(memchr::memchr(b'#', id).unwrap_or(id.len())..id.len()).into()
}

/// A document that names no draft, or one of its own, is taken as the latest.
fn parse(url: &str, source: &Str, budget: &Budget) -> Result<Schema, Problem> {
    let mut outer =
        Schema { value: json::decode(source, budget)?, base: url.into(), draft: Draft::V2020 };
    outer.draft = outer.declared_draft().unwrap_or(Draft::V2020);
    Ok(outer.inner(&outer.value))
}
