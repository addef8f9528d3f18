//! Receiver.

use kube::CustomResource;

use super::Selection;
use crate::Duration;
use crate::meta::{Condition, LocalRef};

resource_parts! {
    /// Who may call, and what a call triggers.
    #[derive(CustomResource)]
    #[kube(group = "notification.toolkit.fluxcd.io", version = "v1", kind = "Receiver", namespaced)]
    #[kube(status = "ReceiverStatus", derive = "PartialEq", doc = "A webhook that asks for objects to be reconciled.")]
    #[kube(category = "all", category = "fluxcd", category = "fluxcd-notifications")]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[schemars(extend("required" = ["resources", "type"], "x-kubernetes-validations" = [{
        "rule": "(self.type == 'generic-oidc') == (has(self.oidcProviders) && size(self.oidcProviders) > 0)",
        "message": "the type generic-oidc needs oidcProviders, and no other type takes them",
    }, {
        "rule": "(self.type == 'generic-oidc') != has(self.secretRef)",
        "message": "the type generic-oidc takes no secretRef, and every other type needs one",
    }]))]
    pub struct ReceiverSpec {
        /// The kind of sender, which decides how a call is checked.
        #[serde(rename = "type")]
        pub kind: ReceiverType,
        /// How often the Secret is read again.
        #[schemars(extend("default" = "10m"))]
        pub interval: Option<Duration>,
        /// If there are any, only these events of the sender are accepted.
        pub events: Vec<String>,
        /// The objects to reconcile.
        pub resources: Vec<ReceiverResource>,
        /// A CEL expression over `req` and `res` that each object must pass.
        pub resource_filter: Option<String>,
        /// A Secret with the key `token`.
        pub secret_ref: Option<LocalRef>,
        /// For the type generic-oidc: whose tokens are accepted.
        #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["issuerURL"]))]
        pub oidc_providers: Vec<OidcProvider>,
        /// Refuse all calls.
        pub suspend: bool,
    }

    /// Objects that a call triggers.
    pub struct ReceiverResource {
        /// Which ones.
        #[serde(flatten)]
        pub selection: Selection,
        /// Like `resourceFilter`, for these objects only.
        pub filter: Option<String>,
    }

    /// An issuer of OIDC tokens.
    #[schemars(extend("required" = ["issuerURL", "validations"]))]
    pub struct OidcProvider {
        /// The token's `iss`.
        #[serde(rename = "issuerURL")]
        #[schemars(pattern("^https?://"))]
        pub issuer_url: String,
        /// The token's `aud`. Default: notification-controller.
        pub audience: Option<String>,
        /// Values that later expressions find in `vars`.
        pub variables: Vec<OidcVariable>,
        /// What must be true of a token.
        #[schemars(length(min = 1))]
        pub validations: Vec<OidcValidation>,
    }

    /// A value that is computed from a token.
    pub struct OidcVariable {
        /// Its name in `vars`.
        pub name: String,
        /// A CEL expression over `claims` and `vars`.
        pub expression: String,
    }

    /// A condition on a token.
    pub struct OidcValidation {
        /// A CEL expression over `claims` and `vars`.
        pub expression: String,
        /// What is logged if it is false.
        pub message: String,
    }

    /// The state of a Receiver.
    pub struct ReceiverStatus {
        /// Ready, and while they hold Reconciling and Stalled.
        pub conditions: Vec<Condition>,
        /// The path at which it is served.
        pub webhook_path: Option<String>,
        /// The generation that this status describes.
        pub observed_generation: i64,
        /// The last value of the requestedAt annotation that was acted on.
        pub last_handled_reconcile_at: Option<String>,
    }
}

impl ReceiverSpec {
    /// `interval`, or its default.
    pub fn interval(&self) -> Duration {
        self.interval.unwrap_or(Duration::from_secs(600))
    }
}

choices! {
    /// The kinds of sender.
    #[serde(rename_all = "lowercase")]
    #[expect(missing_docs, reason = "each variant is the name of a service")]
    pub enum ReceiverType {
        Acr,
        Bitbucket,
        CdEvents,
        DockerHub,
        Gcr,
        #[default]
        Generic,
        #[serde(rename = "generic-hmac")]
        GenericHmac,
        #[serde(rename = "generic-oidc")]
        GenericOidc,
        GitHub,
        GitLab,
        Harbor,
        Nexus,
        Quay,
    }
}
