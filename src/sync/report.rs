//! The one place where a Kustomization's status and events are derived. No I/O.

use std::collections::BTreeMap;
use std::time::Instant;

use jiff::Timestamp;
use kube::ResourceExt;
use pawl_api::kustomize::{Kustomization, KustomizationStatus, Outcome};
use pawl_api::meta::ConditionStatus::{self, False, True, Unknown};
use pawl_api::meta::REQUESTED_AT;
use pawl_api::source::Artifact;

use crate::prune::Owner;
use crate::prune::hold::{self, Pending};
use crate::runtime::conditions::{Conditions, Kind, whole_seconds};
use crate::runtime::dependencies;
use crate::runtime::events::{Notice, Severity};
use crate::runtime::obstacle::{Obstacle, Outlook};
use crate::runtime::redact::Redactor;
use crate::runtime::store::generation;

pub(super) const HEALTH_CHECK_FAILED: &str = "HealthCheckFailed";
const SUCCEEDED: &str = "ReconciliationSucceeded";
const ORIGIN: &str = "org.opencontainers.image.revision";
const MOST_OUTCOMES: usize = 5;

pub(super) struct Report {
    pub(super) status: KustomizationStatus,
    /// Events that have not been sent yet.
    pub(super) notices: Vec<Notice>,
    pub(super) redactor: Redactor,
    /// The digest of the manifests, once they are built.
    pub(super) digest: Option<String>,
    /// The source's revision and the one that it was made from, once they are known.
    revision: Option<(String, Option<String>)>,
    generation: i64,
    request: Option<String>,
    began: Instant,
}

impl Report {
    pub(super) fn new(sync: &Kustomization) -> Self {
        Self {
            status: sync.status.clone().unwrap_or_default(),
            notices: Vec::new(),
            redactor: Redactor::default(),
            digest: None,
            revision: None,
            generation: generation(sync),
            request: sync.annotations().get(REQUESTED_AT).cloned(),
            began: Instant::now(),
        }
    }

    /// A routine pass leaves Ready alone, or it would unsettle all that depend on it.
    pub(super) fn begin(&mut self, artifact: &Artifact) {
        let revision = &artifact.revision;
        self.revision = Some((revision.clone(), artifact.metadata.get(ORIGIN).cloned()));
        let ready = Kind::Ready.find(&self.status.conditions);
        let is_routine = self.status.last_attempted_revision.as_ref() == Some(revision)
            && ready.is_some_and(|it| {
                it.observed_generation == self.generation && it.reason != dependencies::NOT_READY
            });
        if !is_routine {
            self.working(&format!("Applying revision {revision}"));
        }
    }

    /// When to compare again, if the same manifests succeeded a short while ago and nobody has asked.
    /// Any change to the source's status wakes all who use it, and so does a restart.
    pub(super) fn next_routine_pass(&self, interval: pawl_api::Duration) -> Option<Timestamp> {
        let (status, last) = (&self.status, self.status.history.first()?);
        let is_settled = Kind::Ready.holds(&status.conditions)
            && Kind::Applied.holds(&status.conditions)
            && Some(&last.digest) == self.digest.as_ref()
            && (self.request.is_none() || self.request == status.last_handled_reconcile_at);
        // Jitter can bring the routine pass a little forward.
        let due = last.last_reconciled.0.saturating_add(interval.get().mul_f64(0.9)).ok()?;
        (is_settled && Timestamp::now() < due).then_some(due)
    }

    /// Releases hold still from here until `applied`, even across failures and restarts.
    pub(super) fn applying(&mut self) {
        self.set(Kind::Applied, Unknown, "Progressing", "The objects may be of two revisions");
    }

    pub(super) fn applied(&mut self) {
        self.set(
            Kind::Applied,
            True,
            "Succeeded",
            "All objects of the last attempted revision are applied",
        );
        self.status.last_attempted_revision = self.revision.clone().map(|(revision, _)| revision);
    }

    /// A revision that has failed before it was applied.
    fn attempted(&mut self) {
        let revision = self.revision.clone().map(|(revision, _)| revision);
        if revision.is_some() && revision != self.status.last_attempted_revision {
            self.status.last_attempted_revision = revision;
            if Kind::Applied.holds(&self.status.conditions) {
                self.conditions().remove(Kind::Applied);
            }
        }
    }

    pub(super) fn changed(&mut self, changes: &[String]) {
        if !changes.is_empty() {
            self.notify(Severity::Normal, "Progressing", &changes.join("\n"));
        }
    }

    pub(super) fn working(&mut self, message: &str) {
        self.waiting("Progressing", message);
    }

    fn waiting(&mut self, reason: &str, message: &str) {
        self.conditions().remove(Kind::Stalled);
        self.set(Kind::Reconciling, True, "Progressing", message);
        self.set(Kind::Ready, Unknown, reason, message);
    }

