//! One reconciliation: build, apply stage by stage, prune, wait.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use pawl_api::Key;
use pawl_api::helm::Inventory;
use pawl_api::kustomize::Kustomization;
use pawl_api::meta::{APPROVED, generation};
use pawl_api::source::Artifact;
use pawl_artifact::source_of_kustomization;
use pawl_base::memory::Reserved;
use pawl_base::{ErrorKind, ReconcileError};
use pawl_cluster::wake::Wakeups;
use pawl_cluster::{
    Cluster, Credentials, CustomCheck, Goal, HealthRules, Object, ObjectId, Progress, inventory,
};
use pawl_controller::change_control::ChangeId;
use pawl_controller::{
    ConditionType, Context, Requeue, Slot, Subscriptions, Supervision, Supervisor, depends_on,
};
use pawl_prune::hold::{Pending, wake_on_change};
use pawl_prune::{Owner, Sweep, is_terminating};
use serde_json::Value;

use super::apply::{self, Applier, Planned, Stage};
use super::build::BuildInputs;
use super::change::{self, leaves_drift};
use super::report::{HEALTH_CHECK_FAILED, Report};
use super::{KustomizationController, siblings};

/// A pause after a failure. Each failure changes the status, so two Kustomizations that watch each other would
/// otherwise trigger each other in a busy loop.
const BETWEEN_FAILURES: std::time::Duration = std::time::Duration::from_secs(1);

pub(crate) struct Pass<'a> {
    pub(crate) controller: &'a KustomizationController,
    /// As it was when the pass began.
    pub(crate) ks: Arc<Kustomization>,
    pub(crate) report: Report<'a>,
    pub(crate) subscriptions: &'a mut Subscriptions,
    /// True if a deletion is pending, so that changes to other objects trigger this Kustomization.
    pub(crate) follows_others: bool,
    wakeups: Wakeups,
}

/// A pass during its health checks, with the inputs that it applied.
struct Checking<'s, 'a> {
    pass: &'s mut Pass<'a>,
    inputs: (&'s Artifact, &'s BuildInputs),
    /// The pending deletions, and their [`Pending::fingerprint`] when the health checks began.
    owed: (&'s Pending, Vec<Value>),
}

impl Supervisor for Checking<'_, '_> {
    async fn has_new_inputs(&self) -> bool {
        let (owed, before) = &self.owed;
        self.pass.has_new_inputs(self.inputs).await || owed.fingerprint().await != *before
    }

    async fn show(&mut self, progress: String) -> Result<(), pawl_cluster::Error> {
        let Self { pass, inputs: (Artifact { revision, .. }, _), .. } = self;
        pass.report
            .checking_health(&format!("Checking health for revision {revision}: {progress}"));
        pass.publish().await
    }
}

impl<'a> Pass<'a> {
    pub(crate) async fn begin(
        controller: &'a KustomizationController,
        context: Context<'a, Kustomization>,
    ) -> Result<(Self, &'a mut Slot), ReconcileError> {
        let Context { object, report, slot, subscriptions, wakeups } = context;
        let mut ks = object.clone();
        if controller.accept_offers(report) {
            controller.store.publish(report).await?;
            Arc::make_mut(&mut ks).status = Some(report.status.clone());
        }
        let report = Report::new(report);
        Ok((Self { controller, ks, report, subscriptions, follows_others: false, wakeups }, slot))
    }

    pub(crate) async fn end<T>(
        mut self,
        result: Result<T, ReconcileError>,
        slot: &mut Slot,
    ) -> Result<T, ReconcileError> {
        if let Some(error) = result.as_ref().err().filter(|it| it.kind != ErrorKind::Waiting) {
            self.report.failed(error);
            if self.follows_others && self.publish().await.is_ok() {
                slot.idle(tokio::time::sleep(BETWEEN_FAILURES)).await;
            }
        }
        result
    }

