//! The one applier.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::request::{Call, JSON};
use super::{Cluster, Error, Object, ObjectId};

const MOST_AMENDMENTS: usize = 50;

/// Flux's names, for good: under others, the fields that Flux applied could never be removed.
#[derive(Clone, Copy)]
pub(crate) enum FieldManager {
    Helm,
    Kustomize,
    /// For pawl's own objects, and for what a RolloutPolicy changes.
    Pawl,
}

impl FieldManager {
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Helm => "helm-controller",
            Self::Kustomize => "kustomize-controller",
            Self::Pawl => "pawl",
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ApplyOptions {
    pub(crate) dry_run: bool,
    /// Drop the fields that the server does not know, as a client-side apply does, instead of failing.
    pub(crate) lenient: bool,
}

pub(crate) struct Applied {
    pub(crate) live: Value,
    pub(crate) created: bool,
}

impl Cluster {
    /// Applies server-side, taking over any field that another manager holds.
    pub(crate) async fn apply(
        &self,
        object: &Object,
        options: ApplyOptions,
    ) -> Result<Applied, Error> {
        let governed = self.under_policy(object).await?;
        let object = governed.as_ref().unwrap_or(object);
        let mut result = self.apply_as_is(object, options).await;
        let mut amended = None;
        for _ in 0..MOST_AMENDMENTS {
            let Err(refusal) = &result else { break };
            let object = amended.get_or_insert_with(|| object.clone());
            if !self.coax(object, &refusal.to_string(), options).await? {
                break;
            }
            result = self.apply_as_is(object, options).await;
        }
        result
    }

    async fn apply_as_is(&self, object: &Object, options: ApplyOptions) -> Result<Applied, Error> {
        let resource = self.resource(&object.id.api_version, &object.id.kind).await?;
        let mut call = Call::object(&resource, &object.id.key())?
            .sending(Method::PATCH, "application/apply-patch+yaml", object.body())
            .query("fieldManager", self.manager.name())
            .query("force", "true")
            // An apply always refuses unknown fields. Else the server parses it again, for keys that come twice.
            .query("fieldValidation", "Ignore");
        if options.dry_run {
            call = call.query("dryRun", "All");
        }
        let response =
            self.send(&call).await.map_err(|error| without_secret_values(error, object))?;
        Ok(Applied {
            live: serde_json::from_slice(response.body())?,
            created: response.status() == StatusCode::CREATED,
        })
    }

    /// Whether the object would be valid as a new one, although its name is taken.
    pub(super) async fn validate_as_new(&self, object: &Object) -> Result<(), Error> {
        let resource = self.resource(&object.id.api_version, &object.id.kind).await?;
        let call = Call::collection(&resource, &object.id.namespace)?.sending(
            Method::POST,
            JSON,
            object.body(),
        );
        match self.send(&call.query("dryRun", "All").query("fieldValidation", "Strict")).await {
            Err(error) if error.is_outage() || error.is_invalid_object() => {
                Err(without_secret_values(error, object))
            }
            _ => Ok(()),
        }
    }

    /// Removes fields by JSON pointer, unless the object has changed since it was read.
    pub(crate) async fn remove_fields(
        &self,
        id: &ObjectId,
        resource_version: &Value,
        paths: Vec<&str>,
    ) -> Result<(), Error> {
        let paths = super::difference::last_first(paths);
        let unchanged =
            json!({ "op": "test", "path": "/metadata/resourceVersion", "value": resource_version });
        let operations = std::iter::once(unchanged)
            .chain(paths.iter().map(|path| json!({ "op": "remove", "path": path })));
        let call = Call::object(&self.resource(&id.api_version, &id.kind).await?, &id.key())?
            .sending(Method::PATCH, "application/json-patch+json", &operations.collect());
        self.send(&call.query("fieldManager", self.manager.name())).await.map(drop)
    }
}

/// The API server quotes what it cannot accept.
fn without_secret_values(mut error: Error, object: &Object) -> Error {
    if let (Error::Refused(status), true) = (&mut error, object.id.is_secret()) {
        if let Some((before, _)) = status.message.split_once(", got ") {
            status.message = before.to_owned();
        }
        let values =
            ["data", "stringData"].into_iter().filter_map(|field| object.body()[field].as_object());
        for value in values
            .flat_map(|values| values.values())
            .filter_map(Value::as_str)
            .filter(|text| text.len() > 3)
        {
            status.message = status.message.replace(value, "***");
        }
    }
    error
}
