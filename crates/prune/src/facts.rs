//! Gathers the facts about one object, skipping those that can no longer change the verdict.

use pawl_api::helm::Propagation;
use pawl_cluster::{Cluster, Error, ObjectId, inventory};
use serde_json::Value;

use super::decide::{Cause, Consent, Facts, NextOwner, ObjectState, Verdict, decide};
use super::hold::{Reason, Token, Watched};
use super::listings::{Unchecked, is_terminating, uid};
use super::marks::Ownership;
use super::owner::{ClusterId, Owner};
use super::owners::{Declaration, Declared};
use super::stored_data::DataAtRisk;
use super::sweep::{Request, Sweep};

/// The owner whose objects are being judged: the sweep's own, or a nested owner that the sweep would delete.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) owner: Owner,
    pub(crate) ownership: Ownership,
    pub(crate) is_leaving: bool,
    /// Without impersonation, so that these checks need no extra rights for the tenant.
    pub(crate) cluster: Cluster,
    pub(crate) cluster_id: ClusterId,
}

/// An object's facts, with the details needed to act on the verdict or to explain it.
pub(crate) struct Judged {
    pub(crate) id: ObjectId,
    pub(crate) live: Value,
    pub(crate) facts: Facts,
    pub(crate) next_owner: Option<Owner>,
    /// A phrase for messages that says how the object is in use.
    pub(crate) usage: String,
    pub(crate) broken_sibling: Option<Owner>,
    pub(crate) data: Vec<DataAtRisk>,
    pub(crate) watched: Vec<Watched>,
}

impl Judged {
    pub(crate) fn verdict(&self) -> Verdict {
        decide(&self.facts)
    }
}

