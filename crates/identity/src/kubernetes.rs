//! A ServiceAccount's own token, which other services take as proof of who it is.

use pawl_base::{Expiring, ReconcileError};
use serde::Serialize;

use crate::{Caller, Credentials};

#[derive(Serialize)]
pub(crate) struct AccountToken {
    pub(crate) audiences: Vec<String>,
}

impl AccountToken {
    pub(crate) fn for_audience(audience: &str) -> Self {
        Self { audiences: vec![audience.to_owned()] }
    }
}

impl Credentials for AccountToken {
    type Token = String;

    async fn issue(&self, caller: &Caller) -> Result<Expiring<String>, ReconcileError> {
        let key = caller.kubernetes_account().await?;
        caller.identities.accounts()?.token(&key, &self.audiences).await
    }
}

impl Caller {
    /// The object's ServiceAccount, or else the controller's.
    pub(crate) async fn kubernetes_account(&self) -> Result<pawl_api::Key, ReconcileError> {
        match self.account().await? {
            Some(account) => Ok(account.key()),
            None => self.identities.accounts()?.own().await,
        }
    }
}
