//! What the cluster offers: `.Capabilities`.

use pawl_gotemplate::{Encoded, Function, List, Object, Param, Str, Type, Value};

use crate::Error;

/// The groups that Helm 4.2 knows without a cluster, in its order, with their versions.
#[rustfmt::skip]
const BUILT_IN_GROUPS: &[(&str, &[&str])] = &[
    ("admissionregistration.k8s.io", &["v1", "v1alpha1", "v1beta1"]),
    ("internal.apiserver.k8s.io", &["v1alpha1"]),
    ("apps", &["v1", "v1beta1", "v1beta2"]),
    ("authentication.k8s.io", &["v1", "v1alpha1", "v1beta1"]),
    ("authorization.k8s.io", &["v1", "v1beta1"]),
    ("autoscaling", &["v1", "v2"]),
    ("batch", &["v1", "v1beta1"]),
    ("certificates.k8s.io", &["v1", "v1beta1", "v1alpha1"]),
    ("coordination.k8s.io", &["v1alpha2", "v1beta1", "v1"]),
    ("discovery.k8s.io", &["v1", "v1beta1"]),
    ("events.k8s.io", &["v1", "v1beta1"]),
    ("extensions", &["v1beta1"]),
    ("flowcontrol.apiserver.k8s.io", &["v1", "v1beta1", "v1beta2", "v1beta3"]),
    ("networking.k8s.io", &["v1", "v1beta1"]),
    ("node.k8s.io", &["v1", "v1alpha1", "v1beta1"]),
    ("policy", &["v1", "v1beta1"]),
    ("rbac.authorization.k8s.io", &["v1", "v1beta1", "v1alpha1"]),
    ("resource.k8s.io", &["v1", "v1beta2", "v1beta1", "v1alpha3"]),
    ("scheduling.k8s.io", &["v1alpha2", "v1beta1", "v1"]),
    ("storage.k8s.io", &["v1beta1", "v1", "v1alpha1"]),
    ("storagemigration.k8s.io", &["v1beta1"]),
    ("apiextensions.k8s.io", &["v1beta1", "v1"]),
];

/// The version of Kubernetes and the APIs that templates see.
#[derive(Debug, Clone)]
pub struct Capabilities {
    kube_version: KubeVersion,
    api_versions: Vec<Str>,
}

#[derive(Debug, Clone)]
struct KubeVersion {
    version: String,
    /// What a chart's `kubeVersion` is held against.
    comparable: String,
    major: String,
    minor: String,
}

/// What `helm template` assumes.
impl Default for Capabilities {
    fn default() -> Self {
        let [version, comparable, major, minor] =
            ["v1.36.0", "v1.36.0", "1", "36"].map(String::from);
        let grouped = BUILT_IN_GROUPS.iter().flat_map(|(group, versions)| {
            versions.iter().map(move |version| Str::from([group, "/", version].concat()))
        });
        Self {
            kube_version: KubeVersion { version, comparable, major, minor },
            api_versions: std::iter::once("v1".into()).chain(grouped).collect(),
        }
    }
}

impl Capabilities {
    /// Those of a live cluster. Helm lists each group version (`apps/v1`), and each kind under it
    /// (`apps/v1/Deployment`).
    pub fn new(kube_git_version: &str, api_versions: Vec<String>) -> Result<Self, Error> {
        let parsed = KubeVersion::parse(kube_git_version)?;
        Ok(Self {
            kube_version: KubeVersion { comparable: parsed.version.clone(), ..parsed },
            api_versions: api_versions.into_iter().map(Str::from).collect(),
        })
    }

    /// Takes the major and minor versions as the server words them, such as `1` and `30+`.
    #[must_use]
    pub fn with_major_minor(mut self, major: &str, minor: &str) -> Self {
        (self.kube_version.major, self.kube_version.minor) = (major.to_owned(), minor.to_owned());
        self
    }

    /// As `--kube-version`. Unlike for a live cluster, a vendor's suffix then does not count as a
    /// prerelease against a chart's `kubeVersion`.
    pub fn with_kube_version(self, version: &str) -> Result<Self, Error> {
        Ok(Self { kube_version: KubeVersion::parse(version)?, ..self })
    }

