//! What an agent knows of its stores. It is a file, so that a change restarts no pod.

use std::collections::BTreeMap;

use pawl_api::etcd::{Backup, RestoreFrom};
use serde::{Deserialize, Serialize};

/// It has no `Debug`, so that it cannot reach a log.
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
    /// The store's, unless they are guarded.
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

    /// The first agents skip any setting that they do not know. This moves the store's keys to where
    /// they do not look, so that they fail instead of, say, uploading plain text.
    pub fn guard(&mut self) {
        self.guarded_keys.append(&mut self.keys);
    }

    pub fn store_keys(&self) -> &Keys {
        if self.guarded_keys.is_empty() { &self.keys } else { &self.guarded_keys }
    }
}

/// The entries of a Secret.
pub type Keys = BTreeMap<String, String>;
