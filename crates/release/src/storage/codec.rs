//! A revision as the text in its Secret: base64 of gzip of JSON.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::read::GzDecoder;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

use super::Revision;

const SECRET_LIMIT: usize = 1 << 20;
/// Bytes that a new revision leaves free in its Secret, for the hook results and the error that are added later.
const HEADROOM: usize = 16 << 10;
const LARGEST_UNPACKED: u64 = 128 << 20;
const CHART_KEY: &str = r#","chart":"#;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// After the magic: deflate, no flags, no time, no hint of the level, an unknown system.
const GZIP_HEADER: [u8; 8] = [8, 0, 0, 0, 0, 0, 0, 255];

/// No variant quotes the revision, which may contain secret values.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not base64")]
    Base64(#[from] base64::DecodeError),
    #[error("it is not gzip: {0}")]
    Gzip(#[from] std::io::Error),
    #[error("it is not a Helm release (at column {})", .0.column())]
    Json(#[from] serde_json::Error),
    #[error("it takes {} KiB compressed, and a Secret holds 1024 KiB; before compression its parts are: {parts}", .size >> 10)]
    TooLarge { size: usize, parts: String },
}

pub(super) fn decode(text: &[u8]) -> Result<Revision, Error> {
    let mut json = BASE64.decode(text)?;
    if json.starts_with(&GZIP_MAGIC) {
        GzDecoder::new(std::mem::take(&mut json).as_slice())
            .take(LARGEST_UNPACKED)
            .read_to_end(&mut json)?;
    }
    Ok(pawl_cluster::deep_json::from_slice(&json)?)
}

/// Drops the chart's files from a revision that would not fit with them.
pub(super) fn encode(revision: &mut Revision, is_new: bool) -> Result<String, Error> {
    let limit = if is_new { SECRET_LIMIT - HEADROOM } else { SECRET_LIMIT };
    let text = pack(revision)?;
    if text.len() <= limit {
        return Ok(text);
    }
    revision.chart = revision.chart.slimmed()?;
    match pack(revision)? {
        text if text.len() <= limit => Ok(text),
        text => Err(Error::TooLarge { size: text.len(), parts: largest_parts(revision) }),
    }
}

/// The chart is most of a revision and is shared by many, so it is compressed separately and only once.
fn pack(revision: &Revision) -> Result<String, Error> {
    let (json, chart) = (serde_json::to_string(revision)?, &revision.chart.text);
    // The first match is the real key: quotes inside earlier JSON strings are escaped.
    let start = json.find(CHART_KEY).map_or(0, |at| at + CHART_KEY.len());
    let (before, rest) = json.split_at(start);
    let mut gzip = [&GZIP_MAGIC[..], &GZIP_HEADER, &blocks(before)?].concat();
    let after = match rest.strip_prefix(chart.json.get()) {
        Some(after) => {
            if chart.deflated.get().is_none() {
                _ = chart.deflated.set(blocks(chart.json.get())?);
            }
            gzip.extend(chart.deflated.wait());
            after
        }
        None => rest,
    };
    let mut last = DeflateEncoder::new(gzip, Compression::default());
    last.write_all(after.as_bytes())?;
    let (mut gzip, mut crc) = (last.finish()?, Crc::new());
    crc.update(json.as_bytes());
    gzip.extend([crc.sum(), crc.amount()].into_iter().flat_map(u32::to_le_bytes));
    Ok(BASE64.encode(gzip))
}

/// Self-contained deflate blocks that end on a byte boundary, so that more blocks can be appended.
fn blocks(text: &str) -> std::io::Result<Vec<u8>> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes())?;
    encoder.flush_finish()
}

fn largest_parts(revision: &Revision) -> String {
    let values = serde_json::to_vec(&revision.config).map_or(0, |json| json.len());
    let mut parts =
        vec![("the values", values), ("the chart's default values", revision.chart.size())];
    parts.extend(revision.hooks.iter().map(|hook| (hook.path.as_str(), hook.manifest.len())));
    let documents = revision.manifest.split("---\n# Source: ");
    parts.extend(
        documents.map(|document| (document.lines().next().unwrap_or_default(), document.len())),
    );
    parts.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
    let largest = parts.iter().take(3).map(|(name, size)| format!("{name} ({} KiB)", size >> 10));
    largest.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_pieces_make_one_gzip_stream(file in ".{0,40000}", manifest in ".{0,2000}") {
            let chart = json!({ "metadata": { "name": "a", "version": "1.0.0" }, "files": [file] });
            let stored = json!({ "name": "a", "info": { "notes": CHART_KEY }, "chart": chart, "version": 1 });
            let mut revision: Revision = serde_json::from_str(&stored.to_string()).unwrap();
            for manifest in [String::new(), manifest] {
                revision.manifest = manifest;
                let (gzip, mut json) = (BASE64.decode(pack(&revision).unwrap()).unwrap(), String::new());
                GzDecoder::new(gzip.as_slice()).read_to_string(&mut json).unwrap();
                prop_assert_eq!(json, serde_json::to_string(&revision).unwrap());
                prop_assert!(revision.chart.text.deflated.get().is_some());
            }
        }
    }
}
