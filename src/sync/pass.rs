//! One reconciliation: build, apply stage by stage, prune, wait.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use pawl_api::helm::Inventory;
use pawl_api::kustomize::{Kustomization, KustomizationStatus};
use pawl_api::meta::{APPROVED, REQUESTED_AT};
use pawl_api::source::Artifact;
use serde_json::Value;

use super::apply::{self, Applier, Planned, Stage};
use super::build::{BUILD_FAILED, Ingredients};
use super::inputs::source_of;
use super::report::{HEALTH_CHECK_FAILED, Report};
use super::{Syncs, siblings};
use crate::cluster::{
    self, Cluster, CustomCheck, Goal, HealthRules, IgnoredFields, Object, ObjectId, Progress,
    inventory,
};
use crate::prune::hold::{Pending, wake_on_change};
use crate::prune::{Owner, Sweep, is_terminating, marks};
use crate::runtime::memory::Reserved;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::publish::{Publisher, Supervision, Supervisor};
use crate::runtime::queue::{Interests, Next};
use crate::runtime::slots::Slot;
use crate::runtime::store::generation;
use crate::runtime::wake::Wakeups;
use crate::runtime::{Key, digest};

pub(super) struct Pass<'a> {
    pub(super) syncs: &'a Syncs,
    /// As it was when the pass began.
    pub(super) sync: Arc<Kustomization>,
    pub(super) publisher: Publisher<'a, Kustomization, KustomizationStatus>,
    pub(super) report: Report,
    pub(super) interests: &'a mut Interests,
    /// A deletion waits, so changes to other objects wake this one.
    pub(super) follows_others: bool,
    wakeups: Wakeups,
}

/// A pass that waits for the health of what it made of these inputs.
struct Checking<'s, 'a> {
    pass: &'s mut Pass<'a>,
    inputs: (&'s Artifact, &'s Ingredients),
    /// The deletions that wait, and their outline when the check began.
    owed: (&'s Pending, Vec<Value>),
}

impl Supervisor for Checking<'_, '_> {
    async fn has_new_inputs(&self) -> bool {
        let (owed, before) = &self.owed;
        self.pass.has_new_inputs(self.inputs).await || owed.outline().await != *before
    }

    async fn show(&mut self, progress: String) -> Result<(), cluster::Error> {
        let Self { pass, inputs: (Artifact { revision, .. }, _), .. } = self;
        pass.report
            .checking_health(&format!("Checking health for revision {revision}: {progress}"));
        pass.publish().await
    }
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        syncs: &'a Syncs,
        sync: Arc<Kustomization>,
        interests: &'a mut Interests,
        wakeups: Wakeups,
    ) -> Self {
        let publisher = Publisher::new(&syncs.store, sync.clone(), |it| it.status.as_ref());
        Self {
            syncs,
            report: Report::new(&sync),
            publisher,
            sync,
            interests,
            follows_others: false,
            wakeups,
        }
    }

    pub(super) async fn converge(&mut self, slot: &mut Slot) -> Result<Next, Obstacle> {
        let (syncs, sync) = (self.syncs, self.sync.clone());
        let rules = HealthRules {
            custom: CustomCheck::all_of(&sync.spec.health_check_exprs)?,
            ..HealthRules::default()
        };
        let artifact = syncs.artifact(&sync, self.interests)?;
        if !self.has_settled_spec(&artifact).await? {
            return Ok(Next::At(Timestamp::now()));
        }
        let is_behind = |other: &Kustomization| {
            let applied = other.status.as_ref().and_then(|it| it.last_applied_revision.as_ref());
            source_of(other) == source_of(&sync) && applied != Some(&artifact.revision)
        };
        syncs.store.check_dependencies(&sync, &syncs.options, is_behind, self.interests)?;
        self.report.begin(&artifact);
        self.publish().await?;

        let ingredients = syncs.ingredients(&sync, self.interests).await?;
        let cluster = syncs.access.connect(&super::credentials(&sync)).await?;
        let objects = self.build(&artifact, ingredients.clone(), &cluster, slot).await?;
        let ids: Vec<_> = objects.iter().map(|object| object.id.clone()).collect();
        let stale = self.stale(&cluster, &ids).await?;
        // A sibling may have failed to build for a passing reason, whose end changes no object.
        let look_again = Next::BackoffUpTo(sync.spec.interval);
        let (mut sweep, mut held) = (syncs.sweep(&sync, &cluster), Pending::default());
        if let Some(due) = self.report.next_routine_pass(sync.spec.interval) {
            drop(objects);
            slot.keep(None);
            // Nothing is new in Git, but whatever kept an object from being pruned may have ended.
            let pruned = self.prune(&mut sweep, (&ids, stale), held).await?;
            self.report.restate_success();
            return Ok(if pruned.pending.needs_another_look() {
                look_again
            } else {
                Next::At(due)
            });
        }

        let listed = inventory::of(ids.iter().chain(&stale));
        let managed =
            self.apply(&cluster, objects, (listed, &stale), (&mut sweep, &mut held), slot).await?;
        // What this pass builds or waits for from here on may need the memory.
        slot.keep(None);
        if !stale.is_empty() {
            self.publish().await?;
            if sync.spec.kube_config.is_none() {
                slot.idle(syncs.await_rendering(&managed)).await;
            }
        }
        let mut unfinished = held.obstacle(&Owner::Kustomization(sync.clone()));
        let owed = self.prune(&mut sweep, (&ids, stale), held).await?.pending;
        let next =
            if owed.needs_another_look() { look_again } else { Next::Interval(sync.spec.interval) };
        if let Some((id, live)) = managed.iter().find(|(_, live)| is_terminating(live)) {
            wake_on_change(&cluster, (id, live), self.interests).await?;
            let message = format!("waiting for {id}, which is being deleted, to make it again");
            unfinished = unfinished.or(Some(Obstacle::expected(message)));
        }
        if let Some(obstacle) = unfinished {
            self.report.obstructed(&obstacle);
            return Ok(next);
        }

        let checked = self.to_check(&cluster, managed).await?;
        let checks_health = !checked.is_empty();
        if checks_health
            && !self
                .await_health(&cluster, &rules, checked, (&artifact, &ingredients), &owed, slot)
                .await?
        {
            return Ok(Next::At(Timestamp::now()));
        }
        self.report.succeeded(checks_health);
        Ok(next)
    }

