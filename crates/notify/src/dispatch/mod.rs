//! Decides which Provider gets which message. No I/O.

mod subscription;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use pawl_api::Key;
use pawl_api::notification::ProviderType;
use pawl_controller::{Event, Involved, Observation};

use crate::commit::Verdict;
use crate::ledger::Ledger;
use crate::notice::Notice;
use crate::outbox::{Delivery, MOST_WAITING, Outbox};
use crate::rule::Rule;
use crate::subject::{Id, KUSTOMIZATION, Subject, Subjects};
use subscription::Subscription;

pub(crate) use subscription::Audience;

/// As in Flux, an event is not sent again within this time.
const QUIET_TIME: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Dispatcher {
    pub(crate) subjects: Subjects,
    /// By Alert.
    subscriptions: HashMap<Key, Subscription>,
    /// By Provider.
    pub(crate) outboxes: HashMap<Key, Outbox>,
    /// The Kustomizations whose commit's status waits for their releases.
    pub(crate) awaiting: HashSet<Key>,
}

/// How a delivery has ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Delivered,
    Dropped,
}

impl Dispatcher {
    pub(crate) fn rule(&self, alert: &Key) -> Option<&Rule> {
        self.subscriptions.get(alert).map(|it| &it.rule)
    }

    /// `saved` counts only for an Alert that is new to this process.
    pub(crate) fn subscribe(&mut self, rule: Rule, audience: Audience, saved: Ledger) {
        let key = Key::of(&*rule.alert);
        let subscription = match self.subscriptions.remove(&key) {
            Some(earlier) if earlier.rule.alert.uid() == rule.alert.uid() => {
                earlier.with(rule, audience)
            }
            _ => Subscription::new(rule, audience, saved),
        };
        self.subscriptions.insert(key.clone(), subscription);
        self.catch_up(|it| Key::of(&*it.rule.alert) == key);
    }

    pub(crate) fn unsubscribe(&mut self, alert: &Key) {
        self.subscriptions.remove(alert);
    }

    /// Takes up a change of the Providers, or of whether this process may send at all.
    pub(crate) fn set_audiences(&mut self, audience: impl Fn(&Rule) -> Audience) {
        let mut changed = HashSet::new();
        for (key, it) in &mut self.subscriptions {
            let wanted = audience(&it.rule);
            changed.extend(
                (std::mem::replace(&mut it.audience, wanted) != wanted).then(|| key.clone()),
            );
        }
        self.catch_up(|it| changed.contains(&Key::of(&*it.rule.alert)));
    }

    pub(crate) fn observed(&mut self, observation: Observation) {
        let (id, replaced) = self.subjects.put(observation);
        replaced.inspect(|it| self.close_all(it));
        self.review(&id);
    }

    pub(crate) fn happened(&mut self, involved: &Involved, event: &Event, now: Instant) {
        for it in self.subscriptions.values_mut().filter(|it| it.is_about(involved)) {
            let outbox = self.outboxes.entry(it.rule.provider.clone()).or_default();
            it.pass_on(involved, event, (&self.subjects, outbox), now);
        }
    }

    pub(crate) fn left(&mut self, id: &Id, is_deleted: bool) {
        match self.subjects.0.remove(id) {
            Some(subject) if is_deleted => self.close_all(&subject),
            Some(subject) => self.subscriptions.values_mut().for_each(|it| it.hand_over(&subject)),
            None => {}
        }
    }

    /// The revision for which a Kustomization's releases are to be judged, as long as that is needed.
    pub(crate) fn awaited(&self, ks: &Key) -> Option<String> {
        let subject = self.subjects.0.get(&(KUSTOMIZATION.to_owned(), ks.clone()))?;
        let is_needed = self.subscriptions.values().any(|it| it.awaits_releases(subject));
        subject.revision().filter(|_| is_needed).map(str::to_owned)
    }

    pub(crate) fn judged(&mut self, ks: &Key, revision: &str, verdict: Verdict) {
        let id = (KUSTOMIZATION.to_owned(), ks.clone());
        if let Some(subject) =
            self.subjects.0.get_mut(&id).filter(|it| it.revision() == Some(revision))
        {
            subject.releases = Some(verdict);
            self.review(&id);
        }
    }

