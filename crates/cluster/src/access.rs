//! Which cluster a HelmRelease or a Kustomization acts on, and with whose rights.

use pawl_api::helm::KubeConfig;
use pawl_api::{Key, Reconciled};
use pawl_base::ReconcileError;
use serde::de::IgnoredAny;

use super::remote::Remotes;
use super::{Cluster, ObjectId, Resource};

/// The kubeconfig and ServiceAccount that an object's spec names.
pub struct Credentials<'a> {
    pub owner: Key,
    pub kube_config: Option<&'a KubeConfig>,
    pub service_account: Option<&'a str>,
}

impl<'a> Credentials<'a> {
    pub fn of(object: &'a impl Reconciled) -> Self {
        Self {
            owner: Key::of(object),
            kube_config: object.kube_config(),
            service_account: object.service_account_name(),
        }
    }
}

pub struct Access {
    /// The controller's own cluster, with the controller's own rights.
    pub home: Cluster,
    remotes: Remotes,
    default_service_account: Option<String>,
}

impl Access {
    pub fn new(home: Cluster, default_service_account: Option<String>) -> Self {
        Self { home, remotes: Remotes::new(), default_service_account }
    }

    pub async fn connect(&self, credentials: &Credentials<'_>) -> Result<Cluster, ReconcileError> {
        let cluster = match credentials.kube_config {
            Some(config) => Cluster {
                manager: self.home.manager,
                ..self.remote(&credentials.owner, config).await?
            },
            None => self.home.clone(),
        };
        match self.service_account(credentials) {
            Some(account) => Ok(cluster.as_service_account(&account)?),
            None => Ok(cluster),
        }
    }

    /// The kubeconfig Secret that the credentials depend on, or else their ServiceAccount.
    pub fn needed(&self, credentials: &Credentials<'_>) -> Option<ObjectId> {
        Some(match credentials.kube_config.and_then(|config| config.secret_ref.as_ref()) {
            Some(secret) => {
                ObjectId::new("v1", "Secret", credentials.owner.refer(None, &secret.name))
            }
            None => ObjectId::new("v1", "ServiceAccount", self.service_account(credentials)?),
        })
    }

    /// Names the object from [`Self::needed`] if it no longer exists.
    pub async fn missing_credential(
        &self,
        credentials: &Credentials<'_>,
    ) -> Result<Option<String>, ReconcileError> {
        let Some(id) = self.needed(credentials) else { return Ok(None) };
        let resource =
            if id.kind == "Secret" { Resource::SECRETS } else { Resource::SERVICE_ACCOUNTS };
        let found = self.home.get::<IgnoredAny>(&resource, &id.key()).await?;
        Ok(found.is_none().then(|| format!("{} {}", id.kind, id.key())))
    }

    fn service_account(&self, credentials: &Credentials<'_>) -> Option<Key> {
        let named = credentials.service_account.filter(|name| !name.is_empty());
        Some(credentials.owner.refer(None, named.or(self.default_service_account.as_deref())?))
    }

    async fn remote(&self, owner: &Key, config: &KubeConfig) -> Result<Cluster, ReconcileError> {
        let reference = config.secret_ref.as_ref();
        let reference =
            reference.ok_or_else(|| ReconcileError::unsupported("spec.kubeConfig.configMapRef"))?;
        let key = owner.refer(None, &reference.name);
        let unusable = |why: String| {
            ReconcileError::transient(
                "RESTClientError",
                format!("cannot use the kubeconfig in Secret {key}: {why}"),
            )
        };
        let data = self.home.secret(&key).await.map_err(|error| unusable(error.to_string()))?;
        let data = data.ok_or_else(|| unusable("it does not exist".to_owned()))?;
        let names = reference.key.as_deref().map_or(vec!["value", "value.yaml"], |name| vec![name]);
        let text = names.iter().find_map(|name| data.get(name));
        let text = text.ok_or_else(|| unusable(format!("it has no key {}", names.join(" or "))))?;
        self.remotes.connect(text).await.map_err(|error| unusable(error.to_string()))
    }
}
