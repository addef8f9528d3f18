//! Asks each pod's agent how its member is.

use std::time::Duration;

use futures::future::{join_all, maybe_done};
use jiff::{SignedDuration, Timestamp};
use pawl_api::etcd::BackupStatus;
use pawl_api::rollout::Role;
use serde_json::Value;

use super::agents::ask;
use super::decide::Seat;
use super::layout::Shard;
use crate::agent::protocol::{Rehearsing, Report, Request};
use crate::cluster::{Cluster, condition, items, lost_node, pod_trouble, text};

/// Longer than the liveness probe takes, where there is one.
const HUNG_AFTER: SignedDuration = SignedDuration::from_secs(60);
const HEAD_START: Duration = Duration::from_secs(1);
/// Each pass waits this long, for the minutes until Kubernetes gives up on the pod.
const PATIENCE_WITH_LOST_NODE: Duration = Duration::from_secs(2);

/// The rest of an agent's report.
pub(super) struct Heard {
    pub(super) backup: Option<BackupStatus>,
    /// By the agent's clock, unless it is an old one.
    pub(super) at: Timestamp,
    pub(super) is_old_agent: bool,
    pub(super) features: Vec<String>,
    pub(super) rehearsal: Option<Rehearsing>,
}

/// The last leader is asked first, since it saves a delta before it answers. Otherwise a crash meanwhile
/// would leave only a follower's word of writes that are milliseconds old, and stop an automatic restore.
pub(super) async fn survey(
    cluster: &Cluster,
    shard: &Shard<'_>,
    pods: &[Option<Value>],
) -> Vec<(Seat, Option<Heard>)> {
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
    pod: Option<&Value>,
) -> (Seat, Option<Heard>) {
    let Some(pod) = pod else { return (no_pod(), None) };
    let mut states =
        items(&pod["status"]["containerStatuses"]).iter().map(|it| &it["state"]["running"]);
    let Some(running) = states.find(|running| running.is_object()) else {
        return (Seat::Absent(why_not_running(pod)), None);
    };
    let lost_node = lost_node(pod);
    if pod["metadata"]["deletionTimestamp"].is_string() {
        let seat = lost_node.map_or(Seat::Silent("it is being deleted".to_owned()), Seat::Stranded);
        return (seat, None);
    }
    let key = shard.part(ordinal);
    let report = ask(cluster, &key, &Request::Report);
    let report = match &lost_node {
        None => report.await,
        Some(why) => match tokio::time::timeout(PATIENCE_WITH_LOST_NODE, report).await {
            Ok(Ok(report)) => Ok(report),
            _ => return (Seat::Silent(why.clone()), None),
        },
    };
    match report {
        Ok(Report { state, backup, now, features, rehearsal }) => {
            let at = now.unwrap_or_else(Timestamp::now);
            (
                Seat::Answered(state),
                Some(Heard { backup, at, is_old_agent: now.is_none(), features, rehearsal }),
            )
        }
        Err(why) => {
            // The kubelet must agree, or else only the way to the pod may be broken.
            let unready = condition(pod, "Ready", "False");
            let has_hung = unready.is_some_and(|it| is_long_ago(&it["lastTransitionTime"]))
                && is_long_ago(&running["startedAt"]);
            let why = format!("its agent does not answer: {why}");
            (if has_hung { Seat::Hung(why) } else { Seat::Silent(why) }, None)
        }
    }
}

pub(super) fn no_pod() -> Seat {
    Seat::Absent("there is no such pod".to_owned())
}

/// The container's log is shown only where it ends with the agent's own error, such as an image without etcdutl.
fn why_not_running(pod: &Value) -> String {
    let Some(trouble) = pod_trouble(pod) else { return "it does not run yet".to_owned() };
    let container = &pod["status"]["containerStatuses"][0];
    let error = ["state", "lastState"].into_iter().find_map(|state| {
        text(&container[state]["terminated"]["message"]).lines().last()?.strip_prefix("Error: ")
    });
    error.map_or(trouble.clone(), |error| format!("{trouble}: {error}"))
}

pub(super) fn is_long_ago(time: &Value) -> bool {
    text(time).parse().is_ok_and(|time| Timestamp::now().duration_since(time) > HUNG_AFTER)
}
