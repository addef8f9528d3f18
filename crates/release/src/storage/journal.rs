//! The journal that pawl keeps in a revision, so that any process can resume the action.
//!
//! This is a stored format, described in docs/architecture.md. Fields may be added, with defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use pawl_api::Key;
use pawl_api::helm::ReleaseAction;
use pawl_chart::HookEvent;
use pawl_cluster::ObjectId;
use pawl_prune::FailedAttempt;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Journal {
    /// Absent in a revision that another tool made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Attempt>,
    /// The progress of hooks, by hook event.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hooks: BTreeMap<String, HookProgress>,
    /// Objects of earlier revisions that this one lacks, and that have not been deleted yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<ObjectId>,
    /// Objects whose deletion is postponed: it is held, or another owner is about to take them over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<ObjectId>,
    /// Objects that were there before the release took them over. Undoing a failure spares them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preexisting: Vec<ObjectId>,
    /// Objects that this revision creates and the previous one lacked. `cleanupOnFail` deletes them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<ObjectId>,
    /// The cause of the failure, stored while `cleanupOnFail` is running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cleaning_up_after: Option<String>,
    /// The revision that a rollback copied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rolled_back_to: Option<u32>,
    /// The failed attempt that a rollback undoes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) undoes: Option<FailedAttempt>,
    /// Why the release is being uninstalled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removal: Option<Removal>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Attempt {
    /// The HelmRelease's UID.
    pub owner: String,
    pub action: Action,
    /// A digest of the spec, chart and values that the revision was made from.
    pub inputs: String,
    /// The token of the reconcile request that this attempt answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// Present in a rollback that a person asked for: the token of `pawl rollback`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) by_hand: Option<String>,
    pub(crate) post_rendering: PostRendering,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) oci_digest: Option<String>,
    /// The names of the CRDs in the chart's crds folder.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<String>,
    /// Present in an upgrade that retries a failed install: the post-install hooks that need not run again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) done_install_hooks: Option<BTreeSet<String>>,
    /// Absent in a revision of an older version of pawl.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) secret_inputs: Option<SecretInputs>,
    /// Absent while the revision is pending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Action {
    #[default]
    Install,
    Upgrade,
    Rollback,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct End {
    pub at: Timestamp,
    /// The attempt was cancelled because the inputs changed. This does not count as a failure.
    pub(crate) abandoned: bool,
    /// At least one of the chart's objects was applied.
    pub applied: bool,
}

/// Digests of the spec fields that change a manifest without changing chart or values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PostRendering {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) post_renderers: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub common_metadata: Option<String>,
}

/// Which of a revision's inputs were secret, so that any process can keep them out of messages.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SecretInputs {
    /// JSON pointers into the revision's values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// The chart read a Secret with `lookup`.
    pub lookup: bool,
}

impl SecretInputs {
    pub(crate) fn is_empty(&self) -> bool {
        self.values.is_empty() && !self.lookup
    }
}

/// Hooks are named KIND/NAME.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HookProgress {
    pub succeeded: BTreeSet<String>,
    /// The hook that has started. Its old object was deleted first, so an existing one belongs to this run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Removal {
    /// To undo a failure.
    Remediation,
    /// The release is not wanted any more.
    Unwanted,
}

impl Journal {
    /// The CRDs of the chart's `crds/` folder.
    pub(crate) fn crds(&self) -> impl Iterator<Item = ObjectId> {
        let names = self.attempt.iter().flat_map(|attempt| &attempt.crds);
        names.map(|name| {
            ObjectId::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", Key::new("", name))
        })
    }

    /// Takes the CRDs of these names off the lists of what is to be deleted.
    pub(crate) fn disown(&mut self, crds: &[String]) {
        for list in [&mut self.stale, &mut self.held] {
            list.retain(|id| !(id.is_crd() && crds.contains(&id.name)));
        }
    }
}

impl Attempt {
    /// Whether the install or the upgrade strategy applied to this attempt.
    pub(crate) fn phase(&self) -> ReleaseAction {
        match self.action == Action::Install || self.done_install_hooks.is_some() {
            true => ReleaseAction::Install,
            false => ReleaseAction::Upgrade,
        }
    }
}

impl Action {
    /// The events before and after applying.
    pub(crate) fn hook_events(self) -> (HookEvent, HookEvent) {
        match self {
            Self::Install => (HookEvent::PreInstall, HookEvent::PostInstall),
            Self::Upgrade => (HookEvent::PreUpgrade, HookEvent::PostUpgrade),
            Self::Rollback => (HookEvent::PreRollback, HookEvent::PostRollback),
        }
    }
}

impl From<ReleaseAction> for Action {
    fn from(action: ReleaseAction) -> Self {
        match action {
            ReleaseAction::Install => Self::Install,
            ReleaseAction::Upgrade => Self::Upgrade,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
