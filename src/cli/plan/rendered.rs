//! Adds to a comparison of two commits the objects of the charts whose inputs differ. No other chart is fetched.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use pawl_api::helm::{ChartNameChange, CrdPolicy, HelmRelease, ReleaseAction};
use pawl_base::blocking;
use pawl_chart::{Capabilities, Host, HostError};
use pawl_cluster::{Object, ObjectId};
use pawl_plan::{DangerKind, Plan, may_store_data, random};
use pawl_prune::marks::Ownership;
use pawl_prune::target::Target;
use pawl_release::offline::{Job, Rendering};
use serde_json::Value;

use super::commits::{Commit, Entry, cluster_of, is_deleted};
use crate::cli::catalog::encrypted;
use crate::cli::host::HttpHost;

/// It notes whether a template has asked for the cluster.
#[derive(Clone, Default)]
struct NoCluster(Arc<AtomicBool>);

impl Host for NoCluster {
    fn lookup(&self, _: &str, _: &str, _: &str, _: &str) -> Result<Option<Value>, HostError> {
        self.0.store(true, Ordering::Relaxed);
        Ok(None)
    }

    fn fetch_schema(&self, url: &str) -> Result<Vec<u8>, HostError> {
        HttpHost.fetch_schema(url)
    }
}

pub(super) async fn add_releases(
    plan: &mut Plan,
    (base, before): (&Commit, &mut Vec<Entry>),
    (head, after): (&Commit, &mut Vec<Entry>),
    capabilities: &Capabilities,
) {
    let is_removed = |it: &&Object| {
        head.find(&it.id).is_none()
            && it.body()["spec"]["suspend"] != true
            && is_deleted(it, base.ancestors(&it.id).next(), base, head)
    };
    let is_comparable = |it: &&Object| {
        base.find(&it.id).is_some() || !head.ancestors(&it.id).any(|it| base.has_failed(it))
    };
    let present = head.catalog.all::<HelmRelease>().filter(is_comparable);
    for release in present.chain(base.catalog.all::<HelmRelease>().filter(is_removed)) {
        let (id, [old, new]) = (&release.id, [base, head].map(|it| it.find(&release.id)));
        let ingredients =
            [(base, old), (head, new)].map(|(commit, it)| commit.catalog.ingredients(it?));
        if head.catalog.is_skipped(release)
            || ingredients[0].is_some() && ingredients[0] == ingredients[1]
        {
            continue;
        }
        let redactor = if new.is_some() { head } else { base }.catalog.redactor(id);
        if [old, new].into_iter().flatten().any(|it| encrypted::is_encrypted(it.body())) {
            if old.map(Object::body) != new.map(Object::body) || ingredients[0] != ingredients[1] {
                plan.unknown(id, "is encrypted, so its chart is not rendered", &redactor);
            }
            continue;
        }
        let jobs = [job(base, old, capabilities).await, job(head, new, capabilities).await];
        let warnings = if new.is_some() { head } else { base }.catalog.take_warnings();
        base.catalog.take_warnings();
        if let [Ok(Some(old)), Ok(Some(new))] = &jobs
            && !new.differs_from(old)
        {
            if !Arc::ptr_eq(&old.chart, &new.chart)
                && old.release.spec.chart == new.release.spec.chart
            {
                plan.unknown(id, "is not upgraded, although its chart's files change, since the chart's version stays the same", &redactor);
            }
            // A change of an encrypted Secret shows only here.
            if ingredients[0] != ingredients[1] && old.release.spec == new.release.spec {
                warnings.iter().for_each(|(id, message)| plan.unknown(id, message, &redactor));
            }
            if Arc::ptr_eq(&old.chart, &new.chart)
                || old.release.spec.chart == new.release.spec.chart
            {
                continue;
            }
        }
        warnings.iter().for_each(|(id, message)| plan.unknown(id, message, &redactor));
        let (host, [old_job, new_job]) = (NoCluster::default(), jobs);
        let (is_upgrade, is_reinstalled) = match (&old_job, &new_job) {
            (Ok(Some(old)), Ok(Some(new)))
                if Target::wanted(&old.release) == Target::wanted(&new.release) =>
            {
                let is_in_place = new.release.spec.upgrade.chart_name_change_strategy
                    == Some(ChartNameChange::InPlaceUpdate);
                let is_upgrade = is_in_place || old.has_chart_name_of(new);
                (is_upgrade, !is_upgrade)
            }
            _ => (false, false),
        };
        let action = if is_upgrade { ReleaseAction::Upgrade } else { ReleaseAction::Install };
        match (
            render(old_job, (action, random::OLD), &host).await,
            render(new_job, (action, random::NEW), &host).await,
        ) {
            (Err(old), Err(new)) if old.to_string() == new.to_string() => {
                plan.unknown(
                    id,
                    &format!("cannot be rendered at either commit: {new:#}"),
                    &redactor,
                );
            }
            (_, Err(error)) => plan.fail(id, &format!("fails: {error:#}"), &redactor),
            (Err(error), _) => {
                plan.unknown(
                    id,
                    &format!(
                        "cannot be rendered at the base, so its changes are not shown: {error:#}"
                    ),
                    &base.catalog.redactor(id),
                );
            }
            (Ok(old), Ok(new)) => {
                let crds = new.as_ref().map_or(CrdPolicy::Skip, |(it, _)| match action {
                    ReleaseAction::Install => it.spec.install.crd_policy(),
                    ReleaseAction::Upgrade => it.spec.upgrade.crds.unwrap_or_default(),
                });
                if let Some((_, Rendering { hooks, redactor, .. })) = &new {
                    hooks.iter().for_each(|hook| plan.danger(DangerKind::Hook, id, hook, redactor));
                }
                if let Some((_, old)) = old.as_ref().filter(|_| is_reinstalled) {
                    note_reinstall(plan, id, old);
                }
                let (old, new) = with_crds(old, new, crds);
                before.extend(old.into_iter().flat_map(|it| entries(release, it, true)));
                after.extend(new.into_iter().flat_map(|it| entries(release, it, false)));
                if host.0.load(Ordering::Relaxed) {
                    plan.unknown(id, "has a chart that looks up objects in the cluster, and is rendered as if there were none", &redactor);
                }
            }
        }
    }
}

