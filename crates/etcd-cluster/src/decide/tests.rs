//! The steps are run against a model of agents, raft and a store, under faults in any order.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pawl_agent_protocol::{Founding, Source};
use proptest::prelude::*;

use super::*;
use crate::checks::Checks;
use crate::layout::{cluster_of, shards};
use crate::report::event;

const BACKUP: &str = "backup: {url: 's3://a', secretRef: {name: a}}";

#[derive(Clone, Copy, Debug)]
enum Fault {
    Wipe(usize),
    WipeAll,
    Restart(usize),
    /// The member's pod stays down until the faults are over or it is restarted.
    Stop(usize),
    /// Like `Stop`, but on a node that has died.
    Strand(usize),
    Scale(usize),
    /// The spec names another class of storage.
    Move,
    AskForRestore,
    /// The store stops answering, or answers again.
    Stall(bool),
    /// The agent stops answering and backing up until it is restarted, while its etcd keeps serving.
    Freeze(usize),
    /// The controller makes no pass for this many seconds, and may be a new process afterwards.
    Away {
        seconds: u64,
        is_restarted: bool,
    },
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
    is_stranded: bool,
    is_running: bool,
    frozen_at: Option<u64>,
}

#[derive(Default)]
struct Model {
    pods: [Pod; MOST_MEMBERS],
    /// Each member's ordinal and whether it is a learner, by timeline and member ID.
    members: BTreeMap<Timeline, BTreeMap<u64, (usize, bool)>>,
    leader: usize,
    last_id: u64,
    /// The highest revision that a client has seen.
    served: i64,
    record: Record,
    request: Option<Restore>,
    replicas: usize,
    is_ephemeral: bool,
    old_volumes: [bool; MOST_MEMBERS],
    /// In seconds. A client writes once a second.
    clock: u64,
    /// The newest revision in the store.
    saved: i64,
    is_stalled: bool,
    /// The ordinal of a member that has been ordered to found a timeline and has not succeeded yet.
    building: Option<(usize, Founding)>,
    checks: Checks,
    /// The revision in the status.
    seen: Option<i64>,
    is_backup_failing: bool,
    /// The highest revision in any agent's report. This field and those below serve only the assertions.
    reported: i64,
    was_backup_current: bool,
    is_requested: bool,
    /// How many restores pawl has made unasked.
    automatic_restores: usize,
}

impl Model {
    fn running(&self, ordinal: usize) -> Option<Disk> {
        self.pods[ordinal].disk.filter(|_| self.pods[ordinal].is_running)
    }

    /// The timeline that has quorum, and its running voters.
    fn quorum(&self) -> Option<(Timeline, Vec<usize>)> {
        let mut quorums = self.members.iter().filter_map(|(timeline, members)| {
            let voters = members.iter().filter(|(_, (_, is_learner))| !is_learner);
            let up = voters.clone().filter(|(id, (ordinal, _))| {
                self.running(*ordinal).is_some_and(|disk| disk.id == **id)
            });
            let up: Vec<_> = up.map(|(_, (ordinal, _))| *ordinal).collect();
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
            up.iter().map(|ordinal| self.running(*ordinal).unwrap().revision).max().unwrap() + 1;
        assert!(revision > self.served, "the revision went back");
        assert_eq!(Some(timeline), self.record.timeline, "an unrecorded timeline serves");
        up.iter()
            .for_each(|ordinal| self.pods[*ordinal].disk.as_mut().unwrap().revision = revision);
        (self.served, self.leader) =
            (revision, if up.contains(&self.leader) { self.leader } else { up[0] });
    }

    fn is_backup_working(&self) -> bool {
        self.quorum().is_some() && !self.is_stalled && self.pods[self.leader].frozen_at.is_none()
    }

    fn let_time_pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.clock += 1;
            self.serve();
            if self.clock.is_multiple_of(5) && self.is_backup_working() {
                self.saved = self.served;
            }
        }
    }

