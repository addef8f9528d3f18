//! Decides which of a StatefulSet's pods is replaced next. No I/O.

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
    /// The pod has been Ready long enough for its Services to use it.
    pub(crate) is_settled: bool,
    pub(crate) has_crashed: bool,
    pub(crate) is_draining: bool,
    /// Kubernetes would recreate no pod with a higher ordinal, as when this pod is not Ready under OrderedReady.
    pub(crate) holds_up_higher: bool,
    /// `None` unless the pod is known to be a member of etcd.
    pub(crate) role: Option<Role>,
    pub(crate) lag: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Quorum {
    /// The number of voters in etcd's member list, which may include members that have no pod.
    pub(crate) voters: usize,
    pub(crate) is_corrupt: bool,
    /// A member that starts while another is down would wipe its data, as under bitnami's disaster recovery.
    pub(crate) needs_all_peers: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// From the lowest ordinal up. Steps refer to a pod by its index here.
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
    /// The pod is missing, terminating, starting or rejoining the cluster.
    Pending(usize),
    /// The pod is updated, but is dead or keeps crashing.
    Failed(usize),
    NoQuorum,
    /// etcd would lose quorum without this pod.
    Needed(usize),
    /// This pod is the leader according to the others, but does not answer us.
    SilentLeader(usize),
    Corrupt,
    /// This pod is down, and under `needs_all_peers` no other pod may restart meanwhile.
    PeerDown(usize),
}

impl Quorum {
    pub(crate) fn majority(self) -> usize {
        self.voters / 2 + 1
    }

    /// Whether quorum can survive a restart. With one or two voters it never can.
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

    /// The index of the replica with the lowest rank. Replicas for which `rank` returns `None` are skipped.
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

/// Why the last replacement is not finished yet. Without quorum a new pod cannot become healthy, so running is enough.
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

/// The next outdated pod that is down. Ties go to the lowest ordinal, since OrderedReady recreates no pod above one
/// that is down. Without quorum only dead pods qualify: a running member may hold the only good copy of the data.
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
