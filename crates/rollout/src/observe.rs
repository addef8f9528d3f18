//! Turns a StatefulSet, its pods and etcd's answers into facts for the decision and rows for the status. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use pawl_api::meta::ConditionStatus::True;
use pawl_api::rollout::{Etcd, Member as Row, MemberState, Role};
use pawl_base::ReconcileError;
use pawl_cluster::pod::Pod;
use pawl_cluster::workload::{is_ordered, ordinals};
use pawl_cluster::{items, text};
use pawl_etcd::{Member, Status};
use serde_json::Value;

use super::endpoint::Server;
use super::order::{Facts, Quorum, Replica};
use super::survey::{Answer, ProbeError};

/// How long a new pod must be Ready before the next is replaced, so that kube-proxy has caught up.
const SETTLING_SECONDS: i64 = 2;
/// The lag in raft entries that still counts as caught up, since the members are not asked at the same moment.
const CAUGHT_UP: u64 = 1000;
const NOT_ETCD: &str = "TargetNotEtcd";

/// `facts.replicas`, `pods`, `ids` and `rows` share their indices. `rows` also lists members without a pod, at its end.
#[derive(Default)]
pub(crate) struct Observation<'a> {
    pub(crate) facts: Facts,
    pub(crate) pods: Vec<Option<&'a Pod>>,
    /// The etcd member IDs; zero for a pod that is not a member.
    pub(crate) ids: Vec<u64>,
    pub(crate) rows: Vec<Row>,
    pub(crate) alarms: BTreeSet<String>,
}

impl<'a> Observation<'a> {
    /// Observes from Kubernetes objects alone. [`Self::learn`] adds etcd's answers.
    pub(crate) fn of(set: &Value, pods: &'a [Pod], etcd: Option<&Etcd>, now: Timestamp) -> Self {
        let mut by_ordinal: BTreeMap<_, _> =
            pods.iter().filter_map(|pod| Some((pod.ordinal()?, Some(pod)))).collect();
        let wanted = ordinals(set);
        // One missing pod already blocks the rollout, so list only a few, however large `replicas` is.
        let missing: Vec<_> =
            wanted.clone().filter(|it| !by_ordinal.contains_key(it)).take(9).collect();
        by_ordinal.extend(missing.into_iter().map(|ordinal| (ordinal, None)));

        let (mut observation, mut is_scaling_stuck) = (Self::default(), false);
        for (ordinal, pod) in by_ordinal {
            let mut replica = pod.map(|pod| replica_of(set, pod, etcd, now)).unwrap_or_default();
            let is_surplus = !wanted.contains(&ordinal);
            // OrderedReady adds and removes no pod until those below it are ready, so waiting would never end.
            if is_scaling_stuck && (pod.is_none() || is_surplus) {
                continue;
            }
            is_scaling_stuck |= is_ordered(set)
                && replica.is_outdated
                && replica.state != MemberState::Terminating
                && pod.is_some_and(|pod| !pod.is_ready())
                && !is_surplus;
            if is_surplus {
                replica.state = MemberState::Terminating;
            }
            let mut row = Row::default();
            row.name = format!("{}-{ordinal}", text(&set["metadata"]["name"]));
            row.revision = pod.and_then(|pod| pod.revision()).map(str::to_owned);
            row.message = pod.and_then(|pod| match replica.state {
                MemberState::Terminating => pod.lost_node(),
                _ => pod.problem(),
            });
            row.state = replica.state;
            observation.facts.replicas.push(replica);
            observation.pods.push(pod);
            observation.rows.push(row);
        }
        observation
    }

    /// The pods that run, and so may answer.
    pub(crate) fn servers(&self, etcd: &'a Etcd) -> Vec<(&'a Pod, Server<'a>)> {
        let replicas = self.facts.replicas.iter().zip(&self.pods);
        replicas
            .filter(|(replica, _)| {
                matches!(replica.state, MemberState::Healthy | MemberState::Unready)
            })
            .filter_map(|(_, pod)| Some(((*pod)?, Server::find((*pod)?, etcd)?)))
            .collect()
    }

