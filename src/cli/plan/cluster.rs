//! A plan against a cluster: the controllers' own previews, with the user's rights.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use pawl_api::helm::HelmRelease;
use pawl_api::kustomize::{Kustomization, NAME_LABEL, NAMESPACE_LABEL};
use pawl_artifact::{Artifacts, Sources, Stores, source_of_kustomization};
use pawl_base::memory::Memory;
use pawl_base::redact::Redactor;
use pawl_cluster::{Cluster, FieldManager, Object, ObjectId, inventory};
use pawl_controller::{Options, Recorder, Store};
use pawl_identity::ONLY_THE_CONTROLLER;
use pawl_kustomization::KustomizationController;
use pawl_kustomization::build::Built;
use pawl_plan::{Outlook, Plan, Preview, Transition};
use pawl_prune::Owner;
use pawl_release::{Proposal, ReleaseController, Standing};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use super::deletions::Outcome;
use super::earlier::Earlier;
use super::{note_etcds, settings};
use crate::cli::catalog::{self, Catalog, Checkout, Live, Missing, Upstream, encrypted, is_a};

pub(in crate::cli) struct Planner {
    pub(super) sources: Arc<Sources>,
    pub(super) options: Options,
    releases: ReleaseController,
    kustomizations: KustomizationController,
    namespace: String,
    _scratch: TempDir,
}

/// What is known so far, on the way down from the roots.
struct Walk {
    catalog: Catalog,
    live: Live,
    earlier: Earlier,
    plan: Plan,
    /// By inventory entry, each HelmRelease and Kustomization as its parent's dry run left it.
    stored: HashMap<String, Value>,
    outcomes: Vec<Outcome>,
}

impl Planner {
    pub(in crate::cli) async fn connect(client: kube::Client, options: Options) -> Result<Self> {
        let (scratch, namespace) = (tempfile::tempdir()?, client.default_namespace().to_owned());
        let artifacts = Arc::new(Artifacts::open(scratch.path().to_owned(), String::new())?);
        let (cluster, recorder) = (Cluster::new(client), Recorder::default());
        cluster.apis().await?;
        let (stores, _) = Stores::new(&cluster, &recorder);
        let sources = Arc::new(
            Sources::new(Memory::unlimited(), cluster.clone(), stores, artifacts).for_user(),
        );
        let releases = Store::new(&cluster, FieldManager::Helm, &recorder).0;
        let kustomizations = Store::new(&cluster, FieldManager::Kustomize, &recorder).0;
        Ok(Self {
            kustomizations: KustomizationController::new(
                kustomizations,
                releases.clone(),
                sources.clone(),
                options.clone(),
            ),
            releases: ReleaseController::new(
                releases,
                sources.clone(),
                Arc::default(),
                None,
                options.clone(),
            ),
            sources,
            options,
            namespace,
            _scratch: scratch,
        })
    }

    /// What the checkout would change, from the Kustomizations that apply its folder.
    pub(super) async fn checkout(&self, checkout: Checkout, skipped: &[String]) -> Result<Plan> {
        ensure!(
            checkout.has_remote(),
            "the checkout has no remote by which to find it in the cluster; --base needs none"
        );
        let folder = format!("./{}", checkout.folder.display());
        let mut walk = self.begin(Some(checkout), skipped).await?;
        let roots = walk.catalog.live_roots();
        ensure!(
            !roots.is_empty(),
            "no Kustomization in the cluster applies {folder} from this repository and branch; --base needs no cluster"
        );
        self.start_from(&mut walk, roots).await;
        self.descend(&mut walk).await;
        self.finish(walk, None).await
    }

    /// What approving the held change of a HelmRelease or Kustomization would lead to.
    pub(in crate::cli) async fn held(&self, owner: Object) -> Result<Plan> {
        let mut walk = self.begin(None, &[]).await?;
        if is_a::<HelmRelease>(&owner.id) {
            let proposal =
                walk.catalog.proposal(&owner, HelmRelease::deserialize(owner.body())?).await?;
            walk.push(&owner.id, owner.body().clone(), self.releases.preview(proposal).await?);
        } else {
            self.start_from(&mut walk, vec![owner.clone()]).await;
            self.descend(&mut walk).await;
        }
        self.finish(walk, Some(&owner.id)).await
    }

