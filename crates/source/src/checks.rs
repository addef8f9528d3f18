//! The signatures that a source asks for, and what becomes of its artifact when that or the keys change.

use pawl_api::Key;
use pawl_api::meta::ConditionStatus::Unknown;
use pawl_api::source::Artifact;
use pawl_artifact::{Source, Sources, Verified};
use pawl_base::{ErrorKind, ReconcileError, truncate};
use pawl_cluster::Resource;
use pawl_controller::ConditionType::{ArtifactInStorage, SourceVerified};
use pawl_controller::{Report, Subscriptions};
use pawl_fetch::{Policy, Signers};

const LONGEST_SIGNERS: usize = 2048;

#[derive(Default)]
pub(crate) struct Checks {
    pub(crate) policy: Policy,
    /// The digest of what the source asks for, if it asks for anything.
    requirement: Option<String>,
}

impl Checks {
    /// Reads the keys, and takes the artifact out of the status unless it was checked with them.
    pub(crate) async fn load<K: Source>(
        sources: &Sources,
        source: &K,
        report: &mut Report<K>,
        subscriptions: &mut Subscriptions,
    ) -> Result<Self, ReconcileError> {
        let (own, requirement) = (Key::of(source), source.requirement());
        let Some(wanted) = requirement.digest() else {
            report.remove(SourceVerified);
            return Ok(Self::default());
        };
        for key in requirement.secrets().map(|it| own.refer(None, &it.name)) {
            subscriptions.add(|waker| sources.cluster.subscribe(&Resource::SECRETS, key, waker));
        }
        let policy = sources.fetcher.policy(&own, &requirement).await;
        let has_same_keys = |verified: &Verified| match &policy {
            Ok(policy) => verified.keys == policy.digest,
            // The API server did not answer, which says nothing about the keys.
            Err(error) => error.kind == ErrorKind::Transient,
        };
        let holds = |artifact: &Artifact| {
            Verified::of(artifact).is_some_and(|it| it.requirement == wanted && has_same_keys(&it))
        };
        if K::common_mut(&mut report.status).artifact.take_if(|it| !holds(it)).is_some() {
            let message = "the signature is yet to be checked with the present keys";
            report.remove(ArtifactInStorage);
            report.set(SourceVerified, Unknown, "Progressing", message);
            report.progress("Progressing", message);
        }
        Ok(Self { policy: policy?, requirement: Some(wanted) })
    }

    /// Fails if the keys have changed during a fetch. That change also brings the next pass.
    pub(crate) async fn confirm(
        &self,
        sources: &Sources,
        source: &impl Source,
    ) -> Result<(), ReconcileError> {
        let is_current = self.requirement.is_none()
            || sources.fetcher.policy(&Key::of(source), &source.requirement()).await?.digest
                == self.policy.digest;
        is_current.then_some(()).ok_or_else(|| ReconcileError::waiting("the keys have changed"))
    }

    /// Records who signed a new artifact. Without that, a source that asks for signatures offers it to nobody.
    pub(crate) fn signed(&self, mut artifact: Artifact, signers: &Signers) -> Artifact {
        let verified =
            self.requirement.clone().filter(|_| !signers.is_empty()).map(|requirement| Verified {
                requirement,
                keys: self.policy.digest.clone(),
                signers: truncate(&signers.join(", and "), LONGEST_SIGNERS).to_owned(),
            });
        Verified::record(verified, &mut artifact);
        artifact
    }
}
