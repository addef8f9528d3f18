//! GitRepository.

use kube::CustomResource;

use super::{Artifact, DEFAULT_TIMEOUT, SourceStatus};
use crate::Duration;
use crate::meta::LocalRef;

resource_parts! {
    /// Which commit to take, and from where.
    #[derive(CustomResource)]
    #[kube(group = "source.toolkit.fluxcd.io", version = "v1", kind = "GitRepository", namespaced)]
    #[kube(status = "GitRepositoryStatus", derive = "PartialEq", doc = "The files of a Git commit, kept up to date.")]
    #[kube(shortname = "gitrepo", category = "all", category = "fluxcd", category = "fluxcd-sources")]
    #[kube(printcolumn(name = "URL", type_ = "string", json_path = ".spec.url"))]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!has(self.serviceAccountName) || (has(self.provider) && self.provider in ['aws', 'azure'])",
        "message": "serviceAccountName needs the provider aws or azure",
    }]))]
    pub struct GitRepositorySpec {
        /// The repository's address.
        #[schemars(pattern(r"^(http|https|ssh)://.*$"))]
        pub url: String,
        /// A Secret. For HTTP: username and password, or bearerToken; ca.crt, tls.crt, tls.key. For SSH: identity, known_hosts, password.
        pub secret_ref: Option<LocalRef>,
        /// Who issues the credentials. Default: generic, which takes them from secretRef.
        pub provider: Option<GitProvider>,
        /// The ServiceAccount whose cloud identity logs in.
        pub service_account_name: Option<String>,
        /// How often to look for a new commit.
        pub interval: Duration,
        /// How long one fetch may take.
        #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"), extend("default" = "60s"))]
        pub timeout: Option<Duration>,
        /// What to follow. Default: the branch master.
        #[serde(rename = "ref")]
        pub reference: Option<GitReference>,
        /// Require a valid signature.
        pub verify: Option<GitVerification>,
        /// A Secret with the address of a proxy, and optionally its username and password.
        pub proxy_secret_ref: Option<LocalRef>,
        /// Files to leave out of the artifact, in the format of .gitignore. Applies after .sourceignore.
        pub ignore: Option<String>,
        /// Stop reconciling this object.
        pub suspend: bool,
        /// Also take the files of submodules.
        pub recurse_submodules: bool,
        /// Other GitRepositories whose files are added to the artifact.
        pub include: Vec<GitInclude>,
        /// Take only these folders.
        pub sparse_checkout: Vec<String>,
    }

    /// A choice of commit. The first that is set decides: commit, name, semver, tag, branch.
    pub struct GitReference {
        /// A branch.
        pub branch: Option<String>,
        /// A tag.
        pub tag: Option<String>,
        /// A range of versions; the newest tag in it is taken.
        pub semver: Option<String>,
        /// A full reference, such as refs/pull/7/head.
        pub name: Option<String>,
        /// A commit's full hash. With a branch, only that branch is searched for it.
        pub commit: Option<String>,
    }

    /// Which signatures to check.
    pub struct GitVerification {
        /// What must be signed.
        #[serde(default)]
        pub mode: GitVerificationMode,
        /// A Secret with the trusted public keys.
        pub secret_ref: LocalRef,
    }

    /// Files from another GitRepository.
    pub struct GitInclude {
        /// The GitRepository.
        pub repository: LocalRef,
        /// The file or folder to take. Default: everything.
        pub from_path: Option<String>,
        /// Where to put it. Default: the GitRepository's name.
        pub to_path: Option<String>,
    }

    /// The state of a GitRepository.
    pub struct GitRepositoryStatus {
        /// What every source reports.
        #[serde(flatten)]
        pub source: SourceStatus,
        /// The value of ignore that went into the artifact.
        pub observed_ignore: Option<String>,
        /// The artifacts that were included, in the order of include.
        pub included_artifacts: Vec<Artifact>,
        /// The value of include that went into the artifact.
        pub observed_include: Vec<GitInclude>,
        /// The value of recurseSubmodules that went into the artifact.
        pub observed_recurse_submodules: bool,
        /// The value of sparseCheckout that went into the artifact.
        pub observed_sparse_checkout: Vec<String>,
        /// Which signatures were checked.
        pub source_verification_mode: Option<String>,
    }
}

choices! {
    /// Who issues the credentials for a Git server.
    #[serde(rename_all = "lowercase")]
    pub enum GitProvider {
        /// They are in a Secret.
        #[default]
        Generic,
        /// Amazon Web Services.
        Aws,
        /// Microsoft Azure.
        Azure,
        /// A GitHub App.
        Github,
    }

    /// The Git objects that must be signed.
    pub enum GitVerificationMode {
        /// The commit.
        #[default]
        #[serde(rename = "HEAD")]
        Head,
        /// The commit, in an older spelling.
        #[serde(rename = "head")]
        LowercaseHead,
        /// The tag.
        Tag,
        /// Both.
        #[serde(rename = "TagAndHEAD")]
        TagAndHead,
    }
}

impl GitRepositorySpec {
    /// `timeout`, or its default.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }
}
