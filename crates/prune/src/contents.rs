//! What a Namespace or a CRD holds, and who still needs that.

use jiff::Timestamp;
use pawl_api::Key;
use pawl_cluster::{ObjectId, condition, inventory, items, text};
use serde_json::Value;

use super::decide::User;
use super::facts::{Judged, Scope};
use super::hold::Watched;
use super::listings::{Listed, Unchecked, is_terminating};
use super::marks::KEEP;
use super::owner::Owner;
use super::sweep::{Request, Sweep};

pub(crate) fn is_namespace(id: &ObjectId) -> bool {
    id.group_kind() == ("", "Namespace")
}

pub(crate) fn is_container(id: &ObjectId) -> bool {
    is_namespace(id) || id.is_crd()
}

impl Sweep<'_> {
    /// The objects that the API server deletes along with this one.
    pub(crate) async fn contents(
        &mut self,
        scope: &Scope,
        (id, live): (&ObjectId, &Value),
    ) -> Result<Vec<Listed>, Unchecked> {
        let mut found = Vec::new();
        if id.is_crd() {
            let spec = &live["spec"];
            let version = items(&spec["versions"]).iter().find(|it| it["storage"] == true);
            let version = version.map_or("", |it| text(&it["name"]));
            let api_version = format!("{}/{version}", text(&spec["group"]));
            let kind = (api_version.as_str(), text(&spec["names"]["kind"]));
            scope.cluster.apis().await?;
            let any = ObjectId::new(kind.0, kind.1, Key::new("", ""));
            let is_served = scope.cluster.resource_in_any_version(&any).await?.is_some();
            if !is_served && condition(live, "Established", "True").is_some() {
                return Err(Unchecked::Unreadable("none of its versions is served".to_owned()));
            }
            found.clone_from(&self.listings.of(scope, kind, "").await?.objects);
        } else if is_namespace(id) {
            let apis = scope.cluster.apis().await?;
            for kind in apis.namespaced_kinds().into_iter().filter(|(_, kind)| *kind != "Event") {
                found.extend_from_slice(&self.listings.of(scope, kind, &id.name).await?.objects);
            }
        }
        Ok(found)
    }

    pub(crate) async fn find_user(
        &mut self,
        scope: &Scope,
        judged: &mut Judged,
        request: &Request<'_>,
    ) -> Result<(), Unchecked> {
        if !is_container(&judged.id) {
            return Ok(());
        }
        for (id, object) in self.contents(scope, (&judged.id, &judged.live)).await? {
            let Some((user, why)) = self.user_of(scope, (&id, &object), judged, request).await?
            else {
                continue;
            };
            if judged.facts.user < Some(user) {
                judged.facts.user = Some(user);
                judged.usage = format!("holds {id}, which {why}");
                judged.watched.push(Watched::new(&scope.cluster, &id, &object));
            }
            if user == User::Staying {
                break;
            }
        }
        Ok(())
    }

    async fn user_of(
        &mut self,
        scope: &Scope,
        (id, object): (&ObjectId, &Value),
        container: &mut Judged,
        request: &Request<'_>,
    ) -> Result<Option<(User, String)>, Unchecked> {
        // Limit the wait, since two owners that are deleted together may each wait for the other.
        let deleted_at = scope.owner.meta().deletion_timestamp.as_ref();
        let deadline = deleted_at.and_then(|at| at.0.checked_add(scope.owner.timeout().get()).ok());
        let is_patient = deadline.is_none_or(|deadline| Timestamp::now() < deadline);
        let leaving = if is_patient { User::Leaving } else { User::Staying };

        let is_owner_itself = id.identity() == scope.owner.id().identity();
        if is_terminating(object) {
            // A terminating HelmRelease or Kustomization needs its Secrets and ServiceAccount to clean up.
            let is_busy = Owner::is_kind(id) && !is_owner_itself;
            return Ok(is_busy.then(|| (leaving, "is being deleted".to_owned())));
        }
        if KEEP.is_on(object) {
            return Ok(Some((User::Staying, "is marked `prune: disabled`".to_owned())));
        }
        if scope.ownership.is_kept(object) {
            return Ok(Some((User::Staying, "is marked to be kept".to_owned())));
        }
        let is_own = is_owner_itself
            || (request.cause.replaces() && scope.owner.lists(&inventory::entry_id(id)))
            || request.wanted.iter().any(|it| it.identity() == id.identity());
        if is_own && !scope.is_leaving {
            return Ok(Some((User::Staying, "is still wanted".to_owned())));
        }
        let mut others = self.owners.storing(id, object);
        others.retain(|owner| !owner.is(&scope.owner) && owner.cluster() == scope.cluster_id);
        others.extend(self.wanting(scope, (id, object)).await?.into_iter().map(|(owner, _)| owner));
        // Ignore owners inside the Namespace, which are deleted with it unless someone else wants them.
        others.retain(|owner| {
            !is_namespace(&container.id)
                || owner.key().namespace != container.id.name
                || owner.is(&self.scope.owner)
        });
        let Some(owner) = others.into_iter().min_by_key(|owner| self.owners.is_going(owner)) else {
            return Ok(None);
        };
        let user = if self.owners.is_going(&owner) { leaving } else { User::Staying };
        if container.facts.user < Some(user) {
            container.watched.push(self.watch_owner(&owner));
        }
        Ok(Some((user, format!("{owner} wants"))))
    }

    /// A CRD's custom resources, except those that are terminating or will be deleted before the CRD.
    pub(crate) async fn instances(
        &mut self,
        scope: &Scope,
        crd: (&ObjectId, &Value),
    ) -> Result<Vec<Listed>, Unchecked> {
        let is_foreseen = self.is_forecast || !scope.owner.is(&self.scope.owner);
        let mut found = self.contents(scope, crd).await?;
        found.retain(|(id, object)| {
            let goes_first = is_foreseen && scope.owner.lists(&inventory::entry_id(id));
            !is_terminating(object) && !goes_first
        });
        Ok(found)
    }
}
