//! Basic requests to the API server. Each is sent as the [`Cluster`]'s user, with impersonation if that is set.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response};
use http_body_util::{BodyExt, Limited};
use kube::core::Status;
use pawl_api::Key;
use pawl_api::helm::ValuesKind;
use pawl_base::{Data, retry, truncate};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::client::asks_for_pause;
use super::error::optional;
use super::{Cluster, Error, ObjectId, Resource};
use crate::deep_json;

const PAGE: &str = "500";
/// Limits a response's size, since a tenant's kubeconfig can name a server that never stops sending.
const LARGEST_ANSWER: usize = 128 << 20;
const UNSAFE_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
pub(crate) const JSON: &str = "application/json";

/// How much of each object a listing brings.
#[derive(Clone, Copy)]
pub enum Detail {
    Whole,
    Metadata,
}

/// The format of a patch, and whether it goes to the status.
#[derive(Clone, Copy)]
pub enum Patch {
    Merge,
    Apply,
    MergeStatus,
    JsonStatus,
}

/// One request, ready to be sent as often as needed.
pub(crate) struct Call {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    headers: Vec<(http::HeaderName, HeaderValue)>,
    body: Bytes,
    /// The request is not a create and has no resourceVersion precondition, so a 409 can be retried.
    is_unconditional: bool,
}

impl Call {
    pub(crate) fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            query: Vec::new(),
            headers: Vec::new(),
            body: Bytes::new(),
            is_unconditional: true,
        }
    }

    /// A request about all objects of a resource in a namespace, or in all with "".
    pub(crate) fn collection(resource: &Resource, namespace: &str) -> Result<Self, Error> {
        let root = if resource.api_version.contains('/') { "apis" } else { "api" };
        let scope = match resource.namespaced && !namespace.is_empty() {
            true => format!("/namespaces/{}", segment(namespace)?),
            false => String::new(),
        };
        Ok(Self::get(format!("/{root}/{}{scope}/{}", resource.api_version, resource.plural)))
    }

    pub(crate) fn object(resource: &Resource, key: &Key) -> Result<Self, Error> {
        let mut call = Self::collection(resource, &key.namespace)?;
        call.path = format!("{}/{}", call.path, segment(&key.name)?);
        Ok(call)
    }

    pub(crate) fn subresource(mut self, name: &'static str) -> Self {
        self.path = format!("{}/{name}", self.path);
        self
    }

    pub(crate) fn sending(
        mut self,
        method: Method,
        content_type: &'static str,
        body: &Value,
    ) -> Self {
        self.is_unconditional = method != Method::POST
            && ["metadata", "preconditions"].iter().all(|it| body[it]["resourceVersion"].is_null());
        self.method = method;
        self.body = body.to_string().into();
        self.header(CONTENT_TYPE, HeaderValue::from_static(content_type))
    }

    pub(crate) fn query(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.query.push((name, value.into()));
        self
    }

    pub(crate) fn accept(self, types: &'static str) -> Self {
        self.header(ACCEPT, HeaderValue::from_static(types))
    }

    pub(crate) fn header(mut self, name: http::HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    pub(crate) fn detail(self, detail: Detail) -> Self {
        match detail {
            Detail::Whole => self,
            Detail::Metadata => {
                self.accept("application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
            }
        }
    }

    pub(crate) fn build(
        &self,
        impersonated: Option<&HeaderValue>,
    ) -> Result<Request<Vec<u8>>, Error> {
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        let mut request =
            Request::builder().method(&self.method).uri(format!("{}?{query}", self.path));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if let Some(user) = impersonated {
            request = request.header("Impersonate-User", user);
        }
        request.body(self.body.to_vec()).map_err(|_| Error::BadName(self.path.clone()))
    }
}

/// Escapes a name for a URL path. The API server unescapes before routing, so `/`, `%`, `.` and `..` are refused.
fn segment(name: &str) -> Result<String, Error> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        return Err(Error::BadName(name.to_owned()));
    }
    Ok(utf8_percent_encode(name, UNSAFE_IN_PATH).to_string())
}

