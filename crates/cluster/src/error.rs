//! Why a request to the API server came to nothing.

use pawl_base::{ReconcileError, with_causes};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server answered, and said no.
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    /// No answer came, so the request may or may not have taken effect.
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("the cluster does not serve {kind} in {api_version}; is its CRD installed?")]
    UnknownKind { api_version: String, kind: String },
    #[error("the API {0} is registered, but its server is unavailable")]
    ApiUnavailable(String),
    #[error("{0:?} cannot be the name of an object or a namespace")]
    BadName(String),
    #[error("unexpected answer from the API server: {0}")]
    Malformed(#[from] serde_json::Error),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    /// The server prints a whole pod template between a field's name and what is wrong with it.
    pub fn brief(&self) -> String {
        const LONGEST_QUOTE: usize = 200;
        let message = self.to_string();
        let parts = message
            .split_once("Invalid value: ")
            .and_then(|(head, rest)| Some((head, rest.rsplit_once("}: ")?)));
        match parts {
            Some((head, (quote, tail))) if quote.len() > LONGEST_QUOTE => format!("{head}{tail}"),
            _ => message,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The 404 for an object that is missing gives its name.
    pub(crate) fn is_unknown_path(&self) -> bool {
        let names_it = |status: &kube::core::Status| {
            status.details.as_ref().is_some_and(|it| !it.name.is_empty())
        };
        matches!(self, Self::Refused(status) if status.code == 404 && !names_it(status))
    }

    /// The API server passes etcd's refusal on as an internal error.
    fn is_too_large(&self) -> bool {
        const PHRASES: [&str; 2] =
            ["etcdserver: request is too large", "send message larger than max"];
        matches!(self, Self::Refused(status) if PHRASES.iter().any(|it| status.message.contains(it)))
    }

    /// The request was not judged, so it says nothing about what was asked for.
    pub fn is_outage(&self) -> bool {
        match self {
            _ if self.is_too_large() => false,
            Self::Refused(status) if status.code == 500 => {
                ["etcdserver:", "rpc error:"].iter().any(|it| status.message.starts_with(it))
            }
            Self::Refused(status) => matches!(status.code, 401 | 408 | 429 | 502..=504),
            other => matches!(other, Self::Unreachable(_)),
        }
    }

    /// Of a watch. 504 is also the answer to a position that etcd no longer has, after a restore.
    pub(crate) fn has_lost_position(&self) -> bool {
        !self.is_outage() || self.code() == Some(504)
    }

    /// The name now belongs to another object than the one whose UID the request gave.
    pub(crate) fn is_other_object(&self) -> bool {
        self.code() == Some(409) && self.to_string().contains("UID in ")
    }

    /// The object itself is wrong, whatever quotas and admission controllers may say later.
    pub fn is_invalid_object(&self) -> bool {
        let Self::Refused(status) = self else { return false };
        let says = |words| status.message.contains(words);
        let by_admission = says("admission webhook") || says("ValidatingAdmissionPolicy");
        // An earlier object of the same release may yet give the port or address up.
        let is_taken = says("already allocated");
        // Server-side apply reports a field that the schema lacks as an internal error.
        !by_admission
            && !is_taken
            && (matches!(status.code, 400 | 422)
                || self.is_too_large()
                || says("failed to create typed patch object"))
    }

    /// Only deleting the object and making it again would get this change in.
    pub fn is_immutable_field(&self) -> bool {
        const PHRASES: [&str; 5] = [
            "is immutable",
            "may not change",
            "may not be changed",
            "are forbidden",
            "cannot change",
        ];
        self.is_invalid_object() && PHRASES.iter().any(|phrase| self.to_string().contains(phrase))
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            kube::Error::SerdeError(error) => Self::Malformed(error),
            kube::Error::Service(error) => Self::Unreachable(with_causes(&*error)),
            other => Self::Unreachable(with_causes(&other)),
        }
    }
}

/// Turns "not found" into `None`.
pub(crate) fn optional<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

impl From<Error> for ReconcileError {
    fn from(error: Error) -> Self {
        Self::transient("ReconcileError", error)
    }
}
