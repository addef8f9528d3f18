//! Finds the cosign signatures of a manifest, wherever the registry keeps them, until one is good.

use jiff::Timestamp;
use pawl_base::{ReconcileError, without_stalling_others};
use pawl_signature::{Attached, Attachment, Refusal, Verifier};

use super::registry::{Descriptor, LARGEST_DOCUMENT_MEBIBYTES};
use super::{Reference, Registry};
use crate::Fetcher;
use crate::policy::{Cosign, Policy, Signers, UNVERIFIED, judge};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// What cosign writes as a bundle's artifact type into the index that stands in for the referrers API.
const EMPTY: &str = "application/vnd.oci.empty.v1+json";
/// In each place.
const MOST_SIGNATURES: usize = 100;

impl Fetcher {
    /// `digest` must be computed from the manifest that is going to be used.
    pub(crate) async fn verify_manifest(
        &self,
        registry: &mut Registry,
        digest: &str,
        policy: &Policy,
    ) -> Result<Signers, ReconcileError> {
        let verdict = match &policy.cosign {
            None => return Ok(Signers::new()),
            Some(Cosign::Keys(keys)) => search(registry, digest, keys).await?,
            Some(Cosign::Private(keyless)) => search(registry, digest, &**keyless).await?,
            Some(Cosign::Public(identities)) => {
                search(registry, digest, &self.public_sigstore(identities).await?).await?
            }
        };
        Ok(vec![judge(UNVERIFIED, format!("{}@{digest}", registry.address), verdict)?])
    }
}

/// An error of the registry counts only if no signature is good.
async fn search<V>(
    registry: &mut Registry,
    digest: &str,
    verifier: &V,
) -> Result<Result<String, Refusal>, ReconcileError>
where
    V: Sync + for<'a> Verifier<Signed<'a> = Attached<'a>>,
{
    let (mut worst, mut errors) = (Refusal::Unsigned, Vec::new());
    for place in [Place::Referrers, Place::ReferrersTag, Place::SignatureTag] {
        let candidates = place.candidates(registry, digest).await.map_err(|it| errors.push(it));
        for candidate in candidates.unwrap_or_default().into_iter().take(MOST_SIGNATURES) {
            let Ok(Some(attachment)) =
                &place.read(registry, candidate).await.map_err(|it| errors.push(it))
            else {
                continue;
            };
            match without_stalling_others(|| {
                verifier.verify(Attached { digest, attachment }, Timestamp::now())
            }) {
                Ok(signer) => return Ok(Ok(signer)),
                Err(refusal) => worst = worst.max(refusal),
            }
        }
    }
    errors.into_iter().next().map_or(Ok(Err(worst)), Err)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Referrers,
    /// The index that stands in for the referrers API.
    ReferrersTag,
    SignatureTag,
}

impl Place {
    async fn candidates(
        self,
        registry: &mut Registry,
        digest: &str,
    ) -> Result<Vec<Descriptor>, ReconcileError> {
        let tag = |suffix| Reference::tag(&format!("{}{suffix}", digest.replace(':', "-")));
        let mut referrers = match self {
            Self::Referrers => registry.referrers(digest).await?,
            Self::ReferrersTag => registry
                .attachment(&tag("")?)
                .await?
                .and_then(|it| it.manifests)
                .unwrap_or_default(),
            // The newest signature is the last, and the likeliest to be by a present key.
            Self::SignatureTag => {
                return Ok(small_layers(registry, &tag(".sig")?)
                    .await?
                    .into_iter()
                    .rev()
                    .collect());
            }
        };
        referrers.retain(|it| {
            it.artifact_type.as_ref().is_none_or(|it| it.starts_with(BUNDLE) || it == EMPTY)
        });
        Ok(referrers)
    }

    async fn read(
        self,
        registry: &mut Registry,
        candidate: Descriptor,
    ) -> Result<Option<Attachment>, ReconcileError> {
        if self == Self::SignatureTag {
            let payload = registry.small_blob(&candidate).await?;
            return Ok(Some(Attachment::Layer {
                payload,
                annotations: candidate.annotations.unwrap_or_default(),
            }));
        }
        let layers = small_layers(registry, &candidate.reference()?).await?;
        let Some(layer) = layers.iter().find(|it| it.media_type.starts_with(BUNDLE)) else {
            return Ok(None);
        };
        Ok(Some(Attachment::Bundle(registry.small_blob(layer).await?)))
    }
}

/// Leaves out what is too large for a signature, such as a bill of materials.
async fn small_layers(
    registry: &mut Registry,
    reference: &Reference,
) -> Result<Vec<Descriptor>, ReconcileError> {
    let mut layers =
        registry.attachment(reference).await?.and_then(|it| it.layers).unwrap_or_default();
    layers.retain(|layer| layer.size <= LARGEST_DOCUMENT_MEBIBYTES << 20);
    Ok(layers)
}