    pub(crate) async fn converge(&mut self, slot: &mut Slot) -> Result<Requeue, ReconcileError> {
        let (controller, ks) = (self.controller, self.ks.clone());
        let rules = HealthRules {
            custom: CustomCheck::all_of(&ks.spec.health_check_exprs)?,
            ..HealthRules::default()
        };
        let artifact = controller.artifact(&ks, self.subscriptions)?;
        if !self.has_settled_spec(&artifact).await? {
            return Ok(Requeue::At(Timestamp::now()));
        }
        let is_behind = |other: &Kustomization| {
            let applied = other.status.as_ref().and_then(|it| it.last_applied_revision.as_ref());
            source_of_kustomization(other) == source_of_kustomization(&ks)
                && applied != Some(&artifact.revision)
        };
        Box::pin(depends_on::check(
            &*ks,
            (&controller.access, &controller.options),
            self.subscriptions,
        ))
        .await?;
        controller.store.check_dependencies(
            &ks,
            &controller.options,
            is_behind,
            self.subscriptions,
        )?;
        self.report.begin(&artifact);
        self.publish().await?;

        let build_inputs = controller.build_inputs(&ks, self.subscriptions).await?;
        let cluster = controller.access.connect(&Credentials::of(&*ks)).await?;
        let (change, objects) = self.build(&artifact, build_inputs.clone(), &cluster, slot).await?;
        let ids: Vec<_> = objects.iter().map(|object| object.id.clone()).collect();
        let stale = self.stale(&cluster, &ids).await?;
        // Poll, since a sibling's build may have failed for a transient reason, whose end changes no object.
        let look_again = Requeue::BackoffUpTo(ks.spec.interval);
        let (mut sweep, mut held) = (controller.sweep(&ks, &cluster), Pending::default());
        let applier = Applier::new(&cluster, &ks, &stale)?;
        let is_new = !change::is_applied(&change, &self.report.status);
        if let Some(hold) = change.hold(&ks.metadata, Timestamp::now()).filter(|_| is_new)
            && let Some(what) =
                change::describe(&Box::pin(applier.preview(&objects, &mut sweep)).await?, &stale)
        {
            let what = format!("At revision {}, {what}", artifact.revision);
            return Ok(self.report.hold_change(&hold, &what, ks.spec.interval));
        }
        self.report.go_ahead(&artifact);
        if !leaves_drift(&ks) {
            self.report.remove(ConditionType::Drifted);
        }
        if let Some(due) = self.report.next_routine_pass(ks.spec.interval).filter(|_| !is_new) {
            drop(objects);
            slot.keep(None);
            // Nothing is new in Git, but whatever kept an object from being pruned may have ended.
            let pruned = self.prune(&mut sweep, (&ids, stale), held).await?;
            self.report.restate_success();
            return Ok(if pruned.pending.needs_another_look() {
                look_again
            } else {
                Requeue::At(due)
            });
        }

        let listed = inventory::of(ids.iter().chain(&stale));
        let (managed, drift) = if leaves_drift(&ks) && !is_new {
            let found = Box::pin(applier.preview(&objects, &mut sweep)).await?;
            drop(objects);
            let drift = change::describe(&found, &[]);
            (found.into_iter().map(|it| (it.id, it.before)).collect(), drift)
        } else {
            (
                self.apply(&applier, (&change, objects), &listed, (&mut sweep, &mut held), slot)
                    .await?,
                None,
            )
        };
        controller.store.admit(&ks, &change).await?;
        self.report.status.inventory = Some(listed);
        self.report.applied(&change);
        if leaves_drift(&ks) {
            self.report.drifted(drift);
        }
        // Release the build's memory, which sibling builds and the releases that this pass waits for may need.
        slot.keep(None);
        if !stale.is_empty() {
            self.publish().await?;
            if ks.spec.kube_config.is_none() {
                slot.idle(controller.await_rendering(&managed)).await;
            }
        }
        let mut unfinished = held.to_error(&Owner::Kustomization(ks.clone()));
        let owed = self.prune(&mut sweep, (&ids, stale), held).await?.pending;
        let next = if owed.needs_another_look() {
            look_again
        } else {
            Requeue::Interval(ks.spec.interval)
        };
        if let Some((id, live)) = managed.iter().find(|(_, live)| is_terminating(live)) {
            wake_on_change(&cluster, (id, live), self.subscriptions).await?;
            let message = format!("waiting for {id}, which is being deleted, to make it again");
            unfinished = unfinished.or(Some(ReconcileError::waiting(message)));
        }
        if let Some(error) = unfinished {
            self.report.fail(&error);
            return Ok(next);
        }

        let checked = self.to_check(&cluster, managed).await?;
        let checks_health = !checked.is_empty();
        if checks_health
            && !self
                .await_health(&cluster, &rules, checked, (&artifact, &build_inputs), &owed, slot)
                .await?
        {
            return Ok(Requeue::At(Timestamp::now()));
        }
        self.report.succeeded(checks_health);
        Ok(next)
    }

