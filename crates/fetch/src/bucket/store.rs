//! Chooses a Bucket's protocol and login, by its provider and its Secrets.

use std::collections::BTreeMap;

use object_store::azure::{AzureAccessKey, AzureCredential, split_sas};
use pawl_api::Key;
use pawl_api::source::{Bucket, BucketSpec, CloudProvider, TokenProvider};
use pawl_base::ReconcileError;
use pawl_identity::aws::{self, Keys, Region};
use pawl_identity::azure::{self as entra, Entra};
use pawl_identity::{Caller, Hosts, Password, gcp};
use url::Url;

use super::Object;
use super::azure::{self, Container};
use super::s3::{Login, S3};
use crate::download::Body;
use crate::versions::non_empty;
use crate::{Fetcher, Secret};

pub(super) enum Store {
    S3(S3),
    Azure(Container),
}

impl Store {
    pub(super) async fn open(fetcher: &Fetcher, bucket: &Bucket) -> Result<Self, ReconcileError> {
        let (spec, key) = (&bucket.spec, Key::of(bucket));
        let secret = fetcher.secret(&key, spec.secret_ref.as_ref()).await?;
        let route = fetcher
            .route(&key, spec.cert_secret_ref.as_ref(), spec.proxy_secret_ref.as_ref())
            .await?;
        let caller =
            fetcher.identities.caller(&key.namespace, spec.service_account_name.as_deref());
        let (caller, mut spec) = (caller.through(&route), spec.clone());
        let login = match (spec.provider, secret) {
            (CloudProvider::Azure, secret) => {
                let credential = azure_login(&caller, &spec, secret).await?;
                return Container::open(fetcher, &spec, credential, &route).await.map(Self::Azure);
            }
            (CloudProvider::Gcp, secret) => {
                let read = |it: &Secret| {
                    let key = it.get("serviceaccount").and_then(gcp::Key::read);
                    key.ok_or_else(|| {
                        it.fault("has no service account's key in JSON under serviceaccount")
                    })
                };
                let key = secret.as_ref().map(read).transpose()?;
                // Flux ignores the endpoint, so a spec may hold anything there.
                let url = Url::parse(&format!(
                    "{}://{}",
                    if spec.insecure { "http" } else { "https" },
                    spec.endpoint
                ));
                if !url.is_ok_and(|url| caller.check_host(Hosts::CloudStorage, &url).is_ok()) {
                    (spec.endpoint, spec.insecure) = ("storage.googleapis.com".to_owned(), false);
                }
                Login::Token(caller.token(&gcp::AccessToken(key.as_ref())).await?)
            }
            (_, Some(secret)) => {
                let [id, secret] = ["accesskey", "secretkey"].map(|key| secret.require(key));
                Login::Keys(Keys {
                    id: id?.trim().to_owned(),
                    secret: secret?.trim().to_owned(),
                    session: None,
                })
            }
            (CloudProvider::Aws, None) => {
                let (region, sts) = (Region::or_own(non_empty(&spec.region))?, spec.sts.as_ref());
                Login::Keys(
                    caller
                        .token(&aws::Identity { region, sts: sts.map(|it| it.endpoint.clone()) })
                        .await?,
                )
            }
            (CloudProvider::Generic, None) => match spec
                .sts
                .as_ref()
                .filter(|it| it.provider == TokenProvider::Ldap)
            {
                Some(sts) => {
                    let secret = fetcher.secret(&key, sts.secret_ref.as_ref()).await?;
                    let secret = secret.ok_or_else(|| {
                        ReconcileError::authentication("spec.sts needs a secretRef")
                    })?;
                    let login =
                        Password::new(&secret.require("username")?, &secret.require("password")?);
                    let route = fetcher.route(&key, sts.cert_secret_ref.as_ref(), None).await?;
                    Login::Keys(caller.token(&aws::Ldap::new(&sts.endpoint, login, route)).await?)
                }
                None => Login::Anonymous,
            },
        };
        S3::open(fetcher, &spec, login, &route).await.map(Self::S3)
    }

    pub(super) async fn list(
        &mut self,
        prefix: &str,
    ) -> Result<BTreeMap<String, Object>, ReconcileError> {
        match self {
            Self::S3(store) => store.list(prefix).await,
            Self::Azure(store) => store.list(prefix).await,
        }
    }

    /// The ETag and the content, or `None` if there is no such object. `size` is what to expect.
    pub(super) async fn get<T: Body>(
        &self,
        key: &str,
        size: u64,
    ) -> Result<Option<(Option<String>, T)>, ReconcileError> {
        match self {
            Self::S3(store) => store.get(key, size).await,
            Self::Azure(store) => store.get(key, size).await,
        }
    }
}

async fn azure_login(
    caller: &Caller,
    spec: &BucketSpec,
    secret: Option<Secret>,
) -> Result<AzureCredential, ReconcileError> {
    let login = secret.as_ref().and_then(|secret| entra::Login::read(|name| secret.text(name)));
    if let Some(secret) = secret.filter(|_| login.is_none()) {
        return match (secret.text("accountKey"), secret.text("sasKey")) {
            (Some(key), _) => AzureAccessKey::try_new(key.trim())
                .map(AzureCredential::AccessKey)
                .map_err(|_| secret.fault("has an accountKey that is not base64")),
            (None, Some(token)) => split_sas(token.trim())
                .map(AzureCredential::SASToken)
                .map_err(|_| secret.fault("has a sasKey that is not a query")),
            (None, None) => Err(secret.fault("has no key accountKey, sasKey or clientId")),
        };
    }
    caller.check_host(Hosts::AzureBlob, &azure::endpoint(spec)?)?;
    let token = caller.token(&Entra { resource: entra::STORAGE, login: login.as_ref() }).await?;
    // object_store's signer panics on a token that fits into no header.
    crate::download::authorization("Bearer", &token)?;
    Ok(AzureCredential::BearerToken(token.trim().to_owned()))
}
