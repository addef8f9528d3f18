//! A plan holds nothing secret: each part is masked as it is added.

use pawl_base::redact::Redactor;
use pawl_cluster::{ObjectId, difference};
use serde::Serialize;
use serde_json::{Value, json};

use super::dangers::{self, DangerKind};
use super::fields::{self, Field};
use super::{Outlook, Transition, mask};

/// Its JSON is documented in docs/plan.md.
#[derive(Default, Serialize)]
pub struct Plan {
    pub(crate) failures: Vec<Note>,
    pub(crate) dangers: Vec<Danger>,
    pub(crate) unknowns: Vec<Note>,
    pub(crate) changes: Vec<Change>,
}

#[derive(Serialize)]
pub(crate) struct Note {
    pub(crate) object: ObjectId,
    pub(crate) message: String,
}

#[derive(Serialize)]
pub(crate) struct Danger {
    pub(crate) kind: DangerKind,
    #[serde(flatten)]
    pub(crate) note: Note,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Change {
    pub(crate) action: Action,
    pub(crate) object: ObjectId,
    pub(crate) owner: Option<ObjectId>,
    pub(crate) held: bool,
    pub(crate) only_version_labels: bool,
    pub(crate) fields: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Action {
    Create,
    Update,
    Replace,
    Delete,
}

impl Plan {
    /// Adds a transition, if it changes anything. The redactors know the secrets of its two sides.
    pub fn add(
        &mut self,
        owner: Option<&ObjectId>,
        transition: Transition,
        redactors: [&Redactor; 2],
    ) {
        if !transition.is_change() {
            return;
        }
        let dangers = dangers::of(&transition);
        let Transition { id, before, after, outlook } = transition;
        let action = match &outlook {
            _ if before.is_null() => Action::Create,
            _ if after.is_null() => Action::Delete,
            Outlook::Recreated | Outlook::Held(_) => Action::Replace,
            _ => Action::Update,
        };
        let redactor = redactors[usize::from(action != Action::Delete)];
        for (kind, message) in dangers {
            self.danger(kind, &id, &message, redactor);
        }
        match &outlook {
            Outlook::Unknown(why) => self.unknown(&id, why, redactor),
            Outlook::Refused { message, .. } => return self.fail(&id, message, redactor),
            _ => {}
        }
        let [mut before, mut after] =
            [before, after].map(|state| difference::without_server_fields(&state));
        mask(&id, &mut before, &mut after, redactors);
        let fields = match action {
            Action::Delete => Vec::new(),
            Action::Create => fields::differences(&json!({}), &without_identity(after)),
            Action::Update | Action::Replace => fields::differences(&before, &after),
        };
        self.changes.push(Change {
            only_version_labels: action == Action::Update
                && !fields.is_empty()
                && fields.iter().all(Field::is_version_label),
            held: matches!(outlook, Outlook::Held(_)),
            object: shown(&id, redactor),
            owner: owner.map(|owner| shown(owner, redactor)),
            action,
            fields,
        });
    }

    /// `message` continues the object's name, as do those of `unknown`.
    pub fn danger(&mut self, kind: DangerKind, id: &ObjectId, message: &str, redactor: &Redactor) {
        let place = self.dangers.partition_point(|it| it.kind <= kind);
        self.dangers.insert(place, Danger { kind, note: Note::new(id, message, redactor) });
    }

    pub fn unknown(&mut self, id: &ObjectId, message: &str, redactor: &Redactor) {
        self.unknowns.push(Note::new(id, message, redactor));
    }

    pub fn fail(&mut self, id: &ObjectId, message: &str, redactor: &Redactor) {
        self.failures.push(Note::new(id, message, redactor));
    }

    /// Says that the restart of this StatefulSet, if it has one, is that of an etcd under a RolloutPolicy.
    pub fn mark_as_etcd(&mut self, id: &ObjectId) {
        let is_its_restart = |it: &Danger| {
            it.kind == DangerKind::Restart && it.note.object.identity() == id.identity()
        };
        if let Some(place) = self.dangers.iter().position(is_its_restart) {
            self.dangers.remove(place);
            self.danger(
                DangerKind::EtcdRollout,
                id,
                "has its members replaced one at a time",
                &Redactor::default(),
            );
        }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.dangers.is_empty()
    }

    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn json(&self) -> String {
        let mut whole = json!(self);
        let [create, update, replace, delete, held] = self.counts();
        whole["summary"] = json!({ "create": create, "update": update, "replace": replace, "delete": delete, "held": held });
        format!("{whole:#}\n")
    }

    /// A held change counts only as held.
    fn counts(&self) -> [usize; 5] {
        let count =
            |action| self.changes.iter().filter(|it| it.action == action && !it.held).count();
        let [create, update, replace, delete] =
            [Action::Create, Action::Update, Action::Replace, Action::Delete].map(count);
        [create, update, replace, delete, self.changes.iter().filter(|it| it.held).count()]
    }

    pub(crate) fn summary(&self) -> String {
        let counts = self.counts().into_iter().zip([
            "to create",
            "to update",
            "to replace",
            "to delete",
            "held",
        ]);
        let parts = Vec::from_iter(
            counts.filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")),
        );
        match (parts.is_empty(), self.failures.len()) {
            (true, 0) if self.unknowns.is_empty() => "No object would change.".to_owned(),
            (true, 0) => "No object is known to change.".to_owned(),
            (true, failures) => format!("Plan: {failures} would fail."),
            (false, 0) => format!("Plan: {}.", parts.join(", ")),
            (false, failures) => format!("Plan: {}, and {failures} would fail.", parts.join(", ")),
        }
    }
}

impl Note {
    fn new(id: &ObjectId, message: &str, redactor: &Redactor) -> Self {
        Self { object: shown(id, redactor), message: redactor.redact(message) }
    }
}

fn shown(id: &ObjectId, redactor: &Redactor) -> ObjectId {
    let [namespace, name] = [&id.namespace, &id.name]
        .map(|it| if redactor.is_secret(it) { redactor.redact(it) } else { it.clone() });
    ObjectId { namespace, name, ..id.clone() }
}

fn without_identity(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|name, _| name != "name" && name != "namespace");
    }
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|name, value| name != "apiVersion" && name != "kind" && *value != json!({}));
    }
    object
}
