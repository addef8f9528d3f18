//! Decrypts SOPS documents as Flux's kustomize-controller does.
//!
//! Each value is authenticated together with its path. The MAC over the whole document is not
//! checked, by Flux either, since an overlay changes an object before it is decrypted.

#![warn(missing_docs)]

mod age_keys;
mod cipher;
mod document;
mod error;
mod format;
mod keys;
mod metadata;
mod tree;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::Value;

pub use age_keys::AgeKeys;
pub use error::Error;
use format::Format;
pub use keys::{KeyServices, Keys};
pub use metadata::{AwsKey, AzureKey, GcpKey, ServiceKey, VaultKey};
use tree::Tree;

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/decrypt";

/// Whether this is a Secret that must not be applied as it is, since it holds ciphertext.
pub fn is_encrypted_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1"
        && object["kind"] == "Secret"
        && !opts_out(object)
        && (object.get("sops").is_some() || has_encrypted_entry(object))
}

fn has_encrypted_entry(secret: &Value) -> bool {
    let values = |map: &str| secret[map].as_object().into_iter().flat_map(|it| it.values());
    let mut texts = values("data").chain(values("stringData")).filter_map(Value::as_str);
    texts.any(cipher::occurs_in)
        || values("data")
            .filter_map(decoded)
            .any(|it| cipher::occurs_in(&String::from_utf8_lossy(&it)))
}

/// An entry of a Secret's `data`.
fn decoded(value: &Value) -> Option<Vec<u8>> {
    STANDARD.decode(value.as_str()?.replace(['\r', '\n'], "")).ok()
}

fn opts_out(object: &Value) -> bool {
    let annotation = object["metadata"]["annotations"][OPT_OUT].as_str();
    annotation.is_some_and(|value| value.eq_ignore_ascii_case("disabled"))
}

impl Keys {
    /// Decrypts a file in the format that the end of `name` tells: `.yaml`, `.yml`, `.json`,
    /// `.dockerconfigjson`, `.env`, `.ini`, or else binary. One that is not so encrypted comes back as it is.
    pub fn decrypt_file(&self, name: &str, content: Vec<u8>) -> Result<Vec<u8>, Error> {
        self.decrypt_as(Format::of_name(name).unwrap_or(Format::Binary), content)
    }

    /// As [`Self::decrypt_file`], but where the name tells nothing, the format is dotenv.
    pub fn decrypt_env_file(&self, name: &str, content: Vec<u8>) -> Result<Vec<u8>, Error> {
        self.decrypt_as(Format::of_name(name).unwrap_or(Format::Dotenv), content)
    }

    /// Decrypts a Kubernetes object that has a `sops` field, or the encrypted files in the `data`
    /// of a Secret. Any other object stays as it is.
    pub fn decrypt_object(&self, object: &mut Value) -> Result<(), Error> {
        if opts_out(object) {
            return Ok(());
        }
        if !object["sops"]["mac"].is_null() {
            let tree = Tree::deserialize(&*object).map_err(Error::json)?;
            let plain = document::decrypt(vec![tree], self)?;
            *object = serde_json::to_value(plain.first()).map_err(Error::json)?;
        } else if object["kind"] == "Secret"
            && let Some(Value::Object(data)) = object.get_mut("data")
        {
            for (key, value) in data {
                let decrypted = self.decrypt_entry(key, value);
                decrypted
                    .map_err(|error| Error::Entry { key: key.clone(), error: error.into() })?;
            }
        }
        Ok(())
    }

    /// The content tells how it was stored, and the key what it is to become.
    fn decrypt_entry(&self, key: &str, value: &mut Value) -> Result<(), Error> {
        let Some(content) = decoded(value) else { return Ok(()) };
        if let Some(stored) = Format::of_content(&content) {
            let wanted = Format::of_name(key).unwrap_or(Format::Binary);
            *value = STANDARD.encode(self.convert(&content, stored, wanted)?).into();
        }
        Ok(())
    }

    fn decrypt_as(&self, format: Format, content: Vec<u8>) -> Result<Vec<u8>, Error> {
        if format.is_encrypted(&content) {
            self.convert(&content, format, format)
        } else {
            Ok(content)
        }
    }

    fn convert(&self, content: &[u8], stored: Format, wanted: Format) -> Result<Vec<u8>, Error> {
        wanted.write(&document::decrypt(stored.read(content)?, self)?)
    }
}
