//! What all kinds share: conditions, references, request annotations.

use std::collections::BTreeMap;

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The finalizer on releases and sources.
pub const FINALIZER: &str = "finalizers.fluxcd.io";
/// A new value in this annotation asks for a reconciliation.
pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// Set to the value of [`REQUESTED_AT`], this asks for one install or upgrade whatever the state.
pub const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";
/// Set to the value of [`REQUESTED_AT`], this zeroes the failure counters.
pub const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
/// With the value `allow`, stored data at or below the object may be deleted without an approval.
pub const DELETE_DATA: &str = "pawl.dev/delete-data";
/// The held changes that a person has approved, as digests with commas between. `pawl approve` sets it.
pub const APPROVED: &str = "pawl.dev/approved";
/// pawl sets it on a HelmRelease or Kustomization that it prunes. It lists the data that may go with it.
pub const PRUNED: &str = "pawl.dev/pruned";
/// With `required`, every change from new inputs waits for `pawl approve`.
pub const APPROVAL: &str = "pawl.dev/approval";
/// The times of the week at which a change from new inputs may begin.
pub const WINDOW: &str = "pawl.dev/window";
/// The one change that a person has approved, or that has begun within its window.
pub const APPROVED_CHANGE: &str = "pawl.dev/approved-change";
/// What `pawl rollback` asks for: a revision, a space, and a token.
pub const ROLLBACK: &str = "pawl.dev/rollback";
/// With `warn`, a Kustomization reports drift and leaves it.
pub const DRIFT: &str = "pawl.dev/drift";
/// Objects of any kind that must be Ready first.
pub const DEPENDS_ON: &str = "pawl.dev/depends-on";
/// On a HelmChart or a HelmRelease: a Secret with the OpenPGP keys of which one must have signed the chart's `.prov` file.
pub const KEYRING_SECRET: &str = "pawl.dev/keyring-secret";

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect, such as Ready.
    #[serde(rename = "type")]
    #[schemars(
        length(max = 316),
        pattern(r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$")
    )]
    pub kind: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// Why, as one CamelCase word for programs.
    #[schemars(length(min = 1, max = 1024), pattern(r"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"))]
    pub reason: String,
    /// Why, for people.
    #[schemars(length(max = 32768))]
    pub message: String,
    /// When it came to be so.
    pub last_transition_time: Time,
    /// The generation of the object that this describes.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(range(min = 0))]
    pub observed_generation: i64,
}

choices! {
    /// Whether a condition holds.
    pub enum ConditionStatus {
        /// It does.
        True,
        /// It does not.
        False,
        /// It is being found out.
        #[default]
        Unknown,
    }
}

resource_parts! {
    /// An object in the same namespace.
    pub struct LocalRef {
        /// Its name.
        pub name: String,
    }

    /// Labels and annotations to put on other objects.
    pub struct ExtraMetadata {
        // Annotations come first because Flux hashes this struct's JSON.
        /// The annotations.
        pub annotations: BTreeMap<String, String>,
        /// The labels.
        pub labels: BTreeMap<String, String>,
    }
}

/// An object's `metadata.generation`, or zero if it has none.
pub fn generation(object: &impl kube::Resource) -> i64 {
    object.meta().generation.unwrap_or_default()
}

/// A time as the API server will hand it back, so that an unchanged status compares as equal.
pub fn whole_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}
