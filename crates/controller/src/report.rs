//! The status and the events of one pass. Ready, Reconciling and Stalled follow the kstatus conventions.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use pawl_api::Reconciled;
use pawl_api::meta::ConditionStatus::{self, False, True, Unknown};
use pawl_api::meta::{Condition, REQUESTED_AT, generation};
use pawl_base::redact::Redactor;
use pawl_base::{ErrorKind, ReconcileError};
use pawl_cluster::Error;

use super::ConditionType::{self, Held, Ready, Reconciling, Stalled};
use super::{Conditions, DEPENDENCY_NOT_READY, Event, Severity, Store, Stored, blocking_hold};

pub type Annotations = BTreeMap<String, String>;
type Annotator<S> = Box<dyn Fn(&S) -> Annotations + Send + Sync>;

/// When a condition that keeps its status gets another event.
#[derive(Clone, Copy)]
pub enum Repeat {
    OnNewMessage,
    /// For a kind whose messages follow every twitch of a pod.
    OnNewReason,
}

/// Every message that is given to it is redacted.
pub struct Report<K: Reconciled> {
    pub status: K::Status,
    pub redactor: Redactor,
    /// The object as the pass found it.
    object: Arc<K>,
    /// The status as it was last written.
    published: K::Status,
    repeat: Repeat,
    annotate: Annotator<K::Status>,
    unsent: Vec<(Event, Subject)>,
}

/// What an event tells of.
#[derive(PartialEq)]
enum Subject {
    /// Something that was done. No later pass would tell of it.
    Action,
    /// A change of a condition. If the status cannot be written, the next pass finds the same change.
    Condition,
}

impl<K: Reconciled> Report<K> {
    pub fn new(object: Arc<K>, repeat: Repeat) -> Self {
        let status = object.status().cloned().unwrap_or_default();
        Self {
            published: status.clone(),
            status,
            redactor: Redactor::default(),
            object,
            repeat,
            annotate: Box::new(|_| Annotations::new()),
            unsent: Vec::new(),
        }
    }

    pub fn object(&self) -> &K {
        &self.object
    }

    pub fn generation(&self) -> i64 {
        generation(&*self.object)
    }

    /// The token of the reconcile request that the pass found.
    pub fn request(&self) -> Option<&String> {
        self.object.annotations().get(REQUESTED_AT)
    }

    pub fn conditions(&self) -> &[Condition] {
        K::conditions_in(&self.status)
    }

    /// The work is done. Returns whether Ready has changed.
    pub fn succeed(&mut self, reason: &str, message: &str) -> bool {
        self.settle();
        self.handle_request();
        self.set(Ready, True, reason, message)
    }

    /// The work is under way, and its outcome is open.
    pub fn progress(&mut self, reason: &str, message: &str) {
        self.reconciling(message);
        self.set(Ready, Unknown, reason, message);
    }

    /// Giving it the same error again changes nothing.
    pub fn fail(&mut self, ReconcileError { reason, message, kind }: &ReconcileError) {
        if *kind == ErrorKind::Waiting {
            self.progress(reason, message);
            // A hold waits for a person, who may be the one waiting for the answer to a request.
            if blocking_hold(self.conditions()).is_some() {
                self.handle_request();
            }
            return;
        }
        let is_routine = *reason == DEPENDENCY_NOT_READY;
        let severity = if is_routine { Severity::Normal } else { Severity::Warning };
        self.set_with_event(Ready, False, severity, reason, message);
        self.handle_request();
        match kind {
            ErrorKind::Stalled => self.stall(reason, message),
            _ => self.retrying(message),
        }
    }

    /// Work is under way. This and the next three leave Ready as it is.
    pub fn reconciling(&mut self, message: &str) {
        self.remove(Stalled);
        self.set(Reconciling, True, "Progressing", message);
    }

    /// The work has failed, and will be tried again.
    pub fn retrying(&mut self, message: &str) {
        self.remove(Stalled);
        self.set(Reconciling, True, "ProgressingWithRetry", message);
    }

    /// The work has failed, and waits for a person.
    pub fn stall(&mut self, reason: &str, message: &str) {
        self.remove(Reconciling);
        self.set(Stalled, True, reason, message);
        self.observe_generation();
    }

    /// No work is left for this generation.
    pub fn settle(&mut self) {
        self.remove(Stalled);
        self.remove(Reconciling);
        self.observe_generation();
    }