fn note_reinstall(plan: &mut Plan, release: &ObjectId, old: &Rendering) {
    let message = "is uninstalled and installed again, since its chart's name changes";
    plan.danger(DangerKind::Deletion, release, message, &old.redactor);
    for object in old.objects.iter().filter(|it| may_store_data(&it.id, it.body())) {
        let message =
            "may hold stored data. If it does, the uninstall does not delete it without approval";
        plan.danger(DangerKind::StoredData, &object.id, message, &old.redactor);
    }
}

type Rendered = Option<(HelmRelease, Rendering)>;

async fn job(
    commit: &Commit,
    release: Option<&Object>,
    capabilities: &Capabilities,
) -> Result<Option<Job>> {
    let Some(release) = release else { return Ok(None) };
    commit.catalog.job(release, capabilities).await.map(Some)
}

async fn render(
    job: Result<Option<Job>>,
    (action, mark): (ReleaseAction, &'static str),
    host: &NoCluster,
) -> Result<Rendered> {
    let Some(job) = job? else { return Ok(None) };
    let (release, host) = (job.release.clone(), Box::new(host.clone()));
    Ok(Some((release, blocking(move || job.foresee(action, mark, host)).await?)))
}

/// Moves among the objects those CRDs of the crds folder that `policy` has the action write. None is ever deleted.
fn with_crds(mut old: Rendered, mut new: Rendered, policy: CrdPolicy) -> (Rendered, Rendered) {
    if let Some((_, new)) = new.as_mut().filter(|_| policy != CrdPolicy::Skip) {
        for crd in std::mem::take(&mut new.crds) {
            let earlier = old
                .as_ref()
                .and_then(|(_, old)| {
                    old.crds.iter().find(|it| it.id.identity() == crd.id.identity())
                })
                .cloned();
            if earlier.is_none() || policy == CrdPolicy::CreateReplace {
                old.iter_mut().for_each(|(_, old)| old.objects.extend(earlier.clone()));
                new.objects.push(crd);
            }
        }
    }
    (old, new)
}

fn entries(
    owner: &Object,
    (release, rendering): (HelmRelease, Rendering),
    is_base: bool,
) -> impl Iterator<Item = Entry> {
    let target = Target::wanted(&release);
    let ownership = Ownership::Release(target.clone(), owner.id.key());
    rendering.objects.into_iter().map(move |mut object| {
        let id = &mut object.id;
        if pawl_kustomize::is_cluster_scoped(&id.api_version, &id.kind) {
            id.namespace.clear();
        } else if id.namespace.is_empty() {
            id.namespace.clone_from(&target.namespace);
        }
        let counts_alone = !is_base || !ownership.is_kept(object.body());
        Entry {
            object,
            cluster: cluster_of(owner),
            owner: Some(owner.id.clone()),
            redactor: rendering.redactor.clone(),
            counts_alone,
        }
    })
}