#[derive(Deserialize)]
pub(crate) struct Page<T> {
    pub(crate) metadata: kube::core::ListMeta,
    pub(crate) items: Option<Vec<T>>,
}

/// Parses one item of a list. An object that fails to parse and has no `spec` is skipped, since it requests nothing.
fn read_item<T: DeserializeOwned>(
    item: &RawValue,
    resource: &Resource,
    detail: Detail,
) -> serde_json::Result<Option<T>> {
    let text = item.get().as_bytes();
    deep_json::from_slice(text).map(Some).or_else(|error| {
        let object: Value = deep_json::from_slice(text)?;
        if matches!(detail, Detail::Whole) && object["spec"].is_null() {
            return Ok(None);
        }
        let [namespace, name] =
            ["namespace", "name"].map(|it| super::text(&object["metadata"][it]));
        Err(serde::de::Error::custom(format_args!(
            "{} {namespace}/{name}: {error}",
            resource.plural
        )))
    })
}

impl Cluster {
    /// Sends a request, and again a few times while the server is in trouble or out of reach.
    pub(crate) async fn send(&self, call: &Call) -> Result<Response<Bytes>, Error> {
        let is_transient = |error: &Error| match error.code() {
            Some(500) => !error.is_invalid_object(),
            // We sent no resourceVersion, so the conflict is internal to the server, as in a ResourceQuota update.
            Some(409) => call.is_unconditional && !error.is_other_object(),
            Some(code) if asks_for_pause(code) => false,
            _ => error.is_outage(),
        };
        Box::pin(retry::briefly(is_transient, || self.send_once(call))).await
    }

    async fn send_once(&self, call: &Call) -> Result<Response<Bytes>, Error> {
        let request = call.build(self.impersonated.as_ref())?.map(kube::client::Body::from);
        let exchange = async {
            let (head, body) = self.shared.client.send(request).await?.into_parts();
            let body = Limited::new(body, LARGEST_ANSWER).collect().await;
            Ok((head, body.map_err(kube::Error::Service)?.to_bytes()))
        };
        let (head, body) = self.in_flight.run(exchange).await?;
        if !(head.status.is_client_error() || head.status.is_server_error()) {
            return Ok(Response::from_parts(head, body));
        }
        let status = serde_json::from_slice::<Status>(&body)
            .ok()
            .filter(|status| !status.message.is_empty());
        let status = status.unwrap_or_else(|| {
            Status::failure(
                &format!(
                    "{}: {}",
                    head.status,
                    truncate(String::from_utf8_lossy(&body).trim(), 500)
                ),
                "",
            )
        });
        Err(Error::Refused(status.with_code(head.status.as_u16()).boxed()))
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        Ok(deep_json::from_slice(self.send(call).await?.body())?)
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        key: &Key,
    ) -> Result<Option<T>, Error> {
        optional(self.json(&Call::object(resource, key)?).await)
    }

    /// Reads an object through any served version of its kind. `None` if the object or its kind does not exist.
    pub async fn find(&self, id: &ObjectId) -> Result<Option<Value>, Error> {
        let Some(known) = self.resource_in_any_version(id).await? else { return Ok(None) };
        match self.json(&Call::object(&known, &id.key())?).await {
            // The API version was removed after discovery, but the object may be served in another version.
            Err(error) if error.is_unknown_path() => {
                self.apis().await?;
                match self.resource_in_any_version(id).await? {
                    Some(served) if served != known => self.get(&served, &id.key()).await,
                    _ => Ok(None),
                }
            }
            answer => optional(answer),
        }
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        label_selector: &str,
        detail: Detail,
    ) -> Result<Vec<T>, Error> {
        let (mut items, mut token) = (Vec::new(), String::new());
        loop {
            let call = Call::collection(resource, namespace)?
                .detail(detail)
                .query("labelSelector", label_selector);
            let page: Page<Box<RawValue>> =
                self.json(&call.query("limit", PAGE).query("continue", token)).await?;
            for item in page.items.unwrap_or_default() {
                items.extend(read_item(&item, resource, detail)?);
            }
            token = page.metadata.continue_.unwrap_or_default();
            if token.is_empty() {
                return Ok(items);
            }
        }
    }

