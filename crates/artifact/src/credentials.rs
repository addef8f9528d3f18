//! The [`CredentialStore`] that reads Secrets and ServiceAccounts from the cluster.

use futures::future::BoxFuture;
use pawl_api::Key;
use pawl_api::meta::LocalRef;
use pawl_base::{Data, ReconcileError};
use pawl_cluster::{Cluster, Resource};
use pawl_fetch::CredentialStore;
use serde::Deserialize;

pub(crate) struct InCluster(pub(crate) Cluster);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServiceAccount {
    #[serde(default)]
    image_pull_secrets: Vec<LocalRef>,
}

impl CredentialStore for InCluster {
    fn secret<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Data>, ReconcileError>> {
        Box::pin(async { Ok(self.0.secret(key).await?) })
    }

    fn pull_secrets<'a>(
        &'a self,
        account: &'a Key,
    ) -> BoxFuture<'a, Result<Option<Vec<LocalRef>>, ReconcileError>> {
        Box::pin(async {
            let found = self.0.get::<ServiceAccount>(&Resource::SERVICE_ACCOUNTS, account).await?;
            Ok(found.map(|account| account.image_pull_secrets))
        })
    }
}
