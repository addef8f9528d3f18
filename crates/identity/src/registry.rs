//! The login for a cloud's own registry.

use pawl_api::source::CloudProvider;
use pawl_base::{Expiring, ReconcileError};
use serde::Serialize;

use crate::gcp::AccessToken;
use crate::{Caller, Credentials, Hosts, Request};

#[derive(Clone, Serialize)]
pub struct Password {
    pub user: String,
    pub password: String,
}

impl Password {
    pub fn new(user: &str, password: &str) -> Self {
        Self { user: user.to_owned(), password: password.to_owned() }
    }
}

#[derive(Serialize)]
pub struct RegistryLogin {
    pub provider: CloudProvider,
    /// The scheme and the host.
    pub origin: String,
}

impl Credentials for RegistryLogin {
    type Token = Password;

    async fn issue(&self, caller: &Caller) -> Result<Expiring<Password>, ReconcileError> {
        let url = Request::to(&self.origin, &[])?.url;
        match self.provider {
            CloudProvider::Generic => {
                Err(ReconcileError::authentication("the provider generic has no identity"))
            }
            CloudProvider::Aws => {
                caller.check_host(Hosts::Ecr, &url)?;
                caller.ecr_login(&url).await
            }
            CloudProvider::Azure => {
                caller.check_host(Hosts::Acr, &url)?;
                caller.acr_login(&url).await
            }
            CloudProvider::Gcp => {
                caller.check_host(Hosts::ArtifactRegistry, &url)?;
                let Expiring { value, until } = caller.expiring(&AccessToken(None)).await?;
                Ok(Expiring { value: Password::new("oauth2accesstoken", &value), until })
            }
        }
    }
}