    /// A commit can change the files, and through the parent also the spec. They must come together.
    async fn has_settled_spec(&mut self, artifact: &Artifact) -> Result<bool, Obstacle> {
        let is_new =
            self.report.status.last_attempted_revision.as_ref() != Some(&artifact.revision);
        let standstill = self.syncs.standstill();
        let Some(parent) = standstill.parent(&self.sync).filter(|_| is_new) else {
            return Ok(true);
        };
        if standstill.is_changing(&parent, None, self.interests) {
            return Err(Obstacle::expected(format!(
                "waiting for Kustomization {parent} to finish applying"
            )));
        }
        let present = self.syncs.store.fetch(&Key::of(&*self.sync)).await?;
        Ok(present.is_none_or(|it| generation(&*it) == generation(&*self.sync)))
    }

    /// The objects in the order in which they are applied.
    async fn build(
        &mut self,
        artifact: &Artifact,
        ingredients: Ingredients,
        cluster: &Cluster,
        slot: &mut Slot,
    ) -> Result<Vec<Object>, Obstacle> {
        let build = Box::pin(self.syncs.build_reserved(self.sync.clone(), artifact, ingredients));
        let Reserved { value: built, reservation } = slot.idle_if_slow(build).await?;
        slot.keep(Some(reservation));
        self.report.redactor = built.redactor;
        let (mut objects, own) = (built.objects, Key::of(&*self.sync));
        self.report.digest =
            Some(digest::of_json(&objects.iter().map(Object::body).collect::<Vec<_>>()));
        cluster.place(&mut objects, "").await?;
        for object in &mut objects {
            let id = &object.id;
            if id.namespace.is_empty()
                && cluster.resource(&id.api_version, &id.kind).await.is_ok_and(|it| it.namespaced)
            {
                let message = format!(
                    "{id} has no namespace: set metadata.namespace, or spec.targetNamespace"
                );
                return Err(Obstacle::watched(BUILD_FAILED, message));
            }
            if pawl_sops::is_encrypted_secret(object.body()) {
                return Err(Obstacle::watched(
                    BUILD_FAILED,
                    format!("{id} is encrypted with SOPS, and spec.decryption is not set"),
                ));
            }
            marks::mark_for_kustomization(object, &own);
        }
        objects.sort_by(|a, b| apply::order(&a.id, &b.id));
        Ok(objects)
    }

