//! The Secrets that sources refer to. No message quotes what they hold.

use futures::future::BoxFuture;
use pawl_api::Key;
use pawl_api::meta::LocalRef;
use pawl_base::tls::{Identity, Trust};
use pawl_base::{Data, ReconcileError};
use url::Url;

use super::Fetcher;
use super::download::Route;

/// Looks up the Secrets and ServiceAccounts that hold credentials. `None` means that the object does not exist.
pub trait CredentialStore: Send + Sync {
    fn secret<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Data>, ReconcileError>>;

    /// The image pull Secrets that a ServiceAccount names.
    fn pull_secrets<'a>(
        &'a self,
        account: &'a Key,
    ) -> BoxFuture<'a, Result<Option<Vec<LocalRef>>, ReconcileError>>;
}

/// The data of a Secret. The default value is empty, and stands for no Secret.
#[derive(Default)]
pub struct Secret {
    key: Option<Key>,
    data: Data,
}

impl Secret {
    pub(crate) fn of<'a>(data: impl IntoIterator<Item = (&'a str, Vec<u8>)>) -> Self {
        Self {
            key: None,
            data: data.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        }
    }

    pub fn exists(&self) -> bool {
        self.key.is_some()
    }

    /// An empty value counts as none.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.data.get(key).filter(|value| !value.is_empty())
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.data.iter()
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key).map(|value| String::from_utf8_lossy(value).into_owned())
    }

    pub(crate) fn require(&self, key: &str) -> Result<String, ReconcileError> {
        self.text(key).ok_or_else(|| self.fault(&format!("has no key {key}")))
    }

    /// `problem` continues a sentence about the Secret.
    pub fn fault(&self, problem: &str) -> ReconcileError {
        let key = self.key.as_ref().map(|key| format!("{key} ")).unwrap_or_default();
        ReconcileError::authentication(format!("the Secret {key}{problem}"))
    }

    /// User name and password, if it has either.
    pub fn login(&self) -> Result<Option<(String, String)>, ReconcileError> {
        if self.get("username").or(self.get("password")).is_none() {
            return Ok(None);
        }
        Ok(Some((self.require("username")?, self.text("password").unwrap_or_default())))
    }

    /// Adds the Secret's certificates to `route`, accepting the legacy key names too. Returns whether there were any.
    pub fn add_certificates(&self, route: &mut Route) -> Result<bool, ReconcileError> {
        let [authorities, certificate, key] =
            [("ca.crt", "caFile"), ("tls.crt", "certFile"), ("tls.key", "keyFile")]
                .map(|(name, older)| self.get(name).or(self.get(older)));
        route.trust = Trust::SystemAnd(authorities.map(<[u8]>::to_vec));
        route.identity = match (certificate, key) {
            (Some(certificate), Some(key)) => {
                Some(Identity { certificate: certificate.to_vec(), key: key.to_vec() })
            }
            (None, None) => None,
            _ => return Err(self.fault("needs both tls.crt and tls.key, or neither")),
        };
        Ok(authorities.or(certificate).is_some())
    }

    fn proxy(&self) -> Result<Url, ReconcileError> {
        let invalid = || self.fault("has an address that is not an http, https or socks5 URL");
        let mut url = Url::parse(self.require("address")?.trim()).map_err(|_| invalid())?;
        if !url.has_host() || !matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h") {
            return Err(invalid());
        }
        if let Some((user, password)) = self.login()? {
            // Escape `%`, which the URL would otherwise read as the start of a percent-encoding.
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
    pub async fn secret(
        &self,
        owner: &Key,
        name: Option<&LocalRef>,
    ) -> Result<Option<Secret>, ReconcileError> {
        let Some(name) = name else { return Ok(None) };
        let key = owner.refer(None, &name.name);
        self.find_secret(&key).await?.map(Some).ok_or_else(|| missing("Secret", &key))
    }

    pub(crate) async fn find_secret(&self, key: &Key) -> Result<Option<Secret>, ReconcileError> {
        let data = self.read("Secret", key, |store| store.secret(key)).await?;
        Ok(data.map(|data| Secret { key: Some(key.clone()), data }))
    }

    /// Like `secret`, where the user's own logins may stand in for it.
    pub(crate) async fn login_secret(
        &self,
        owner: &Key,
        name: Option<&LocalRef>,
    ) -> Result<Option<Secret>, ReconcileError> {
        self.secret(owner, name)
            .await
            .or_else(|error| self.user.as_ref().map(|_| None).ok_or(error))
    }

    pub async fn pull_secrets(&self, account: &Key) -> Result<Vec<Secret>, ReconcileError> {
        let mut secrets = Vec::new();
        let names =
            self.read("ServiceAccount", account, |store| store.pull_secrets(account)).await?;
        for name in names.ok_or_else(|| missing("ServiceAccount", account))? {
            secrets.extend(self.secret(account, Some(&name)).await?);
        }
        Ok(secrets)
    }

    /// What a `certSecretRef` and a `proxySecretRef` say.
    pub async fn route(
        &self,
        owner: &Key,
        certificates: Option<&LocalRef>,
        proxy: Option<&LocalRef>,
    ) -> Result<Route, ReconcileError> {
        let mut route = Route::default();
        if let Some(secret) = self.secret(owner, certificates).await?
            && !secret.add_certificates(&mut route)?
        {
            return Err(secret.fault("has no key ca.crt or tls.crt"));
        }
        route.proxy = self.secret(owner, proxy).await?.map(|secret| secret.proxy()).transpose()?;
        Ok(route)
    }

    async fn read<'a, T>(
        &'a self,
        kind: &str,
        key: &Key,
        get: impl FnOnce(&'a dyn CredentialStore) -> BoxFuture<'a, Result<Option<T>, ReconcileError>>,
    ) -> Result<Option<T>, ReconcileError> {
        let unreadable = |why: &str| {
            ReconcileError::authentication(format!("cannot read the {kind} {key}: {why}"))
        };
        let store = self.credentials.as_deref().ok_or_else(|| unreadable("there is no cluster"))?;
        get(store).await.map_err(|error| unreadable(&error.message))
    }
}

fn missing(kind: &str, key: &Key) -> ReconcileError {
    ReconcileError::authentication(format!("the {kind} {key} does not exist"))
}