    fn stop(&mut self, ordinal: usize) {
        self.pods[ordinal] = Pod { disk: self.pods[ordinal].disk, is_down: true, ..Pod::default() };
        self.building.take_if(|(builder, _)| *builder == ordinal);
    }

    fn wipe(&mut self, ordinal: usize) {
        self.stop(ordinal);
        self.pods[ordinal] = Pod::default();
    }

    /// Builds the data as the agent does: if it cannot reach `at_least`, it fails and tries again later.
    fn build(&mut self) {
        let Some((ordinal, Founding { number, seen, source, .. })) = self.building else { return };
        if let Source::Newest { use_own_data, at_least } = source {
            let own = self.pods[ordinal].disk.filter(|_| use_own_data).map(|it| it.revision);
            let reach = own.unwrap_or_default().max(self.saved);
            if self.is_stalled || at_least.is_some_and(|least| reach < least) {
                return;
            }
            assert!(at_least.is_none() || reach >= self.reported, "a known write is lost");
            if !self.is_requested && !self.is_ephemeral {
                assert!(at_least.is_some(), "pawl accepts a loss by itself");
                assert!(self.served - reach <= 20, "{} s of writes are lost", self.served - reach);
                assert!(
                    self.was_backup_current || own >= Some(self.reported),
                    "a bad backup is used"
                );
                self.automatic_restores += 1;
            }
        }
        self.last_id += 1;
        let (id, timeline) = (self.last_id, Timeline { number, lineage: 1 });
        self.members.insert(timeline, [(id, (ordinal, false))].into());
        self.pods[ordinal].disk =
            Some(Disk { timeline, id, is_confirmed: false, revision: seen + 100_000 });
        self.building = None;
    }

    fn member_view(&self, shard: &Shard, ordinal: usize) -> MemberView {
        let Pod { disk, is_down, is_stranded, is_running, frozen_at } = self.pods[ordinal];
        match (frozen_at, &self.building) {
            (Some(since), _) if self.clock - since > 60 => return MemberView::Hung(String::new()),
            (Some(_), _) => return MemberView::Silent(String::new()),
            (_, Some((builder, founding))) if *builder == ordinal => {
                let (attempt, failure) = (founding.number, Some(String::new()));
                return MemberView::Answered(State::Building {
                    attempt,
                    progress: String::new(),
                    failure,
                });
            }
            _ => {}
        }
        MemberView::Answered(match disk {
            _ if is_stranded => return MemberView::Stranded(String::new()),
            _ if is_down => return MemberView::Absent(String::new()),
            None => State::Waiting(Data::Blank),
            Some(Disk { timeline, id, revision, .. }) if !is_running => {
                State::Waiting(Data::Good { timeline, member_id: id, revision, log: None })
            }
            Some(Disk { timeline, id, revision, .. }) => {
                let mut pulse =
                    EtcdStatus { id, revision, version: "3.5.16".into(), ..EtcdStatus::default() };
                if self.quorum().is_some_and(|(_, up)| up.contains(&ordinal)) {
                    pulse.leader = self.running(self.leader).unwrap().id;
                    let peer = |(&id, &(ordinal, is_learner))| Peer {
                        id,
                        url: shard.peer_url(ordinal),
                        is_learner,
                    };
                    pulse.peers = self.members[&timeline].iter().map(peer).collect();
                }
                State::Running { timeline, member_id: Some(id), pulse: Ok(pulse) }
            }
        })
    }

    fn restart(&mut self, ordinal: usize) {
        self.stop(ordinal);
        let (least, pod) = (self.record.least_timeline(), &mut self.pods[ordinal]);
        (pod.is_down, pod.is_running) =
            (false, pod.disk.is_some_and(|it| it.is_confirmed && it.timeline.number >= least));
    }

