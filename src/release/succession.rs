//! When one release gives way to another, and when a release passes from one HelmRelease to another.

use std::sync::Arc;

use kube::core::PartialObjectMeta;
use kube::{Resource as _, ResourceExt};
use pawl_api::helm::{ChartNameChange, HelmRelease, Snapshot};

use super::inputs::Inputs;
use super::pass::Pass;
use super::storage::History;
use super::target::Target;
use crate::cluster::{Detail, Resource};
use crate::runtime::Key;
use crate::runtime::events::Severity;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::slots::Slot;
use crate::runtime::store::{generation, is_held};

impl Pass<'_> {
    /// A new name, namespace or chart makes another release, so the old one goes first.
    pub(super) async fn retire_old_release(
        &mut self,
        inputs: &Inputs,
        slot: &mut Slot,
    ) -> Result<(), Obstacle> {
        let Some(old) = self.acted_on().await? else { return Ok(()) };
        let Some(message) = reason_to_retire(&old, inputs) else { return Ok(()) };
        self.report.notify(Severity::Warning, "ReleaseTargetChanged", &message);
        let mut work = self.work(&old, slot).await?;
        self.uninstall_unwanted(&mut work).await?;
        self.report.start_afresh();
        Ok(self.publish().await?)
    }

    /// The release that this HelmRelease has made or adopted, if the spec may have named another since.
    pub(super) async fn acted_on(&self) -> Result<Option<Target>, Obstacle> {
        let (status, recorded) = (&self.report.status, Target::recorded(&self.release));
        let is_unsure =
            recorded.is_none() && status.last_attempted_generation != generation(&*self.release);
        let Some(storage) = status.storage_namespace.as_ref().filter(|_| is_unsure) else {
            return Ok(recorded);
        };
        // A first attempt is in no history until it ends, so it is found by its owner's mark.
        let cluster = self.releases.access.connect(&super::credentials(&self.release)).await?;
        let selector = "owner=helm,status in (pending-install,pending-upgrade)";
        let pending: Vec<PartialObjectMeta<k8s_openapi::api::core::v1::Secret>> =
            cluster.list(&Resource::SECRETS, storage, selector, Detail::Metadata).await?;
        let names = pending.iter().filter_map(|secret| secret.labels().get("name").cloned());
        let (wanted, owner) =
            (Target::wanted(&self.release).name, self.release.uid().unwrap_or_default());
        for name in [wanted].into_iter().chain(names) {
            let place =
                Target { name, namespace: String::new(), storage_namespace: storage.clone() };
            let newest =
                History::read(&cluster, &place).await.ok().and_then(|history| history.newest());
            if let Some(ours) = newest.filter(|newest| newest.attempt_by(&owner).is_some()) {
                return Ok(Some(Target { namespace: ours.namespace.clone(), ..place }));
            }
        }
        Ok(None)
    }

    /// Another HelmRelease that wants the same release, as happens when one is renamed.
    pub(super) fn heir(&self, target: &Target) -> Option<Arc<HelmRelease>> {
        self.neighbour(|other| {
            other.meta().deletion_timestamp.is_none() && Target::wanted(other) == *target
        })
    }

    /// One that is being deleted either sees this heir and leaves the release, or has begun to uninstall it.
    pub(super) fn await_predecessor(&mut self, target: &Target) -> Result<(), Obstacle> {
        if !self.report.status.history.is_empty() {
            return Ok(());
        }
        let leaving = self.neighbour(|other| {
            other.meta().deletion_timestamp.is_some()
                && is_held(other)
                && Target::recorded(other).as_ref() == Some(target)
        });
        let key = leaving.map(|other| Key::of(&*other));
        match key.filter(|key| {
            self.interests.track(&self.releases.store, key).is_some_and(|it| is_held(&*it))
        }) {
            Some(key) => Err(Obstacle::expected(format!(
                "waiting for HelmRelease {key} to let go of the release {target}"
            ))),
            None => Ok(()),
        }
    }

    /// Another HelmRelease for the same cluster.
    fn neighbour(&self, is_wanted: impl Fn(&HelmRelease) -> bool) -> Option<Arc<HelmRelease>> {
        let cluster_of =
            |it: &HelmRelease| it.spec.kube_config.clone().map(|config| (it.namespace(), config));
        let is_it = |other: &HelmRelease| {
            is_wanted(other)
                && other.meta().uid != self.release.meta().uid
                && cluster_of(other) == cluster_of(&self.release)
        };
        self.releases.store.filter(is_it).pop()
    }
}

pub(super) fn reason_to_retire(old: &Target, inputs: &Inputs) -> Option<String> {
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

/// A rollback, or another client, can bring in a chart that the HelmRelease never named.
fn chart_asked_for(history: &[Snapshot]) -> Option<&String> {
    let made =
        history.iter().find(|it| matches!(it.action.as_deref(), Some("install" | "upgrade")));
    let adopted = history.last().filter(|_| history.iter().all(|it| it.action.is_none()));
    made.or(adopted).map(|snapshot| &snapshot.chart_name)
}
