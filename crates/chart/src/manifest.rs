//! The output of templates is split into documents, and those into manifests and hooks.

use std::borrow::Cow;
use std::collections::BTreeMap;

use pawl_gotemplate::Str;
use pawl_yaml::{Content, Mapping, Node, Reader, Scalar};
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;

use crate::limits::{MAX_DOCUMENT_BYTES, MAX_DOCUMENTS};
use crate::{Error, Hook, Limit, install_order};

/// One YAML document of a release, or one file of `crds/`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Manifest {
    /// The template that made it, such as `app/charts/db/templates/service.yaml`.
    pub path: String,
    /// The object's kind. It is empty for a document of nothing but comments.
    pub kind: String,
    /// The text. That of a file in `crds/` can hold several documents.
    pub text: String,
}

/// A file of `crds/`. It shares the chart's memory, as such files are large and seldom wanted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CrdFile {
    /// Such as `app/charts/db/crds/cluster.yaml`.
    pub path: String,
    pub(crate) data: Str,
}

impl CrdFile {
    /// The text, which can hold several documents.
    pub fn text(&self) -> Cow<'_, str> {
        self.data.to_str_lossy()
    }
}

impl From<CrdFile> for Manifest {
    fn from(file: CrdFile) -> Self {
        let text = file.text().into_owned();
        Self { path: file.path, kind: "CustomResourceDefinition".to_owned(), text }
    }
}

/// What a chart renders to. Manifests and hooks are in Helm's install order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rendered {
    /// The objects of the release.
    pub manifests: Vec<Manifest>,
    /// The hooks.
    pub hooks: Vec<Hook>,
    /// The files in `crds/` of the chart and its enabled subcharts.
    pub crds: Vec<CrdFile>,
    /// The chart's own `NOTES.txt`.
    pub notes: String,
}

impl Rendered {
    /// Adds the output of one template.
    pub fn add(&mut self, path: &str, output: &[u8]) -> Result<(), Error> {
        let malformed = |problem| Error::Manifest { path: path.to_owned(), problem };
        let output = str::from_utf8(output).map_err(|error| malformed(error.to_string()))?;
        for text in split_manifests(output) {
            if text.len() > MAX_DOCUMENT_BYTES {
                return Err(Limit::DocumentSize(path.to_owned()).into());
            }
            if self.manifests.len() + self.hooks.len() == MAX_DOCUMENTS {
                return Err(Limit::DocumentCount.into());
            }
            let head = Head::read(text).map_err(|problem| {
                let offset = text.as_ptr().addr() - output.as_ptr().addr();
                malformed(match problem {
                    Problem::Yaml(error) => {
                        error.after_lines(output[..offset].matches('\n').count()).to_string()
                    }
                    shape => shape.to_string(),
                })
            })?;
            let (path, text) = (path.to_owned(), text.to_owned());
            if head.annotations.contains_key(HOOK) {
                self.hooks.extend(head.into_hook(path, text));
            } else {
                self.manifests.push(Manifest { path, kind: head.kind, text });
            }
        }
        Ok(())
    }

    /// Orders by kind, then by template, then as written.
    pub fn sort(&mut self) {
        self.manifests.sort_by(|a, b| install_order(&a.kind, &b.kind).then(a.path.cmp(&b.path)));
        self.hooks.sort_by(|a, b| install_order(&a.kind, &b.kind).then(a.path.cmp(&b.path)));
    }
}

/// Splits text as Helm does: at every `---` that starts a line, even inside a word. White space
/// around a separator goes, but the last document keeps its end. Blank documents are left out.
pub fn split_manifests(text: &str) -> impl Iterator<Item = &str> {
    const SPACE: [char; 5] = [' ', '\t', '\n', '\x0C', '\r'];
    let text = text.trim_start();
    let mut rest = Some(text.strip_prefix("---").map_or(text, |r| r.trim_start_matches(SPACE)));
    let documents = std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some(at) = memchr::memmem::find(text.as_bytes(), b"\n---") else { return Some(text) };
        rest = Some(text[at + 4..].trim_start_matches(SPACE));
        Some(text[..at].trim_end_matches(SPACE))
    });
    documents.map(str::trim_start).filter(|document| !document.is_empty())
}