    fn pass(&mut self, on_quorum_loss: OnQuorumLoss) -> Step {
        static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
        self.let_time_pass(if self.quorum().is_some() { 5 } else { 1 });
        self.build();
        let is_backup_current = self.is_backup_working();
        if is_backup_current {
            self.saved = self.served;
        }
        let storage = if self.is_ephemeral { "storage: {type: EmptyDir}" } else { BACKUP };
        let etcd = cluster_of(&format!("replicas: {}, {storage}", self.replicas));
        let shard = &shards(&etcd)[0];
        let listed = self
            .record
            .timeline
            .and_then(|it| self.members.get(&it))
            .into_iter()
            .flat_map(BTreeMap::values);
        let count = listed
            .map(|(ordinal, _)| ordinal)
            .chain(self.record.members.keys())
            .map(|ordinal| ordinal + 1)
            .fold(self.record.replicas(shard), usize::max);
        self.record.is_moving &= self.old_volumes[..count].contains(&true);
        self.pods[count..].iter_mut().for_each(|pod| pod.is_running = false);
        let views: Vec<_> = (0..count).map(|ordinal| self.member_view(shard, ordinal)).collect();
        let asked = *START + Duration::from_secs(self.clock);
        if views
            .iter()
            .any(|ordinal| matches!(ordinal, MemberView::Silent(_) | MemberView::Hung(_)))
        {
            self.let_time_pass(10);
        }
        let request =
            self.request.as_ref().filter(|it| Some(&it.id) != self.record.handled.as_ref());
        let mut facts = Facts {
            shard,
            record: &self.record,
            views: &views,
            request,
            on_quorum_loss,
            seen: self.seen.unwrap_or_default().max(self.record.revision),
            published: self.record.timeline,
            last_check: LastCheck::Missing,
            is_backup_failing: self.is_backup_failing,
            is_rolling: false,
            yet_to_move: (0..count).filter(|ordinal| self.old_volumes[*ordinal]).collect(),
            unplaced: Vec::new(),
            is_time_to_defragment: true,
        };
        let found =
            if is_backup_current { LastCheck::BackupCurrent } else { LastCheck::BackupNotCurrent };
        self.checks.note(facts.activity(found), asked, *START + Duration::from_secs(self.clock));
        facts.last_check = self.checks.last();
        let step = decide(&facts);

        self.seen = facts.revision(self.seen);
        let revisions = (0..count).filter_map(|ordinal| Some(facts.etcd_status(ordinal)?.revision));
        self.reported = revisions.fold(self.reported, i64::max);
        match facts.leader() {
            Some(_) => {
                (self.was_backup_current, self.is_backup_failing) =
                    (is_backup_current, !is_backup_current)
            }
            None => self.is_backup_failing |= self.checks.is_writer_missing(),
        }
        match (&step, self.record.intent) {
            (Step::Write(Record { intent: new @ Some(_), .. }), old) if *new != old => {
                self.is_requested = request.is_some();
            }
            (
                Step::Write(Record { intent: None, .. }),
                Some(Intent { cause: Cause::Restore(_), .. }),
            ) => {
                let said = event(&facts, &step).unwrap().message;
                assert!(said.ends_with(" lost"), "{said}");
            }
            _ => {}
        }
        let had_quorum = self.quorum().is_some() && self.record.intent.is_none();
        self.carry_out(step.clone(), count);
        assert!(!had_quorum || self.quorum().is_some(), "{step:?} cost the quorum");
        step
    }

    fn ask_for_restore(&mut self, accept_loss: bool) {
        self.last_id += 1;
        let terms = RestoreOptions { accept_loss, ..RestoreOptions::default() };
        self.request = Some(Restore { id: self.last_id.to_string(), shard: String::new(), terms });
    }

