//! A plan with no cluster: the objects of the checkout against those of another commit.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use pawl_api::helm::HelmRelease;
use pawl_api::meta::DELETE_DATA;
use pawl_base::redact::Redactor;
use pawl_cluster::inventory::entry_id;
use pawl_cluster::{Object, ObjectId};
use pawl_plan::{DangerKind, Outlook, Plan, Transition, may_store_data};
use pawl_prune::Owner;
use pawl_prune::marks::Ownership;
use serde_json::Value;

use super::{Args, git, note_etcds, note_hold, rendered};
use crate::cli::catalog::{Catalog, Checkout, Settings, Upstream, check_sources, encrypted, is_a};
use crate::cli::output;

/// All that one commit's Kustomizations build.
pub(super) struct Commit {
    pub(super) catalog: Catalog,
    /// What each Kustomization has built. The catalog has only one object of each name, whatever its cluster.
    builds: Vec<Entry>,
    positions: HashMap<String, usize>,
    /// By inventory entry, the Kustomizations that cannot be built and the sources that are not valid.
    failures: HashMap<String, String>,
    warnings: Vec<(ObjectId, String)>,
}

/// An object on one side of the comparison.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) object: Object,
    /// Empty for the cluster that the controller runs in.
    pub(super) cluster: String,
    pub(super) owner: Option<ObjectId>,
    pub(super) redactor: Redactor,
    /// Whether its absence from the other side is a deletion, or a creation.
    pub(super) counts_alone: bool,
}

/// Tells apart the clusters that HelmReleases and Kustomizations act on.
pub(super) fn cluster_of(owner: &Object) -> String {
    match &owner.body()["spec"]["kubeConfig"] {
        Value::Null => String::new(),
        config => format!("{}/{config}", owner.id.namespace),
    }
}

impl Entry {
    fn key(&self) -> (String, String) {
        (self.cluster.clone(), entry_id(&self.object.id))
    }

    /// With its namespace, which a chart may leave out.
    fn body(&self) -> Value {
        let (mut body, namespace) = (self.object.body().clone(), &self.object.id.namespace);
        if !namespace.is_empty() {
            body["metadata"]["namespace"] = namespace.as_str().into();
        }
        body
    }
}

pub(super) async fn compare(
    mut checkout: Checkout,
    name: &str,
    settings: Settings,
    args: &Args,
) -> Result<Plan> {
    ensure!(checkout.is_git, "--base needs a Git checkout");
    let (commit, scratch) = (git::resolve(&checkout.root, name)?, tempfile::tempdir()?);
    let [old_root, new_root] =
        ["base", "head"].map(|it| scratch.path().canonicalize().map(|root| root.join(it)));
    let (old_root, new_root) = (old_root?, new_root?);
    [&old_root, &new_root].into_iter().try_for_each(std::fs::create_dir)?;
    git::export(&checkout.root, &commit, &old_root)?;
    git::copy_tracked(&checkout.root, &new_root)?;
    if let [first, others @ ..] = &git::untracked(&checkout.root)?[..] {
        let more =
            if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        output::progress(format_args!(
            "! left out until `git add`: {}{more}",
            output::one_line(first)
        ));
    }
    checkout.add_branch(name);
    let (upstream, mut earlier, mut later) =
        (Upstream::standalone(), checkout.clone(), checkout.clone());
    (earlier.root, earlier.commit, later.root) = (old_root, Some(commit), new_root);
    let with = args
        .with
        .iter()
        .map(|it| it.canonicalize().with_context(|| format!("cannot read {}", it.display())));
    let with = with.collect::<Result<Vec<_>>>()?;
    let with = Vec::from_iter(with.iter().map(|it| it.strip_prefix(&checkout.root).unwrap_or(it)));
    let head = Commit::build(later, &with, (settings.clone(), upstream.clone())).await?;
    let base = Commit::build(earlier, &with, (settings, upstream))
        .await
        .with_context(|| format!("cannot build {name}"))?;

    let mut plan = Plan::default();
    let mut before = base.entries(|it| is_deleted(&it.object, it.owner.as_ref(), &base, &head));
    let mut after =
        head.entries(|it| !head.lineage(it.owner.as_ref()).any(|it| base.has_failed(it)));
    note_failures(&mut plan, &base, &head);
    for (id, branch) in head.catalog.other_branches() {
        let message = format!(
            "follows the branch {branch}, which is fetched as it is; --base {branch} plans for it"
        );
        plan.unknown(id, &message, &head.catalog.redactor(id));
    }
    let capabilities =
        crate::cli::template::capabilities(args.kube_version.as_deref(), &args.api_versions)?;
    rendered::add_releases(&mut plan, (&base, &mut before), (&head, &mut after), &capabilities)
        .await;
    let policies = Vec::from_iter(
        after.iter().filter(|it| it.object.id.kind == "RolloutPolicy").map(|it| it.object.clone()),
    );
    for owner in add_differences(&mut plan, before, after, [&base, &head]) {
        let redactor = head.catalog.redactor(&owner);
        head.find(&owner).inspect(|it| note_hold(&mut plan, (&owner, it.body()), &redactor));
        let warnings = head.warnings.iter().filter(|(id, _)| id.identity() == owner.identity());
        warnings.for_each(|(id, message)| plan.unknown(id, message, &redactor));
    }
    note_etcds(&mut plan, policies.iter());
    Ok(plan)
}

