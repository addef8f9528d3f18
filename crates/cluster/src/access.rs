//! Which cluster a HelmRelease or a Kustomization acts on, and with whose rights.

use std::sync::Arc;

use pawl_api::helm::{KubeConfig, ValuesKind};
use pawl_api::{Key, Reconciled};
use pawl_base::ReconcileError;
use pawl_identity::{Identities, RemoteCluster};
use serde::de::IgnoredAny;

use super::remote::Remotes;
use super::{Cluster, ObjectId, Resource};

const UNREACHABLE: &str = "RESTClientError";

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
    identities: Arc<Identities>,
    default_service_account: Option<String>,
}

impl Access {
    pub fn new(
        home: Cluster,
        default_service_account: Option<String>,
        identities: Arc<Identities>,
    ) -> Self {
        Self { home, remotes: Remotes::new(), identities, default_service_account }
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

    /// The object without which the credentials do not work: what describes another cluster, or else a ServiceAccount.
    pub fn needed(&self, credentials: &Credentials<'_>) -> Option<ObjectId> {
        let id = |kind, name: &str| ObjectId::new("v1", kind, credentials.owner.refer(None, name));
        Some(match credentials.kube_config {
            Some(KubeConfig { secret_ref: Some(secret), .. }) => id("Secret", &secret.name),
            Some(KubeConfig { config_map_ref: Some(map), .. }) => id("ConfigMap", &map.name),
            _ => id("ServiceAccount", &self.service_account(credentials)?.name),
        })
    }

    /// Names the object from [`Self::needed`], or the ServiceAccount that such a ConfigMap names, if it no longer exists.
    pub async fn missing_credential(
        &self,
        credentials: &Credentials<'_>,
    ) -> Result<Option<String>, ReconcileError> {
        let Some(mut id) = self.needed(credentials) else { return Ok(None) };
        if let Some(account) = self.remote_account(credentials).await? {
            id = account;
        }
        let resource = match &*id.kind {
            "Secret" => Resource::SECRETS,
            "ConfigMap" => Resource::CONFIG_MAPS,
            _ => Resource::SERVICE_ACCOUNTS,
        };
        let found = self.home.get::<IgnoredAny>(&resource, &id.key()).await?;
        Ok(found.is_none().then(|| format!("{} {}", id.kind, id.key())))
    }

    /// The ServiceAccount whose identity reaches the cluster that `kubeConfig.configMapRef` describes.
    async fn remote_account(
        &self,
        credentials: &Credentials<'_>,
    ) -> Result<Option<ObjectId>, ReconcileError> {
        let Some(id) = self.needed(credentials).filter(|id| id.kind == "ConfigMap") else {
            return Ok(None);
        };
        let data = self.home.data(ValuesKind::ConfigMap, &id.key()).await?;
        let remote = data.and_then(|data| RemoteCluster::read(&data).ok());
        let caller = remote
            .map(|it| self.identities.caller(&credentials.owner.namespace, it.account.as_deref()));
        Ok(caller
            .and_then(|it| it.account_key())
            .map(|key| ObjectId::new("v1", "ServiceAccount", key)))
    }

    fn service_account(&self, credentials: &Credentials<'_>) -> Option<Key> {
        let named = credentials.service_account.filter(|name| !name.is_empty());
        Some(credentials.owner.refer(None, named.or(self.default_service_account.as_deref())?))
    }

    async fn remote(&self, owner: &Key, config: &KubeConfig) -> Result<Cluster, ReconcileError> {
        let reference = match (&config.secret_ref, &config.config_map_ref) {
            (Some(secret), _) => secret,
            (None, Some(map)) => {
                let key = owner.refer(None, &map.name);
                let context = format!("cannot use the cluster in ConfigMap {key}");
                let connected = Box::pin(self.remote_by_identity(&key)).await;
                return connected.map_err(|error| error.transient_as(UNREACHABLE).during(context));
            }
            (None, None) => {
                return Err(ReconcileError::stalled(UNREACHABLE, "spec.kubeConfig is empty"));
            }
        };
        let key = owner.refer(None, &reference.name);
        let unusable = |why: String| {
            ReconcileError::transient(
                UNREACHABLE,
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

    async fn remote_by_identity(&self, key: &Key) -> Result<Cluster, ReconcileError> {
        let data = self.home.data(ValuesKind::ConfigMap, key).await?;
        let remote = RemoteCluster::read(
            &data.ok_or_else(|| ReconcileError::authentication("it does not exist"))?,
        )?;
        let caller = self.identities.caller(&key.namespace, remote.account.as_deref());
        self.remotes.connect_as(&key.namespace, caller, remote).await
    }
}
