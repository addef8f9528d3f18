//! A shard's next step. No I/O.
//!
//! Every timeline begins with one member, whose data is built while none runs. The others join it as learners.

mod founding;
mod membership;
#[cfg(test)]
mod tests;

use pawl_api::etcd::OnQuorumLoss;

use super::layout::{MOST_MEMBERS, Shard};
use super::record::{Cause, Intent, Record, Restore, Terms};
use crate::agent::protocol::{Data, Order, Peer, Pulse, Request, State, Timeline};

#[derive(Clone, Debug)]
pub(super) enum Seat {
    /// No agent runs, and none will start on an earlier timeline than the record's.
    Absent(String),
    /// etcd may be running there.
    Silent(String),
    Answered(State),
}

pub(super) struct Facts<'a> {
    pub(super) shard: &'a Shard<'a>,
    pub(super) record: &'a Record,
    /// By ordinal.
    pub(super) seats: &'a [Seat],
    pub(super) request: Option<&'a Restore>,
    pub(super) on_quorum_loss: OnQuorumLoss,
    /// The highest revision that etcd is known to have had.
    pub(super) seen: i64,
    /// What a restore must reach. That is less than `seen` by what a healthy backup had yet to save.
    pub(super) expected: i64,
    pub(super) is_rolling: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Steady,
    Wait(Wait),
    Write(Record),
    Ask {
        seat: usize,
        request: Request,
    },
    /// Add it as a learner, and tell it to join.
    Admit {
        leader: usize,
        seat: usize,
        join: Order,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wait {
    /// It is on its way, or in trouble.
    Member(usize),
    /// It does not run, and its volume may hold the newest data.
    Absent(usize),
    Building(usize),
    RestoreFailed(String),
    /// It can come back by itself.
    NoQuorum,
    /// It cannot: these have lost their data.
    QuorumLost {
        lost: Vec<usize>,
    },
    Alarm(String),
    Rollout,
}

pub(super) fn decide(facts: &Facts) -> Step {
    if let Some(Restore { id, terms, .. }) = facts.request {
        return Step::Write(Record {
            handled: Some(id.clone()),
            ..facts.intend(Cause::Restore(*terms))
        });
    }
    if let Some(intent) = facts.record.intent {
        return founding::next(facts, intent);
    }
    // A record that is behind a running member has been lost, or put back from an old copy.
    let is_outrun =
        |timeline: &Timeline| facts.running().any(|(_, other)| other.number > timeline.number);
    let Some(timeline) = facts.record.timeline.filter(|timeline| !is_outrun(timeline)) else {
        return without_record(facts);
    };
    for (seat, state) in facts.states() {
        match *state {
            State::Building { .. } => return order(seat, Order::Halt),
            State::Running { timeline: other, .. } if other.number < timeline.number => {
                return order(seat, Order::Halt);
            }
            State::Waiting(Data::Good { timeline: other, member_id, .. })
                if other == timeline && facts.record.members.get(&seat) == Some(&member_id) =>
            {
                return order(seat, Order::Start);
            }
            _ => {}
        }
    }
    match facts.leader() {
        Some((leader, pulse)) if facts.running().any(|it| it == (leader, timeline)) => {
            membership::next(facts, timeline, leader, pulse)
        }
        _ => without_quorum(facts),
    }
}

/// Silence is never taken for emptiness: every member must say that its volume is blank.
fn without_record(facts: &Facts) -> Step {
    let newest = facts.newest_timeline();
    if facts.leader().is_some_and(|(leader, _)| {
        facts.running().any(|it| Some(it) == newest.map(|newest| (leader, newest)))
    }) {
        return Step::Write(Record { timeline: newest, ..Record::default() });
    }
    let lost = facts.waiting();
    if facts.states().all(|(_, state)| *state == State::Waiting(Data::Blank))
        && lost.len() == facts.seats.len()
    {
        Step::Write(facts.intend(Cause::Creation))
    } else if lost.len() > facts.seats.len() / 2 && facts.first_unsettled().is_none() {
        Step::Wait(Wait::QuorumLost { lost })
    } else {
        Step::Wait(facts.first_unsettled().map_or(Wait::NoQuorum, Wait::Member))
    }
}

fn without_quorum(facts: &Facts) -> Step {
    // Followers can have quorum while their leader's agent does not answer.
    let has_quorum = |seat: &usize| facts.pulse(*seat).is_some_and(|pulse| !pulse.peers.is_empty());
    let (well, unwell): (Vec<_>, Vec<_>) = (0..facts.seats.len()).partition(has_quorum);
    if let (Some(_), Some(seat)) = (well.first(), unwell.first()) {
        return Step::Wait(Wait::Member(*seat));
    }
    let (Record { members, in_doubt, .. }, mut lost) = (facts.record, facts.waiting());
    lost.retain(|seat| members.contains_key(seat));
    let is_lost_without = |left_out: Option<usize>| {
        let voters = || members.keys().filter(|seat| Some(**seat) != left_out);
        voters().count() > 0
            && voters().filter(|seat| !lost.contains(seat)).count() <= voters().count() / 2
    };
    if !is_lost_without(None) && !is_lost_without(*in_doubt) {
        return Step::Wait(Wait::NoQuorum);
    }
    let is_lone = members.len() == 1 && facts.shard.replicas == 1;
    let is_emptied = facts.shard.is_ephemeral() && facts.newest_timeline().is_none();
    if !(is_lone || is_emptied || facts.on_quorum_loss == OnQuorumLoss::Automatic) {
        return Step::Wait(Wait::QuorumLost { lost });
    }
    match facts.first_unsettled() {
        Some(seat) => Step::Wait(Wait::Absent(seat)),
        None => Step::Write(facts.intend(Cause::Restore(Terms::default()))),
    }
}

fn order(seat: usize, order: Order) -> Step {
    Step::Ask { seat, request: Request::Order(order) }
}

impl Facts<'_> {
    fn states(&self) -> impl DoubleEndedIterator<Item = (usize, &State)> {
        self.seats.iter().enumerate().filter_map(|(ordinal, seat)| match seat {
            Seat::Answered(state) => Some((ordinal, state)),
            Seat::Absent(_) | Seat::Silent(_) => None,
        })
    }

    fn running(&self) -> impl Iterator<Item = (usize, Timeline)> {
        self.states().filter_map(|(seat, state)| match state {
            State::Running { timeline, .. } => Some((seat, *timeline)),
            _ => None,
        })
    }

    fn waiting(&self) -> Vec<usize> {
        self.states()
            .filter(|(_, state)| matches!(state, State::Waiting(_)))
            .map(|(seat, _)| seat)
            .collect()
    }

    /// The first of which it is not known what it holds.
    fn first_unsettled(&self) -> Option<usize> {
        self.seats.iter().position(|seat| {
            !matches!(seat, Seat::Answered(State::Waiting(_) | State::Running { .. }))
        })
    }

    /// Among the members' data.
    fn newest_timeline(&self) -> Option<Timeline> {
        let timelines = self.states().filter_map(|(_, state)| match state {
            State::Running { timeline, .. } | State::Waiting(Data::Good { timeline, .. }) => {
                Some(*timeline)
            }
            _ => None,
        });
        timelines.max()
    }

    pub(super) fn pulse(&self, seat: usize) -> Option<&Pulse> {
        match self.seats.get(seat)? {
            Seat::Answered(State::Running { pulse, .. }) => pulse.as_ref().ok(),
            _ => None,
        }
    }

    /// One that a quorum has just answered.
    pub(super) fn leader(&self) -> Option<(usize, &Pulse)> {
        let pulses =
            self.running().filter_map(|(seat, timeline)| Some((timeline, seat, self.pulse(seat)?)));
        let leaders =
            pulses.filter(|(.., pulse)| !pulse.peers.is_empty() && pulse.leader == pulse.id);
        leaders
            .max_by_key(|(timeline, _, pulse)| (*timeline, pulse.committed_index))
            .map(|(_, seat, pulse)| (seat, pulse))
    }

    /// etcd's members, each with its ordinal if it is one of the shard's.
    pub(super) fn listed(&self) -> Vec<(Option<usize>, &Peer)> {
        let peers = self.leader().into_iter().flat_map(|(_, pulse)| &pulse.peers);
        peers
            .map(|peer| {
                ((0..MOST_MEMBERS).find(|seat| self.shard.peer_url(*seat) == peer.url), peer)
            })
            .collect()
    }

    fn intend(&self, cause: Cause) -> Record {
        let newest = self.newest_timeline();
        let number = self.record.least_timeline().max(newest.map_or(0, |it| it.number)) + 1;
        let is_emptied = self.shard.is_ephemeral() && cause != Cause::Creation && newest.is_none();
        let intent = Intent { number, cause: if is_emptied { Cause::Emptied } else { cause } };
        Record {
            intent: Some(intent),
            timeline: self.record.timeline.or(newest),
            ..self.record.clone()
        }
    }
}
