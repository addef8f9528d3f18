//! Changes that wait for a person or for a time: `pawl.dev/approval`, `pawl.dev/window`, and a rollback by hand.
//!
//! One annotation names the one change that may go ahead. `pawl approve` writes it, and so does the controller before it
//! begins a change inside a window. So a change that has begun is finished, retried and remediated whatever the time.

use jiff::Timestamp;
use kube::core::ObjectMeta;
use pawl_api::meta::{APPROVAL, APPROVED_CHANGE, Condition, WINDOW};
use pawl_api::{Key, Reconciled};
use pawl_base::Window;
use pawl_base::digest;
use pawl_cluster::Error;
use serde::Serialize;

use super::{ConditionType, Report, Requeue, Store, Stored};

const APPROVAL_REQUIRED: &str = "ApprovalRequired";
const OUTSIDE_WINDOW: &str = "OutsideWindow";
pub const ROLLED_BACK: &str = "RolledBack";
const BEFORE_OPENING: &str = ", which opens at ";
const BEFORE_DIGEST: &str = " (change ";

/// Identifies what one object is to become.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangeId(String);

/// Why a change waits.
#[derive(Clone, Debug, PartialEq)]
pub struct Restriction {
    pub reason: &'static str,
    /// It continues the words "The change".
    pub why: String,
    /// When it ends by itself.
    until: Option<Timestamp>,
}

#[derive(Clone)]
pub struct HeldChange {
    pub id: ChangeId,
    pub restriction: Restriction,
}

fn annotation<'a>(meta: &'a ObjectMeta, name: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(name).map(|text| text.trim())
}

impl ChangeId {
    pub fn of(meta: &ObjectMeta, inputs: &impl Serialize) -> Self {
        Self(digest::hex_of(&digest::of_json(&(&meta.uid, inputs)))[..24].to_owned())
    }

    /// An approval of the same inputs after a rollback counts too.
    fn is_approved(&self, meta: &ObjectMeta) -> bool {
        annotation(meta, APPROVED_CHANGE)
            .is_some_and(|it| it == self.0 || it.starts_with(&format!("{self}-")))
    }

    pub fn hold(&self, meta: &ObjectMeta, now: Timestamp) -> Option<HeldChange> {
        let restriction = Restriction::of(meta, now).filter(|_| !self.is_approved(meta))?;
        Some(HeldChange { id: self.clone(), restriction })
    }

    /// The hold after the rollback that made `revision`. No approval from before that rollback releases it.
    pub fn hold_after_rollback(&self, meta: &ObjectMeta, revision: u32) -> Option<HeldChange> {
        let id = Self(format!("{self}-{revision}"));
        let why = "was rolled back by hand, and waits for a new spec, chart or values".to_owned();
        let restriction = Restriction { reason: ROLLED_BACK, why, until: None };
        (!id.is_approved(meta)).then_some(HeldChange { id, restriction })
    }
}

impl std::fmt::Display for ChangeId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl Restriction {
    /// What an object's annotations say to a new change. An annotation that cannot be read holds it.
    pub fn of(meta: &ObjectMeta, now: Timestamp) -> Option<Self> {
        let (reason, why, until) = match (annotation(meta, APPROVAL), annotation(meta, WINDOW)) {
            (None, None) => return None,
            (Some(value), _) if value.eq_ignore_ascii_case("required") => {
                (APPROVAL_REQUIRED, "needs approval".to_owned(), None)
            }
            (Some(value), _) => (
                APPROVAL_REQUIRED,
                format!("waits, since {APPROVAL} is {value:?} and not \"required\""),
                None,
            ),
            (None, Some(text)) => match text.parse::<Window>() {
                Ok(window) if window.contains(now) => return None,
                Ok(window) => {
                    let opening = window.next_opening(now);
                    let when =
                        opening.map(|it| format!("{BEFORE_OPENING}{it:.0}")).unwrap_or_default();
                    (OUTSIDE_WINDOW, format!("waits for the window {text:?}{when}"), opening)
                }
                Err(error) => {
                    (OUTSIDE_WINDOW, format!("waits, since {WINDOW} cannot be read: {error}"), None)
                }
            },
        };
        Some(Self { reason, why, until })
    }
}

impl<K: Reconciled> Report<K> {
    /// Ends a pass whose change waits. `what` is one or more sentences that say what the change is.
    pub fn hold_change(
        &mut self,
        held: &HeldChange,
        what: &str,
        interval: pawl_api::Duration,
    ) -> Requeue {
        let Restriction { reason, why, until } = &held.restriction;
        let command = approve_command(&K::kind(&()), &Key::of(self.object()), &held.id.0);
        let message = format!(
            "The change {why}. {}. To release it, run {command}",
            self.redactor.redact(what)
        );
        self.set_held(Some((reason, message.clone())));
        self.progress(reason, &message);
        self.handle_request();
        // Timers stand still while a machine sleeps, so a far opening is not left to one timer.
        let next_look = Timestamp::now().checked_add(interval.get()).ok();
        until
            .filter(|it| next_look.is_none_or(|next| *it < next))
            .map_or(Requeue::Interval(interval), Requeue::At)
    }

