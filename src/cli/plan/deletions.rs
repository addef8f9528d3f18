//! Completes the previews of a plan with what would be deleted, as the controllers' own sweep judges it.
//!
//! The sweep is shown the cluster as it would be after the commit: each owner has the inventory that its preview gives
//! it. So an object that moves to another owner is spared, whichever of the two acts first.

use std::collections::{HashMap, HashSet, VecDeque};

use anyhow::Result;
use pawl_base::redact::Redactor;
use pawl_cluster::{ObjectId, inventory};
use pawl_controller::{Recorder, Store};
use pawl_plan::{DangerKind, Outlook, Plan, Preview, Transition};
use pawl_prune::target::Target;
use pawl_prune::{Cause, Fate, Owner, Owners, Request, Sweep};
use serde_json::{Value, json};

use super::{Planner, note_hold};
use crate::cli::catalog::Live;

const MOST_NAMED: usize = 5;

/// A HelmRelease or Kustomization, and what it would do.
pub(super) struct Outcome {
    pub(super) id: ObjectId,
    pub(super) owner: Value,
    pub(super) preview: Preview,
}

impl Outcome {
    fn wanted(&self) -> Vec<ObjectId> {
        self.preview.transitions.iter().map(|it| it.id.clone()).collect()
    }
}

impl Planner {
    pub(super) async fn add_outcomes(
        &self,
        plan: &mut Plan,
        outcomes: Vec<Outcome>,
        (live, stored): (&Live, HashMap<String, Value>),
        approved: Option<&ObjectId>,
    ) -> Result<()> {
        let owners = self.owners_after(&outcomes, live, stored);
        let mut judged = HashSet::new();
        for outcome in outcomes {
            let wanted = outcome.wanted();
            let Outcome { id, owner, preview: Preview { transitions, dropped, hooks, redactor } } =
                outcome;
            let has_changes = transitions.iter().any(Transition::is_change)
                || !dropped.is_empty()
                || !hooks.is_empty();
            if has_changes && approved.is_none_or(|it| it.identity() != id.identity()) {
                note_hold(plan, (&id, &owner), &redactor);
            }
            transitions.into_iter().for_each(|it| plan.add(Some(&id), it, [&redactor; 2]));
            hooks.iter().for_each(|hook| plan.danger(DangerKind::Hook, &id, hook, &redactor));

            let dropped = Vec::from_iter(dropped.into_iter().map(|(id, _)| id));
            let first = Owner::parse(&id, &owner).map(|it| {
                (it, dropped, Request { wanted: &wanted, ..Request::new(Cause::Consequence) })
            });
            let mut sweeps = VecDeque::from_iter(first);
            while let Some((owner, mut ids, request)) = sweeps.pop_front() {
                ids.retain(|id| !judged.contains(&(owner.id().to_string(), id.to_string())));
                judged.extend(ids.iter().map(|id| (owner.id().to_string(), id.to_string())));
                for id in self.forecast(plan, &owners, (&owner, &ids, &request), &redactor).await? {
                    // The data of an owner that goes was judged with that owner.
                    let gone = live
                        .find(&id)
                        .and_then(|it| Owner::parse(&id, it.body()))
                        .filter(|it| takes_its_objects(it, &owners));
                    sweeps.extend(gone.map(|it| {
                        (
                            it.clone(),
                            inventory::objects(it.inventory()),
                            Request::new(Cause::Requested),
                        )
                    }));
                }
            }
        }
        Ok(())
    }

