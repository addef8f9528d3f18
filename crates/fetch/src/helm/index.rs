//! A Helm repository's index, reduced to what it takes to choose and fetch a chart.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use jiff::Timestamp;
use pawl_base::memory::{Meter, Shortage};
use pawl_semver::Constraints;
use pawl_yaml::{Content, PathSegment, Scalar, Scalars, footprint};
use serde::Deserialize;
use serde_json::Value;

use super::pieces::Pieces;
use crate::versions;

const PIECE_BYTES: usize = 256 << 10;

#[derive(Debug, Default, PartialEq)]
pub struct Index {
    has_api_version: bool,
    charts: HashMap<String, Vec<Entry>>,
}

/// An index that is JSON, as `helm repo index --json` writes.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Json {
    api_version: Option<String>,
    entries: HashMap<String, Vec<JsonEntry>>,
}

#[derive(Deserialize)]
struct JsonEntry {
    version: Option<Box<str>>,
    urls: Option<Vec<Box<str>>>,
    digest: Option<Box<str>>,
    created: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub version: Box<str>,
    /// Absolute, or relative to the repository.
    pub url: Box<str>,
    /// Hex SHA-256; empty if the index gives none.
    pub digest: Box<str>,
    pub(super) created: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error(transparent)]
    Yaml(#[from] pawl_yaml::Error),
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error(transparent)]
    Memory(#[from] Shortage),
    #[error("it has no apiVersion; does the URL point to a Helm repository?")]
    NoApiVersion,
}

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("the repository has no chart named {0:?}")]
    NoChart(String),
    #[error("no version of the chart {chart:?} matches {wanted:?}; the newest is {newest}")]
    NoVersion { chart: String, wanted: String, newest: String },
    #[error("{0:?} is neither a version nor a range: {1}")]
    BadRange(String, pawl_semver::Error),
}

impl Index {
    /// Entries without a version or a URL are passed over, as Helm does.
    pub fn read(mut file: impl BufRead + Seek, meter: &Meter) -> Result<Self, ParseError> {
        let streamed = match file.fill_buf()?.trim_ascii_start().first() {
            Some(b'{') => Self::from_json(BufReader::new(ChargedJson(&mut file, meter))),
            _ => Self::from_pieces(&mut file, PIECE_BYTES, meter),
        };
        // If streaming failed, parse the whole text: YAML aliases need that, and so does an error's line number.
        let mut index = match streamed {
            Some(index) => index,
            None => {
                let size = file.seek(SeekFrom::End(0))? as usize;
                meter.set_charged(size).map_err(io::Error::from)?;
                let (mut index, mut text) = (Self::default(), Vec::with_capacity(size));
                file.rewind().and_then(|()| file.read_to_end(&mut text))?;
                index.add(&text, meter).map(|_| index)?
            }
        };
        index.charts.values_mut().for_each(Vec::shrink_to_fit);
        meter.set_charged(index.size()).map_err(io::Error::from)?;
        index.has_api_version.then_some(index).ok_or(ParseError::NoApiVersion)
    }

    fn from_json(file: impl BufRead) -> Option<Self> {
        let Json { api_version, entries } = serde_json::from_reader(file).ok()?;
        let entry = |it: JsonEntry| {
            Entry::new(
                it.version.as_deref(),
                it.urls?.first().map(AsRef::as_ref),
                it.digest.as_deref(),
                it.created.as_deref(),
            )
        };
        let charts = entries
            .into_iter()
            .map(|(name, all)| (name, all.into_iter().filter_map(entry).collect()));
        Some(Self { has_api_version: api_version.is_some(), charts: charts.collect() })
    }

    /// Parses the index piece by piece. Returns `None` if a piece is not valid on its own.
    fn from_pieces(file: impl BufRead, size: usize, meter: &Meter) -> Option<Self> {
        let (mut index, mut pieces) = (Self::default(), Pieces::new(file, size));
        let mut chart = index.add(&pieces.next(None).ok()?, meter).ok()?;
        while pieces.has_more() {
            chart = index.add(&pieces.next(Some(&chart?)).ok()?, meter).ok()?;
        }
        Some(index)
    }

