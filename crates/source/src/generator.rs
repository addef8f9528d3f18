//! ArtifactGenerator: the files of sources, split and combined into ExternalArtifacts.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use pawl_api::generator::{ArtifactGenerator, GENERATOR_LABEL, GeneratedRef};
use pawl_api::source::{Artifact, ExternalArtifact};
use pawl_api::{Duration, Key};
use pawl_artifact::{Lineage, Sources, digest_of_inputs, sources_of_generator};
use pawl_base::ReconcileError;
use pawl_cluster::FieldManager;
use pawl_controller::{
    Cleanup, ConditionType, Context, Options, Reconciler, Report, Requeue, Severity, Store,
    Subscriptions,
};
use pawl_fetch::StagedFile;
use pawl_fetch::generate::{self, Inputs, Recipe};
use serde_json::json;

use super::reconciler::input;

const SOURCE_FAILED: &str = "SourceFetchFailed";
const ORIGIN: &str = "org.opencontainers.image.revision";
/// It has no interval of its own. Watches report every change that matters.
const INTERVAL: Duration = Duration::from_secs(3600);

pub(crate) struct Generator {
    pub(crate) sources: Arc<Sources>,
    pub(crate) options: Options,
}

impl Reconciler for Generator {
    type Kind = ArtifactGenerator;

    fn store(&self) -> &Arc<Store<ArtifactGenerator>> {
        &self.sources.stores.generators
    }

    async fn reconcile(
        &self,
        context: Context<'_, ArtifactGenerator>,
    ) -> Result<Requeue, ReconcileError> {
        let Context { object, report, slot, subscriptions, .. } = context;
        let lineage = self.sources.stores.lineage_from(sources_of_generator(object));
        let upstream = self.upstream(object, subscriptions)?;
        let digest = Some(digest_of_inputs(&upstream));
        if report.status.observed_sources_digest != digest
            || !self.is_in_place(report, &lineage, subscriptions).await
        {
            let packed = slot.idle_if_slow(self.pack_all(object, &upstream)).await?;
            // Consumers wait from here on, so that they never see the artifacts of two commits.
            report.progress("Progressing", "publishing the artifacts");
            report.status.observed_sources_digest = None;
            self.store().publish(report).await?;
            // An error must not end that wait, as a failed build does.
            let published =
                self.publish_all(report, packed, (&upstream, &lineage), subscriptions).await;
            if let Err(error) = published {
                report.progress("ProgressingWithRetry", &error.message);
                return Ok(Requeue::BackoffUpTo(INTERVAL));
            }
            report.status.observed_sources_digest = digest;
        }
        let message = format!("generated {} artifact(s)", report.status.inventory.len());
        report.succeed("Succeeded", &message);
        Ok(Requeue::Interval(INTERVAL))
    }

    async fn finalize(
        &self,
        context: Context<'_, ArtifactGenerator>,
    ) -> Result<Cleanup, ReconcileError> {
        self.prune(context.object, &HashSet::new()).await.map(|()| Cleanup::Done)
    }

    fn retry(_: &ArtifactGenerator, error: &ReconcileError) -> Requeue {
        Requeue::after(error, INTERVAL)
    }
}

impl Generator {
    /// The artifact of each source.
    fn upstream(
        &self,
        generator: &ArtifactGenerator,
        subscriptions: &mut Subscriptions,
    ) -> Result<Vec<Artifact>, ReconcileError> {
        generate::check(&generator.spec)?;
        let artifacts = sources_of_generator(generator).map(|(kind, key)| {
            self.options.check_reference(&Key::of(generator), &key)?;
            input(&self.sources, (kind, &key), SOURCE_FAILED, subscriptions)
        });
        artifacts.collect()
    }

    /// Whether the last pass succeeded with this spec, and all that it made is still there.
    async fn is_in_place(
        &self,
        report: &Report<ArtifactGenerator>,
        lineage: &Lineage,
        subscriptions: &mut Subscriptions,
    ) -> bool {
        let ready = ConditionType::Ready.find(report.conditions());
        if ready.is_none_or(|it| {
            it.reason != "Succeeded" || it.observed_generation != report.generation()
        }) {
            return false;
        }
        for GeneratedRef { name, namespace, digest, .. } in &report.status.inventory {
            let Some(external) =
                subscriptions.track(&self.sources.stores.external, &Key::new(namespace, name))
            else {
                return false;
            };
            let Some(artifact) = self
                .sources
                .intact(&external)
                .await
                .filter(|it| it.digest == *digest && lineage.covers(it))
            else {
                return false;
            };
            subscriptions.add(|waker| self.sources.artifacts.on_loss(&artifact, waker));
        }
        true
    }

