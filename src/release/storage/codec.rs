//! A revision as the text in its Secret: base64 of gzip of JSON.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::Revision;

const SECRET_LIMIT: usize = 1 << 20;
/// A new revision leaves this much for the notes and the error that are added later.
const HEADROOM: usize = 16 << 10;
const LARGEST_UNPACKED: u64 = 128 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// No variant quotes the content: it holds the values.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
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
    Ok(serde_json::from_slice(&json)?)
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

fn pack(revision: &Revision) -> Result<String, Error> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(&serde_json::to_vec(revision)?)?;
    Ok(BASE64.encode(gzip.finish()?))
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
