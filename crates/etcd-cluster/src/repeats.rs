//! Backoff for a step that is chosen again, because it failed or did not help. No I/O.

use std::time::{Duration, Instant};

use pawl_agent_protocol::Request;
use pawl_base::retry::Backoff;

use super::decide::Step;

const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct StepBackoff(Vec<Taken>);

struct Taken {
    step: Step,
    backoff: Backoff,
    not_before: Instant,
    failure: Option<String>,
}

pub(crate) struct Postponed {
    pub(crate) by: Duration,
    /// Why the last try failed, if it did.
    pub(crate) failure: Option<String>,
}

impl StepBackoff {
    pub(crate) fn postponed(&self, step: &Step, now: Instant) -> Option<Postponed> {
        let taken = self.0.iter().find(|taken| taken.step == *step && taken.not_before > now)?;
        Some(Postponed { by: taken.not_before - now, failure: taken.failure.clone() })
    }

    pub(crate) fn note(&mut self, step: &Step, failure: Option<String>, now: Instant) {
        self.0.retain(|taken| now < taken.not_before + LONGEST_WAIT);
        let earlier = self.0.iter().position(|taken| taken.step == *step);
        let mut backoff = match earlier {
            Some(at) => self.0.swap_remove(at).backoff,
            None if is_disruptive(step) => Backoff::between_passes(),
            None => Backoff::between_requests(),
        };
        let not_before = now + backoff.next_delay().min(LONGEST_WAIT);
        self.0.push(Taken { step: step.clone(), backoff, not_before, failure });
    }
}

/// Steps that disturb clients back off longer. The others restore quorum, and so are retried quickly.
fn is_disruptive(step: &Step) -> bool {
    use Request::{ClearSpaceAlarms, Defragment, MoveLeader, Snapshot};
    matches!(
        step,
        Step::ReplacePod(_)
            | Step::ReplaceVolume(_)
            | Step::Ask {
                request: Defragment | ClearSpaceAlarms | MoveLeader { .. } | Snapshot,
                ..
            }
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_that_is_always_due_is_taken_ever_less_often_and_holds_up_no_other() {
        let [step, other] =
            [0, 1].map(|ordinal| Step::Ask { ordinal, request: Request::Defragment });
        let (mut repeats, start, mut taken) = (StepBackoff::default(), Instant::now(), 0);
        let at = |second| start + Duration::from_secs(second);
        for now in (0..3600).map(at) {
            if repeats.postponed(&step, now).is_none() {
                repeats.note(&step, None, now);
                taken += 1;
            }
            assert!(repeats.postponed(&other, now).is_none());
        }
        assert!((15..25).contains(&taken), "{taken}");

        repeats.note(&step, Some("why".into()), at(7200));
        assert_eq!(repeats.postponed(&step, at(7200)).unwrap().failure.unwrap(), "why");
        assert!(repeats.postponed(&step, at(7201)).is_none());
    }
}