    pub fn observe_generation(&mut self) {
        *K::common_status(&mut self.status).observed_generation = self.generation();
    }

    /// Tells whoever has asked for a reconciliation that the status holds the answer.
    pub fn handle_request(&mut self) {
        if let Some(token) = self.request().cloned() {
            *K::common_status(&mut self.status).last_handled_reconcile_at = Some(token);
        }
        for (annotation, handled) in K::other_requests(&mut self.status) {
            *handled = self.object.annotations().get(annotation).cloned().or(handled.take());
        }
    }

    /// Sets Held to a reason and a message, or removes it. The message holds the token for `pawl approve`,
    /// which must not be masked, so the caller redacts the rest.
    pub fn hold(&mut self, hold: Option<(&str, String)>) {
        let Some((reason, message)) = hold else { return self.remove(Held) };
        if self.conditions_at(Timestamp::now()).set(Held, True, reason, &message) {
            self.notify_of_condition(Severity::Warning, reason, &message);
        }
    }

    /// Returns whether the condition has changed.
    pub fn set(
        &mut self,
        kind: ConditionType,
        status: ConditionStatus,
        reason: &str,
        message: &str,
    ) -> bool {
        self.set_since(Timestamp::now(), kind, status, reason, message)
    }

    /// The same, with the transition time that the condition gets if it has changed.
    pub fn set_since(
        &mut self,
        time: Timestamp,
        kind: ConditionType,
        status: ConditionStatus,
        reason: &str,
        message: &str,
    ) -> bool {
        let message = self.redactor.redact(message);
        self.conditions_at(time).set(kind, status, reason, &message)
    }

    /// Sets a condition, with an event if that is news. Returns whether it is.
    pub fn set_with_event(
        &mut self,
        kind: ConditionType,
        status: ConditionStatus,
        severity: Severity,
        reason: &str,
        message: &str,
    ) -> bool {
        let has_new_reason = kind.find(self.conditions()).is_none_or(|old| old.reason != reason);
        let has_changed = self.set(kind, status, reason, message);
        let is_news = match self.repeat {
            Repeat::OnNewMessage => has_changed,
            Repeat::OnNewReason => has_new_reason,
        };
        if is_news {
            self.notify_of_condition(severity, reason, message);
        }
        is_news
    }

    pub fn remove(&mut self, kind: ConditionType) {
        self.conditions_at(Timestamp::now()).remove(kind);
    }

    /// An event about something that was done.
    pub fn notify(&mut self, severity: Severity, reason: &str, message: &str) {
        self.queue(Subject::Action, severity, reason, message);
    }

    /// An event about a change of the status.
    pub fn notify_of_condition(&mut self, severity: Severity, reason: &str, message: &str) {
        self.queue(Subject::Condition, severity, reason, message);
    }

    /// Each event from now on gets the annotations that this gives for the status of that moment.
    pub fn annotate_events(
        &mut self,
        annotate: impl Fn(&K::Status) -> Annotations + Send + Sync + 'static,
    ) {
        self.annotate = Box::new(annotate);
    }

    pub(crate) fn drop_condition_events(&mut self) {
        self.unsent.retain(|(_, subject)| *subject == Subject::Action);
    }

    fn queue(&mut self, subject: Subject, severity: Severity, reason: &str, message: &str) {
        let event = Event::new(severity, reason, self.redactor.redact(message));
        self.unsent.push((Event { annotations: (self.annotate)(&self.status), ..event }, subject));
    }

    fn conditions_at(&mut self, now: Timestamp) -> Conditions<'_> {
        let generation = self.generation();
        Conditions { list: K::common_status(&mut self.status).conditions, generation, now }
    }
}

impl<K: Stored + Reconciled> Store<K> {
    /// Writes the status if it has changed, and then sends the events. If the write fails, they are kept.
    pub async fn publish(&self, report: &mut Report<K>) -> Result<(), Error> {
        if report.status != report.published {
            self.note_readiness(&report.object, Ready.is_true(report.conditions()));
            let written = self.write_status(&report.object, &report.status).await?;
            report.published = written.status().cloned().unwrap_or_default();
        }
        self.send_events(report).await;
        Ok(())
    }

    pub(crate) async fn send_events(&self, report: &mut Report<K>) {
        for (event, _) in std::mem::take(&mut report.unsent) {
            self.announce(&report.object, event).await;
        }
    }
}
