//! The steps for a shard that has quorum: one membership change at a time, and then maintenance.

use std::collections::BTreeMap;

use pawl_agent_protocol::{Data, EtcdStatus, Order, Request, State, Timeline};

use super::{Facts, MemberView, Step, Wait, order};
use crate::record::Record;
use crate::version::Version;

/// The record's revision is updated when it lags by this much, far less than the bump that a restore adds.
const LONGEST_STRIDE: i64 = 1_000_000_000;
const WORTH_DEFRAGMENTING: i64 = 32 << 20;
const NO_SPACE: &str = "NOSPACE";

pub(super) fn next(facts: &Facts, timeline: Timeline, leader: usize, pulse: &EtcdStatus) -> Step {
    let (record, ask) = (facts.record, |request| Step::Ask { ordinal: leader, request });
    let replicas = record.replicas(facts.shard);
    let listed: BTreeMap<_, _> =
        facts.listed().into_iter().filter_map(|(ordinal, peer)| Some((ordinal?, peer))).collect();
    let is_healthy =
        |ordinal: usize| facts.etcd_status(ordinal).is_some_and(|it| !it.peers.is_empty());
    let ids: BTreeMap<_, _> = listed.iter().map(|(ordinal, peer)| (*ordinal, peer.id)).collect();
    let learner = listed.iter().find(|(_, peer)| peer.is_learner).map(|(ordinal, _)| *ordinal);
    let surplus = ids
        .range(replicas..)
        .rev()
        .map(|(ordinal, _)| *ordinal)
        .min_by_key(|ordinal| is_healthy(*ordinal));
    let in_doubt = learner.or(surplus);
    if (&ids, in_doubt) != (&record.members, record.in_doubt) {
        return Step::Write(Record { members: ids, in_doubt, ..record.clone() });
    } else if pulse.revision.saturating_sub(record.revision) > LONGEST_STRIDE {
        return Step::Write(Record { revision: pulse.revision, ..record.clone() });
    }

    // A member without its data can never come back under its old identity.
    for (ordinal, state) in facts.states() {
        let id = ids.get(&ordinal).copied();
        match (state, id) {
            (&State::Waiting(Data::Good { timeline: own, member_id, .. }), Some(id))
                if (own, member_id) == (timeline, id) =>
            {
                return order(ordinal, Order::Start);
            }
            (State::Waiting(_), Some(id)) => return ask(Request::Remove { id }),
            (&State::Running { timeline: own, member_id, .. }, id)
                if own != timeline || id.is_none() || member_id.or(id) != id =>
            {
                return order(ordinal, Order::Halt);
            }
            _ => {}
        }
    }
    // Count only healthy voters: the member to remove may still be needed for quorum although its agent is silent.
    let is_quorum_without = |ordinal: usize| {
        let voters = listed.iter().filter(|(other, peer)| **other != ordinal && !peer.is_learner);
        voters.clone().filter(|(other, _)| is_healthy(**other)).count() > voters.count() / 2
    };
    // etcd refuses a new member while one is down, and a dead node may never return, so remove its member.
    let joiner = facts.waiting().into_iter().find(|ordinal| *ordinal < replicas);
    let is_stranded =
        |ordinal: usize| matches!(facts.views.get(ordinal), Some(MemberView::Stranded(_)));
    if let Some((ordinal, id)) = ids.iter().find(|(ordinal, _)| is_stranded(**ordinal))
        && joiner.is_some()
        && is_quorum_without(*ordinal)
    {
        return ask(Request::Remove { id: *id });
    }
    match in_doubt {
        Some(ordinal)
            if ordinal >= replicas && !is_healthy(ordinal) && is_quorum_without(ordinal) =>
        {
            return ask(Request::Remove { id: ids[&ordinal] });
        }
        Some(ordinal) if learner.is_some() => {
            return facts.etcd_status(ordinal).map_or(Step::Wait(Wait::Member(ordinal)), |_| {
                ask(Request::Promote { id: ids[&ordinal] })
            });
        }
        _ => {}
    }
    if let Some(ordinal) = ids.keys().find(|ordinal| !is_healthy(**ordinal)) {
        return Step::Wait(Wait::Member(*ordinal));
    }
    if let Some(ordinal) = joiner {
        let name = |ordinal: Option<usize>, id| {
            ordinal.map_or(format!("{id:x}"), |ordinal| facts.shard.part(ordinal).name)
        };
        let members = facts
            .listed()
            .into_iter()
            .map(|(ordinal, peer)| format!("{}={}", name(ordinal, peer.id), peer.url));
        let own = format!("{}={}", facts.shard.part(ordinal).name, facts.shard.peer_url(ordinal));
        return Step::Admit {
            leader,
            ordinal,
            join: Order::Join {
                timeline,
                members: members.chain([own]).collect::<Vec<_>>().join(","),
            },
        };
    }
    if let Some(ordinal) = (0..replicas).find(|ordinal| !is_healthy(*ordinal)) {
        return Step::Wait(Wait::Member(ordinal));
    }
    if facts.is_rolling {
        return Step::Wait(Wait::Rollout);
    }
    match surplus {
        Some(ordinal) if ordinal == leader => ask(Request::MoveLeader { id: ids[&0] }),
        Some(ordinal) => ask(Request::Remove { id: ids[&ordinal] }),
        None if record.is_moving => move_next(facts, leader, &ids),
        None => upkeep(facts, leader),
    }
}

