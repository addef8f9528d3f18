//! ImageRepository.

use kube::CustomResource;

use crate::Duration;
use crate::meta::{Condition, LocalRef, Time};
use crate::source::{AccessFrom, CloudProvider};

const SIGNATURE_TAGS: &str = r"^.*\.sig$";

resource_parts! {
    /// Which image to scan, and how to reach its registry.
    #[derive(CustomResource)]
    #[kube(group = "image.toolkit.fluxcd.io", version = "v1", kind = "ImageRepository", namespaced)]
    #[kube(status = "ImageRepositoryStatus", derive = "PartialEq", doc = "The tags of an image, kept up to date.")]
    #[kube(shortname = "imgrepo", shortname = "imagerepo")]
    #[kube(category = "all", category = "fluxcd", category = "fluxcd-images")]
    #[kube(printcolumn(name = "Image", type_ = "string", json_path = ".spec.image"))]
    #[kube(printcolumn(name = "Tags", type_ = "string", json_path = ".status.lastScanResult.tagCount"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[kube(printcolumn(name = "Last scan", type_ = "string", json_path = ".status.lastScanResult.scanTime", priority = 1))]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    pub struct ImageRepositorySpec {
        /// The image's name, without a scheme or a tag.
        pub image: String,
        /// How often to scan.
        pub interval: Duration,
        /// How long one scan may take. Default: the interval, but between one and ten minutes.
        #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"))]
        pub timeout: Option<Duration>,
        /// An image pull Secret.
        pub secret_ref: Option<LocalRef>,
        /// A Secret with the address of a proxy, and optionally its username and password.
        pub proxy_secret_ref: Option<LocalRef>,
        /// A ServiceAccount whose image pull Secrets, or whose cloud identity, is used.
        #[schemars(length(max = 253))]
        pub service_account_name: Option<String>,
        /// A Secret with ca.crt to trust, and tls.crt and tls.key to present.
        pub cert_secret_ref: Option<LocalRef>,
        /// Stop reconciling this object.
        pub suspend: bool,
        /// The other namespaces whose ImagePolicies may use this object.
        pub access_from: Option<AccessFrom>,
        /// Regular expressions for the tags to leave out.
        #[schemars(length(max = 25), extend("default" = [SIGNATURE_TAGS]))]
        pub exclusion_list: Vec<String>,
        /// The cloud whose workload identity logs in.
        #[serde(default)]
        pub provider: CloudProvider,
        /// Allow a registry without TLS.
        pub insecure: bool,
    }

    /// The state of an ImageRepository.
    pub struct ImageRepositoryStatus {
        /// The generation that this status describes.
        pub observed_generation: i64,
        /// The state of the work.
        pub conditions: Vec<Condition>,
        /// The last reconcile request that was handled.
        pub last_handled_reconcile_at: Option<String>,
        /// The image's name, with the registry and `library/` spelled out.
        pub canonical_image_name: Option<String>,
        /// The last scan that succeeded.
        pub last_scan_result: Option<ScanResult>,
        /// The value of exclusionList in that scan.
        pub observed_exclusion_list: Vec<String>,
    }

    /// What a scan has found.
    pub struct ScanResult {
        /// A checksum of the tags.
        pub revision: Option<String>,
        /// How many tags are not excluded.
        pub tag_count: isize,
        /// When it ended.
        pub scan_time: Option<Time>,
        /// The last ten tags in alphabetical order, the last first.
        pub latest_tags: Vec<String>,
    }
}

impl ImageRepositorySpec {
    /// `timeout`, or its default.
    pub fn timeout(&self) -> Duration {
        let seconds = self.interval.get().as_secs().clamp(60, 600);
        self.timeout.unwrap_or(Duration::from_secs(seconds as u32))
    }

    /// `exclusionList`, or its default.
    pub fn exclusions(&self) -> Vec<String> {
        match self.exclusion_list.is_empty() {
            true => vec![SIGNATURE_TAGS.to_owned()],
            false => self.exclusion_list.clone(),
        }
    }
}
