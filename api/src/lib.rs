//! The custom resources that pawl reconciles, with their defaults. No I/O.
//!
//! The kinds outside `pawl.dev` are Flux's, field for field. Doc comments on fields become the descriptions in the CRDs.

#![warn(missing_docs)]
#![expect(clippy::duplicated_attributes, reason = "kube's printcolumn is repeated for each column")]

/// Declares structs that are part of a resource: camelCase, empty fields left out, room for new fields.
macro_rules! resource_parts {
    ($($item:item)*) => {$(
        #[serde_with::apply(
            Option => #[serde(default, skip_serializing_if = "Option::is_none")],
            Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")],
            BTreeMap => #[serde(default, skip_serializing_if = "BTreeMap::is_empty")],
            bool => #[serde(default, skip_serializing_if = "crate::is_default")],
            i64 => #[serde(default, skip_serializing_if = "crate::is_default")],
        )]
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        $item
    )*};
}

/// Declares enums that stand for a field's fixed choices. They print as they are written in a manifest.
macro_rules! choices {
    ($($(#[$meta:meta])* pub enum $name:ident $variants:tt)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub enum $name $variants

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}

mod crds;
mod duration;
pub mod etcd;
pub mod generator;
pub mod helm;
pub mod image;
mod key;
pub mod kustomize;
pub mod meta;
pub mod notification;
mod reconciled;
pub mod rollout;
pub mod source;

pub use crds::crds;
pub use duration::{Duration, InvalidDuration};
pub use key::Key;
pub use reconciled::{CommonStatus, Reconciled};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
