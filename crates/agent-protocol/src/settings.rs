//! An agent's settings for its object stores. They are a mounted file, so that a change restarts no pod.

use std::collections::BTreeMap;

use pawl_api::etcd::{Backup, RestoreFrom};
use serde::{Deserialize, Serialize};

/// Has no `Debug`, so that its credentials cannot reach a log.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub shard: String,
    pub backup: Option<WithKeys<Backup>>,
    pub restore_from: Option<WithKeys<RestoreFrom>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct WithKeys<T> {
    pub spec: T,
    #[serde(flatten)]
    pub credentials: Credentials,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// The store's access keys. Empty after [`Self::guard`].
    keys: Keys,
    #[serde(default, skip_serializing_if = "Keys::is_empty")]
    guarded_keys: Keys,
    #[serde(default, skip_serializing_if = "Keys::is_empty")]
    pub age_keys: Keys,
}

impl Credentials {
    pub fn new(keys: Keys) -> Self {
        Self { keys, guarded_keys: Keys::new(), age_keys: Keys::new() }
    }

    /// Moves the store's keys to a field that old agents do not read. Old agents ignore unknown settings, so this makes
    /// them fail instead of, say, uploading unencrypted data.
    pub fn guard(&mut self) {
        self.guarded_keys.append(&mut self.keys);
    }

    pub fn store_keys(&self) -> &Keys {
        if self.guarded_keys.is_empty() { &self.keys } else { &self.guarded_keys }
    }
}

/// The entries of a Secret.
pub type Keys = BTreeMap<String, String>;