    /// As `--api-versions`.
    #[must_use]
    pub fn with_more_api_versions(mut self, more: impl IntoIterator<Item = String>) -> Self {
        self.api_versions.extend(more.into_iter().map(Str::from));
        self
    }

    pub(crate) fn check_kube_version(&self, required: &str) -> Result<(), Error> {
        if required.is_empty() || crate::tree::is_in_range(&self.kube_version.comparable, required)
        {
            return Ok(());
        }
        let actual = self.kube_version.version.clone();
        Err(Error::Incompatible { required: required.to_owned(), actual })
    }

    pub(crate) fn to_value(&self) -> Value {
        let api_versions = self.api_versions.iter().cloned().map(Value::String).collect();
        Value::object(CapabilitiesObject([
            ("KubeVersion", Value::object(self.kube_version.clone())),
            ("APIVersions", List::typed(&VERSION_SET, api_versions).into()),
            ("HelmVersion", Value::object(HelmVersion)),
        ]))
    }
}

impl KubeVersion {
    /// Two or more numbers, and then anything.
    fn parse(text: &str) -> Result<Self, Error> {
        let bare = text.strip_prefix('v').unwrap_or(text);
        let end = bare.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(bare.len());
        let numbers: Vec<u64> =
            bare[..end].split('.').map_while(|part| part.parse().ok()).collect();
        let [major, minor, ..] = numbers[..] else {
            return Err(Error::KubeVersion(text.to_owned()));
        };
        let comparable = numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(".");
        Ok(Self {
            version: format!("v{bare}"),
            comparable: format!("v{comparable}"),
            major: major.to_string(),
            minor: minor.to_string(),
        })
    }
}

struct CapabilitiesObject([(&'static str, Value); 3]);

impl Object for CapabilitiesObject {
    fn type_name(&self) -> &'static str {
        "*common.Capabilities"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        self.0.to_vec()
    }

    fn methods(&self) -> &'static [Function] {
        const METHODS: &[Function] =
            &[Function::new("Copy", &[], |_, args| Ok(args.value(0).clone()))];
        METHODS
    }
}

impl Object for KubeVersion {
    fn type_name(&self) -> &'static str {
        "common.KubeVersion"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let fields = [("Version", &self.version), ("Major", &self.major), ("Minor", &self.minor)];
        fields.map(|(name, text)| (name, text.as_str().into())).to_vec()
    }

    fn methods(&self) -> &'static [Function] {
        const METHODS: &[Function] = &[
            Function::new("GitVersion", &[], |_, args| {
                Ok(args.object::<KubeVersion>(0)?.version.as_str().into())
            }),
            Function::new("String", &[], |_, args| {
                Ok(args.object::<KubeVersion>(0)?.comparable.as_str().into())
            }),
        ];
        METHODS
    }

    fn display(&self) -> Option<Str> {
        Some(self.comparable.as_str().into())
    }
}

static VERSION_SET: Type = Type {
    name: "common.VersionSet",
    zero: || Str::EMPTY.into(),
    methods: &[Function::new("Has", &[Param::Text], |executor, args| {
        let versions = args.list(0);
        executor.budget().step(versions.len() as u64 / 16)?;
        Ok(versions.iter().any(|version| version.as_str() == Some(args.text(1))).into())
    })],
};

/// The release of Helm whose behaviour this crate has.
struct HelmVersion;

impl HelmVersion {
    /// The name in templates, the name in JSON, and the value.
    const FIELDS: [(&str, &str, &str); 5] = [
        ("Version", "version", "v4.2.0"),
        ("GitCommit", "git_commit", ""),
        ("GitTreeState", "git_tree_state", "clean"),
        ("GoVersion", "go_version", "go1.26.3"),
        ("KubeClientVersion", "kube_client_version", "v1.36"),
    ];
}

impl Object for HelmVersion {
    fn type_name(&self) -> &'static str {
        "version.BuildInfo"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        Self::FIELDS.map(|(name, _, value)| (name, value.into())).to_vec()
    }

    fn encoded(&self) -> Encoded {
        let present = Self::FIELDS.into_iter().filter(|(_, _, value)| !value.is_empty());
        Encoded::Fields(present.map(|(_, name, value)| (name, value.into())).collect())
    }
}
