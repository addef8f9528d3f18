//! Describes a step for the status and for events.

use pawl_agent_protocol::{Order, Request};
use pawl_controller::Event;
use pawl_controller::Severity::{Normal, Warning};

use crate::decide::{Facts, Step};
use crate::layout::Shard;
use crate::record::{Cause, Record};

pub(super) fn doing(shard: &Shard, facts: &Facts, step: &Step) -> String {
    let listed = facts.listed();
    let name = |id: &u64| {
        let ordinal =
            listed.iter().find(|(_, peer)| peer.id == *id).and_then(|(ordinal, _)| *ordinal);
        ordinal.map_or(format!("{id:x}"), |ordinal| shard.part(ordinal).name)
    };
    match step {
        Step::Admit { ordinal, .. } => format!("Adding {} as a learner", shard.part(ordinal).name),
        Step::ReplacePod(ordinal) => {
            format!("Replacing {}, whose agent has hung", shard.part(ordinal).name)
        }
        Step::ReplaceVolume(ordinal) => {
            format!("Moving {} to other storage", shard.part(ordinal).name)
        }
        Step::Ask { ordinal, request } => match (request, shard.part(ordinal).name) {
            (Request::Order(Order::Halt), pod) => format!("Stopping etcd on {pod}"),
            (Request::Order(Order::Found(_)), pod) => {
                format!("Building the first member's data on {pod}")
            }
            (Request::Order(_), pod) => format!("Starting etcd on {pod}"),
            (Request::Promote { id }, _) => format!("Promoting {}", name(id)),
            (Request::Remove { id }, _) => format!("Removing {} from etcd", name(id)),
            (Request::MoveLeader { id }, _) => format!("Moving leadership to {}", name(id)),
            (Request::Defragment, pod) => format!("Defragmenting {pod}"),
            _ => "Clearing the alarm NOSPACE".to_owned(),
        },
        _ => "Recording the shard's state".to_owned(),
    }
}

/// The event to emit once the step has succeeded.
pub(crate) fn event(facts: &Facts, step: &Step) -> Option<Event> {
    let (shard, Record { intent, .. }) = (facts.shard, facts.record);
    let (severity, reason, message) = match step {
        Step::Write(Record { intent: Some(new), .. }) if matches!(new.cause, Cause::Restore(_)) => {
            (
                Warning,
                "Restoring",
                format!("Stopping all members of {} for a restore", shard.key.name),
            )
        }
        Step::Write(Record { intent: None, timeline: Some(timeline), revision, .. }) => {
            let began = format!("timeline {timeline}, at revision {revision}");
            match intent.as_ref()?.cause {
                Cause::Creation => {
                    (Normal, "Created", format!("{} begins {began}", shard.key.name))
                }
                Cause::Emptied => (
                    Warning,
                    "RestartedEmpty",
                    format!(
                        "{} has lost all its data, and restarts empty on {began}",
                        shard.key.name
                    ),
                ),
                Cause::Restore(terms) => {
                    let loss = match (terms.accept_loss, facts.seen) {
                        (_, 0) => "Any writes after the backup's newest are lost".to_owned(),
                        (true, seen) => format!(
                            "A loss was accepted: writes before and after revision {seen}, the last that pawl saw, may be lost"
                        ),
                        (false, seen) => format!(
                            "It has all writes up to revision {seen}, the last that pawl saw; later ones may be lost"
                        ),
                    };
                    (
                        Warning,
                        "Restored",
                        format!("{} is restored, and begins {began}. {loss}", shard.key.name),
                    )
                }
            }
        }
        Step::Ask { request: Request::Order(_), .. }
        | Step::Write(_)
        | Step::Wait(_)
        | Step::Steady => return None,
        Step::ReplacePod(_) => (Warning, "PodReplaced", doing(shard, facts, step)),
        Step::ReplaceVolume(_) => (Normal, "VolumeReplaced", doing(shard, facts, step)),
        Step::Admit { .. } => (Normal, "LearnerAdded", doing(shard, facts, step)),
        Step::Ask { request, .. } => {
            let (severity, reason) = match request {
                Request::Promote { .. } => (Normal, "MemberPromoted"),
                Request::Remove { .. } => (Warning, "MemberRemoved"),
                Request::MoveLeader { .. } => (Normal, "LeaderMoved"),
                Request::Defragment => (Normal, "Defragmented"),
                _ => (Normal, "AlarmCleared"),
            };
            (severity, reason, doing(shard, facts, step))
        }
    };
    Some(Event::new(severity, reason, message))
}

pub(crate) fn revision_regression(facts: &Facts) -> Option<Event> {
    let (name, seen, revision) = (&facts.shard.key.name, facts.seen, facts.leader()?.1.revision);
    let message = || {
        format!("{name} is at revision {revision}, after {seen}: have its volumes been wound back?")
    };
    (revision < seen).then(|| Event::new(Warning, "RevisionWentBack", message()))
}
