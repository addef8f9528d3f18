//! Clients for Git servers, OCI registries, Helm repositories and buckets.
//!
//! It has no Kubernetes client. Secrets reach it through [`CredentialStore`].

mod bucket;
mod download;
mod fetcher;
pub mod files;
pub mod generate;
mod git;
pub mod helm;
mod ignore;
mod oci;
mod policy;
mod remote_bases;
mod scratch;
mod secrets;
mod user;
pub mod versions;

pub use download::retry_after;
pub use fetcher::{Fetcher, ReadError, Update};
pub use files::{BuildFiles, File, Files};
pub use git::{
    Checkout, Commit, Draft, Forge, GitServer, PullRequest, Pushed, Snapshot, Tip,
    is_same_repository, repository_identity,
};
pub use oci::{Image, Pulled, canonical_image_name};
pub use policy::{Policy, Requirement, Signable, Signers, VERIFICATION_REASONS};
pub use remote_bases::RemoteBases;
pub use scratch::{Scratch, StagedFile, digest_of_file, for_each_chunk};
pub use secrets::{CredentialStore, Secret};
pub use user::User;
