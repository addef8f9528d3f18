//! The ExternalArtifacts that an ArtifactGenerator makes.

use std::collections::HashSet;
use std::sync::Arc;

use kube::Resource;
use pawl_api::generator::ArtifactGenerator;
use pawl_api::meta::ConditionStatus::{False, True};
use pawl_api::meta::generation;
use pawl_api::source::Artifact;
use pawl_api::{Key, Reconciled};
use pawl_base::digest;
use pawl_controller::{ConditionType, Subscriptions};

use crate::{Availability, SourceKind, Stores};

/// In the order of its spec.
pub fn sources_of_generator(
    generator: &ArtifactGenerator,
) -> impl Iterator<Item = (SourceKind, Key)> {
    let own = Key::of(generator);
    generator
        .spec
        .sources
        .iter()
        .map(move |it| (it.kind.into(), own.refer(it.namespace.as_deref(), &it.name)))
}

/// The value of `status.observedSourcesDigest`.
pub fn digest_of_inputs(artifacts: &[Artifact]) -> String {
    digest::of_json(&Vec::from_iter(artifacts.iter().map(|it| (&it.digest, &it.revision))))
}

impl Stores {
    /// The generator that makes an ExternalArtifact, if this process knows of one.
    pub(crate) fn generator_of(&self, artifact: &Key) -> Option<Arc<ArtifactGenerator>> {
        let origin = self.external.get(artifact)?.spec.source_ref.clone()?;
        let key = artifact.refer(None, &origin.name);
        self.generators.get(&key).filter(|_| origin.kind == ArtifactGenerator::kind(&()))
    }

    /// Whether an ExternalArtifact's generator has yet to publish all that it makes of its sources as they are now.
    /// Consumers then wait, since one commit can move an object from one of its artifacts to another.
    pub(crate) fn generator_lags(&self, artifact: &Key, subscriptions: &mut Subscriptions) -> bool {
        let tracked = self
            .generator_of(artifact)
            .and_then(|it| subscriptions.track(&self.generators, &Key::of(&*it)));
        let Some(generator) =
            tracked.filter(|it| !it.is_suspended() && self.generators.is_ours(it))
        else {
            return false;
        };
        let ready = ConditionType::Ready.find(generator.conditions());
        let ready = ready.filter(|it| it.observed_generation == generation(&*generator));
        match ready.map(|it| it.status) {
            // A generator that fails leaves its artifacts as they were, unless it had begun to publish.
            Some(False) => published_inputs(&generator).is_none(),
            Some(True) => self.is_outdated(&generator, subscriptions),
            _ => true,
        }
    }

    /// Whether the generator's artifacts were made of something other than its sources as they are now.
    pub fn is_outdated(
        &self,
        generator: &ArtifactGenerator,
        subscriptions: &mut Subscriptions,
    ) -> bool {
        let inputs = sources_of_generator(generator).map(|(kind, key)| {
            match self.own_availability(kind, &key, subscriptions) {
                Availability::Ready(artifact) | Availability::Stale(artifact, _) => Some(artifact),
                _ => None,
            }
        });
        let present = inputs.collect::<Option<Vec<_>>>().map(|it| digest_of_inputs(&it));
        present != published_inputs(generator)
    }

    /// The generators through which a source's files have passed, the last one first.
    pub fn generators_behind(&self, source: (SourceKind, Key)) -> Vec<Arc<ArtifactGenerator>> {
        let (mut queue, mut found, mut seen) = (vec![source], Vec::new(), HashSet::new());
        while let Some((kind, key)) = queue.pop() {
            if kind == SourceKind::ExternalArtifact
                && let Some(generator) = self.generator_of(&key)
                && seen.insert(Key::of(&*generator))
            {
                queue.extend(sources_of_generator(&generator));
                found.push(generator);
            }
        }
        found
    }
}

fn published_inputs(generator: &ArtifactGenerator) -> Option<String> {
    generator.status()?.observed_sources_digest.clone()
}
