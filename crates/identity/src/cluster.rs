//! Another cluster, as the ConfigMap of `kubeConfig.configMapRef` describes it.

use pawl_api::source::CloudProvider;
use pawl_base::{Data, Expiring, ReconcileError};
use serde::Serialize;
use url::Url;

use crate::azure::{AKS, Entra};
use crate::gcp::AccessToken;
use crate::kubernetes::AccountToken;
use crate::{Caller, Credentials};

/// As credentials, it gives the bearer token.
#[derive(Serialize)]
pub struct RemoteCluster {
    provider: CloudProvider,
    /// Its name in the cloud.
    cluster: String,
    address: Option<String>,
    authority: Option<String>,
    audiences: Vec<String>,
    pub account: Option<String>,
}

#[derive(Clone)]
pub struct Endpoint {
    pub url: Url,
    /// In PEM. Default: the system's.
    pub authority: Option<Vec<u8>>,
}

impl RemoteCluster {
    pub fn read(data: &Data) -> Result<Self, ReconcileError> {
        let text = |name| {
            let text = pawl_yaml::decode_text(data.get(name)?).ok()?;
            Some(text.trim().to_owned()).filter(|it| !it.is_empty())
        };
        let provider = text("provider").unwrap_or_default().to_lowercase();
        let provider = serde_json::from_value(provider.into()).map_err(|_| {
            ReconcileError::authentication("provider must be aws, azure, gcp or generic")
        })?;
        let audiences = text("audiences").unwrap_or_default();
        Ok(Self {
            provider,
            cluster: text("cluster").unwrap_or_default(),
            address: text("address"),
            authority: text("ca.crt"),
            audiences: audiences
                .lines()
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .map(str::to_owned)
                .collect(),
            account: text("serviceAccountName"),
        })
    }

    /// Asks the cloud for whatever the ConfigMap leaves out.
    pub async fn endpoint(&self, caller: &Caller) -> Result<Endpoint, ReconcileError> {
        caller.token(&Description(self)).await
    }

    async fn describe(&self, caller: &Caller) -> Result<Endpoint, ReconcileError> {
        let given = self.address.as_deref().map(https).transpose()?;
        let authority = self.authority.clone().map(String::into_bytes);
        let described = match (self.provider, &given) {
            (CloudProvider::Generic, None) => {
                return Err(ReconcileError::authentication(
                    "the provider generic needs an address",
                ));
            }
            (CloudProvider::Generic, _) => Vec::new(),
            (_, Some(_)) if authority.is_some() => Vec::new(),
            (CloudProvider::Aws, _) => vec![caller.describe_eks(&self.cluster).await?],
            (CloudProvider::Azure, _) => caller.describe_aks(&self.cluster).await?,
            (CloudProvider::Gcp, _) => vec![caller.describe_gke(&self.cluster).await?],
        };
        let found = described
            .iter()
            .find(|(address, _)| https(address).ok() == given)
            .or(described.first());
        let url = match given {
            Some(url) => url,
            None => https(found.map_or("", |(address, _)| address))?,
        };
        // GKE's DNS endpoints have certificates from a public authority, and not from the cluster's.
        let is_public = url.host_str().is_some_and(|host| host.ends_with(".gke.goog"));
        Ok(Endpoint {
            url,
            authority: authority.or(found.filter(|_| !is_public).map(|it| it.1.clone())),
        })
    }
}

/// What the cloud says of a cluster. It is cached like a token, since not every caller may ask.
#[derive(Serialize)]
struct Description<'a>(&'a RemoteCluster);

impl Credentials for Description<'_> {
    type Token = Endpoint;

    async fn issue(&self, caller: &Caller) -> Result<Expiring<Endpoint>, ReconcileError> {
        Ok(Expiring::lasting(self.0.describe(caller).await?, 600))
    }
}

fn https(address: &str) -> Result<Url, ReconcileError> {
    let scheme = if address.contains("://") { "" } else { "https://" };
    let url = Url::parse(&format!("{scheme}{address}")).ok().filter(|url| url.scheme() == "https");
    url.ok_or_else(|| ReconcileError::authentication("the cluster's address is not an https URL"))
}

impl Credentials for RemoteCluster {
    type Token = String;

    async fn issue(&self, caller: &Caller) -> Result<Expiring<String>, ReconcileError> {
        match self.provider {
            CloudProvider::Aws => caller.eks_token(&self.cluster).await,
            CloudProvider::Azure => caller.expiring(&Entra { resource: AKS, login: None }).await,
            CloudProvider::Gcp => caller.expiring(&AccessToken(None)).await,
            CloudProvider::Generic => {
                let mut audiences = self.audiences.clone();
                audiences.extend(self.address.clone().filter(|_| self.audiences.is_empty()));
                caller.expiring(&AccountToken { audiences }).await
            }
        }
    }
}