impl Commit {
    /// A folder that the commit lacks counts as empty.
    async fn build(
        checkout: Checkout,
        with: &[&Path],
        (settings, upstream): (Settings, Rc<Upstream>),
    ) -> Result<Self> {
        let (root, folder) = (checkout.root.clone(), checkout.root.join(&checkout.folder));
        let mut catalog = Catalog::new(Some(checkout), settings, upstream);
        for other in with.iter().map(|it| root.join(it)).filter(|it| it.exists()) {
            catalog.consult(&other).await?;
        }
        if folder.exists() {
            catalog.add(&folder).await?;
        }
        let (mut failures, mut builds) = (Vec::new(), Vec::new());
        while let Some((ks, built)) = catalog.follow_next().await {
            match built {
                Ok(built) => builds.extend(built.objects.into_iter().map(|object| Entry {
                    object,
                    cluster: cluster_of(&ks),
                    owner: Some(ks.id.clone()),
                    redactor: built.redactor.clone(),
                    counts_alone: true,
                })),
                Err(error) => failures.push((entry_id(&ks.id), error)),
            }
        }
        failures.extend(
            check_sources(&catalog).await.into_iter().map(|(it, error)| (entry_id(&it.id), error)),
        );
        let in_words =
            |error: anyhow::Error| format!("{error:#}").replace(&*root.to_string_lossy(), ".");
        let failures =
            failures.into_iter().map(|(entry, error)| (entry, in_words(error))).collect();
        let positions = catalog.built().iter().map(|it| entry_id(&it.id)).zip(0..).collect();
        Ok(Self { warnings: catalog.take_warnings(), catalog, builds, positions, failures })
    }

    pub(super) fn find(&self, id: &ObjectId) -> Option<&Object> {
        self.catalog.built().get(*self.positions.get(&entry_id(id))?)
    }

    pub(super) fn has_failed(&self, id: &ObjectId) -> bool {
        self.failures.contains_key(&entry_id(id))
    }

    /// The Kustomization that builds an object, the one that builds that, and so on.
    pub(super) fn ancestors(&self, id: &ObjectId) -> impl Iterator<Item = &ObjectId> {
        let (parent, mut seen) =
            (|id: &ObjectId| self.catalog.origin(id).map(|it| &it.id), HashSet::new());
        std::iter::successors(parent(id), move |id| parent(id))
            .take_while(move |id| seen.insert(entry_id(id)))
    }

    /// An owner and its ancestors.
    fn lineage<'a>(&'a self, owner: Option<&'a ObjectId>) -> impl Iterator<Item = &'a ObjectId> {
        owner.into_iter().flat_map(|it| [it].into_iter().chain(self.ancestors(it)))
    }

    fn entries(&self, counts_alone: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let unowned =
            self.catalog.built().iter().filter(|it| self.catalog.origin(&it.id).is_none());
        let unowned = unowned.map(|it| Entry {
            object: it.clone(),
            cluster: String::new(),
            owner: None,
            redactor: Redactor::default(),
            counts_alone: true,
        });
        let all = unowned.chain(self.builds.iter().cloned());
        all.map(|it| Entry { counts_alone: counts_alone(&it), ..it }).collect()
    }
}

/// Whether an object of `base` would be pruned, if `head` lacks it.
pub(super) fn is_deleted(
    object: &Object,
    owner: Option<&ObjectId>,
    base: &Commit,
    head: &Commit,
) -> bool {
    let is_kept =
        |object: &Object| Ownership::Kustomization(object.id.key()).is_kept(object.body());
    for owner in base.lineage(owner).take_while(|_| !is_kept(object)) {
        if let Some(present) = head.find(owner) {
            return present.body()["spec"]["prune"] == true
                && !head.has_failed(owner)
                && !head.catalog.is_skipped(present);
        }
        let goes = |it: &Object| {
            !is_kept(it)
                && Owner::parse(owner, it.body()).is_some_and(|it| it.deletes_its_objects())
        };
        if !base.find(owner).is_some_and(goes) {
            return false;
        }
    }
    !is_kept(object)
}

