//! Which signatures a source asks for, and the keys to check them with.

use std::sync::Arc;

use pawl_api::Key;
use pawl_api::meta::{KEYRING_SECRET, LocalRef};
use pawl_api::source::{
    Bucket, GitRepository, GitVerification, GitVerificationMode, HelmChart, HelmRepository,
    OciRepository, SignatureProvider, Verification,
};
use pawl_base::http::Route;
use pawl_base::{ErrorKind, Expiring, ReconcileError, digest, with_causes};
use pawl_identity::{file_in, variable};
use pawl_signature::{
    CosignKeys, Identities, Keyless, Keyring, Provenance, Refusal, TrustedRoot, Unusable,
};
use serde::Serialize;
use sigstore_trust_root::{SigstoreInstance, TufBootstrap, TufConfig};

use crate::{Fetcher, Secret};

pub(crate) const UNVERIFIED: &str = "VerificationError";
pub(crate) const BAD_COMMIT: &str = "InvalidCommitSignature";
pub(crate) const BAD_TAG: &str = "InvalidTagSignature";
pub(crate) const BAD_MODE: &str = "InvalidVerificationMode";
/// The reasons of the errors that are about signatures.
pub const VERIFICATION_REASONS: [&str; 4] = [UNVERIFIED, BAD_COMMIT, BAD_TAG, BAD_MODE];
const ROOT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);
/// How long Sigstore's trusted root serves while no newer one can be had.
const ROOT_SECONDS: i64 = 24 * 3600;

/// What an object says about signatures.
#[derive(Default, PartialEq, Serialize)]
pub struct Requirement<'a> {
    git: Option<&'a GitVerification>,
    cosign: Option<&'a Verification>,
    trusted_root: Option<&'a LocalRef>,
    keyring: Option<LocalRef>,
}

/// A kind of source. Some cannot ask for signatures.
pub trait Signable {
    fn requirement(&self) -> Requirement<'_> {
        Requirement::default()
    }
}

impl Signable for Bucket {}

impl Signable for HelmRepository {}

impl Signable for GitRepository {
    fn requirement(&self) -> Requirement<'_> {
        Requirement { git: self.spec.verify.as_ref(), ..Requirement::default() }
    }
}

impl Signable for OciRepository {
    fn requirement(&self) -> Requirement<'_> {
        let verify = self.spec.verify.as_ref();
        Requirement {
            cosign: verify.map(|it| &it.verification),
            trusted_root: verify.and_then(|it| it.trusted_root_secret_ref.as_ref()),
            ..Requirement::default()
        }
    }
}

impl Signable for HelmChart {
    fn requirement(&self) -> Requirement<'_> {
        let name = self.metadata.annotations.as_ref().and_then(|it| it.get(KEYRING_SECRET));
        Requirement {
            cosign: self.spec.verify.as_ref(),
            keyring: name.map(|name| {
                let mut secret = LocalRef::default();
                name.trim().clone_into(&mut secret.name);
                secret
            }),
            ..Requirement::default()
        }
    }
}

impl Requirement<'_> {
    /// `None` if no signature is required.
    pub fn digest(&self) -> Option<String> {
        (*self != Self::default()).then(|| digest::of_json(self))
    }

    pub fn secrets(&self) -> impl Iterator<Item = &LocalRef> {
        let cosign = self.cosign.and_then(|it| it.signer.secret_ref.as_ref());
        [self.git.map(|it| &it.secret_ref), cosign, self.trusted_root, self.keyring.as_ref()]
            .into_iter()
            .flatten()
    }

    /// Flux's source-controller does not know this kind of signature.
    pub fn is_provenance(&self) -> bool {
        self.keyring.is_some()
    }
}

/// A [`Requirement`] with its keys. The default one checks nothing.
#[derive(Default)]
pub struct Policy {
    /// Of the Secrets that the keys came from.
    pub digest: String,
    pub(crate) git: Option<(Keyring, GitVerificationMode)>,
    pub(crate) cosign: Option<Cosign>,
    pub(crate) provenance: Option<Provenance>,
}

pub(crate) enum Cosign {
    Keys(CosignKeys),
    Private(Box<Keyless>),
    /// Under the public Sigstore, whose root is fetched only when there is something to check.
    Public(Identities),
}

/// One sentence for each signature that was checked.
pub type Signers = Vec<String>;

impl Fetcher {
    /// An error is Transient if a Secret cannot be read, Blocked if it does not exist, and Stalled if it is of no use.
    pub async fn policy(
        &self,
        owner: &Key,
        wanted: &Requirement<'_>,
    ) -> Result<Policy, ReconcileError> {
        match self.load_policy(owner, wanted).await {
            // A command applies nothing. It often may not read the keys, and the same commit may be adding them.
            Err(error)
                if self.user.is_some()
                    && matches!(error.kind, ErrorKind::Transient | ErrorKind::Blocked) =>
            {
                Ok(Policy::default())
            }
            loaded => loaded,
        }
    }