const HOOK: &str = "helm.sh/hook";
/// The steps from an object to the value of an annotation.
const ANNOTATION_DEPTH: usize = 3;

/// The part of a document that decides its place.
#[derive(Default)]
struct Head {
    kind: String,
    name: String,
    /// Only those about hooks.
    annotations: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error(transparent)]
    Yaml(#[from] pawl_yaml::Error),
    #[error("{0} must be a map")]
    NotMap(&'static str),
    #[error("{0} must be a string")]
    NotString(String),
}

impl Head {
    fn read(text: &str) -> Result<Self, Problem> {
        let mut reader = Reader::new(text.as_bytes())?.down_to(ANNOTATION_DEPTH);
        let mut head = Self::default();
        let Some(object) = mapping(reader.next_document()?, "each document")? else {
            return Ok(head);
        };
        let [api_version, kind, metadata] = fields(object, ["apiVersion", "kind", "metadata"]);
        string(api_version, "apiVersion")?;
        head.kind = string(kind, "kind")?.into_owned();
        let Some(metadata) = mapping(metadata, "metadata")? else { return Ok(head) };
        let [name, annotations] = fields(metadata, ["name", "annotations"]);
        head.name = string(name, "metadata.name")?.into_owned();

        let mut latest = BTreeMap::new();
        if let Some(annotations) = mapping(annotations, "metadata.annotations")? {
            annotations.for_each(|key, value| {
                latest.insert(key, value);
            });
        }
        for (key, value) in latest {
            let value = string(Some(value), format_args!("the annotation {key}"))?;
            if key.starts_with(HOOK) {
                head.annotations.insert(key.into_owned(), value.into_owned());
            }
        }
        Ok(head)
    }

    /// A hook with an unknown event is dropped.
    fn into_hook(self, path: String, text: String) -> Option<Hook> {
        let words = |annotation: &str| {
            let list = self.annotations.get(annotation).into_iter();
            list.flat_map(|list| list.split(',')).map(|word| word.trim().to_lowercase())
        };
        let weight = self.annotations.get("helm.sh/hook-weight");
        Some(Hook {
            events: words(HOOK).map(variant).collect::<Option<_>>()?,
            weight: weight.and_then(|weight| weight.parse().ok()).unwrap_or(0),
            delete_policies: words("helm.sh/hook-delete-policy").filter_map(variant).collect(),
            output_log_policies: words("helm.sh/hook-output-log-policy").collect(),
            name: self.name,
            kind: self.kind,
            path,
            text,
        })
    }
}

fn variant<T: DeserializeOwned>(word: String) -> Option<T> {
    T::deserialize(StrDeserializer::<serde::de::value::Error>::new(&word)).ok()
}

/// Go matches the fields of a struct in any case, and keeps the key that sorts last.
fn fields<'a, const N: usize>(map: Mapping<'a>, names: [&str; N]) -> [Option<Node<'a>>; N] {
    let mut found = [const { None::<(Cow<'a, str>, Node<'a>)> }; N];
    map.for_each(|key, value| {
        if let Some(index) = names.iter().position(|name| name.eq_ignore_ascii_case(&key))
            && found[index].as_ref().is_none_or(|(earlier, _)| *earlier <= key)
        {
            found[index] = Some((key, value));
        }
    });
    found.map(|entry| entry.map(|(_, value)| value))
}

fn mapping<'a>(node: Option<Node<'a>>, what: &'static str) -> Result<Option<Mapping<'a>>, Problem> {
    match node.map(Node::content) {
        None | Some(Content::Scalar(Scalar::Null)) => Ok(None),
        Some(Content::Mapping(mapping)) => Ok(Some(mapping)),
        Some(_) => Err(Problem::NotMap(what)),
    }
}

fn string(node: Option<Node<'_>>, what: impl ToString) -> Result<Cow<'_, str>, Problem> {
    match node.map(Node::content) {
        None => Ok(Cow::Borrowed("")),
        Some(Content::Scalar(scalar)) => Ok(scalar.to_text()),
        Some(_) => Err(Problem::NotString(what.to_string())),
    }
}
