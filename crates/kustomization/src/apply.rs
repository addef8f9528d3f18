//! Finds by a dry run which objects must be written, and writes them.

use futures::{StreamExt, TryStreamExt};
use kube::ResourceExt;
use pawl_api::kustomize::{Kustomization, KustomizationSpec};
use pawl_api::meta::REQUESTED_AT;
use pawl_base::ReconcileError;
use pawl_cluster::{
    ApplyOptions, Cluster, IgnoredFields, Object, ObjectId, WaitError, can_recreate, difference,
};
use pawl_controller::Slot;
use pawl_plan::{Outlook, Transition};
use pawl_prune::hold::Pending;
use pawl_prune::marks::{self, CREATE_ONLY, FORCE, MERGE};
use pawl_prune::{Clearance, Recreation, Replacement, Sweep, is_conflict};
use serde_json::Value;

use super::build::BUILD_FAILED;
use super::decide::{self, DryRun, Need, Treatment, Wanted};

pub(crate) const FAILED: &str = "ReconciliationFailed";
const DRY_RUNS_AT_ONCE: usize = 8;
/// Each may cost a dry run.
const MOST_UNKNOWN_FIELDS: usize = 50;

/// Each stage is applied before the next stage's dry run, which may depend on it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Definitions,
    /// A dry run of a binding or of a pod needs its role, class or account.
    Prerequisites,
    Rest,
}

impl Stage {
    pub(crate) fn of(id: &ObjectId) -> Self {
        match id.group_kind() {
            ("", "Namespace") => Self::Definitions,
            _ if id.is_crd() => Self::Definitions,
            ("rbac.authorization.k8s.io", "ClusterRole" | "Role") | ("", "ServiceAccount") => {
                Self::Prerequisites
            }
            // A RolloutPolicy affects how its workload is applied, so it must exist first.
            ("pawl.dev", "RolloutPolicy") => Self::Prerequisites,
            (_, kind) if kind.ends_with("Class") => Self::Prerequisites,
            _ => Self::Rest,
        }
    }
}

/// Orders by stage, then by Helm's install order. HelmReleases and Kustomizations come after the objects that they
/// read, and webhook configurations after the workloads that serve them.
pub(crate) fn order(a: &ObjectId, b: &ObjectId) -> std::cmp::Ordering {
    let rank = |id: &ObjectId| {
        let lateness = match id.group() {
            "helm.toolkit.fluxcd.io" | "kustomize.toolkit.fluxcd.io" => 1,
            "admissionregistration.k8s.io" => 2,
            _ => 0,
        };
        (Stage::of(id), lateness)
    };
    rank(a).cmp(&rank(b)).then_with(|| pawl_chart::install_order(&a.kind, &b.kind))
}

pub(crate) struct Planned {
    object: Object,
    /// The live object, or null if it does not exist.
    live: Value,
    treatment: Treatment,
    need: Need,
    /// Why the dry run failed, if it did.
    refusal: Option<pawl_cluster::Error>,
    /// The paths of the unknown fields that were taken out of `object`.
    dropped: Vec<String>,
}

impl Planned {
    pub(crate) fn is_change(&self) -> bool {
        !matches!(self.need, Need::Skip | Need::Nothing | Need::Hold)
    }

    /// A line for each.
    pub(crate) fn dropped_fields(&self) -> impl Iterator<Item = String> {
        let Object { id, origin, .. } = &self.object;
        self.dropped.iter().map(move |path| format!("{}{id} {path}", place(origin.as_deref())))
    }

    /// The object as it was last seen, unless it is left alone.
    pub(crate) fn into_managed(self) -> Option<(ObjectId, Value)> {
        (self.treatment != Treatment::LeaveAlone).then_some((self.object.id, self.live))
    }
}

pub(crate) struct Applier<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) spec: &'a KustomizationSpec,
    pub(crate) ignored: IgnoredFields<'a>,
    /// The objects due to be pruned. They may be deleted early if they conflict with a new object.
    pub(crate) stale: &'a [ObjectId],
    pub(crate) request: Option<&'a str>,
}

