//! Vault and OpenBao: a token for a ServiceAccount.

use pawl_base::tls::Trust;
use pawl_base::{Expiring, ReconcileError};
use serde::Serialize;
use serde_json::json;

use crate::kubernetes::AccountToken;
use crate::{Caller, Credentials, Request, file_in, required, variable};

/// A login with the caller's Kubernetes token, under the role NAMESPACE_NAME.
#[derive(Serialize)]
pub struct Login<'a> {
    pub address: &'a str,
    /// Such as `auth/kubernetes/login`.
    pub path: &'a str,
}

impl Credentials for Login<'_> {
    type Token = String;

    async fn issue(&self, caller: &Caller) -> Result<Expiring<String>, ReconcileError> {
        let account = caller.kubernetes_account().await?;
        let role = format!("{}_{}", account.namespace, account.name);
        let token = caller.token(&AccountToken::for_audience(self.address)).await?;
        let login = request(self.address, self.path, None)
            .await?
            .json(&json!({ "role": role, "jwt": token }));
        let answer = caller
            .json(login)
            .await
            .map_err(|it| it.during(format!("cannot log in under the role {role}")))?;
        let seconds = answer["auth"]["lease_duration"].as_i64().unwrap_or(0);
        Ok(Expiring::lasting(required(&answer, "/auth/client_token")?.to_owned(), seconds))
    }
}

/// A request to `path` below `/v1`, with the settings that Vault's own client takes from the environment.
pub async fn request(
    address: &str,
    path: &str,
    token: Option<&str>,
) -> Result<Request, ReconcileError> {
    let parts =
        Vec::from_iter(["v1"].into_iter().chain(path.split('/').filter(|it| !it.is_empty())));
    let authority = file_in("VAULT_CACERT").await?.map(String::into_bytes);
    let mut request = Request::to(address, &parts)?.secured(Trust::SystemAnd(authority), None);
    if let Some(namespace) = variable("VAULT_NAMESPACE") {
        request = request.header("x-vault-namespace", &namespace)?;
    }
    match token {
        Some(token) => request.header("x-vault-token", token),
        None => Ok(request),
    }
}
