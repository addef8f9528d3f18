//! What an agent knows of its stores. It is a file, so that a change restarts no pod.

use std::collections::BTreeMap;

use pawl_api::etcd::{Backup, RestoreFrom};
use serde::{Deserialize, Serialize};

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Settings {
    pub(crate) shard: String,
    pub(crate) backup: Option<WithKeys<Backup>>,
    pub(crate) restore_from: Option<WithKeys<RestoreFrom>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WithKeys<T> {
    pub(crate) spec: T,
    pub(crate) keys: Keys,
}

/// The entries of the store's Secret.
pub(crate) type Keys = BTreeMap<String, String>;