/// What a dry run is for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// It may prepare the live object for the apply that follows.
    Apply,
    /// It writes nothing at all.
    Preview,
}

impl<'a> Applier<'a> {
    pub(crate) fn new(
        cluster: &'a Cluster,
        ks: &'a Kustomization,
        stale: &'a [ObjectId],
    ) -> Result<Self, ReconcileError> {
        let ignored = IgnoredFields::new(&ks.spec.ignore);
        let ignored = ignored.map_err(|error| {
            ReconcileError::stalled(BUILD_FAILED, format!("spec.ignore: {error}"))
        })?;
        let request = ks.annotations().get(REQUESTED_AT).map(String::as_str);
        Ok(Self { cluster, spec: &ks.spec, ignored, stale, request })
    }

    /// What applying would do to each object that is not left alone. Unlike `plan`, it goes on after a refusal.
    pub(crate) async fn preview(
        &self,
        objects: &[Object],
        sweep: &mut Sweep<'_>,
    ) -> Result<Vec<Transition>, ReconcileError> {
        let trials = futures::stream::iter(objects.iter().cloned())
            .map(|object| self.dry_run(object, Purpose::Preview));
        let trials: Vec<_> = trials.buffered(DRY_RUNS_AT_ONCE).boxed().try_collect().await?;
        let (crds, mut transitions) =
            (Vec::from_iter(objects.iter().filter(|it| it.id.is_crd())), Vec::new());
        for (facts, Planned { object, live, refusal, .. }, after) in trials {
            let outlook = match refusal {
                _ if facts.treatment == Treatment::LeaveAlone => continue,
                None => Outlook::Accepted,
                Some(error) if error.is_outage() => return Err(error.into()),
                Some(error)
                    if let Some(outlook) = Outlook::of_premature(&object, &live, &error, &crds) =>
                {
                    outlook
                }
                Some(error) => {
                    let mut held = Pending::default();
                    match self.resolve_refusal(&object, facts, &error, sweep, &mut held).await {
                        Ok(DryRun::Immutable { is_held: false }) => Outlook::Recreated,
                        Ok(DryRun::Immutable { is_held: true }) => {
                            Outlook::Held(format!("must be made again, but {}", held.describe()))
                        }
                        Ok(DryRun::BlockedByStale) => Outlook::Unknown(
                            "can be checked only once the object that it replaces is gone"
                                .to_owned(),
                        ),
                        other => {
                            let error = other.err().unwrap_or(error);
                            let message = self::refusal(
                                "a dry run of",
                                &object.id,
                                object.origin.as_deref(),
                                &error,
                            )
                            .message;
                            Outlook::Refused { message, is_immutable: error.is_immutable_field() }
                        }
                    }
                }
            };
            let after = match outlook {
                Outlook::Accepted => after.unwrap_or_else(|| live.clone()),
                _ => object.over(&live),
            };
            transitions.push(Transition { id: object.id, before: live, after, outlook });
        }
        Ok(transitions)
    }

    /// Changes nothing. A recreation that is held goes into `held`.
    pub(crate) async fn plan(
        &self,
        objects: Vec<Object>,
        sweep: &mut Sweep<'_>,
        held: &mut Pending,
    ) -> Result<Vec<Planned>, ReconcileError> {
        let trials = futures::stream::iter(objects).map(async |object| {
            let (id, origin) = (object.id.clone(), object.origin.clone());
            let trial = self
                .dry_run(object, Purpose::Apply)
                .await
                .map(|(facts, planned, _)| (facts, planned));
            trial.map_err(|error| refusal("a dry run of", &id, origin.as_deref(), &error))
        });
        let (mut trials, mut plan) = (trials.buffered(DRY_RUNS_AT_ONCE).boxed(), Vec::new());
        // Finish the dry runs first. Suspended ones would hold request permits that judging a deletion needs.
        let mut tried = Vec::new();
        while let Some(trial) = trials.try_next().await? {
            let is_hopeless = trial.1.need == Need::Fail
                && trial.1.refusal.as_ref().is_some_and(|it| !self.may_be_cleared(&trial, it));
            tried.push(trial);
            if is_hopeless {
                break;
            }
        }
        drop(trials);
        for (mut facts, mut planned) in tried {
            let Planned { object, refusal: Some(error), .. } = &planned else {
                plan.push(planned);
                continue;
            };
            let refused =
                |error: &_| refusal("a dry run of", &object.id, object.origin.as_deref(), error);
            facts.dry_run = self
                .resolve_refusal(object, facts, error, sweep, held)
                .await
                .map_err(|it| refused(&it))?;
            match decide::need(&facts) {
                Need::Fail => return Err(refused(error)),
                need => planned.need = need,
            }
            plan.push(planned);
        }
        Ok(plan)
    }

