//! `helm.toolkit.fluxcd.io/v2`: the HelmRelease.

mod actions;
mod objects;
mod spec;
mod status;

pub use actions::*;
pub use objects::*;
pub use spec::*;
pub use status::*;

/// With the value `reinstall`, RetryOnFailure uninstalls a failed first install before it tries again.
pub const INSTALL_RETRY: &str = "pawl.dev/install-retry";
/// With the value `enabled`, an object whose immutable field changed is deleted and made again.
pub const RECREATE: &str = "pawl.dev/recreate";
/// With the value `enabled`, drift correction also removes the fields that people have added with kubectl.
pub const REMOVE_EXTRA_FIELDS: &str = "pawl.dev/remove-extra-fields";
/// The label that names the HelmRelease behind an object.
pub const NAME_LABEL: &str = "helm.toolkit.fluxcd.io/name";
/// The label that names the namespace of the HelmRelease behind an object.
pub const NAMESPACE_LABEL: &str = "helm.toolkit.fluxcd.io/namespace";
