//! A Helm repository's index, reduced to what it takes to choose and fetch a chart.

use std::collections::HashMap;

use pawl_semver::{Constraints, Version};
use pawl_yaml::{PathSegment, Scalars};
use serde_json::Value;

#[derive(Default)]
pub(super) struct Index {
    charts: HashMap<String, Vec<Entry>>,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) version: Box<str>,
    /// Absolute, or relative to the repository.
    pub(super) url: Box<str>,
    /// Hex SHA-256; empty if the index gives none.
    pub(super) digest: Box<str>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ParseError {
    #[error(transparent)]
    Yaml(#[from] pawl_yaml::Error),
    #[error("it has no apiVersion; does the URL point to a Helm repository?")]
    NoApiVersion,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum FindError {
    #[error("the repository has no chart named {0:?}")]
    NoChart(String),
    #[error("no version of the chart {chart:?} matches {wanted:?}; the newest is {newest}")]
    NoVersion { chart: String, wanted: String, newest: String },
    #[error("{0:?} is neither a version nor a range: {1}")]
    BadRange(String, pawl_semver::Error),
}

impl Index {
    /// Entries without a version or a URL are passed over, as Helm does.
    pub(super) fn parse(text: &[u8]) -> Result<Self, ParseError> {
        let (mut index, mut has_api_version) = (Self::default(), false);
        pawl_yaml::for_each_at_depth(text, 3, Scalars::AsWritten, |path, value| match path {
            [PathSegment::Key(key)] if key == "apiVersion" => has_api_version = value.is_string(),
            [PathSegment::Key(key), PathSegment::Key(chart), PathSegment::Index(_)]
                if key == "entries" =>
            {
                index.charts.entry(chart.to_string()).or_default().extend(Entry::read(&value));
            }
            _ => {}
        })?;
        has_api_version.then_some(index).ok_or(ParseError::NoApiVersion)
    }

    pub(super) fn size(&self) -> usize {
        let entries = self.charts.values().flatten();
        entries
            .map(|entry| {
                size_of::<Entry>() + entry.version.len() + entry.url.len() + entry.digest.len()
            })
            .sum()
    }

    /// The entry with exactly this version, or else the newest in this range.
    pub(super) fn find(&self, chart: &str, wanted: &str) -> Result<&Entry, FindError> {
        let entries = self.charts.get(chart).ok_or_else(|| FindError::NoChart(chart.to_owned()))?;
        if let Some(exact) = entries.iter().find(|entry| *entry.version == *wanted) {
            return Ok(exact);
        }
        let range = Constraints::parse(if wanted.is_empty() { "*" } else { wanted })
            .map_err(|error| FindError::BadRange(wanted.to_owned(), error))?;
        // Of versions that differ only in their build, the first listed wins.
        let newest = |admits: &dyn Fn(&Version) -> bool| {
            let versions = entries
                .iter()
                .rev()
                .filter_map(|entry| Some((Version::parse(&entry.version).ok()?, entry)));
            versions
                .filter(|(version, _)| admits(version))
                .max_by(|a, b| a.0.cmp(&b.0))
                .map(|(_, entry)| entry)
        };
        newest(&|version| range.matches(version)).ok_or_else(|| FindError::NoVersion {
            chart: chart.to_owned(),
            wanted: wanted.to_owned(),
            newest: newest(&|_| true).map_or("none", |entry| &entry.version).to_owned(),
        })
    }
}

impl Entry {
    fn read(entry: &Value) -> Option<Self> {
        let digest = entry["digest"].as_str().unwrap_or_default();
        Some(Self {
            version: entry["version"].as_str()?.into(),
            url: entry["urls"][0].as_str()?.into(),
            digest: crate::runtime::digest::hex_of(digest).to_ascii_lowercase().into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chooses_the_newest_match_in_any_order_of_entries() {
        let versions = ["1.9.0", "2.0.0-rc.1", "1.10", "v1.2.3", "nightly", "0.1.0"];
        let entries =
            versions.map(|version| format!("  - {{version: {version}, urls: [a.tgz]}}\n")).concat();
        let text =
            format!("apiVersion: v1\nentries:\n  a:\n{entries}  - {{version: 9.0.0}}\n  - null\n");
        let index = Index::parse(text.as_bytes()).unwrap();
        for (wanted, expected) in [
            ("*", "1.10"),
            ("", "1.10"),
            ("<1.10", "1.9.0"),
            ("1.2.3", "v1.2.3"),
            (">=1.0.0-0", "2.0.0-rc.1"),
            ("nightly", "nightly"),
        ] {
            assert_eq!(&*index.find("a", wanted).unwrap().version, expected, "{wanted}");
        }
        assert!(
            matches!(index.find("a", "3.x"), Err(FindError::NoVersion { newest, .. }) if newest == "2.0.0-rc.1")
        );
        assert!(matches!(index.find("a", "soon"), Err(FindError::BadRange(..))));
        assert!(matches!(index.find("b", "*"), Err(FindError::NoChart(_))));
    }

    #[test]
    fn a_web_page_is_not_an_index() {
        assert!(matches!(Index::parse(b"<html>hello</html>"), Err(ParseError::NoApiVersion)));
    }
}