    fn suffer(&mut self, fault: Fault, on_quorum_loss: OnQuorumLoss) {
        match fault {
            Fault::Wipe(ordinal) => self.wipe(ordinal),
            Fault::WipeAll => (0..MOST_MEMBERS).for_each(|ordinal| self.wipe(ordinal)),
            Fault::Restart(ordinal) => self.restart(ordinal),
            Fault::Stop(ordinal) => self.stop(ordinal),
            Fault::Strand(ordinal) => {
                self.stop(ordinal);
                self.pods[ordinal].is_stranded = true;
            }
            Fault::Move => {
                self.old_volumes = self.pods.map(|pod| pod.disk.is_some());
                self.record.is_moving = true;
            }
            Fault::Scale(replicas) => self.replicas = replicas,
            Fault::AskForRestore => self.ask_for_restore(false),
            Fault::Stall(is_stalled) => self.is_stalled = is_stalled,
            Fault::Freeze(ordinal) if self.pods[ordinal].is_running => {
                self.pods[ordinal].frozen_at.get_or_insert(self.clock);
            }
            Fault::Freeze(_) => {}
            Fault::Away { seconds, is_restarted } => {
                self.let_time_pass(seconds);
                if is_restarted {
                    self.checks = Checks::default();
                }
            }
            Fault::Passes(count) => (0..count).for_each(|_| _ = self.pass(on_quorum_loss)),
        }
    }

    /// Runs passes until one is steady or waits, and returns that step.
    fn settle(&mut self, on_quorum_loss: OnQuorumLoss) -> Option<Step> {
        let mut steps = (0..100).map(|_| self.pass(on_quorum_loss));
        steps.find(|step| matches!(step, Step::Steady | Step::Wait(_)))
    }

    fn carry_out(&mut self, step: Step, count: usize) {
        self.last_id += 1;
        let (id, serving) = (self.last_id, self.quorum().map(|(timeline, _)| timeline));
        let members = serving.and_then(|timeline| self.members.get_mut(&timeline));
        match step {
            Step::Steady | Step::Wait(_) => {}
            Step::Write(record) => {
                if record.timeline != self.record.timeline {
                    // Writes that this restore lost must not count against a later one.
                    (self.is_backup_failing, self.reported) = (false, record.revision);
                    self.served = self.served.max(record.revision);
                }
                self.record = record;
            }
            Step::ReplacePod(ordinal) => self.stop(ordinal),
            Step::ReplaceVolume(ordinal) => {
                assert!(self.quorum().unwrap().1.len() >= 3 && ordinal != self.leader);
                self.wipe(ordinal);
                self.old_volumes[ordinal] = false;
            }
            Step::Admit { ordinal, .. } => {
                let members = members.unwrap();
                assert!(
                    members.values().all(|(other, is_learner)| *other != ordinal && !is_learner)
                );
                members.insert(id, (ordinal, true));
                let disk = Some(Disk {
                    timeline: serving.unwrap(),
                    id,
                    is_confirmed: true,
                    revision: self.served,
                });
                self.pods[ordinal] = Pod { disk, is_running: true, ..Pod::default() };
            }
            Step::Ask { ordinal, request } => match request {
                Request::Promote { id } => members.unwrap().get_mut(&id).unwrap().1 = false,
                Request::Remove { id } => _ = members.unwrap().remove(&id).unwrap(),
                Request::MoveLeader { id } => self.leader = members.unwrap()[&id].0,
                Request::Order(Order::Halt) => {
                    self.pods[ordinal].is_running = false;
                    self.building.take_if(|(builder, _)| *builder == ordinal);
                }
                Request::Order(Order::Start) => {
                    self.pods[ordinal].disk.as_mut().unwrap().is_confirmed = true;
                    self.pods[ordinal].is_running = true;
                }
                Request::Order(Order::Found(founding @ Founding { source, .. })) => {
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
                            (use_own_data, revision_of(&self.pods[ordinal])),
                            (best.is_some(), best)
                        );
                    }
                    self.building = Some((ordinal, founding));
                    self.build();
                }
                other => panic!("{other:?}"),
            },
        }
    }
}