    /// Also returns the object as an apply would leave it, if there was a dry run and it passed.
    async fn dry_run(
        &self,
        mut object: Object,
        purpose: Purpose,
    ) -> Result<(Wanted, Planned, Option<Value>), pawl_cluster::Error> {
        let live = self.cluster.find(&object.id).await?.unwrap_or_default();
        let (ignored, exists) = (self.ignored.of(object.body()), !live.is_null());
        let treatment = if marks::is_left_alone(object.body()) || marks::is_left_alone(&live) {
            Treatment::LeaveAlone
        } else if CREATE_ONLY.is_on(object.body()) || ignored.contains(&"") {
            Treatment::CreateOnly
        } else if self.spec.force || FORCE.is_on(object.body()) || FORCE.is_on(&live) {
            Treatment::Force
        } else {
            Treatment::Apply
        };
        let (mut facts, mut refusal) = (Wanted { treatment, exists, dry_run: DryRun::Same }, None);
        let (mut dropped, mut outcome) = (Vec::new(), None);
        // An exported manifest has a status, which is its controller's to write.
        if !object.id.is_crd() {
            object.remove("/status");
        }
        if decide::need(&facts) != Need::Skip {
            ignored.iter().filter(|_| exists).for_each(|path| object.copy_from(&live, path));
            facts.dry_run = match self.try_known_fields(&mut object, &mut dropped, purpose).await {
                Ok(after) => {
                    match differs(&live, outcome.insert(after)) || self.takes_over(&object, &live) {
                        true => DryRun::Differs,
                        false => DryRun::Same,
                    }
                }
                Err(error) => {
                    refusal = Some(error);
                    DryRun::Refused
                }
            };
        }
        Ok((
            facts,
            Planned { object, live, treatment, need: decide::need(&facts), refusal, dropped },
            outcome,
        ))
    }

    /// The object as an apply would leave it. Moves the paths of a built-in kind's unknown fields to `dropped`.
    async fn try_known_fields(
        &self,
        object: &mut Object,
        dropped: &mut Vec<String>,
        purpose: Purpose,
    ) -> Result<Value, pawl_cluster::Error> {
        loop {
            let options = ApplyOptions { dry_run: true, lenient: false };
            let tried = match purpose {
                Purpose::Apply => self.cluster.apply(object, options).await.map(|it| it.live),
                Purpose::Preview => self.cluster.preview(object, false).await,
            };
            let error = match tried {
                Ok(after) => return Ok(after),
                Err(error) => error,
            };
            let before = dropped.len();
            if ignores_unknown_fields(&object.id) && before < MOST_UNKNOWN_FIELDS {
                dropped.extend(object.drop_unknown_fields(&error.to_string()));
            }
            if dropped.len() == before {
                return Err(error);
            }
        }
    }

    fn may_be_cleared(
        &self,
        (facts, planned): &(Wanted, Planned),
        error: &pawl_cluster::Error,
    ) -> bool {
        (facts.treatment == Treatment::Force && can_recreate(&planned.object.id, error))
            || (is_conflict(error) && !self.stale.is_empty())
    }

