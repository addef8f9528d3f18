//! Starts a new timeline: stops all members, has the one with the newest data build from it, and records the result.

use pawl_agent_protocol::{Data, Founding, Order, Source, State};

use super::{Doubt, Facts, MemberView, Step, Wait, order};
use crate::record::{Cause, Intent, Record, RestoreOptions};

pub(super) fn next(facts: &Facts, Intent { number, cause, is_backup_in_doubt }: Intent) -> Step {
    // Stop the leader last: nothing more can be committed by then, so its agent backs up every write.
    let leads = |ordinal| facts.etcd_status(ordinal).is_some_and(|pulse| pulse.leader == pulse.id);
    let busy = facts.states().filter(|(_, state)| match state {
        State::Building { attempt, .. } => *attempt != number,
        state => matches!(state, State::Running { .. }),
    });
    if let Some((ordinal, _)) = busy.min_by_key(|(ordinal, _)| leads(*ordinal)) {
        return order(ordinal, Order::Halt);
    }
    let terms = match cause {
        Cause::Restore(terms) => terms,
        Cause::Creation | Cause::Emptied => RestoreOptions::default(),
    };
    for (ordinal, state) in facts.states() {
        match *state {
            State::Waiting(Data::Good { timeline, member_id, revision, .. })
                if timeline.number >= number =>
            {
                let (timeline, members) = (Some(timeline), [(ordinal, member_id)].into());
                return Step::Write(Record {
                    timeline,
                    members,
                    revision,
                    in_doubt: None,
                    intent: None,
                    ..facts.record.clone()
                });
            }
            State::Building { failure: Some(ref why), .. } => {
                return Step::Wait(Wait::RestoreFailed(why.clone()));
            }
            State::Building { .. } => return Step::Wait(Wait::Building(ordinal)),
            _ => {}
        }
    }
    for (at, view) in facts.views.iter().enumerate() {
        match view {
            _ if facts.unplaced.contains(&at) && cause != Cause::Creation => {}
            MemberView::Silent(_)
            | MemberView::Hung(_)
            | MemberView::Stranded(_)
            | MemberView::Answered(State::Checking) => {
                return Step::Wait(Wait::Member(at));
            }
            MemberView::Absent(_) | MemberView::Answered(State::Blocked { .. })
                if !terms.accept_loss =>
            {
                return Step::Wait(if cause == Cause::Creation {
                    Wait::Member(at)
                } else {
                    Wait::Absent(at)
                });
            }
            _ => {}
        }
    }

    let survivors = facts.states().rev().filter_map(|(ordinal, state)| {
        let (timeline, revision, log) = match *state {
            State::Waiting(Data::Good { timeline, revision, log, .. }) => {
                (timeline, revision, Some(log))
            }
            State::Waiting(Data::Lost { remains: Some((timeline, revision)), .. }) => {
                (timeline, revision, None)
            }
            _ => return None,
        };
        let known = facts.record.timeline?;
        (timeline.lineage == known.lineage && timeline.number >= known.number)
            .then_some((ordinal, timeline, revision, log))
    });
    let (whole, bare): (Vec<_>, Vec<_>) = survivors.partition(|(.., log)| log.is_some());
    let held_by = |some: &[(_, _, i64, _)]| some.iter().map(|it| it.2).max().unwrap_or_default();
    let held = held_by(&whole).max(held_by(&bare));
    // The database lags the WAL, so among members with intact data the WAL's commit index decides who is ahead.
    let best = if held_by(&bare) > held_by(&whole) { bare } else { whole };
    let best = best.into_iter().max_by_key(|&(_, timeline, revision, log)| {
        (timeline, log.flatten().map(|it| it.committed_index), revision)
    });
    // A doubtful backup does not matter if a member may hold every revision that pawl saw. For its WAL this is an upper
    // bound, which is checked after the replay.
    let reach =
        best.map(|(.., log)| log.flatten().map_or(held, |it| it.highest_revision.max(held)));
    let reach = if terms.from_backup { best.map(|_| held) } else { reach };
    if is_backup_in_doubt && reach.is_none_or(|reach| reach < facts.seen) {
        return Step::Wait(Wait::LossUnknown(Doubt::BackupNotCurrent));
    }
    let survivor = best.map(|(ordinal, ..)| ordinal).filter(|_| !terms.from_backup);
    let Some(seed) = survivor.or(facts.waiting().first().copied()) else {
        return Step::Wait(Wait::Member(0));
    };
    let source = match cause {
        Cause::Creation => Source::First,
        Cause::Emptied => Source::Emptied,
        Cause::Restore(_) if facts.shard.is_ephemeral() && survivor.is_none() => Source::Emptied,
        Cause::Restore(_) => Source::Newest {
            use_own_data: survivor.is_some(),
            at_least: (!terms.accept_loss).then_some(facts.seen.max(held)),
        },
    };
    let previous = facts.record.timeline;
    order(seed, Order::Found(Founding { number, previous, seen: facts.seen.max(held), source }))
}
