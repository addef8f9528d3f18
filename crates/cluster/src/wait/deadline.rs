//! The deadline of a wait. The timeout restarts after each RolloutPolicy drain, since draining pods is not a failure.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Goal, UnreadyObject};
use crate::strategy::is_governed;
use crate::wake::{Subscription, Version, Waker};
use crate::{Cluster, ObjectId, Resource, text};

pub(super) struct Deadline<'a> {
    cluster: &'a Cluster,
    goal: Goal<'a>,
    waker: &'a Waker,
    timeout: Duration,
    at: Instant,
    workloads: Vec<Workload>,
}

/// A workload whose RolloutPolicies have been looked up.
struct Workload {
    id: ObjectId,
    /// A subscription to each policy, with the resourceVersion that was read.
    policies: Vec<(Subscription, Version)>,
    draining_until: Option<Instant>,
}

impl<'a> Deadline<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        goal: Goal<'a>,
        waker: &'a Waker,
        timeout: Duration,
    ) -> Self {
        Self { cluster, goal, waker, timeout, at: Instant::now() + timeout, workloads: Vec::new() }
    }

    pub(super) fn at(&self) -> Instant {
        let ends = self.workloads.iter().filter_map(|it| it.draining_until);
        ends.filter_map(|end| end.checked_add(self.timeout)).fold(self.at, Instant::max)
    }

    /// Reads the object's policies again if they may have changed. A Deployment has no annotation that reveals a
    /// policy, so its policies are first looked up when the deadline passes.
    pub(super) async fn follow(&mut self, UnreadyObject { id, live, .. }: &UnreadyObject) {
        let is_news = match self.workloads.iter().find(|it| it.id.identity() == id.identity()) {
            Some(known) => known.policies.iter().any(|(it, seen)| it.take_change(*seen)),
            None => is_governed(live),
        };
        if is_news || Instant::now() >= self.at() {
            self.is_draining(id).await;
        }
    }

    /// Reads the object's policies, and extends the deadline if one is draining. A failed read changes nothing.
    pub(super) async fn is_draining(&mut self, id: &ObjectId) -> bool {
        if matches!(self.goal, Goal::Gone) {
            return false;
        }
        let Ok(policies) = self.cluster.policies_for(id).await else { return false };
        let now = Instant::now();
        for before in self.workloads.extract_if(.., |it| it.id.identity() == id.identity()) {
            if let Some(end) = before.draining_until {
                self.at = self.at.max(end.min(now) + self.timeout);
            }
        }
        let remaining = policies.iter().filter_map(|policy| {
            let end: Timestamp = policy["status"]["drainingUntil"].as_str()?.parse().ok()?;
            now.checked_add(end.duration_since(Timestamp::now()).try_into().ok()?)
        });
        let draining_until = remaining.max();
        let policies = policies.iter().map(|policy| {
            let key = id.key().refer(None, text(&policy["metadata"]["name"]));
            let seen = Version::parse(text(&policy["metadata"]["resourceVersion"]));
            let subscription = self.cluster.subscribe(&Resource::ROLLOUT_POLICIES, key, self.waker);
            (subscription, seen.unwrap_or_default())
        });
        let policies = policies.collect();
        self.workloads.push(Workload { id: id.clone(), policies, draining_until });
        draining_until.is_some()
    }
}