/// The next step of a move to other storage, once all members are healthy voters. The leader moves last, after
/// transferring leadership.
fn move_next(facts: &Facts, leader: usize, ids: &BTreeMap<usize, u64>) -> Step {
    let mut pulses = ids.keys().filter_map(|ordinal| facts.etcd_status(*ordinal));
    // A member that rejoins could copy data that is corrupt.
    if let Some(alarm) = pulses.find_map(|it| it.alarms.iter().find(|alarm| *alarm != NO_SPACE)) {
        return Step::Wait(Wait::Alarm(alarm.clone()));
    }
    let follower = ids.iter().find(|(ordinal, _)| **ordinal != leader);
    match (facts.yet_to_move.iter().min_by_key(|ordinal| **ordinal == leader), follower) {
        (Some(&ordinal), Some((_, &id))) if ordinal == leader => {
            Step::Ask { ordinal, request: Request::MoveLeader { id } }
        }
        (Some(&ordinal), Some(_)) => Step::ReplaceVolume(ordinal),
        _ => Step::Wait(Wait::Rollout),
    }
}

/// Maintenance (version, defragmentation, alarms), for when all members are healthy and no rollout is under way.
fn upkeep(facts: &Facts, leader: usize) -> Step {
    let pulses: Vec<_> = (0..facts.shard.replicas)
        .filter_map(|ordinal| Some((ordinal, facts.etcd_status(ordinal)?)))
        .collect();
    let version = pulses
        .iter()
        .filter_map(|(_, pulse)| Version::parse(&pulse.version))
        .min()
        .map(|it| it.to_string());
    if version != facts.record.version {
        return Step::Write(Record { version, ..facts.record.clone() });
    }
    let mut alarms = pulses.iter().flat_map(|(_, pulse)| &pulse.alarms);
    if let Some(alarm) = alarms.clone().find(|alarm| *alarm != NO_SPACE) {
        return Step::Wait(Wait::Alarm(alarm.clone()));
    }
    // A restored database can be over the quota, which etcd notices only when it refuses a write.
    let quota = facts.shard.quota();
    let is_full = alarms.next().is_some() || pulses.iter().any(|(_, pulse)| pulse.size >= quota);
    let is_fragmented = |pulse: &EtcdStatus| {
        let free = pulse.size - pulse.size_in_use;
        // A small database always has a few free pages, but defragmenting it would not make room.
        let makes_room = is_full && pulse.size > quota / 2 && free > pulse.size / 10;
        let is_worth_it = free > WORTH_DEFRAGMENTING.max(pulse.size / 2);
        makes_room || (is_worth_it && (facts.is_time_to_defragment || is_full))
    };
    let follower = pulses.iter().find(|(ordinal, _)| *ordinal != leader);
    match (
        pulses
            .iter()
            .filter(|(_, pulse)| is_fragmented(pulse))
            .min_by_key(|(ordinal, _)| *ordinal == leader),
        follower,
    ) {
        // A member serves nothing while it defragments, so move leadership away first.
        (Some(&(ordinal, _)), Some((_, other))) if ordinal == leader => {
            Step::Ask { ordinal, request: Request::MoveLeader { id: other.id } }
        }
        (Some(&(ordinal, _)), _) => Step::Ask { ordinal, request: Request::Defragment },
        (None, _) if !is_full => Step::Steady,
        (None, _) if pulses.iter().all(|(_, pulse)| pulse.size < quota / 10 * 9) => {
            Step::Ask { ordinal: leader, request: Request::ClearSpaceAlarms }
        }
        (None, _) => Step::Wait(Wait::Alarm(NO_SPACE.to_owned())),
    }
}