    /// Removes the Held condition if it is about a change, and returns whether it was.
    pub fn release_change(&mut self) -> bool {
        let was_held = ConditionType::Held.find(self.conditions()).is_some_and(is_of_change);
        if was_held {
            self.set_held(None);
        }
        was_held
    }
}

impl<K: Stored> Store<K> {
    /// Records that a change goes ahead, in place of any other approval. Call it before the change's first write.
    pub async fn admit(&self, object: &K, id: &ChangeId) -> Result<(), Error> {
        let present = self.get(&Key::of(object));
        let meta = present.as_deref().unwrap_or(object).meta();
        let is_controlled = [APPROVAL, WINDOW].iter().any(|name| annotation(meta, name).is_some());
        if id.is_approved(meta) || !is_controlled && annotation(meta, APPROVED_CHANGE).is_none() {
            return Ok(());
        }
        self.annotate(object, APPROVED_CHANGE, is_controlled.then_some(&id.0)).await
    }
}

/// Whether a Held condition is about a whole change, and not about deletions.
pub fn is_of_change(held: &Condition) -> bool {
    [APPROVAL_REQUIRED, OUTSIDE_WINDOW, ROLLED_BACK].contains(&&*held.reason)
}

/// Whether a Held condition waits for a window that will open.
pub fn ends_by_itself(held: &Condition) -> bool {
    held.reason == OUTSIDE_WINDOW && held.message.contains(BEFORE_OPENING)
}

/// The end of a Held condition's message.
pub fn approve_command(kind: &str, Key { namespace, name }: &Key, digest: &str) -> String {
    let kind = if kind == "HelmRelease" { "hr" } else { "ks" };
    format!("`pawl approve {kind} {name} -n {namespace}`{BEFORE_DIGEST}{digest})")
}

/// What `pawl approve` must write. `None` if no approval releases the hold.
pub fn digest_in(held: &Condition) -> Option<&str> {
    held.message.rsplit_once(BEFORE_DIGEST)?.1.strip_suffix(')')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meta(annotations: &[(&str, &str)]) -> ObjectMeta {
        let annotations =
            annotations.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        ObjectMeta {
            uid: Some("a".into()),
            annotations: Some(annotations.collect()),
            ..ObjectMeta::default()
        }
    }

    #[test]
    fn only_the_approved_change_passes_a_restriction() {
        let monday_noon = "2029-01-01T12:00:00Z".parse().unwrap();
        let [this, other] = ["this", "other"].map(|inputs| ChangeId::of(&meta(&[]), &inputs));
        let (open, closed) = ((WINDOW, "Mon 09:00-16:00"), (WINDOW, "Tue 09:00-16:00"));
        for (annotations, expected) in [
            (vec![], None),
            (vec![open], None),
            (vec![closed], Some("opens at 2029-01-02T09:00:00Z")),
            (vec![(WINDOW, "")], Some("cannot be read")),
            (vec![(WINDOW, "Mon 09:00-16:00 Berlin")], Some("not a time zone")),
            (vec![(APPROVAL, "Required "), open], Some("needs approval")),
            (vec![(APPROVAL, "false")], Some("is \"false\" and not")),
            (vec![(APPROVAL, "required"), closed, (APPROVED_CHANGE, &this.0)], None),
            (vec![(APPROVAL, "required"), (APPROVED_CHANGE, &other.0)], Some("needs approval")),
            (vec![(APPROVAL, "required"), (APPROVED_CHANGE, "")], Some("needs approval")),
        ] {
            let why = this.hold(&meta(&annotations), monday_noon).map(|held| held.restriction.why);
            assert_eq!(why.is_some(), expected.is_some(), "{annotations:?}");
            assert!(why.iter().all(|why| why.contains(expected.unwrap())), "{why:?}");
        }
    }

    #[test]
    fn an_approval_from_before_a_rollback_does_not_release_its_hold() {
        let id = ChangeId::of(&meta(&[]), &"inputs");
        let held = id.hold_after_rollback(&meta(&[(APPROVED_CHANGE, &id.0)]), 3).unwrap();
        let approved = meta(&[(APPROVAL, "required"), (APPROVED_CHANGE, &held.id.0)]);
        assert!(id.hold_after_rollback(&approved, 3).is_none());
        assert!(id.hold(&approved, Timestamp::UNIX_EPOCH).is_none());
        assert!(id.hold_after_rollback(&approved, 30).is_some());
    }
}