fn fault() -> impl Strategy<Value = Fault> {
    let ordinal = || 0..MOST_MEMBERS;
    prop_oneof![
        4 => ordinal().prop_map(Fault::Wipe),
        2 => Just(Fault::WipeAll),
        2 => any::<bool>().prop_map(Fault::Stall),
        2 => ordinal().prop_map(Fault::Freeze),
        2 => (21..300u64, any::<bool>()).prop_map(|(seconds, is_restarted)| Fault::Away { seconds, is_restarted }),
        2 => ordinal().prop_map(Fault::Restart),
        2 => ordinal().prop_map(Fault::Stop),
        1 => prop::sample::select(&[1, 3, 5]).prop_map(Fault::Scale),
        1 => Just(Fault::AskForRestore),
        2 => ordinal().prop_map(Fault::Strand),
        1 => Just(Fault::Move),
        12 => (1..12usize).prop_map(Fault::Passes),
    ]
}

proptest! {
    #[test]
    fn no_order_of_faults_makes_two_clusters_or_an_empty_one_and_it_always_recovers(
        replicas in prop::sample::select(&[1, 3, 5]),
        on_quorum_loss in prop::sample::select(&[OnQuorumLoss::Manual, OnQuorumLoss::Automatic]),
        faults in prop::collection::vec(fault(), 0..30),
    ) {
        let mut model = Model { replicas, ..Model::default() };
        faults.into_iter().for_each(|fault| model.suffer(fault, on_quorum_loss));
        model.is_stalled = false;
        (0..MOST_MEMBERS).for_each(|ordinal| model.restart(ordinal));
        let mut end = model.settle(on_quorum_loss);
        for accept_loss in [false, true] {
            let is_for_a_person = match end {
                Some(Step::Wait(Wait::QuorumLost { .. })) => on_quorum_loss == OnQuorumLoss::Manual,
                Some(Step::Wait(Wait::LossUnknown(_) | Wait::RestoreFailed(_))) => true,
                _ => false,
            };
            if is_for_a_person {
                model.ask_for_restore(accept_loss);
                end = model.settle(on_quorum_loss);
            }
        }
        prop_assert_eq!(end, Some(Step::Steady));
        prop_assert_eq!(model.quorum().unwrap().1.len(), model.replicas);
        prop_assert!(!model.record.is_moving);
    }
}

#[test]
fn after_the_loss_of_all_volumes_only_a_recent_good_check_lets_pawl_restore() {
    use Fault::{Away, Freeze, Passes, Stall};
    let doubt = |doubt| Step::Wait(Wait::LossUnknown(doubt));
    let (unchecked, behind) = (doubt(Doubt::NoRecentCheck), doubt(Doubt::BackupNotCurrent));
    let gap = Step::Wait(Wait::RestoreFailed(String::new()));
    // `unasked` is where pawl ends up by itself, and `asked` after a restore request without --accept-loss.
    for (replicas, faults, unasked, asked) in [
        (3, &[][..], &Step::Steady, &Step::Steady),
        (1, &[Stall(true), Passes(1)], &behind, &behind),
        (1, &[Stall(true), Passes(9), Stall(false), Passes(1)], &Step::Steady, &Step::Steady),
        (1, &[Freeze(0), Passes(3)], &unchecked, &behind),
        (3, &[Freeze(0), Passes(1)], &gap, &gap),
        (3, &[Away { seconds: 21, is_restarted: false }], &unchecked, &Step::Steady),
        (3, &[Away { seconds: 0, is_restarted: true }], &unchecked, &Step::Steady),
    ] {
        let (mut model, automatic) =
            (Model { replicas, ..Model::default() }, OnQuorumLoss::Automatic);
        assert_eq!(model.settle(automatic), Some(Step::Steady));
        for fault in faults.iter().chain(&[Fault::WipeAll, Stall(false)]) {
            model.suffer(*fault, automatic);
        }
        assert_eq!(model.settle(automatic).as_ref(), Some(unasked), "{faults:?}");
        assert_eq!(model.automatic_restores, usize::from(*unasked == Step::Steady), "{faults:?}");
        model.ask_for_restore(false);
        assert_eq!(model.settle(automatic).as_ref(), Some(asked), "{faults:?}");
        model.ask_for_restore(true);
        assert_eq!(model.settle(automatic), Some(Step::Steady), "{faults:?}");
    }
}

