//! Finds by a dry run which objects must be written, and writes them.

use futures::{StreamExt, TryStreamExt};
use pawl_api::kustomize::KustomizationSpec;
use serde_json::Value;

use super::marks::{self, CREATE_ONLY, FORCE, MERGE};
use crate::cluster::{
    self, ApplyOptions, Cluster, Goal, IgnoredFields, Object, ObjectId, Progress, can_recreate,
    difference,
};
use crate::runtime::obstacle::Obstacle;
use crate::runtime::slots::Slot;

pub(super) const FAILED: &str = "ReconciliationFailed";
const DRY_RUNS_AT_ONCE: usize = 8;

/// Each stage is in the cluster before the next is tried, even in a dry run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Definitions,
    /// A dry run of a binding or of a pod needs its role, class or account.
    Prerequisites,
    Rest,
}

impl Stage {
    pub(super) fn of(id: &ObjectId) -> Self {
        match id.group_kind() {
            ("", "Namespace") => Self::Definitions,
            _ if id.is_crd() => Self::Definitions,
            ("rbac.authorization.k8s.io", "ClusterRole" | "Role") | ("", "ServiceAccount") => {
                Self::Prerequisites
            }
            // It decides how its workload is applied.
            ("pawl.dev", "RolloutPolicy") => Self::Prerequisites,
            (_, kind) if kind.ends_with("Class") => Self::Prerequisites,
            _ => Self::Rest,
        }
    }
}

/// By stage, then as Helm would. A release comes after all that it reads, and webhooks after what serves them.
pub(super) fn order(a: &ObjectId, b: &ObjectId) -> std::cmp::Ordering {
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Skip,
    Nothing,
    Create,
    Update,
    Recreate,
}

pub(super) struct Planned {
    object: Object,
    /// Null if there is none.
    live: Value,
    need: Need,
}

impl Planned {
    pub(super) fn is_change(&self) -> bool {
        !matches!(self.need, Need::Skip | Need::Nothing)
    }

    /// The object as it was last seen, unless it is left alone.
    pub(super) fn into_managed(self) -> Option<(ObjectId, Value)> {
        (self.need != Need::Skip).then_some((self.object.id, self.live))
    }
}

pub(super) struct Applier<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) spec: &'a KustomizationSpec,
    pub(super) ignored: IgnoredFields<'a>,
}

impl Applier<'_> {
    /// Changes nothing.
    pub(super) async fn plan(&self, objects: Vec<Object>) -> Result<Vec<Planned>, Obstacle> {
        let plans = futures::stream::iter(objects).map(async |object| {
            let (id, origin) = (object.id.clone(), object.origin.clone());
            let planned = self.plan_one(object).await;
            planned.map_err(|error| refusal("a dry run of", &id, origin.as_deref(), &error))
        });
        plans.buffered(DRY_RUNS_AT_ONCE).boxed().try_collect().await
    }

    async fn plan_one(&self, mut object: Object) -> Result<Planned, cluster::Error> {
        let live = self.cluster.find(&object.id).await?.unwrap_or_default();
        let (ignored, exists) = (self.ignored.of(object.body()), !live.is_null());
        let is_skipped = marks::is_left_alone(object.body())
            || marks::is_left_alone(&live)
            || (exists && (CREATE_ONLY.is_on(object.body()) || ignored.contains(&"")));
        if is_skipped {
            return Ok(Planned { object, live, need: Need::Skip });
        }
        ignored.iter().filter(|_| exists).for_each(|path| object.copy_from(&live, path));
        let is_forced = self.spec.force || FORCE.is_on(object.body()) || FORCE.is_on(&live);
        let need =
            match self.cluster.apply(&object, ApplyOptions { dry_run: true, lenient: false }).await
            {
                Err(error) if is_forced && can_recreate(&object.id, &error) => {
                    self.cluster.check_recreation(&object).await.map(|()| Need::Recreate)?
                }
                Err(error) => return Err(error),
                Ok(_) if !exists => Need::Create,
                Ok(_) if self.takes_over(&object, &live) => Need::Update,
                Ok(after) if differs(&object, &live, &after.live) => Need::Update,
                Ok(_) => Need::Nothing,
            };
        Ok(Planned { object, live, need })
    }

    /// Whether there are edits with kubectl to undo. An ignored field may be among them.
    fn takes_over(&self, object: &Object, live: &Value) -> bool {
        self.cluster.has_fields_to_adopt(live)
            && !(MERGE.is_on(object.body()) || MERGE.is_on(live))
            && self.ignored.of(object.body()).is_empty()
    }

    /// Returns what it did, as Flux words it.
    pub(super) async fn carry_out(
        &self,
        planned: &mut Planned,
        progress: &Progress,
        slot: &mut Slot,
    ) -> Result<String, Obstacle> {
        let Planned { object, live, need } = planned;
        let refused = |error| refusal("applying", &object.id, object.origin.as_deref(), &error);
        if *need == Need::Recreate {
            let deleted = self.cluster.make_way_for(object).await.map_err(refused)?;
            let wait =
                self.cluster.wait_for(Goal::Gone, deleted, self.spec.wait_timeout(), progress);
            let gone = slot.idle(wait).await;
            gone.map_err(|error| Obstacle::passing(FAILED, error.to_string()))?;
        } else if self.takes_over(object, live) {
            self.cluster.adopt_fields(&object.id, live).await.map_err(refused)?;
        }
        let applied = self.cluster.apply(object, ApplyOptions::default()).await.map_err(refused)?;
        *live = applied.live;
        Ok(format!("{} {}", object.id, if applied.created { "created" } else { "configured" }))
    }
}

/// In a kind without a status subresource, a manifest can set the status too.
fn differs(object: &Object, before: &Value, after: &Value) -> bool {
    difference::essence(before) != difference::essence(after)
        || (object.body().get("status").is_some() && before["status"] != after["status"])
}

fn refusal(step: &str, id: &ObjectId, origin: Option<&str>, error: &cluster::Error) -> Obstacle {
    let place = origin.map(|origin| format!("{origin}: ")).unwrap_or_default();
    let hint = if can_recreate(id, error) {
        " (`force: true` lets pawl delete and recreate it)"
    } else {
        ""
    };
    Obstacle::passing(FAILED, format!("{place}{step} {id} failed: {}{hint}", error.brief()))
}
