//! Versions and version ranges as Helm reads them: the dialect of Masterminds semver v3.
//!
//! ```
//! use pawl_semver::{Constraints, Version};
//!
//! let cluster = Version::parse("v1.30.2-gke.1")?;
//! assert!(Constraints::parse(">=1.23.0-0")?.matches(&cluster));
//! // A prerelease matches only a range that names a prerelease itself.
//! assert!(!Constraints::parse(">=1.23.0")?.matches(&cluster));
//! # Ok::<(), pawl_semver::Error>(())
//! ```

#![warn(missing_docs)]

mod constraints;
mod version;

pub use constraints::Constraints;
pub use version::Version;

/// Why a text is not a version or a range.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text is not a version.
    #[error("invalid semantic version {text:?}: {reason}")]
    Version {
        /// The text as given.
        text: String,
        /// The rule that it breaks.
        reason: &'static str,
    },
    /// The text is not a range.
    #[error("improper constraint: {0:?}")]
    Constraint(String),
}