#[test]
fn a_hung_agents_pod_is_replaced_only_while_the_others_have_quorum() {
    for (replicas, faults, is_replaced) in [
        (3, &[Fault::Freeze(0)][..], true),
        (3, &[Fault::Freeze(0), Fault::Stop(1)], false),
        (1, &[Fault::Freeze(0)], false),
    ] {
        let (mut model, manual) = (Model { replicas, ..Model::default() }, OnQuorumLoss::Manual);
        model.settle(manual);
        faults.iter().for_each(|fault| model.suffer(*fault, manual));
        let has_replaced = (0..10).any(|_| model.pass(manual) == Step::ReplacePod(0));
        assert_eq!(has_replaced, is_replaced, "{replicas}: {faults:?}");
    }
}

fn calm_facts<'a>(shard: &'a Shard, record: &'a Record, views: &'a [MemberView]) -> Facts<'a> {
    Facts {
        shard,
        record,
        views,
        request: None,
        on_quorum_loss: OnQuorumLoss::Automatic,
        seen: 0,
        published: None,
        last_check: LastCheck::BackupCurrent,
        is_backup_failing: false,
        is_rolling: false,
        yet_to_move: Vec::new(),
        unplaced: Vec::new(),
        is_time_to_defragment: false,
    }
}

/// The step for a lone member with a quota of 16 MiB.
fn lone_step(
    state: impl Fn(&Shard) -> State,
    record: &Record,
    published: Option<Timeline>,
) -> Step {
    let etcd = cluster_of("replicas: 1, quota: 16Mi");
    let shard = &shards(&etcd)[0];
    decide(&Facts { published, ..calm_facts(shard, record, &[MemberView::Answered(state(shard))]) })
}

const FIRST: Timeline = Timeline { number: 1, lineage: 1 };

#[test]
fn without_its_record_a_cluster_that_had_data_does_not_start_empty() {
    let step =
        |published| lone_step(|_| State::Waiting(Data::Blank), &Record::default(), published);
    assert!(matches!(step(None), Step::Write(Record { intent: Some(_), .. })));
    assert_eq!(step(Some(FIRST)), Step::Wait(Wait::QuorumLost { lost: vec![0] }));
}

#[test]
fn a_full_database_is_defragmented_only_if_that_makes_room_and_a_refusal_is_named() {
    let record = Record { timeline: Some(FIRST), members: [(0, 7)].into(), ..Record::default() };
    let step = |pulse: EtcdStatus| {
        let state = |shard: &Shard| {
            let peers = vec![Peer { id: 7, url: shard.peer_url(0), is_learner: false }];
            let pulse = Ok(EtcdStatus { id: 7, leader: 7, peers, ..pulse.clone() });
            State::Running { timeline: FIRST, member_id: Some(7), pulse }
        };
        lone_step(state, &record, None)
    };
    let (ask, full) =
        (|request| Step::Ask { ordinal: 0, request }, Step::Wait(Wait::Alarm("NOSPACE".into())));
    for (kib, kib_in_use, has_alarm, expected) in [
        (20, 16, true, ask(Request::ClearSpaceAlarms)),
        (16_000, 2_000, true, ask(Request::Defragment)),
        (16_000, 15_900, true, full.clone()),
        (17_000, 16_900, false, full),
        (16_000, 2_000, false, Step::Steady),
    ] {
        let alarms = Vec::from_iter(has_alarm.then(|| "NOSPACE".to_owned()));
        let pulse = EtcdStatus {
            size: kib << 10,
            size_in_use: kib_in_use << 10,
            alarms,
            ..EtcdStatus::default()
        };
        assert_eq!(step(pulse), expected, "{kib_in_use} of {kib}");
    }
    let refused =
        EtcdStatus { refusal: Some("user name is empty".into()), ..EtcdStatus::default() };
    assert_eq!(step(refused), Step::Wait(Wait::Refused(0)));
}

