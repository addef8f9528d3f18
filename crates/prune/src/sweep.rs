//! Acts on the verdicts: deletes, hands over, or notes what is left for later.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use pawl_api::helm::Propagation;
use pawl_api::meta::PRUNED;
use pawl_cluster::{Access, Cluster, Error, FieldManager, ObjectId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::contents::is_container;
use super::decide::{Cause, Consent, ObjectState, User, Verdict};
use super::facts::{Judged, Scope};
use super::hold::{Approvals, Hold, Pending, Reason, Token};
use super::listings::{Listings, is_terminating, uid};
use super::marks::Ownership;
use super::owner::Owner;
use super::owners::{Declaration, Owners, Repositories};

const MOST_NAMED: usize = 3;

/// The deletions of one owner at one moment.
pub struct Sweep<'a> {
    pub(crate) owners: &'a Owners,
    pub(crate) access: &'a Access,
    repositories: Option<&'a dyn Repositories>,
    /// With the owner's rights.
    pub(crate) cluster: Cluster,
    pub(crate) scope: Scope,
    pub(crate) approvals: Approvals,
    pub(crate) listings: Listings,
    /// The UIDs of the objects that the search for stored data is currently inside, to detect cycles.
    pub(crate) visiting: HashSet<String>,
    /// Nothing is deleted, so what would have gone by now is still there.
    pub(crate) is_forecast: bool,
    declarations: Option<Arc<[Declaration]>>,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub cause: Cause,
    pub propagation: Propagation,
    /// What the owner itself still wants.
    pub wanted: &'a [ObjectId],
    /// The objects that existed before a failed attempt took them over.
    pub preexisting: &'a [ObjectId],
    pub undone: Option<&'a FailedAttempt>,
}

/// The failed attempt that a remediation undoes. Data that the attempt created can be deleted without approval.
///
/// This is stored in revisions.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedAttempt {
    /// When it began, by the API server's clock.
    pub since: Timestamp,
    /// The objects that the attempt added. `None` for an install, which added all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added: Option<Vec<ObjectId>>,
}

#[derive(Default)]
pub struct Outcome {
    /// The deleted objects, as they were last seen.
    pub deleted: Vec<(ObjectId, Value)>,
    /// Objects that the owner must keep in its inventory and sweep again. Some may already be terminating.
    pub retained: Vec<ObjectId>,
    pub pending: Pending,
    /// A sentence for each object that is left behind for good.
    pub left: Vec<String>,
    /// A message for each deletion that failed. Those objects are also in `retained`.
    pub failures: Vec<String>,
}

impl Request<'_> {
    pub fn new(cause: Cause) -> Self {
        let propagation = Propagation::Background;
        Self { cause, propagation, wanted: &[], preexisting: &[], undone: None }
    }
}

impl FailedAttempt {
    pub(crate) fn includes(&self, id: &ObjectId) -> bool {
        let added = self.added.as_ref();
        added.is_none_or(|added| added.iter().any(|it| it.identity() == id.identity()))
    }
}

impl Owner {
    /// The cause for deleting this owner's objects: whether a parent pruned the owner, or a person deleted it.
    pub fn cause_of_deletion(&self) -> Cause {
        if self.annotation(PRUNED).is_some() { Cause::Consequence } else { Cause::Requested }
    }
}

