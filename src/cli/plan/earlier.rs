//! What is public in the objects that are in the cluster now. A commit may stop using the secret that one of them holds.

use std::collections::HashMap;

use pawl_base::redact::Taint;
use pawl_cluster::inventory::entry_id;
use pawl_cluster::{Object, ObjectId, items};
use pawl_kustomization::build::Built;
use serde_json::Value;

use crate::cli::catalog::{Catalog, Live};

/// By inventory entry, for each Kustomization that has used secrets: the texts in its objects that are public.
#[derive(Default)]
pub(super) struct Earlier(HashMap<String, Vec<String>>);

impl Earlier {
    /// `catalog` has no checkout, so it builds from the cluster's own sources.
    pub(super) async fn build(mut catalog: Catalog, live: &Live, roots: &[Object]) -> Self {
        let users = live.0.iter().filter(|it| may_use_secrets(it));
        let mut public = HashMap::from_iter(users.map(|it| (entry_id(&it.id), Vec::new())));
        if !public.is_empty() {
            catalog.put(roots.iter().filter_map(|it| live.find(&it.id)).cloned());
        }
        while let Some((ks, built)) = catalog.follow_next().await {
            let Ok(Built { objects, redactor, .. }) = built else { continue };
            if redactor.knows_secrets() || public.contains_key(&entry_id(&ks.id)) {
                let mut lines = Vec::new();
                objects.iter().for_each(|it| add_lines(it.body(), &mut lines));
                lines.retain(|it| redactor.is_public(it));
                public.insert(entry_id(&ks.id), lines);
            }
        }
        Self(public)
    }

    /// Has the redactor of a new build mask whatever the live objects hold that is not known to be public.
    pub(super) fn teach(&self, ks: &ObjectId, built: &Built) {
        let Some(lines) = self.0.get(&entry_id(ks)) else { return };
        let mut screening = Taint::default().screen();
        lines.iter().for_each(|it| screening.add_public(it));
        if !built.redactor.knows_secrets() {
            built.objects.iter().for_each(|it| screening.add_public_value(it.body()));
            screening.add_public(&format!("{} {}", ks.namespace, ks.name));
        }
        built.redactor.learn(screening);
        pawl_plan::allow_server_defaults(&built.redactor);
    }
}

fn may_use_secrets(owner: &Object) -> bool {
    let spec = &owner.body()["spec"];
    spec["decryption"].is_object()
        || items(&spec["postBuild"]["substituteFrom"]).iter().any(|it| it["kind"] == "Secret")
}

fn add_lines(value: &Value, lines: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.values().for_each(|it| add_lines(it, lines)),
        Value::Array(items) => items.iter().for_each(|it| add_lines(it, lines)),
        Value::String(text) => lines.extend(text.lines().map(str::to_owned)),
        other => lines.push(other.to_string()),
    }
}
