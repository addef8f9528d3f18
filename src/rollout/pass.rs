//! One reconciliation, as far as it is the same for both kinds of workload.

use kube::{Resource as _, ResourceExt};
use pawl_api::rollout::{RolloutPolicy, TargetKind};
use serde_json::Value;

use super::pod::Pod;
use super::report::Report;
use super::survey::Sessions;
use super::{Rollouts, holds};
use crate::cluster::{self, Cluster, Credentials, Detail, Resource, label_selector};
use crate::runtime::Key;
use crate::runtime::conditions::Kind;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::queue::{Next, Turn};

const CONFLICT: &str = "ConflictingPolicies";

pub(super) struct Pass<'a> {
    pub(super) rollouts: &'a Rollouts,
    pub(super) policy: &'a RolloutPolicy,
    pub(super) report: Report,
    pub(super) turn: &'a mut Turn,
}

/// The workload, as the policy's user sees it.
pub(super) struct Target {
    pub(super) cluster: Cluster,
    pub(super) key: Key,
    pub(super) live: Value,
}

impl Target {
    pub(super) fn key_of(policy: &RolloutPolicy) -> Key {
        Key::of(policy).refer(None, &policy.spec.target_ref.name)
    }

    /// The objects that its selector matches, whoever owns them.
    pub(super) async fn select(&self, resource: &Resource) -> Result<Vec<Value>, cluster::Error> {
        let Some(selector) = label_selector(&self.live["spec"]["selector"]) else {
            return Ok(Vec::new());
        };
        self.cluster.list(resource, &self.key.namespace, &selector, Detail::Whole).await
    }

    pub(super) async fn pods(&self) -> Result<Vec<Pod>, cluster::Error> {
        Ok(self.select(&Resource::PODS).await?.into_iter().map(Pod).collect())
    }
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        rollouts: &'a Rollouts,
        policy: &'a RolloutPolicy,
        turn: &'a mut Turn,
    ) -> Self {
        Self { rollouts, policy, report: Report::new(policy), turn }
    }

    pub(super) async fn converge(&mut self, sessions: Sessions) -> Result<Next, Obstacle> {
        let (spec, key) = (&self.policy.spec, Target::key_of(self.policy));
        let (access, kind) = (&self.rollouts.access, spec.target_ref.kind);
        let credentials = Credentials {
            owner: Key::of(self.policy),
            kube_config: None,
            service_account: spec.service_account_name.as_deref(),
        };
        let cluster = access.connect(&credentials).await?;
        let resource = match kind {
            TargetKind::StatefulSet => Resource::STATEFUL_SETS,
            TargetKind::Deployment => Resource::DEPLOYMENTS,
        };
        self.turn.interests.add(|waker| cluster.subscribe(&resource, key.clone(), waker));
        let live = cluster.get::<Value>(&resource, &key).await?;
        let Some(live) = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null()) else {
            holds::lift(&cluster, self.policy).await?;
            self.report.forget_target();
            return Err(Obstacle::watched(
                "TargetNotFound",
                format!("{kind} {key} does not exist"),
            ));
        };
        self.turn
            .interests
            .add(|waker| cluster.subscribe_to_offspring(&Resource::PODS, &key, waker));
        let target = Target { cluster, key, live };
        match kind {
            TargetKind::StatefulSet => self.tend_stateful_set(&target, sessions).await,
            TargetKind::Deployment => self.tend_deployment(&target).await,
        }
    }

    pub(super) fn check_alone(&mut self) -> Result<(), Obstacle> {
        let (store, own) = (&self.rollouts.store, self.policy);
        let rivals = store.filter(|other| {
            other.namespace() == own.namespace()
                && other.spec.target_ref == own.spec.target_ref
                && other.meta().name != own.meta().name
        });
        let mut names = Vec::new();
        for key in rivals.iter().map(|rival| Key::of(&**rival)) {
            let Some(rival) = self.turn.interests.track(store, &key) else { continue };
            let knows = |policy: &RolloutPolicy| {
                policy
                    .status
                    .as_ref()
                    .and_then(|it| Kind::Ready.find(&it.conditions))
                    .is_some_and(|ready| ready.reason == CONFLICT)
            };
            if !knows(own) && !knows(&rival) {
                store.trigger(&key);
            }
            names.push(key.name);
        }
        if names.is_empty() {
            return Ok(());
        }
        names.sort();
        let message = format!(
            "RolloutPolicy {} has the same target; no pod is deleted until only one is left",
            names.join(", ")
        );
        Err(Obstacle::watched(CONFLICT, message))
    }

    /// Writes the status if it has changed, and sends the events that are due.
    pub(super) async fn publish(self) -> Result<(), cluster::Error> {
        let (status, notices) = self.report.conclude();
        self.rollouts
            .store
            .publish(self.policy, self.policy.status.as_ref(), &status, notices)
            .await?;
        Ok(())
    }
}