impl<'a> Sweep<'a> {
    /// `cluster` must use the owner's credentials.
    pub fn new(
        (owners, access, repositories): (&'a Owners, &'a Access, Option<&'a dyn Repositories>),
        owner: Owner,
        ownership: Ownership,
        cluster: &Cluster,
    ) -> Self {
        Self {
            owners,
            access,
            repositories,
            cluster: cluster.clone(),
            approvals: Approvals::of(&owner),
            scope: Scope {
                ownership,
                is_leaving: owner.is_leaving(),
                cluster: cluster.without_impersonation(),
                cluster_id: owner.cluster(),
                owner,
            },
            listings: Listings::default(),
            visiting: HashSet::new(),
            is_forecast: false,
            declarations: None,
        }
    }

    pub(crate) async fn declarations(&mut self) -> Arc<[Declaration]> {
        if let Some(known) = &self.declarations {
            return known.clone();
        }
        let found = match self.repositories.zip(self.scope.owner.origin()) {
            Some((repositories, origin)) => repositories.declarations(&origin).await,
            None => Vec::new(),
        };
        self.declarations.insert(found.into()).clone()
    }

    /// Deletes in the given order, but Namespaces and CRDs last, since their verdict depends on what is left in them.
    /// An error for one object is recorded in the outcome; only an outage ends the sweep.
    pub async fn run(
        &mut self,
        ids: Vec<ObjectId>,
        request: &Request<'_>,
    ) -> Result<Outcome, Error> {
        let (containers, rest): (Vec<_>, Vec<_>) = ids.into_iter().partition(is_container);
        let mut outcome = Outcome::default();
        for wave in [rest, containers] {
            let mut judged = Vec::new();
            for id in wave {
                match self.judge_by_id(&id, request).await {
                    Ok(found) => judged.extend(found),
                    Err(error) => outcome.note_refusal(id, error)?,
                }
            }
            self.keep_for_the_staying(&mut judged, request);
            // Keep the awaited owners in the inventory, so that the next sweep sees them again.
            outcome.retained.extend(self.keep_for_the_leaving(&mut judged));
            for judged in judged {
                let id = judged.id.clone();
                if let Err(error) = self.act(judged, request, &mut outcome).await {
                    outcome.note_refusal(id, error)?;
                }
            }
            self.listings.forget();
        }
        Ok(outcome)
    }

    /// Whether the owner was pruned and a later commit has added it back. Its deletion must then finish so that it can
    /// be recreated, and the new owner takes over the objects that could not be deleted.
    pub async fn is_wanted_back(&self) -> bool {
        let owner = &self.scope.owner;
        owner.cause_of_deletion() == Cause::Consequence
            && self.declarations_above().await.iter().any(|it| !it.owner.is(owner) && it.has(owner))
    }

    /// Those of the owner's `siblings` that are being deleted, or that Git no longer has.
    pub async fn dropped(&self, mut siblings: Vec<Owner>) -> Vec<Owner> {
        if !siblings.is_empty() {
            let declarations = self.declarations_above().await;
            let is_declared = |owner: &Owner| declarations.iter().any(|it| it.has(owner));
            let is_known = is_declared(&self.scope.owner);
            siblings.retain(|it| it.is_leaving() || (is_known && !is_declared(it)));
        }
        siblings
    }

    async fn declarations_above(&self) -> Vec<Declaration> {
        match self.repositories.zip(self.scope.owner.parent()) {
            Some((repositories, parent)) => repositories.declarations(&parent).await,
            None => Vec::new(),
        }
    }

    /// Moves an object from the sweep's owner to `marks`. Returns false if it is gone, terminating or someone else's.
    pub async fn relabel(&self, id: &ObjectId, marks: &Ownership) -> Result<bool, Error> {
        let live = find(&self.cluster, id).await?.filter(|live| !is_terminating(live));
        match live {
            Some(live) if marks.is_on(&live) => Ok(true),
            Some(live) if self.scope.ownership.is_on(&live) => {
                patch(&self.cluster, id, &marks.patch()).await.map(|()| true)
            }
            _ => Ok(false),
        }
    }

    pub(crate) async fn judge_by_id(
        &mut self,
        id: &ObjectId,
        request: &Request<'_>,
    ) -> Result<Option<Judged>, Error> {
        let Some(live) = find(&self.cluster, id).await? else { return Ok(None) };
        let scope = self.scope.clone();
        Box::pin(self.judge(&scope, (id.clone(), live), request)).await.map(Some)
    }

    async fn act(
        &mut self,
        mut judged: Judged,
        request: &Request<'_>,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        // Another owner may have taken the object since it was judged.
        if judged.verdict() == Verdict::Delete && !self.delete(&judged, request, true).await? {
            let Some(again) = self.judge_by_id(&judged.id, request).await? else { return Ok(()) };
            judged = again;
            if judged.verdict() == Verdict::Delete {
                self.delete(&judged, request, false).await?;
            }
        }
        let id = &judged.id;
        match (judged.verdict(), &judged.next_owner) {
            (Verdict::Delete, _) => {
                outcome.deleted.push((judged.id, judged.live));
                return Ok(());
            }
            (Verdict::Forget, _) => return Ok(()),
            (Verdict::Leave, _) => {
                outcome.left.push(judged.why_it_stays());
                return Ok(());
            }
            (Verdict::Disown, _) => {
                return patch(&self.cluster, id, &self.scope.ownership.removal()).await;
            }
            (Verdict::HandOver, Some(next_owner)) => {
                return patch(&self.cluster, id, &next_owner.ownership().patch()).await;
            }
            (Verdict::Hold(reason), _) => outcome.pending.holds.push(judged.hold(reason)),
            (verdict, next_owner) => {
                if let Some(next_owner) =
                    next_owner.as_ref().filter(|_| verdict == Verdict::OfferToNextOwner)
                {
                    self.owners.offer(&next_owner.key(), id.clone());
                }
                outcome.pending.waits.push(format!("waiting, since {}", judged.why_it_stays()));
            }
        }
        outcome.pending.is_under_way |= judged.facts.user == Some(User::Leaving);
        outcome.pending.at_stake.extend(judged.tokens());
        outcome.retained.push(judged.id);
        outcome.pending.watched.extend(judged.watched);
        Ok(())
    }

    /// Returns false, without deleting, if `must_be_unchanged` is set and the object has changed since it was judged.
    pub(crate) async fn delete(
        &self,
        Judged { id, live, facts, data, .. }: &Judged,
        request: &Request<'_>,
        must_be_unchanged: bool,
    ) -> Result<bool, Error> {
        let propagation = request.propagation;
        if facts.object_state == ObjectState::Terminating {
            return Ok(true);
        }
        if Owner::is_kind(id) && facts.cause != Cause::Requested {
            // Pass the approved tokens on to the pruned owner. Its own sweep then holds any data beyond those.
            let agreed = Token::join(data.iter().map(|datum| &datum.token));
            let note = json!({ "metadata": { "annotations": { PRUNED: agreed } } });
            patch(&self.scope.cluster.as_manager(FieldManager::Pawl), id, &note).await?;
        } else if must_be_unchanged {
            return self.cluster.delete_unchanged(id, live, propagation).await;
        }
        self.cluster.delete(id, Some(uid(live)), propagation).await.map(|()| true)
    }
}

impl Outcome {
    /// A line for each deletion that this sweep began.
    pub fn changes(&self) -> Vec<String> {
        let begun = self.deleted.iter().filter(|(_, live)| !is_terminating(live));
        begun.map(|(id, _)| format!("{id} deleted")).collect()
    }

