//! How a release's objects are changed after rendering, and how they are judged in the cluster.
//!
//! Flux hashes the JSON of post-renderers, so their fields stand in Flux's order.

resource_parts! {
    /// One step after rendering.
    pub struct PostRenderer {
        /// Changes written as in a kustomization.
        pub kustomize: Option<Kustomize>,
    }

    /// Changes written as in a kustomization.
    pub struct Kustomize {
        /// Strategic-merge or JSON patches.
        pub patches: Vec<Patch>,
        /// Container images to replace.
        pub images: Vec<Image>,
    }

    /// A patch and the objects that it is for.
    pub struct Patch {
        /// A strategic-merge patch, or a list of JSON patch operations, as YAML.
        pub patch: String,
        /// The objects to patch. Default: the one that the patch names.
        pub target: Option<Selector>,
    }

    /// Chooses objects. All that is given must match.
    pub struct Selector {
        /// A regular expression for the API group.
        pub group: Option<String>,
        /// A regular expression for the API version.
        pub version: Option<String>,
        /// A regular expression for the kind.
        pub kind: Option<String>,
        /// A regular expression for the namespace.
        pub namespace: Option<String>,
        /// A regular expression for the name.
        pub name: Option<String>,
        /// A label selector, applied to the annotations.
        pub annotation_selector: Option<String>,
        /// A label selector.
        pub label_selector: Option<String>,
    }

    /// Replaces parts of an image reference.
    pub struct Image {
        /// The image to look for, without its tag.
        pub name: String,
        /// The name to put in its place.
        pub new_name: Option<String>,
        /// The tag to set.
        pub new_tag: Option<String>,
        /// The digest to set.
        pub digest: Option<String>,
    }

    /// How changes made behind the release's back are handled.
    pub struct DriftDetection {
        /// Report them (warn), also undo them (enabled), or do not look (disabled, the default).
        pub mode: Option<DriftMode>,
        /// Fields that may differ.
        pub ignore: Vec<DriftIgnore>,
    }

    /// Fields that may differ from the manifest.
    pub struct DriftIgnore {
        /// JSON pointers; the empty one stands for the whole object.
        #[serde_with(skip_apply)]
        pub paths: Vec<String>,
        /// The objects that this is for. Default: all.
        pub target: Option<Selector>,
    }

    /// How health is judged.
    pub struct WaitStrategy {
        /// The method.
        pub name: WaitMethod,
    }

    /// CEL expressions that judge one kind's health, tried in the order inProgress, failed, current.
    pub struct HealthCheck {
        /// The kind's API version. Only the group is compared.
        pub api_version: String,
        /// The kind. Default: every kind of the group.
        pub kind: Option<String>,
        /// True when the object is healthy.
        pub current: String,
        /// True when the object is on its way.
        pub in_progress: Option<String>,
        /// True when waiting longer is of no use.
        pub failed: Option<String>,
    }
}

choices! {
    /// Whether hooks are post-rendered.
    #[serde(rename_all = "lowercase")]
    pub enum PostRenderStrategy {
        /// They are not.
        NoHooks,
        /// Together with the other objects.
        #[default]
        Combined,
        /// Apart from the other objects.
        Separate,
    }

    /// What to do about drift.
    #[serde(rename_all = "lowercase")]
    pub enum DriftMode {
        /// Report and undo it.
        Enabled,
        /// Report it.
        Warn,
        /// Do not look for it.
        #[default]
        Disabled,
    }

    /// A way to judge health.
    #[serde(rename_all = "lowercase")]
    pub enum WaitMethod {
        /// By each object's status, custom resources included.
        #[default]
        Poller,
        /// As Helm 3, which does not wait for custom resources.
        Legacy,
    }
}
