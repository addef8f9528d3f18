//! What one Alert says, given what it has said before.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use pawl_api::notification::{EventSeverity, ProviderType};
use pawl_controller::{ConditionType, EVENT_METADATA, Event, Involved, Observation, Severity};

use super::QUIET_TIME;
use crate::commit::CommitState::{Failure, Pending, Success};
use crate::commit::{CommitState, Verdict, commit_in};
use crate::ledger::{Ledger, Mark, Slot};
use crate::notice::{Notice, Role, shortened};
use crate::outbox::{Delivery, Outbox};
use crate::problem::{self, Standing, Topic};
use crate::provider::Purpose;
use crate::rule::Rule;
use crate::subject::{KUSTOMIZATION, Subject, Subjects};
use crate::template::Context;

/// The name of a commit's status among an object's topics.
const STATUS: &str = "Status";

/// Who gets an Alert's messages.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    /// The Alert or its Provider is suspended, or Flux sends the messages.
    Nobody,
    Of(ProviderType),
    /// The Provider does not exist. Messages wait for it.
    Unknown,
}

pub(super) struct Subscription {
    pub(super) rule: Rule,
    pub(super) audience: Audience,
    /// What has gone into the outbox, each with its notice unless that was before a restart.
    told: HashMap<Slot, (Mark, Option<Arc<Notice>>)>,
    pub(super) delivered: Ledger,
    pub(super) saved: Ledger,
    /// What is in `told`, although the Provider has refused it.
    pub(super) refused: Vec<(Slot, Mark)>,
    /// When each event was last sent.
    pub(super) recent: HashMap<Slot, Instant>,
}

type Surroundings<'a> = (&'a Subjects, &'a mut Outbox);

impl Subscription {
    pub(super) fn new(rule: Rule, audience: Audience, saved: Ledger) -> Self {
        let told = saved.0.iter().map(|(slot, mark)| (*slot, (*mark, None))).collect();
        Self {
            rule,
            audience,
            told,
            delivered: saved.clone(),
            saved,
            refused: Vec::new(),
            recent: HashMap::new(),
        }
    }

    pub(super) fn with(self, rule: Rule, audience: Audience) -> Self {
        Self { rule, audience, ..self }
    }

    pub(super) fn is_about(&self, involved: &Involved) -> bool {
        self.audience != Audience::Nobody && self.rule.selects(involved)
    }

    fn purpose(&self) -> Purpose {
        match self.audience {
            Audience::Of(kind) => Purpose::of(kind),
            Audience::Nobody | Audience::Unknown => Purpose::Messages,
        }
    }

    fn slot(&self, involved: &Involved, topic: impl std::fmt::Debug) -> Slot {
        Slot::of(&(&self.rule.provider.name, &involved.reference.uid, format!("{topic:?}")))
    }

    fn notice(&self, seen: &Observation, severity: EventSeverity, reason: &str) -> Notice {
        Notice::new(&self.rule.alert, (&seen.involved, &seen.annotations), severity, reason)
    }

    /// Queues whatever the Provider has not been told about the object.
    pub(super) fn review(&mut self, subject: &Subject, (subjects, outbox): Surroundings<'_>) {
        match self.purpose() {
            Purpose::Statuses => self.review_commit(subject, outbox),
            _ => Topic::ALL
                .into_iter()
                .for_each(|topic| self.review_topic(topic, subject, (subjects, outbox))),
        }
    }

    fn review_topic(
        &mut self,
        topic: Topic,
        subject: &Subject,
        (subjects, outbox): Surroundings<'_>,
    ) {
        let seen = &subject.seen;
        let problem = match topic.standing(seen) {
            Standing::Open(problem) => problem,
            Standing::Closed { reason, message } => {
                if self.has_told(subject, topic) && outbox.has_room_for_change() {
                    self.close(topic, subject, (reason, message), (subjects, outbox));
                }
                return;
            }
            Standing::Unsettled => return,
        };
        let (slot, mark, cause) = (
            self.slot(&seen.involved, topic),
            problem.identity.as_ref().map(Mark::of),
            problem.cause,
        );
        let (told, earlier) = self.told.get(&slot).cloned().unzip();
        let is_news = !seen.is_suspended
            && told.is_none_or(|told| mark.is_some_and(|it| it != told))
            && self.rule.admits(problem.severity, &cause.message);
        // After a restart, Alertmanager needs the notice again.
        let is_forgotten = matches!(earlier, Some(None));
        if !(is_news && outbox.has_room_for_change() || is_forgotten && !is_news) {
            return;
        }
        let mut notice = self.notice(seen, problem.severity, &cause.reason);
        if !self.purpose().takes(&notice) {
            return;
        }
        notice.role = Role::Opens { topic, earlier: None };
        let mut context = context(subject, subjects);
        context.next = (topic == Topic::Ready).then(|| problem::next(&seen.conditions));
        notice.message = self.rule.word(&notice, &cause.message, &context);
        let kept = Some(Arc::new(notice.clone()));
        match told.filter(|_| !is_news) {
            Some(told) => {
                self.told.insert(slot, (told, kept));
                if self.audience == Audience::Of(ProviderType::Alertmanager) {
                    outbox.add_repeat();
                }
            }
            None => {
                let mark = mark.unwrap_or_else(|| Mark::of(&problem::attempt(seen)));
                self.told.insert(slot, (mark, kept));
                notice.role = Role::Opens { topic, earlier: earlier.flatten() };
                outbox.waiting.push_back(Delivery::Change(Arc::new(notice), slot, Some(mark)));
            }
        }
    }

