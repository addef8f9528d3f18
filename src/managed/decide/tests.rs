//! The steps are run against a model of agents and raft, under faults in any order.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::agent::protocol::{Founding, Source};
use crate::managed::layout::{cluster_of, shards};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Wipe(usize),
    Restart(usize),
    /// Its pod stays down until the faults are over, or it is restarted.
    Stop(usize),
    Scale(usize),
    AskForRestore,
    /// The controller gets this many passes.
    Passes(usize),
}

#[derive(Clone, Copy, Debug)]
struct Disk {
    timeline: Timeline,
    id: u64,
    is_confirmed: bool,
    revision: i64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Pod {
    disk: Option<Disk>,
    is_down: bool,
    is_running: bool,
}

#[derive(Default)]
struct Model {
    pods: [Pod; MOST_MEMBERS],
    /// By timeline and then ID: the ordinal, and whether it is a learner.
    members: BTreeMap<Timeline, BTreeMap<u64, (usize, bool)>>,
    leader: usize,
    last_id: u64,
    /// The highest revision that a client has seen.
    served: i64,
    record: Record,
    request: Option<Restore>,
    replicas: usize,
}

impl Model {
    fn running(&self, seat: usize) -> Option<Disk> {
        self.pods[seat].disk.filter(|_| self.pods[seat].is_running)
    }

    /// The voters that run, of the timeline that has quorum.
    fn quorum(&self) -> Option<(Timeline, Vec<usize>)> {
        let mut quorums = self.members.iter().filter_map(|(timeline, members)| {
            let voters = members.iter().filter(|(_, (_, is_learner))| !is_learner);
            let up = voters
                .clone()
                .filter(|(id, (seat, _))| self.running(*seat).is_some_and(|disk| disk.id == **id));
            let up: Vec<_> = up.map(|(_, (seat, _))| *seat).collect();
            (up.len() > voters.count() / 2).then_some((*timeline, up))
        });
        let first = quorums.next();
        assert_eq!(quorums.next(), None, "two timelines serve at once");
        first
    }

    /// A client writes.
    fn serve(&mut self) {
        let Some((timeline, up)) = self.quorum() else { return };
        let revision =
            up.iter().map(|seat| self.running(*seat).unwrap().revision).max().unwrap() + 1;
        assert!(revision > self.served, "the revision went back");
        assert_eq!(Some(timeline), self.record.timeline, "an unrecorded timeline serves");
        up.iter().for_each(|seat| self.pods[*seat].disk.as_mut().unwrap().revision = revision);
        (self.served, self.leader) =
            (revision, if up.contains(&self.leader) { self.leader } else { up[0] });
    }

    fn seat(&self, shard: &Shard, seat: usize) -> Seat {
        let Pod { disk, is_down, is_running } = self.pods[seat];
        Seat::Answered(match disk {
            _ if is_down => return Seat::Absent(String::new()),
            None => State::Waiting(Data::Blank),
            Some(Disk { timeline, id, revision, .. }) if !is_running => {
                State::Waiting(Data::Good { timeline, member_id: id, revision })
            }
            Some(Disk { timeline, id, revision, .. }) => {
                let mut pulse =
                    Pulse { id, revision, version: "3.5.16".into(), ..Pulse::default() };
                if self.quorum().is_some_and(|(_, up)| up.contains(&seat)) {
                    pulse.leader = self.running(self.leader).unwrap().id;
                    let peer = |(&id, &(seat, is_learner))| Peer {
                        id,
                        url: shard.peer_url(seat),
                        is_learner,
                    };
                    pulse.peers = self.members[&timeline].iter().map(peer).collect();
                }
                State::Running { timeline, member_id: Some(id), pulse: Ok(pulse) }
            }
        })
    }

    fn restart(&mut self, seat: usize) {
        let (least, pod) = (self.record.least_timeline(), &mut self.pods[seat]);
        (pod.is_down, pod.is_running) =
            (false, pod.disk.is_some_and(|it| it.is_confirmed && it.timeline.number >= least));
    }

    fn pass(&mut self, on_quorum_loss: OnQuorumLoss) -> Step {
        self.serve();
        let etcd = cluster_of(&format!("replicas: {}", self.replicas));
        let shard = &shards(&etcd)[0];
        let listed = self
            .record
            .timeline
            .and_then(|it| self.members.get(&it))
            .into_iter()
            .flat_map(BTreeMap::values);
        let count = listed
            .map(|(seat, _)| seat)
            .chain(self.record.members.keys())
            .map(|seat| seat + 1)
            .fold(self.replicas, usize::max);
        self.pods[count..].iter_mut().for_each(|pod| pod.is_running = false);
        let seats: Vec<_> = (0..count).map(|seat| self.seat(shard, seat)).collect();
        let request =
            self.request.as_ref().filter(|it| Some(&it.id) != self.record.handled.as_ref());
        let (record, seen) = (&self.record, self.record.revision);
        let step = decide(&Facts {
            shard,
            record,
            seats: &seats,
            request,
            on_quorum_loss,
            seen,
            expected: 0,
            is_rolling: false,
        });
        let had_quorum = self.quorum().is_some() && self.record.intent.is_none();
        self.carry_out(step.clone(), count);
        assert!(!had_quorum || self.quorum().is_some(), "{step:?} cost the quorum");
        step
    }

