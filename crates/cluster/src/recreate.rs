//! Checks that an object could be made again, before the live one is deleted to change an immutable field.

use http::Method;
use kube::core::Status;
use serde_json::Value;

use super::apply::without_secret_values;
use super::request::{Call, JSON};
use super::{Cluster, Error, Object, ObjectId};

impl Cluster {
    /// Whether the object could be created, if the live one did not hold its name, its quota and its addresses.
    pub async fn validate_as_new(&self, object: &Object) -> Result<(), Error> {
        let (id, mut body) = (&object.id, object.body().clone());
        if id.group_kind() == ("", "Service")
            && let Some(live) = self.find(id).await?
        {
            leave_out_addresses(&mut body["spec"], &live["spec"]);
        }
        let resource = self.resource(&id.api_version, &id.kind).await?;
        let call = Call::collection(&resource, &id.namespace)?.sending(Method::POST, JSON, &body);
        match self.send(&call.query("dryRun", "All").query("fieldValidation", "Strict")).await {
            // The server checks the quota and the name last.
            Err(error) if error.code() == Some(409) => Ok(()),
            Err(error) if error.to_string().contains("exceeded quota") => Ok(()),
            result => result.map(drop).map_err(|error| without_secret_values(error, object)),
        }
    }

    /// Whether the object could take the place of the live one.
    pub async fn check_recreation(&self, object: &Object) -> Result<(), Error> {
        self.validate_as_new(object).await?;
        if object.id.group_kind() == ("apps", "StatefulSet")
            && let Some(live) = self.find(&object.id).await?
        {
            let labels = &live["spec"]["template"]["metadata"]["labels"];
            let mut selector =
                object.body()["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
            if selector.any(|(name, value)| labels[name] != *value) {
                let message =
                    "its new spec.selector does not match the pods that it would have to keep";
                return Err(Error::Refused(
                    Status::failure(message, "Invalid").with_code(422).boxed(),
                ));
            }
        }
        Ok(())
    }
}

/// The server allocates a Service's addresses before it validates the rest, so one that is in use hides every mistake.
fn leave_out_addresses(spec: &mut Value, live: &Value) {
    let is_exposed = spec["type"] == "NodePort" || spec["type"] == "LoadBalancer";
    let held =
        Vec::from_iter(live["ports"].as_array().into_iter().flatten().map(|it| &it["nodePort"]));
    for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
        if is_exposed && let Some(port) = port.as_object_mut() {
            port.retain(|name, value| name != "nodePort" || !held.contains(&&*value));
        }
    }
    let has_ip = spec["type"] != "ExternalName" && spec["clusterIP"] != "None";
    let has_health_check =
        spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local";
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|name, value| match &**name {
            "clusterIP" | "clusterIPs" => !has_ip || *value != live[name],
            "healthCheckNodePort" => !has_health_check || *value != live[name],
            _ => true,
        });
    }
}

/// Whether recreating the object may fix the error. Never for the kinds whose deletion destroys their data.
///
/// A rule in a CRD may forbid a change in any words. Only [`Cluster::check_recreation`] tells that from a plain mistake.
pub fn can_recreate(id: &ObjectId, error: &Error) -> bool {
    let holds_data = id.is_crd()
        || matches!(
            id.group_kind(),
            ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace")
        );
    let is_invalid = error.code() == Some(422) && error.is_invalid_object();
    (is_invalid || error.is_immutable_field()) && !holds_data
}