    /// The metadata that the API server has in its cache, which may be out of date.
    pub async fn list_cached<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        label_selector: &str,
    ) -> Result<Vec<T>, Error> {
        let call = Call::collection(resource, namespace)?.detail(Detail::Metadata);
        let call = call.query("labelSelector", label_selector).query("resourceVersion", "0");
        Ok(self.json::<Page<T>>(&call).await?.items.unwrap_or_default())
    }

    /// The entries of a Secret or a ConfigMap, if it exists.
    pub async fn data(&self, kind: ValuesKind, key: &Key) -> Result<Option<Data>, Error> {
        let object = self.get(&Resource::of_values(kind), key).await?;
        let data = object.as_ref().map(Data::of).transpose();
        data.map_err(|error| Error::Malformed(serde::de::Error::custom(error)))
    }

    pub async fn secret(&self, key: &Key) -> Result<Option<Data>, Error> {
        self.data(ValuesKind::Secret, key).await
    }

    /// Sends a JSON merge patch.
    pub async fn merge(&self, resource: &Resource, key: &Key, patch: &Value) -> Result<(), Error> {
        self.send(&self.patch_call(resource, key, Patch::Merge, patch)?).await.map(drop)
    }

    /// Returns the object as it is afterwards.
    pub async fn patch<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        key: &Key,
        kind: Patch,
        body: &Value,
    ) -> Result<T, Error> {
        self.json(&self.patch_call(resource, key, kind, body)?.query("fieldValidation", "Ignore"))
            .await
    }

    fn patch_call(
        &self,
        resource: &Resource,
        key: &Key,
        kind: Patch,
        body: &Value,
    ) -> Result<Call, Error> {
        const MERGE: &str = "application/merge-patch+json";
        let call = Call::object(resource, key)?.query("fieldManager", self.manager.name());
        let (call, content_type) = match kind {
            Patch::Merge => (call, MERGE),
            Patch::Apply => (call.query("force", "true"), "application/apply-patch+yaml"),
            Patch::MergeStatus => (call.subresource("status"), MERGE),
            Patch::JsonStatus => (call.subresource("status"), "application/json-patch+json"),
        };
        Ok(call.sending(Method::PATCH, content_type, body))
    }

    /// It is not tried again, since an event is not worth holding up a reconciliation.
    pub async fn create_event(&self, namespace: &str, event: &Value) -> Result<(), Error> {
        let call =
            Call::collection(&Resource::EVENTS, namespace)?.sending(Method::POST, JSON, event);
        self.send_once(&call.query("fieldManager", self.manager.name())).await.map(drop)
    }

    /// Creates `object`, or replaces it if it carries a resourceVersion. Returns its new resourceVersion.
    pub async fn put(
        &self,
        resource: &Resource,
        key: &Key,
        object: &Value,
    ) -> Result<String, Error> {
        let call = match object["metadata"]["resourceVersion"].is_string() {
            true => Call::object(resource, key)?.sending(Method::PUT, JSON, object),
            false => {
                Call::collection(resource, &key.namespace)?.sending(Method::POST, JSON, object)
            }
        };
        let call =
            call.query("fieldManager", self.manager.name()).query("fieldValidation", "Ignore");
        let stored: Value = self
            .json(&call.accept("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"))
            .await?;
        Ok(stored["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_inside_their_path_segment() {
        let uri = |name| {
            let call =
                Call::object(&Resource::SECRETS, &Key::new("apps", name))?.query("q", "a&b=c");
            Ok::<_, Error>(call.build(None)?.uri().to_string())
        };
        assert_eq!(
            uri("a?b #c").unwrap(),
            "/api/v1/namespaces/apps/secrets/a%3Fb%20%23c?q=a%26b%3Dc"
        );
        for name in ["", ".", "..", "../../other/secrets/x", "a%2Fb"] {
            assert!(matches!(uri(name), Err(Error::BadName(_))), "{name}");
        }
    }
}