    fn has_told(&self, subject: &Subject, topic: Topic) -> bool {
        !self.told.is_empty() && self.told.contains_key(&self.slot(&subject.seen.involved, topic))
    }

    /// The end of a problem passes every filter that its beginning has passed.
    fn close(
        &mut self,
        topic: Topic,
        subject: &Subject,
        (reason, message): (&str, &str),
        (subjects, outbox): Surroundings<'_>,
    ) {
        let (seen, slot) = (&subject.seen, self.slot(&subject.seen.involved, topic));
        let Some((_, earlier)) = self.told.remove(&slot) else { return };
        // The event that follows says the same.
        self.recent.insert(event_slot(&seen.involved, message, &seen.annotations), Instant::now());
        let mut notice = Notice {
            role: Role::Closes { topic, earlier },
            ..self.notice(seen, EventSeverity::Info, reason)
        };
        // Whoever knows a Receiver's path may be able to call it.
        let message = message.split(crate::receiver::BEFORE_PATH).next().unwrap_or_default();
        notice.message = self.rule.word(&notice, message, &context(subject, subjects));
        outbox.waiting.push_back(Delivery::Change(Arc::new(notice), slot, None));
    }

    pub(super) fn close_all(&mut self, deleted: &Subject, (subjects, outbox): Surroundings<'_>) {
        for topic in Topic::ALL {
            self.close(topic, deleted, ("Deleted", "The object was deleted"), (subjects, outbox));
        }
    }

    pub(super) fn pass_on(
        &mut self,
        involved: &Involved,
        event: &Event,
        (subjects, outbox): Surroundings<'_>,
        now: Instant,
    ) {
        let severity = if event.severity == Severity::Warning {
            EventSeverity::Error
        } else {
            EventSeverity::Info
        };
        let message = shortened(&event.message);
        let subject = subjects.0.get(&(involved.kind().to_owned(), involved.key()));
        let is_a_problem = |it: &Subject| {
            let is_cause = |topic: Topic| matches!(topic.standing(&it.seen), Standing::Open(problem) if problem.cause.message == message);
            event.restates_status
                && (self.has_told(it, Topic::Ready) || Topic::ALL.into_iter().any(is_cause))
        };
        if subject.is_some_and(is_a_problem) || !self.rule.admits(severity, &message) {
            return;
        }
        let mut notice =
            Notice::new(&self.rule.alert, (involved, &event.annotations), severity, &event.reason);
        let slot = event_slot(involved, &message, &event.annotations);
        if self.purpose().takes(&notice)
            && self.recent.get(&slot).is_none_or(|sent| now.duration_since(*sent) >= QUIET_TIME)
        {
            self.recent.insert(slot, now);
            notice.message = self.rule.word(
                &notice,
                &message,
                &subject.map(|it| context(it, subjects)).unwrap_or_default(),
            );
            outbox.add_event(notice);
        }
    }

    fn review_commit(&mut self, subject: &Subject, outbox: &mut Outbox) {
        let seen = &subject.seen;
        let Some((commit, ready)) =
            self.commit(subject).zip(ConditionType::Ready.find(&seen.conditions))
        else {
            return;
        };
        let told = self.state_told(subject, &commit);
        let verdict = match (Verdict::of(ready), &subject.releases) {
            (own, _)
                if own.state != Success
                    || seen.involved.kind() != KUSTOMIZATION
                    || told == Some(Success) =>
            {
                own
            }
            (own, Some(releases)) if releases.state == Success => own,
            (_, Some(releases)) => releases.clone(),
            (_, None) => Verdict::new(Pending, "progressing"),
        };
        let Verdict { state, description } = verdict;
        let severity = if state == Failure { EventSeverity::Error } else { EventSeverity::Info };
        // A retry does not make a commit pending again.
        let is_news = told.map_or_else(
            || self.rule.admits(severity, &ready.message),
            |told| state != told && state != Pending,
        );
        if is_news && outbox.has_room_for_change() {
            let (slot, mark) = (self.slot(&seen.involved, STATUS), status_mark(&commit, state));
            let notice = Notice {
                message: ready.message.clone(),
                role: Role::Status { commit, state, description },
                ..self.notice(seen, severity, &ready.reason)
            };
            self.told.insert(slot, (mark, None));
            outbox.waiting.push_back(Delivery::Change(Arc::new(notice), slot, Some(mark)));
        }
    }