    /// Overrides pod readiness with what etcd reports. An error means that no pod may be deleted.
    pub(crate) fn learn(
        &mut self,
        etcd: &Etcd,
        answers: &HashMap<String, Answer>,
    ) -> Result<(), ReconcileError> {
        let well = || answers.values().filter(|answer| answer.failure.is_none());
        let voters =
            |members: &[Member]| members.iter().filter(|member| !member.is_learner).count();
        let lists = well().map(|answer| &answer.members[..]);
        let members =
            lists.max_by_key(|members| (voters(members), members.len())).unwrap_or_default();
        let statuses = || well().filter_map(|answer| answer.status.as_ref());
        let leader = statuses().max_by_key(|status| status.term).map(|status| status.leader);
        let committed = statuses().map(|status| status.committed_index).max();
        let role_of = |member: &Member| match member.is_learner {
            true => Role::Learner,
            false if Some(member.id) == leader => Role::Leader,
            false => Role::Follower,
        };

        let mut without_pod: Vec<&Member> = members.iter().collect();
        for ((replica, pod), row) in
            self.facts.replicas.iter_mut().zip(&self.pods).zip(&mut self.rows)
        {
            let answer = pod.and_then(|pod| answers.get(pod.uid()));
            let status = answer.and_then(|answer| answer.status.as_ref());
            let found = without_pod.iter().position(|member| is_member(member, &row.name, status));
            let member = found.map(|at| without_pod.remove(at));
            let lag = committed
                .zip(status)
                .map(|(committed, status)| committed.saturating_sub(status.applied_index));
            (replica.role, replica.lag) = (member.map(role_of), lag.unwrap_or_default());
            if matches!(replica.state, MemberState::Healthy | MemberState::Unready) {
                let failure = match answer.map(|answer| &answer.failure) {
                    None => Some("it has no etcd container".to_owned()),
                    Some(Some(failure)) => Some(failure.to_string()),
                    Some(None) => {
                        member.is_none().then(|| "it is not in etcd's member list".to_owned())
                    }
                };
                replica.state = match failure {
                    Some(_) => MemberState::Unready,
                    None if replica.role == Some(Role::Learner) && replica.lag > CAUGHT_UP => {
                        MemberState::CatchingUp
                    }
                    None => MemberState::Healthy,
                };
                row.message = failure.map(|failure| row.message.take().unwrap_or(failure));
            }
            (row.state, row.role) = (replica.state, replica.role);
            self.ids.push(member.map_or(0, |member| member.id));
            row.id = member.map(|member| format!("{:x}", member.id));
            row.version = status.map(|status| status.version.clone());
            row.raft_lag = lag.and_then(|lag| lag.try_into().ok());
            self.alarms.extend(status.into_iter().flat_map(Status::alarms).map(str::to_owned));
        }
        self.rows.extend(without_pod.into_iter().map(|member| {
            let (mut row, id) = (Row::default(), format!("{:x}", member.id));
            row.name = if member.name.is_empty() { id.clone() } else { member.name.clone() };
            (row.role, row.id) = (Some(role_of(member)), Some(id));
            row
        }));
        let servers: Vec<_> =
            self.pods.iter().flatten().filter_map(|pod| Server::find(pod, etcd)).collect();
        self.facts.quorum = Some(Quorum {
            voters: voters(members),
            is_corrupt: self.alarms.contains("CORRUPT"),
            needs_all_peers: servers.iter().any(Server::restores_when_peers_are_down),
        });

        let clusters: BTreeSet<_> = statuses().map(|status| status.header.cluster_id).collect();
        if clusters.len() > 1 {
            let message =
                format!("the pods are members of {} different etcd clusters", clusters.len());
            return Err(ReconcileError::transient("SplitCluster", message));
        }
        self.check_access(&servers, answers, !members.is_empty())
    }

