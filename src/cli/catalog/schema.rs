//! Checks an object against the schema of its CRD, as the API server would.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use kube::Resource;
use pawl_chart::Values;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

static CRDS: LazyLock<Vec<Value>> = LazyLock::new(pawl_api::crds);

pub(super) fn parse<K: Resource<DynamicType = ()> + DeserializeOwned>(
    mut body: Value,
) -> Result<K> {
    let served = K::api_version(&());
    ensure!(body["apiVersion"] == *served, "its apiVersion must be {served}");
    let crd = CRDS.iter().find(|crd| crd["spec"]["names"]["kind"] == *K::kind(&()));
    let mut schema =
        crd.context("it has no CRD")?["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
    close(&mut schema);
    drop_nulls(&mut body, &schema);
    let fields = Values::from_json(body.as_object().cloned().unwrap_or_default());
    let violations = pawl_chart::violations(&schema.to_string(), &fields)?;
    ensure!(violations.is_empty(), "it does not fit its CRD: {}", violations.join("; "));
    Ok(serde_json::from_value(body)?)
}

/// Sets `additionalProperties: false` throughout, since a CRD admits no field that it does not list.
fn close(schema: &mut Value) {
    if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        fields.values_mut().for_each(close);
        schema["additionalProperties"] = json!(false);
    }
    schema.get_mut("items").map(close);
}

/// The API server drops a null in any field that the schema lists.
fn drop_nulls(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) if schema["properties"].is_object() => {
            fields.retain(|_, field| !field.is_null());
            fields
                .iter_mut()
                .for_each(|(name, field)| drop_nulls(field, &schema["properties"][name]));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls(item, &schema["items"])),
        _ => {}
    }
}