    /// Only a Kustomization applies a commit. Any other object must name one in an annotation.
    fn commit(&self, Subject { seen, .. }: &Subject) -> Option<String> {
        let has_one = seen.involved.kind() == KUSTOMIZATION
            || seen.annotations.contains_key(&format!("{EVENT_METADATA}commit"));
        commit_in(&has_one.then(|| self.notice(seen, EventSeverity::Info, ""))?.metadata)
            .map(str::to_owned)
    }

    fn state_told(&self, subject: &Subject, commit: &str) -> Option<CommitState> {
        let (mark, _) = self.told.get(&self.slot(&subject.seen.involved, STATUS))?;
        [Pending, Success, Failure].into_iter().find(|state| status_mark(commit, *state) == *mark)
    }

    pub(super) fn awaits_releases(&self, subject: &Subject) -> bool {
        let seen = &subject.seen;
        self.purpose() == Purpose::Statuses
            && seen.involved.kind() == KUSTOMIZATION
            && self.is_about(&seen.involved)
            && ConditionType::Ready.is_true(&seen.conditions)
            && subject.releases.as_ref().is_none_or(|it| it.state != Success)
            && self.commit(subject).is_some_and(|it| self.state_told(subject, &it) != Some(Success))
    }

    pub(super) fn firing(&self) -> impl Iterator<Item = &Arc<Notice>> {
        self.told.values().filter_map(|(_, notice)| notice.as_ref())
    }

    pub(super) fn record(&mut self, slot: Slot, mark: Option<Mark>) {
        match mark {
            Some(mark) => self.delivered.0.insert(slot, mark),
            None => self.delivered.0.remove(&slot),
        };
    }

    /// A queued change will not be delivered, so it is worked out again when the Alert is resumed.
    pub(super) fn take_back(&mut self, slot: Slot) {
        match self.delivered.0.get(&slot) {
            Some(mark) => self.told.insert(slot, (*mark, None)),
            None => self.told.remove(&slot),
        };
    }

    pub(super) fn take_back_refused(&mut self) {
        for (slot, mark) in std::mem::take(&mut self.refused) {
            if self.told.get(&slot).is_some_and(|(told, _)| *told == mark) {
                self.take_back(slot);
            }
        }
    }

    /// Another shard reports on the object from now on.
    pub(super) fn hand_over(&mut self, subject: &Subject) {
        for slot in self.slots(&subject.seen.involved) {
            self.told.remove(&slot);
            self.record(slot, None);
        }
    }

    fn slots(&self, involved: &Involved) -> Vec<Slot> {
        Topic::ALL
            .into_iter()
            .map(|topic| self.slot(involved, topic))
            .chain([self.slot(involved, STATUS)])
            .collect()
    }

    /// Ends the problems of the objects that are gone, or no longer selected.
    pub(super) fn close_others(&mut self, (subjects, outbox): Surroundings<'_>, knows_all: bool) {
        if self.told.is_empty() {
            return;
        }
        let selected =
            subjects.0.values().map(|it| &it.seen.involved).filter(|it| self.rule.selects(it));
        let present = HashSet::<_>::from_iter(selected.flat_map(|it| self.slots(it)));
        let is_over = |slot: &Slot, (_, notice): &mut (Mark, Option<Arc<Notice>>)| {
            !present.contains(slot) && (knows_all || notice.is_some())
        };
        for (slot, (_, earlier)) in self.told.extract_if(is_over) {
            match earlier
                .filter(|it| it.alert.spec.provider_ref == self.rule.alert.spec.provider_ref)
                .and_then(Notice::withdrawn)
            {
                Some(notice) => {
                    outbox.waiting.push_back(Delivery::Change(Arc::new(notice), slot, None))
                }
                None => _ = self.delivered.0.remove(&slot),
            }
        }
    }
}

fn context(subject: &Subject, subjects: &Subjects) -> Context {
    Context {
        commit: subjects.commit_of(subject).map(str::to_owned),
        strategy: subject.seen.background.strategy.clone(),
        next: None,
    }
}

fn status_mark(commit: &str, state: CommitState) -> Mark {
    Mark::of(&(commit, format!("{state:?}")))
}

fn event_slot(
    involved: &Involved,
    message: &str,
    annotations: &pawl_controller::Annotations,
) -> Slot {
    let telling = crate::notice::of_controller(annotations)
        .filter(|(name, _)| ["revision", "originRevision", "token"].contains(name));
    Slot::of(&(&involved.reference.uid, message, Vec::from_iter(telling)))
}
