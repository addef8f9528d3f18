//! Why a reconciliation could not do its work, and whether to retry.

use std::fmt::Display;

use jiff::Timestamp;

/// The reason and the message go into the object's Ready condition.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ReconcileError {
    pub reason: &'static str,
    pub message: String,
    pub kind: ErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Nothing is wrong: another object is not ready yet. A watch triggers the next reconciliation.
    Waiting,
    /// Another object is missing or has failed. A watch triggers the next reconciliation.
    Blocked,
    /// Trying again may help.
    Transient,
    /// Trying again may help, but a server has asked for a pause until this time.
    Throttled(Timestamp),
    /// Only a change to the spec, or to an object that it refers to, can help.
    Stalled,
    /// The spec asks for something that pawl cannot do, and must not ignore.
    Unsupported,
}

impl ReconcileError {
    pub fn new(kind: ErrorKind, reason: &'static str, message: impl Display) -> Self {
        Self { reason, message: message.to_string(), kind }
    }

    pub fn waiting(message: impl Display) -> Self {
        Self::new(ErrorKind::Waiting, "Progressing", message)
    }

    pub fn blocked(reason: &'static str, message: impl Display) -> Self {
        Self::new(ErrorKind::Blocked, reason, message)
    }

    pub fn transient(reason: &'static str, message: impl Display) -> Self {
        Self::new(ErrorKind::Transient, reason, message)
    }

    pub fn stalled(reason: &'static str, message: impl Display) -> Self {
        Self::new(ErrorKind::Stalled, reason, message)
    }

    pub fn unsupported(field: impl Display) -> Self {
        Self::new(
            ErrorKind::Unsupported,
            "UnsupportedField",
            format!("pawl does not support {field}"),
        )
    }

    /// The message must not quote the URL, which can hold a login.
    pub fn invalid_url(message: impl Display) -> Self {
        Self::stalled("URLInvalid", message)
    }

    pub fn authentication(message: impl Display) -> Self {
        Self::transient("AuthenticationFailed", message)
    }

    pub fn storage(error: std::io::Error) -> Self {
        Self::transient("StorageOperationFailed", format!("cannot use the storage folder: {error}"))
    }

    /// Makes the error retryable, with a new reason. Use it for upstream failures, whose end no watch reports.
    pub fn transient_as(self, reason: &'static str) -> Self {
        let is_throttled = matches!(self.kind, ErrorKind::Throttled(_));
        Self { reason, kind: if is_throttled { self.kind } else { ErrorKind::Transient }, ..self }
    }

    /// Puts what was being done in front of the message.
    pub fn during(self, what: impl Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }
}
