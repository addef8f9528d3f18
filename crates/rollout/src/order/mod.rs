//! Which of a StatefulSet's pods goes next. No I/O.

#[cfg(test)]
mod tests;

use pawl_api::rollout::MemberState::{
    self, CatchingUp, Dead, Healthy, Missing, Starting, Terminating, Unready,
};
use pawl_api::rollout::Role::{self, Follower, Leader};

/// One ordinal of the StatefulSet.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Replica {
    pub(crate) state: MemberState,
    pub(crate) is_outdated: bool,
    /// It has been Ready for a while, so its Services use it.
    pub(crate) is_settled: bool,
    pub(crate) has_crashed: bool,
    pub(crate) is_draining: bool,
    /// No pod above it would come back, as when it is not Ready under OrderedReady.
    pub(crate) holds_up_higher: bool,
    /// `None` unless it is known to be a member of etcd.
    pub(crate) role: Option<Role>,
    pub(crate) lag: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Quorum {
    /// By etcd's own list, which may hold members that have no pod.
    pub(crate) voters: usize,
    pub(crate) is_corrupt: bool,
    /// A member that starts while another is down would wipe its data, as under bitnami's disaster recovery.
    pub(crate) needs_all_peers: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// From the lowest ordinal up. Steps name a pod by its place here.
    pub(crate) replicas: Vec<Replica>,
    /// `None` if the pods are not etcd.
    pub(crate) quorum: Option<Quorum>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Done,
    Replace(usize),
    MoveLeader { from: usize, to: usize },
    Wait(Block),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Block {
    /// It is on its way out, up or back into the cluster.
    Pending(usize),
    /// It is updated, and does not work.
    Failed(usize),
    NoQuorum,
    /// The others could not do without it.
    Needed(usize),
    /// The others follow it, but it does not answer us.
    SilentLeader(usize),
    Corrupt,
    /// It is down, and no other pod may start meanwhile.
    PeerDown(usize),
}

impl Quorum {
    pub(crate) fn majority(self) -> usize {
        self.voters / 2 + 1
    }

    /// One or two voters have none to spare, ever.
    pub(crate) fn can_be_kept(self) -> bool {
        self.voters > 2
    }
}

impl Replica {
    fn votes(&self) -> bool {
        self.state == Healthy && matches!(self.role, Some(Leader | Follower))
    }
}

impl Facts {
    pub(crate) fn healthy_voters(&self) -> usize {
        self.replicas.iter().filter(|replica| replica.votes()).count()
    }

    fn has_quorum(&self) -> bool {
        self.quorum.is_none_or(|quorum| self.healthy_voters() >= quorum.majority())
    }

    fn find(&self, wanted: impl Fn(&Replica) -> bool) -> Option<usize> {
        self.replicas.iter().position(wanted)
    }

    /// The wanted seat of the lowest rank.
    fn best<R: Ord>(&self, rank: impl Fn(usize, &Replica) -> Option<R>) -> Option<usize> {
        let ranked = self
            .replicas
            .iter()
            .enumerate()
            .filter_map(|(at, replica)| Some((rank(at, replica)?, at)));
        ranked.min().map(|(_, at)| at)
    }
}

pub(crate) fn decide(facts: &Facts) -> Step {
    if let Some(block) = unfinished(facts) {
        return Step::Wait(block);
    }
    let step = match next_down(facts) {
        Some(down) => Step::Replace(down),
        None if !facts.has_quorum() => return Step::Wait(Block::NoQuorum),
        None => next_healthy(facts),
    };
    let (Step::Replace(next) | Step::MoveLeader { from: next, .. }, Some(quorum)) =
        (step, facts.quorum)
    else {
        return step;
    };
    let other_down =
        facts.best(|at, replica| (at != next && replica.state != Healthy).then_some(()));
    let is_needed = facts.replicas[next].votes() && facts.healthy_voters() <= quorum.majority();
    match other_down {
        _ if quorum.is_corrupt => Step::Wait(Block::Corrupt),
        _ if is_needed && quorum.can_be_kept() => Step::Wait(Block::Needed(next)),
        Some(down) if quorum.needs_all_peers => Step::Wait(Block::PeerDown(down)),
        _ => step,
    }
}

/// What is left of the last replacement. Without quorum, a new pod can do no more than run.
fn unfinished(facts: &Facts) -> Option<Block> {
    let has_quorum = facts.has_quorum();
    let failed = facts.find(|replica| {
        let keeps_crashing = has_quorum && replica.has_crashed && replica.state == Unready;
        !replica.is_outdated && (replica.state == Dead || keeps_crashing)
    });
    let pending = facts.find(|replica| match replica.state {
        Missing | Terminating => true,
        _ if replica.is_outdated => false,
        Starting => true,
        state => has_quorum && !(state == Healthy && replica.is_settled),
    });
    failed.map(Block::Failed).or(pending.map(Block::Pending))
}

/// The lowest ordinal goes first, since OrderedReady brings no pod back above one that is down.
/// Without quorum, a member that runs may hold the only good copy of the data.
fn next_down(facts: &Facts) -> Option<usize> {
    let eligible: &[_] = if facts.has_quorum() { &[Dead, Starting, Unready] } else { &[Dead] };
    facts.best(|_, replica| {
        let rank = eligible.iter().position(|state| *state == replica.state)?;
        let still_leads = replica.role == Some(Leader) && replica.state != Dead;
        (replica.is_outdated && !still_leads).then_some((!replica.is_draining, rank))
    })
}

fn next_healthy(facts: &Facts) -> Step {
    if let Some(learner) = facts.find(|replica| replica.state == CatchingUp) {
        return Step::Wait(Block::Pending(learner));
    }
    let next = facts.best(|at, replica| {
        replica.is_outdated.then_some((
            if replica.holds_up_higher { at } else { usize::MAX },
            replica.role == Some(Leader),
            !replica.is_draining,
            std::cmp::Reverse(at),
        ))
    });
    let Some(next) = next else { return Step::Done };
    let successor = facts.best(|at, replica| {
        (at != next && replica.votes()).then_some((replica.is_outdated, replica.lag))
    });
    match (facts.replicas[next], successor) {
        (Replica { role: Some(Leader), state: Healthy, .. }, Some(to)) => {
            Step::MoveLeader { from: next, to }
        }
        (Replica { state: Healthy, .. }, _) => Step::Replace(next),
        _ => Step::Wait(Block::SilentLeader(next)),
    }
}
