//! RolloutPolicy: pods are replaced in an order that keeps etcd's quorum, and drained before they go.

mod claims;
mod deployment;
mod drain;
mod endpoint;
mod holds;
mod metrics;
mod observe;
mod order;
mod pass;
mod report;
mod scale_in;
mod stateful;
mod survey;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use pawl_api::meta::ConditionStatus::False;
use pawl_api::rollout::RolloutPolicy;
use pawl_api::{Duration, Key, Reconciled};
use pawl_base::ReconcileError;
use pawl_cluster::{Access, Cluster, FieldManager};
use pawl_controller::{
    Cleanup, ConditionType, Context, Gauge, Options, Reconciler, Repeat, Requeue, Store,
};

pub use holds::release_all_pods;
use metrics::Metrics;
use pass::Pass;
use survey::Sessions;

/// The polling interval. A change inside etcd causes no watch event.
const BETWEEN_CHECKS: Duration = Duration::from_secs(30);

/// What all policies share.
pub struct RolloutController {
    store: Arc<Store<RolloutPolicy>>,
    access: Access,
    metrics: Metrics,
    /// Kept from pass to pass during an update, since each login costs etcd a bcrypt.
    sessions: Mutex<HashMap<Key, Sessions>>,
}

impl RolloutController {
    pub fn new(
        store: Arc<Store<RolloutPolicy>>,
        cluster: &Cluster,
        options: &Options,
        metrics: &pawl_controller::Metrics,
    ) -> Self {
        let metrics = metrics.register(Metrics::register);
        let access = options.access(cluster.as_manager(FieldManager::Pawl));
        Self { store, access, metrics, sessions: Mutex::default() }
    }
}

impl Reconciler for RolloutController {
    type Kind = RolloutPolicy;

    const REPEAT_EVENTS: Repeat = Repeat::OnNewReason;
    const GAUGES: &[Gauge<RolloutPolicy>] = &[Gauge {
        name: "pawl_rollout_blocked",
        help: "Whether a RolloutPolicy cannot go on",
        read: |policy| ConditionType::Ready.find_if(False, policy.conditions()).is_some().into(),
    }];

    fn store(&self) -> &Arc<Store<RolloutPolicy>> {
        &self.store
    }

    async fn reconcile(
        &self,
        context: Context<'_, RolloutPolicy>,
    ) -> Result<Requeue, ReconcileError> {
        let sessions = self.sessions.lock().remove(&Key::of(&**context.object));
        let mut pass = Pass::new(self, context);
        let result = pass.converge(sessions.unwrap_or_default()).await;
        pass.report.conclude(result.as_ref().err());
        result
    }

    async fn finalize(
        &self,
        context: Context<'_, RolloutPolicy>,
    ) -> Result<Cleanup, ReconcileError> {
        // Use the controller's permissions: the policy's ServiceAccount may be gone. Only what pawl marked is changed.
        holds::restore_workload(&self.access.home, context.object).await?;
        Ok(Cleanup::Done)
    }

    fn retry(_: &RolloutPolicy, error: &ReconcileError) -> Requeue {
        Requeue::after(error, BETWEEN_CHECKS)
    }

    /// Whoever waits for the workload quotes `blockedBy` as the cause.
    async fn while_suspended(&self, Context { report, .. }: Context<'_, RolloutPolicy>) {
        self.sessions.lock().remove(&Key::of(report.object()));
        report.remove(ConditionType::Reconciling);
        let status = &mut report.status;
        (status.next_step, status.draining_until) = (None, None);
        status.blocked_by = Some("it is suspended; `pawl resume` lifts that".to_owned());
    }

    fn forget(&self, key: &Key) {
        self.sessions.lock().remove(key);
        self.metrics.forget(key);
    }
}

fn after(delay: std::time::Duration) -> Timestamp {
    Timestamp::now().saturating_add(delay).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
fn from_yaml<T: serde::de::DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(pawl_yaml::to_json(text.as_bytes()).unwrap()).unwrap()
}
