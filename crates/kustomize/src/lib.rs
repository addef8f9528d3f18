//! Builds overlays as kustomize 5.8.1 does ([`build`]), and as Flux does ([`Overlay::build`]).
//!
//! ```
//! let files = std::collections::BTreeMap::from([
//!     ("app/kustomization.yaml".to_owned(), "namespace: shop\nresources: [account.yaml]"),
//!     ("app/account.yaml".to_owned(), "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}"),
//! ]);
//! let objects = pawl_kustomize::build(&files, "app")?;
//! assert_eq!(objects[0].value["metadata"]["namespace"], "shop");
//! assert_eq!(objects[0].source.to_string(), "app/account.yaml:1");
//! # Ok::<(), pawl_kustomize::Error>(())
//! ```
//!
//! [`Patch`], [`Image`] and [`Selector`] also work alone, on objects from anywhere.

#![warn(missing_docs)]

mod budget;
mod builder;
mod builtin;
mod config;
mod error;
mod fields;
mod files;
mod flux;
mod generator;
mod kustomization;
mod node;
mod openapi;
mod order;
mod patch;
mod provenance;
mod read;
mod remote;
mod resource;
mod scalar;
mod scope;
mod selector;
mod transform;

pub use budget::Quota;
pub use error::{Error, Location};
pub use files::{Entry, Files, Folder};
pub use flux::{Decrypt, DecryptError, Overlay, Substitution, SubstitutionMode};
pub use patch::Patch;
pub use provenance::BuildMetadata;
pub use remote::{Remotes, Repository, WithRemotes};
pub use selector::{Matcher, Selector};
pub use transform::images::Image;

/// One result of a build.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// A map, with a kind and a name.
    pub value: serde_json::Value,
    /// Its manifest, or the generator that made it.
    pub source: Location,
}

/// Builds the kustomization in `folder`, as `kustomize build --load-restrictor LoadRestrictionsNone`.
pub fn build(files: &dyn Files, folder: &str) -> Result<Vec<Object>, Error> {
    let inputs = scope::Inputs::new(files, None);
    let scope = scope::Scope::root(&inputs, folder)?;
    let kustomization = scope.kustomization(read::Dialect::Strict)?;
    builder::root(&scope, &kustomization, order::Order::Legacy)
}

/// The text that `kustomize build` prints for these objects.
pub fn print(objects: &[Object]) -> String {
    let documents: Vec<_> = objects.iter().map(|it| pawl_yaml::to_string(&it.value)).collect();
    documents.join("---\n")
}

/// Whether kustomize knows this kind to have no namespace.
pub fn is_cluster_scoped(api_version: &str, kind: &str) -> bool {
    resource::Gvk::new(api_version, kind).is_cluster_scoped()
}