    /// Fails if pawl's own credentials, port or permissions may be why a pod does not answer. A pod is exempt only if
    /// it is not Ready and other members answer.
    fn check_access(
        &self,
        servers: &[Server],
        answers: &HashMap<String, Answer>,
        is_any_healthy: bool,
    ) -> Result<(), ReconcileError> {
        let has_answered = answers.values().any(|answer| answer.status.is_some());
        for pod in self.pods.iter().flatten().filter(|pod| pod.is_ready() || !is_any_healthy) {
            let Some(failure) = answers.get(pod.uid()).and_then(|it| it.failure.as_ref()) else {
                continue;
            };
            let (reason, advice) = match failure {
                ProbeError::Credentials(_) => (
                    "AuthenticationFailed",
                    "; see spec.etcd.secretRef and spec.etcd.certSecretRef",
                ),
                ProbeError::NotEtcd(_) if !has_answered => {
                    (NOT_ETCD, "; see spec.etcd.port and spec.etcd.certSecretRef")
                }
                ProbeError::Forbidden(_) => ("AccessDenied", ""),
                ProbeError::NotEtcd(_) | ProbeError::Unwell(_) => continue,
            };
            return Err(ReconcileError::transient(
                reason,
                format!("cannot ask pod {}: {failure}{advice}", pod.name()),
            ));
        }
        if has_answered
            || servers.iter().any(|server| server.etcd_score() > 0)
            || self.pods.iter().all(Option::is_none)
        {
            return Ok(());
        }
        let message =
            "no container of the pods looks like etcd or answers as etcd; see spec.etcd.container";
        Err(ReconcileError::transient(NOT_ETCD, message.to_owned()))
    }
}

fn replica_of(set: &Value, pod: &Pod, etcd: Option<&Etcd>, now: Timestamp) -> Replica {
    let server = etcd.and_then(|etcd| Server::find(pod, etcd));
    let main = match &server {
        Some(server) => server.name(),
        None => pod.spec.containers.first().map_or("", |first| &first.name),
    };
    let settling = set["spec"]["minReadySeconds"].as_i64().unwrap_or(0).max(SETTLING_SECONDS);
    let running = if pod.is_ready() { MemberState::Healthy } else { MemberState::Unready };
    Replica {
        state: pod.why_not_running(main, now).unwrap_or(running),
        // A drain cannot be undone, so a draining pod is outdated even if the template is reverted.
        is_outdated: pod.revision() != set["status"]["updateRevision"].as_str()
            || pod.is_draining(),
        is_settled: pod
            .readiness_since(True)
            .is_some_and(|since| now.duration_since(since) >= SignedDuration::from_secs(settling)),
        has_crashed: pod.status_of(main).is_some_and(|it| it.last_state.terminated.is_some())
            && !pod.is_ready(),
        is_draining: pod.is_draining(),
        holds_up_higher: (is_ordered(set) && !pod.is_ready()) || lacks_a_claim(set, pod),
        ..Replica::default()
    }
}

/// Whether the pod lacks a volume for a claim template, as after the StatefulSet was recreated with a new one. The
/// StatefulSet controller then fails at this pod on every sync.
fn lacks_a_claim(set: &Value, pod: &Pod) -> bool {
    let claims = pod.spec.volumes.iter().filter(|it| it.persistent_volume_claim.is_some());
    items(&set["spec"]["volumeClaimTemplates"])
        .iter()
        .any(|template| !claims.clone().any(|it| template["metadata"]["name"] == it.name))
}

