//! Making ConfigMaps and Secrets.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::error::{Error, Locate, Location, Problem};
use crate::node::{Map, Node};
use crate::provenance::Origin;
use crate::resource::{self, Making, Resource};
use crate::scope::{File, Purpose, Scope};
use crate::transform::labels::Pairs;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    ConfigMap,
    Secret,
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Generator {
    pub(crate) name: String,
    pub(crate) namespace: String,
    /// `merge` or `replace`. Anything else means `create`.
    behavior: String,
    literals: Vec<String>,
    files: Vec<String>,
    envs: Vec<String>,
    env: Option<String>,
    r#type: String,
    options: Options,
}

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Options {
    labels: Pairs,
    annotations: Pairs,
    disable_name_suffix_hash: bool,
    immutable: bool,
}

type Data = BTreeMap<String, Vec<u8>>;

impl Generator {
    pub(crate) fn run(
        &self,
        kind: Kind,
        shared: &Options,
        all: &mut Vec<Resource>,
        scope: &Scope<'_>,
        (at, origin): (&Location, &Origin),
    ) -> Result<(), Error> {
        if self.name.is_empty() {
            return Err(Problem::Invalid("a generator needs a name").at(at));
        }
        let mut new =
            Resource::new(self.body(kind, shared, self.data(kind, scope, at)?), at.clone());
        scope.budget().place(&new.body, 0).at(at)?;
        let is_plain = self.options.disable_name_suffix_hash || shared.disable_name_suffix_hash;
        new.making = if is_plain { Making::Generated } else { Making::Hashed };
        let id = new.id();
        match (self.behavior.as_str(), resource::only(all, id, |it| it.answers_to(id))) {
            ("merge", found) => {
                let old = &mut all[found.at(at)?];
                if kind == Kind::Secret {
                    scope.decrypt(old)?;
                }
                absorb(old, new, &["data", "binaryData"]);
            }
            ("replace", found) => {
                let old = &mut all[found.at(at)?];
                absorb(old, new, &[]);
                scope.provenance().made(old, origin, scope.budget()).at(at)?;
            }
            (_, Err(Problem::NoMatch(_))) => {
                scope.provenance().made(all.push_mut(new), origin, scope.budget()).at(at)?;
            }
            _ => {
                let problem = Problem::Invalid("it exists, so `behavior` must be merge or replace");
                return Err(problem.about(id).at(at));
            }
        }
        Ok(())
    }

    fn data(&self, kind: Kind, scope: &Scope<'_>, at: &Location) -> Result<Data, Error> {
        // Only Secrets are decrypted: a ConfigMap would show the plain text.
        let read = |path: &str, purpose: Purpose<'_>| {
            scope.read(path, if kind == Kind::Secret { purpose } else { Purpose::Plain }, at)
        };
        let mut data = Data::new();
        let mut add = |key: &str, value: &[u8]| match data.insert(key.to_owned(), value.to_vec()) {
            Some(_) => Err(Problem::DuplicateKey(key.to_owned()).at(at)),
            None => Ok(()),
        };
        for path in self.envs.iter().chain(&self.env) {
            let file = read(path, Purpose::SecretEnv)?;
            env_pairs(&file)?.try_for_each(|(key, value)| add(key, value.as_bytes()))?;
        }
        for literal in &self.literals {
            let pair = literal.split_once('=').filter(|(key, _)| !key.is_empty());
            let (key, value) =
                pair.ok_or(Problem::Invalid("a literal must be key=value")).at(at)?;
            let unquoted =
                ['"', '\''].iter().find_map(|&it| value.strip_prefix(it)?.strip_suffix(it));
            add(key, unquoted.unwrap_or(value).as_bytes())?;
        }
        for item in &self.files {
            let base = item.rsplit('/').next().unwrap_or(item);
            let (key, path) = item.split_once('=').unwrap_or((base, item));
            if key.is_empty() || path.is_empty() || path.contains('=') {
                return Err(Problem::Invalid("an item of `files` must be path or key=path").at(at));
            }
            add(key, &read(path, Purpose::Secret(key))?.bytes)?;
        }
        Ok(data)
    }

    fn body(&self, kind: Kind, shared: &Options, data: Data) -> Node {
        let mut body = Node::from(&match (kind, self.r#type.as_str()) {
            (Kind::ConfigMap, _) => json!({ "kind": "ConfigMap" }),
            (Kind::Secret, "") => json!({ "kind": "Secret", "type": "Opaque", "data": {} }),
            (Kind::Secret, other) => json!({ "kind": "Secret", "type": other, "data": {} }),
        });
        body.field("apiVersion").set_text("v1");
        if self.options.immutable || shared.immutable {
            *body.field("immutable") = Node::from(&json!(true));
        }
        let metadata = [
            ("name", Node::string(&self.name)),
            (
                "namespace",
                if self.namespace.is_empty() {
                    Node::default()
                } else {
                    Node::string(&self.namespace)
                },
            ),
            ("labels", Node::strings(shared.labels.iter().chain(&self.options.labels))),
            (
                "annotations",
                Node::strings(shared.annotations.iter().chain(&self.options.annotations)),
            ),
        ];
        for (key, value) in metadata.into_iter().filter(|(_, value)| !value.is_empty()) {
            *body.field("metadata").field(key) = value;
        }
        for (key, bytes) in data {
            let (field, value) = match (kind, str::from_utf8(&bytes)) {
                (Kind::ConfigMap, Ok(text)) => ("data", Node::string(text)),
                (Kind::ConfigMap, Err(_)) => ("binaryData", Node::string(&base64(&bytes))),
                (Kind::Secret, _) => ("data", Node::string(&base64(&bytes))),
            };
            *body.field(field).field(&key) = value;
        }
        body
    }
}