#[test]
fn a_repair_goes_on_beside_a_defragmentation_and_other_upkeep_waits() {
    let (mut model, manual) = (Model { replicas: 3, ..Model::default() }, OnQuorumLoss::Manual);
    model.settle(manual);
    let etcd = cluster_of("replicas: 3");
    let shard = &shards(&etcd)[0];
    let views: Vec<_> = (0..3).map(|ordinal| model.member_view(shard, ordinal)).collect();
    let facts = calm_facts(shard, &model.record, &views);
    let ask = |ordinal, request| Step::Ask { ordinal, request };
    for step in [ask(2, Request::Defragment), Step::Wait(Wait::Member(1)), Step::Steady] {
        assert_eq!(beside_defragmentation(&facts, step, 1), ask(1, Request::Defragment));
    }
    for step in
        [ask(0, Request::Remove { id: 2 }), order(2, Order::Start), Step::Wait(Wait::NoQuorum)]
    {
        assert_eq!(beside_defragmentation(&facts, step.clone(), 1), step);
    }
}

#[test]
fn a_silent_member_that_the_quorum_needs_is_not_scaled_away() {
    let (mut model, manual) = (Model { replicas: 3, ..Model::default() }, OnQuorumLoss::Manual);
    model.settle(manual);
    for fault in [Fault::Stop(0), Fault::Freeze(2), Fault::Scale(1)] {
        model.suffer(fault, manual);
    }
    assert_eq!(model.settle(manual), Some(Step::Wait(Wait::Member(0))));
}

#[test]
fn a_database_with_room_is_defragmented_only_within_the_window() {
    let record = Record { timeline: Some(FIRST), members: [(0, 7)].into(), ..Record::default() };
    let etcd = cluster_of("replicas: 1");
    let shard = &shards(&etcd)[0];
    let peers = vec![Peer { id: 7, url: shard.peer_url(0), is_learner: false }];
    let pulse =
        Ok(EtcdStatus { id: 7, leader: 7, peers, size: 100 << 20, ..EtcdStatus::default() });
    let views =
        [MemberView::Answered(State::Running { timeline: FIRST, member_id: Some(7), pulse })];
    let step = |is_time_to_defragment| {
        decide(&Facts { is_time_to_defragment, ..calm_facts(shard, &record, &views) })
    };
    assert_eq!(step(true), Step::Ask { ordinal: 0, request: Request::Defragment });
    assert_eq!(step(false), Step::Steady);
}

#[test]
fn a_shard_on_empty_dir_recovers_from_a_lost_quorum_by_itself() {
    let mut model = Model { replicas: 3, is_ephemeral: true, ..Model::default() };
    let manual = OnQuorumLoss::Manual;
    model.settle(manual);
    let away = Fault::Away { seconds: 60, is_restarted: true };
    for fault in [Fault::Wipe(0), Fault::Wipe(1), away] {
        model.suffer(fault, manual);
    }
    assert_eq!(model.settle(manual), Some(Step::Steady));
}

#[test]
fn a_member_on_a_dead_node_is_removed_only_to_let_another_join() {
    let (mut model, manual) = (Model { replicas: 5, ..Model::default() }, OnQuorumLoss::Manual);
    model.settle(manual);
    for (fault, members) in [(Fault::Strand(4), 5), (Fault::Wipe(1), 4)] {
        model.suffer(fault, manual);
        assert_eq!(model.settle(manual), Some(Step::Wait(Wait::Member(4))));
        assert_eq!((model.record.members.len(), model.quorum().unwrap().1.len()), (members, 4));
    }
}

#[test]
fn every_member_moves_to_other_storage_and_a_lone_one_has_company_meanwhile() {
    for replicas in [1, 3, 5] {
        let (mut model, manual) = (Model { replicas, ..Model::default() }, OnQuorumLoss::Manual);
        model.settle(manual);
        model.suffer(Fault::Move, manual);
        assert_eq!(model.settle(manual), Some(Step::Steady));
        assert_eq!((model.old_volumes, model.record.timeline), ([false; 5], Some(FIRST)));
        assert_eq!(model.record.members.len(), replicas);
    }
}
