//! The login that a GitRepository's `provider` issues.

use http::HeaderValue;
use pawl_api::Key;
use pawl_api::source::{GitProvider, GitRepository};
use pawl_base::ReconcileError;
use pawl_identity::Hosts;
use pawl_identity::azure::{DEVOPS, Entra};
use pawl_identity::github::{App, Installation};
use url::Url;

use crate::download::{self, Route};
use crate::{Fetcher, Secret};

const MISCONFIGURED: &str = "InvalidProviderConfiguration";

impl Fetcher {
    /// `None` if the Secret itself holds the login, or there is none.
    pub(super) async fn provider_login(
        &self,
        repository: &GitRepository,
        url: &Url,
        (secret, route): (&Secret, &Route),
    ) -> Result<Option<HeaderValue>, ReconcileError> {
        let (spec, key) = (&repository.spec, Key::of(repository));
        let caller = self.identities.caller(&key.namespace, spec.service_account_name.as_deref());
        let caller = caller.through(route);
        let header = match spec.provider.unwrap_or_default() {
            GitProvider::Generic if secret.get("githubAppID").is_some() => {
                return Err(secret
                    .fault("is for a GitHub App, so set spec.provider: github")
                    .transient_as(MISCONFIGURED));
            }
            GitProvider::Generic => return Ok(None),
            GitProvider::Github if !secret.exists() || url.scheme() == "ssh" => {
                let message = "spec.provider: github needs an HTTPS URL, and a secretRef with a GitHub App's key";
                return Err(ReconcileError::stalled(MISCONFIGURED, message));
            }
            GitProvider::Github => {
                download::basic("x-access-token", &caller.token(&app(secret, route)?).await?)
            }
            GitProvider::Aws => {
                let login = caller.code_commit_login(url).await?;
                download::basic(&login.user, &login.password)
            }
            GitProvider::Azure => {
                caller.check_host(Hosts::AzureDevOps, url)?;
                download::authorization(
                    "Bearer",
                    &caller.token(&Entra { resource: DEVOPS, login: None }).await?,
                )
            }
        };
        header.map(Some)
    }
}

pub(super) fn app(secret: &Secret, route: &Route) -> Result<App, ReconcileError> {
    let text = |name| secret.text(name).map(|it| it.trim().to_owned());
    let installation = match (text("githubAppInstallationID"), text("githubAppInstallationOwner")) {
        (Some(id), None) => Installation::Id(id),
        (None, Some(owner)) => Installation::Owner(owner),
        _ => {
            return Err(
                secret.fault("needs one of githubAppInstallationID and githubAppInstallationOwner")
            );
        }
    };
    Ok(App {
        id: secret.require("githubAppID")?.trim().to_owned(),
        key: secret.require("githubAppPrivateKey")?,
        base: text("githubAppBaseURL"),
        installation,
        trust: route.trust.clone(),
        certificate: route.identity.clone(),
    })
}
