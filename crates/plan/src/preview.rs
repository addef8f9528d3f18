//! What a controller expects of its next pass.

use pawl_base::redact::Redactor;
use pawl_cluster::{Error, Object, ObjectId, difference};
use serde_json::Value;

/// Of one HelmRelease or Kustomization. It holds secrets.
#[derive(Default)]
pub struct Preview {
    /// One for each object that it wants, changed or not.
    pub transitions: Vec<Transition>,
    /// The objects that it has and no longer wants, as they are now. Some may be handed over or held.
    pub dropped: Vec<(ObjectId, Value)>,
    /// A phrase for each hook that would run.
    pub hooks: Vec<String>,
    pub redactor: Redactor,
}

pub struct Transition {
    pub id: ObjectId,
    /// Null where the object does not exist.
    pub before: Value,
    pub after: Value,
    pub outlook: Outlook,
}

/// How writing an object would go.
#[derive(Clone, Debug, PartialEq)]
pub enum Outlook {
    /// The API server has accepted a dry run, or judged a deletion.
    Accepted,
    /// There was no cluster to ask.
    Unasked,
    /// A dry run was impossible, for this reason.
    Unknown(String),
    /// The object would be deleted and made again, to change an immutable field.
    Recreated,
    /// It would wait for a person, with this message.
    Held(String),
    Refused {
        message: String,
        is_immutable: bool,
    },
}

impl Transition {
    pub fn is_change(&self) -> bool {
        !matches!(self.outlook, Outlook::Accepted | Outlook::Unasked)
            || difference::without_server_fields(&self.before)
                != difference::without_server_fields(&self.after)
    }
}

impl Outlook {
    /// Why a dry run's refusal says nothing about `object`, if what it lacks may come first. `beside` is applied with it.
    pub fn of_premature(
        object: &Object,
        live: &Value,
        error: &Error,
        beside: &[&Object],
    ) -> Option<Self> {
        let has_crd = beside.iter().any(|crd| crd.defines(&object.id));
        let why = match error {
            Error::UnknownKind { served, .. } if served.is_none() || has_crd => {
                "its CRD is not there yet"
            }
            _ if live.is_null() && error.is_not_found() => {
                "its namespace, or something that it names, is not there yet"
            }
            _ if has_crd && error.to_string().contains("not declared in schema") => {
                "its CRD does not have these fields yet"
            }
            _ => return None,
        };
        Some(Self::Unknown(format!("{why}, so the API server has not checked it")))
    }
}
