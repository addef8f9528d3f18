//! `format`, which drafts before 2019-09 enforce.

use std::net::{Ipv4Addr, Ipv6Addr};

use pawl_gotemplate::Str;

use super::check::{Checker, Outcome};

const DATE: &str = r"\d{4}-\d\d-\d\d";
const TIME: &str =
    r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?([zZ]|[+-]([01]\d|2[0-3]):[0-5]\d)";
const LABEL: &str = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
const URI_TEXT: &str = r"([^\x00-\x1f\x7f%]|%[0-9a-fA-F]{2})*";

impl Checker<'_, '_> {
    /// A format that is not known here fits everything.
    pub(super) fn has_format(&mut self, format: &Str, value: &Str) -> Outcome<bool> {
        let text = value.to_str_lossy();
        let starts_with_date =
            || text.get(..10).is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok());
        let pattern = match &**format {
            b"ipv4" => return Ok(text.parse::<Ipv4Addr>().is_ok()),
            b"ipv6" => return Ok(text.parse::<Ipv6Addr>().is_ok()),
            b"semver" => return Ok(pawl_semver::Version::parse_strict(&text).is_ok()),
            b"regex" => return Ok(self.matches(value, &Str::EMPTY).is_ok()),
            b"date" | b"date-time" if !starts_with_date() => return Ok(false),
            b"hostname" if text.trim_end_matches('.').len() > 253 => return Ok(false),
            b"date" => DATE.to_owned(),
            b"date-time" => format!("{DATE}[tT]{TIME}"),
            b"time" => TIME.to_owned(),
            b"duration" if text.ends_with(['P', 'T']) => return Ok(false),
            b"duration" => r"P(\d+W|(\d+Y)?(\d+M)?(\d+D)?(T(\d+H)?(\d+M)?(\d+S)?)?)".to_owned(),
            b"hostname" => format!(r"{LABEL}(\.{LABEL})*\.?"),
            b"email" => {
                let word = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
                format!(r#"({word}(\.{word})*|"[^"\\]*")@({LABEL}(\.{LABEL})*\.?|\[.+\])"#)
            }
            b"uri" | b"iri" => format!("[a-zA-Z][a-zA-Z0-9+.-]*:{URI_TEXT}"),
            b"uri-reference" | b"iri-reference" if text.contains('\\') => return Ok(false),
            b"uri-reference" | b"iri-reference" => URI_TEXT.to_owned(),
            b"uuid" => "[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}".to_owned(),
            b"json-pointer" => "(/([^~/]|~[01])*)*".to_owned(),
            _ => return Ok(true),
        };
        self.matches(&format!("^(?:{pattern})$").into(), value)
    }
}
