//! Receivers: webhooks that ask for objects to be reconciled.

mod filter;
mod oidc;
mod sender;
mod server;

use std::sync::Arc;

use pawl_api::Key;
use pawl_api::notification::Receiver;
use pawl_base::{Data, ReconcileError, digest};
use pawl_cluster::{Cluster, Resource};
use pawl_controller::{Cleanup, Context, Reconciler, Requeue, Store};
use tokio::sync::watch;

pub use server::router;

/// In Ready's message, as in Flux.
pub(crate) const BEFORE_PATH: &str = " for path: ";
const TOKEN_NOT_FOUND: &str = "TokenNotFound";

pub struct ReceiverController {
    pub store: Arc<Store<Receiver>>,
    pub cluster: Cluster,
    /// True while Flux's notification-controller does the work.
    pub is_idle: watch::Receiver<bool>,
}

impl Reconciler for ReceiverController {
    type Kind = Receiver;

    fn store(&self) -> &Arc<Store<Receiver>> {
        &self.store
    }

    async fn reconcile(
        &self,
        Context { object, report, subscriptions, .. }: Context<'_, Receiver>,
    ) -> Result<Requeue, ReconcileError> {
        if *self.is_idle.borrow() {
            return Ok(Requeue::OnChange);
        }
        let key = Key::of(&**object);
        filter::Filters::of(&object.spec)?;
        object.spec.oidc_providers.iter().try_for_each(|it| oidc::Checks::of(it).map(drop))?;
        if let Some(secret) = &object.spec.secret_ref {
            subscriptions.add(|waker| {
                self.cluster.subscribe(&Resource::SECRETS, key.refer(None, &secret.name), waker)
            });
        }
        let secret = secret(&self.cluster, object).await.inspect_err(|error| {
            report.status.webhook_path.take_if(|_| error.reason == TOKEN_NOT_FOUND);
        })?;
        let path = path(&key, &secret);
        report.succeed("Succeeded", &format!("Receiver initialized{BEFORE_PATH}{path}"));
        report.status.webhook_path = Some(path);
        Ok(Requeue::Interval(object.spec.interval()))
    }

    async fn finalize(&self, _: Context<'_, Receiver>) -> Result<Cleanup, ReconcileError> {
        Ok(Cleanup::Done)
    }

    fn retry(receiver: &Receiver, error: &ReconcileError) -> Requeue {
        Requeue::after(error, receiver.spec.interval())
    }
}

/// It is empty for a Receiver that names none, and has a token otherwise.
async fn secret(cluster: &Cluster, receiver: &Receiver) -> Result<Data, ReconcileError> {
    let Some(name) = &receiver.spec.secret_ref else { return Ok(Data::default()) };
    let key = Key::of(receiver).refer(None, &name.name);
    let missing =
        |what| ReconcileError::blocked(TOKEN_NOT_FOUND, format!("the Secret {key} {what}"));
    let data = cluster.secret(&key).await?.ok_or_else(|| missing("does not exist"))?;
    // With an empty token, anyone could work out the path and sign a call.
    if token(&data).trim_ascii().is_empty() {
        Err(missing("has no key token, or an empty one"))
    } else {
        Ok(data)
    }
}

fn token(secret: &Data) -> &[u8] {
    secret.get("token").unwrap_or_default()
}

/// The same as in Flux, so that the hooks in a forge keep working.
fn path(receiver: &Key, secret: &Data) -> String {
    let hash = digest::of(
        &[token(secret), receiver.name.as_bytes(), receiver.namespace.as_bytes()].concat(),
    );
    format!("/hook/{}", digest::hex_of(&hash))
}
