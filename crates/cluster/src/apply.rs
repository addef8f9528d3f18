//! Server-side apply. Every object of a release or Kustomization is applied through this module.

pub(crate) mod foreign;

use std::borrow::Cow;

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::request::Call;
use super::workarounds::repeats::Repeats;
use super::workarounds::version::is_about_another_version;
use super::{Cluster, Error, Object, ObjectId};

pub(crate) const MOST_AMENDMENTS: usize = 50;

/// Keep Flux's manager names: under any other name, an apply could never remove the fields that Flux applied.
#[derive(Clone, Copy)]
pub enum FieldManager {
    Helm,
    Kustomize,
    Source,
    Generator,
    Notification,
    ImageReflector,
    ImageAutomation,
    /// For pawl's own objects, and for what a RolloutPolicy changes.
    Pawl,
}

impl FieldManager {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Helm => "helm-controller",
            Self::Kustomize => "kustomize-controller",
            Self::Source => "source-controller",
            Self::Generator => "source-watcher",
            Self::Notification => "notification-controller",
            Self::ImageReflector => "image-reflector-controller",
            Self::ImageAutomation => "image-automation-controller",
            Self::Pawl => "pawl",
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct ApplyOptions {
    pub dry_run: bool,
    /// Drop the fields that the server does not know, as a client-side apply does, instead of failing.
    pub lenient: bool,
}

pub struct Applied {
    pub live: Value,
    pub created: bool,
}

impl Cluster {
    /// Applies server-side, taking over any field that another manager holds.
    pub async fn apply(&self, object: &Object, options: ApplyOptions) -> Result<Applied, Error> {
        self.apply_with_workarounds(object, options, |_| true).await
    }

    /// The object as an apply would leave it. Unlike a dry-run `apply`, this never migrates `managedFields`.
    pub async fn preview(&self, object: &Object, lenient: bool) -> Result<Value, Error> {
        let options = ApplyOptions { dry_run: true, lenient };
        match self.apply_with_workarounds(object, options, |it| !is_about_another_version(it)).await
        {
            Err(error) if is_about_another_version(&error.to_string()) => {
                self.preview_migrated(object).await
            }
            result => result.map(|applied| applied.live),
        }
    }

    async fn apply_with_workarounds(
        &self,
        object: &Object,
        options: ApplyOptions,
        may_work_around: fn(&str) -> bool,
    ) -> Result<Applied, Error> {
        let mut object = Cow::Borrowed(object);
        let amended = match self.under_policy(&object).await? {
            Some(governed) => Some(governed),
            None => foreign::without_placeholders(&object),
        };
        object = amended.map_or(object, Cow::Owned);
        if !options.dry_run {
            object = self.with_our_finalizer(&object).await?.map_or(object, Cow::Owned);
        }
        let mut result = self.apply_as_is(&object, options).await;
        for _ in 0..MOST_AMENDMENTS {
            let Err(refusal) = result.as_ref().map_err(ToString::to_string) else { break };
            if !(may_work_around(&refusal)
                && self.work_around(object.to_mut(), &refusal, options).await?)
            {
                break;
            }
            result = self.apply_as_is(&object, options).await;
        }
        match result {
            Err(error) if let Some(lists) = Repeats::named_in(&error) => {
                Box::pin(self.write_with_repeats(&object, lists, options)).await
            }
            result => result,
        }
    }

    pub(crate) async fn apply_as_is(
        &self,
        object: &Object,
        options: ApplyOptions,
    ) -> Result<Applied, Error> {
        let resource = self.resource(&object.id.api_version, &object.id.kind).await?;
        let mut call = Call::object(&resource, &object.id.key())?
            .sending(Method::PATCH, "application/apply-patch+yaml", object.body())
            .query("fieldManager", self.manager.name())
            .query("force", "true")
            // Apply rejects unknown fields anyway. Validation would only add a second parse, to find duplicate keys.
            .query("fieldValidation", "Ignore");
        if options.dry_run {
            call = call.query("dryRun", "All");
        }
        let response =
            self.send(&call).await.map_err(|error| without_secret_values(error, object))?;
        Ok(Applied {
            live: crate::deep_json::from_slice(response.body())?,
            created: response.status() == StatusCode::CREATED,
        })
    }

    /// Removes fields by JSON pointer, unless the object has changed since it was read.
    pub async fn remove_fields(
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

/// Masks a Secret's values in an error, since the API server quotes the values that it rejects.
pub(crate) fn without_secret_values(mut error: Error, object: &Object) -> Error {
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