    /// Whether the spec is current for a new revision. One commit can change both the files and, through the parent
    /// Kustomization, this spec, and the two must be applied together.
    async fn has_settled_spec(&mut self, artifact: &Artifact) -> Result<bool, ReconcileError> {
        let is_new =
            self.report.status.last_attempted_revision.as_ref() != Some(&artifact.revision);
        let barrier = self.controller.barrier();
        let Some(parent) = barrier.parent(&self.ks).filter(|_| is_new) else {
            return Ok(true);
        };
        if barrier.is_holding(&parent, self.subscriptions) {
            return Err(ReconcileError::waiting(format!(
                "waiting for Kustomization {parent}, which holds a change"
            )));
        }
        if barrier.is_changing(&parent, None, self.subscriptions) {
            return Err(ReconcileError::waiting(format!(
                "waiting for Kustomization {parent} to finish applying"
            )));
        }
        let present = self.controller.store.fetch(&Key::of(&*self.ks)).await?;
        Ok(present.is_none_or(|it| generation(&*it) == generation(&*self.ks)))
    }

    /// The objects in the order in which they are applied.
    async fn build(
        &mut self,
        artifact: &Artifact,
        build_inputs: BuildInputs,
        cluster: &Cluster,
        slot: &mut Slot,
    ) -> Result<(ChangeId, Vec<Object>), ReconcileError> {
        let build =
            Box::pin(self.controller.build_reserved(self.ks.clone(), artifact, build_inputs));
        let Reserved { value: built, reservation } = slot.idle_if_slow(build).await?;
        slot.keep(Some(reservation));
        self.report.redactor = built.redactor;
        let mut objects = built.objects;
        let change = change::id(&self.ks, self.report.digest.insert(change::digest(&objects)));
        change::prepare(&self.ks, cluster, &mut objects).await?;
        Ok((change, objects))
    }

