//! Reads from an object's conditions what is wrong with it, and what happens next.

use pawl_api::meta::Condition;
use pawl_api::meta::ConditionStatus::{False, True};
use pawl_api::notification::EventSeverity;
use pawl_controller::ConditionType::{
    self, BackedUp, BackupVerified, Drifted, Held, Ready, Reconciling, Released, Remediated,
    Retrying, Stalled, TestSuccess,
};
use pawl_controller::{DEPENDENCY_NOT_READY, Observation, blocking_hold, change_control};

/// What can be wrong. Each begins and ends by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Topic {
    Ready,
    Remediation,
    Hold,
    Drift,
    Backup,
    Rehearsal,
}

pub(crate) enum Standing<'a> {
    Open(Problem<'a>),
    Closed {
        reason: &'a str,
        message: &'a str,
    },
    /// Work is under way, so whatever was said last still holds.
    Unsettled,
}

pub(crate) struct Problem<'a> {
    pub(crate) cause: &'a Condition,
    pub(crate) severity: EventSeverity,
    /// The problem is announced again when this changes. `None` while the next attempt runs.
    pub(crate) identity: Option<String>,
}

impl Topic {
    pub(crate) const ALL: [Self; 6] =
        [Self::Ready, Self::Remediation, Self::Hold, Self::Drift, Self::Backup, Self::Rehearsal];

    pub(crate) fn standing(self, seen: &Observation) -> Standing<'_> {
        let conditions = &seen.conditions[..];
        let open = |cause, identity| {
            Standing::Open(Problem { cause, severity: EventSeverity::Error, identity })
        };
        let by = |kind: ConditionType, bad| match kind.find(conditions) {
            Some(it) if it.status == bad => open(it, Some(String::new())),
            Some(it) if matches!(it.status, True | False) => closed_by(it),
            Some(_) => Standing::Unsettled,
            None => {
                Standing::Closed { reason: "NoLongerChecked", message: "It is no longer checked" }
            }
        };
        match self {
            Self::Ready => match (Ready.find(conditions), failure(conditions)) {
                (Some(ready), _) if ready.status == True => closed_by(ready),
                (Some(ready), Some(cause)) => {
                    open(cause, (ready.status == False).then(|| attempt(seen)))
                }
                _ => Standing::Unsettled,
            },
            Self::Remediation => {
                match (Remediated.find(conditions), Ready.find_if(True, conditions)) {
                    (Some(it), _) if it.status == False => open(it, Some(attempt(seen))),
                    (Some(it), _) | (_, Some(it)) => closed_by(it),
                    (None, None) => Standing::Unsettled,
                }
            }
            Self::Hold => match Held.find(conditions) {
                Some(cause) => {
                    let severity = if change_control::ends_by_itself(cause) {
                        EventSeverity::Info
                    } else {
                        EventSeverity::Error
                    };
                    Standing::Open(Problem {
                        cause,
                        severity,
                        identity: Some(cause.message.clone()),
                    })
                }
                None => {
                    Standing::Closed { reason: "HoldEnded", message: "Nothing is held any more" }
                }
            },
            Self::Drift => by(Drifted, True),
            Self::Backup => by(BackedUp, False),
            Self::Rehearsal => by(BackupVerified, False),
        }
    }
}

fn closed_by(condition: &Condition) -> Standing<'_> {
    Standing::Closed { reason: &condition.reason, message: &condition.message }
}

/// The condition that names the cause. After a rollback, and during a retry, that is not Ready.
pub(crate) fn failure(conditions: &[Condition]) -> Option<&Condition> {
    let ready = Ready
        .find(conditions)
        .filter(|it| it.status != True && it.reason != DEPENDENCY_NOT_READY)?;
    let failed = |kind: ConditionType| {
        kind.find_if(False, conditions).filter(|it| it.reason.ends_with("Failed"))
    };
    match ready.status {
        False if Remediated.find(conditions).is_some_and(|it| it.reason == ready.reason) => {
            failed(TestSuccess).or(failed(Released)).or(Some(ready))
        }
        False => Some(ready),
        // A failed test may be one that is ignored.
        _ => failed(Released).filter(|_| blocking_hold(conditions).is_none()),
    }
}

/// It changes with the inputs, and not with a retry.
pub(crate) fn attempt(seen: &Observation) -> String {
    let ready = Ready.find(&seen.conditions);
    let inputs = seen.background.attempt.as_ref().or(ready.map(|it| &it.reason));
    format!("{:?} {inputs:?}", ready.map(|it| it.observed_generation))
}

/// What the controller does about a failure.
pub(crate) fn next(conditions: &[Condition]) -> String {
    let running = Reconciling.find(conditions).filter(|it| it.reason == "Progressing");
    let next = match (Stalled.find(conditions), Retrying.find(conditions).or(running)) {
        (Some(stalled), _)
            if Ready.find(conditions).is_some_and(|it| it.message == stalled.message) =>
        {
            "nothing, until the spec changes".to_owned()
        }
        (Some(stalled), _) => format!("nothing, until someone acts. {}", stalled.message),
        (None, Some(it)) => it.message.clone(),
        (None, None) => "another try, after a pause or when the cause changes".to_owned(),
    };
    match Remediated.find_if(True, conditions) {
        Some(done) => format!("{next} ({})", done.message),
        None => next,
    }
}