/// Matches by member ID or, if the pod did not answer, by member name or peer URL.
fn is_member(member: &Member, pod: &str, status: Option<&Status>) -> bool {
    let is_host = |url: &String| url.split(['/', '.', ':']).nth(3) == Some(pod);
    match status {
        Some(status) => status.header.member_id == member.id,
        None => member.name == pod || member.peer_urls.iter().any(is_host),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::order::{Block, Step, decide};
    use super::*;
    use crate::from_yaml;

    fn set(replicas: u32, management: &str) -> Value {
        json!({
            "metadata": { "name": "db" },
            "spec": { "replicas": replicas, "podManagementPolicy": management },
            "status": { "updateRevision": "new" },
        })
    }

    fn outdated(ordinal: u64, ready: &str) -> Pod {
        from_yaml::<Pod>(&format!(
            "{{metadata: {{name: db-{ordinal}, uid: '{ordinal}'}}, spec: {{containers: [{{name: etcd}}]}}, status: \
             {{conditions: [{{type: Ready, status: '{ready}'}}], containerStatuses: [{{name: etcd, state: {{running: {{}}}}}}]}}}}"
        ))
    }

    /// The step for three pods, of which the last is the leader. Their member IDs are their ordinals plus one.
    fn step_after(edit: impl Fn(u64, &mut Answer)) -> Result<Step, &'static str> {
        let (pods, etcd) = ([0, 1, 2].map(|it| outdated(it, "True")), Etcd::default());
        let answers = (0..3).map(|ordinal| {
            let mut status = Status { leader: 3, ..Status::default() };
            status.header.member_id = ordinal + 1;
            let member = |it: u64| Member {
                id: it + 1,
                peer_urls: vec![format!("http://db-{it}.db:2380")],
                ..Member::default()
            };
            let mut answer = Answer {
                status: Some(status),
                members: (0..3).map(member).collect(),
                failure: None,
            };
            edit(ordinal, &mut answer);
            (ordinal.to_string(), answer)
        });
        let mut observation =
            Observation::of(&set(3, "Parallel"), &pods, Some(&etcd), Timestamp::UNIX_EPOCH);
        observation.learn(&etcd, &answers.collect()).map_err(|error| error.reason)?;
        Ok(decide(&observation.facts))
    }

    #[test]
    fn etcd_is_believed_over_readiness() {
        fn status(answer: &mut Answer) -> &mut Status {
            answer.status.as_mut().unwrap()
        }
        let troubled = |who: &'static [u64], failure: fn(String) -> ProbeError| {
            step_after(|at, answer| {
                if who.contains(&at) {
                    *answer = Answer { failure: Some(failure(String::new())), ..Answer::default() };
                }
            })
        };
        assert_eq!(step_after(|_, _| {}), Ok(Step::Replace(1)));
        assert_eq!(troubled(&[0], ProbeError::Unwell), Ok(Step::Replace(0)));
        assert_eq!(troubled(&[2], ProbeError::Unwell), Ok(Step::Wait(Block::Needed(1))));
        assert_eq!(troubled(&[0, 1, 2], ProbeError::Unwell), Ok(Step::Wait(Block::NoQuorum)));
        assert_eq!(troubled(&[0], ProbeError::Credentials), Err("AuthenticationFailed"));
        assert_eq!(troubled(&[0], ProbeError::Forbidden), Err("AccessDenied"));
        assert_eq!(troubled(&[0, 1, 2], ProbeError::Credentials), Err("AuthenticationFailed"));
        assert_eq!(step_after(|at, it| status(it).header.cluster_id = at), Err("SplitCluster"));
        assert_eq!(
            step_after(|_, it| it.members.push(Member::default())),
            Ok(Step::Wait(Block::Needed(1)))
        );
        for (alarm, expected) in
            [("NOSPACE", Step::Replace(1)), ("CORRUPT", Step::Wait(Block::Corrupt))]
        {
            assert_eq!(
                step_after(|_, it| status(it).errors = vec![format!("memberID:1 alarm:{alarm} ")]),
                Ok(expected)
            );
        }
    }

    #[test]
    fn scaling_is_waited_for_unless_it_waits_for_us() {
        let pods = [outdated(0, "False"), outdated(1, "True")];
        for (replicas, management, expected) in [
            (3, "Parallel", Step::Wait(Block::Pending(2))),
            (1, "Parallel", Step::Wait(Block::Pending(1))),
            (3, "OrderedReady", Step::Replace(0)),
            (1, "OrderedReady", Step::Replace(0)),
        ] {
            let observation =
                Observation::of(&set(replicas, management), &pods, None, Timestamp::UNIX_EPOCH);
            assert_eq!(decide(&observation.facts), expected, "{replicas} {management}");
        }
    }
}
