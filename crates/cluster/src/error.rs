//! Errors of requests to the API server.

use pawl_base::{ReconcileError, with_causes};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server answered, and said no.
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    /// No answer came, so the request may or may not have taken effect.
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    /// `served` is the API version in which the cluster does serve the kind, if there is one.
    #[error("the cluster does not serve {kind} in {api_version}; {}", advice(.served.as_deref()))]
    UnknownKind { api_version: Box<str>, kind: Box<str>, served: Option<Box<str>> },
    #[error("the API {0} is registered, but its server is unavailable")]
    ApiUnavailable(String),
    #[error("{0:?} cannot be the name of an object or a namespace")]
    BadName(String),
    #[error("unexpected answer from the API server: {0}")]
    Malformed(#[from] serde_json::Error),
}

fn advice(served: Option<&str>) -> String {
    served.map_or("is its CRD installed?".to_owned(), |it| format!("change its apiVersion to {it}"))
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    /// The message without a long quoted value, such as the whole pod template that the server prints for one field.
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

    /// Whether a 404 is for the resource path itself. The 404 for a missing object includes the object's name.
    pub(crate) fn is_unknown_path(&self) -> bool {
        let names_it = |status: &kube::core::Status| {
            status.details.as_ref().is_some_and(|it| !it.name.is_empty())
        };
        matches!(self, Self::Refused(status) if status.code == 404 && !names_it(status))
    }

    /// Whether etcd rejected the object for its size, which the API server reports as an internal error.
    fn is_too_large(&self) -> bool {
        const PHRASES: [&str; 2] =
            ["etcdserver: request is too large", "send message larger than max"];
        matches!(self, Self::Refused(status) if PHRASES.iter().any(|it| status.message.contains(it)))
    }

    /// Whether the server could not process the request, so that the error says nothing about the request itself.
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

    /// Whether a watch must give up its resourceVersion. After an etcd restore, an unknown version gets a 504.
    pub(crate) fn has_lost_position(&self) -> bool {
        !self.is_outage() || self.code() == Some(504)
    }

    /// Whether a UID precondition failed, because another object now has the name.
    pub(crate) fn is_other_object(&self) -> bool {
        self.code() == Some(409) && self.to_string().contains("UID in ")
    }

    /// Whether a webhook or a policy has looked at the object and said no.
    pub(crate) fn is_denied_by_admission(&self) -> bool {
        const JUDGES: [&str; 2] = ["admission webhook", "ValidatingAdmissionPolicy"];
        matches!(self, Self::Refused(status) if JUDGES.iter().any(|it| status.message.contains(it)))
    }

    /// Whether the object itself is invalid, as opposed to being denied by a quota or an admission controller.
    pub fn is_invalid_object(&self) -> bool {
        let Self::Refused(status) = self else { return false };
        let says = |words| status.message.contains(words);
        // A port or IP that is in use may yet be freed by another object of the same release.
        let is_taken = says("already allocated");
        // Server-side apply reports a field that the schema lacks as an internal error.
        !self.is_denied_by_admission()
            && !is_taken
            && (matches!(status.code, 400 | 422)
                || self.is_too_large()
                || says("failed to create typed patch object"))
    }

    /// Whether the change is to an immutable field, and so needs the object to be deleted and recreated.
    pub fn is_immutable_field(&self) -> bool {
        const PHRASES: [&str; 5] = [
            "is immutable",
            "may not change",
            "may not be changed",
            "are forbidden",
            "cannot change",
        ];
        let says = |phrase: &str| self.to_string().contains(phrase);
        match self.is_denied_by_admission() {
            true => says("is immutable") || says("immutable field"),
            false => self.is_invalid_object() && PHRASES.into_iter().any(says),
        }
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
