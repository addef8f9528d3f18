//! What keeps a pass from getting to the release at all. The release itself stays as it is.

use crate::cluster;

#[derive(Debug)]
pub(super) struct Obstacle {
    pub(super) reason: &'static str,
    pub(super) message: String,
    pub(super) outlook: Outlook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outlook {
    /// Nothing is wrong: another object is on its way, and will wake the release.
    Expected,
    /// Another object is in trouble, and will wake the release when that changes.
    Watched,
    /// Trying again may help.
    Passing,
    /// Only a change to the HelmRelease helps.
    Stalled,
}

impl Obstacle {
    pub(super) fn expected(message: String) -> Self {
        Self { reason: "Progressing", message, outlook: Outlook::Expected }
    }

    pub(super) fn watched(reason: &'static str, message: String) -> Self {
        Self { reason, message, outlook: Outlook::Watched }
    }

    pub(super) fn passing(reason: &'static str, message: String) -> Self {
        Self { reason, message, outlook: Outlook::Passing }
    }

    pub(super) fn stalled(reason: &'static str, message: String) -> Self {
        Self { reason, message, outlook: Outlook::Stalled }
    }

    pub(super) fn unsupported(field: &str) -> Self {
        Self::stalled("UnsupportedField", format!("pawl does not support {field}"))
    }
}

impl From<cluster::Error> for Obstacle {
    fn from(error: cluster::Error) -> Self {
        Self::passing("ReconcileError", error.to_string())
    }
}

impl From<super::storage::Error> for Obstacle {
    fn from(error: super::storage::Error) -> Self {
        Self::passing("StateError", error.to_string())
    }
}
