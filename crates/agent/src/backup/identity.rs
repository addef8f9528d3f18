//! The pod's cloud identity, in the forms that object_store logs in with.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use object_store::azure::AzureCredential;
use object_store::gcp::GcpCredential;
use pawl_base::ReconcileError;
use pawl_identity::aws::Region;
use pawl_identity::azure::{Entra, STORAGE};
use pawl_identity::gcp::AccessToken;
use pawl_identity::{Caller, Identities, Process, Settings};

#[derive(Debug)]
pub(super) struct Aws {
    pub(super) region: Option<String>,
}

#[derive(Debug)]
pub(super) struct Gcp;

#[derive(Debug)]
pub(super) struct Azure;

fn pod() -> Caller {
    // Stores are opened often, and all share the tokens.
    static TOKENS: LazyLock<Arc<Identities>> = LazyLock::new(|| {
        Identities::new(None, Settings { process: Process::Agent, ..Settings::default() })
    });
    TOKENS.caller("", None)
}

fn offer<T>(got: Result<T, ReconcileError>) -> object_store::Result<Arc<T>> {
    got.map(Arc::new)
        .map_err(|error| object_store::Error::Generic { store: "login", source: error.into() })
}

#[async_trait]
impl CredentialProvider for Aws {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        offer(
            async { pod().aws_keys(&Region::or_own(self.region.as_deref())?).await?.credential() }
                .await,
        )
    }
}

#[async_trait]
impl CredentialProvider for Gcp {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        offer(pod().token(&AccessToken(None)).await.map(|bearer| GcpCredential { bearer }))
    }
}

#[async_trait]
impl CredentialProvider for Azure {
    type Credential = AzureCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AzureCredential>> {
        offer(
            pod()
                .token(&Entra { resource: STORAGE, login: None })
                .await
                .map(AzureCredential::BearerToken),
        )
    }
}
