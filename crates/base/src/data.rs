//! The entries of a Secret or a ConfigMap.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

/// Does not implement `Debug`, so that the entries cannot end up in a log.
#[derive(Clone, Default)]
pub struct Data(BTreeMap<String, Vec<u8>>);

#[derive(Debug, thiserror::Error)]
#[error("the value of the key {0} is not base64")]
pub struct NotBase64(String);

impl FromIterator<(String, Vec<u8>)> for Data {
    fn from_iter<I: IntoIterator<Item = (String, Vec<u8>)>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl Data {
    /// Reads the `data` of an object, which is in base64 if the object is a Secret.
    pub fn of(object: &Value) -> Result<Self, NotBase64> {
        let (data, mut errors) = Self::readable_part(object);
        errors.pop().map_or(Ok(data), Err)
    }

    /// For an object in a file, where a value may still be a placeholder. Also returns the keys that it leaves out.
    pub fn readable_part(object: &Value) -> (Self, Vec<NotBase64>) {
        let (mut data, mut errors) = (BTreeMap::new(), Vec::new());
        let entries = object["data"].as_object().into_iter().flatten();
        for (name, text) in
            entries.filter_map(|(name, value)| Some((name.clone(), value.as_str()?)))
        {
            // The API server accepts base64 that is wrapped over several lines.
            let value = match object["kind"] == "Secret" {
                true => BASE64.decode(text.replace(['\r', '\n'], "")),
                false => Ok(text.into()),
            };
            match value {
                Ok(value) => _ = data.insert(name, value),
                Err(_) => errors.push(NotBase64(name)),
            }
        }
        (Self(data), errors)
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name).map(Vec::as_slice)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> + Clone {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_slice()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapped_base64_is_read_and_a_placeholder_costs_only_its_own_key() {
        let secret =
            serde_json::json!({ "kind": "Secret", "data": { "a": "c2Vz\r\nYW1l\n", "b": "${B}" } });
        let (data, errors) = Data::readable_part(&secret);
        assert_eq!(Vec::from_iter(data.iter()), [("a", &b"sesame"[..])]);
        assert_eq!(errors[0].to_string(), "the value of the key b is not base64");
        assert!(Data::of(&secret).is_err());
    }
}