    /// Checks whether recreating the object, or deleting a stale one, would fix a failed dry run.
    async fn resolve_refusal(
        &self,
        object: &Object,
        facts: Wanted,
        error: &pawl_cluster::Error,
        sweep: &mut Sweep<'_>,
        held: &mut Pending,
    ) -> Result<DryRun, pawl_cluster::Error> {
        if facts.treatment == Treatment::Force && can_recreate(&object.id, error) {
            return Ok(match sweep.may_recreate(object, Recreation::InPlace).await? {
                Clearance::Granted => DryRun::Immutable { is_held: false },
                Clearance::Held(pending) => {
                    held.add(pending);
                    DryRun::Immutable { is_held: true }
                }
            });
        }
        let blocker = sweep.blocker(&self.replacement(object), error).await?;
        Ok(if blocker.is_some() { DryRun::BlockedByStale } else { DryRun::Refused })
    }

    fn replacement<'r>(&'r self, object: &'r Object) -> Replacement<'r> {
        let (options, stale, request) = (ApplyOptions::default(), self.stale, self.request);
        Replacement { object, options, stale, preexisting: &[], request }
    }

    /// Whether to adopt fields that were set with kubectl. Never if the object has ignored fields, which may be those.
    fn takes_over(&self, object: &Object, live: &Value) -> bool {
        self.cluster.has_fields_to_adopt(live)
            && !(MERGE.is_on(object.body()) || MERGE.is_on(live))
            && self.ignored.of(object.body()).is_empty()
    }

    /// Writes the object, and returns a line for each change, in Flux's wording.
    pub(crate) async fn carry_out(
        &self,
        planned: &mut Planned,
        sweep: &mut Sweep<'_>,
        slot: &mut Slot,
    ) -> Result<Vec<String>, ReconcileError> {
        let Planned { object, live, need, .. } = planned;
        let refused = |error| match error {
            WaitError::Cluster(error) => {
                refusal("applying", &object.id, object.origin.as_deref(), &error)
            }
            other => ReconcileError::transient(FAILED, other.to_string()),
        };
        let write = async {
            if *need == Need::Recreate {
                sweep
                    .delete_for_recreation(
                        object,
                        Recreation::InPlace,
                        self.spec.wait_timeout(),
                        slot,
                    )
                    .await?;
            } else if self.takes_over(object, live) {
                self.cluster.adopt_fields(&object.id, live).await?;
            }
            match self.cluster.apply(object, ApplyOptions::default()).await {
                Ok(applied) => Ok((applied, Vec::new())),
                Err(error) => sweep.replace(&self.replacement(object), error, slot).await,
            }
        };
        let (applied, deleted) = write.await.map_err(refused)?;
        *live = applied.live;
        let own =
            format!("{} {}", object.id, if applied.created { "created" } else { "configured" });
        Ok(deleted.iter().map(|id| format!("{id} deleted")).chain([own]).collect())
    }
}

/// Flux drops the unknown fields of Kubernetes' own kinds. Not those of a role, which a lost field could widen.
fn ignores_unknown_fields(id: &ObjectId) -> bool {
    const GROUPS: &str = "admissionregistration certificates coordination discovery events \
        flowcontrol.apiserver networking node rbac.authorization resource scheduling storage";
    match id.group().strip_suffix(".k8s.io") {
        Some(group) => GROUPS.split(' ').any(|it| it == group) && !id.kind.ends_with("Role"),
        // The group of a CRD must have a dot.
        None => !id.group().contains('.'),
    }
}

fn differs(before: &Value, after: &Value) -> bool {
    difference::without_server_fields(before) != difference::without_server_fields(after)
}

fn place(origin: Option<&str>) -> String {
    origin.map(|origin| format!("{origin}: ")).unwrap_or_default()
}

fn refusal(
    step: &str,
    id: &ObjectId,
    origin: Option<&str>,
    error: &pawl_cluster::Error,
) -> ReconcileError {
    let place = place(origin);
    let hint = if error.is_immutable_field() && can_recreate(id, error) {
        " (`force: true` lets pawl delete and recreate it)"
    } else {
        ""
    };
    ReconcileError::transient(FAILED, format!("{place}{step} {id} failed: {}{hint}", error.brief()))
}