impl Sweep<'_> {
    pub(crate) async fn judge(
        &mut self,
        scope: &Scope,
        (id, live): (ObjectId, Value),
        request: &Request<'_>,
    ) -> Result<Judged, Error> {
        let facts = Facts {
            cause: request.cause,
            owner_is_leaving: scope.is_leaving,
            object_state: self.object_state(scope, (&id, &live), request).await?,
            is_role_binding: id.group() == "rbac.authorization.k8s.io"
                && id.kind.ends_with("Binding"),
            next_owner: None,
            user: None,
            broken_sibling: None,
            data: None,
        };
        let watched = vec![Watched::new(&scope.cluster, &id, &live)];
        let (next_owner, usage, broken_sibling, data) = Default::default();
        let mut judged =
            Judged { id, live, facts, next_owner, usage, broken_sibling, data, watched };
        if matches!(facts.object_state, ObjectState::Ours | ObjectState::Preexisting)
            && !facts.cause.replaces()
        {
            self.find_next_owner(scope, &mut judged).await?;
        }
        if judged.verdict() != Verdict::Delete || facts.object_state == ObjectState::Terminating {
            return Ok(judged);
        }
        if !facts.cause.replaces() && !facts.is_role_binding {
            self.find_broken_sibling(scope, &mut judged, request).await;
        }
        match self.look_inside(scope, &mut judged, request).await {
            Err(Unchecked::Failed(error)) if error.is_outage() => return Err(error),
            Err(Unchecked::Forbidden(_)) if facts.is_role_binding => {}
            Err(why) => {
                judged.data.push(DataAtRisk::unchecked(scope, &judged.id, &judged.live, &why))
            }
            Ok(()) => {}
        }
        judged.facts.data = self.consent_to(scope, &mut judged, request).await?;
        Ok(judged)
    }

    async fn look_inside(
        &mut self,
        scope: &Scope,
        judged: &mut Judged,
        request: &Request<'_>,
    ) -> Result<(), Unchecked> {
        self.find_user(scope, judged, request).await?;
        let is_guarded = matches!(request.cause, Cause::Consequence | Cause::Recreation)
            || judged.broken_sibling.is_some();
        if is_guarded && judged.facts.user.is_none() {
            let cascades = request.propagation != Propagation::Orphan;
            judged.data = self.stored_data(scope, (&judged.id, &judged.live), cascades).await?;
        }
        Ok(())
    }

    async fn object_state(
        &self,
        scope: &Scope,
        (id, live): (&ObjectId, &Value),
        request: &Request<'_>,
    ) -> Result<ObjectState, Error> {
        let home = scope.cluster_id.is_none().then_some(&self.access.home);
        let is_ours = scope.ownership.is_on(live);
        Ok(if !is_ours && !request.cause.replaces() {
            ObjectState::Foreign
        } else if is_terminating(live) {
            ObjectState::Terminating
        } else if self.owners.itself.includes(id, live, home).await? {
            ObjectState::Pawl
        } else if scope.ownership.is_kept(live) {
            ObjectState::Kept
        } else if !is_ours {
            ObjectState::Foreign
        } else if request.preexisting.iter().any(|other| other.identity() == id.identity()) {
            ObjectState::Preexisting
        } else {
            ObjectState::Ours
        })
    }

    async fn find_next_owner(&mut self, scope: &Scope, judged: &mut Judged) -> Result<(), Error> {
        let mut next_owners = self.wanting(scope, (&judged.id, &judged.live)).await?;
        next_owners.retain(|(owner, _)| !owner.is_leaving());
        if let Some((owner, next_owner)) =
            next_owners.into_iter().max_by_key(|(_, next_owner)| *next_owner)
        {
            judged.watched.push(self.watch_owner(&owner));
            (judged.facts.next_owner, judged.next_owner) = (Some(next_owner), Some(owner));
        }
        Ok(())
    }

    /// The other owners that want an object, or that are being deleted and still have it.
    pub(crate) async fn wanting(
        &mut self,
        scope: &Scope,
        (id, live): (&ObjectId, &Value),
    ) -> Result<Vec<(Owner, NextOwner)>, Error> {
        let (entry, declarations) = (inventory::entry_id(id), self.declarations().await);
        let (mut found, mut entitled) = (Vec::new(), Vec::new());
        for Declaration { owner, objects } in declarations.iter() {
            let next_owner = match objects {
                Declared::Current(objects) if objects.contains(&entry) => {
                    let present = self.owners.kustomization(&owner.key());
                    match present.filter(|it| !it.is_leaving()) {
                        Some(present) if present.lists(&entry) => NextOwner::Listed,
                        Some(_) if self.owners.takes_offers(&owner.key()) => NextOwner::Willing,
                        _ => NextOwner::Expected,
                    }
                }
                Declared::Upcoming(objects) if objects.contains(&entry) => NextOwner::Expected,
                _ => continue,
            };
            match owner.is(&scope.owner) {
                false => found.push((owner.clone(), next_owner)),
                // A newer commit than the one being applied has the object again.
                true if !scope.is_leaving => entitled.push((owner.clone(), NextOwner::Expected)),
                true => {}
            }
        }
        // An inventory may be a commit behind, so use it only for owners that are leaving or not declared in Git.
        let is_declared = |owner: &Owner| declarations.iter().any(|it| it.owner.is(owner));
        let listing = self.owners.listing(&entry).into_iter();
        let listing = listing.filter(|owner| owner.is_leaving() || !is_declared(owner));
        found.extend(listing.map(|owner| (owner, NextOwner::Listed)));

        for (owner, next_owner) in found {
            let is_other = !owner.is(&scope.owner)
                && !owner.ownership().is_same_release(&scope.ownership)
                && owner.cluster() == scope.cluster_id;
            if is_other && self.may_take(&owner, scope, id).await? {
                let has_it = next_owner == NextOwner::Listed && owner.ownership().is_on(live);
                entitled.push((owner, if has_it { NextOwner::Owner } else { next_owner }));
            }
        }
        Ok(entitled)
    }

    /// Whether `other` has the right to take the object over, so that a tenant cannot block a
    /// deletion just by naming it.
    async fn may_take(&self, other: &Owner, scope: &Scope, id: &ObjectId) -> Result<bool, Error> {
        if self.owners.is_trusted(other, &scope.owner) {
            return Ok(true);
        }
        match self.access.connect(&other.credentials()).await {
            Ok(cluster) => cluster.may_patch(id).await,
            Err(_) => Ok(false),
        }
    }

    /// Looks for a broken owner that the object may have moved to. Skips a release, whose objects come from its chart.
    async fn find_broken_sibling(
        &mut self,
        scope: &Scope,
        judged: &mut Judged,
        request: &Request<'_>,
    ) {
        if !matches!(scope.owner, Owner::Kustomization(_)) {
            return;
        }
        let declarations = self.declarations().await;
        let broken = declarations.iter().find(|Declaration { owner, objects }| {
            matches!(objects, Declared::Broken)
                && !owner.is(&scope.owner)
                && owner.cluster() == scope.cluster_id
                && self.owners.is_trusted(owner, &scope.owner)
        });
        let renamed = || {
            self.owners
                .unready_replacement(&Owner::parse(&judged.id, &judged.live)?, request.wanted)
        };
        let Some(owner) = broken.map(|it| it.owner.clone()).or_else(renamed) else { return };
        let is_approved =
            self.approvals.cover(&Token::new(Reason::PruneDeferred, uid(&judged.live)));
        judged.facts.broken_sibling =
            Some(if is_approved { Consent::Given } else { Consent::Missing });
        judged.watched.push(self.watch_owner(&owner));
        judged.broken_sibling = Some(owner);
    }

    pub(crate) fn watch_owner(&self, owner: &Owner) -> Watched {
        let version = owner.meta().resource_version.clone();
        Watched { cluster: self.access.home.clone(), id: owner.id(), version }
    }
}
