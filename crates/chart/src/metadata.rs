//! What `Chart.yaml` says.

use std::collections::{BTreeMap, BTreeSet};

use pawl_yaml::Scalar;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::limits::MAX_NAME_BYTES;

/// The contents of `Chart.yaml`. It serializes as in Helm's release records, and reads a number or
/// a null where a string belongs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    /// The chart's name.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The project's home page.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub home: String,
    /// Where the source code is.
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    /// The chart's own version.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// What the chart is for.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Words to find it by.
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    /// Who keeps it.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub maintainers: Vec<Maintainer>,
    /// The address of a picture.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub icon: String,
    /// The chart format: `v1` or `v2`.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    /// Has no effect; see [`Dependency::condition`].
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub condition: String,
    /// Has no effect; see [`Dependency::tags`].
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub tags: String,
    /// The version of what the chart installs.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    /// Whether the chart is no longer kept.
    #[serde(deserialize_with = "flag", skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    /// Notes for tools.
    #[serde(deserialize_with = "text_map", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// The range of Kubernetes versions that it supports.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub kube_version: String,
    /// The declared subcharts.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<Dependency>,
    /// `library`, or `application` (which empty means too).
    #[serde(rename = "type", deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub chart_type: String,
}

/// Someone who keeps a chart.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintainer {
    /// Their name.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Their mail address.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub email: String,
    /// Their web page.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub url: String,
}

/// A declared subchart.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Dependency {
    /// The subchart's name.
    #[serde(deserialize_with = "text")]
    pub name: String,
    /// The range of its versions.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// Where it comes from.
    #[serde(deserialize_with = "text")]
    pub repository: String,
    /// Paths of values, separated by commas. The first that is a boolean turns it on or off.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub condition: String,
    /// Names under `tags` in the values that turn it on or off, where no condition does.
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Whether it was on in a release.
    #[serde(deserialize_with = "flag", skip_serializing_if = "std::ops::Not::not")]
    pub enabled: bool,
    /// Values that the parent takes from it: names of exports, or maps of `child` and `parent`.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub import_values: Vec<Value>,
    /// The name that it goes by in the parent.
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub alias: String,
}

impl Dependency {
    pub(crate) fn effective_name(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }
}

impl Metadata {
    pub(crate) fn is_library(&self) -> bool {
        self.chart_type == "library"
    }

    /// Makes every text that may reach a terminal one printable line, as Helm does.
    pub(crate) fn sanitize(&mut self) {
        let own = [
            &mut self.name,
            &mut self.description,
            &mut self.home,
            &mut self.icon,
            &mut self.condition,
            &mut self.tags,
            &mut self.app_version,
            &mut self.kube_version,
        ];
        let people =
            self.maintainers.iter_mut().flat_map(|m| [&mut m.name, &mut m.email, &mut m.url]);
        let dependencies = self.dependencies.iter_mut().flat_map(|d| {
            [&mut d.name, &mut d.version, &mut d.repository, &mut d.condition]
                .into_iter()
                .chain(&mut d.tags)
        });
        let lists = self.sources.iter_mut().chain(&mut self.keywords);
        for text in own.into_iter().chain(lists).chain(people).chain(dependencies) {
            *text = text.chars().filter_map(printable).collect();
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        let aliases = self.dependencies.iter().map(|dependency| &dependency.alias);
        if aliases.chain([&self.name]).any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Invalid::LongName);
        }
        if matches!(&*self.name, "" | "." | "..") || self.name.contains('/') {
            return Err(Invalid::Name(self.name.clone()));
        }
        pawl_semver::Version::parse(&self.version)?;
        if !matches!(&*self.chart_type, "" | "application" | "library") {
            return Err(Invalid::Type);
        }
        let mut names = BTreeSet::new();
        for dependency in &self.dependencies {
            let name = dependency.effective_name();
            if !dependency.alias.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
                return Err(Invalid::Alias(name.to_owned()));
            }
            if !names.insert(name) {
                return Err(Invalid::Duplicate(name.to_owned()));
            }
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Invalid {
    #[error("a name is longer than the limit of {MAX_NAME_BYTES} bytes")]
    LongName,
    #[error("the name {0:?} is not valid")]
    Name(String),
    #[error(transparent)]
    Version(#[from] pawl_semver::Error),
    #[error("the type must be application or library")]
    Type,
    #[error("the alias {0:?} may have only letters, digits, - and _")]
    Alias(String),
    #[error("more than one dependency has the name or alias {0:?}")]
    Duplicate(String),
}

fn printable(c: char) -> Option<char> {
    let is_invisible = matches!(c, '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{206F}' | '\u{E000}'..='\u{F8FF}' | '\u{FEFF}');
    if c.is_whitespace() { Some(' ') } else { (!c.is_control() && !is_invisible).then_some(c) }
}

/// Go matches keys to fields in any case, and charts with `appversion` exist.
pub(crate) fn respell_keys(document: &mut Value) {
    const MIXED_CASE: [&str; 3] = ["apiVersion", "appVersion", "kubeVersion"];
    let Value::Object(fields) = document else { return };
    let respelled = std::mem::take(fields).into_iter().map(|(key, mut value)| {
        let known = MIXED_CASE.iter().find(|known| known.eq_ignore_ascii_case(&key));
        let key = known.map_or_else(|| key.to_ascii_lowercase(), |known| (*known).to_owned());
        if let ("maintainers" | "dependencies", Value::Array(members)) = (&*key, &mut value) {
            members.iter_mut().for_each(respell_keys);
        }
        (key, value)
    });
    *fields = respelled.collect();
}

struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            Value::Null => String::new(),
            Value::Number(number) if number.is_f64() => {
                Scalar::Float(number.as_f64().unwrap_or_default()).to_text().into_owned()
            }
            scalar @ (Value::Number(_) | Value::Bool(_)) => scalar.to_string(),
            _ => return Err(D::Error::custom("a list or a map stands where a string belongs")),
        }))
    }
}

fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Text::deserialize(deserializer).map(|text| text.0)
}

fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let texts: Vec<Text> = nullable(deserializer)?;
    Ok(texts.into_iter().map(|text| text.0).collect())
}

fn text_map<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let texts: BTreeMap<String, Text> = nullable(deserializer)?;
    Ok(texts.into_iter().map(|(key, text)| (key, text.0)).collect())
}

fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    text(deserializer).map(|text| text == "true")
}