fn note_failures(plan: &mut Plan, base: &Commit, head: &Commit) {
    for Object { id, .. } in head.catalog.built() {
        let [before, after] = [base, head].map(|it| it.failures.get(&entry_id(id)));
        let redactor = head.catalog.redactor(id);
        match (before, after) {
            (None, None) => {}
            (Some(before), Some(after)) if before == after => {
                plan.unknown(id, &format!("cannot be built at either commit: {after}"), &redactor)
            }
            (_, Some(after)) => plan.fail(id, &format!("fails: {after}"), &redactor),
            (Some(before), None) => plan.unknown(
                id,
                &format!("cannot be built at the base, so its changes are not shown: {before}"),
                &base.catalog.redactor(id),
            ),
        }
    }
}

/// Returns the owners that have a change.
fn add_differences(
    plan: &mut Plan,
    before: Vec<Entry>,
    after: Vec<Entry>,
    commits: [&Commit; 2],
) -> Vec<ObjectId> {
    let order = Vec::from_iter(after.iter().chain(&before).map(Entry::key));
    let [mut before, mut after] = [before, after]
        .map(|side| HashMap::<_, _>::from_iter(side.into_iter().map(|it| (it.key(), it))));
    let mut pairs =
        Vec::from_iter(order.iter().map(|entry| (before.remove(entry), after.remove(entry))));
    let owner_of =
        |(old, new): &(Option<Entry>, Option<Entry>)| new.as_ref().or(old.as_ref())?.owner.clone();
    pairs.sort_by_cached_key(|pair| {
        owner_of(pair).map(|it| (it.kind == "HelmRelease", it.to_string()))
    });
    let mut owners = Vec::<ObjectId>::new();
    for (old, new) in pairs {
        let Some(newest) = new
            .as_ref()
            .or(old.as_ref())
            .filter(|it| it.counts_alone || old.is_some() && new.is_some())
        else {
            continue;
        };
        let [before, after] = [&old, &new].map(|it| it.as_ref().map_or(Value::Null, Entry::body));
        if before == after {
            continue;
        }
        let (id, is_encrypted) = (&newest.object.id, encrypted::is_unreadable(&after));
        let is_rendered =
            |commit: &&Commit| commit.find(id).is_some_and(|it| it.body() == newest.object.body());
        if is_a::<HelmRelease>(id) && !commits.iter().any(is_rendered) {
            plan.unknown(
                id,
                "has a namesake in another cluster, so its chart is not rendered",
                &newest.redactor,
            );
        }
        if new.is_none() && may_store_data(id, &before) {
            plan.danger(
                DangerKind::StoredData,
                id,
                data_at_risk(newest, commits),
                &newest.redactor,
            );
        }
        // Encrypting again changes every value.
        let outlook = match is_encrypted && old.is_some() {
            true => Outlook::Unknown(
                "is encrypted, so it is not known which of its values change".to_owned(),
            ),
            false => Outlook::Unasked,
        };
        let [before, after] = [before, after].map(|it| encrypted::with_placeholders(&it));
        let transition = Transition { id: id.clone(), before, after, outlook };
        let is_another =
            |owner: &&ObjectId| owners.last().is_none_or(|it| it.identity() != owner.identity());
        owners.extend(
            newest.owner.as_ref().filter(is_another).filter(|_| transition.is_change()).cloned(),
        );
        let redactors = [&old, &new].map(|it| &it.as_ref().unwrap_or(newest).redactor);
        plan.add(newest.owner.as_ref(), transition, redactors);
    }
    owners
}

fn data_at_risk(Entry { object, owner, .. }: &Entry, [base, head]: [&Commit; 2]) -> &'static str {
    let namespace = ObjectId::new("v1", "Namespace", pawl_api::Key::new("", &object.id.namespace));
    let above = owner.iter().flat_map(|it| base.ancestors(it).chain([it])).chain([&namespace]);
    let allows = |it: &Object| it.body()["metadata"]["annotations"][DELETE_DATA] == "allow";
    match above.filter_map(|id| head.find(id).or(base.find(id))).chain([object]).any(allows) {
        true => "may hold stored data, which pawl.dev/delete-data lets go with no approval",
        false => "may hold stored data. If it does, its deletion waits for approval",
    }
}
