//! A Provider's settings, with those from its Secrets.

use std::collections::BTreeMap;

use pawl_api::Key;
use pawl_api::notification::Provider;
use pawl_base::ReconcileError;
use pawl_base::http::Route;
use pawl_fetch::{Fetcher, Secret};
use serde_json::Value;
use url::Url;

use super::{Failure, Purpose};

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Default)]
pub(super) struct Endpoint {
    pub(super) address: String,
    pub(super) channel: String,
    pub(super) username: Option<String>,
    pub(super) password: Option<String>,
    pub(super) token: Option<String>,
    pub(super) headers: BTreeMap<String, String>,
    /// The Provider's.
    pub(super) uid: String,
    pub(super) secret: Secret,
    /// The name under which a GitHub App comments.
    pub(super) app_login: Option<String>,
}

impl Endpoint {
    pub(super) async fn read(
        fetcher: &Fetcher,
        provider: &Provider,
    ) -> Result<(Self, Route), Failure> {
        let (spec, key) = (&provider.spec, Key::of(provider));
        if spec.service_account_name.as_ref().is_some_and(|it| !it.is_empty()) {
            return Err(ReconcileError::unsupported("spec.serviceAccountName").into());
        }
        let secret = fetcher.secret(&key, spec.secret_ref.as_ref()).await?.unwrap_or_default();
        let mut route = fetcher
            .route(&key, spec.cert_secret_ref.as_ref(), spec.proxy_secret_ref.as_ref())
            .await?;
        if spec.cert_secret_ref.is_none() && Purpose::of(spec.kind) == Purpose::Statuses {
            secret.add_certificates(&mut route)?;
        }
        let text = |name| value(&secret, name);
        if let Some(proxy) = text("proxy").or(spec.proxy.clone()).filter(|_| route.proxy.is_none())
        {
            route.proxy =
                Some(proxy.parse().map_err(|_| Failure::again("its proxy is not a URL"))?);
        }
        let endpoint = Self {
            address: text("address").or(spec.address.clone()).unwrap_or_default(),
            channel: spec.channel.clone().unwrap_or_default(),
            username: text("password")
                .and(text("username"))
                .or(spec.username.clone())
                .filter(|it| !it.is_empty()),
            password: text("password"),
            token: text("token"),
            headers: headers(&secret)
                .ok_or_else(|| secret.fault("has headers that are not a YAML map of texts"))?,
            uid: provider.metadata.uid.clone().unwrap_or_default(),
            secret,
            app_login: None,
        };
        Ok((endpoint, route))
    }

    pub(super) fn url(&self) -> Result<Url, Failure> {
        let url =
            Url::parse(&self.address).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        url.ok_or(Failure::again("it has no address, or one that is not an http or https URL"))
    }

    /// The address without its path.
    pub(super) fn server(&self) -> Result<Url, Failure> {
        self.url()?.join("/").map_err(|_| Failure::again("its address has no host"))
    }

    pub(super) fn token(&self) -> Result<&str, Failure> {
        self.token.as_deref().ok_or(Failure::again("it needs a Secret with the key token"))
    }

    /// For a forge, whose Secret may be the one of a GitRepository.
    pub(super) fn token_or_password(&self) -> Result<&str, Failure> {
        self.token().or_else(|error| self.password.as_deref().ok_or(error))
    }

    pub(super) fn login(&self) -> Option<(&str, &str)> {
        self.username.as_deref().zip(self.password.as_deref())
    }

    pub(super) fn channel(&self) -> Result<&str, Failure> {
        Some(&*self.channel)
            .filter(|it| !it.is_empty())
            .ok_or(Failure::again("it needs spec.channel"))
    }
}

/// Without the line end, or the byte order mark, that a file brings along.
pub(super) fn value(secret: &Secret, name: &str) -> Option<String> {
    Some(pawl_yaml::decode_text(secret.get(name)?).ok()?.trim().to_owned())
        .filter(|it| !it.is_empty())
}

fn headers(secret: &Secret) -> Option<BTreeMap<String, String>> {
    let text = |value: Value| match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    match pawl_yaml::documents(secret.get("headers").unwrap_or_default()).next().transpose().ok()? {
        Some(Value::Object(fields)) => {
            fields.into_iter().map(|(name, value)| Some((name, text(value)?))).collect()
        }
        None | Some(Value::Null) => Some(BTreeMap::new()),
        Some(_) => None,
    }
}
