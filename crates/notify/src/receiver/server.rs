//! Answers the calls to all Receivers. Every replica serves them, since all it does is annotate objects.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::any;
use http::{HeaderMap, StatusCode, Uri};
use pawl_api::meta::REQUESTED_AT;
use pawl_api::notification::{Receiver, ReceiverType, SelectableKind, Selection};
use pawl_api::{Key, Reconciled};
use pawl_base::{KeyedSemaphore, ReconcileError};
use pawl_cluster::{Cluster, Detail, Expression, FieldManager, ObjectId, text};
use pawl_controller::{ConditionType, Options, Store};
use serde_json::{Value, json};

use super::filter::Filters;
use super::oidc::Verifier;
use super::sender::Call;

/// As in Flux.
const LARGEST_BODY: usize = 3 << 20;
const TIME_FOR_BODY: Duration = Duration::from_secs(10);
/// For each Receiver. It bounds the memory that callers can take before they are checked.
const MOST_CALLS: usize = 4;
/// To the API server. They do not queue behind the controllers', since a sender waits only seconds.
const MOST_REQUESTS: usize = 8;

struct Server {
    store: Arc<Store<Receiver>>,
    cluster: Cluster,
    options: Options,
    verifier: Verifier,
    calls: KeyedSemaphore,
}

pub fn router(store: Arc<Store<Receiver>>, cluster: &Cluster, options: Options) -> Router {
    let cluster = cluster.as_manager(FieldManager::Notification).with_own_limit(MOST_REQUESTS);
    let server = Arc::new(Server {
        store,
        cluster,
        options,
        verifier: Verifier::new(),
        calls: KeyedSemaphore::new(MOST_CALLS),
    });
    let answer = async move |uri: Uri, headers: HeaderMap, body: Body| {
        pawl_base::plain(
            server
                .answer(uri.path(), &headers, body)
                .await
                .map_or_else(|refusal| refusal, |()| StatusCode::OK),
        )
    };
    Router::new().route("/hook/{digest}", any(answer))
}

impl Server {
    async fn answer(&self, path: &str, headers: &HeaderMap, body: Body) -> Result<(), StatusCode> {
        let is_served_here = |it: &Receiver| {
            let own =
                it.status.as_ref().and_then(|it| it.webhook_path.as_deref()).unwrap_or_default();
            aws_lc_rs::constant_time::verify_slices_are_equal(own.as_bytes(), path.as_bytes())
                .is_ok()
        };
        let receiver = self.store.filter(is_served_here).pop().ok_or(StatusCode::NOT_FOUND)?;
        let key = Key::of(&*receiver);
        let refuse = |status: StatusCode, why: &dyn std::fmt::Display| {
            tracing::warn!(
                controllerKind = "Receiver",
                namespace = key.namespace,
                name = key.name,
                "a call is refused: {why}"
            );
            status
        };
        if receiver.spec.suspend || !ConditionType::Ready.is_true(receiver.conditions()) {
            return Err(refuse(
                StatusCode::SERVICE_UNAVAILABLE,
                &"the Receiver is suspended or not Ready",
            ));
        }
        let _permit = self.calls.acquire(path).await;
        let body =
            tokio::time::timeout(TIME_FOR_BODY, axum::body::to_bytes(body, LARGEST_BODY)).await;
        let body = body
            .map_err(|_| StatusCode::REQUEST_TIMEOUT)?
            .map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
        let broken =
            |error: ReconcileError| refuse(StatusCode::INTERNAL_SERVER_ERROR, &error.message);
        let secret = super::secret(&self.cluster, &receiver).await.map_err(broken)?;
        // The token may have been replaced since the status was written.
        if super::path(&key, &secret) != path {
            return Err(StatusCode::NOT_FOUND);
        }
        let (call, spec) = (Call { headers, body: &body }, &receiver.spec);
        let claims = match spec.kind {
            ReceiverType::GenericOidc => {
                self.verifier.check(call.header("authorization"), &spec.oidc_providers).await
            }
            ReceiverType::Gcr => self
                .verifier
                .check_google(call.header("authorization"), &secret)
                .await
                .map(|()| Value::Null),
            _ => Ok(Value::Null),
        };
        let claims = claims.map_err(|error| refuse(StatusCode::BAD_REQUEST, &error))?;
        let request = call
            .check(spec, super::token(&secret))
            .map_err(|error| refuse(StatusCode::BAD_REQUEST, &error))?;
        let (mut variables, mut result) = (json!({ "req": request, "claims": claims }), Ok(()));
        for (resource, filters) in spec.resources.iter().zip(Filters::of(spec).map_err(broken)?.0) {
            // One resource that fails does not keep the others from being triggered.
            result = self
                .trigger(&key, &resource.selection, &filters, &mut variables)
                .await
                .map_err(broken)
                .and(result);
        }
        result
    }

    async fn trigger(
        &self,
        receiver: &Key,
        selection: &Selection,
        filters: &[Expression],
        variables: &mut Value,
    ) -> Result<(), ReconcileError> {
        let key = receiver.refer(selection.namespace.as_deref(), &selection.name);
        self.options.check_reference(receiver, &key)?;
        let usual = SelectableKind::named(&selection.kind).map(SelectableKind::api_version);
        let version = selection
            .api_version
            .as_deref()
            .filter(|it| !it.is_empty())
            .or(usual)
            .unwrap_or_default();
        let id = ObjectId::new(version, &selection.kind, key.clone());
        let failed = |why: &dyn std::fmt::Display| {
            ReconcileError::transient("TriggerFailed", format!("{id}: {why}"))
        };
        let resource = self
            .cluster
            .resource_in_any_version(&id)
            .await?
            .ok_or_else(|| failed(&"the cluster has no such kind"))?;
        let objects: Vec<Value> = match &*key.name {
            "*" if selection.match_labels.is_none() => {
                return Err(failed(&"the name * needs matchLabels"));
            }
            "*" => {
                self.cluster
                    .list(&resource, &key.namespace, &selector(selection), Detail::Metadata)
                    .await?
            }
            _ => vec![
                self.cluster
                    .get(&resource, &key)
                    .await?
                    .ok_or_else(|| failed(&"it does not exist"))?,
            ],
        };
        let (request, mut result) = (
            json!({ "metadata": { "annotations": { REQUESTED_AT: jiff::Timestamp::now() } } }),
            Ok(()),
        );
        for mut object in objects {
            let key = key.refer(None, text(&object["metadata"]["name"]));
            variables["res"] = json!({ "apiVersion": version, "kind": id.kind, "metadata": object["metadata"].take() });
            let outcome = match filters
                .iter()
                .map(|it| it.holds(variables))
                .find(|it| !matches!(it, Ok(true)))
            {
                Some(Ok(_)) => continue,
                Some(Err(error)) => Err(failed(&format_args!("a filter fails: {error}"))),
                None => self
                    .cluster
                    .merge(&resource, &key, &request)
                    .await
                    .map_err(|error| failed(&error)),
            };
            result = outcome.and(result);
        }
        result
    }
}

fn selector(selection: &Selection) -> String {
    kube::core::Selector::from_iter(selection.match_labels.clone().unwrap_or_default()).to_string()
}
