//! The entries of a Secret or a ConfigMap.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default)]
pub struct Data(BTreeMap<String, Vec<u8>>);

#[derive(Debug, thiserror::Error)]
#[error("the value of the key {0} is not base64")]
pub struct NotBase64(String);

impl Data {
    /// Reads the `data` of an object, which is in base64 if the object is a Secret.
    pub fn of(object: &Value) -> Result<Self, NotBase64> {
        let is_encoded = object["kind"] == "Secret";
        let entries = object["data"].as_object().into_iter().flatten();
        let entries = entries.filter_map(|(name, value)| Some((name.clone(), value.as_str()?)));
        let decoded = entries.map(|(name, text)| match is_encoded {
            true => BASE64.decode(text).map(|it| (name.clone(), it)).map_err(|_| NotBase64(name)),
            false => Ok((name, text.into())),
        });
        decoded.collect::<Result<_, _>>().map(Self)
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name).map(Vec::as_slice)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> + Clone {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_slice()))
    }
}