    /// What one Kustomization would change of its own objects, with the files of its source or of a checkout's folder.
    pub(in crate::cli) async fn kustomization(
        &self,
        mut body: Value,
        mut checkout: Option<Checkout>,
    ) -> Result<Plan> {
        if let Some(checkout) = &mut checkout {
            checkout.source = Some(source_of_kustomization(&Kustomization::deserialize(&body)?));
            body["spec"]["path"] = catalog::text(&checkout.folder)?.into();
        }
        // Drift is a difference too.
        body["status"]["conditions"] = Value::Array(Vec::new());
        let mut walk = self.begin(checkout, &[]).await?;
        self.start_from(&mut walk, vec![Object::new(body)?]).await;
        self.follow_next(&mut walk).await;
        self.finish(walk, None).await
    }

    /// Also returns the revision, which is the last good one unless it is named.
    pub(in crate::cli) async fn rollback(
        &self,
        release: Object,
        revision: Option<u32>,
    ) -> Result<(u32, Plan)> {
        let parsed = Arc::new(HelmRelease::deserialize(release.body())?);
        let (revision, preview) = self.releases.preview_rollback(parsed, revision).await?;
        let mut walk = self.begin(None, &[]).await?;
        walk.push(&release.id, release.body().clone(), preview);
        Ok((revision, self.finish(walk, Some(&release.id)).await?))
    }

    /// What applying one manifest would change of the object itself.
    pub(in crate::cli) async fn manifest(&self, body: Value) -> Result<Plan> {
        let (cluster, object) =
            (self.sources.cluster.as_manager(FieldManager::Kustomize), Object::new(body)?);
        let (before, mut object, mut plan) =
            (cluster.find(&object.id).await?.unwrap_or_default(), object, Plan::default());
        // Whoever applies the manifest adds these.
        for label in [NAME_LABEL, NAMESPACE_LABEL] {
            before["metadata"]["labels"][label]
                .as_str()
                .inspect(|value| object.set_label(label, value));
        }
        let after = cluster.preview(&object, false).await?;
        plan.add(
            None,
            Transition { id: object.id, before, after, outlook: Outlook::Accepted },
            [&Redactor::default(); 2],
        );
        Ok(plan)
    }

    /// It lists nothing, so that it needs only the rights to the release's own objects.
    pub(in crate::cli) async fn upgrade(&self, proposal: Proposal) -> Result<Preview> {
        Ok(self.releases.preview(proposal).await?)
    }

    async fn begin(&self, checkout: Option<Checkout>, skipped: &[String]) -> Result<Walk> {
        let live = Live::list(&self.sources.cluster, &self.namespace).await?;
        let settings = settings(&self.options, &self.namespace, skipped);
        let mut catalog =
            Catalog::new(checkout, settings, Upstream::of_cluster(self.sources.clone()));
        catalog.look_into(&live);
        Ok(Walk {
            catalog,
            live,
            earlier: Earlier::default(),
            plan: Plan::default(),
            stored: HashMap::new(),
            outcomes: Vec::new(),
        })
    }

    async fn start_from(&self, walk: &mut Walk, roots: Vec<Object>) {
        let settings = settings(&self.options, &self.namespace, &[]);
        let mut present = Catalog::new(None, settings, Upstream::of_cluster(self.sources.clone()));
        present.look_into(&walk.live);
        walk.earlier = Earlier::build(present, &walk.live, &roots).await;
        walk.catalog.put(roots);
    }

    async fn descend(&self, walk: &mut Walk) {
        while self.follow_next(walk).await {}
        let releases = walk.catalog.all::<HelmRelease>().filter(|it| !walk.catalog.is_skipped(it));
        for release in
            Vec::from_iter(releases.filter(|it| !encrypted::is_encrypted(it.body())).cloned())
        {
            let result = self.preview_release(walk, &release).await;
            walk.note(&release.id, result);
        }
    }