    /// Adds the entries in `text`. Returns the name of the chart whose versions the text ends in, if any.
    fn add(&mut self, text: &[u8], meter: &Meter) -> Result<Option<String>, ParseError> {
        meter.make_room(footprint::of_reading(text)).map_err(io::Error::from)?;
        let mut last = None;
        pawl_yaml::for_each_node_at_depth(text, 3, |path, node| match path {
            [PathSegment::Key(key), PathSegment::Key(chart), rest @ ..] if key == "entries" => {
                // Once the meter refuses memory, the index will be discarded, so stop adding entries.
                if matches!(rest, [PathSegment::Index(_)])
                    && meter.make_room(footprint::of_node(node)).is_ok()
                {
                    let entry = Entry::read(&node.to_json(Scalars::AsWritten));
                    let entry = entry.filter(|entry| meter.charge(2 * entry.size()).is_ok());
                    self.charts.entry(chart.clone()).or_default().extend(entry);
                }
                last = Some(chart.clone());
            }
            other => {
                self.has_api_version |= matches!(other, [PathSegment::Key(key)] if key == "apiVersion")
                    && matches!(node.content(), Content::Scalar(it) if !matches!(it, Scalar::Null));
                last = None;
            }
        })?;
        Ok(last)
    }

    pub fn size(&self) -> usize {
        self.charts.values().flatten().map(Entry::size).sum()
    }

    /// The entry with exactly this version, or else the newest in this range.
    pub fn find(&self, chart: &str, wanted: &str) -> Result<&Entry, FindError> {
        let entries = self.charts.get(chart).ok_or_else(|| FindError::NoChart(chart.to_owned()))?;
        if let Some(exact) = entries.iter().find(|entry| *entry.version == *wanted) {
            return Ok(exact);
        }
        let range = Constraints::parse(if wanted.is_empty() { "*" } else { wanted })
            .map_err(|error| FindError::BadRange(wanted.to_owned(), error))?;
        let versions =
            entries.iter().filter_map(|entry| Some((versions::parse(&entry.version)?, entry)));
        // Of several builds of one version, the one created last wins, or else the first listed.
        let builds = versions::newest(&range, versions.clone());
        builds.into_iter().rev().max_by_key(|entry| entry.created).ok_or_else(|| {
            FindError::NoVersion {
                chart: chart.to_owned(),
                wanted: wanted.to_owned(),
                newest: versions
                    .max_by(|a, b| a.0.cmp(&b.0))
                    .map_or("none", |(_, entry)| &entry.version)
                    .to_owned(),
            }
        })
    }
}

/// A reader that charges the meter for the memory that serde will allocate for the JSON.
struct ChargedJson<'a, R>(R, &'a Meter);

impl<R: Read> Read for ChargedJson<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let cost = |byte: &u8| match byte {
            b'{' => 2 * size_of::<JsonEntry>(),
            b',' => size_of::<Box<str>>(),
            _ => 0,
        };
        // Charge only half of the bytes, since serde skips most fields.
        self.1.charge(count / 2 + buffer[..count].iter().map(cost).sum::<usize>())?;
        Ok(count)
    }
}

impl Entry {
    fn size(&self) -> usize {
        size_of::<Self>() + self.version.len() + self.url.len() + self.digest.len()
    }

    fn read(entry: &Value) -> Option<Self> {
        let text = |name| entry.get(name)?.as_str();
        Self::new(text("version"), entry["urls"][0].as_str(), text("digest"), text("created"))
    }

