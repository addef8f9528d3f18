//! Explicit tags, such as `!!str`.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

use super::Reader;
use crate::error::{Error, Problem};
use crate::node::Cell;
use crate::scalar::{Scalar, is_timestamp};
use crate::scan::Text;

const STANDARD_PREFIX: &str = "tag:yaml.org,2002:";

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

impl Reader<'_> {
    /// Consumes a tag, and gives its full name.
    pub(super) fn tag(&mut self) -> Result<String, Error> {
        let line = self.scanner.line();
        let text = self.scanner.take();
        let (handle, suffix) = text.get(self.scanner.source()).split_once(' ').unwrap_or_default();
        let prefix = match (self.tag_prefixes.get(handle), handle) {
            // Only the standard tags have a meaning, so a long prefix need not be copied whole.
            (Some(prefix), _) => &prefix[..prefix.floor_char_boundary(64)],
            (None, "" | "!") => handle,
            (None, "!!") => STANDARD_PREFIX,
            (None, _) => {
                return Err(Error::new(line, Problem::Grammar("found undefined tag handle")));
            }
        };
        Ok(format!("{prefix}{suffix}"))
    }
}

/// The scalar that `text` is under `tag`. A tag that is not known makes a string.
pub(super) fn apply(tag: &str, text: &str) -> Result<Cell, &'static str> {
    let name = tag.strip_prefix(STANDARD_PREFIX).unwrap_or_default();
    let scalar = match (name, Scalar::resolve(text)) {
        _ if text == "<<" && (name == "merge" || tag == "!") => return Ok(Cell::MergeKey),
        ("binary", _) => {
            let bytes = BASE64
                .decode(text.replace(['\r', '\n'], ""))
                .map_err(|_| "!!binary value contains invalid base64 data")?;
            return Ok(Cell::Str(Text::Built(crate::json::replace_invalid_utf8(&bytes).into())));
        }
        ("null", Scalar::Null) => Scalar::Null,
        ("bool", Scalar::Bool(value)) => Scalar::Bool(value),
        ("int", Scalar::Int(value)) => Scalar::Int(value),
        ("int", Scalar::Uint(value)) => Scalar::Uint(value),
        ("float", Scalar::Int(value)) => Scalar::Float(value as f64),
        ("float", Scalar::Float(value)) => Scalar::Float(value),
        ("null" | "bool" | "int" | "float", _) => return Err("a value does not fit its tag"),
        ("timestamp", _) if !is_timestamp(text) => return Err("a value does not fit its tag"),
        _ => return Ok(Cell::Str(Text::Built(text.into()))),
    };
    Ok(Cell::Tagged(scalar))
}
