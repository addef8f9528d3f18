//! Choosing objects by kind, name and labels.

use regex::Regex;
use serde_json::Value;

use crate::{Error, text};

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
    /// For group, version, kind, namespace and name.
    patterns: [Option<Regex>; 5],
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

impl Selector {
    /// Compiles its regular expressions and label selectors.
    pub fn compile(&self) -> Result<Matcher, Error> {
        let [group, version, kind, namespace, name] =
            [&self.group, &self.version, &self.kind, &self.namespace, &self.name]
                .map(|pattern| (!pattern.is_empty()).then(|| whole(pattern, "")).transpose());
        Ok(Matcher {
            patterns: [group?, version?, kind?, namespace?, name?],
            labels: requirements(&self.label_selector)?,
            annotations: requirements(&self.annotation_selector)?,
        })
    }
}

impl Matcher {
    /// An object without a namespace counts as being in `default`.
    pub fn matches(&self, object: &Value) -> bool {
        let (api_version, metadata) = (text(&object["apiVersion"]), &object["metadata"]);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let parts =
            [group, version, text(&object["kind"]), namespace_of(object), text(&metadata["name"])];
        object.is_object()
            && self
                .patterns
                .iter()
                .zip(parts)
                .all(|(pattern, part)| pattern.as_ref().is_none_or(|it| it.is_match(part)))
            && self.labels.iter().all(|requirement| requirement.holds(&metadata["labels"]))
            && self
                .annotations
                .iter()
                .all(|requirement| requirement.holds(&metadata["annotations"]))
    }
}

pub(crate) fn namespace_of(object: &Value) -> &str {
    object["metadata"]["namespace"]
        .as_str()
        .filter(|namespace| !namespace.is_empty())
        .unwrap_or("default")
}

/// A user's pattern, which with `suffix` must match a whole text.
pub(crate) fn whole(pattern: &str, suffix: &str) -> Result<Regex, Error> {
    Regex::new(&format!("^(?:{pattern}){suffix}$")).map_err(|_| Error::Pattern(pattern.to_owned()))
}

fn requirements(selector: &str) -> Result<Vec<Requirement>, Error> {
    let mut in_set = false;
    let terms = selector.split(|c| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    });
    let terms = terms.filter(|_| !selector.trim().is_empty());
    terms
        .map(|term| {
            Requirement::parse(term.trim()).ok_or_else(|| Error::Labels(selector.to_owned()))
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

    fn holds(&self, labels: &Value) -> bool {
        let is_listed = |value: &Value| {
            self.values.as_ref().is_none_or(|values| values.iter().any(|it| value == it))
        };
        labels.get(&self.key).is_some_and(is_listed) != self.is_negated
    }
}
