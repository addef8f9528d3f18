//! What keeps a pass from doing its work. What it looks after stays as it is.

use super::dependencies;
use super::events::Severity;
use crate::cluster;

#[derive(Debug)]
pub(crate) struct Obstacle {
    pub(crate) reason: &'static str,
    pub(crate) message: String,
    pub(crate) outlook: Outlook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outlook {
    /// Nothing is wrong: another object is on its way, and will wake this one.
    Expected,
    /// Another object is in trouble, and will wake this one when that changes.
    Watched,
    /// Trying again may help.
    Passing,
    /// Only a change to the spec helps.
    Stalled,
}

impl Obstacle {
    pub(crate) fn expected(message: String) -> Self {
        Self { reason: "Progressing", message, outlook: Outlook::Expected }
    }

    pub(crate) fn watched(reason: &'static str, message: String) -> Self {
        Self { reason, message, outlook: Outlook::Watched }
    }

    pub(crate) fn passing(reason: &'static str, message: String) -> Self {
        Self { reason, message, outlook: Outlook::Passing }
    }

    pub(crate) fn stalled(reason: &'static str, message: String) -> Self {
        Self { reason, message, outlook: Outlook::Stalled }
    }

    /// Waiting for a dependency is routine.
    pub(crate) fn severity(&self) -> Severity {
        if self.reason == dependencies::NOT_READY { Severity::Normal } else { Severity::Warning }
    }

    pub(crate) fn unsupported(field: &str) -> Self {
        Self::stalled("UnsupportedField", format!("pawl does not support {field}"))
    }
}

impl From<cluster::Error> for Obstacle {
    fn from(error: cluster::Error) -> Self {
        Self::passing("ReconcileError", error.to_string())
    }
}
