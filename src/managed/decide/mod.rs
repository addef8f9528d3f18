//! A shard's next step. No I/O.
//!
//! Every timeline begins with one member, whose data is built while none runs. The others join it as learners.

mod founding;
mod membership;
#[cfg(test)]
mod tests;

use pawl_api::etcd::OnQuorumLoss;

use self::Counts::{All, Any};
use super::checks::{Activity, LastCheck};
use super::layout::{MOST_MEMBERS, Shard};
use super::record::{Cause, Intent, Record, Restore, Terms};
use crate::agent::protocol::{Data, Order, Peer, Pulse, Request, State, Timeline};

#[derive(Clone, Debug)]
pub(super) enum Seat {
    /// No agent runs, and none will start on an earlier timeline than the record's.
    Absent(String),
    /// etcd may be running there.
    Silent(String),
    /// The same, for so long that its agent will not come back.
    Hung(String),
    /// Kubernetes has given up on its pod, whose node does not answer. etcd may be running there.
    Stranded(String),
    Answered(State),
}

pub(super) struct Facts<'a> {
    pub(super) shard: &'a Shard<'a>,
    pub(super) record: &'a Record,
    /// By ordinal.
    pub(super) seats: &'a [Seat],
    pub(super) request: Option<&'a Restore>,
    pub(super) on_quorum_loss: OnQuorumLoss,
    /// The highest revision that etcd is known to have had. A restore must reach it.
    pub(super) seen: i64,
    /// The timeline in the status, which outlives a lost record.
    pub(super) published: Option<Timeline>,
    pub(super) last_check: LastCheck,
    /// As last seen while etcd could take writes.
    pub(super) is_backup_failing: bool,
    pub(super) is_rolling: bool,
    /// The members whose claims are on the storage from before.
    pub(super) yet_to_move: Vec<usize>,
    /// The seats whose EmptyDir went with their pod, and that have no new pod on a node.
    pub(super) unplaced: Vec<usize>,
    pub(super) is_time_to_defragment: bool,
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
    /// Delete it, since its agent has hung.
    ReplacePod(usize),
    /// Delete its claim and its pod, so that it rejoins on other storage.
    ReplaceVolume(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wait {
    /// It is on its way, or in trouble.
    Member(usize),
    /// It does not run, and its volume may hold the newest data.
    Absent(usize),
    Building(usize),
    RestoreFailed(String),
    /// A restore could lose writes that pawl never saw, so a person decides.
    LossUnknown(Doubt),
    /// This member's etcd runs, and does not let its agent ask.
    Refused(usize),
    /// It can come back by itself.
    NoQuorum,
    /// It cannot: these have lost their data.
    QuorumLost {
        lost: Vec<usize>,
    },
    Alarm(String),
    Rollout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Doubt {
    NoRecentCheck,
    BackupNotCurrent,
}

pub(super) fn decide(facts: &Facts) -> Step {
    if let Some(Restore { id, terms, .. }) = facts.request {
        return Step::Write(Record {
            handled: Some(id.clone()),
            ..facts.intend(Cause::Restore(*terms), facts.is_backup_failing && !terms.accept_loss)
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
    if let Some(seat) = facts.seats.iter().position(|seat| matches!(seat, Seat::Hung(_)))
        && facts.is_quorum(|seat| facts.pulse(seat).is_some_and(|it| !it.peers.is_empty()), All)
    {
        return Step::ReplacePod(seat);
    }
    match facts.leader() {
        Some((leader, pulse)) if facts.running().any(|it| it == (leader, timeline)) => {
            membership::next(facts, timeline, leader, pulse)
        }
        _ => without_quorum(facts),
    }
}

/// While a member is defragmented it does not answer, and other upkeep waits. Repairs do not.
pub(super) fn beside_defragmentation(facts: &Facts, step: Step, seat: usize) -> Step {
    use Request::{ClearSpaceAlarms, Defragment, MoveLeader};
    let is_running = facts.running().any(|(running, _)| running == seat);
    match step {
        Step::Wait(Wait::Member(other)) if other == seat && is_running => {}
        Step::Wait(Wait::NoQuorum) if facts.seats.len() == 1 && is_running => {}
        Step::Steady
        | Step::ReplaceVolume(_)
        | Step::Wait(Wait::Rollout | Wait::Alarm(_))
        | Step::Ask { request: Defragment | MoveLeader { .. } | ClearSpaceAlarms, .. } => {}
        step => return step,
    }
    Step::Ask { seat, request: Defragment }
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
    let is_blank = facts.states().all(|(_, state)| *state == State::Waiting(Data::Blank))
        && lost.len() == facts.seats.len();
    if is_blank && facts.published.is_none() {
        Step::Write(facts.intend(Cause::Creation, false))
    } else if is_blank && facts.shard.is_ephemeral() {
        Step::Write(facts.intend(Cause::Emptied, false))
    } else if lost.len() > facts.seats.len() / 2 && facts.first_unsettled().is_none() {
        Step::Wait(Wait::QuorumLost { lost })
    } else {
        Step::Wait(facts.first_unsettled().map_or(facts.no_quorum(), Wait::Member))
    }
}

fn without_quorum(facts: &Facts) -> Step {
    // Followers can have quorum while their leader's agent does not answer.
    let has_quorum = |seat: &usize| facts.pulse(*seat).is_some_and(|pulse| !pulse.peers.is_empty());
    let (well, unwell): (Vec<_>, Vec<_>) = (0..facts.seats.len()).partition(has_quorum);
    if let (Some(_), Some(seat)) = (well.first(), unwell.first()) {
        return Step::Wait(Wait::Member(*seat));
    }
    let (members, mut lost) = (&facts.record.members, facts.waiting());
    // With no agent at all, there is nobody to rebuild it.
    if facts.states().next().is_some() {
        lost.extend(&facts.unplaced);
    }
    lost.retain(|seat| members.contains_key(seat));
    if members.is_empty() || facts.is_quorum(|seat| !lost.contains(&seat), All) {
        return Step::Wait(facts.no_quorum());
    }
    let is_lone = members.len() == 1 && facts.shard.replicas == 1;
    // Data on EmptyDir may be lost at any time, and the API server cannot start without the shard.
    let is_ephemeral = facts.shard.is_ephemeral();
    if !(is_lone || is_ephemeral || facts.on_quorum_loss == OnQuorumLoss::Automatic) {
        return Step::Wait(Wait::QuorumLost { lost });
    }
    if facts.last_check == LastCheck::Missing && !is_ephemeral {
        return Step::Wait(Wait::LossUnknown(Doubt::NoRecentCheck));
    }
    let terms = Terms { accept_loss: is_ephemeral, ..Terms::default() };
    let is_backup_in_doubt = facts.last_check != LastCheck::BackupCurrent;
    match facts.first_unsettled() {
        Some(seat) => Step::Wait(Wait::Absent(seat)),
        None => Step::Write(facts.intend(Cause::Restore(terms), is_backup_in_doubt)),
    }
}

fn order(seat: usize, order: Order) -> Step {
    Step::Ask { seat, request: Request::Order(order) }
}

/// One member may or may not have its vote, which leaves two ways to count.
#[derive(Clone, Copy)]
enum Counts {
    All,
    Any,
}

impl Facts<'_> {
    /// Whether these are a majority of the recorded voters.
    fn is_quorum(&self, is_among: impl Fn(usize) -> bool, counts: Counts) -> bool {
        let Record { members, in_doubt, .. } = self.record;
        let mut verdicts = [None, *in_doubt].into_iter().filter_map(|left_out| {
            let voters = members.keys().filter(|seat| Some(**seat) != left_out);
            let (all, among) = (voters.clone().count(), voters.filter(|it| is_among(**it)).count());
            (all > 0).then_some(among > all / 2)
        });
        match counts {
            All => !members.is_empty() && verdicts.all(|is_quorum| is_quorum),
            Any => verdicts.any(|is_quorum| is_quorum),
        }
    }

    /// `found` is what the leader's agent, if there is one, has said of the backup.
    pub(super) fn activity(&self, found: LastCheck) -> Activity {
        let may_run = |seat: usize| {
            matches!(
                self.seats.get(seat),
                Some(
                    Seat::Silent(_)
                        | Seat::Hung(_)
                        | Seat::Stranded(_)
                        | Seat::Answered(State::Running { .. })
                )
            )
        };
        match self.leader() {
            Some(_) => Activity::Serving(found),
            None if self.is_quorum(may_run, Any) => Activity::MayServe,
            None => Activity::Down,
        }
    }

    /// The leader's, or else the highest that is known: followers answer while the leader's agent does not.
    pub(super) fn revision(&self, before: Option<i64>) -> Option<i64> {
        let own = self.running().filter(|(_, timeline)| Some(*timeline) == self.record.timeline);
        let highest = own.filter_map(|(seat, _)| Some(self.pulse(seat)?.revision)).max();
        self.leader().map(|(_, pulse)| pulse.revision).or(highest.max(before))
    }

    pub(super) fn refusal(&self, seat: usize) -> Option<&str> {
        match self.seats.get(seat)? {
            Seat::Answered(State::Running { pulse: Ok(pulse), .. }) => pulse.refusal.as_deref(),
            _ => None,
        }
    }

    fn no_quorum(&self) -> Wait {
        let refusing = (0..self.seats.len()).find(|seat| self.refusal(*seat).is_some());
        refusing.map_or(Wait::NoQuorum, Wait::Refused)
    }

    fn states(&self) -> impl DoubleEndedIterator<Item = (usize, &State)> {
        self.seats.iter().enumerate().filter_map(|(ordinal, seat)| match seat {
            Seat::Answered(state) => Some((ordinal, state)),
            Seat::Absent(_) | Seat::Silent(_) | Seat::Hung(_) | Seat::Stranded(_) => None,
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
        self.seats.iter().enumerate().position(|(at, seat)| {
            !matches!(seat, Seat::Answered(State::Waiting(_) | State::Running { .. }))
                && !self.unplaced.contains(&at)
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
            Seat::Answered(State::Running { pulse, .. }) => {
                pulse.as_ref().ok().filter(|it| it.refusal.is_none())
            }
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

    fn intend(&self, cause: Cause, is_backup_in_doubt: bool) -> Record {
        let newest = self.newest_timeline();
        let known = newest.max(self.published).map_or(0, |it| it.number);
        let number = self.record.least_timeline().max(known) + 1;
        let is_emptied = self.shard.is_ephemeral() && cause != Cause::Creation && newest.is_none();
        let intent = Intent {
            number,
            cause: if is_emptied { Cause::Emptied } else { cause },
            is_backup_in_doubt: is_backup_in_doubt && self.shard.is_backed_up(),
        };
        Record {
            intent: Some(intent),
            timeline: self.record.timeline.or(newest).or(self.published),
            ..self.record.clone()
        }
    }
}
