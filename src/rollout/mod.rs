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
mod pod;
mod report;
mod scale_in;
mod stateful;
mod survey;
pub(crate) mod unblock;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::Resource;
use parking_lot::Mutex;
use pawl_api::Duration;
use pawl_api::rollout::RolloutPolicy;

use crate::cluster::{self, Access, Cluster, FieldManager};
use crate::runtime::Key;
use crate::runtime::obstacle::Outlook;
use crate::runtime::options::Options;
use crate::runtime::queue::{Next, Reconciler, Turn};
use crate::runtime::store::{Store, is_held};
pub(crate) use holds::lift_all_holds;
pub(crate) use metrics::Metrics;
use pass::Pass;
use survey::Sessions;

pub(crate) const MANAGER: &str = FieldManager::Pawl.name();
/// No watch tells of a change inside etcd.
const BETWEEN_CHECKS: Duration = Duration::from_secs(30);

/// What all policies share.
pub(crate) struct Rollouts {
    store: Arc<Store<RolloutPolicy>>,
    access: Access,
    metrics: Metrics,
    /// Kept from pass to pass during an update, since each login costs etcd a bcrypt.
    sessions: Mutex<HashMap<Key, Sessions>>,
}

impl Rollouts {
    pub(crate) fn new(
        store: Arc<Store<RolloutPolicy>>,
        cluster: &Cluster,
        options: &Options,
        metrics: Metrics,
    ) -> Self {
        let access = Access::new(cluster.as_manager(FieldManager::Pawl), options);
        Self { store, access, metrics, sessions: Mutex::default() }
    }
}

impl Reconciler for Rollouts {
    type Kind = RolloutPolicy;

    fn store(&self) -> &Store<RolloutPolicy> {
        &self.store
    }

    async fn reconcile(
        &self,
        policy: Arc<RolloutPolicy>,
        turn: &mut Turn,
    ) -> Result<Next, cluster::Error> {
        let key = Key::of(&*policy);
        let sessions = self.sessions.lock().remove(&key).unwrap_or_default();
        if policy.meta().deletion_timestamp.is_some() {
            if is_held(&*policy) {
                // Its ServiceAccount may have gone first, and this touches only what bears pawl's marks.
                holds::hand_back(&self.access.home, &policy).await?;
                self.store.let_go(&policy).await?;
            }
            self.metrics.forget(&key);
            return Ok(Next::WhenWoken);
        }
        let policy = self.store.hold(policy).await?;
        let mut pass = Pass::new(self, &policy, turn);
        let next = pass.converge(sessions).await.unwrap_or_else(|obstacle| {
            pass.report.obstructed(&obstacle);
            match obstacle.outlook {
                Outlook::Passing => Next::BackoffUpTo(BETWEEN_CHECKS),
                Outlook::Expected | Outlook::Watched | Outlook::Stalled => Next::WhenWoken,
            }
        });
        pass.publish().await?;
        Ok(next)
    }
}

fn after(delay: std::time::Duration) -> Timestamp {
    Timestamp::now().saturating_add(delay).unwrap_or(Timestamp::MAX)
}
