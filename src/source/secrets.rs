//! The Secrets that sources refer to. No message quotes what they hold.

use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use pawl_api::meta::LocalRef;
use serde::de::DeserializeOwned;
use url::Url;

use super::Fetcher;
use super::download::Route;
use super::failure::Failure;
use crate::cluster::Resource;
use crate::runtime::Key;

/// The default one is empty, and stands for no Secret at all.
#[derive(Default)]
pub(super) struct Credentials(Secret);

impl Credentials {
    pub(super) fn exists(&self) -> bool {
        self.0.metadata.name.is_some()
    }

    /// An empty value counts as none.
    pub(super) fn get(&self, key: &str) -> Option<&[u8]> {
        Some(&self.0.data.as_ref()?.get(key)?.0[..]).filter(|value| !value.is_empty())
    }

    pub(super) fn text(&self, key: &str) -> Option<String> {
        self.get(key).map(|value| String::from_utf8_lossy(value).into_owned())
    }

    pub(super) fn require(&self, key: &str) -> Result<String, Failure> {
        self.text(key).ok_or_else(|| self.fault(&format!("has no key {key}")))
    }

    /// `problem` continues a sentence about the Secret.
    pub(super) fn fault(&self, problem: &str) -> Failure {
        Failure::authentication(format!("the Secret {} {problem}", Key::of(&self.0)))
    }

    /// User name and password, if it has either.
    pub(super) fn login(&self) -> Result<Option<(String, String)>, Failure> {
        if self.get("username").or(self.get("password")).is_none() {
            return Ok(None);
        }
        Ok(Some((self.require("username")?, self.text("password").unwrap_or_default())))
    }

    /// Its certificates, under their present names or their older ones. Returns whether it has any.
    pub(super) fn add_certificates(&self, route: &mut Route) -> Result<bool, Failure> {
        let [authorities, certificate, key] =
            [("ca.crt", "caFile"), ("tls.crt", "certFile"), ("tls.key", "keyFile")]
                .map(|(name, older)| self.get(name).or(self.get(older)));
        route.authorities = authorities.unwrap_or_default().to_vec();
        route.identity = match (certificate, key) {
            (Some(certificate), Some(key)) => [certificate, b"\n", key].concat(),
            (None, None) => Vec::new(),
            _ => return Err(self.fault("needs both tls.crt and tls.key, or neither")),
        };
        Ok(authorities.or(certificate).is_some())
    }

    fn proxy(&self) -> Result<Url, Failure> {
        let invalid = || self.fault("has an address that is not an http, https or socks5 URL");
        let mut url = Url::parse(self.require("address")?.trim()).map_err(|_| invalid())?;
        if !url.has_host() || !matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h") {
            return Err(invalid());
        }
        if let Some((user, password)) = self.login()? {
            // A URL takes a percent sign for the start of an escape.
            let [user, password] = [user, password].map(|text| text.replace('%', "%25"));
            url.set_username(&user)
                .and(url.set_password(Some(&password)))
                .map_err(|()| invalid())?;
        }
        Ok(url)
    }
}

impl Fetcher {
    /// A Secret in the namespace of `owner`.
    pub(super) async fn secret(
        &self,
        owner: &Key,
        name: Option<&LocalRef>,
    ) -> Result<Option<Credentials>, Failure> {
        let Some(name) = name else { return Ok(None) };
        let key = owner.refer(None, &name.name);
        Ok(Some(Credentials(self.object("Secret", &Resource::SECRETS, &key).await?)))
    }

    /// The image pull Secrets of a ServiceAccount.
    pub(super) async fn pull_secrets(&self, account: &Key) -> Result<Vec<Credentials>, Failure> {
        let found: ServiceAccount =
            self.object("ServiceAccount", &Resource::SERVICE_ACCOUNTS, account).await?;
        let mut secrets = Vec::new();
        for reference in found.image_pull_secrets.unwrap_or_default() {
            let key = account.refer(None, &reference.name);
            secrets.push(Credentials(self.object("Secret", &Resource::SECRETS, &key).await?));
        }
        Ok(secrets)
    }

    /// What a `certSecretRef` and a `proxySecretRef` say.
    pub(super) async fn route(
        &self,
        owner: &Key,
        certificates: Option<&LocalRef>,
        proxy: Option<&LocalRef>,
    ) -> Result<Route, Failure> {
        let mut route = Route::default();
        if let Some(secret) = self.secret(owner, certificates).await?
            && !secret.add_certificates(&mut route)?
        {
            return Err(secret.fault("has no key ca.crt or tls.crt"));
        }
        route.proxy = self.secret(owner, proxy).await?.map(|secret| secret.proxy()).transpose()?;
        Ok(route)
    }

    async fn object<T: DeserializeOwned>(
        &self,
        kind: &str,
        resource: &Resource,
        key: &Key,
    ) -> Result<T, Failure> {
        let found = match &self.cluster {
            Some(cluster) => cluster.get(resource, key).await.map_err(|error| error.to_string()),
            None => Err("there is no cluster".to_owned()),
        };
        let unreadable =
            |why| Failure::authentication(format!("cannot read the {kind} {key}: {why}"));
        let missing = || Failure::authentication(format!("the {kind} {key} does not exist"));
        found.map_err(unreadable)?.ok_or_else(missing)
    }
}
