//! Finds the stored data that would go with an object, and whether a person has agreed to that.

use std::collections::HashSet;

use futures::future::BoxFuture;
use jiff::Timestamp;
use pawl_api::Key;
use pawl_api::etcd::{CLUSTER_LABEL, DeletionPolicy, EtcdCluster};
use pawl_api::helm::HelmRelease;
use pawl_api::kustomize::Kustomization;
use pawl_api::meta::DELETE_DATA;
use pawl_cluster::{Cluster, Error, ObjectId, inventory, items, text};
use serde_json::{Value, json};

use super::contents::is_namespace;
use super::decide::{Cause, Consent, Verdict};
use super::facts::{Judged, Scope};
use super::hold::{Reason, Token, Watched};
use super::listings::{Listed, Unchecked, is_terminating, owner_references, uid};
use super::marks;
use super::owner::{Owner, id_of, is_of_kind};
use super::sweep::{Request, Sweep};
use super::target::Target;

type Kind = (&'static str, &'static str);

const CLAIM: Kind = ("v1", "PersistentVolumeClaim");
const VOLUME: Kind = ("v1", "PersistentVolume");
/// The kinds that hold stored data, or whose deletion can cascade to it. The first three are cluster-scoped.
const DATA_BEARING_KINDS: [Kind; 7] = [
    VOLUME,
    ("v1", "Namespace"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
    ("kustomize.toolkit.fluxcd.io/v1", "Kustomization"),
    ("pawl.dev/v1alpha1", "EtcdCluster"),
    CLAIM,
];

/// One thing that would be lost.
pub(crate) struct DataAtRisk {
    pub(crate) id: ObjectId,
    /// A phrase for messages that explains the risk, where the object's name does not.
    pub(crate) remark: Option<String>,
    pub(crate) token: Token,
    pub(crate) consent: Consent,
    created: Option<Timestamp>,
    watched: Vec<Watched>,
}

impl DataAtRisk {
    fn new(scope: &Scope, id: &ObjectId, live: &Value) -> Self {
        Self {
            id: id.clone(),
            remark: None,
            token: Token::new(Reason::DataWouldBeDeleted, uid(live)),
            consent: Consent::Missing,
            created: text(&live["metadata"]["creationTimestamp"]).parse().ok(),
            watched: vec![Watched::new(&scope.cluster, id, live)],
        }
    }

    /// What cannot be checked counts as stored data.
    pub(crate) fn unchecked(scope: &Scope, id: &ObjectId, live: &Value, why: &Unchecked) -> Self {
        let remark = Some(format!("cannot be checked for stored data: {why}"));
        Self { remark, ..Self::new(scope, id, live) }
    }
}

impl Sweep<'_> {
    /// The stored data that deleting the object would destroy. `cascades` is false if its dependents are orphaned.
    pub(crate) fn stored_data<'s>(
        &'s mut self,
        scope: &'s Scope,
        (id, live): (&'s ObjectId, &'s Value),
        cascades: bool,
    ) -> BoxFuture<'s, Result<Vec<DataAtRisk>, Unchecked>> {
        Box::pin(async move {
            // Guard against cycles: a Kustomization can be in its own inventory.
            if is_terminating(live) || !self.visiting.insert(uid(live).to_owned()) {
                return Ok(Vec::new());
            }
            let found = self.data_at_and_below(scope, (id, live), cascades).await;
            self.visiting.remove(uid(live));
            let mut found = found?;
            if !found.is_empty() {
                let mut watched = Vec::new();
                let is_allowed =
                    allows(live) || self.namespace_allows(scope, id, &mut watched).await?;
                found.iter_mut().filter(|_| is_allowed).for_each(|it| it.consent = Consent::Given);
                found[0].watched.extend(watched);
            }
            Ok(found)
        })
    }

    async fn data_at_and_below(
        &mut self,
        scope: &Scope,
        (id, live): (&ObjectId, &Value),
        cascades: bool,
    ) -> Result<Vec<DataAtRisk>, Unchecked> {
        if is_kind(id, VOLUME) || is_kind(id, CLAIM) {
            return Ok((!is_ephemeral(live))
                .then(|| DataAtRisk::new(scope, id, live))
                .into_iter()
                .collect());
        }
        let mut found = Vec::new();
        if id.is_crd() {
            let instances = self.instances(scope, (id, live)).await?;
            if let Some((first, object)) = instances.first() {
                let mut datum = DataAtRisk::new(scope, id, live);
                datum.remark = Some(format!("has objects, such as {first}"));
                datum.watched.push(Watched::new(&scope.cluster, first, object));
                found.push(datum);
            }
        } else if Owner::is_kind(id) {
            found = self.data_of_owner(scope, (id, live)).await?;
        }
        for (id, mut object) in self.taken_along(scope, (id, live), cascades).await? {
            if !is_kind(&id, CLAIM) {
                let Some(whole) = scope.cluster.find(&id).await? else { continue };
                object = whole;
            }
            found.extend(self.stored_data(scope, (&id, &object), true).await?);
        }
        Ok(found)
    }

    /// The objects of the [`DATA_BEARING_KINDS`] kinds that Kubernetes or a controller would delete along with this object.
    async fn taken_along(
        &mut self,
        scope: &Scope,
        (id, live): (&ObjectId, &Value),
        cascades: bool,
    ) -> Result<Vec<Listed>, Unchecked> {
        let is_custom = id.group().contains('.') && !id.group().ends_with(".k8s.io");
        let (kinds, namespace) = match id.namespace.as_str() {
            _ if is_namespace(id) => (&DATA_BEARING_KINDS[3..], id.name.as_str()),
            // For a built-in kind, check only claims.
            // Only operators create the other kinds, and listings are expensive.
            namespace if !is_custom => (&DATA_BEARING_KINDS[6..], namespace),
            "" => (&DATA_BEARING_KINDS[..], ""),
            namespace => (&DATA_BEARING_KINDS[3..], namespace),
        };
        let mut found = Vec::new();
        for kind in kinds.iter().rev().filter(|_| cascades || is_namespace(id)) {
            for listed in &self.listings.of(scope, *kind, namespace).await?.objects {
                if is_namespace(id)
                    || (*kind == CLAIM && deletes_claim((id, live), listed))
                    || self.listings.descends_from(scope, &listed.1, uid(live)).await?
                {
                    found.push(listed.clone());
                }
            }
        }
        Ok(found)
    }

    /// What a HelmRelease or Kustomization would delete if it were pruned.
    async fn data_of_owner(
        &mut self,
        outer: &Scope,
        (id, live): (&ObjectId, &Value),
    ) -> Result<Vec<DataAtRisk>, Unchecked> {
        let unreadable = |why: &str| Unchecked::Unreadable(why.to_owned());
        let owner = Owner::parse(id, live).ok_or_else(|| unreadable("its spec cannot be read"))?;
        if !owner.deletes_its_objects() {
            return Ok(Vec::new());
        }
        if let Owner::Release(release) = &owner
            && let Some(target) = Target::recorded(release)
        {
            if outer.cluster_id.is_none() && self.owners.successor(release, &target).is_some() {
                return Ok(Vec::new());
            }
            let newest = release.status.as_ref().and_then(|status| status.history.first());
            if owner.inventory().is_none() && newest.is_some_and(|it| it.status != "uninstalled") {
                return Err(unreadable("its status has no inventory"));
            }
        }
        let mut scope =
            Scope { ownership: owner.ownership(), is_leaving: true, owner, ..outer.clone() };
        if scope.owner.cluster().is_some() && scope.owner.inventory().is_some() {
            if outer.cluster_id.is_some() {
                return Err(unreadable("its objects are in a third cluster"));
            }
            let cluster = self.access.connect(&scope.owner.credentials()).await;
            let cluster = cluster.map_err(|error| unreadable(&error.message))?;
            (scope.cluster, scope.cluster_id) =
                (cluster.without_impersonation(), scope.owner.cluster());
        }
        match self.data_in_inventory(&scope).await {
            // Another cluster's outage must not stop this owner's work here.
            Err(error) if scope.cluster_id != outer.cluster_id => {
                Err(unreadable(&error.to_string()))
            }
            found => Ok(found?),
        }
    }

    async fn data_in_inventory(&mut self, scope: &Scope) -> Result<Vec<DataAtRisk>, Error> {
        let (request, mut found) = (Request::new(Cause::Consequence), Vec::new());
        for id in inventory::objects(scope.owner.inventory()) {
            let Some(live) = super::sweep::find(&scope.cluster, &id).await? else { continue };
            let judged = self.judge(scope, (id, live), &request).await?;
            if matches!(judged.verdict(), Verdict::Delete | Verdict::Hold(_)) {
                found.extend(judged.data);
            }
        }
        Ok(found)
    }

    /// Whether all of the data at risk is approved for deletion. `None` if no data is at risk.
    pub(crate) async fn consent_to(
        &mut self,
        scope: &Scope,
        judged: &mut Judged,
        request: &Request<'_>,
    ) -> Result<Option<Consent>, Error> {
        let mut seen = HashSet::new();
        judged.data.retain(|datum| seen.insert((datum.token.clone(), datum.consent)));
        let undone = request.undone.filter(|undone| undone.includes(&judged.id));
        for datum in &mut judged.data {
            let is_new = undone.zip(datum.created).is_some_and(|(it, created)| created >= it.since);
            if is_new || self.approvals.cover(&datum.token) {
                datum.consent = Consent::Given;
            }
        }
        let is_open = |data: &[DataAtRisk]| data.iter().any(|it| it.consent == Consent::Missing);
        if is_open(&judged.data)
            && (allows(&judged.live)
                || self.namespace_allows(scope, &judged.id, &mut judged.watched).await?
                || self.owners_allow(&mut judged.watched).await?)
        {
            judged.data.iter_mut().for_each(|datum| datum.consent = Consent::Given);
        }
        if scope.owner.is(&self.scope.owner) {
            judged.watched.extend(judged.data.iter_mut().flat_map(|it| it.watched.drain(..)));
        }
        let consent = if is_open(&judged.data) { Consent::Missing } else { Consent::Given };
        Ok((!judged.data.is_empty()).then_some(consent))
    }

    async fn namespace_allows(
        &mut self,
        scope: &Scope,
        id: &ObjectId,
        watched: &mut Vec<Watched>,
    ) -> Result<bool, Error> {
        if id.namespace.is_empty() {
            return Ok(false);
        }
        let namespace = ObjectId::new("v1", "Namespace", Key::new("", &id.namespace));
        Ok(allows(&read_and_watch(&scope.cluster, &namespace, watched).await?))
    }

    /// Whether the sweep's owner, or any HelmRelease or Kustomization above it, is annotated to allow deleting data.
    async fn owners_allow(&mut self, watched: &mut Vec<Watched>) -> Result<bool, Error> {
        let mut objects = vec![json!({ "metadata": self.scope.owner.meta() })];
        let mut seen = HashSet::from([inventory::entry_id(&self.scope.owner.id())]);
        while let Some(object) = objects.pop() {
            if allows(&object) {
                return Ok(true);
            }
            let parents = [
                marks::kustomization_of(&object).map(id_of::<Kustomization>),
                marks::helm_release_of(&object).map(id_of::<HelmRelease>),
            ];
            for id in parents.into_iter().flatten() {
                if seen.insert(inventory::entry_id(&id)) {
                    objects.push(read_and_watch(&self.access.home, &id, watched).await?);
                }
            }
        }
        Ok(false)
    }
}

