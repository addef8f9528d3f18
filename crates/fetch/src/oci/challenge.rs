//! The WWW-Authenticate header, in which a registry says how to log in.

use std::collections::HashMap;

#[derive(Debug, PartialEq)]
pub(super) enum Challenge {
    Basic,
    /// Holds the parameters, by their names in lower case.
    Bearer(HashMap<String, String>),
}

impl Challenge {
    pub(super) fn parse(header: &str) -> Option<Self> {
        let (scheme, mut rest) = header.trim().split_once(' ').unwrap_or((header.trim(), ""));
        if !scheme.eq_ignore_ascii_case("bearer") {
            return scheme.eq_ignore_ascii_case("basic").then_some(Self::Basic);
        }
        let mut parameters = HashMap::new();
        while let Some((name, after)) = rest.split_once('=') {
            let (mut value, mut is_quoted, mut chars) = (String::new(), false, after.chars());
            while let Some(c) = chars.next() {
                match c {
                    '"' => is_quoted = !is_quoted,
                    '\\' if is_quoted => value.extend(chars.next()),
                    ',' if !is_quoted => break,
                    ' ' if !is_quoted => {}
                    _ => value.push(c),
                }
            }
            parameters.entry(name.trim().to_ascii_lowercase()).or_insert(value);
            rest = chars.as_str();
        }
        Some(Self::Bearer(parameters))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn parameters_are_read_whatever_they_hold(parameters in prop::collection::hash_map("[a-z]{1,5}", r#"[a ,="\\]{0,6}"#, 0..4)) {
            let written = parameters.iter().map(|(name, value)| format!("{}={value:?}", name.to_uppercase()));
            let header = format!("Bearer {}", written.collect::<Vec<_>>().join(", "));
            prop_assert_eq!(Challenge::parse(&header), Some(Challenge::Bearer(parameters)));
        }
    }
}
