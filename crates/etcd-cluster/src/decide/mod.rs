//! Decides a shard's next step. No I/O.
//!
//! Every timeline begins with one member, whose data is built while all are stopped. The others join it as learners.

mod founding;
mod membership;
#[cfg(test)]
mod tests;

use pawl_agent_protocol::{Data, EtcdStatus, Order, Peer, Request, State, Timeline};
use pawl_api::etcd::OnQuorumLoss;

use self::QuorumCases::{All, Any};
use super::checks::{Activity, LastCheck};
use super::layout::{MOST_MEMBERS, Shard};
use super::record::{Cause, Intent, Record, Restore, RestoreOptions};

#[derive(Clone, Debug)]
pub(crate) enum MemberView {
    /// No agent is running. When one starts, it will not run data from a timeline older than the record's.
    Absent(String),
    /// The agent does not answer, but etcd may be running.
    Silent(String),
    /// Like `Silent`, but for so long that the agent is not expected to recover.
    Hung(String),
    /// The pod is terminating on a node that does not answer. etcd may still be running there.
    Stranded(String),
    Answered(State),
}

pub(crate) struct Facts<'a> {
    pub(crate) shard: &'a Shard<'a>,
    pub(crate) record: &'a Record,
    /// By ordinal.
    pub(crate) views: &'a [MemberView],
    pub(crate) request: Option<&'a Restore>,
    pub(crate) on_quorum_loss: OnQuorumLoss,
    /// The highest revision that etcd is known to have had. A restore must reach it.
    pub(crate) seen: i64,
    /// The timeline in the status, which is still known if the record's ConfigMap is lost.
    pub(crate) published: Option<Timeline>,
    pub(crate) last_check: LastCheck,
    /// Whether the backup was failing when etcd could last take writes.
    pub(crate) is_backup_failing: bool,
    pub(crate) is_rolling: bool,
    /// The ordinals of members whose claims are still on the old storage.
    pub(crate) yet_to_move: Vec<usize>,
    /// The ordinals whose EmptyDir was lost with their pod, and whose new pod is not scheduled yet.
    pub(crate) unplaced: Vec<usize>,
    pub(crate) is_time_to_defragment: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    Steady,
    Wait(Wait),
    Write(Record),
    Ask {
        ordinal: usize,
        request: Request,
    },
    /// Add the member as a learner, and tell its agent to join.
    Admit {
        leader: usize,
        ordinal: usize,
        join: Order,
    },
    /// Delete the member's pod, since its agent has hung.
    ReplacePod(usize),
    /// Delete the member's claim and pod, so that it rejoins on the new storage.
    ReplaceVolume(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wait {
    /// This member is starting or unhealthy.
    Member(usize),
    /// This member is not running, and its volume may hold the newest data.
    Absent(usize),
    Building(usize),
    RestoreFailed(String),
    /// A restore could lose writes that pawl never saw, so a person decides.
    LossUnknown(Doubt),
    /// This member's etcd is running, but rejects the agent's credentials.
    Refused(usize),
    /// There is no quorum, but it can return without a restore.
    NoQuorum,
    /// Quorum cannot return without a restore, since the `lost` members have lost their data.
    QuorumLost {
        lost: Vec<usize>,
    },
    Alarm(String),
    Rollout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Doubt {
    NoRecentCheck,
    BackupNotCurrent,
}

pub(crate) fn decide(facts: &Facts) -> Step {
    if let Some(Restore { id, terms, .. }) = facts.request {
        return Step::Write(Record {
            handled: Some(id.clone()),
            ..facts.intend(Cause::Restore(*terms), facts.is_backup_failing && !terms.accept_loss)
        });
    }
    if let Some(intent) = facts.record.intent {
        return founding::next(facts, intent);
    }
    // If a member runs a later timeline than the record's, the record was lost or restored from an old copy.
    let is_outrun =
        |timeline: &Timeline| facts.running().any(|(_, other)| other.number > timeline.number);
    let Some(timeline) = facts.record.timeline.filter(|timeline| !is_outrun(timeline)) else {
        return without_record(facts);
    };
    for (ordinal, state) in facts.states() {
        match *state {
            State::Building { .. } => return order(ordinal, Order::Halt),
            State::Running { timeline: other, .. } if other.number < timeline.number => {
                return order(ordinal, Order::Halt);
            }
            State::Waiting(Data::Good { timeline: other, member_id, .. })
                if other == timeline && facts.record.members.get(&ordinal) == Some(&member_id) =>
            {
                return order(ordinal, Order::Start);
            }
            _ => {}
        }
    }
    if let Some(ordinal) = facts.views.iter().position(|view| matches!(view, MemberView::Hung(_)))
        && facts.is_quorum(
            |ordinal| facts.etcd_status(ordinal).is_some_and(|it| !it.peers.is_empty()),
            All,
        )
    {
        return Step::ReplacePod(ordinal);
    }
    match facts.leader() {
        Some((leader, pulse)) if facts.running().any(|it| it == (leader, timeline)) => {
            membership::next(facts, timeline, leader, pulse)
        }
        _ => without_quorum(facts),
    }
}

/// Adjusts `step` while the member `ordinal` is defragmenting and does not answer. Maintenance waits; repairs do not.
pub(crate) fn beside_defragmentation(facts: &Facts, step: Step, ordinal: usize) -> Step {
    use Request::{ClearSpaceAlarms, Defragment, MoveLeader};
    let is_running = facts.running().any(|(running, _)| running == ordinal);
    match step {
        Step::Wait(Wait::Member(other)) if other == ordinal && is_running => {}
        Step::Wait(Wait::NoQuorum) if facts.views.len() == 1 && is_running => {}
        Step::Steady
        | Step::ReplaceVolume(_)
        | Step::Wait(Wait::Rollout | Wait::Alarm(_))
        | Step::Ask { request: Defragment | MoveLeader { .. } | ClearSpaceAlarms, .. } => {}
        step => return step,
    }
    Step::Ask { ordinal, request: Defragment }
}

/// The step without a usable record. The shard starts empty only if every agent reports a blank volume.
fn without_record(facts: &Facts) -> Step {
    let newest = facts.newest_timeline();
    if facts.leader().is_some_and(|(leader, _)| {
        facts.running().any(|it| Some(it) == newest.map(|newest| (leader, newest)))
    }) {
        return Step::Write(Record { timeline: newest, ..Record::default() });
    }
    let lost = facts.waiting();
    let is_blank = facts.states().all(|(_, state)| *state == State::Waiting(Data::Blank))
        && lost.len() == facts.views.len();
    if is_blank && facts.published.is_none() {
        Step::Write(facts.intend(Cause::Creation, false))
    } else if is_blank && facts.shard.is_ephemeral() {
        Step::Write(facts.intend(Cause::Emptied, false))
    } else if lost.len() > facts.views.len() / 2 && facts.first_unsettled().is_none() {
        Step::Wait(Wait::QuorumLost { lost })
    } else {
        Step::Wait(facts.first_unsettled().map_or(facts.no_quorum(), Wait::Member))
    }
}

fn without_quorum(facts: &Facts) -> Step {
    // Followers can have quorum while their leader's agent does not answer.
    let has_quorum =
        |ordinal: &usize| facts.etcd_status(*ordinal).is_some_and(|pulse| !pulse.peers.is_empty());
    let (well, unwell): (Vec<_>, Vec<_>) = (0..facts.views.len()).partition(has_quorum);
    if let (Some(_), Some(ordinal)) = (well.first(), unwell.first()) {
        return Step::Wait(Wait::Member(*ordinal));
    }
    let (members, mut lost) = (&facts.record.members, facts.waiting());
    // Count unscheduled pods as lost only if some agent is there to rebuild the shard.
    if facts.states().next().is_some() {
        lost.extend(&facts.unplaced);
    }
    lost.retain(|ordinal| members.contains_key(ordinal));
    if members.is_empty() || facts.is_quorum(|ordinal| !lost.contains(&ordinal), All) {
        return Step::Wait(facts.no_quorum());
    }
    let is_lone = members.len() == 1 && facts.shard.replicas == 1;
    // An EmptyDir shard always recovers automatically: its data is expendable, and the API server needs the shard.
    let is_ephemeral = facts.shard.is_ephemeral();
    if !(is_lone || is_ephemeral || facts.on_quorum_loss == OnQuorumLoss::Automatic) {
        return Step::Wait(Wait::QuorumLost { lost });
    }
    if facts.last_check == LastCheck::Missing && !is_ephemeral {
        return Step::Wait(Wait::LossUnknown(Doubt::NoRecentCheck));
    }
    let terms = RestoreOptions { accept_loss: is_ephemeral, ..RestoreOptions::default() };
    let is_backup_in_doubt = facts.last_check != LastCheck::BackupCurrent;
    match facts.first_unsettled() {
        Some(ordinal) => Step::Wait(Wait::Absent(ordinal)),
        None => Step::Write(facts.intend(Cause::Restore(terms), is_backup_in_doubt)),
    }
}

fn order(ordinal: usize, order: Order) -> Step {
    Step::Ask { ordinal, request: Request::Order(order) }
}

/// The member `in_doubt` may or may not be a voter. This says whether quorum must hold in both cases or in either.
#[derive(Clone, Copy)]
enum QuorumCases {
    All,
    Any,
}

impl Facts<'_> {
    /// Whether the members for which `is_among` is true are a majority of the recorded voters.
    fn is_quorum(&self, is_among: impl Fn(usize) -> bool, counts: QuorumCases) -> bool {
        let Record { members, in_doubt, .. } = self.record;
        let mut verdicts = [None, *in_doubt].into_iter().filter_map(|left_out| {
            let voters = members.keys().filter(|ordinal| Some(**ordinal) != left_out);
            let (all, among) = (voters.clone().count(), voters.filter(|it| is_among(**it)).count());
            (all > 0).then_some(among > all / 2)
        });
        match counts {
            All => !members.is_empty() && verdicts.all(|is_quorum| is_quorum),
            Any => verdicts.any(|is_quorum| is_quorum),
        }
    }

    /// Whether etcd is taking writes. `found` is what the leader's agent, if any, has reported of the backup.
    pub(crate) fn activity(&self, found: LastCheck) -> Activity {
        let may_run = |ordinal: usize| {
            matches!(
                self.views.get(ordinal),
                Some(
                    MemberView::Silent(_)
                        | MemberView::Hung(_)
                        | MemberView::Stranded(_)
                        | MemberView::Answered(State::Running { .. })
                )
            )
        };
        match self.leader() {
            Some(_) => Activity::Serving(found),
            None if self.is_quorum(may_run, Any) => Activity::MayServe,
            None => Activity::Down,
        }
    }

    /// The leader's revision, or else the highest known one, since followers may answer while the leader does not.
    pub(crate) fn revision(&self, before: Option<i64>) -> Option<i64> {
        let own = self.running().filter(|(_, timeline)| Some(*timeline) == self.record.timeline);
        let highest =
            own.filter_map(|(ordinal, _)| Some(self.etcd_status(ordinal)?.revision)).max();
        self.leader().map(|(_, pulse)| pulse.revision).or(highest.max(before))
    }

    pub(crate) fn refusal(&self, ordinal: usize) -> Option<&str> {
        match self.views.get(ordinal)? {
            MemberView::Answered(State::Running { pulse: Ok(pulse), .. }) => {
                pulse.refusal.as_deref()
            }
            _ => None,
        }
    }

    fn no_quorum(&self) -> Wait {
        let refusing = (0..self.views.len()).find(|ordinal| self.refusal(*ordinal).is_some());
        refusing.map_or(Wait::NoQuorum, Wait::Refused)
    }

    fn states(&self) -> impl DoubleEndedIterator<Item = (usize, &State)> {
        self.views.iter().enumerate().filter_map(|(ordinal, view)| match view {
            MemberView::Answered(state) => Some((ordinal, state)),
            MemberView::Absent(_)
            | MemberView::Silent(_)
            | MemberView::Hung(_)
            | MemberView::Stranded(_) => None,
        })
    }

    fn running(&self) -> impl Iterator<Item = (usize, Timeline)> {
        self.states().filter_map(|(ordinal, state)| match state {
            State::Running { timeline, .. } => Some((ordinal, *timeline)),
            _ => None,
        })
    }

    fn waiting(&self) -> Vec<usize> {
        self.states()
            .filter(|(_, state)| matches!(state, State::Waiting(_)))
            .map(|(ordinal, _)| ordinal)
            .collect()
    }

    /// The first ordinal whose data is in an unknown state.
    fn first_unsettled(&self) -> Option<usize> {
        self.views.iter().enumerate().position(|(at, view)| {
            !matches!(view, MemberView::Answered(State::Waiting(_) | State::Running { .. }))
                && !self.unplaced.contains(&at)
        })
    }

    /// The newest timeline in any member's data.
    fn newest_timeline(&self) -> Option<Timeline> {
        let timelines = self.states().filter_map(|(_, state)| match state {
            State::Running { timeline, .. } | State::Waiting(Data::Good { timeline, .. }) => {
                Some(*timeline)
            }
            _ => None,
        });
        timelines.max()
    }

    pub(crate) fn etcd_status(&self, ordinal: usize) -> Option<&EtcdStatus> {
        match self.views.get(ordinal)? {
            MemberView::Answered(State::Running { pulse, .. }) => {
                pulse.as_ref().ok().filter(|it| it.refusal.is_none())
            }
            _ => None,
        }
    }

    /// The leader, if a quorum has just confirmed it.
    pub(crate) fn leader(&self) -> Option<(usize, &EtcdStatus)> {
        let pulses = self.running().filter_map(|(ordinal, timeline)| {
            Some((timeline, ordinal, self.etcd_status(ordinal)?))
        });
        let leaders =
            pulses.filter(|(.., pulse)| !pulse.peers.is_empty() && pulse.leader == pulse.id);
        leaders
            .max_by_key(|(timeline, _, pulse)| (*timeline, pulse.committed_index))
            .map(|(_, ordinal, pulse)| (ordinal, pulse))
    }

    /// etcd's members, each with its ordinal if it is one of the shard's.
    pub(crate) fn listed(&self) -> Vec<(Option<usize>, &Peer)> {
        let peers = self.leader().into_iter().flat_map(|(_, pulse)| &pulse.peers);
        peers
            .map(|peer| {
                ((0..MOST_MEMBERS).find(|ordinal| self.shard.peer_url(*ordinal) == peer.url), peer)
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