    /// Adds one owner's deletions to the plan, and returns those that are not held.
    async fn forecast(
        &self,
        plan: &mut Plan,
        owners: &Owners,
        (owner, ids, request): (&Owner, &[ObjectId], &Request<'_>),
        redactor: &Redactor,
    ) -> Result<Vec<ObjectId>> {
        let (access, mut deleted) = (self.options.access(self.sources.cluster.clone()), Vec::new());
        if ids.is_empty() {
            return Ok(deleted);
        }
        let cluster = access.connect(&owner.credentials()).await?;
        let mut sweep =
            Sweep::new((owners, &access, None), owner.clone(), owner.ownership(), &cluster);
        for id in ids {
            let outlook = match sweep.forecast(id, request).await? {
                Fate::Spared => continue,
                Fate::Held { why, is_for_data } => {
                    let kind =
                        if is_for_data { DangerKind::StoredData } else { DangerKind::Deletion };
                    plan.danger(kind, id, &why, redactor);
                    Outlook::Held(
                        if is_for_data {
                            "is not deleted until someone approves"
                        } else {
                            "is not deleted yet"
                        }
                        .to_owned(),
                    )
                }
                Fate::Deleted { data } => {
                    if !data.is_empty() {
                        plan.danger(DangerKind::StoredData, id, &lost(id, &data), redactor);
                    }
                    deleted.push(id.clone());
                    Outlook::Accepted
                }
            };
            let deletion =
                Transition { id: id.clone(), before: json!({}), after: Value::Null, outlook };
            plan.add(Some(&owner.id()), deletion, [redactor; 2]);
        }
        Ok(deleted)
    }

    fn owners_after(
        &self,
        outcomes: &[Outcome],
        live: &Live,
        stored: HashMap<String, Value>,
    ) -> Owners {
        let mut bodies: HashMap<_, _> =
            live.0.iter().map(|it| (inventory::entry_id(&it.id), it.body().clone())).collect();
        bodies.extend(stored);
        let wanted: HashSet<_> =
            outcomes.iter().flat_map(Outcome::wanted).map(|id| inventory::entry_id(&id)).collect();
        let mut gone = Vec::from_iter(
            outcomes.iter().flat_map(|it| &it.preview.dropped).map(|(id, _)| id.clone()),
        );
        while let Some(id) = gone.pop() {
            let entry = Some(inventory::entry_id(&id)).filter(|it| !wanted.contains(it));
            let removed = entry
                .and_then(|it| Owner::parse(&id, &bodies.remove(&it)?))
                .filter(Owner::deletes_its_objects);
            gone.extend(removed.iter().flat_map(|it| inventory::objects(it.inventory())));
        }
        for outcome in outcomes {
            let body = bodies
                .entry(inventory::entry_id(&outcome.id))
                .or_insert_with(|| outcome.owner.clone());
            body["status"]["inventory"] = json!(inventory::of(&outcome.wanted()));
        }
        let (cluster, recorder) = (&self.sources.cluster, Recorder::default());
        let releases = Store::new(cluster, cluster.manager(), &recorder).0;
        let kustomizations = Store::new(cluster, cluster.manager(), &recorder).0;
        for body in bodies.into_values() {
            match body["kind"].as_str() {
                Some("HelmRelease") => releases.fill(serde_json::from_value(body)),
                Some("Kustomization") => kustomizations.fill(serde_json::from_value(body)),
                _ => {}
            }
        }
        Owners::new(releases, Some(kustomizations), self.options.clone())
    }
}

/// A HelmRelease that is renamed leaves its release to the new one.
fn takes_its_objects(owner: &Owner, owners: &Owners) -> bool {
    owner.deletes_its_objects()
        && match owner {
            Owner::Release(release) => {
                Target::recorded(release).is_some_and(|it| owners.successor(release, &it).is_none())
            }
            Owner::Kustomization(_) => true,
        }
}

fn lost(id: &ObjectId, data: &[ObjectId]) -> String {
    let others = Vec::from_iter(
        data.iter().filter(|it| it.identity() != id.identity()).map(ToString::to_string),
    );
    let more = if others.len() > MOST_NAMED {
        format!(" and {} more", others.len() - MOST_NAMED)
    } else {
        String::new()
    };
    match &others[..others.len().min(MOST_NAMED)] {
        [] => "is stored data, and is deleted with no further approval".to_owned(),
        named => format!("takes {}{more} with it, with no further approval", named.join(", ")),
    }
}