    /// Changes nothing, so that one artifact that cannot be made holds back all.
    async fn pack_all(
        &self,
        generator: &ArtifactGenerator,
        upstream: &[Artifact],
    ) -> Result<Vec<(Recipe, StagedFile)>, ReconcileError> {
        let (own, fetcher, mut inputs) = (Key::of(generator), &self.sources.fetcher, Inputs::new());
        for (source, artifact) in generator.spec.sources.iter().zip(upstream) {
            let files = self.sources.files(artifact).await;
            inputs.insert(
                source.alias.clone(),
                files.map_err(|it| ReconcileError::transient(SOURCE_FAILED, it))?,
            );
        }
        let mut packed = Vec::new();
        for recipe in generate::recipes(&generator.spec, &inputs)? {
            let key = own.refer(None, &recipe.artifact.name);
            let origin =
                self.sources.stores.external.get(&key).and_then(|it| it.spec.source_ref.clone());
            if let Some(other) =
                origin.filter(|it| it.kind != ArtifactGenerator::kind(&()) || it.name != own.name)
            {
                let message =
                    format!("ExternalArtifact {key} belongs to {} {}", other.kind, other.name);
                return Err(ReconcileError::transient("ReconciliationFailed", message));
            }
            let files = fetcher.generate(&own.namespace, &recipe.artifact, &inputs).await?;
            packed.push((recipe, fetcher.pack(files).await?));
        }
        Ok(packed)
    }

    async fn publish_all(
        &self,
        report: &mut Report<ArtifactGenerator>,
        packed: Vec<(Recipe, StagedFile)>,
        (upstream, lineage): (&[Artifact], &Lineage),
        subscriptions: &mut Subscriptions,
    ) -> Result<(), ReconcileError> {
        let (generator, mut inventory) = (report.object(), Vec::new());
        let aliases = generator.spec.sources.iter().map(|it| &*it.alias);
        let by_alias: BTreeMap<_, _> = aliases.zip(upstream).collect();
        let named = |reference: &Option<String>| {
            by_alias.get(generate::split(reference.as_ref()?).0).copied()
        };
        for (Recipe { artifact: wanted, labels }, staged) in packed {
            let key = Key::of(generator).refer(None, &wanted.name);
            let store = &self.sources.stores.external;
            let external = store
                .apply(&key, &manifest(generator, &key, labels), FieldManager::Generator)
                .await?;
            let revision = named(&wanted.revision)
                .map_or(format!("latest@{}", staged.digest), |it| it.revision.clone());
            let mut artifact = self.sources.store(&external, &revision, staged).await?;
            let origin = named(&wanted.origin_revision)
                .map(|it| it.metadata.get(ORIGIN).unwrap_or(&it.revision));
            artifact.metadata.extend(origin.map(|it| (ORIGIN.to_owned(), it.clone())));
            lineage.record(&mut artifact);
            let mut entry = GeneratedRef::default();
            (entry.name, entry.namespace, entry.digest) =
                (key.name.clone(), key.namespace.clone(), artifact.digest.clone());
            artifact.path.rsplit('/').next().unwrap_or_default().clone_into(&mut entry.filename);
            inventory.push(entry);
            self.sources.announce(&external, artifact, subscriptions).await?;
            subscriptions.track(store, &key);
        }
        self.prune(generator, &inventory.iter().map(|it| &*it.name).collect()).await?;
        let before: HashSet<_> =
            report.status.inventory.iter().map(|it| (&it.name, &it.digest)).collect();
        let changed = inventory.iter().filter(|it| !before.contains(&(&it.name, &it.digest)));
        let lines = Vec::from_iter(
            changed.map(|it| format!("{}/{} ({})", it.namespace, it.name, it.digest)),
        );
        if !lines.is_empty() {
            report.notify(
                Severity::Normal,
                "Ready",
                &format!("external artifacts reconciled: {}", lines.join("\n")),
            );
        }
        report.status.inventory = inventory;
        Ok(())
    }

    /// Deletes the generator's other ExternalArtifacts. What was deployed from them stays.
    async fn prune(
        &self,
        generator: &ArtifactGenerator,
        kept: &HashSet<&str>,
    ) -> Result<(), ReconcileError> {
        let store = &self.sources.stores.external;
        let is_stale = |it: &ExternalArtifact| {
            it.namespace() == generator.namespace()
                && it.labels().get(GENERATOR_LABEL) == generator.meta().uid.as_ref()
                && !kept.contains(&*it.name_any())
        };
        for key in store.filter(is_stale).iter().map(|it| Key::of(&**it)) {
            store.delete(&key).await?;
            self.sources.withdraw(&key).await;
        }
        Ok(())
    }
}

fn manifest(
    generator: &ArtifactGenerator,
    key: &Key,
    captures: BTreeMap<String, String>,
) -> serde_json::Value {
    let mut common = generator.spec.common_metadata.clone().unwrap_or_default();
    common.labels.extend(captures);
    common.labels.insert(
        "app.kubernetes.io/managed-by".to_owned(),
        FieldManager::Generator.name().to_owned(),
    );
    common.labels.insert(GENERATOR_LABEL.to_owned(), generator.uid().unwrap_or_default());
    json!({
        "apiVersion": ExternalArtifact::api_version(&()),
        "kind": ExternalArtifact::kind(&()),
        "metadata": { "name": key.name, "labels": common.labels, "annotations": common.annotations },
        "spec": { "sourceRef": {
            "apiVersion": ArtifactGenerator::api_version(&()),
            "kind": ArtifactGenerator::kind(&()),
            "name": generator.name_any(),
            "namespace": key.namespace,
        } },
    })
}