    fn note_refusal(&mut self, id: ObjectId, error: Error) -> Result<(), Error> {
        if error.is_outage() {
            return Err(error);
        }
        let failure = format!("cannot delete {id}: {error}");
        // The deletion will be retried, so its approval must be kept.
        self.pending.is_under_way = true;
        self.pending.waits.push(failure.clone());
        self.failures.push(failure);
        self.retained.push(id);
        Ok(())
    }
}

impl Judged {
    pub(crate) fn why_it_stays(&self) -> String {
        match (&self.next_owner, self.facts.object_state) {
            (Some(next_owner), _) => format!("{} is for {next_owner} to take over", self.id),
            (_, ObjectState::Pawl) => format!("{} is a part of pawl", self.id),
            _ if self.usage.is_empty() => format!("{} is marked to be kept", self.id),
            _ => format!("{} {}", self.id, self.usage),
        }
    }

    /// The tokens of all the object's risks, approved or not.
    pub(crate) fn tokens(&self) -> Vec<Token> {
        let deferral =
            self.broken_sibling.iter().map(|_| Token::new(Reason::PruneDeferred, uid(&self.live)));
        self.data.iter().map(|datum| datum.token.clone()).chain(deferral).collect()
    }

    pub(crate) fn hold(&self, reason: Reason) -> Hold {
        if reason == Reason::StillInUse {
            return Hold { reason, description: self.why_it_stays(), tokens: Vec::new() };
        }
        let (mut risks, mut tokens) = (Vec::new(), Vec::new());
        if let Some(broken) =
            self.broken_sibling.as_ref().filter(|_| reason == Reason::PruneDeferred)
        {
            risks.push(match broken {
                Owner::Kustomization(_) => {
                    format!("may have moved to {broken}, which cannot be built")
                }
                Owner::Release(_) => {
                    format!("may have been renamed to {broken}, which is not installed")
                }
            });
            tokens.push(Token::new(reason, uid(&self.live)));
        }
        let open = self.data.iter().filter(|it| it.consent == Consent::Missing);
        let open: Vec<_> = open.filter(|_| self.facts.cause != Cause::Requested).collect();
        tokens.extend(open.iter().map(|datum| datum.token.clone()));
        let (own, taken): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|datum| datum.id.identity() == self.id.identity());
        risks.extend(
            own.iter().map(|it| it.remark.as_deref().unwrap_or("is stored data").to_owned()),
        );
        if !taken.is_empty() {
            let names = taken.iter().take(MOST_NAMED).map(|datum| match &datum.remark {
                Some(remark) => format!("{} (which {remark})", datum.id),
                None => datum.id.to_string(),
            });
            let more = taken.len().saturating_sub(MOST_NAMED);
            let names = names.chain((more > 0).then(|| format!("{more} more")));
            risks.push(format!("would take {} with it", names.collect::<Vec<_>>().join(", ")));
        }
        Hold { reason, description: format!("{} {}", self.id, risks.join(", and ")), tokens }
    }
}

/// Like [`Cluster::find`], but an invalid name counts as not found, since no object can have it.
pub(crate) async fn find(cluster: &Cluster, id: &ObjectId) -> Result<Option<Value>, Error> {
    match cluster.find(id).await {
        Err(Error::BadName(_)) => Ok(None),
        found => found,
    }
}

async fn patch(cluster: &Cluster, id: &ObjectId, patch: &Value) -> Result<(), Error> {
    let Some(resource) = cluster.resource_in_any_version(id).await? else { return Ok(()) };
    match cluster.merge(&resource, &id.key(), patch).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
