//! The status and the events of one pass. Ready, Reconciling and Stalled follow the kstatus conventions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use kube::ResourceExt;
use pawl_api::meta::ConditionStatus::{self, False, True, Unknown};
use pawl_api::meta::{Condition, REQUESTED_AT, generation};
use pawl_api::{Key, Reconciled};
use pawl_base::redact::Redactor;
use pawl_base::{ErrorKind, ReconcileError};
use pawl_cluster::Error;

use super::ConditionType::{self, Held, Ready, Reconciling, Stalled};
use super::listener::own_metadata;
use super::{
    Background, Conditions, DEPENDENCY_NOT_READY, Event, Observation, Severity, Store, Stored,
    blocking_hold,
};

pub type Annotations = BTreeMap<String, String>;
type Annotator<S> = Box<dyn Fn(&S) -> Annotations + Send + Sync>;

/// When a condition that keeps its status gets another event.
#[derive(Clone, Copy)]
pub enum Repeat {
    OnNewMessage,
    /// For a kind whose messages change with every small change of a pod.
    OnNewReason,
}

/// Collects the status and events of one pass. Every message passed to it is redacted.
pub struct Report<K: Reconciled> {
    pub status: K::Status,
    pub redactor: Redactor,
    /// The object as the pass found it.
    object: Arc<K>,
    /// The status as it was last written.
    published: K::Status,
    repeat: Repeat,
    annotate: Annotator<K::Status>,
    unsent: Vec<Event>,
    began: Instant,
    pub(crate) background: fn(&K) -> Background,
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
            began: Instant::now(),
            background: |_| Background::default(),
        }
    }

    pub fn object(&self) -> &K {
        &self.object
    }

    pub fn generation(&self) -> i64 {
        generation(&*self.object)
    }

    /// The value of the `requestedAt` annotation when the pass began.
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

    /// Records an error in the conditions. Calling it again with the same error changes nothing.
    pub fn fail(&mut self, ReconcileError { reason, message, kind }: &ReconcileError) {
        if *kind == ErrorKind::Waiting {
            self.progress(reason, message);
            // A hold lasts until a person approves, and that person may be waiting for this reconcile request.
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
            ErrorKind::Stalled | ErrorKind::Unsupported => self.stall(reason, message),
            _ => self.retrying(message),
        }
    }

    /// Marks work as under way. This method, `retrying`, `stall` and `settle` leave Ready as it is.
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
        let generation = self.generation();
        if let Some(observed) = K::common_status(&mut self.status).observed_generation {
            *observed = generation;
        }
    }

    /// Copies the request annotations into the status, which tells the requester that they have been handled.
    pub fn handle_request(&mut self) {
        if let Some(token) = self.request().cloned() {
            *K::common_status(&mut self.status).last_handled_reconcile_at = Some(token);
        }
        for (annotation, handled) in K::other_requests(&mut self.status) {
            *handled = self.object.annotations().get(annotation).cloned().or(handled.take());
        }
    }

    /// Sets or removes the Held condition.
    /// The caller must redact the message, since redacting it here could mask the token for `pawl approve`.
    pub fn set_held(&mut self, hold: Option<(&str, String)>) {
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

    /// Like [`Self::set`], with the `lastTransitionTime` to use if the condition changes.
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

    /// Sets a condition, and queues an event if it changed as [`Repeat`] defines. Returns whether it queued one.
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

    /// An event about something that was done. It is sent even if the status write fails, as no later pass would repeat it.
    pub fn notify(&mut self, severity: Severity, reason: &str, message: &str) {
        self.unsent.push(self.event(severity, reason, message));
    }

    /// An event about a change of the status. If the write fails, it is dropped, since the next pass finds the same change.
    pub fn notify_of_condition(&mut self, severity: Severity, reason: &str, message: &str) {
        self.unsent.push(Event { restates_status: true, ..self.event(severity, reason, message) });
    }

    /// Sets a function that computes each later event's annotations from the status at that time.
    pub fn annotate_events(
        &mut self,
        annotate: impl Fn(&K::Status) -> Annotations + Send + Sync + 'static,
    ) {
        self.annotate = Box::new(annotate);
    }

    /// They still go to the log, which may be all that there is while the status cannot be written.
    pub(crate) fn drop_condition_events(&mut self) {
        self.unsent.extract_if(.., |it| it.restates_status).for_each(|event| event.log());
    }

    fn event(&self, severity: Severity, reason: &str, message: &str) -> Event {
        let event = Event::new(severity, reason, self.redactor.redact(message));
        Event { annotations: (self.annotate)(&self.status), ..event }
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
        self.listener().inspect(|listener| listener.observed(self.observation(report)));
        self.send_events(report).await;
        Ok(())
    }

    fn observation(&self, report: &Report<K>) -> Observation {
        // The store has the status that was just written.
        let object = self.get(&Key::of(&*report.object)).unwrap_or_else(|| report.object.clone());
        let mut annotations = (report.annotate)(&report.status);
        annotations.extend(own_metadata(&*report.object));
        Observation {
            involved: self.involved(&*report.object),
            annotations,
            conditions: report.conditions().to_vec(),
            is_suspended: object.is_suspended(),
            background: (report.background)(&object),
            began: report.began,
        }
    }

    pub(crate) async fn send_events(&self, report: &mut Report<K>) {
        for event in std::mem::take(&mut report.unsent) {
            self.announce(&report.object, event).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use pawl_api::source::Bucket;

    use super::*;

    /// Of an object at generation 2, with a request that has not been answered.
    fn report(repeat: Repeat) -> Report<Bucket> {
        let mut object = Bucket::new("a", Default::default());
        object.metadata.generation = Some(2);
        object.annotations_mut().insert(REQUESTED_AT.to_owned(), "now".to_owned());
        Report::new(Arc::new(object), repeat)
    }

    /// The conditions, the observed generation, whether the request is answered, and the number of events.
    fn summary(report: &Report<Bucket>) -> (String, i64, bool, usize) {
        let conditions = report.conditions().iter();
        let conditions: Vec<_> =
            conditions.map(|it| format!("{}={}/{}", it.kind, it.status, it.reason)).collect();
        let status = &report.status.source;
        (
            conditions.join(" "),
            status.observed_generation,
            status.last_handled_reconcile_at.is_some(),
            report.unsent.len(),
        )
    }

    #[test]
    fn each_kind_of_error_gives_the_conditions_that_kstatus_expects_and_success_clears_them() {
        let retrying = "Reconciling=True/ProgressingWithRetry Ready=False/Why";
        for (kind, conditions, observed, is_answered, events) in [
            (ErrorKind::Waiting, "Reconciling=True/Progressing Ready=Unknown/Why", 0, false, 0),
            (ErrorKind::Blocked, retrying, 0, true, 1),
            (ErrorKind::Transient, retrying, 0, true, 1),
            (ErrorKind::Stalled, "Stalled=True/Why Ready=False/Why", 2, true, 1),
        ] {
            let mut report = report(Repeat::OnNewMessage);
            for _ in 0..2 {
                report.fail(&ReconcileError::new(kind, "Why", "because"));
                assert_eq!(
                    summary(&report),
                    (conditions.to_owned(), observed, is_answered, events)
                );
            }
            report.succeed("Done", "done");
            assert_eq!(summary(&report), ("Ready=True/Done".to_owned(), 2, true, events));
        }
    }

    #[test]
    fn a_new_message_is_an_event_only_if_the_kind_asks_for_that() {
        for (repeat, events) in [(Repeat::OnNewMessage, 3), (Repeat::OnNewReason, 2)] {
            let mut report = report(repeat);
            for (reason, message) in [("A", "first"), ("A", "second"), ("B", "second")] {
                report.fail(&ReconcileError::transient(reason, message));
            }
            assert_eq!(report.unsent.len(), events);
        }
    }

    #[test]
    fn only_events_about_actions_outlive_a_status_that_cannot_be_written() {
        let mut report = report(Repeat::OnNewMessage);
        report.notify(Severity::Normal, "Deleted", "a pod");
        report.fail(&ReconcileError::transient("Why", "because"));
        report.drop_condition_events();
        assert_eq!(Vec::from_iter(report.unsent.iter().map(|it| &it.reason)), ["Deleted"]);
    }
}
