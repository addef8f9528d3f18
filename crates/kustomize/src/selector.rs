//! Choosing objects by kind, name and labels.

use regex::Regex;
use serde_json::Value;

use crate::error::{Error, Problem};
use crate::node::Node;
use crate::resource::{Id, Resource, head};

/// As a kustomization writes a target. All that is given must match.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    group: String,
    version: String,
    kind: String,
    namespace: String,
    name: String,
    label_selector: String,
    annotation_selector: String,
}

/// A selector that is ready for use.
#[derive(Debug)]
pub struct Matcher {
    /// For group, version and kind.
    gvk: [Pattern; 3],
    namespace: Pattern,
    name: Pattern,
    labels: Vec<Requirement>,
    annotations: Vec<Requirement>,
}

#[derive(Debug)]
struct Requirement {
    key: String,
    /// `None` asks only for the key.
    values: Option<Vec<String>>,
    is_negated: bool,
}

#[derive(Debug)]
enum Pattern {
    Any,
    Exact(String),
    Regex(Regex),
}

impl Selector {
    /// Compiles its regular expressions and label selectors.
    pub fn compile(&self) -> Result<Matcher, Error> {
        self.matcher().map_err(Error::alone)
    }

    pub(crate) fn matcher(&self) -> Result<Matcher, Problem> {
        let [group, version, kind] =
            [&self.group, &self.version, &self.kind].map(|text| Pattern::new(text));
        Ok(Matcher {
            gvk: [group?, version?, kind?],
            namespace: Pattern::new(&self.namespace)?,
            name: Pattern::new(&self.name)?,
            labels: requirements(&self.label_selector)?,
            annotations: requirements(&self.annotation_selector)?,
        })
    }
}

impl Matcher {
    /// An object without a namespace counts as being in `default`, unless its kind has none.
    pub fn matches(&self, object: &Value) -> bool {
        object.is_object() && self.selects(&Resource { body: head(object), ..Resource::default() })
    }

    /// The first name and namespace count as well as the present ones.
    pub(crate) fn selects(&self, resource: &Resource) -> bool {
        let ids = [resource.id(), resource.first_id()];
        !resource.body.is_null()
            && self.selects_kind(ids[0])
            && ids.iter().any(|id| self.name.matches(id.name))
            && ids.iter().any(|id| self.namespace.matches(id.settled().namespace))
            && self.selects_metadata(resource)
    }

    pub(crate) fn selects_id(&self, id: Id<'_>) -> bool {
        self.selects_kind(id) && self.name.matches(id.name) && self.namespace.matches(id.namespace)
    }

    pub(crate) fn selects_metadata(&self, resource: &Resource) -> bool {
        let metadata = resource.body.get("metadata");
        self.labels.iter().all(|it| it.holds(metadata.get("labels")))
            && self.annotations.iter().all(|it| it.holds(metadata.get("annotations")))
    }

    pub(crate) fn asks_for_id(&self) -> bool {
        self.gvk.iter().chain([&self.name, &self.namespace]).any(|it| !matches!(it, Pattern::Any))
    }

    pub(crate) fn asks_for_metadata(&self) -> bool {
        !self.labels.is_empty() || !self.annotations.is_empty()
    }

    fn selects_kind(&self, Id { gvk, .. }: Id<'_>) -> bool {
        self.gvk.iter().zip([gvk.group, gvk.version, gvk.kind]).all(|(it, part)| it.matches(part))
    }
}

impl Pattern {
    fn new(text: &str) -> Result<Self, Problem> {
        Ok(match text {
            "" => Self::Any,
            _ if text.chars().all(|c| c.is_alphanumeric() || c == '-') => Self::Exact(text.into()),
            _ => Self::Regex(regex("^(?:", text, ")$")?),
        })
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Exact(exact) => exact == text,
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

/// A user's pattern in a frame. In Go, a brace that starts no count is itself, as in `${APP}`.
pub(crate) fn regex(before: &str, pattern: &str, after: &str) -> Result<Regex, Problem> {
    let is_count = |rest: &str| {
        let mut after = rest.chars().skip_while(|c| c.is_ascii_digit() || *c == ',');
        rest.starts_with(|c: char| c.is_ascii_digit()) && after.next() == Some('}')
    };
    let mut whole = before.to_owned();
    for (at, c) in pattern.char_indices() {
        let is_escaped = ["\\", "\\p", "\\P"].iter().any(|it| whole.ends_with(it));
        if c == '{' && !is_escaped && !is_count(&pattern[at + 1..]) {
            whole.push('\\');
        }
        whole.push(c);
    }
    Regex::new(&(whole + after)).map_err(|_| Problem::Pattern(pattern.to_owned()))
}

fn requirements(selector: &str) -> Result<Vec<Requirement>, Problem> {
    let mut in_set = false;
    let terms = selector.split(|c| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    });
    let terms = terms.filter(|_| !selector.trim().is_empty());
    terms
        .map(|term| {
            Requirement::parse(term.trim()).ok_or_else(|| Problem::Labels(selector.to_owned()))
        })
        .collect()
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let is_word =
            |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        let (key, values, is_negated) = if let Some((head, set)) = term.split_once('(') {
            let (key, operator) = head
                .trim_end()
                .rsplit_once(' ')
                .filter(|(_, word)| matches!(*word, "in" | "notin"))?;
            (key, Some(set.strip_suffix(')')?), operator == "notin")
        } else if let Some((key, value)) = term.split_once("!=") {
            (key, Some(value), true)
        } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
            (key, Some(value), false)
        } else {
            term.strip_prefix('!').map_or((term, None, false), |key| (key, None, true))
        };
        let values: Option<Vec<String>> =
            values.map(|set| set.split(',').map(|value| value.trim().to_owned()).collect());
        let key = key.trim();
        let is_valid =
            !key.is_empty() && is_word(key) && values.iter().flatten().all(|value| is_word(value));
        is_valid.then(|| Self { key: key.to_owned(), values, is_negated })
    }

    fn holds(&self, labels: &Node) -> bool {
        let is_listed = |value: &Node| {
            self.values.as_ref().is_none_or(|values| values.iter().any(|it| value.spelling() == it))
        };
        labels.find(&self.key).is_some_and(is_listed) != self.is_negated
    }
}
