//! Beginning a timeline: stop every member, have the best one build the data, and record it.

use super::{Facts, Seat, Step, Wait, order};
use crate::agent::protocol::{Data, Founding, Order, Source, State};
use crate::managed::record::{Cause, Intent, Record, Terms};

pub(super) fn next(facts: &Facts, Intent { number, cause }: Intent) -> Step {
    // The leader goes last, when nothing more can be committed, and so saves all to the backup.
    let leads = |seat| facts.pulse(seat).is_some_and(|pulse| pulse.leader == pulse.id);
    let busy = facts.states().filter(|(_, state)| match state {
        State::Building { attempt, .. } => *attempt != number,
        state => matches!(state, State::Running { .. }),
    });
    if let Some((seat, _)) = busy.min_by_key(|(seat, _)| leads(*seat)) {
        return order(seat, Order::Halt);
    }
    let terms = match cause {
        Cause::Restore(terms) => terms,
        Cause::Creation | Cause::Emptied => Terms::default(),
    };
    for (seat, state) in facts.states() {
        match *state {
            State::Waiting(Data::Good { timeline, member_id, revision })
                if timeline.number >= number =>
            {
                let (timeline, members) = (Some(timeline), [(seat, member_id)].into());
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
            State::Building { .. } => return Step::Wait(Wait::Building(seat)),
            _ => {}
        }
    }
    for (at, seat) in facts.seats.iter().enumerate() {
        match seat {
            Seat::Silent(_) | Seat::Answered(State::Checking) => {
                return Step::Wait(Wait::Member(at));
            }
            Seat::Absent(_) | Seat::Answered(State::Blocked { .. }) if !terms.accept_loss => {
                return Step::Wait(if cause == Cause::Creation {
                    Wait::Member(at)
                } else {
                    Wait::Absent(at)
                });
            }
            _ => {}
        }
    }

    let survivors = facts.states().rev().filter_map(|(seat, state)| {
        let (timeline, revision, is_whole) = match *state {
            State::Waiting(Data::Good { timeline, revision, .. }) => (timeline, revision, true),
            State::Waiting(Data::Lost { remains: Some((timeline, revision)), .. }) => {
                (timeline, revision, false)
            }
            _ => return None,
        };
        let known = facts.record.timeline?;
        (timeline.lineage == known.lineage && timeline.number >= known.number)
            .then_some((seat, revision, is_whole))
    });
    let best = survivors.max_by_key(|(_, revision, is_whole)| (*revision, *is_whole));
    let best = best.map(|(seat, revision, _)| (seat, revision));
    let (survivor, held) =
        (best.filter(|_| !terms.from_backup), best.map_or(0, |(_, revision)| revision));
    let Some(seed) = survivor.map(|(seat, _)| seat).or(facts.waiting().first().copied()) else {
        return Step::Wait(Wait::Member(0));
    };
    let source = match cause {
        Cause::Creation => Source::First,
        Cause::Emptied => Source::Emptied,
        Cause::Restore(_) if facts.shard.is_ephemeral() && survivor.is_none() => Source::Emptied,
        Cause::Restore(_) => Source::Newest {
            use_own_data: survivor.is_some(),
            at_least: (!terms.accept_loss).then_some(facts.expected.max(held)),
        },
    };
    let previous = facts.record.timeline;
    order(seed, Order::Found(Founding { number, previous, seen: facts.seen.max(held), source }))
}
