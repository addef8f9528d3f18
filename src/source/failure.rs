//! Why a source has no new artifact.

use std::fmt::Display;

use jiff::Timestamp;

use crate::runtime::memory::{Refused, SHORTAGE, Shortage};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub(super) reason: &'static str,
    pub(super) message: String,
    pub(super) outlook: Outlook,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outlook {
    /// It needs another object, which is on its way.
    Waiting,
    /// Trying again may help.
    Passing,
    /// The server has asked to be left alone until then.
    Throttled(Timestamp),
    /// Only a change of the spec, or of an object that it is watching, helps.
    Stalled,
    /// The spec asks for what pawl cannot do, such as checking a signature, so no artifact may be offered.
    Refused,
}

impl From<Shortage> for Failure {
    fn from(shortage: Shortage) -> Self {
        Self::passing(SHORTAGE, shortage)
    }
}

impl From<Refused> for Failure {
    fn from(refused: Refused) -> Self {
        Self::passing(SHORTAGE, refused)
    }
}

impl Failure {
    pub(super) fn waiting(message: impl Display) -> Self {
        Self { outlook: Outlook::Waiting, ..Self::passing("Progressing", message) }
    }

    pub(super) fn passing(reason: &'static str, message: impl Display) -> Self {
        Self { reason, message: message.to_string(), outlook: Outlook::Passing }
    }

    pub(super) fn stalled(reason: &'static str, message: impl Display) -> Self {
        Self { outlook: Outlook::Stalled, ..Self::passing(reason, message) }
    }

    pub(super) fn unsupported(field: impl Display) -> Self {
        let message = format!("pawl does not support {field}");
        Self { reason: "UnsupportedField", message, outlook: Outlook::Refused }
    }

    /// Errors quote no URL, since it can hold a login.
    pub(super) fn invalid_url(message: impl Display) -> Self {
        Self::stalled("URLInvalid", message)
    }

    pub(super) fn authentication(message: impl Display) -> Self {
        Self::passing("AuthenticationFailed", message)
    }

    pub(super) fn storage(error: std::io::Error) -> Self {
        Self::passing("StorageOperationFailed", format!("cannot use the storage folder: {error}"))
    }

    /// For what upstream content caused: no change of the spec would wake the source when that is mended.
    pub(super) fn passing_as(self, reason: &'static str) -> Self {
        let is_throttled = matches!(self.outlook, Outlook::Throttled(_));
        Self { reason, outlook: if is_throttled { self.outlook } else { Outlook::Passing }, ..self }
    }

    /// Says what was being done.
    pub(super) fn during(self, what: impl Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }
}
