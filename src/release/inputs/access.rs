//! Which cluster a release goes to, and with whose rights.

use k8s_openapi::api::core::v1::Secret;
use pawl_api::helm::{HelmRelease, KubeConfig};
use serde::de::IgnoredAny;

use crate::cluster::{Cluster, Resource};
use crate::release::Releases;
use crate::release::obstacle::Obstacle;
use crate::runtime::Key;

const REASON: &str = "RESTClientError";

impl Releases {
    pub(in crate::release) async fn connect(
        &self,
        release: &HelmRelease,
    ) -> Result<Cluster, Obstacle> {
        let cluster = match &release.spec.kube_config {
            Some(config) => self.remote(release, config).await?,
            None => self.cluster().clone(),
        };
        match self.service_account(release) {
            Some(account) => Ok(cluster.as_service_account(&account)?),
            None => Ok(cluster),
        }
    }

    /// The kubeconfig Secret or the ServiceAccount that the release needs, if that no longer exists.
    pub(in crate::release) async fn lost_access(
        &self,
        release: &HelmRelease,
    ) -> Result<Option<String>, Obstacle> {
        let secret =
            release.spec.kube_config.as_ref().and_then(|config| config.secret_ref.as_ref());
        let (kind, resource, key) = match (secret, self.service_account(release)) {
            (Some(secret), _) => {
                ("Secret", Resource::SECRETS, Key::of(release).refer(None, &secret.name))
            }
            (None, Some(account)) => ("ServiceAccount", Resource::SERVICE_ACCOUNTS, account),
            (None, None) => return Ok(None),
        };
        Ok(self
            .cluster()
            .get::<IgnoredAny>(&resource, &key)
            .await?
            .is_none()
            .then(|| format!("{kind} {key}")))
    }

    fn service_account(&self, release: &HelmRelease) -> Option<Key> {
        let name = release
            .spec
            .service_account_name
            .as_ref()
            .or(self.options.default_service_account.as_ref())?;
        Some(Key::of(release).refer(None, name))
    }

    async fn remote(
        &self,
        release: &HelmRelease,
        config: &KubeConfig,
    ) -> Result<Cluster, Obstacle> {
        let reference = config
            .secret_ref
            .as_ref()
            .ok_or_else(|| Obstacle::unsupported("spec.kubeConfig.configMapRef"))?;
        let key = Key::of(release).refer(None, &reference.name);
        let unusable = |why: String| {
            Obstacle::passing(REASON, format!("cannot use the kubeconfig in Secret {key}: {why}"))
        };
        let secret = self
            .cluster()
            .get::<Secret>(&Resource::SECRETS, &key)
            .await
            .map_err(|error| unusable(error.to_string()))?;
        let data = secret
            .ok_or_else(|| unusable("it does not exist".to_owned()))?
            .data
            .unwrap_or_default();
        let names = reference.key.as_deref().map_or(vec!["value", "value.yaml"], |name| vec![name]);
        let text = names.iter().find_map(|name| data.get(*name));
        let text = text.ok_or_else(|| unusable(format!("it has no key {}", names.join(" or "))))?;
        self.remotes.connect(&text.0).await.map_err(|error| unusable(error.to_string()))
    }
}