    /// Returns false when no Kustomization is left.
    async fn follow_next(&self, walk: &mut Walk) -> bool {
        let Some((ks, built)) = walk.catalog.follow_next().await else { return false };
        let result = async { self.preview_kustomization(walk, &ks, built?).await }.await;
        walk.note(&ks.id, result);
        true
    }

    async fn preview_kustomization(
        &self,
        walk: &mut Walk,
        object: &Object,
        mut built: Built,
    ) -> Result<()> {
        walk.earlier.teach(&object.id, &built);
        let body = walk.as_stored(object);
        let Some(Owner::Kustomization(ks)) = Owner::parse(&object.id, &body) else {
            bail!("its spec cannot be read")
        };
        let is_locked =
            |it: &mut Object| ks.spec.decryption.is_some() && encrypted::is_unreadable(it.body());
        let mut locked = Vec::from_iter(built.objects.extract_if(.., is_locked).map(|it| it.id));
        let applied = inventory::objects(ks.status.as_ref().and_then(|it| it.inventory.as_ref()));
        encrypted::take_live_names(&mut locked, &applied, &mut built.objects);
        for id in &locked {
            walk.plan.unknown(id, "is encrypted, and its key cannot be read", &built.redactor);
        }
        let Some(mut preview) = self.kustomizations.preview(&ks, built).await? else {
            return Ok(());
        };
        preview.dropped.retain(|(id, _)| !locked.iter().any(|it| it.identity() == id.identity()));
        let owners = preview
            .transitions
            .iter()
            .filter(|it| is_a::<HelmRelease>(&it.id) || is_a::<Kustomization>(&it.id));
        walk.stored.extend(owners.map(|it| (inventory::entry_id(&it.id), it.after.clone())));
        walk.push(&object.id, body, preview);
        Ok(())
    }

    async fn preview_release(&self, walk: &mut Walk, object: &Object) -> Result<()> {
        let body = walk.as_stored(object);
        let release = HelmRelease::deserialize(&body).context("its spec cannot be read")?;
        let proposal = walk.catalog.proposal(object, release).await?;
        if self.releases.standing(&proposal).await? == Standing::New {
            walk.push(&object.id, body, self.releases.preview(proposal).await?);
        }
        Ok(())
    }

    /// `approved` is the owner whose own hold is not worth a mention.
    async fn finish(&self, walk: Walk, approved: Option<&ObjectId>) -> Result<Plan> {
        let Walk { catalog, live, mut plan, stored, outcomes, .. } = walk;
        let wanted = outcomes
            .iter()
            .flat_map(|it| &it.preview.transitions)
            .filter(|it| it.id.kind == "RolloutPolicy");
        let policies = Vec::from_iter(wanted.filter_map(|it| Object::new(it.after.clone()).ok()));
        self.add_outcomes(&mut plan, outcomes, (&live, stored), approved).await?;
        note_etcds(&mut plan, live.0.iter().chain(&policies));
        let mut warnings = catalog.take_warnings();
        warnings.sort_by_key(|(id, _)| id.to_string());
        warnings.dedup_by_key(|(id, _)| id.to_string());
        warnings.iter().for_each(|(id, message)| plan.unknown(id, message, &catalog.redactor(id)));
        Ok(plan)
    }
}

impl Walk {
    /// An object of the catalog with the UID, the status and the defaults that it would have in the cluster.
    fn as_stored(&self, object: &Object) -> Value {
        let stored = self.stored.get(&inventory::entry_id(&object.id)).cloned();
        stored.unwrap_or_else(|| {
            object.over(self.live.find(&object.id).map_or(&Value::Null, Object::body))
        })
    }

    fn push(&mut self, id: &ObjectId, owner: Value, preview: Preview) {
        self.outcomes.push(Outcome { id: id.clone(), owner, preview });
    }

    fn note(&mut self, id: &ObjectId, result: Result<()>) {
        match result {
            Ok(()) => {}
            Err(error)
                if error.is::<Missing>() || format!("{error:#}").contains(ONLY_THE_CONTROLLER) =>
            {
                self.plan.unknown(id, &format!("{error:#}"), &self.catalog.redactor(id))
            }
            Err(error) => {
                self.plan.fail(id, &format!("fails: {error:#}"), &self.catalog.redactor(id))
            }
        }
    }
}
