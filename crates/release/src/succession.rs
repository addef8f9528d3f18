//! Replacing one release with another, and handing a release from one HelmRelease to another.

use jiff::Timestamp;
use kube::core::PartialObjectMeta;
use kube::{Resource as _, ResourceExt};
use pawl_api::Key;
use pawl_api::helm::{ChartNameChange, HelmRelease, Snapshot};
use pawl_api::meta::ConditionStatus::False;
use pawl_api::meta::generation;
use pawl_base::ReconcileError;
use pawl_cluster::{Credentials, Detail, ObjectId, Resource, has_finalizer, inventory};
use pawl_controller::{ConditionType, Severity, Slot};
use pawl_prune::marks::Ownership;
use pawl_prune::{Owner, RELEASE_CONFLICT};

use super::action::ActionError;
use super::inputs::Inputs;
use super::pass::Pass;
use super::storage::History;
use super::target::Target;

impl Pass<'_> {
    /// Uninstalls the old release if the release name, a namespace or the chart's name has changed. The new release
    /// must pass a dry run first.
    pub(crate) async fn retire_old_release(
        &mut self,
        inputs: &Inputs,
        slot: &mut Slot,
    ) -> Result<(), ReconcileError> {
        let Some(old) = self.acted_on().await? else { return Ok(()) };
        let Some(message) = reason_to_retire(&old, inputs) else { return Ok(()) };
        let new = Target::wanted(&self.release);
        let taken = Box::pin(self.rehearse((&old, &new), inputs, slot)).await?;
        self.admit(inputs).await?;
        self.report.notify(Severity::Warning, "ReleaseTargetChanged", &message);
        let mut work = self.work(&old, slot).await?;
        self.uninstall_unwanted(&mut work, &taken).await?;
        let (marks, mut survivors) = (Ownership::Release(new, Key::of(&*self.release)), Vec::new());
        for id in self.survivors().into_iter().filter(|_| self.has_uninstalled()) {
            if work.sweep().relabel(&id, &marks).await? {
                survivors.push(id);
            }
        }
        self.report.start_afresh(&survivors);
        Ok(self.publish().await?)
    }

    /// Returns the objects that pass from the old release to the new one.
    async fn rehearse(
        &mut self,
        (old, new): (&Target, &Target),
        inputs: &Inputs,
        slot: &mut Slot,
    ) -> Result<Vec<ObjectId>, ReconcileError> {
        let objects = self.work(old, slot).await?.tracked_objects().await;
        let objects = objects.map_err(|error| error.into_error("UninstallFailed"))?;
        if objects.is_empty() {
            return Ok(objects);
        }
        let mut work = self.work(new, slot).await?;
        if old == new {
            work.history.forget();
        }
        let rehearsed = work.rehearse(inputs, &objects).await;
        self.take_warnings(&mut work);
        match rehearsed {
            // A different chart starts from scratch. Objects with data survive as held deletions, and are then adopted.
            Ok(_) if old == new => Ok(Vec::new()),
            Ok(taken) => Ok(taken),
            Err(ActionError::Failed(cause)) => Err(ReconcileError::transient(
                "InstallFailed",
                format!(
                    "The release {new} cannot be installed, so the old release {old} stays as it is: {cause}"
                ),
            )),
            Err(other) => Err(other.into_error("InstallFailed")),
        }
    }

    /// Finds the HelmReleases of the same chart that the parent Kustomization has dropped in favour of this new one.
    /// They are not uninstalled until this one has passed a dry run.
    pub(crate) async fn meet_predecessors(
        &mut self,
        inputs: &Inputs,
        slot: &mut Slot,
    ) -> Result<Vec<Owner>, ReconcileError> {
        let (parent, new) =
            (Owner::Release(self.release.clone()).parent(), Target::wanted(&self.release));
        if parent.is_none() || !self.report.status.history.is_empty() {
            return Ok(Vec::new());
        }
        let of_same_chart = self.controller.owners.neighbours(&self.release, |other| {
            let newest = other.status.as_ref().and_then(|status| status.history.first());
            newest.is_some_and(|it| it.chart_name == inputs.chart.name)
        });
        let siblings = of_same_chart.into_iter().map(Owner::Release);
        let siblings: Vec<_> = siblings.filter(|it| it.parent() == parent).collect();
        if siblings.is_empty() {
            return Ok(siblings);
        }
        let mut work = self.work(&new, slot).await?;
        let mut found = work.sweep().dropped(siblings).await;
        found.retain(|it| self.subscriptions.track(&self.controller.store, &it.key()).is_some());
        let Some(old) = found.first().filter(|_| work.history.newest().is_none()) else {
            return Ok(found);
        };
        let objects: Vec<_> =
            found.iter().flat_map(|it| inventory::objects(it.inventory())).collect();
        let rehearsed = work.rehearse(inputs, &objects).await;
        self.take_warnings(&mut work);
        match rehearsed {
            Ok(_) => Ok(found),
            Err(ActionError::Failed(cause)) => Err(ReconcileError::transient(
                "InstallFailed",
                format!("The release {new} cannot be installed in place of {old}: {cause}"),
            )),
            Err(other) => Err(other.into_error("InstallFailed")),
        }
    }

    /// Fails if another HelmRelease has precedence for `target`. Two owners would upgrade it in turn for ever.
    pub(crate) fn check_sole_owner(&mut self, target: &Target) -> Result<(), ReconcileError> {
        let is_before = |other: &HelmRelease| {
            target.is_wanted_by(other)
                && other.meta().deletion_timestamp.is_none()
                && precedence(other, target) < precedence(&self.release, target)
                && precedence(other, target).0 != Claim::Unable
        };
        let rivals = self.controller.owners.neighbours(&self.release, is_before);
        let Some(owner) = rivals.iter().min_by_key(|it| precedence(it, target)) else {
            return Ok(());
        };
        let key = Key::of(&**owner);
        if !self.subscriptions.track(&self.controller.store, &key).is_some_and(|it| is_before(&it))
        {
            return self.check_sole_owner(target);
        }
        Err(ReconcileError::blocked(
            RELEASE_CONFLICT,
            format!(
                "the release {target} belongs to HelmRelease {key}; delete that one to rename it, or set another releaseName"
            ),
        ))
    }

    /// The release that this HelmRelease has installed or adopted. The spec may name a different one by now.
    pub(crate) async fn acted_on(&self) -> Result<Option<Target>, ReconcileError> {
        let (status, recorded) = (&self.report.status, Target::recorded(&self.release));
        let is_unsure =
            recorded.is_none() && status.last_attempted_generation != generation(&*self.release);
        let Some(storage) = status.storage_namespace.as_ref().filter(|_| is_unsure) else {
            return Ok(recorded);
        };
        // A first attempt enters `status.history` only when it ends, so look for our UID in Helm's storage.
        let cluster = self.controller.access.connect(&Credentials::of(&*self.release)).await?;
        let selector = "owner=helm,status in (pending-install,pending-upgrade)";
        let pending: Vec<PartialObjectMeta<k8s_openapi::api::core::v1::Secret>> =
            cluster.list(&Resource::SECRETS, storage, selector, Detail::Metadata).await?;
        let names = pending.iter().filter_map(|secret| secret.labels().get("name").cloned());
        let (wanted, owner) =
            (Target::wanted(&self.release).name, self.release.uid().unwrap_or_default());
        for name in [wanted].into_iter().chain(names) {
            let place =
                Target { name, namespace: String::new(), storage_namespace: storage.clone() };
            let newest = match History::read(&cluster, &place).await {
                // pawl can read what it has written, so this is another client's.
                Err(super::storage::Error::Decode(..)) => continue,
                history => history?.newest(),
            };
            if let Some(ours) = newest.filter(|newest| newest.attempt_by(&owner).is_some()) {
                return Ok(Some(Target { namespace: ours.namespace.clone(), ..place }));
            }
        }
        Ok(None)
    }

    /// Waits for a HelmRelease of the same release that is being deleted. It either sees this HelmRelease and leaves
    /// the release in place, or has already begun to uninstall it.
    pub(crate) fn await_predecessor(&mut self, target: &Target) -> Result<(), ReconcileError> {
        if !self.report.status.history.is_empty() {
            return Ok(());
        }
        let mut leaving = self.controller.owners.neighbours(&self.release, |other| {
            other.meta().deletion_timestamp.is_some()
                && has_finalizer(other)
                && Target::recorded(other).as_ref() == Some(target)
        });
        let key = leaving.pop().map(|other| Key::of(&*other));
        match key.filter(|key| {
            self.subscriptions
                .track(&self.controller.store, key)
                .is_some_and(|it| has_finalizer(&*it))
        }) {
            Some(key) => Err(ReconcileError::waiting(format!(
                "waiting for HelmRelease {key} to let go of the release {target}"
            ))),
            None => Ok(()),
        }
    }
}

