//! SHA-256 digests, written as Flux and OCI write them.

use aws_lc_rs::digest::{Context, SHA256};

pub const PREFIX: &str = "sha256:";

/// `sha256:` and the hash in hex.
pub fn of(bytes: &[u8]) -> String {
    let mut hasher = Hasher::default();
    hasher.update(bytes);
    hasher.finish()
}

/// The hex part of a digest.
pub fn hex_of(digest: &str) -> &str {
    digest.split_once(':').map_or(digest, |(_, hex)| hex)
}

/// The digest of a value's JSON as Go's encoder writes it, final newline included.
pub fn of_json(value: &impl serde::Serialize) -> String {
    // Only a map with keys that are not strings could fail, and no caller has one.
    let mut json = pawl_yaml::json::to_vec(value).unwrap_or_default();
    json.push(b'\n');
    of(&json)
}

pub struct Hasher(Context);

impl Default for Hasher {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> String {
        format!("{PREFIX}{}", hex::encode(self.0.finish()))
    }
}
