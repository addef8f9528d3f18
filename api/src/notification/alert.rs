//! Alert.

use std::collections::BTreeMap;

use kube::CustomResource;

use super::Selection;
use crate::meta::LocalRef;

/// A Handlebars template for an Alert's messages.
pub const TEMPLATE: &str = "pawl.dev/template";
/// More sources for an Alert, as `KIND/NAME` or `KIND/NAMESPACE/NAME` with commas between, for kinds that its CRD lacks.
pub const EVENT_SOURCES: &str = "pawl.dev/event-sources";
/// What an Alert has announced and is still so. The controller writes it, with a suffix for each shard.
pub const ANNOUNCED: &str = "pawl.dev/announced";

resource_parts! {
    /// Which objects to report on, and to whom.
    #[derive(CustomResource)]
    #[kube(group = "notification.toolkit.fluxcd.io", version = "v1beta3", kind = "Alert", namespaced)]
    #[kube(derive = "PartialEq", doc = "Sends what happens to some objects to a Provider.")]
    #[kube(category = "all", category = "fluxcd", category = "fluxcd-notifications")]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[schemars(extend("required" = ["eventSources", "providerRef"]))]
    pub struct AlertSpec {
        /// The Provider that gets the messages.
        pub provider_ref: LocalRef,
        /// The least severity that is sent.
        #[schemars(extend("default" = "info"))]
        pub event_severity: Option<EventSeverity>,
        /// The objects to report on.
        pub event_sources: Vec<Selection>,
        /// If there are any, a message must match one of these regular expressions.
        pub inclusion_list: Vec<String>,
        /// A message must match none of these regular expressions.
        pub exclusion_list: Vec<String>,
        /// Added to the metadata of each message.
        pub event_metadata: BTreeMap<String, String>,
        /// The same as `summary` in `eventMetadata`.
        #[schemars(length(max = 255))]
        pub summary: Option<String>,
        /// Send nothing.
        pub suspend: bool,
    }
}

choices! {
    /// How serious a message is.
    #[serde(rename_all = "lowercase")]
    pub enum EventSeverity {
        /// All is well.
        #[default]
        Info,
        /// A person should look.
        Error,
    }
}