/// Returns null if the object is missing or may not be read. A null object grants no consent.
async fn read_and_watch(
    cluster: &Cluster,
    id: &ObjectId,
    watched: &mut Vec<Watched>,
) -> Result<Value, Error> {
    match cluster.find(id).await {
        Err(error) if error.is_outage() => Err(error),
        Err(_) => Ok(Value::Null),
        Ok(live) => {
            let live = live.unwrap_or_default();
            watched.push(Watched::new(cluster, id, &live));
            Ok(live)
        }
    }
}

fn allows(object: &Value) -> bool {
    text(&object["metadata"]["annotations"][DELETE_DATA]).trim().eq_ignore_ascii_case("allow")
}

fn is_kind(id: &ObjectId, (_, kind): Kind) -> bool {
    id.group_kind() == ("", kind)
}

/// Kubernetes names the claim of an ephemeral volume after the pod that controls it.
fn is_ephemeral(claim: &Value) -> bool {
    owner_references(claim).iter().any(|owner| {
        let rest = text(&claim["metadata"]["name"]).strip_prefix(text(&owner["name"]));
        owner["kind"] == "Pod"
            && owner["controller"] == true
            && rest.is_some_and(|it| it.starts_with('-'))
    })
}

/// Whether a StatefulSet's or EtcdCluster's policy deletes this claim, which need not have an owner reference.
fn deletes_claim((id, live): (&ObjectId, &Value), (claim_id, claim): &Listed) -> bool {
    let spec = &live["spec"];
    if is_of_kind::<EtcdCluster>(id) {
        return spec["deletionPolicy"] == json!(DeletionPolicy::Delete)
            && claim["metadata"]["labels"][CLUSTER_LABEL] == *id.name;
    }
    let is_from = |template: &Value| {
        let prefix = format!("{}-{}-", text(&template["metadata"]["name"]), id.name);
        claim_id.name.strip_prefix(&prefix).is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
    };
    id.group_kind() == ("apps", "StatefulSet")
        && spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && items(&spec["volumeClaimTemplates"]).iter().any(is_from)
}
