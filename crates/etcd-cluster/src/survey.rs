//! Asks each pod's agent how its member is.

use std::time::Duration;

use futures::future::{join_all, maybe_done};
use jiff::{SignedDuration, Timestamp};
use pawl_agent_protocol::{Rehearsing, Report, Request};
use pawl_api::etcd::BackupStatus;
use pawl_api::meta::ConditionStatus::False;
use pawl_api::rollout::Role;
use pawl_cluster::Cluster;
use pawl_cluster::pod::Pod;

use super::agents::ask;
use super::decide::MemberView;
use super::layout::Shard;

/// Longer than the liveness probe needs to restart a hung agent, for pods that have the probe.
const HUNG_AFTER: SignedDuration = SignedDuration::from_secs(60);
const HEAD_START: Duration = Duration::from_secs(1);
/// The timeout for a pod on a lost node. It is short, since every pass waits for it until the pod is evicted.
const PATIENCE_WITH_LOST_NODE: Duration = Duration::from_secs(2);

/// The parts of an agent's report other than the member's state.
pub(crate) struct AgentReport {
    pub(crate) backup: Option<BackupStatus>,
    /// The time of the report, by the agent's clock. An old agent sends none, so the controller's is used.
    pub(crate) at: Timestamp,
    pub(crate) is_old_agent: bool,
    pub(crate) features: Vec<String>,
    pub(crate) rehearsal: Option<Rehearsing>,
}

/// Asks all agents, the last known leader first, since its agent saves a delta before it answers. Otherwise a follower
/// could report writes that the backup lacks, and a crash just then would block an automatic restore.
pub(crate) async fn survey(
    cluster: &Cluster,
    shard: &Shard<'_>,
    pods: &[Option<Pod>],
) -> Vec<(MemberView, Option<AgentReport>)> {
    let statuses = shard.etcd.status.iter().flat_map(|status| &status.shards);
    let mut members = statuses.filter(|it| it.name == shard.name).flat_map(|it| &it.members);
    let leader = members.position(|it| it.role == Some(Role::Leader));
    let mut asked: Vec<_> = (pods.iter().enumerate())
        .map(|(at, pod)| Box::pin(maybe_done(survey_one(cluster, shard, at, pod.as_ref()))))
        .collect();
    if let Some(first) = leader.and_then(|at| asked.get_mut(at)) {
        _ = tokio::time::timeout(HEAD_START, first).await;
    }
    join_all(&mut asked).await;
    asked.iter_mut().filter_map(|it| it.as_mut().take_output()).collect()
}

async fn survey_one(
    cluster: &Cluster,
    shard: &Shard<'_>,
    ordinal: usize,
    pod: Option<&Pod>,
) -> (MemberView, Option<AgentReport>) {
    let Some(pod) = pod else { return (no_pod(), None) };
    let Some(running) = pod.status.container_statuses.iter().find_map(|it| it.state.running) else {
        return (MemberView::Absent(why_not_running(pod)), None);
    };
    let lost_node = pod.lost_node();
    if pod.is_terminating() {
        let view = lost_node
            .map_or(MemberView::Silent("it is being deleted".to_owned()), MemberView::Stranded);
        return (view, None);
    }
    let key = shard.part(ordinal);
    let report = ask(cluster, &key, &Request::Report);
    let report = match &lost_node {
        None => report.await,
        Some(why) => match tokio::time::timeout(PATIENCE_WITH_LOST_NODE, report).await {
            Ok(Ok(report)) => Ok(report),
            _ => return (MemberView::Silent(why.clone()), None),
        },
    };
    match report {
        Ok(Report { state, backup, now, features, rehearsal }) => {
            let at = now.unwrap_or_else(Timestamp::now);
            (
                MemberView::Answered(state),
                Some(AgentReport { backup, at, is_old_agent: now.is_none(), features, rehearsal }),
            )
        }
        Err(why) => {
            // Count the agent as hung only if the pod is unready too. Otherwise only the port-forward may be broken.
            let has_hung =
                [pod.readiness_since(False), running.started_at].into_iter().all(is_long_ago);
            let why = format!("its agent does not answer: {why}");
            (if has_hung { MemberView::Hung(why) } else { MemberView::Silent(why) }, None)
        }
    }
}

pub(crate) fn no_pod() -> MemberView {
    MemberView::Absent("there is no such pod".to_owned())
}

/// Why the pod is not running. Its log is quoted only if it ends with the agent's own error, such as a missing etcdutl.
fn why_not_running(pod: &Pod) -> String {
    let Some(problem) = pod.problem() else { return "it does not run yet".to_owned() };
    let container = pod.status.container_statuses.first();
    let mut states = container.into_iter().flat_map(|it| [&it.state, &it.last_state]);
    let error = states.find_map(|state| {
        state.terminated.as_ref()?.message.lines().last()?.strip_prefix("Error: ")
    });
    error.map_or(problem.clone(), |error| format!("{problem}: {error}"))
}

pub(crate) fn is_long_ago(time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| Timestamp::now().duration_since(time) > HUNG_AFTER)
}
