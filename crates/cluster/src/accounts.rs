//! ServiceAccounts and their tokens, as the source of cloud identities.

use futures::future::BoxFuture;
use http::Method;
use jiff::Timestamp;
use kube::core::ObjectMeta;
use pawl_api::Key;
use pawl_base::{Expiring, ReconcileError};
use pawl_identity::{Account, Accounts};
use serde::Deserialize;
use serde_json::{Value, json};

use super::request::{Call, JSON};
use super::{Cluster, Error, Resource, text};

#[derive(Deserialize)]
struct ServiceAccount {
    metadata: ObjectMeta,
}

#[derive(Deserialize)]
struct TokenRequest {
    status: Granted,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Granted {
    token: String,
    expiration_timestamp: Timestamp,
}

fn failed(what: String) -> impl FnOnce(Error) -> ReconcileError {
    move |error| ReconcileError::authentication(format!("cannot {what}: {error}"))
}

impl Accounts for Cluster {
    fn find<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Account>, ReconcileError>> {
        Box::pin(async move {
            let found = self.get::<ServiceAccount>(&Resource::SERVICE_ACCOUNTS, key).await;
            let found = found.map_err(failed(format!("read the ServiceAccount {key}")))?;
            Ok(found.map(|ServiceAccount { metadata }| Account {
                namespace: key.namespace.clone(),
                name: key.name.clone(),
                uid: metadata.uid.unwrap_or_default(),
                annotations: metadata.annotations.unwrap_or_default(),
            }))
        })
    }

    fn token<'a>(
        &'a self,
        key: &'a Key,
        audiences: &'a [String],
    ) -> BoxFuture<'a, Result<Expiring<String>, ReconcileError>> {
        Box::pin(async move {
            let call = Call::object(&Resource::SERVICE_ACCOUNTS, key)?.subresource("token");
            let call =
                call.sending(Method::POST, JSON, &json!({ "spec": { "audiences": audiences } }));
            let answer = self.json::<TokenRequest>(&call).await;
            let Granted { token, expiration_timestamp } =
                answer.map_err(failed(format!("get a token for the ServiceAccount {key}")))?.status;
            Ok(Expiring { value: token, until: expiration_timestamp })
        })
    }

    fn own(&self) -> BoxFuture<'_, Result<Key, ReconcileError>> {
        Box::pin(async {
            let call = Call::get("/apis/authentication.k8s.io/v1/selfsubjectreviews");
            let review = self.json::<Value>(&call.sending(Method::POST, JSON, &json!({}))).await;
            let review = review.map_err(failed("learn who the controller is".to_owned()))?;
            match text(&review["status"]["userInfo"]["username"]).split(':').collect::<Vec<_>>()[..]
            {
                ["system", "serviceaccount", namespace, name] => Ok(Key::new(namespace, name)),
                _ => Err(ReconcileError::authentication(
                    "the controller does not run as a ServiceAccount, so name one",
                )),
            }
        })
    }
}