    fn carry_out(&mut self, step: Step, count: usize) {
        self.last_id += 1;
        let (id, serving) = (self.last_id, self.quorum().map(|(timeline, _)| timeline));
        let members = serving.and_then(|timeline| self.members.get_mut(&timeline));
        match step {
            Step::Steady | Step::Wait(_) => {}
            Step::Write(record) => self.record = record,
            Step::Admit { seat, .. } => {
                let members = members.unwrap();
                assert!(members.values().all(|(other, is_learner)| *other != seat && !is_learner));
                members.insert(id, (seat, true));
                let disk = Some(Disk {
                    timeline: serving.unwrap(),
                    id,
                    is_confirmed: true,
                    revision: self.served,
                });
                self.pods[seat] = Pod { disk, is_down: false, is_running: true };
            }
            Step::Ask { seat, request } => match request {
                Request::Promote { id } => members.unwrap().get_mut(&id).unwrap().1 = false,
                Request::Remove { id } => _ = members.unwrap().remove(&id).unwrap(),
                Request::MoveLeader { id } => self.leader = members.unwrap()[&id].0,
                Request::Order(Order::Halt) => self.pods[seat].is_running = false,
                Request::Order(Order::Start) => {
                    self.pods[seat].disk.as_mut().unwrap().is_confirmed = true;
                    self.pods[seat].is_running = true;
                }
                Request::Order(Order::Found(Founding { number, seen, source, .. })) => {
                    assert!(self.pods.iter().all(|pod| !pod.is_running));
                    assert!(source != Source::First || self.served == 0, "a second, empty cluster");
                    let revision_of = |pod: &Pod| {
                        pod.disk
                            .filter(|it| Some(it.timeline) >= self.record.timeline)
                            .map(|it| it.revision)
                    };
                    let best = self.pods[..count].iter().filter_map(revision_of).max();
                    if let Source::Newest { use_own_data, .. } = source {
                        assert_eq!(
                            (use_own_data, revision_of(&self.pods[seat])),
                            (best.is_some(), best)
                        );
                    }
                    let timeline = Timeline { number, lineage: 1 };
                    self.members.insert(timeline, [(id, (seat, false))].into());
                    self.pods[seat].disk =
                        Some(Disk { timeline, id, is_confirmed: false, revision: seen + 100_000 });
                }
                other => panic!("{other:?}"),
            },
        }
    }
}

fn fault() -> impl Strategy<Value = Fault> {
    let seat = || 0..MOST_MEMBERS;
    prop_oneof![
        4 => seat().prop_map(Fault::Wipe),
        2 => seat().prop_map(Fault::Restart),
        2 => seat().prop_map(Fault::Stop),
        1 => prop::sample::select(&[1, 3, 5]).prop_map(Fault::Scale),
        1 => Just(Fault::AskForRestore),
        6 => (1..12usize).prop_map(Fault::Passes),
    ]
}

proptest! {
    #![proptest_config(crate::runtime::seeded())]

    #[test]
    fn no_order_of_faults_makes_two_clusters_or_an_empty_one_and_it_always_recovers(
        replicas in prop::sample::select(&[1, 3, 5]),
        on_quorum_loss in prop::sample::select(&[OnQuorumLoss::Manual, OnQuorumLoss::Automatic]),
        faults in prop::collection::vec(fault(), 0..30),
    ) {
        let mut model = Model { replicas, ..Model::default() };
        let ask = |at: usize| Some(Restore { id: at.to_string(), shard: String::new(), terms: Terms::default() });
        for (at, fault) in faults.into_iter().enumerate() {
            match fault {
                Fault::Wipe(seat) => model.pods[seat] = Pod::default(),
                Fault::Restart(seat) => model.restart(seat),
                Fault::Stop(seat) => (model.pods[seat].is_down, model.pods[seat].is_running) = (true, false),
                Fault::Scale(replicas) => model.replicas = replicas,
                Fault::AskForRestore => model.request = ask(at),
                Fault::Passes(count) => (0..count).for_each(|_| _ = model.pass(on_quorum_loss)),
            }
        }
        (0..MOST_MEMBERS).for_each(|seat| model.restart(seat));
        let settle = |model: &mut Model| (0..60).map(|_| model.pass(on_quorum_loss)).find(|step| matches!(step, Step::Steady | Step::Wait(_)));
        let mut end = settle(&mut model);
        if on_quorum_loss == OnQuorumLoss::Manual && matches!(end, Some(Step::Wait(Wait::QuorumLost { .. }))) {
            model.request = ask(99);
            end = settle(&mut model);
        }
        prop_assert_eq!(end, Some(Step::Steady));
        prop_assert_eq!(model.quorum().unwrap().1.len(), model.replicas);
    }
}