    /// `listed` goes into the inventory before the first write, so that no crash leaves an object out of it.
    async fn apply(
        &mut self,
        cluster: &Cluster,
        mut objects: Vec<Object>,
        (listed, stale): (Inventory, &[ObjectId]),
        (sweep, held): (&mut Sweep<'_>, &mut Pending),
        slot: &mut Slot,
    ) -> Result<Vec<(ObjectId, Value)>, Obstacle> {
        let (sync, progress) = (self.sync.clone(), Progress::default());
        let ignored = IgnoredFields::new(&sync.spec.ignore);
        let ignored = ignored
            .map_err(|error| Obstacle::stalled(BUILD_FAILED, format!("spec.ignore: {error}")))?;
        let request = sync.annotations().get(REQUESTED_AT).map(String::as_str);
        let (applier, mut managed) =
            (Applier { cluster, spec: &sync.spec, ignored, stale, request }, Vec::new());
        for stage in [Stage::Definitions, Stage::Prerequisites, Stage::Rest] {
            let count = objects.partition_point(|object| Stage::of(&object.id) == stage);
            let mut plan = applier.plan(objects.drain(..count).collect(), sweep, held).await?;
            if plan.iter().any(Planned::is_change) {
                self.report.status.inventory = Some(listed.clone());
                if stage == Stage::Rest {
                    self.report.applying();
                }
                self.publish().await?;
            }
            let mut changes = Vec::new();
            let writes = async {
                for planned in plan.iter_mut().filter(|planned| planned.is_change()) {
                    changes.extend(applier.carry_out(planned, sweep, slot).await?);
                }
                Ok::<_, Obstacle>(())
            };
            let result = writes.await;
            self.report.changed(&changes);
            result?;
            managed.extend(plan.into_iter().filter_map(Planned::into_managed));
            if stage == Stage::Definitions && managed.iter().any(|(id, _)| id.is_crd()) {
                let crds = managed.iter().filter(|(id, _)| id.is_crd()).cloned().collect();
                let served = slot.idle(cluster.await_definitions(crds, &progress)).await;
                served.map_err(|error| Obstacle::passing(apply::FAILED, error.to_string()))?;
            }
        }
        self.report.status.inventory = Some(listed);
        self.report.applied();
        Ok(managed)
    }

    async fn to_check(
        &self,
        cluster: &Cluster,
        managed: Vec<(ObjectId, Value)>,
    ) -> Result<Vec<(ObjectId, Value)>, Obstacle> {
        let (spec, mut named) = (&self.sync.spec, Vec::new());
        let home = Key::of(&*self.sync).refer(spec.target_namespace.as_deref(), "");
        for check in spec.health_checks.iter().filter(|_| !spec.wait) {
            let key = home.refer(check.namespace.as_deref(), &check.name);
            let mut id =
                ObjectId::new(check.api_version.as_deref().unwrap_or("apps/v1"), &check.kind, key);
            cluster.fit_scope(&mut id).await?;
            // A Job may have ended and been removed since it was applied.
            let applied = managed.iter().find(|(other, _)| other.identity() == id.identity());
            named.push((id, applied.map(|(_, live)| live.clone()).unwrap_or_default()));
        }
        let mut checked = if spec.wait { managed } else { named };
        checked.retain(|(id, _)| !self.is_itself(id));
        Ok(checked)
    }

    pub(super) fn is_itself(&self, id: &ObjectId) -> bool {
        siblings::is_kustomization(id) && id.key() == Key::of(&*self.sync)
    }

    /// Publishes what it waits for. Returns false if newer inputs ended the wait.
    async fn await_health(
        &mut self,
        cluster: &Cluster,
        rules: &HealthRules,
        objects: Vec<(ObjectId, Value)>,
        inputs: (&Artifact, &Ingredients),
        owed: &Pending,
        slot: &mut Slot,
    ) -> Result<bool, Obstacle> {
        let owed = (owed, owed.outline().await);
        // Releases that hold still wait for this.
        self.publish().await?;
        let mut supervision = Supervision::new(self.wakeups.clone());
        let (progress, overtaken) = (supervision.progress.clone(), supervision.overtaken.clone());
        let timeout = self.sync.spec.wait_timeout();
        let wait = cluster.wait_for(Goal::Healthy(rules), objects, timeout, &progress);
        let wait = slot.idle(overtaken.run_until_cancelled(wait));
        let result = supervision.run(Checking { pass: self, inputs, owed }, wait).await;
        let result = result
            .transpose()
            .map_err(|error| Obstacle::passing(HEALTH_CHECK_FAILED, error.to_string()));
        Ok(result?.is_some())
    }

    async fn has_new_inputs(&self, (artifact, ingredients): (&Artifact, &Ingredients)) -> bool {
        let (syncs, mut interests) = (self.syncs, self.interests.fresh());
        let is_same = |present: Arc<Kustomization>| {
            present.uid() == self.sync.uid()
                && generation(&*present) == generation(&*self.sync)
                && present.annotations().get(APPROVED) == self.sync.annotations().get(APPROVED)
                && present.meta().deletion_timestamp.is_none()
        };
        !syncs.store.get(&Key::of(&*self.sync)).is_some_and(is_same)
            || syncs
                .artifact(&self.sync, &mut interests)
                .is_ok_and(|new| new.revision != artifact.revision)
            || syncs
                .ingredients(&self.sync, &mut interests)
                .await
                .is_ok_and(|new| new != *ingredients)
    }

    pub(super) async fn publish(&mut self) -> Result<(), cluster::Error> {
        self.publisher.publish(&self.report.status, &mut self.report.notices).await
    }
}
