//! The part of a reconciliation that StatefulSets and Deployments share.

use kube::{Resource as _, ResourceExt};
use pawl_api::Key;
use pawl_api::rollout::{RolloutPolicy, TargetKind};
use pawl_base::ReconcileError;
use pawl_cluster::pod::Pod;
use pawl_cluster::{Cluster, Credentials, Detail, Resource, label_selector};
use pawl_controller::{ConditionType, Context, Requeue, Slot, Subscriptions};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::report::Report;
use super::survey::Sessions;
use super::{RolloutController, holds};

const CONFLICT: &str = "ConflictingPolicies";
const TIME_FOR_TARGET: std::time::Duration = std::time::Duration::from_secs(10);

pub(crate) struct Pass<'a> {
    pub(crate) controller: &'a RolloutController,
    pub(crate) policy: &'a RolloutPolicy,
    pub(crate) report: Report<'a>,
    pub(crate) slot: &'a mut Slot,
    pub(crate) subscriptions: &'a mut Subscriptions,
}

/// The workload, with a client that has the policy's permissions.
pub(crate) struct Target {
    pub(crate) cluster: Cluster,
    pub(crate) key: Key,
    pub(crate) live: Value,
}

impl Target {
    pub(crate) fn key_of(policy: &RolloutPolicy) -> Key {
        Key::of(policy).refer(None, &policy.spec.target_ref.name)
    }

    /// The objects that its selector matches, whoever owns them.
    pub(crate) async fn select<T: DeserializeOwned>(
        &self,
        resource: &Resource,
    ) -> Result<Vec<T>, pawl_cluster::Error> {
        let Some(selector) = label_selector(&self.live["spec"]["selector"]) else {
            return Ok(Vec::new());
        };
        self.cluster.list(resource, &self.key.namespace, &selector, Detail::Whole).await
    }

    pub(crate) async fn pods(&self) -> Result<Vec<Pod>, pawl_cluster::Error> {
        self.select(&Resource::PODS).await
    }
}

impl<'a> Pass<'a> {
    pub(crate) fn new(
        controller: &'a RolloutController,
        context: Context<'a, RolloutPolicy>,
    ) -> Self {
        let Context { object, report, slot, subscriptions, .. } = context;
        Self { controller, policy: object, report: Report::new(report), slot, subscriptions }
    }

    pub(crate) async fn converge(&mut self, sessions: Sessions) -> Result<Requeue, ReconcileError> {
        let (spec, key) = (&self.policy.spec, Target::key_of(self.policy));
        let (access, kind) = (&self.controller.access, spec.target_ref.kind);
        let cluster = access.connect(&Credentials::of(self.policy)).await?;
        let resource = match kind {
            TargetKind::StatefulSet => Resource::STATEFUL_SETS,
            TargetKind::Deployment => Resource::DEPLOYMENTS,
        };
        self.subscriptions.add(|waker| cluster.subscribe(&resource, key.clone(), waker));
        let live = cluster.get::<Value>(&resource, &key).await?;
        let Some(live) = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null()) else {
            holds::release_pods(&cluster, self.policy).await?;
            self.report.forget_target();
            let message = format!("{kind} {key} does not exist");
            // A policy is applied just before its workload, which is no reason for an alert.
            let due = self
                .policy
                .metadata
                .creation_timestamp
                .as_ref()
                .and_then(|it| it.0.checked_add(TIME_FOR_TARGET).ok());
            if let Some(due) = due.filter(|due| jiff::Timestamp::now() < *due) {
                self.report.progress("Progressing", &format!("{message} yet"));
                return Ok(Requeue::At(due));
            }
            return Err(ReconcileError::blocked("TargetNotFound", message));
        };
        self.subscriptions
            .add(|waker| cluster.subscribe_by_name_prefix(&Resource::PODS, &key, waker));
        let target = Target { cluster, key, live };
        match kind {
            TargetKind::StatefulSet => self.reconcile_stateful_set(&target, sessions).await,
            TargetKind::Deployment => self.reconcile_deployment(&target).await,
        }
    }

    pub(crate) fn check_alone(&mut self) -> Result<(), ReconcileError> {
        let (store, own) = (&self.controller.store, self.policy);
        let rivals = store.filter(|other| {
            other.namespace() == own.namespace()
                && other.spec.target_ref == own.spec.target_ref
                && other.meta().name != own.meta().name
        });
        let mut names = Vec::new();
        for key in rivals.iter().map(|rival| Key::of(&**rival)) {
            let Some(rival) = self.subscriptions.track(store, &key) else { continue };
            let knows = |policy: &RolloutPolicy| {
                policy
                    .status
                    .as_ref()
                    .and_then(|it| ConditionType::Ready.find(&it.conditions))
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
        Err(ReconcileError::blocked(CONFLICT, message))
    }
}
