//! A shard's entry in the status, and its members' rows.

use pawl_agent_protocol::{Data, EtcdStatus, State};
use pawl_api::etcd::ShardStatus;
use pawl_api::rollout::{Member, MemberState, Role};

use super::Verdict;
use crate::decide::{Facts, MemberView};
use crate::shard_pass::ShardPass;

/// Fields that are unknown without quorum keep their last values, since a restore relies on them.
pub(super) fn shard_status(pass: &ShardPass, Verdict(_, reason, message): &Verdict) -> ShardStatus {
    let (facts, mut status) = (pass.facts(), pass.before().cloned().unwrap_or_default());
    (status.name, status.reason, status.message) =
        (pass.shard.name.to_owned(), (*reason).to_owned(), message.clone());
    // Keep the timeline even if the record is lost: it shows that the shard has had data.
    let timeline = pass.record.timeline.or(facts.published).map(String::from);
    if std::mem::replace(&mut status.timeline, timeline) != status.timeline
        || !pass.shard.is_backed_up()
    {
        status.backup = None;
    }
    status.revision = facts.revision(status.revision);
    if let Some(mut backup) = pass.backup.clone() {
        let before = status.backup.take().unwrap_or_default();
        backup.failure = backup.failure.or(before.failure.filter(|_| backup.current_at.is_none()));
        // Keep the old retention failure: a new writer retries the deletions only after its first snapshot.
        if backup.full_snapshot_at <= before.full_snapshot_at {
            backup.retention_failure = backup.retention_failure.or(before.retention_failure);
        }
        backup.revision = backup.revision.or(before.revision);
        backup.current_at = backup.current_at.or(before.current_at);
        backup.full_snapshot_at = backup.full_snapshot_at.or(before.full_snapshot_at);
        status.backup = Some(backup);
    } else if pass.shard.is_backed_up() && pass.memory.checks.is_writer_missing() {
        let why = "etcd may be taking writes, but no leader's agent answers";
        status.backup.get_or_insert_default().failure.get_or_insert_with(|| why.to_owned());
    }
    let row = |ordinal: usize| {
        let mut row = member(&facts, ordinal);
        let revision = pass.pods[ordinal].as_ref().and_then(|pod| pod.revision());
        row.revision = revision.map(str::to_owned);
        row
    };
    status.members = (0..facts.views.len()).map(row).collect();
    status
}

pub(super) fn member(facts: &Facts, ordinal: usize) -> Member {
    use MemberState::{CatchingUp, Healthy, Missing, Starting, Unready};
    let (mut row, leader, pulse) = (Member::default(), facts.leader(), facts.etcd_status(ordinal));
    let peer = facts
        .listed()
        .into_iter()
        .find(|(listed, _)| *listed == Some(ordinal))
        .map(|(_, peer)| peer);
    row.name = facts.shard.part(ordinal).name;
    row.id = peer.map(|peer| peer.id).or(pulse.map(|pulse| pulse.id)).map(|id| format!("{id:x}"));
    row.role = peer.map(|peer| match peer.is_learner {
        true => Role::Learner,
        false if leader.is_some_and(|(leader, _)| leader == ordinal) => Role::Leader,
        false => Role::Follower,
    });
    row.version = pulse.map(|pulse| pulse.version.clone());
    let lag = leader
        .zip(pulse)
        .map(|((_, leader), own)| leader.committed_index.saturating_sub(own.applied_index));
    row.raft_lag = lag.and_then(|lag| lag.try_into().ok());
    let (state, message) = match &facts.views[ordinal] {
        MemberView::Absent(why) => (Missing, why.as_str()),
        MemberView::Silent(why)
        | MemberView::Hung(why)
        | MemberView::Stranded(why)
        | MemberView::Answered(State::Blocked { why } | State::Running { pulse: Err(why), .. }) => {
            (Unready, &**why)
        }
        MemberView::Answered(State::Running {
            pulse: Ok(EtcdStatus { refusal: Some(why), .. }),
            ..
        }) => (Unready, &**why),
        MemberView::Answered(State::Checking) => (Starting, "it checks its data"),
        MemberView::Answered(State::Building { progress, .. }) => (Starting, &**progress),
        MemberView::Answered(State::Waiting(Data::Blank)) => (Starting, "its volume is empty"),
        MemberView::Answered(State::Waiting(Data::Lost { why, .. })) => (Starting, &**why),
        MemberView::Answered(State::Waiting(Data::Good { .. })) => (Starting, "etcd is stopped"),
        MemberView::Answered(State::Running { pulse: Ok(pulse), .. })
            if !pulse.peers.is_empty() =>
        {
            (Healthy, "")
        }
        MemberView::Answered(State::Running { .. }) if row.role == Some(Role::Learner) => {
            (CatchingUp, "it is a learner")
        }
        MemberView::Answered(State::Running { .. }) => (Unready, "it runs, without quorum"),
    };
    (row.state, row.message) =
        (state, Some(message.to_owned()).filter(|message| !message.is_empty()));
    row
}
