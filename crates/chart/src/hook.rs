//! Manifests that run at a point in a release's life instead of being part of it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A manifest with the annotation `helm.sh/hook`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hook {
    /// The object's name.
    pub name: String,
    /// The object's kind.
    pub kind: String,
    /// The template that made it.
    pub path: String,
    /// The YAML document.
    pub text: String,
    /// When it runs.
    pub events: Vec<HookEvent>,
    /// Lower weights run first.
    pub weight: i64,
    /// When the object is deleted, without the policies that Helm does not know.
    pub delete_policies: Vec<HookDeletePolicy>,
    /// When the logs of its pods are shown.
    pub output_log_policies: Vec<String>,
}

/// A point at which hooks run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookEvent {
    /// Before the objects of a new release are applied.
    PreInstall,
    /// After they are ready.
    PostInstall,
    /// Before the objects of an upgrade are applied.
    PreUpgrade,
    /// After they are ready.
    PostUpgrade,
    /// Before the objects of a rollback are applied.
    PreRollback,
    /// After they are ready.
    PostRollback,
    /// Before a release's objects are deleted.
    PreDelete,
    /// After they are gone.
    PostDelete,
    /// When the release is tested.
    #[serde(alias = "test-success")]
    Test,
}

/// When a hook's object is deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookDeletePolicy {
    /// Before the hook runs again. This applies when no policy is given.
    BeforeHookCreation,
    /// After it succeeded.
    HookSucceeded,
    /// After it failed.
    HookFailed,
}

impl fmt::Display for HookEvent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for HookDeletePolicy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