/// Values are taken as they stand, quotes and all.
fn env_pairs(file: &File) -> Result<impl Iterator<Item = (&str, &str)>, Error> {
    let text = str::from_utf8(&file.bytes).map_err(|error| {
        let line = file.bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        Problem::Invalid("an env file must be UTF-8").at(&Location::new(&file.path, line))
    })?;
    let lines = text.strip_prefix('\u{FEFF}').unwrap_or(text).lines().map(str::trim_start);
    let pairs =
        lines.filter(|it| !it.starts_with('#')).map(|it| it.split_once('=').unwrap_or((it, "")));
    Ok(pairs.filter(|(key, _)| !key.is_empty()))
}

/// In lines, if it is long. The line breaks are part of what is hashed.
fn base64(bytes: &[u8]) -> String {
    const WIDTH: usize = 70;
    let text = STANDARD.encode(bytes);
    if text.len() < WIDTH {
        return text;
    }
    text.as_bytes().chunks(WIDTH).map(|line| String::from_utf8_lossy(line) + "\n").collect()
}

/// Of the old object, only its name, labels, annotations and the maps in `kept` survive.
fn absorb(old: &mut Resource, mut new: Resource, kept: &[&str]) {
    let underlay = |new: &mut Node, old: &Node, key: &str| {
        let both = [old.get(key), new.get(key)].into_iter().filter_map(Node::fields).flatten();
        let merged: Map = both.map(|(key, value)| (key.clone(), value.clone())).collect();
        *new.field(key) = Node::Map(merged);
        new.stringify(key);
    };
    kept.iter().for_each(|key| underlay(&mut new.body, &old.body, key));
    for key in ["labels", "annotations"] {
        underlay(new.metadata(), old.metadata(), key);
    }
    for key in ["name", "namespace"] {
        new.metadata().remove(key);
        if let Some(value) = old.metadata().remove(key) {
            *new.metadata().field(key) = value;
        }
    }
    if (old.making, new.making) != (Making::Hashed, Making::Hashed) {
        old.making = Making::Generated;
    }
    old.body = new.body;
}

/// Ends the name in a hash of the data, so that a change rolls the pods that use it.
pub(crate) fn add_hash(resource: &mut Resource) {
    let body = &resource.body;
    let value = |key: &str| match body.get(key) {
        Node::Scalar(scalar) => json!(scalar.text),
        other => other.to_json(),
    };
    let mut content = json!({ "kind": value("kind"), "name": "", "data": value("data") });
    let is_secret = body.get("kind").text() == "Secret";
    if is_secret {
        content["type"] = value("type");
    }
    let extra = if is_secret { "stringData" } else { "binaryData" };
    if body.get(extra).fields().is_some() {
        content[extra] = value(extra);
    }
    let digest = Sha256::digest(pawl_yaml::json::to_vec(&content).unwrap_or_default());
    // Hexadecimal, but without vowels and the digits that look like them.
    let digit = |nibble: u8| char::from(b"gh2k456789mbcdtf"[usize::from(nibble)]);
    let hash: String =
        digest[..5].iter().flat_map(|byte| [byte >> 4, byte & 15]).map(digit).collect();
    let name = format!("{}-{hash}", resource.id().name);
    resource.remember_id();
    resource.metadata().field("name").set_text(&name);
}
