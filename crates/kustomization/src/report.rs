//! The one place where a Kustomization's status and events are derived. No I/O.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::time::Instant;

use jiff::Timestamp;
use pawl_api::kustomize::{Kustomization, Outcome};
use pawl_api::meta::ConditionStatus::{False, True, Unknown};
use pawl_api::meta::whole_seconds;
use pawl_api::source::Artifact;
use pawl_base::ReconcileError;
use pawl_controller::change_control::{self, ChangeId};
use pawl_controller::{Annotations, ConditionType, Severity};

pub(crate) const HEALTH_CHECK_FAILED: &str = "HealthCheckFailed";
const SUCCEEDED: &str = "ReconciliationSucceeded";
const APPLIED: &str = "All objects of the last attempted revision are applied";
const ORIGIN: &str = "org.opencontainers.image.revision";
const MOST_OUTCOMES: usize = 5;

pub(crate) struct Report<'a> {
    common: &'a mut pawl_controller::Report<Kustomization>,
    /// The digest of the manifests, once they are built.
    pub(crate) digest: Option<String>,
    /// The source's revision and the origin revision from the artifact's metadata, once they are known.
    revision: Option<(String, Option<String>)>,
    began: Instant,
}

impl Deref for Report<'_> {
    type Target = pawl_controller::Report<Kustomization>;

    fn deref(&self) -> &Self::Target {
        self.common
    }
}

impl DerefMut for Report<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.common
    }
}

impl<'a> Report<'a> {
    pub(crate) fn new(common: &'a mut pawl_controller::Report<Kustomization>) -> Self {
        Self { common, digest: None, revision: None, began: Instant::now() }
    }

    /// Starts a pass for `artifact`. A routine pass leaves Ready as it is, so as not to block the dependents.
    pub(crate) fn begin(&mut self, artifact: &Artifact) {
        let revision = &artifact.revision;
        self.revision = Some((revision.clone(), artifact.metadata.get(ORIGIN).cloned()));
        self.annotate_with([]);
        let ready = ConditionType::Ready.find(&self.status.conditions);
        let is_routine = self.status.last_attempted_revision.as_ref() == Some(revision)
            && ready.is_some_and(|it| {
                it.observed_generation == self.generation()
                    && it.reason != pawl_controller::DEPENDENCY_NOT_READY
            });
        let is_held = ConditionType::Held
            .find(&self.status.conditions)
            .is_some_and(change_control::is_of_change);
        if !is_routine && !is_held {
            self.progress("Progressing", &format!("Applying revision {revision}"));
        }
    }

    /// The change does not wait, or no longer does.
    pub(crate) fn go_ahead(&mut self, artifact: &Artifact) {
        if self.release_change() {
            self.progress("Progressing", &format!("Applying revision {}", artifact.revision));
        }
    }

    /// `None` for no drift.
    pub(crate) fn drifted(&mut self, drift: Option<String>) {
        match drift {
            Some(drift) => {
                let message = format!("The cluster has drifted, and is left as it is: {drift}");
                self.set_with_event(
                    ConditionType::Drifted,
                    True,
                    Severity::Warning,
                    "DriftDetected",
                    &message,
                )
            }
            None => self.set(
                ConditionType::Drifted,
                False,
                "NoDriftDetected",
                "No drift detected against the cluster state",
            ),
        };
    }

    /// Gives later events the revisions and `more`, under Flux's names.
    fn annotate_with<const N: usize>(&mut self, more: [(&str, &str); N]) {
        let more = more.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let named = self.revisions().into_iter().chain(more);
        let annotations: Annotations = named
            .map(|(name, value)| (format!("kustomize.toolkit.fluxcd.io/{name}"), value))
            .collect();
        self.annotate_events(move |_| annotations.clone());
    }

    /// When the next drift check is due, if this pass can skip it: the same manifests succeeded
    /// recently, and no reconcile was requested. Early passes are common, since a restart or any
    /// change to the source's status triggers one.
    pub(crate) fn next_routine_pass(&self, interval: pawl_api::Duration) -> Option<Timestamp> {
        let (status, last) = (&self.status, self.status.history.first()?);
        let is_settled = ConditionType::Ready.is_true(&status.conditions)
            && ConditionType::Applied.is_true(&status.conditions)
            && Some(&last.digest) == self.digest.as_ref()
            && self
                .request()
                .is_none_or(|it| Some(it) == status.last_handled_reconcile_at.as_ref());
        // Jitter can bring the routine pass a little forward.
        let due = last.last_reconciled.0.saturating_add(interval.get().mul_f64(0.9)).ok()?;
        (is_settled && Timestamp::now() < due).then_some(due)
    }