    fn new(
        version: Option<&str>,
        url: Option<&str>,
        digest: Option<&str>,
        created: Option<&str>,
    ) -> Option<Self> {
        let digest = pawl_base::digest::hex_of(digest.unwrap_or_default()).to_ascii_lowercase();
        let created = created.and_then(|text| text.parse().ok());
        Some(Self { version: version?.into(), url: url?.into(), digest: digest.into(), created })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> Result<Index, ParseError> {
        Index::read(io::Cursor::new(text), &Meter::unlimited())
    }

    fn whole(text: &str) -> Index {
        let mut index = Index::default();
        index.add(text.as_bytes(), &Meter::unlimited()).unwrap();
        index
    }

    proptest! {
        #[test]
        fn pieces_and_json_give_what_the_whole_text_gives(
            charts in prop::collection::btree_map("[a-c1:-]{1,3}", prop::collection::vec(("[0-9.]{1,4}", "([a: ]|- |\n){0,9}"), 0..4), 0..5),
            size in 0..400usize,
        ) {
            let entry = |(version, text): &(String, String)| json!({ "description": text, "urls": [version, "b"], "version": version });
            let entries: serde_json::Map<_, _> = charts.iter().map(|(name, all)| (name.clone(), all.iter().map(entry).collect())).collect();
            let index = json!({ "apiVersion": "v1", "entries": entries, "generated": "now" });
            let text = pawl_yaml::to_string(&index);
            prop_assert_eq!(Index::from_pieces(text.as_bytes(), size, &Meter::unlimited()), Some(whole(&text)));
            let mut from_json = Index::from_json(index.to_string().as_bytes()).unwrap();
            from_json.charts.retain(|_, entries| !entries.is_empty());
            prop_assert_eq!(from_json, whole(&text));
        }
    }

    #[test]
    fn a_cut_that_changes_the_meaning_is_noticed() {
        let one = "{version: 1, urls: [a]}";
        for (entries, can_be_cut) in [
            (
                format!("  a:\r\n    - {one}\r\n # c\r\n    - {one}\r\n  b:\r\n  -\r\n    {one}"),
                true,
            ),
            (format!("  a:\n  - &x {one}\n  - *x"), false),
            (format!("  a:\n  - 'text\n  - {one}'"), false),
            (format!("  a:\n  - {one}\nothers:\n  b:\n  - {one}"), false),
        ] {
            let text = format!("apiVersion: v1\nentries:\n{entries}");
            assert_eq!(
                Index::from_pieces(text.as_bytes(), 0, &Meter::unlimited()),
                can_be_cut.then(|| whole(&text)),
                "{text}"
            );
        }
    }

    #[test]
    fn chooses_the_newest_match_in_any_order_of_entries() {
        let versions =
            ["1.9.0", "2.0.0-rc.1", "1.10.0", "1.11", "20300105", "v1.2.3", "nightly", "0.01.0"];
        let entries =
            versions.map(|version| format!("  - {{version: {version}, urls: [a.tgz]}}\n")).concat();
        let text =
            format!("apiVersion: v1\nentries:\n  a:\n{entries}  - {{version: 9.0.0}}\n  - null\n");
        let index = parse(&text).unwrap();
        for (wanted, expected) in [
            ("*", "1.10.0"),
            ("", "1.10.0"),
            ("1.11", "1.11"),
            ("<1", "0.01.0"),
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
    fn of_two_builds_the_one_created_later_wins() {
        let build = |day| json!({ "version": format!("1.0.0+{day}"), "urls": ["a"], "created": format!("2030-01-{day}T00:00:00Z") });
        let index =
            json!({ "apiVersion": "v1", "entries": { "a": [build(10), build(12), build(11)] } });
        for text in [index.to_string(), pawl_yaml::to_string(&index)] {
            assert_eq!(&*parse(&text).unwrap().find("a", "1.x").unwrap().version, "1.0.0+12");
        }
    }

    #[test]
    fn a_web_page_is_not_an_index() {
        assert!(matches!(parse("<html>hello</html>"), Err(ParseError::NoApiVersion)));
    }
}
