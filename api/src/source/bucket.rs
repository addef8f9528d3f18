//! Bucket.

use kube::CustomResource;

use super::{CloudProvider, DEFAULT_TIMEOUT, SourceStatus};
use crate::Duration;
use crate::meta::LocalRef;

resource_parts! {
    /// Which objects to take, and from which store.
    #[derive(CustomResource)]
    #[kube(group = "source.toolkit.fluxcd.io", version = "v1", kind = "Bucket", namespaced)]
    #[kube(status = "BucketStatus", derive = "PartialEq", doc = "The objects in a bucket, kept up to date.")]
    #[kube(category = "all", category = "fluxcd", category = "fluxcd-sources")]
    #[kube(printcolumn(name = "Endpoint", type_ = "string", json_path = ".spec.endpoint"))]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!has(self.sts) || [self.provider, self.sts.provider] in [['aws', 'aws'], ['generic', 'ldap']]",
        "message": "sts must be aws with the provider aws, or ldap with the provider generic",
    }, {
        "rule": "!has(self.sts) || self.sts.provider == 'ldap' || !(has(self.sts.secretRef) || has(self.sts.certSecretRef))",
        "message": "only the sts provider ldap takes a secretRef or a certSecretRef",
    }, {
        "rule": "!has(self.serviceAccountName) || !(self.provider == 'generic' || has(self.secretRef))",
        "message": "serviceAccountName needs a cloud provider and no secretRef",
    }]))]
    pub struct BucketSpec {
        /// Whose store it is; generic is any that speaks S3.
        #[serde(default)]
        pub provider: CloudProvider,
        /// The bucket.
        pub bucket_name: String,
        /// The store's host, with a port if it needs one.
        pub endpoint: String,
        /// A service that issues temporary credentials.
        pub sts: Option<TokenService>,
        /// Talk to the store without TLS.
        pub insecure: bool,
        /// The bucket's region. Default: the one that the store names.
        pub region: Option<String>,
        /// Take only the objects whose keys start with this.
        pub prefix: Option<String>,
        /// A Secret with the keys accesskey and secretkey.
        pub secret_ref: Option<LocalRef>,
        /// The ServiceAccount whose cloud identity logs in.
        pub service_account_name: Option<String>,
        /// A Secret with ca.crt to trust, and tls.crt and tls.key to present.
        pub cert_secret_ref: Option<LocalRef>,
        /// A Secret with the address of a proxy, and optionally its username and password.
        pub proxy_secret_ref: Option<LocalRef>,
        /// How often to look for changes.
        pub interval: Duration,
        /// How long one fetch may take.
        #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"), extend("default" = "60s"))]
        pub timeout: Option<Duration>,
        /// Files to leave out of the artifact, in the format of .gitignore. Applies after .sourceignore.
        pub ignore: Option<String>,
        /// Stop reconciling this object.
        pub suspend: bool,
    }

    /// A Security Token Service.
    pub struct TokenService {
        /// How it knows who asks.
        pub provider: TokenProvider,
        /// Its address.
        #[schemars(pattern(r"^(http|https)://.*$"))]
        pub endpoint: String,
        /// A Secret with the keys username and password.
        pub secret_ref: Option<LocalRef>,
        /// A Secret with ca.crt to trust, and tls.crt and tls.key to present.
        pub cert_secret_ref: Option<LocalRef>,
    }

    /// The state of a Bucket.
    pub struct BucketStatus {
        /// What every source reports.
        #[serde(flatten)]
        pub source: SourceStatus,
        /// The value of ignore that went into the artifact.
        pub observed_ignore: Option<String>,
        /// Where the newest artifact can be downloaded.
        pub url: Option<String>,
    }
}

choices! {
    /// How a Security Token Service knows who asks.
    #[serde(rename_all = "lowercase")]
    pub enum TokenProvider {
        /// By an AWS identity.
        #[default]
        Aws,
        /// By an LDAP login.
        Ldap,
    }
}

impl BucketSpec {
    /// `timeout`, or its default.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }
}
