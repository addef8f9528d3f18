//! Workarounds for changes that client-side apply accepts, but that server-side apply would always reject.

pub(crate) mod repeats;
pub(crate) mod version;

use http::Method;
use serde_json::{Value, json};

use super::request::Call;
use super::{Cluster, Error, Object};

impl Cluster {
    /// Tries to remove the cause of a rejected apply. Returns whether to apply `object` again.
    pub(crate) async fn work_around(
        &self,
        object: &mut Object,
        refusal: &str,
        options: super::ApplyOptions,
    ) -> Result<bool, Error> {
        if refusal.contains(".env: duplicate entries for key")
            && drop_overridden_variables(object.spec_mut())
        {
            return Ok(true);
        }
        if refusal.contains("trategy.rollingUpdate: ")
            && self.leave_rolling_update(object, options.dry_run).await?
        {
            return Ok(true);
        }
        if version::is_about_another_version(refusal) {
            return self.migrate_managed_fields(object).await;
        }
        Ok(options.lenient && !object.drop_unknown_fields(refusal).is_empty())
    }

    /// Changes the strategy type away from RollingUpdate. The server's default `rollingUpdate` forbids any other type,
    /// and an apply cannot remove that field because no manager owns it.
    async fn leave_rolling_update(
        &self,
        object: &mut Object,
        dry_run: bool,
    ) -> Result<bool, Error> {
        let field = if object.id.kind == "Deployment" { "strategy" } else { "updateStrategy" };
        let (id, wanted) = (object.id.clone(), object.body()["spec"][field].clone());
        let Some(live) = self.find(&id).await? else { return Ok(false) };
        let present = &live["spec"][field]["type"];
        if id.group() != "apps"
            || !wanted["rollingUpdate"].is_null()
            || !wanted["type"].is_string()
            || wanted["type"] == *present
        {
            return Ok(false);
        }
        if dry_run {
            object.spec_mut()[field]["type"] = present.clone();
            return Ok(true);
        }
        let patch = json!({ "spec": { field: { "type": wanted["type"], "rollingUpdate": null } } });
        let call = Call::object(&self.resource(&id.api_version, &id.kind).await?, &id.key())?;
        let call = call.sending(Method::PATCH, "application/merge-patch+json", &patch);
        let patched = self.json(&call.query("fieldManager", self.manager.name())).await?;
        self.adopt_own_fields(&id, &patched).await.map(|()| true)
    }
}

/// Removes duplicate `env` entries, of which the last wins. An earlier entry stays if a `$(NAME)` refers to it.
fn drop_overridden_variables(value: &mut Value) -> bool {
    let mut dropped = false;
    if let Some(variables) = value.get_mut("env").and_then(Value::as_array_mut) {
        for index in (0..variables.len()).rev() {
            let (name, later) = (&variables[index]["name"], &variables[index + 1..]);
            let reference = format!("$({})", name.as_str().unwrap_or_default());
            let Some(next) = later.iter().position(|other| other["name"] == *name) else {
                continue;
            };
            if !later[..=next]
                .iter()
                .any(|other| other["value"].as_str().is_some_and(|it| it.contains(&reference)))
            {
                variables.remove(index);
                dropped = true;
            }
        }
    }
    match value {
        Value::Object(fields) => {
            fields.values_mut().for_each(|it| dropped |= drop_overridden_variables(it))
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|it| dropped |= drop_overridden_variables(it))
        }
        _ => {}
    }
    dropped
}
