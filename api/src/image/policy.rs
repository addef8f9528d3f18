//! ImagePolicy.

use std::fmt;

use kube::CustomResource;

use crate::Duration;
use crate::meta::Condition;

resource_parts! {
    /// How to choose among the tags of an image.
    #[derive(CustomResource)]
    #[kube(group = "image.toolkit.fluxcd.io", version = "v1", kind = "ImagePolicy", namespaced)]
    #[kube(status = "ImagePolicyStatus", derive = "PartialEq", doc = "The latest tag of an image, by some order.")]
    #[kube(shortname = "imgpol", shortname = "imagepol")]
    #[kube(category = "all", category = "fluxcd", category = "fluxcd-images")]
    #[kube(printcolumn(name = "Image", type_ = "string", json_path = ".status.latestRef.name"))]
    #[kube(printcolumn(name = "Tag", type_ = "string", json_path = ".status.latestRef.tag"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.interval) == (has(self.digestReflectionPolicy) && self.digestReflectionPolicy == 'Always')",
        "message": "digestReflectionPolicy: Always needs an interval, and no other policy takes one",
    }]))]
    pub struct ImagePolicySpec {
        /// Whose tags to choose from.
        pub image_repository_ref: ImageRepositoryRef,
        /// The order of the tags.
        pub policy: TagOrder,
        /// Which tags count, and which part of them is compared.
        pub filter_tags: Option<TagFilter>,
        /// When to look up the digest of the chosen tag.
        #[serde(default)]
        pub digest_reflection_policy: DigestReflection,
        /// With Always: how often to look it up.
        pub interval: Option<Duration>,
        /// Stop reconciling this object.
        pub suspend: bool,
    }

    /// An ImageRepository.
    pub struct ImageRepositoryRef {
        /// Its name.
        pub name: String,
        /// Default: the namespace of the ImagePolicy.
        pub namespace: Option<String>,
    }

    /// An order of tags. The first that is set decides: semver, alphabetical, numerical.
    pub struct TagOrder {
        /// The highest version in a range.
        pub semver: Option<VersionRange>,
        /// The last tag in alphabetical order.
        pub alphabetical: Option<Sorting>,
        /// The last tag in numerical order.
        pub numerical: Option<Sorting>,
    }

    /// A range of versions.
    pub struct VersionRange {
        /// Such as 1.x or >=1.2.0.
        pub range: String,
    }

    /// How tags are sorted before the last is taken.
    pub struct Sorting {
        /// With asc, the greatest tag is taken.
        #[serde(default)]
        pub order: Direction,
    }

    /// A choice of tags.
    pub struct TagFilter {
        /// A regular expression that a tag must match.
        pub pattern: Option<String>,
        /// What to compare instead of the whole tag, such as $version for a group of the pattern.
        pub extract: Option<String>,
    }

    /// One image.
    pub struct ImageRef {
        /// Its name, as the ImageRepository has it.
        pub name: String,
        /// Its tag.
        pub tag: String,
        /// Its digest, if the policy asks for it.
        pub digest: Option<String>,
    }

    /// The state of an ImagePolicy.
    pub struct ImagePolicyStatus {
        /// The generation that this status describes.
        pub observed_generation: i64,
        /// The state of the work.
        pub conditions: Vec<Condition>,
        /// The last reconcile request that was handled.
        pub last_handled_reconcile_at: Option<String>,
        /// The chosen image.
        pub latest_ref: Option<ImageRef>,
        /// The image that was chosen before it.
        pub observed_previous_ref: Option<ImageRef>,
    }
}

choices! {
    /// The direction of an order.
    #[serde(rename_all = "lowercase")]
    pub enum Direction {
        /// Ascending.
        #[default]
        Asc,
        /// Descending.
        Desc,
    }

    /// When a tag's digest is looked up.
    pub enum DigestReflection {
        /// At every interval, for a tag that moves.
        Always,
        /// Once for each chosen tag.
        IfNotPresent,
        /// The status has no digest.
        #[default]
        Never,
    }
}

impl ImageRef {
    /// From its parts.
    pub fn new(name: &str, tag: &str, digest: Option<String>) -> Self {
        Self { name: name.to_owned(), tag: tag.to_owned(), digest }
    }
}

impl fmt::Display for ImageRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.tag)?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}