    /// The policy that one of the cosign keys in a Secret must have signed.
    pub async fn cosign_policy(&self, owner: &Key, secret: &str) -> Result<Policy, ReconcileError> {
        let mut verification = Verification::default();
        secret.clone_into(&mut verification.signer.secret_ref.get_or_insert_default().name);
        self.policy(owner, &Requirement { cosign: Some(&verification), ..Requirement::default() })
            .await
    }

    async fn load_policy(
        &self,
        owner: &Key,
        wanted: &Requirement<'_>,
    ) -> Result<Policy, ReconcileError> {
        let (mut policy, mut digests) = (Policy::default(), Vec::new());
        let mut read = async |name: &LocalRef| {
            let key = owner.refer(None, &name.name);
            let secret = self.find_secret(&key).await.map_err(|it| it.transient_as(UNVERIFIED))?;
            let secret = secret.ok_or_else(|| {
                ReconcileError::blocked(UNVERIFIED, format!("the Secret {key} does not exist"))
            })?;
            digests.push(digest::of_json(&Vec::from_iter(secret.entries())));
            Ok::<_, ReconcileError>(secret)
        };
        let keyring =
            |secret: Secret| Keyring::from_secret(secret.entries()).map_err(blame(&secret));
        if let Some(git) = wanted.git {
            policy.git = Some((keyring(read(&git.secret_ref).await?)?, git.mode));
        }
        if let Some(name) = &wanted.keyring {
            policy.provenance = Some(Provenance(keyring(read(name).await?)?));
        }
        if let Some(Verification { signer, match_oidc_identity: patterns, .. }) = wanted.cosign {
            if signer.provider == SignatureProvider::Notation {
                return Err(ReconcileError::unsupported("spec.verify.provider: notation"));
            }
            let identities = || {
                let identities =
                    Identities::new(patterns.iter().map(|it| (&*it.issuer, &*it.subject)));
                identities.map_err(|why| {
                    ReconcileError::stalled(UNVERIFIED, format!("matchOIDCIdentity {why}"))
                })
            };
            policy.cosign = Some(match (&signer.secret_ref, wanted.trusted_root) {
                (Some(name), _) => {
                    let secret = read(name).await?;
                    Cosign::Keys(CosignKeys::from_secret(secret.entries()).map_err(blame(&secret))?)
                }
                (None, Some(name)) => {
                    let secret = read(name).await?;
                    let root = secret
                        .get("trusted_root.json")
                        .ok_or_else(|| unusable(&secret, "has no key trusted_root.json"))?;
                    Cosign::Private(
                        Keyless::under(root, identities()?).map_err(blame(&secret))?.into(),
                    )
                }
                (None, None) => Cosign::Public(identities()?),
            });
        }
        Ok(Policy { digest: digest::of_json(&digests), ..policy })
    }

    /// The public Sigstore, or the one that cosign's variables name, as The Update Framework vouches for it.
    pub(crate) async fn public_sigstore(
        &self,
        identities: &Identities,
    ) -> Result<Keyless, ReconcileError> {
        let failed = |cause: String| {
            ReconcileError::transient(
                UNVERIFIED,
                format!("cannot get Sigstore's trusted root: {cause}"),
            )
        };
        let load = async {
            let public = SigstoreInstance::PublicGood;
            let first = file_in("TUF_ROOT_JSON")
                .await?
                .map_or(public.tuf_root().to_vec(), String::into_bytes);
            let mirror = variable("TUF_MIRROR").unwrap_or(public.tuf_url().to_owned());
            let client = Arc::unwrap_or_clone(self.client(&Route::default()).await?);
            let config = TufConfig::custom(mirror, TufBootstrap::trusted(first))
                .without_cache()
                .with_http_client(client);
            let root = tokio::time::timeout(ROOT_TIMEOUT, TrustedRoot::from_tuf(config)).await;
            let root = root
                .map_err(|it| failed(it.to_string()))?
                .map_err(|it| failed(with_causes(&it)))?;
            Ok::<_, ReconcileError>(Expiring::lasting(Arc::new(root), ROOT_SECONDS))
        };
        let root = self.trusted_root.get("", load).await?.value;
        Keyless::new(&root, identities.clone()).map_err(|why| failed(format!("it {why}")))
    }
}

fn blame(secret: &Secret) -> impl Fn(Unusable) -> ReconcileError {
    |why| unusable(secret, &why.to_string())
}

fn unusable(secret: &Secret, problem: &str) -> ReconcileError {
    ReconcileError::stalled(UNVERIFIED, secret.fault(problem))
}

/// Puts a verdict about `what` into words.
pub(crate) fn judge(
    reason: &'static str,
    what: String,
    verdict: Result<String, Refusal>,
) -> Result<String, ReconcileError> {
    match verdict {
        Ok(signer) => Ok(format!("{what} is signed by {signer}")),
        Err(refusal) => {
            Err(ReconcileError::transient(reason, format!("{what} is refused: {refusal}")))
        }
    }
}