    /// The delivery that is due, which stays in its outbox until `finish`. Without one, the courier is dismissed.
    pub(crate) fn due(&mut self, provider: &Key) -> Option<(Delivery, Vec<Arc<Notice>>)> {
        loop {
            let outbox = self.outboxes.get_mut(provider)?;
            let Some(delivery) = outbox.waiting.front().cloned() else {
                outbox.has_courier = false;
                return None;
            };
            let mut wanted = self
                .subscriptions
                .values()
                .filter(|it| it.rule.provider == *provider && it.audience != Audience::Nobody);
            match &delivery {
                Delivery::Repeat => {
                    return Some((
                        delivery,
                        wanted.flat_map(Subscription::firing).cloned().collect(),
                    ));
                }
                Delivery::Event(notice) | Delivery::Change(notice, ..)
                    if wanted.any(|it| it.rule.alert.uid() == notice.alert.uid()) =>
                {
                    return Some((delivery.clone(), vec![notice.clone()]));
                }
                Delivery::Event(_) => {}
                Delivery::Change(notice, slot, _) => {
                    self.subscriptions
                        .get_mut(&Key::of(&*notice.alert))
                        .into_iter()
                        .for_each(|it| it.take_back(*slot));
                }
            }
            outbox.waiting.pop_front();
        }
    }

    pub(crate) fn finish(&mut self, provider: &Key, outcome: Outcome) {
        let Some(outbox) = self.outboxes.get_mut(provider) else { return };
        *if outcome == Outcome::Delivered { &mut outbox.delivered } else { &mut outbox.dropped } +=
            1;
        if let Some(Delivery::Change(notice, slot, mark)) = outbox.waiting.pop_front()
            && let Some(it) = self.subscriptions.get_mut(&Key::of(&*notice.alert))
        {
            match (outcome, mark) {
                (Outcome::Dropped, Some(mark)) => it.refused.push((slot, mark)),
                _ => it.record(slot, mark),
            }
        }
        if outbox.waiting.len() < MOST_WAITING / 2 && std::mem::take(&mut outbox.is_behind) {
            self.catch_up(|it| it.rule.provider == *provider);
        }
    }

    /// Works out again the problems and statuses that these Providers have refused, since their settings may be mended.
    pub(crate) fn retry_refused(&mut self, is_meant: impl Fn(&Key) -> bool) {
        let refused = self
            .subscriptions
            .iter_mut()
            .filter(|(_, it)| !it.refused.is_empty() && is_meant(&it.rule.provider));
        let alerts = HashSet::<_>::from_iter(refused.map(|(key, it)| {
            it.take_back_refused();
            key.clone()
        }));
        self.catch_up(|it| alerts.contains(&Key::of(&*it.rule.alert)));
    }

    /// The ledgers that differ from what their Alerts hold.
    pub(crate) fn unsaved(&self) -> Vec<(Key, Ledger)> {
        let changed = self.subscriptions.iter().filter(|(_, it)| it.delivered != it.saved);
        changed.map(|(key, it)| (key.clone(), it.delivered.clone())).collect()
    }

    pub(crate) fn saved(&mut self, alert: &Key, ledger: Ledger) {
        self.subscriptions.get_mut(alert).into_iter().for_each(|it| it.saved = ledger.clone());
    }

    /// Call it every minute. With `knows_all`, every object has been observed, so a ledger's other entries are stale.
    pub(crate) fn tick(&mut self, now: Instant, knows_all: bool) {
        for it in self.subscriptions.values_mut() {
            it.recent.retain(|_, sent| now.duration_since(*sent) < QUIET_TIME);
            if it.audience != Audience::Nobody {
                it.close_others(
                    (&self.subjects, self.outboxes.entry(it.rule.provider.clone()).or_default()),
                    knows_all,
                );
            }
            if it.audience == Audience::Of(ProviderType::Alertmanager)
                && it.firing().next().is_some()
            {
                self.outboxes.entry(it.rule.provider.clone()).or_default().add_repeat();
            }
        }
        let named =
            HashSet::<_>::from_iter(self.subscriptions.values().map(|it| &it.rule.provider));
        self.outboxes.retain(|provider, it| it.has_courier || named.contains(provider));
    }

    fn review(&mut self, id: &Id) {
        let Some(subject) = self.subjects.0.get(id) else { return };
        for it in self.subscriptions.values_mut().filter(|it| it.is_about(&subject.seen.involved)) {
            it.review(
                subject,
                (&self.subjects, self.outboxes.entry(it.rule.provider.clone()).or_default()),
            );
            self.awaiting.extend(it.awaits_releases(subject).then(|| id.1.clone()));
        }
    }

    fn catch_up(&mut self, is_behind: impl Fn(&Subscription) -> bool) {
        for it in self.subscriptions.values_mut().filter(|it| is_behind(it)) {
            let outbox = self.outboxes.entry(it.rule.provider.clone()).or_default();
            for ((_, key), subject) in &self.subjects.0 {
                if it.is_about(&subject.seen.involved) {
                    it.review(subject, (&self.subjects, outbox));
                    self.awaiting.extend(it.awaits_releases(subject).then(|| key.clone()));
                }
            }
        }
    }

    fn close_all(&mut self, deleted: &Subject) {
        for it in self.subscriptions.values_mut().filter(|it| it.is_about(&deleted.seen.involved)) {
            it.close_all(
                deleted,
                (&self.subjects, self.outboxes.entry(it.rule.provider.clone()).or_default()),
            );
        }
    }
}