    /// `listed` goes into the inventory before the first write, so that no crash leaves an object out of it.
    async fn apply(
        &mut self,
        applier: &Applier<'_>,
        (change, mut objects): (&ChangeId, Vec<Object>),
        listed: &Inventory,
        (sweep, held): (&mut Sweep<'_>, &mut Pending),
        slot: &mut Slot,
    ) -> Result<Vec<(ObjectId, Value)>, ReconcileError> {
        let (cluster, progress, mut managed) = (applier.cluster, Progress::default(), Vec::new());
        for stage in [Stage::Definitions, Stage::Prerequisites, Stage::Rest] {
            let count = objects.partition_point(|object| Stage::of(&object.id) == stage);
            let mut plan = applier.plan(objects.drain(..count).collect(), sweep, held).await?;
            self.report
                .dropped_fields(&Vec::from_iter(plan.iter().flat_map(Planned::dropped_fields)));
            if plan.iter().any(Planned::is_change) {
                self.controller.store.admit(&self.ks, change).await?;
                self.report.status.inventory = Some(listed.clone());
                match stage {
                    Stage::Rest => self.report.applying(),
                    Stage::Definitions | Stage::Prerequisites => {
                        self.report.applying_prerequisites()
                    }
                }
                self.publish().await?;
            }
            let mut changes = Vec::new();
            let writes = async {
                for planned in plan.iter_mut().filter(|planned| planned.is_change()) {
                    changes.extend(applier.carry_out(planned, sweep, slot).await?);
                }
                Ok::<_, ReconcileError>(())
            };
            let result = writes.await;
            self.report.changed(&changes);
            result?;
            managed.extend(plan.into_iter().filter_map(Planned::into_managed));
            if stage == Stage::Definitions && managed.iter().any(|(id, _)| id.is_crd()) {
                let crds = managed.iter().filter(|(id, _)| id.is_crd()).cloned().collect();
                let served = slot.idle(cluster.await_definitions(crds, &progress)).await;
                served
                    .map_err(|error| ReconcileError::transient(apply::FAILED, error.to_string()))?;
            }
        }
        Ok(managed)
    }

    async fn to_check(
        &self,
        cluster: &Cluster,
        managed: Vec<(ObjectId, Value)>,
    ) -> Result<Vec<(ObjectId, Value)>, ReconcileError> {
        let (spec, mut named) = (&self.ks.spec, Vec::new());
        let home = Key::of(&*self.ks).refer(spec.target_namespace.as_deref(), "");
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

    pub(crate) fn is_itself(&self, id: &ObjectId) -> bool {
        siblings::is_kustomization(id) && id.key() == Key::of(&*self.ks)
    }

    /// Publishes what it waits for. Returns false if newer inputs ended the wait.
    async fn await_health(
        &mut self,
        cluster: &Cluster,
        rules: &HealthRules,
        objects: Vec<(ObjectId, Value)>,
        inputs: (&Artifact, &BuildInputs),
        owed: &Pending,
        slot: &mut Slot,
    ) -> Result<bool, ReconcileError> {
        let owed = (owed, owed.fingerprint().await);
        // Publish the Applied condition now, since HelmReleases wait for it at the `ApplyBarrier`.
        self.publish().await?;
        let mut supervision = Supervision::new(self.wakeups.clone());
        let (progress, superseded) = (supervision.progress.clone(), supervision.superseded.clone());
        let timeout = self.ks.spec.wait_timeout();
        let wait = cluster.wait_for(Goal::Healthy(rules), objects, timeout, &progress);
        let wait = slot.idle(superseded.run_until_cancelled(wait));
        let result = supervision.run(Checking { pass: self, inputs, owed }, wait).await;
        let result = result
            .transpose()
            .map_err(|error| ReconcileError::transient(HEALTH_CHECK_FAILED, error.to_string()));
        Ok(result?.is_some())
    }

    async fn has_new_inputs(&self, (artifact, build_inputs): (&Artifact, &BuildInputs)) -> bool {
        let (controller, mut subscriptions) = (self.controller, self.subscriptions.fresh());
        let is_same = |present: Arc<Kustomization>| {
            present.uid() == self.ks.uid()
                && generation(&*present) == generation(&*self.ks)
                && present.annotations().get(APPROVED) == self.ks.annotations().get(APPROVED)
                && present.meta().deletion_timestamp.is_none()
        };
        !controller.store.get(&Key::of(&*self.ks)).is_some_and(is_same)
            || controller
                .artifact(&self.ks, &mut subscriptions)
                .is_ok_and(|new| new.revision != artifact.revision)
            || controller
                .build_inputs(&self.ks, &mut subscriptions)
                .await
                .is_ok_and(|new| new != *build_inputs)
    }

    pub(crate) async fn publish(&mut self) -> Result<(), pawl_cluster::Error> {
        self.controller.store.publish(&mut self.report).await
    }
}
