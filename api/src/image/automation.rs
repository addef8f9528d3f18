//! ImageUpdateAutomation.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;

use super::ImageRef;
use crate::Duration;
use crate::meta::{Condition, LocalRef, Time};
use crate::source::GitReference;

resource_parts! {
    /// Which files to update, and how to commit them.
    #[derive(CustomResource)]
    #[kube(group = "image.toolkit.fluxcd.io", version = "v1", kind = "ImageUpdateAutomation", namespaced)]
    #[kube(status = "ImageUpdateAutomationStatus", derive = "PartialEq", doc = "Commits the images that policies have chosen.")]
    #[kube(shortname = "iua", shortname = "imgupd", shortname = "imgauto")]
    #[kube(category = "all", category = "fluxcd", category = "fluxcd-images")]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[kube(printcolumn(name = "Last run", type_ = "string", json_path = ".status.lastAutomationRunTime", priority = 1))]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    pub struct ImageUpdateAutomationSpec {
        /// The GitRepository whose URL and login are used.
        pub source_ref: GitRepositoryRef,
        /// What to check out, and how to commit and push.
        pub git: Option<GitSettings>,
        /// How often to look at the repository.
        pub interval: Duration,
        /// Which ImagePolicies of this namespace to use. Default: all.
        pub policy_selector: Option<LabelSelector>,
        /// Where to look for markers.
        #[schemars(extend("default" = { "strategy": "Setters" }))]
        pub update: Option<UpdateSettings>,
        /// Stop reconciling this object.
        pub suspend: bool,
    }

    /// A GitRepository.
    #[schemars(extend("required" = ["kind", "name"]))]
    pub struct GitRepositoryRef {
        /// The API version of the kind.
        pub api_version: Option<String>,
        /// The kind.
        #[serde(default)]
        pub kind: WritableKind,
        /// Its name.
        pub name: String,
        /// Default: the namespace of the ImageUpdateAutomation.
        pub namespace: Option<String>,
    }

    /// The work with Git.
    pub struct GitSettings {
        /// What to start from. Default: the GitRepository's ref.
        pub checkout: Option<CheckoutSettings>,
        /// How to commit.
        pub commit: CommitSettings,
        /// Where to push. Default: to the branch that was checked out.
        pub push: Option<PushSettings>,
    }

    /// What to start from.
    pub struct CheckoutSettings {
        /// A branch, a tag or a commit.
        #[serde(rename = "ref")]
        pub reference: GitReference,
    }

    /// How to commit.
    pub struct CommitSettings {
        /// The author, who is also the committer.
        pub author: Author,
        /// The key to sign with.
        pub signing_key: Option<SigningKeyRef>,
        /// A Go template for the message.
        pub message_template: Option<String>,
        /// What the template gets as .Values.
        pub message_template_values: BTreeMap<String, String>,
    }

    /// The author of a commit.
    pub struct Author {
        /// Default: pawl.
        pub name: Option<String>,
        /// The email address.
        pub email: String,
    }

    /// A key that signs commits.
    pub struct SigningKeyRef {
        /// A Secret with git.asc and perhaps passphrase, or for SSH with identity and perhaps password.
        pub secret_ref: LocalRef,
        /// Default: gpg.
        #[serde(rename = "type")]
        pub kind: Option<SigningKeyType>,
    }

    /// Where to push.
    pub struct PushSettings {
        /// A branch, which is made from the checked-out commit if it does not exist.
        pub branch: Option<String>,
        /// SOURCE:DESTINATION, for a second reference that gets the commit.
        pub refspec: Option<String>,
        /// Push options for the server.
        pub options: BTreeMap<String, String>,
    }

    /// Where to look for markers.
    pub struct UpdateSettings {
        /// How values are marked.
        #[serde(default)]
        pub strategy: UpdateStrategy,
        /// A folder or a file. Default: the whole repository.
        pub path: Option<String>,
    }

    /// The state of an ImageUpdateAutomation.
    pub struct ImageUpdateAutomationStatus {
        /// The generation that this status describes.
        pub observed_generation: i64,
        /// The state of the work.
        pub conditions: Vec<Condition>,
        /// The last reconcile request that was handled.
        pub last_handled_reconcile_at: Option<String>,
        /// When it last ran.
        pub last_automation_run_time: Option<Time>,
        /// The last commit that it pushed.
        pub last_push_commit: Option<String>,
        /// When it pushed that.
        pub last_push_time: Option<Time>,
        /// The images that it last wrote, by policy.
        pub observed_policies: BTreeMap<String, ImageRef>,
        /// The revision that it last checked out, or made there.
        pub observed_source_revision: Option<String>,
    }
}

choices! {
    /// The kinds of source that can be written to.
    pub enum WritableKind {
        /// A Git repository.
        #[default]
        GitRepository,
    }

    /// How values are marked.
    pub enum UpdateStrategy {
        /// With a comment that names an ImagePolicy.
        #[default]
        Setters,
    }

    /// The format of a signing key.
    #[serde(rename_all = "lowercase")]
    pub enum SigningKeyType {
        /// OpenPGP.
        #[default]
        Gpg,
        /// SSH.
        Ssh,
    }
}