    /// Sets Applied to Unknown. HelmReleases then wait until `applied`, even across failures and restarts.
    pub(crate) fn applying(&mut self) {
        self.set(
            ConditionType::Applied,
            Unknown,
            "Progressing",
            "The objects may be of two revisions",
        );
    }

    /// Objects that no HelmRelease reads are about to be written, so Applied stays True, but for no change in particular.
    pub(crate) fn applying_prerequisites(&mut self) {
        if ConditionType::Applied.is_true(&self.status.conditions) {
            self.set(ConditionType::Applied, True, "Succeeded", APPLIED);
        }
    }

    pub(crate) fn applied(&mut self, change: &ChangeId) {
        // Redacting could mask a part of the digest.
        let redactor = std::mem::take(&mut self.redactor);
        self.set(
            ConditionType::Applied,
            True,
            "Succeeded",
            &format!("{APPLIED} (change {change})"),
        );
        self.redactor = redactor;
        self.status.last_attempted_revision = self.revision.clone().map(|(revision, _)| revision);
    }

    /// Records the revision as attempted. If it failed before being applied, also clears the old Applied=True.
    fn attempted(&mut self) {
        let revision = self.revision.clone().map(|(revision, _)| revision);
        if revision.is_some() && revision != self.status.last_attempted_revision {
            self.status.last_attempted_revision = revision;
            if ConditionType::Applied.is_true(&self.status.conditions) {
                self.remove(ConditionType::Applied);
            }
        }
    }

    pub(crate) fn changed(&mut self, changes: &[String]) {
        if !changes.is_empty() {
            self.notify(Severity::Normal, "Progressing", &changes.join("\n"));
        }
    }

    /// Warns once for each version of the manifests.
    pub(crate) fn dropped_fields(&mut self, fields: &[String]) {
        let is_new = self.status.history.first().map(|it| &it.digest) != self.digest.as_ref();
        if is_new && !fields.is_empty() {
            let message = format!(
                "Kubernetes does not know these fields, so they are left out:\n{}",
                fields.join("\n")
            );
            self.notify(Severity::Warning, "UnknownFields", &message);
        }
    }

    pub(crate) fn checking_health(&mut self, message: &str) {
        self.progress("Progressing", message);
        self.set(ConditionType::Healthy, Unknown, "Progressing", message);
    }

    pub(crate) fn succeeded(&mut self, checked_health: bool) {
        let Some((revision, origin)) = self.revision.clone() else { return };
        match checked_health {
            true => _ = self.set(ConditionType::Healthy, True, "Succeeded", "Health check passed"),
            false => self.remove(ConditionType::Healthy),
        }
        let message = self.success(&revision);
        if self.succeed(SUCCEEDED, &message) {
            // Without this mark, notification-controller never turns a commit's status green.
            self.annotate_with([("commit_status", "update")]);
            self.notify_of_condition(Severity::Normal, SUCCEEDED, &message);
            self.annotate_with([]);
        }
        (self.status.last_applied_revision, self.status.last_applied_origin_revision) =
            (Some(revision), origin);
        self.conclude(SUCCEEDED);
    }

    /// Refreshes Ready's message after a pass that only pruned, since a hold may have begun or ended.
    pub(crate) fn restate_success(&mut self) {
        let Some((revision, _)) = &self.revision else { return };
        let message = self.success(revision);
        self.set(ConditionType::Ready, True, SUCCEEDED, &message);
    }

    fn success(&self, revision: &str) -> String {
        pawl_controller::with_hold(
            &format!("Applied revision: {revision}"),
            &self.status.conditions,
        )
    }

    /// Records a failure. Not for `Waiting` errors.
    pub(crate) fn failed(&mut self, error: &ReconcileError) {
        self.fail(error);
        if error.reason == HEALTH_CHECK_FAILED {
            self.set(ConditionType::Healthy, False, error.reason, &error.message);
        }
        self.conclude(error.reason);
    }

    fn conclude(&mut self, reason: &str) {
        self.attempted();
        let Some(digest) = self.digest.clone() else { return };
        let (now, metadata) = (whole_seconds(Timestamp::now()), self.revisions());
        let history = &mut self.common.status.history;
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
}
