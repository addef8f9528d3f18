//! Reading and patching the object that a command names.

use anyhow::{Context, Result, anyhow, ensure};
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use pawl_api::Key;
use pawl_api::generator::{self, ArtifactGenerator};
use pawl_api::meta::Condition;
use pawl_api::source::ExternalArtifact;
use pawl_cluster::Object;
use pawl_cluster::deep_json::AnyDepth;
use serde_json::{Value, json};

use crate::kinds::Kind;

#[derive(clap::Args)]
pub(super) struct Named {
    #[arg(ignore_case = true)]
    pub(super) kind: Kind,
    pub(super) name: String,
}

/// One object in the cluster.
#[derive(Clone)]
pub(super) struct Handle {
    pub(super) client: kube::Client,
    pub(super) resource: ApiResource,
    pub(super) key: Key,
}

impl Handle {
    pub(super) fn new(client: kube::Client, named: &Named) -> Result<Self> {
        Self::of(client, named.kind.resource(), &named.name)
    }

    pub(super) fn of(client: kube::Client, resource: ApiResource, name: &str) -> Result<Self> {
        let key = Key::new(client.default_namespace(), name);
        [&key.namespace, &key.name].into_iter().try_for_each(|name| check_name(name))?;
        Ok(Self { client, resource, key })
    }

    /// A source that this object refers to.
    pub(super) fn source(&self, kind: &str, key: Key) -> Result<Self> {
        [&key.namespace, &key.name].into_iter().try_for_each(|name| check_name(name))?;
        let resource = Kind::named(kind)
            .with_context(|| format!("{kind} is not a kind of source"))?
            .resource();
        Ok(Self { client: self.client.clone(), resource, key })
    }

    pub(super) fn api(&self) -> Api<AnyDepth> {
        Api::namespaced_with(self.client.clone(), &self.key.namespace, &self.resource)
    }

    pub(super) async fn get(&self) -> Result<DynamicObject> {
        let found = self.api().get(&self.key.name).await;
        found.map(|AnyDepth(object)| object).map_err(|error| self.explain(error))
    }

    pub(super) async fn object(&self) -> Result<Object> {
        Ok(Object::new(json!(self.get().await?))?)
    }

    pub(super) async fn patch(&self, patch: Value) -> Result<DynamicObject> {
        ensure!(
            self.resource != ApiResource::erase::<ExternalArtifact>(&()),
            "{self} is another controller's, and takes no requests"
        );
        let params =
            PatchParams { field_manager: Some("pawl".to_owned()), ..PatchParams::default() };
        self.api()
            .patch(&self.key.name, &params, &Patch::Merge(patch))
            .await
            .map(|AnyDepth(object)| object)
            .map_err(|error| self.explain(error))
    }

    /// The merge patch that suspends the object, or resumes it.
    pub(super) fn suspension(&self, is_suspended: bool) -> Value {
        if self.resource == ApiResource::erase::<ArtifactGenerator>(&()) {
            json!({ "metadata": { "annotations": { generator::RECONCILE: is_suspended.then_some("disabled") } } })
        } else {
            json!({ "spec": { "suspend": is_suspended.then_some(true) } })
        }
    }

    fn explain(&self, error: kube::Error) -> anyhow::Error {
        match &error {
            kube::Error::Api(status)
                if status.is_not_found()
                    && status.message.contains(&format!("{:?}", self.key.name)) =>
            {
                anyhow!("{self} does not exist")
            }
            _ => explain(&self.resource, error),
        }
    }
}

impl std::fmt::Display for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.key)
    }
}

pub(super) fn explain(resource: &ApiResource, error: kube::Error) -> anyhow::Error {
    match pawl_cluster::Error::from(error) {
        error if error.is_not_found() => anyhow!(
            "the cluster has no {} CRD; install it with `pawl crds | kubectl apply --server-side -f -`",
            resource.kind
        ),
        error => error.into(),
    }
}

/// Rejects a name that is unsafe to put into a URL or a selector.
pub(super) fn check_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    ensure!(
        is_plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()),
        "{name:?} is not a valid name"
    );
    Ok(())
}

pub(super) fn conditions(object: &DynamicObject) -> Vec<Condition> {
    serde_json::from_value(object.data["status"]["conditions"].clone()).unwrap_or_default()
}

pub(super) fn is_suspended(object: &DynamicObject) -> bool {
    object.data["spec"]["suspend"] == true || generator::is_disabled(&object.metadata)
}

/// What the object is, if it only holds settings and is never reconciled.
pub(super) fn as_static(object: &DynamicObject) -> Option<&'static str> {
    match object.types.as_ref().map(|it| &*it.kind) {
        Some("Alert") => Some("an Alert"),
        Some("Provider") => Some("a Provider"),
        _ => (object.data["spec"]["type"] == "oci").then_some("an OCI repository"),
    }
}