/// The strength of a HelmRelease's claim to the release that it names, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Established,
    Installing,
    Asking,
    /// The HelmRelease is suspended, or failed without touching the release, so it blocks no other.
    Unable,
}

/// The sort key among HelmReleases that name the same release. The lowest owns it.
fn precedence(release: &HelmRelease, target: &Target) -> (Claim, Option<Timestamp>, Key) {
    let status = release.status.as_ref();
    let has_begun = status.is_some_and(|it| {
        it.storage_namespace.is_some()
            && it.history.is_empty()
            && it.last_attempted_generation == generation(release)
    });
    let has_failed =
        status.is_some_and(|it| ConditionType::Ready.find_if(False, &it.conditions).is_some());
    let claim = if Target::recorded(release).as_ref() == Some(target) {
        Claim::Established
    } else if has_begun {
        Claim::Installing
    } else if has_failed || release.spec.suspend {
        Claim::Unable
    } else {
        Claim::Asking
    };
    (claim, release.meta().creation_timestamp.as_ref().map(|it| it.0), Key::of(release))
}

pub(crate) fn reason_to_retire(old: &Target, inputs: &Inputs) -> Option<String> {
    let release = &inputs.release;
    if *old != Target::wanted(release) {
        return Some(format!(
            "the release's name or namespaces changed, so the old release {old} is uninstalled"
        ));
    }
    let (before, now) = (chart_asked_for(&release.status.as_ref()?.history)?, &inputs.chart.name);
    let in_place =
        release.spec.upgrade.chart_name_change_strategy == Some(ChartNameChange::InPlaceUpdate);
    (before != now && !in_place).then(|| {
        format!(
            "the chart's name changed from {before} to {now}, so the release is uninstalled and installed again; \
             `upgrade.chartNameChangeStrategy: InPlaceUpdate` would upgrade it instead"
        )
    })
}

/// The chart name that the HelmRelease last asked for. A rollback or another client may have deployed another.
fn chart_asked_for(history: &[Snapshot]) -> Option<&String> {
    let made =
        history.iter().find(|it| matches!(it.action.as_deref(), Some("install" | "upgrade")));
    let adopted = history.last().filter(|_| history.iter().all(|it| it.action.is_none()));
    made.or(adopted).map(|snapshot| &snapshot.chart_name)
}
