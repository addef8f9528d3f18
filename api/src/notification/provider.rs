//! Provider.

use kube::CustomResource;

use crate::Duration;
use crate::meta::LocalRef;

/// What `pawl notify test` asks of a Provider: JSON with the message's metadata, of which `test` is a token.
pub const TEST: &str = "pawl.dev/test";
/// The controller's answer: the token, and after a space the error, if there was one.
pub const TEST_RESULT: &str = "pawl.dev/test-result";

resource_parts! {
    /// A service, and how to reach it.
    #[derive(CustomResource)]
    #[kube(group = "notification.toolkit.fluxcd.io", version = "v1beta3", kind = "Provider", namespaced)]
    #[kube(derive = "PartialEq", doc = "A service that gets the messages of Alerts.")]
    #[kube(category = "all", category = "fluxcd", category = "fluxcd-notifications")]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!has(self.commitStatusExpr) || self.type in ['azuredevops', 'bitbucket', 'bitbucketserver', 'gitea', 'github', 'gitlab']",
        "message": "spec.commitStatusExpr is only for the types that set a commit's status",
    }]))]
    pub struct ProviderSpec {
        /// The kind of service.
        #[serde(rename = "type")]
        pub kind: ProviderType,
        /// It has no effect.
        pub interval: Option<Duration>,
        /// The channel, room or routing key.
        #[schemars(length(max = 2048))]
        pub channel: Option<String>,
        /// The name under which messages are posted.
        #[schemars(length(max = 2048))]
        pub username: Option<String>,
        /// The URL. The key `address` of the Secret takes its place.
        #[schemars(length(max = 2048))]
        pub address: Option<String>,
        /// How long one delivery may take. Default: 15s.
        #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"))]
        pub timeout: Option<Duration>,
        /// The URL of a proxy. `proxySecretRef` takes its place.
        #[schemars(length(max = 2048), pattern("^(http|https)://.*$"))]
        pub proxy: Option<String>,
        /// A Secret with a proxy's `address`, and perhaps `username` and `password`.
        pub proxy_secret_ref: Option<LocalRef>,
        /// A Secret with any of `address`, `token`, `username`, `password`, `headers` and `proxy`.
        pub secret_ref: Option<LocalRef>,
        /// For a cloud identity. Not supported.
        pub service_account_name: Option<String>,
        /// A Secret with `ca.crt`, or with `tls.crt` and `tls.key`, or with all three.
        pub cert_secret_ref: Option<LocalRef>,
        /// Send nothing.
        pub suspend: bool,
        /// A CEL expression over `event`, `alert` and `provider` that gives the name of a commit's status.
        pub commit_status_expr: Option<String>,
    }
}

impl ProviderSpec {
    /// `timeout`, or its default.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(15))
    }
}

choices! {
    /// The kinds of service.
    #[serde(rename_all = "lowercase")]
    #[expect(missing_docs, reason = "each variant is the name of a service")]
    pub enum ProviderType {
        Alertmanager,
        AzureDevOps,
        AzureEventHub,
        Bitbucket,
        BitbucketServer,
        Datadog,
        Discord,
        #[default]
        Generic,
        #[serde(rename = "generic-hmac")]
        GenericHmac,
        Gitea,
        GiteaPullRequestComment,
        GitHub,
        GitHubDispatch,
        GitHubPullRequestComment,
        GitLab,
        GitLabMergeRequestComment,
        GoogleChat,
        GooglePubSub,
        Grafana,
        Lark,
        Matrix,
        MsTeams,
        Nats,
        Opsgenie,
        Otel,
        PagerDuty,
        Rocket,
        Sentry,
        Slack,
        Telegram,
        Webex,
        Zulip,
    }
}
