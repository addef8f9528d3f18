//! `image.toolkit.fluxcd.io/v1`: which tags an image has, which of them to use, and where to write it.

mod automation;
mod policy;
mod repository;

pub use automation::*;
pub use policy::*;
pub use repository::*;

/// On an ImagePolicy: how old an image must be to be chosen.
pub const MIN_AGE: &str = "pawl.dev/min-age";
/// On an ImagePolicy: a Secret with the cosign keys of which one must have signed the image.
pub const VERIFY_SECRET: &str = "pawl.dev/verify-secret";
/// On an ImageUpdateAutomation: the kind of forge on which to open a pull request from the push branch.
pub const PULL_REQUEST: &str = "pawl.dev/pull-request";