    pub(super) fn checking_health(&mut self, message: &str) {
        self.working(message);
        self.set(Kind::Healthy, Unknown, "Progressing", message);
    }

    pub(super) fn succeeded(&mut self, checked_health: bool) {
        let Some((revision, origin)) = self.revision.clone() else { return };
        match checked_health {
            true => _ = self.set(Kind::Healthy, True, "Succeeded", "Health check passed"),
            false => self.conditions().remove(Kind::Healthy),
        }
        let message = self.success(&revision);
        if self.set(Kind::Ready, True, SUCCEEDED, &message) {
            self.notify(Severity::Normal, SUCCEEDED, &message);
        }
        [Kind::Stalled, Kind::Reconciling]
            .into_iter()
            .for_each(|kind| self.conditions().remove(kind));
        (self.status.last_applied_revision, self.status.last_applied_origin_revision) =
            (Some(revision), origin);
        self.status.observed_generation = self.generation;
        self.conclude(SUCCEEDED);
    }

    /// For a pass that has only pruned: a hold may have come or gone.
    pub(super) fn restate_success(&mut self) {
        let Some((revision, _)) = &self.revision else { return };
        self.set(Kind::Ready, True, SUCCEEDED, &self.success(revision));
    }

    fn success(&self, revision: &str) -> String {
        hold::with_note(&format!("Applied revision: {revision}"), &self.status.conditions)
    }

    pub(super) fn held(&mut self, pending: &Pending, owner: &Owner) {
        if let Some((reason, message)) =
            pending.report(owner, &self.redactor.clone(), self.conditions())
        {
            self.notify(Severity::Warning, reason, &message);
        }
    }

    pub(super) fn obstructed(&mut self, obstacle: &Obstacle) {
        let Obstacle { reason, message, outlook } = obstacle;
        if *outlook == Outlook::Expected {
            self.waiting(reason, message);
            if hold::blocking(&self.status.conditions).is_some() {
                self.handle_request();
            }
            return;
        }
        if self.set(Kind::Ready, False, reason, message) {
            self.notify(obstacle.severity(), reason, message);
        }
        if *reason == HEALTH_CHECK_FAILED {
            self.set(Kind::Healthy, False, reason, message);
        }
        if *outlook == Outlook::Stalled {
            self.conditions().remove(Kind::Reconciling);
            self.set(Kind::Stalled, True, reason, message);
            self.status.observed_generation = self.generation;
        } else {
            self.conditions().remove(Kind::Stalled);
            self.set(Kind::Reconciling, True, "ProgressingWithRetry", message);
        }
        self.conclude(reason);
    }

    fn handle_request(&mut self) {
        self.status.last_handled_reconcile_at =
            self.request.clone().or(self.status.last_handled_reconcile_at.take());
    }

    fn conclude(&mut self, reason: &str) {
        self.attempted();
        self.handle_request();
        let Some(digest) = self.digest.clone() else { return };
        let (now, metadata) = (whole_seconds(Timestamp::now()), self.revisions());
        let history = &mut self.status.history;
        let same = history
            .iter()
            .position(|it| it.digest == digest && it.last_reconciled_status == reason);
        let earlier = same.map(|position| history.remove(position));
        history.insert(
            0,
            Outcome {
                digest,
                total_reconciliations: earlier
                    .as_ref()
                    .map_or(0, |it| it.total_reconciliations)
                    .saturating_add(1),
                first_reconciled: earlier.map_or(now.clone(), |earlier| earlier.first_reconciled),
                last_reconciled: now,
                last_reconciled_duration: format!("{:.3}s", self.began.elapsed().as_secs_f64()),
                last_reconciled_status: reason.to_owned(),
                metadata,
            },
        );
        history.truncate(MOST_OUTCOMES);
    }

    fn revisions(&self) -> BTreeMap<String, String> {
        let (revision, origin) = self.revision.clone().unzip();
        let named = [("revision", revision), ("originRevision", origin.flatten())];
        named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }

    pub(super) fn notify(&mut self, severity: Severity, reason: &str, message: &str) {
        let annotations = self.revisions().into_iter();
        let annotations =
            annotations.map(|(name, value)| (format!("kustomize.toolkit.fluxcd.io/{name}"), value));
        self.notices.push(Notice {
            annotations: annotations.collect(),
            ..Notice::new(severity, reason, self.redactor.redact(message))
        });
    }

    fn set(&mut self, kind: Kind, status: ConditionStatus, reason: &str, message: &str) -> bool {
        let message = self.redactor.redact(message);
        self.conditions().set(kind, status, reason, &message)
    }

    fn conditions(&mut self) -> Conditions<'_> {
        Conditions {
            list: &mut self.status.conditions,
            generation: self.generation,
            now: Timestamp::now(),
        }
    }
}
